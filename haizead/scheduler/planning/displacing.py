"""Lets a promise take the room that is kept for the queue."""

from collections.abc import Callable

from haizead.model.lease import Lease
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.state.scheduler_state import SchedulerState


def displacing_queue(
    state: SchedulerState, placer: Placer, book: Callable[[], bool], at_once: bool = False, behind: Lease | None = None
) -> bool:
    """Runs `book` at the expense of the queue's future bookings: `at_once`, or only if it fails beside them."""
    queue = state.queue
    if not queue.future_booked:
        return book()
    if not at_once and book():
        return True
    with state.journal.trial() as trial:
        lifted = queue.lift_future_bookings(behind)
        if not trial.keep_if(book()):
            return False
        # Once one has lost its room, those behind it give up theirs, so that it does not go to the back.
        displaced = False
        for lease, booking in lifted:
            if displaced := displaced or not placer.keep_room(booking):
                queue.drop_future_booking(lease)
            state.journal.mark_dirty(lease.id)
        queue.note_room()
    return True
