"""Makes room on whole hosts by placing bookings that have not begun again."""

from heapq import heapify, heappop, heappush

from haizead.model.booking import Booking, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.scheduler.placement.choosers import HostChooser
from haizead.slots.table import by_start


class Colouring:
    """What changes the table is called within a trial."""

    def __init__(self, chooser: HostChooser) -> None:
        self._chooser = chooser
        self._table = chooser.table
        self._journal = chooser.table.journal

    def settle(self, unplaced: list[Booking], newcomer: Booking | None = None, avoid: HostSet = NO_HOSTS) -> bool:
        """Places bookings in order of start, each evicting later ones as it needs.

        Whole-host VMs on like hosts always find room this way if the counts fit, as in colouring an interval graph.
        """
        waiting = [(*by_start(booking), booking) for booking in unplaced]
        heapify(waiting)
        while waiting:
            booking = heappop(waiting)[-1]
            shunned = avoid if booking is newcomer else NO_HOSTS
            if self._table.shared_bookings and not self._table.effort.allows_more():
                return False
            if booking is not newcomer:
                self._journal.mark_dirty(booking.lease_id)
            if self._chooser.place(booking, shunned):
                continue
            untouched = ~self._table.load(booking.start, booking.end).busy()
            later = self._table.starting_within(booking.start, booking.end)
            lifted = self._lift(later, ~self._table.load_at(booking.start).full)
            if not lifted or not self._chooser.place(booking, shunned, untouched):
                return False
            for evicted in self.put_back(lifted):
                heappush(waiting, (*by_start(evicted), evicted))
        return True

    def lift_rivals(self, booking: Booking) -> list[Booking]:
        """Takes what has its hosts, and can move, out of the table."""
        table = self._table
        meeting = table.overlapping if booking.start > table.present.start else table.starting_within
        return self._lift(meeting(booking.start, booking.end), hosts_of(booking.placement))

    def put_back(self, lifted: list[Booking]) -> list[Booking]:
        """Returns those whose hosts have been taken."""
        evicted = []
        for booking in lifted:
            if self.fits_as_placed(booking):
                self._table.add(booking)
            else:
                evicted.append(booking)
        return evicted

    def fits_as_placed(self, booking: Booking) -> bool:
        return self._table.admits(booking.demand, booking.placement, booking.start, booking.end)

    def _lift(self, bookings: list[Booking], hosts: HostSet) -> list[Booking]:
        lifted = [other for other in bookings if self._table.is_movable(other) and hosts_of(other.placement) & hosts]
        for other in lifted:
            self._table.remove(other)
        return lifted
