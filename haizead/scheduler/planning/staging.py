"""Brings images from the repository to hosts, over one link, and keeps the hosts' caches."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from haizead.model import hostset
from haizead.model.booking import FOREVER, hosts_of, restricted
from haizead.model.hostset import EVERY_HOST, NO_HOSTS, HostSet
from haizead.model.lease import Lease, Run, Step
from haizead.model.request import Image
from haizead.scheduler.planning.plan import Plan
from haizead.slots.cache import Copies, ImageCache
from haizead.slots.turns import Turns


class Rider(NamedTuple):
    lease: Lease
    run: Run
    step: Step


@dataclass(slots=True, eq=False)
class Transfer:
    """One use of the link. Every lease that it serves has a step with its times."""

    image: Image
    start: int
    end: int
    riders: tuple[Rider, ...] = ()

    @property
    def deadline(self) -> int:
        return min(rider.run.booking.start for rider in self.riders)


class Stager:
    def __init__(self, plan: Plan, copies: Copies = ()) -> None:
        self._plan = plan
        self._journal = plan.journal
        self._link: Turns[Transfer] = Turns(plan.journal)
        self._transfers: dict[Run, Transfer] = {}
        self._users: defaultdict[Image, set[Lease]] = defaultdict(set)  # may count on copies; weeded when asked
        self._multicast = plan.settings.staging == "multicast"
        self.cache = ImageCache(plan.settings.cache, copies)

    def image_of(self, lease: Lease) -> Image | None:
        """The image that must be on the lease's hosts before it boots."""
        return None if self._plan.settings.staging == "none" else lease.request.image

    def soonest_end(self, image: Image, hosts: int) -> int:
        """When a new transfer to that many hosts could be over."""
        length = self._plan.overheads.transfer_seconds(image, hosts)
        return self._link.earliest(EVERY_HOST, self._plan.now, length) + length

    def latest_start(self, image: Image, hosts: int, by: int) -> int | None:
        return self._link.latest(EVERY_HOST, self._plan.now, by, self._plan.overheads.transfer_seconds(image, hosts))

    def images_on_the_link(self) -> set[Image]:
        """That of the transfer under way, if there is one, and of those that follow it closely."""
        images: set[Image] = set()
        end = self._plan.now
        for turn in self._link.within(end, FOREVER) if self._transfers else ():
            if turn.start >= end + (turn.end - turn.start if images else 1):
                break
            images.add(turn.owner.image)
            end = turn.end
        return images

    def offers(self, image: Image, by: int) -> list[tuple[int, HostSet]]:
        """When which hosts can have the image, up to `by`, with no further use of the link."""
        cached = self.cache.holders(image)
        planned = [(transfer.end, cached | self._reach(transfer)) for transfer in self._planned(image, by)]
        return [(self._plan.now, cached), *planned] if cached else planned

    def book_now(self, lease: Lease, run: Run, image: Image, link_until: int) -> int:
        """For a lease from the queue. Returns when the run's hosts will have the image, or FOREVER.

        It joins a transfer or begins one now; waiting for the link is done in the queue, which keeps the order.
        """
        now = self._plan.now
        self._pin(lease, run, image)
        if not (missing := self._missing(run, image)):
            return now
        transfer = next(iter(self._joinable(image, missing, now, run.booking.start)), None)
        if not transfer:
            length = self._plan.overheads.transfer_seconds(image, hostset.size(missing))
            if now + length > link_until or self._link.earliest(EVERY_HOST, now, length) > now:
                return FOREVER
            transfer = self._new_transfer(image, now, length)
        self._ride(transfer, lease, run, missing)
        return transfer.end

    def book_in_time(self, lease: Lease, run: Run, image: Image) -> bool:
        """For a promise: as late as will do. Call it within a trial."""
        now, deadline = self._plan.now, run.booking.start
        if not (missing := self._missing(run, image)):
            self._pin(lease, run, image)
            return True
        length = self._plan.overheads.transfer_seconds(image, hostset.size(missing))
        start = self._link.latest(EVERY_HOST, now, deadline, length)
        # Joining a transfer that is much earlier would tie the lease to its hosts for all that time.
        shared = self._joinable(image, missing, now if start is None else max(now, start - length), deadline)
        transfer = shared[-1] if shared else self._new_transfer(image, start or now, length)
        suits_any_hosts = self._multicast or (not shared and hostset.size(missing) == lease.demand.vms)
        self._ride(transfer, lease, run, NO_HOSTS if suits_any_hosts and transfer.start >= now else missing)
        return bool(shared) or start is not None or self._reorder(transfer)

    def begin(self, lease: Lease, run: Run, step: Step) -> bool:
        """Fixes the hosts of a transfer that is due. False if they all have the image by now, and it is dropped."""
        transfer = self._transfers[run]
        self._pin(lease, run, transfer.image)
        missing = self._missing(run, transfer.image) & hosts_of(step.placement or run.booking.placement)
        if not missing:
            self.release(run)
            run.steps = tuple(other for other in run.steps if other is not step)
            return False
        step.placement = restricted(run.booking.placement, missing)
        if len(transfer.riders) == 1:
            length = self._plan.overheads.transfer_seconds(transfer.image, hostset.size(missing))
            self._move(transfer, transfer.start, min(transfer.end, transfer.start + length))
        return True

    def note_use(self, lease: Lease, hosts: HostSet) -> None:
        """The lease's image has arrived on these hosts, or is being booted from there."""
        if image := self.image_of(lease):
            self._users[image].add(lease)
            self.cache.use(image, hosts)
            self.trim(hosts)

    def trim(self, hosts: HostSet) -> None:
        self.cache.trim(hosts, self.hosts_needing)

    def release(self, run: Run) -> None:
        if transfer := self._transfers.get(run):
            self._journal.delete(self._transfers, run)
            self._journal.set(transfer, "riders", tuple(rider for rider in transfer.riders if rider.run is not run))
            if not transfer.riders:
                self._link.release(transfer)
                self._journal.set(self._plan, "queue_may_move", True)

    def hosts_needing(self, image: Image) -> HostSet:
        hosts = NO_HOSTS
        users = self._users[image]
        for lease in list(users):
            if lease.run and lease.run.booking.pinned:
                shares = lease.run.booking.placement + lease.saved
            elif not (shares := lease.saved):
                users.remove(lease)
                self._journal.on_undo(partial(users.add, lease))
            for share in shares:
                hosts |= share.hosts
        return hosts

    def images_needed_on(self, hosts: HostSet) -> list[Image]:
        return [image for image in self._users if self.hosts_needing(image) & hosts]

    def restore(self, leases: Iterable[Lease]) -> None:
        transfers: dict[tuple[Image, int, int], Transfer] = {}
        for lease in leases:
            image, run = lease.request.image, lease.run
            if image and (run or lease.saved):
                self._users[image].add(lease)
            if image and run and (step := run.next_step) and step.kind == "transfer":
                key = image, step.start, step.end
                if key not in transfers:
                    transfers[key] = self._new_transfer(image, step.start, step.end - step.start)
                transfers[key].riders += (Rider(lease, run, step),)
                self._transfers[run] = transfers[key]

    def _missing(self, run: Run, image: Image) -> HostSet:
        return hosts_of(run.booking.placement) & ~self.cache.holders(image)

    def _pin(self, lease: Lease, run: Run, image: Image) -> None:
        self._plan.table.pin(run.booking)
        self._users[image].add(lease)

    def _planned(self, image: Image, by: int, after: int = 0) -> list[Transfer]:
        turns = self._link.within(max(after, self._plan.now), by)
        return [turn.owner for turn in turns if turn.owner.image == image and turn.end <= by]

    def _joinable(self, image: Image, hosts: HostSet, after: int, by: int) -> list[Transfer]:
        return [transfer for transfer in self._planned(image, by, after) if not hosts & ~self._reach(transfer)]

    def _reach(self, transfer: Transfer) -> HostSet:
        if self._multicast and transfer.start >= self._plan.now:
            return EVERY_HOST
        return hosts_of(tuple(s for _, run, step in transfer.riders for s in step.placement or run.booking.placement))

    def _new_transfer(self, image: Image, start: int, length: int) -> Transfer:
        transfer = Transfer(image, start, start + length)
        self._link.take(transfer, transfer.start, transfer.end, EVERY_HOST)
        return transfer

    def _ride(self, transfer: Transfer, lease: Lease, run: Run, hosts: HostSet) -> None:
        """With no `hosts`, the run stays free to move until the transfer begins."""
        if hosts:
            self._pin(lease, run, transfer.image)
        for rider in () if self._multicast else transfer.riders:
            if not rider.step.placement:
                self._pin(rider.lease, rider.run, transfer.image)
                self._journal.set(rider.step, "placement", rider.run.booking.placement)
                self._plan.touch(rider.lease)
        step = Step("transfer", transfer.start, transfer.end, restricted(run.booking.placement, hosts))
        if transfer.start < self._plan.now:
            step.began = transfer.riders[0].step.began
        self._journal.set(run, "steps", (*run.steps, step))
        self._journal.set(transfer, "riders", (*transfer.riders, Rider(lease, run, step)))
        self._journal.put(self._transfers, run, transfer)

    def _reorder(self, newcomer: Transfer) -> bool:
        """Books the transfers that have not begun afresh: earliest deadline first, each as late as will do."""
        now = self._plan.now
        waiting = [turn.owner for turn in self._link.within(now, max(newcomer.deadline, newcomer.end))]
        waiting = [transfer for transfer in waiting if all(rider.step.began is None for rider in transfer.riders)]
        for transfer in waiting:
            self._link.release(transfer)
        for transfer in sorted(waiting, key=lambda each: (each.deadline, each.riders[0].lease.id), reverse=True):
            length = transfer.end - transfer.start
            start = self._link.latest(EVERY_HOST, now, transfer.deadline, length)
            if start is None:
                return False
            self._move(transfer, start, start + length)
        return True

    def _move(self, transfer: Transfer, start: int, end: int) -> None:
        self._link.take(transfer, start, end, EVERY_HOST)
        if (start, end) == (transfer.start, transfer.end):
            return
        for target in (transfer, *(rider.step for rider in transfer.riders)):
            self._journal.set(target, "start", start)
            self._journal.set(target, "end", end)
        for lease, run, _ in transfer.riders:
            if lease.run is run:
                self._plan.rouse(lease)
