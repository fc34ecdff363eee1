"""What becomes of a lease when its hosts fail it. Whatever it has on disk is kept."""

from haizead.model.actions import Verb
from haizead.model.booking import hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease, Setback
from haizead.model.run import Run
from haizead.scheduler.disks.keeper import DiskKeeper
from haizead.scheduler.placement.setbacks import fits_without
from haizead.scheduler.planning.deadline_planner import DeadlinePlanner
from haizead.scheduler.planning.run_planner import RunPlanner
from haizead.scheduler.running.teardown import Teardown
from haizead.scheduler.state.component import Component
from haizead.scheduler.state.pending_actions import ATTEMPTS

MOST_SETBACKS = 3  # in a row, before a lease that cannot start fails, or one that cannot move gives up its memory
FROM_ITS_DISKS = "It boots again from its disks, without what was in its memory."


class FailureHandler(Component):
    _run_planner: RunPlanner
    _deadlines: DeadlinePlanner
    _keeper: DiskKeeper
    _teardown: Teardown

    def give_up(self, lease: Lease, run: Run, verb: Verb, error: str, hosts: HostSet) -> None:
        """After the last attempt at an action on these hosts."""
        state, earlier = self._state, lease.setback or Setback(NO_HOSTS, 0, "")
        cargo = "disks" if state.needs.has_own_image(lease) else "image"
        what = f"Its {cargo} did not arrive" if verb == "transfer" else f"Its VMs did not {verb}"
        setback = Setback(earlier.hosts | hosts, earlier.times + 1, f"{what} in {ATTEMPTS} attempts ({error}).")
        has_other_hosts = setback.times < MOST_SETBACKS and fits_without(state, lease, setback.hosts)
        if verb == "migrate" and setback.times < MOST_SETBACKS:
            lease.annotate(setback=setback._replace(hosts=earlier.hosts | hosts & ~hosts_of(lease.saved)))
            self._teardown.requeue(lease, run, setback.what, lose_work=False)
        elif verb in ("transfer", "start"):
            self._start_elsewhere(lease, run, setback, has_other_hosts)
        elif verb == "resume" and has_other_hosts and not earlier.times and state.settings.migration != "none":
            self._save_again(lease, run, setback)
        else:
            self._boot_from_disks(lease, run, setback._replace(times=0))

    def guests_vanished(self, lease: Lease, run: Run) -> None:
        reason = "Its VMs have gone from their hosts without shutting down."
        if sum(each.lost and each.blocker is None for each in lease.runs) + 1 < ATTEMPTS:
            self._boot_from_disks(lease, run, Setback(NO_HOSTS, 0, reason))
        else:
            self._teardown.end(lease, "failed", reason)

    def _start_elsewhere(self, lease: Lease, run: Run, setback: Setback, has_other_hosts: bool) -> None:
        if not has_other_hosts:
            self._teardown.end(lease, "failed", setback.what)
            return
        lease.annotate(setback=setback)
        self._teardown.abort_boot(lease, run, f"{setback.what} It tries other hosts.")

    def _save_again(self, lease: Lease, run: Run, setback: Setback) -> None:
        """Some of its VMs may have resumed, and only saved ones can move."""
        state = self._state
        lease.annotate(setback=setback, reason=f"{setback.what} It tries other hosts.")
        self._deadlines.drop_later_runs(lease)
        lease.replan(run, steps=tuple(step for step in run.steps if step.began is not None), blocker=None)
        self._run_planner.release_turns(run)
        self._run_planner.suspend_at_once(lease, run)
        lease.begin_suspend(state.now, lease.work_left)
        if run.booking in state.table and run.booking.end > state.now:
            state.table.shorten(run.booking, max(run.steps[-1].end, run.booking.start + 1))
            state.queue.note_room()
        state.wake(lease)

    def _boot_from_disks(self, lease: Lease, run: Run, setback: Setback) -> None:
        if lease.traits.can_wait and self._keeper.rescue(lease):
            lease.annotate(setback=(setback := setback._replace(what=f"{setback.what} {FROM_ITS_DISKS}")))
        self._teardown.requeue(lease, run, setback.what)
