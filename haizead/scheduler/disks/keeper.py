"""Keeps the disks that a failure or a grace period calls for, and lets go of the others when their lease ends."""

from haizead.model import hostset
from haizead.model.disks import MOST_DISKS, is_given_name
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease
from haizead.model.vm_places import places_of
from haizead.scheduler.disks.grace import GraceKeeper
from haizead.scheduler.disks.kept_disks import KeptDisks
from haizead.scheduler.state.component import Component


class DiskKeeper(Component):
    kept: KeptDisks
    _grace: GraceKeeper

    def follow(self, lease: Lease, are_up: bool = True) -> None:
        """The lease's VMs have been given hosts, have come up, or have moved."""
        if disks := self.kept.held_by(lease):
            places = disks.places_with(lease.request, places_of(lease, self._state.site.names.names), not are_up)
            self.kept.put(disks._replace(places=places))

    def rescue(self, lease: Lease) -> bool:
        """Has the lease's next boot use the disks that it has now. False if they hold no work."""
        run = lease.run
        if lease.disks_key:
            return bool(self.kept.of(lease).places)
        if self.kept.held_by(lease):
            return False  # its VMs are still stopping on the disks that it has left behind
        if not (lease.saved or (run and run.up is not None)) or lease.demand.vms > MOST_DISKS:
            return False
        lease.take_disks(lease.disks_stem)
        self.kept.attach(lease)
        self.kept.put(self.kept.of(lease)._replace(holder=lease.id))
        self.follow(lease)
        return True

    def is_kept_on_failure(self, lease: Lease) -> bool:
        return bool(lease.request.disks) or not lease.request.discard

    def keep(self, lease: Lease) -> str:
        """For a lease that fails. Neither room nor a quota stands in the way. Returns what to tell its user."""
        if not self.rescue(lease):
            return ""
        if not (disks := self.kept.of(lease)).is_kept:
            self.kept.put(disks := disks._replace(is_kept=True))
            self.kept.tell("kept", disks)
        return f" Its disks are kept as {disks.name}."

    def leave_behind(self, lease: Lease) -> str:
        """For a lease that has lost a host. It starts again on new disks, unless it has asked for these."""
        if lease.request.disks or not lease.traits.can_wait or not (sentence := self.keep(lease)):
            return ""
        self.kept.detach(lease)
        lease.leave_disks()
        return sentence

    def settle(self, lease: Lease) -> None:
        state, kept = self._state, self.kept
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

    def _discard_those_left_behind(self, lease: Lease) -> None:
        kept = self.kept
        for disks in kept.made_by(lease.id):
            if is_given_name(disks.name) and disks.key not in kept.claimants and disks.relocated_by is None:
                kept.remove(disks.key)

    def hosts_to_reboot_from(self, lease: Lease) -> HostSet:
        """Those with disks that were rescued for it. Unlike disks that it has asked for, it does not wait for them."""
        if not lease.disks_key or lease.request.disks:
            return NO_HOSTS
        return hostset.union(map(self._state.site.names.find, self.kept.of(lease).hosts))

    def claimants(self) -> list[Lease]:
        return [lease for leases in self.kept.claimants.values() for lease in leases.values()]
