"""Lets a promise take the room that is kept for the queue."""

from collections.abc import Callable

from haizead.model.lease import Lease
from haizead.scheduler.placement.placer import Placer


def displacing_queue(
    placer: Placer, book: Callable[[], bool], at_once: bool = False, behind: Lease | None = None
) -> bool:
    """Runs `book` at the expense of the queue's future bookings: `at_once`, or only if it fails beside them."""
    queue, journal = placer.state.queue, placer.state.journal
    if not queue.future_booked:
        return book()
    if not at_once and book():
        return True
    with journal.trial() as trial:
        holders = queue.lift_future_bookings(behind)
        if not book():
            return False
        # Once one has lost its room, those behind it give up theirs, so that it does not go to the back.
        displaced = False
        for lease in holders:
            assert lease.future_booking
            displaced = displaced or not placer.keep_room(lease.future_booking)
            if displaced:
                queue.drop_future_booking(lease)
            journal.mark_dirty(lease.id)
        queue.note_room()
        trial.keep()
    return True
