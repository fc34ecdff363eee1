"""Follows kept disks through their leases' runs, and keeps those that a failure or a grace period calls for."""

from haizead.model.disks import MOST_DISKS, DiskSet, Place, is_given_name
from haizead.model.lease import Lease
from haizead.model.run import Run
from haizead.model.vm_places import places_of, rearranged
from haizead.scheduler.placement.keep_space import KeepSpace, hold_room, is_limited
from haizead.scheduler.running.grace import GraceKeeper
from haizead.scheduler.state.component import Component


class DiskKeeper(Component):
    _grace: GraceKeeper

    def begin_transfer(self, lease: Lease, run: Run) -> None:
        disks = self._state.kept.of(lease)
        if disks.holder == lease.id and disks.bound_for:
            return  # the copy goes on as it began, though a seat may have gone since
        targets = disks.places and disks.places_with(lease.request, self._places_for(lease, run), keep_blanks=True)
        self._state.kept.put(disks._replace(holder=lease.id, bound_for=targets))

    def end_transfer(self, lease: Lease, arrived: bool) -> None:
        """The lease holds them only while they move, since it may yet be given other hosts or another time."""
        if disks := self._state.kept.held_by(lease):
            places = disks.bound_for if arrived else disks.places
            self._state.kept.put(disks._replace(places=places, bound_for=(), holder=None))

    def begin_run(self, lease: Lease, run: Run) -> None:
        """With no staging, all hosts have all disks."""
        disks = self._state.kept.of(lease)
        if disks.places and not run.resumes:
            lease.boot_from(self._places_for(lease, run))
        self._state.kept.put(disks._replace(holder=lease.id))
        hold_room(self._state, lease)
        if disks.places:
            self.follow(lease, are_up=False)

    def follow(self, lease: Lease, are_up: bool = True) -> None:
        """The lease's VMs have been given hosts, have come up, or have moved."""
        if disks := self._state.kept.held_by(lease):
            places = disks.places_with(lease.request, places_of(lease, self._state.site.names.names), not are_up)
            self._state.kept.put(disks._replace(places=places))

    def let_go(self, lease: Lease) -> None:
        """None of the lease's VMs is left."""
        if disks := self._state.kept.held_by(lease):
            self._state.kept.put(disks._replace(holder=None, bound_for=()))

    def rescue(self, lease: Lease) -> bool:
        """Has the lease's next boot use the disks that it has now. False if they hold no work."""
        state, run = self._state, lease.run
        if lease.disks_key:
            return bool(state.kept.of(lease).places)
        if state.kept.held_by(lease):
            return False  # its VMs are still stopping on the disks that it has left behind
        if not (lease.saved or (run and run.up is not None)) or lease.demand.vms > MOST_DISKS:
            return False
        lease.take_disks(lease.disks_stem)
        state.kept.attach(lease)
        state.kept.put(state.kept.of(lease)._replace(holder=lease.id))
        self.follow(lease)
        return True

    def keep(self, lease: Lease) -> str:
        """For a lease that fails. Neither room nor a quota stands in the way. Returns what to tell its user."""
        if not self.rescue(lease):
            return ""
        if not (disks := self._state.kept.of(lease)).is_kept:
            self._state.kept.put(disks := disks._replace(is_kept=True))
            self._state.kept.tell("kept", disks)
        return f" Its disks are kept as {disks.name}."

    def leave_behind(self, lease: Lease) -> str:
        """For a lease that has lost a host. It starts again on new disks, unless it has asked for these."""
        if lease.request.disks or not lease.can_wait or not (sentence := self.keep(lease)):
            return ""
        self._state.kept.detach(lease)
        lease.leave_disks()
        return sentence

    def settle(self, lease: Lease) -> None:
        state, kept = self._state, self._state.kept
        state.queue.note_room()
        if lease.disks_key:
            disks = kept.of(lease)
            kept.detach(lease)
            if not disks.is_kept and state.settings.grace and not lease.request.discard:
                self._grace.begin(disks)
            elif not disks.is_kept or not (disks.places or disks.key in kept.claimants):
                kept.remove(disks.key)
        if lease.request.discard:
            self._discard_those_left_behind(lease)

    def has_room_for(self, disks: DiskSet) -> bool:
        """Where they lie, and where their lease is to go."""
        if not is_limited(self._state):
            return True
        space, leases = KeepSpace(self._state, disks), self._state.kept.leases_of(disks.key)
        bookings = [run.booking for lease in leases for run in (lease.run, *lease.later_runs) if run]
        bookings += [lease.future_booking for lease in leases if lease.future_booking]
        return space.holds(disks.sizes_at(disks.places)) and all(space.admits(each.placement) for each in bookings)

    def _discard_those_left_behind(self, lease: Lease) -> None:
        kept = self._state.kept
        for disks in kept.made_by(lease.id):
            if is_given_name(disks.name) and disks.key not in kept.claimants and disks.relocated_by is None:
                kept.remove(disks.key)

    def _places_for(self, lease: Lease, run: Run) -> tuple[Place, ...]:
        """Of its VMs, with as few disks moved as can be."""
        state = self._state
        return rearranged(state.kept.booted_by(lease).places, run.booking.placement, state.site.names.names)
