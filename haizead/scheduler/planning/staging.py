"""Brings images from the repository to hosts, over one link, and keeps the hosts' caches."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from haizead.model import hostset
from haizead.model.booking import FOREVER, hosts_of, restricted
from haizead.model.hostset import EVERY_HOST, NO_HOSTS, HostSet
from haizead.model.lease import Lease
from haizead.model.request import Image
from haizead.model.run import Run, Step
from haizead.scheduler.state.scheduler_state import SchedulerState
from haizead.slots.device_schedule import DeviceSchedule


class Recipient(NamedTuple):
    lease: Lease
    run: Run
    step: Step


@dataclass(slots=True, eq=False)
class Transfer:
    """One use of the link. Every lease that it serves has a step with its times."""

    image: Image
    start: int
    end: int
    recipients: tuple[Recipient, ...] = ()

    @property
    def deadline(self) -> int:
        return min(recipient.run.booking.start for recipient in self.recipients)


class ImageStager:
    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self._multicast = state.settings.staging == "multicast"
        self._link: DeviceSchedule[Transfer] = DeviceSchedule(state.journal)
        self._transfers: dict[Run, Transfer] = {}
        self._users: defaultdict[Image, set[Lease]] = defaultdict(set)  # weeded when asked

    def image_of(self, lease: Lease) -> Image | None:
        """The image that must be on the lease's hosts before it boots."""
        return None if self._state.settings.staging == "none" else lease.request.image

    def soonest_end(self, image: Image, hosts: int) -> int:
        """When a new transfer to that many hosts could be over."""
        length = self._state.overheads.transfer_seconds(image, hosts)
        return self._link.earliest(EVERY_HOST, self._state.now, length) + length

    def latest_start(self, image: Image, hosts: int, by: int) -> int | None:
        return self._link.latest(EVERY_HOST, self._state.now, by, self._state.overheads.transfer_seconds(image, hosts))

    def images_on_the_link(self) -> set[Image]:
        """That of the transfer under way, if there is one, and of those that follow it closely."""
        images: set[Image] = set()
        end = self._state.now
        for turn in self._link.within(end, FOREVER) if self._transfers else ():
            if turn.start >= end + (turn.end - turn.start if images else 1):
                break
            images.add(turn.owner.image)
            end = turn.end
        return images

    def offers(self, image: Image, by: int) -> list[tuple[int, HostSet]]:
        """When which hosts can have the image, up to `by`, with no further use of the link."""
        cached = self._state.cache.holders(image)
        planned = [(transfer.end, cached | self._reach(transfer)) for transfer in self._planned(image, by)]
        return [(self._state.now, cached), *planned] if cached else planned

    def book_now(self, lease: Lease, run: Run, image: Image, link_until: int) -> int:
        """For a lease from the queue. Returns when the run's hosts will have the image, or FOREVER.

        It joins a transfer or begins one now; waiting for the link is done in the queue, which keeps the order.
        """
        now = self._state.now
        self._pin(lease, run, image)
        if not (missing := self._missing(run, image)):
            return now
        if not (transfer := next(iter(self._joinable(image, missing, now, run.booking.start)), None)):
            length = self._state.overheads.transfer_seconds(image, hostset.size(missing))
            if now + length > link_until or self._link.earliest(EVERY_HOST, now, length) > now:
                return FOREVER
            transfer = self._new_transfer(image, now, length)
        self._add_recipient(transfer, lease, run, missing)
        return transfer.end

    def book_in_time(self, lease: Lease, run: Run, image: Image) -> bool:
        """For a promise: as late as will do. Call it within a trial."""
        now, deadline = self._state.now, run.booking.start
        if not (missing := self._missing(run, image)):
            self._pin(lease, run, image)
            return True
        length = self._state.overheads.transfer_seconds(image, hostset.size(missing))
        start = self._link.latest(EVERY_HOST, now, deadline, length)
        # Joining a transfer that is much earlier would tie the lease to its hosts for all that time.
        shared = self._joinable(image, missing, now if start is None else max(now, start - length), deadline)
        transfer = shared[-1] if shared else self._new_transfer(image, start or now, length)
        suits_any_hosts = self._multicast or (not shared and hostset.size(missing) == lease.demand.vms)
        self._add_recipient(transfer, lease, run, NO_HOSTS if suits_any_hosts and transfer.start >= now else missing)
        return bool(shared) or start is not None or self._reorder(transfer)

    def begin(self, lease: Lease, run: Run, step: Step) -> bool:
        """Fixes the hosts of a transfer that is due. False if they all have the image by now, and it is dropped."""
        transfer = self._transfers[run]
        self._pin(lease, run, transfer.image)
        missing = self._missing(run, transfer.image) & hosts_of(step.placement or run.booking.placement)
        if not missing:
            self.release(run)
            lease.replan(run, steps=tuple(other for other in run.steps if other is not step))
            return False
        lease.replan_step(step, step.start, step.end, restricted(run.booking.placement, missing))
        if len(transfer.recipients) == 1:
            length = self._state.overheads.transfer_seconds(transfer.image, hostset.size(missing))
            self._move(transfer, transfer.start, min(transfer.end, transfer.start + length))
        return True

    def note_use(self, lease: Lease, hosts: HostSet) -> None:
        """The lease's image has arrived on these hosts, or is being booted from there."""
        if image := self.image_of(lease):
            self._users[image].add(lease)
            self._state.cache.use(image, hosts)
            self.trim(hosts)

    def trim(self, hosts: HostSet) -> None:
        self._state.cache.trim(hosts, self.hosts_needing)

    def release(self, run: Run) -> None:
        if transfer := self._transfers.get(run):
            self._state.journal.delete(self._transfers, run)
            others = tuple(recipient for recipient in transfer.recipients if recipient.run is not run)
            self._state.journal.set(transfer, "recipients", others)
            if not others:
                self._link.release(transfer)
                self._state.queue.note_room()

    def hosts_needing(self, image: Image) -> HostSet:
        hosts = NO_HOSTS
        users = self._users[image]
        for lease in list(users):
            if lease.run and lease.run.booking.pinned:
                shares = lease.run.booking.placement + lease.saved
            elif not (shares := lease.saved):
                users.remove(lease)
                self._state.journal.on_undo(partial(users.add, lease))
            hosts |= hosts_of(shares)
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
                transfers[key].recipients += (Recipient(lease, run, step),)
                self._transfers[run] = transfers[key]

    def _missing(self, run: Run, image: Image) -> HostSet:
        return hosts_of(run.booking.placement) & ~self._state.cache.holders(image)

    def _pin(self, lease: Lease, run: Run, image: Image) -> None:
        self._state.table.pin(run.booking)
        self._users[image].add(lease)

    def _planned(self, image: Image, by: int, after: int = 0) -> list[Transfer]:
        turns = self._link.within(max(after, self._state.now), by)
        return [turn.owner for turn in turns if turn.owner.image == image and turn.end <= by]

    def _joinable(self, image: Image, hosts: HostSet, after: int, by: int) -> list[Transfer]:
        return [transfer for transfer in self._planned(image, by, after) if not hosts & ~self._reach(transfer)]

    def _reach(self, transfer: Transfer) -> HostSet:
        if self._multicast and transfer.start >= self._state.now:
            return EVERY_HOST
        placements = (step.placement or run.booking.placement for _, run, step in transfer.recipients)
        return hosts_of(tuple(share for placement in placements for share in placement))

    def _new_transfer(self, image: Image, start: int, length: int) -> Transfer:
        transfer = Transfer(image, start, start + length)
        self._link.take(transfer, transfer.start, transfer.end, EVERY_HOST)
        return transfer

    def _add_recipient(self, transfer: Transfer, lease: Lease, run: Run, hosts: HostSet) -> None:
        """With no `hosts`, the run stays free to move until the transfer begins."""
        if hosts:
            self._pin(lease, run, transfer.image)
        for other, its_run, its_step in () if self._multicast else transfer.recipients:
            if not its_step.placement:
                self._pin(other, its_run, transfer.image)
                other.replan_step(its_step, its_step.start, its_step.end, its_run.booking.placement)
        began = transfer.recipients[0].step.began if transfer.start < self._state.now else None
        step = Step("transfer", transfer.start, transfer.end, restricted(run.booking.placement, hosts), began=began)
        lease.replan(run, steps=(*run.steps, step))
        self._state.journal.set(transfer, "recipients", (*transfer.recipients, Recipient(lease, run, step)))
        self._state.journal.put(self._transfers, run, transfer)

    def _reorder(self, newcomer: Transfer) -> bool:
        """Books the transfers that have not begun afresh: earliest deadline first, each as late as will do."""
        now = self._state.now
        turns = self._link.within(now, max(newcomer.deadline, newcomer.end))
        waiting = [turn.owner for turn in turns if all(each.step.began is None for each in turn.owner.recipients)]
        for transfer in waiting:
            self._link.release(transfer)
        for transfer in sorted(waiting, key=lambda each: (each.deadline, each.recipients[0].lease.id), reverse=True):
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
        self._state.journal.save(transfer)
        transfer.start, transfer.end = start, end
        for lease, run, step in transfer.recipients:
            lease.replan_step(step, start, end, step.placement)
            if lease.run is run:
                self._state.wake(lease)
