"""Makes room by taking a few bookings off their hosts, and placing them again in another order."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from haizead.model import hostset
from haizead.model.booking import Booking
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.slots.table import SlotTable, by_start

MAX_REPACKED = 64
FEW_HOSTS, FEW_BOOKINGS = 16, 8

Order = list[Booking]  # with the newcomer, which alone is not in the table


def orders_on_whole_hosts(table: SlotTable, newcomer: Booking) -> Iterator[Order]:
    """Something pinned is in the way, so the newcomer gets first pick."""
    neighbours = [*filter(table.is_movable, table.overlapping(newcomer.start, newcomer.end))][:MAX_REPACKED]
    if neighbours and table.effort.allows_more():
        for key in (attrgetter("lease_id"), by_start):
            yield [newcomer, *sorted(neighbours, key=key)]


def orders_among_rules(table: SlotTable, newcomer: Booking) -> Iterator[Order]:
    """Rules may call for a swap that no chain of evictions finds. So on a small site each has first pick in turn."""
    around = table.overlapping(newcomer.start, newcomer.end) if hostset.size(table.site.hosts) <= FEW_HOSTS else []
    near = [*filter(table.is_movable, around)]
    if not near or not any(each.demand.rules for each in (newcomer, *around)):
        return
    wider = table.overlapping(min(each.start for each in near), max(each.end for each in near))
    choices = [newcomer, *filter(table.is_movable, wider)], [newcomer, *near]
    bookings = next((each for each in choices if len(each) <= FEW_BOOKINGS), [])
    for first in range(len(bookings)):
        if table.effort.allows_more():
            yield bookings[first:] + bookings[:first]


def place_in_any_order(
    table: SlotTable,
    place: Callable[[Booking, HostSet], bool],
    newcomer: Booking,
    avoid: HostSet,
    orders: Iterable[Order],
) -> bool:
    def place_anew(booking: Booking) -> bool:
        booking.placement = booking.placement if booking is newcomer else ()
        return place(booking, avoid if booking is newcomer else NO_HOSTS)

    for order in orders:
        with table.journal.trial() as trial:
            table.journal.save(newcomer)
            for other in (each for each in order if each is not newcomer):
                table.remove(other)
                table.journal.mark_dirty(other.lease_id)
            if trial.keep_if(all(map(place_anew, order))):
                return True
    return False
