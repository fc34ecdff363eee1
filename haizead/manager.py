"""The resource manager: the one entry to the scheduler.

It does no I/O and reads no clock. The daemon or the simulator tells it the time and what has happened, takes the
actions to carry out and the leases that changed, and asks when to come back. Within one second it calls `advance`,
reports what has finished, submits the arrivals, and calls `serve_queue`.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from haizead.accounting.budgets import Budgets
from haizead.model.actions import Action
from haizead.model.booking import FOREVER
from haizead.model.disks import DiskSet
from haizead.model.endings import RELEASED_EARLY
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.kinds import TRAITS
from haizead.model.lease import Lease
from haizead.model.outage import NO_LEASE, Effect, Health, Outage, Window
from haizead.model.request import Image, InvalidRequestError, Request
from haizead.model.run import Run
from haizead.model.settings import UNLIMITED, Settings
from haizead.model.site import Site
from haizead.model.states import FINAL, TRANSITIONS
from haizead.scheduler.admission.admission import Admission
from haizead.scheduler.admission.auction import Auction, Round
from haizead.scheduler.admission.series import SeriesBooker
from haizead.scheduler.admission.updates import ChangeRefusedError, LeaseUpdater
from haizead.scheduler.disks.claims import DiskClaims
from haizead.scheduler.disks.grace import GraceKeeper
from haizead.scheduler.disks.keep_space import KeepSpace
from haizead.scheduler.disks.keeper import DiskKeeper
from haizead.scheduler.disks.kept_disks import DiskNews, KeptDisks
from haizead.scheduler.disks.named_disks import DisksRefusedError, NamedDisks
from haizead.scheduler.disks.need import DiskNeed, LeftDisksNeed
from haizead.scheduler.disks.relocation import DiskRelocator
from haizead.scheduler.needs.bandwidth import BandwidthNeed
from haizead.scheduler.needs.devices import DeviceNeed
from haizead.scheduler.needs.image import ImageNeed
from haizead.scheduler.placement.choosers import RealHostChooser
from haizead.scheduler.placement.impossible import why_impossible
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.placement.quotas import why_forbidden
from haizead.scheduler.placement.reasons import CUT_SHORT, HOSTS_OUT, why_held_up, why_waiting
from haizead.scheduler.planning.compactor import ScheduleCompactor
from haizead.scheduler.planning.deadline_planner import DeadlinePlanner
from haizead.scheduler.planning.deadline_search import DeadlineSearch
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.planning.promise_booker import PromiseBooker
from haizead.scheduler.planning.run_planner import RunPlanner
from haizead.scheduler.planning.staging import ImageStager
from haizead.scheduler.planning.start_finder import StartFinder
from haizead.scheduler.queueing.backfill import Backfiller
from haizead.scheduler.queueing.queue_planner import QueuePlanner
from haizead.scheduler.queueing.real_plan import RealPlan
from haizead.scheduler.recovery.outages import OutageHandler
from haizead.scheduler.recovery.restoring import Restorer
from haizead.scheduler.running.delay_propagation import DelayPropagation
from haizead.scheduler.running.failures import FailureHandler
from haizead.scheduler.running.late_runs import LateRunPlanner
from haizead.scheduler.running.lateness import LatenessMonitor
from haizead.scheduler.running.rebooking import Rebooker
from haizead.scheduler.running.runner import Runner
from haizead.scheduler.running.steps import StepTaker
from haizead.scheduler.running.teardown import Teardown
from haizead.scheduler.state.scheduler_state import SchedulerState, StoredState

if TYPE_CHECKING:
    from haizead.scheduler.queueing.forecast import Forecast

__all__ = ["DiskNews", "DisksRefusedError", "Manager", "Round", "StoredState"]

STEPS_PER_OCCURRENCE = 1000  # so that merely booking a long series does not use up its effort


class Manager:
    def __init__(self, site: Site, settings: Settings, stored: StoredState | None = None) -> None:
        stored = stored or StoredState()
        self.site = site
        self._state = state = SchedulerState(site, settings, stored)
        self._forecast: Forecast | None = None
        placer = Placer(chooser := RealHostChooser(state))

        runs = RunPlanner(state, placer)
        self._stager = stager = ImageStager(state)
        deadlines = DeadlinePlanner(state, placer, runs, stager)
        self._preemptor = preemptor = Preemptor(state, placer, chooser, runs, deadlines)
        booker = PromiseBooker(state, placer, stager, preemptor)
        finder = StartFinder(state, placer, booker, stager, preemptor)
        search = DeadlineSearch(state, placer, deadlines, booker, finder)
        compactor = ScheduleCompactor(state, placer, runs, booker, deadlines)

        self._kept = kept = KeptDisks(stored.kept_disks.values(), state.journal)
        self._claims = claims = DiskClaims(state, kept)
        space = KeepSpace(state, kept)
        self._grace = GraceKeeper(state, kept)
        keeper = DiskKeeper(state, kept, self._grace)
        self._named_disks = NamedDisks(state, kept, claims, space, keeper)
        self._bandwidth = bandwidth = BandwidthNeed(state)
        state.needs.register("bandwidth", bandwidth)
        state.needs.register("disks", DiskNeed(state, kept, keeper, claims, space, self._named_disks, stager))
        state.needs.register("left disks", LeftDisksNeed(state, kept, keeper))
        state.needs.register("image", ImageNeed(state, stager))
        state.needs.register("devices", DeviceNeed(state))

        lateness = LatenessMonitor(state)
        self._teardown = teardown = Teardown(state, runs, stager, deadlines, lateness, keeper)
        propagation = DelayPropagation(state, placer, runs, deadlines)
        late = LateRunPlanner(state, placer, runs, deadlines, propagation, teardown, keeper)
        rebooker = Rebooker(state, booker, finder, deadlines, search, teardown)
        failures = FailureHandler(state, runs, deadlines, keeper, teardown)
        helpers = lateness, teardown, late, rebooker, keeper, failures
        self._runner = runner = Runner(state, runs, StepTaker(state, stager), compactor, *helpers)

        market = stored.auction_opened, stored.last_round, deque(stored.recent_bids)
        self._auction = auction = Auction(state, placer, stager, booker, teardown, runner, *market)
        self._admission = admission = Admission(state, booker, finder, preemptor, search, runner, auction)
        self._series = SeriesBooker(state, admission)
        self._updater = LeaseUpdater(state, placer, runs, deadlines, preemptor, booker, teardown, admission)
        self._queue_planner = QueuePlanner(state, placer, runs, stager)
        self._predicts = "prediction" in state.policies.roles
        plan: type[RealPlan] = RealPlan
        if self._predicts and settings.future_bookings:  # a short run is mostly imports
            from haizead.scheduler.queueing.predicted_plan import PredictedPlan

            plan = PredictedPlan
        self._backfiller = Backfiller(state, plan(state, self._queue_planner), compactor, runner, self._queue_planner)

        self._outages = outages = OutageHandler(state, runs, deadlines, preemptor, teardown, rebooker, keeper)
        self._relocator = DiskRelocator(state, kept, claims, space, stager)
        self._restorer = Restorer(state, runs, stager, deadlines, bandwidth, teardown, runner, auction, outages)

    @classmethod
    def restore(
        cls,
        site: Site,
        settings: Settings,
        stored: StoredState,
        leases: Iterable[Lease],
        health: dict[Health, HostSet] | None = None,
    ) -> "Manager":
        """Goes on from the unsettled leases as they were stored. The next `advance` catches up."""
        manager = cls(site, settings, stored)
        manager._relocator.restore()
        manager._restorer.restore(sorted(leases, key=lambda lease: lease.id))
        for lease in manager.leases.values() if manager._predicts else ():
            manager._predict(lease)
        # Before any planning, which would preempt leases to make room beside a silent host.
        for silence, hosts in (health or {}).items():
            manager._state.health.set(hosts & site.hosts, silence)
        manager._outages.replan()
        return manager

    @property
    def stored_state(self) -> StoredState:
        state, auction = self._state, self._auction
        basics = state.now, self.next_id, state.cache.copies(), self.drains, dict(state.accounts.ledger.totals)
        market = auction.opened, auction.last_round, tuple(auction.recent)
        past_use, networks = dict(state.past_use.accounts), state.occupancy.free_networks
        hosts = state.health.set_aside, self._kept.snapshot, self.windows, state.health.next_window
        fields = *basics, state.policies.states(), *market, past_use, networks, *hosts
        return StoredState(*fields, dict(state.budgets.spent), state.listening_since)

    @property
    def next_id(self) -> int:
        return self._state.leases.next_id

    @property
    def now(self) -> int:
        return self._state.now

    @property
    def drains(self) -> tuple[Outage, ...]:
        return self._state.health.drains

    @property
    def windows(self) -> tuple[Window, ...]:
        """Of maintenance, present and future."""
        return self._state.health.windows

    @property
    def kept_disks(self) -> KeptDisks:
        """To read."""
        return self._kept

    @property
    def budgets(self) -> Budgets:
        """To read."""
        return self._state.budgets

    @property
    def effort_spent(self) -> int:
        """In steps, since it was made."""
        return self._state.effort.spent

    @property
    def hosts_set_aside(self) -> Mapping[HostSet, str]:
        """Each with why."""
        return dict(self._state.health.set_aside)

    @property
    def leases(self) -> Mapping[int, Lease]:
        """The unsettled leases, by id."""
        return self._state.leases.by_id

    @property
    def queue(self) -> list[Lease]:
        """The waiting leases: the queue in order of service, and then the auction's bidders."""
        return [*self._state.queue.waiting, *self._state.queue.bidders.values()]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If the block raises, the manager is left as it was, or RollbackError is raised. Time may not pass in it."""
        journal, policies = self._state.journal, self._state.policies
        with journal.transaction():
            # A policy changes its own state, and what it learns in a trial within the command stays.
            journal.on_undo(partial(policies.set_states, policies.states()))
            yield

    def advance(self, now: int, exited: Iterable[Lease] = ()) -> None:
        """Ends and starts what is due, after the leases whose guests have `exited`. Time never goes back."""
        state = self._state
        state.effort.renew()
        if now > state.now:
            state.advance(now)
            self._forecast = None
        if state.health.next_expiry <= state.now:
            self._outages.replan()
        if self._kept.by_key:
            self._grace.expire()
        for lease in exited:
            self._runner.guests_exited(lease)
        if state.agenda.soonest <= state.now:
            self._runner.run_due()

    def submit(self, request: Request) -> Lease:
        lease = self._new_lease(request)
        self._admission.enter([(lease, self._admission.decide(lease))])
        if lease.state == "queued" and not lease.traits.is_promise:
            self._backfiller.try_new_lease(lease)
            return lease
        return self._qualified(lease)

    def preview(self, request: Request) -> Lease:
        """The lease that `submit` would give. Nothing changes."""
        return self._qualified(self._admission.preview(self._new_lease(request)))

    def fitted_to_its_end(self, request: Request) -> Request:
        """An immediate lease lasts from when its VMs can be up."""
        if not TRAITS[request.kind].starts_at_once or request.end is None:
            return request
        request = request._replace(duration=max(1, (end := request.end) - self._state.first_start))
        runs = self.preview(request).runs
        return request._replace(duration=max(1, end - runs[0].start)) if runs else request

    def submit_series(
        self, request: Request, periods: Sequence[tuple[int, int]], dry_run: bool = False, most_steps: int = UNLIMITED
    ) -> list[Lease]:
        """Returns a reservation for each period, or one rejected lease. Past `most_steps`, raises SlowSeriesError."""
        model = replace(self._new_lease(request._replace(start=periods[0][0])), request=request)
        self._state.effort.renew(STEPS_PER_OCCURRENCE * len(periods))
        leases = self._series.admit(model, periods, not dry_run, most_steps)
        return [self._qualified(leases[0]), *leases[1:]]

    def amend(self, lease: Lease, wanted: Request) -> None:
        """Gives an unfinished lease another duration, start, size, seats or bid, or raises ChangeRefusedError."""
        self._state.effort.renew()
        if wanted.start != lease.request.start:
            self._new_lease(wanted)
        self._updater.amend(lease, wanted)
        self._auction.note_change(lease)
        self._runner.run_due()

    def refusal_of(self, lease: Lease, wanted: Request) -> ChangeRefusedError | None:
        """What `amend` would raise for a longer duration. Nothing changes."""
        self._state.effort.renew()
        return self._updater.refusal_of(lease, wanted)

    @property
    def search_was_cut_short(self) -> bool:
        """Whether the last command ran out of effort. Its answer is safe then, but there may be a better one."""
        return bool(self._state.effort.denials)

    def cancel(self, lease: Lease) -> None:
        if lease.state not in FINAL:
            self._teardown.end(lease, "cancelled")
            self._runner.run_due()

    def check_in(self, lease: Lease) -> None:
        if lease.checked_in is None:
            lease.annotate(checked_in=self.now)

    def listen_from(self, time: int) -> None:
        """Nobody could check in before then, so leases wait for that anew."""
        self._state.listen_from(time)

    def end(self, lease: Lease, reason: str = "") -> None:
        """Releases it if it is under way, and else cancels it, unless it is over."""
        if lease.state not in FINAL:
            is_under_way = "done" in TRANSITIONS[lease.state]
            if is_under_way and not reason:
                reason = RELEASED_EARLY
            self._teardown.end(lease, "done" if is_under_way else "cancelled", reason)
            self._runner.run_due()

    def fail(self, lease: Lease, reason: str) -> None:
        """For a replay, whose hosts do not fail an unfinished lease as the real ones did."""
        self._teardown.end(lease, "failed", reason)
        self._runner.run_due()

    def rival_for_disks(self, request: Request, periods: Sequence[tuple[int, int]] = ()) -> Lease | None:
        """An unfinished lease that could use the request's disks at the same time, in any of these periods."""
        lease = self._new_lease(request._replace(start=periods[0][0]) if periods else request)
        leases = [replace(lease, request=request._replace(start=at), work=end - at) for at, end in periods] or [lease]
        return self._claims.rival(lease, *map(self._claims.asked_period, leases))

    def claim_disks(self, lease_id: int, name: str, which: str | None = None) -> DiskSet:
        """Keeps a lease's disks under that name. This and the next two raise DisksRefusedError."""
        self._state.effort.renew()
        return self._named_disks.claim(lease_id, name, which)

    def reset_seat(self, disks: DiskSet, seat: str) -> None:
        self._named_disks.reset_seat(disks, seat)

    def remove_disks(self, disks: DiskSet) -> None:
        self._named_disks.remove(disks)

    def adopt_disks(self, disks: DiskSet) -> None:
        self._named_disks.adopt(disks)

    def note_disk_place(self, disks: DiskSet, number: int, host: str) -> None:
        self._named_disks.note_place(disks, number, host)

    def note_disk_sizes(self, disks: DiskSet, sizes: Mapping[int, int]) -> None:
        """What some disks of a set in its grace really take, in MiB by their number."""
        self._grace.note_sizes(disks, sizes)

    def free_pool(self, host: str, mib: int) -> None:
        """The host's pool is that much short, so disks in their grace go."""
        self._grace.free_room(host, mib)

    def disks_on(self, hosts: HostSet) -> list[tuple[DiskSet, str]]:
        """The kept ones on these drained hosts, with what becomes of each."""
        return self._relocator.effects(hosts)

    def report(self, action: Action, error: str = "", time: int | None = None, culprits: HostSet = NO_HOSTS) -> None:
        """The action is over, since `time` if that is earlier than now. A repeated report is ignored.

        An error is put down to the `culprits`, or else to all of the action's hosts.
        """
        if action.lease_id == NO_LEASE:
            self._relocator.report(action, error)
            self._grace.expire()  # which has waited for the move
        else:
            self._runner.report(
                action, error, self._state.now if time is None else min(time, self._state.now), culprits
            )
        if self._state.agenda.soonest <= self._state.now:
            self._runner.run_due()

    def guests_vanished(self, lease: Lease) -> None:
        """None of the lease's VMs runs any more, and not all of them shut themselves down."""
        self._runner.guests_vanished(lease)
        self._runner.run_due()

    def set_health(self, hosts: HostSet, health: Health) -> None:
        with self._changing_outages():
            self._outages.set_health(hosts, health)

    def set_aside(self, host: HostSet, reason: str | None) -> None:
        """The host gets no new VMs or, with None, is used again. What runs there stays."""
        with self._changing_outages():
            self._outages.set_failing(host, reason)

    def set_drain(self, hosts: HostSet, drain: Outage | None) -> dict[int, Effect]:
        """Drains the hosts or, with None, enables them. Returns what becomes of the leases that were to use them."""
        with self._changing_outages():
            return self._outages.set_drain(hosts, drain)

    def add_window(self, outage: Outage, reason: str) -> tuple[Window, dict[int, Effect]]:
        """Likewise for maintenance."""
        with self._changing_outages():
            return self._outages.add_window(outage, reason)

    def remove_window(self, window: Window) -> None:
        with self._changing_outages():
            self._outages.remove_window(window)

    def health(self) -> dict[Health, HostSet]:
        health = self._state.health
        return {"unreachable": health.unreachable & ~health.lost, "lost": health.lost}

    def host_states(self) -> dict[str, HostSet]:
        """The hosts that are not up."""
        health = self._state.health
        failing = health.failing & ~health.unreachable
        closed = self._state.table.closed(self.now, self.now + 1) & ~health.unreachable & ~failing
        drained = closed & sum(drain.hosts for drain in health.drains if drain.start <= self.now)
        return {
            "drained": drained,
            "maintenance": closed & ~drained,
            "set aside": failing,
            **{str(state): hosts for state, hosts in self.health().items()},
        }

    def leases_needing(self, image_id: str) -> list[int]:
        """Those that may yet make disks from it."""
        kept, leases = self._kept, (lease for lease in self.leases.values() if lease.state not in FINAL)
        users = (lease for lease in leases if lease.request.image and image_id in lease.request.image.id)
        return [each.id for each in users if each.request.seats or not (each.request.disks and kept.of(each).places)]

    def images_needed_on(self, hosts: HostSet) -> list[Image]:
        """Those that leases use there, or are about to."""
        return self._stager.images_needed_on(hosts)

    def serve_queue(self, most_leases: int = UNLIMITED) -> None:
        """Starts and books queued leases. If it pauses with some untried, `next_wakeup` is now."""
        state = self._state
        if state.overdraft.credits:
            state.overdraft.review()
        if self._outages.awaiting_rescue or (state.leases.without_room and state.queue.may_move):
            self._outages.rescue()
        if state.queue.bidders and self._auction.next_round <= state.now:
            self._auction.hold_round()
        if not self._outages.awaiting_rescue:
            self._backfiller.run_pass(most_leases)
        if state.agenda.soonest <= state.now:
            self._runner.run_due()
        if self._kept.by_key:
            if state.health.drains:
                self._relocator.review()
            if self._kept.filling_hosts:
                self._grace.keep_within_space()

    def next_wakeup(self) -> int | None:
        state = self._state
        time = state.agenda.soonest
        if (state.queue.waiting or state.leases.adjustable) and (due := self._backfiller.next_wakeup()) < time:
            time = due
        if state.queue.bidders:
            time = min(time, self._auction.next_round)
        if self._outages.awaiting_rescue:
            return state.now
        if state.health.planned:
            time = min(time, state.health.next_expiry)
        if self._kept.by_key:
            time = min(time, self._kept.grace.next_expiry()[0])
            if state.health.drains:
                time = min(time, self._relocator.next_try)
        return None if time == FOREVER else time

    @property
    def untaken_actions(self) -> Sequence[Action]:
        """To read. It stays up to date."""
        return self._state.actions.untaken

    def take_actions(self) -> list[Action]:
        return self._state.actions.take()

    def take_changes(self) -> list[Lease]:
        """The leases that need storing."""
        state = self._state
        if not state.journal.dirty or not (leases := state.leases.take_changes()):
            return []
        self._forecast = None
        if state.accounts.are_kept and state.accounts.note_changes(leases, state.first_start):
            state.queue.note_room()
        return leases

    def watch_auction(self, observer: Callable[[Round], None]) -> None:
        self._auction.report_to(observer)

    def take_disk_news(self) -> tuple[DiskNews, ...]:
        return self._kept.take_news()

    def take_policy_errors(self) -> list[str]:
        return self._state.policies.take_policy_errors()

    @property
    def first_policy_failure(self) -> str:
        return self._state.policies.first_failure

    def take_failed_policy(self) -> str:
        return self._state.policies.take_failed_role()

    def discard(self) -> None:
        """Frees its leases at once. Left to the garbage collector, they would stop everything for a while."""
        self._state.leases.discard_all()

    def statistics(self) -> dict[str, Any]:
        return self._state.accounts.ledger.figures()

    def earliest_start(self, request: Request, after: int) -> int | None:
        """When the request would first find room as a reservation, or None if never."""
        return self._admission.earliest_start(self._as_reservation(request), after)

    def why_too_dear_at(self, request: Request, start: int) -> str:
        """Why a budget would refuse a reservation for then, if one would."""
        with self._state.journal.trial():
            return self._admission.why_too_dear_at(self._as_reservation(request), start)

    def _as_reservation(self, request: Request) -> Lease:
        return self._new_lease(request._replace(kind="reservation", start=None, deadline=None, preemptible=False))

    def place_in_queue(self, lease: Lease) -> int | None:
        """From 1. A bidder has none."""
        queue = self._state.queue
        return None if lease.id in queue.bidders else queue.position(lease) + 1

    def gives_way_at(self, lease: Lease, run: Run) -> int:
        return self._preemptor.gives_way_at(lease, run)

    def why_never(self, request: Request) -> str:
        site, now = self.site, self.now
        reason = why_forbidden(site, request, now) or why_impossible(site, site.demand_of(request))
        return reason or why_forbidden(site, request._replace(start=FOREVER), now) or HOSTS_OUT

    def io_shares(self, lease: Lease) -> dict[tuple[int, str], dict[str, float]]:
        """The MiB/s that each of the lease's VMs has now, by its group and its host."""
        return self._bandwidth.shares_of(lease.run) if lease.run else {}

    def forecast(self, newcomer: Lease | None = None) -> "Forecast":
        """Expected starts for the queue, or for the queue and a previewed lease behind it."""
        from haizead.scheduler.queueing.forecast import Forecast  # which a simulation has no use for

        if newcomer:
            forecast = Forecast(self._state, self._queue_planner)
            if not newcomer.traits.is_promise:
                forecast.include(newcomer)
            return forecast
        if self._forecast and not self._state.journal.dirty:
            return self._forecast
        self._state.journal.set(self, "_forecast", forecast := Forecast(self._state, self._queue_planner))
        return forecast

    def runs_on_hosts(self) -> Iterable[Run]:
        return self._state.occupancy.runs

    def why_waiting(self, lease: Lease) -> str:
        if lease.traits.has_deadline:
            return f"It waits for the auction's next round, in {self._auction.first_round(lease) - self.now} s."
        if reason := self._queue_planner.why_unfunded(lease):
            return reason
        if self._backfiller.waits_for_hosts(lease):
            return why_held_up(self._state, lease)
        planner = self._queue_planner
        return why_waiting(self._state, lease, planner.ready_time(lease), planner.needs_link(lease))

    def _qualified(self, lease: Lease) -> Lease:
        if lease.state == "rejected" and self.search_was_cut_short:
            lease.remark(CUT_SHORT)
        return lease

    @contextmanager
    def _changing_outages(self) -> Iterator[None]:
        self._forecast = None
        self._state.effort.renew()
        yield
        self._runner.run_due()

    def _predict(self, lease: Lease) -> None:
        if not lease.traits.is_promise:
            lease.set_predicted(self._state.policies.prediction(lease))

    def _new_lease(self, request: Request) -> Lease:
        state, now = self._state, self._state.now
        state.effort.renew()
        if state.overdraft.credits:
            state.overdraft.review()
        if request.start is not None and request.start < now:
            raise InvalidRequestError(f"start: it is {now - request.start} s in the past; for right away, say 'now'")
        if request.deadline is not None and request.deadline < now:
            raise InvalidRequestError(f"deadline: it is {now - request.deadline} s in the past")
        work, pace = state.overheads.work(request)
        lease = Lease(
            id=state.leases.next_id,
            request=request,
            demand=self.site.demand_of(request),
            submitted=now,
            history=((now, "new"),),
            work=work,
            work_left=work,
            pace=pace,
            _journal=state.journal,
        )
        if self._predicts:
            self._predict(lease)
        return replace(lease, disks_key=self._named_disks.key_for(request, lease.id)) if request.disks else lease
