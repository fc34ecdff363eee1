"""The resource manager: the one door to the scheduler.

It does no I/O and reads no clock. A driver tells it the time and what has happened, then takes the actions to carry
out and the leases that changed, and asks when to come back. Within one second the driver calls `advance`, reports
what has finished, submits the arrivals, and calls `serve_queue`.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Any, NamedTuple

from haizead.model import risk
from haizead.model.actions import Action
from haizead.model.booking import FOREVER
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease, Run
from haizead.model.ledger import Ledger
from haizead.model.outage import Effect, Health, Outage
from haizead.model.past_use import PastUse
from haizead.model.request import Image, InvalidRequestError, Request
from haizead.model.settings import UNLIMITED, Settings
from haizead.model.site import Site
from haizead.model.states import FINAL
from haizead.policies.door import Policies
from haizead.scheduler.admitting.admission import Admission
from haizead.scheduler.admitting.amender import Amender, ChangeRefusedError
from haizead.scheduler.admitting.auction import Auction
from haizead.scheduler.admitting.series import admit_series
from haizead.scheduler.planning.booker import Booker
from haizead.scheduler.planning.deadlines import DeadlinePlanner
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.openings import Openings, why_impossible
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.planning.quotas import why_barred
from haizead.scheduler.planning.reasons import CUT_SHORT, HOSTS_OUT, why_waiting
from haizead.scheduler.planning.staging import Stager
from haizead.scheduler.queueing.adjuster import Adjuster
from haizead.scheduler.queueing.backfill import Backfiller
from haizead.scheduler.queueing.forecast import Forecast
from haizead.scheduler.queueing.starter import Starter
from haizead.scheduler.repairing.healing import Healer
from haizead.scheduler.repairing.recovery import Recovery
from haizead.scheduler.running.runner import Runner
from haizead.slots.cache import Copies, ImageCache

STEPS_PER_OCCURRENCE = 1000  # so that merely booking a long series does not use up its effort


class Memory(NamedTuple):
    """All that a manager remembers besides its leases."""

    now: int = 0
    next_id: int = 1
    copies: Copies = ()
    drains: tuple[Outage, ...] = ()
    ledger: Mapping[str, float] = {}
    policy_states: Mapping[str, str] = {}
    auction_opened: int | None = None
    last_round: int = -1
    recent_bids: tuple[tuple[int, float, float], ...] = ()
    past_use: Mapping[str, Sequence[float]] = {}


class Manager:
    def __init__(self, site: Site, settings: Settings, memory: Memory | None = None) -> None:
        memory = memory or Memory()
        self.site = site
        self.next_id = memory.next_id
        policies = Policies(settings.policies, memory.policy_states)
        self._past_use = PastUse(settings.half_life, memory.past_use)
        self._plan = plan = Plan(site, settings, memory.now, policies, Ledger(memory.ledger), self._past_use)
        fitter = Fitter(plan)
        self._stager = stager = Stager(plan, tuple((image, hosts & site.hosts) for image, hosts in memory.copies))
        deadlines = DeadlinePlanner(plan, fitter, stager)
        self._runner = runner = Runner(plan, fitter, stager, deadlines)
        preemptor = Preemptor(plan, fitter, deadlines)
        booker = Booker(plan, runner.occupancy, stager, preemptor)
        self._starter = Starter(plan, runner.occupancy, fitter, stager)
        self._auction = auction = Auction(plan, runner, booker, stager)
        auction.opened, auction.recent = memory.auction_opened, deque(memory.recent_bids)
        auction.last_round = memory.last_round
        openings = Openings(plan, runner.occupancy, booker, stager, preemptor)
        self._admission = Admission(plan, runner, booker, openings, preemptor, deadlines, auction)
        self._amender = Amender(plan, runner.exits, self._admission, booker, fitter, preemptor, deadlines)
        self._backfiller = Backfiller(plan, runner, self._starter, Adjuster(plan, runner, fitter, booker, deadlines))
        self._healer = Healer(plan, runner, self._admission, openings, booker, fitter, preemptor, deadlines)
        self._healer.drains = memory.drains
        self._recovery = Recovery(plan, runner, self._healer, fitter, stager, deadlines, auction)
        self._forecast: Forecast | None = None

    @classmethod
    def restore(cls, site: Site, settings: Settings, memory: Memory, leases: Iterable[Lease]) -> "Manager":
        """Goes on from the unsettled leases as they were stored. The next `advance` catches up."""
        manager = cls(site, settings, memory)
        manager._recovery.restore(sorted(leases, key=lambda lease: lease.id))
        manager._healer.heal()
        return manager

    @property
    def memory(self) -> Memory:
        plan, auction = self._plan, self._auction
        basics = plan.now, self.next_id, self._stager.cache.copies(), self._healer.drains
        market = auction.opened, auction.last_round, tuple(auction.recent)
        return Memory(*basics, dict(plan.ledger.totals), plan.policies.states(), *market, dict(self._past_use.accounts))

    @property
    def now(self) -> int:
        return self._plan.now

    @property
    def drains(self) -> tuple[Outage, ...]:
        return self._healer.drains

    @property
    def leases(self) -> dict[int, Lease]:
        """The unsettled leases, by id. Not to be changed."""
        return self._plan.leases

    @property
    def queue(self) -> list[Lease]:
        """The waiting leases: the queue in order of service, and then the auction's bidders."""
        return [*self._plan.queue, *self._plan.bidders.values()]

    def transaction(self) -> AbstractContextManager[None]:
        """If the block raises, the manager is left as it was, or RollbackError is raised. Time may not pass in it."""
        plan, runner = self._plan, self._runner
        copies, states = self._stager.cache.copies(), plan.policies.states()

        def restore_the_rest() -> None:
            self._stager.cache = ImageCache(plan.settings.cache, copies)
            plan.policies.set_states(states)
            runner.occupancy.recount()

        accounts = plan.ledger, self._past_use, plan.overdraft
        on_hosts = runner.errands, runner.occupancy, runner.exits
        deciders = self._auction, self._healer, *self._backfiller.parts()
        return plan.checkpoint.transaction((self, plan, *accounts, *on_hosts, *deciders), restore_the_rest)

    def advance(self, now: int, exited: Iterable[Lease] = ()) -> None:
        """Ends and starts what is due, after the leases whose guests have `exited`. Time never goes back."""
        plan = self._plan
        plan.effort.renew()
        if now > plan.now:
            plan.now = now
            plan.table.advance(now)
            self._forecast = None
        if self._healer.drains and self._healer.next_expiry() <= plan.now:
            self._healer.heal()
        for lease in exited:
            self._runner.guests_exited(lease)
        self._runner.run_due()

    def submit(self, request: Request) -> Lease:
        lease = self._new_lease(request)
        self.next_id += 1
        self._admission.admit(lease)
        self._qualify(lease)
        if lease.state == "queued" and request.kind == "best-effort":
            self._backfiller.notice(lease)
        return lease

    def preview(self, request: Request) -> Lease:
        """The lease that `submit` would give. Nothing changes."""
        lease = self._new_lease(request)
        self._admission.preview(lease)
        self._qualify(lease)
        return lease

    def submit_series(self, request: Request, starts: Sequence[int], dry_run: bool = False) -> list[Lease]:
        """Returns a reservation for each start, or one rejected lease."""
        leases = [self._new_lease(request._replace(start=start, request_id=None)) for start in starts]
        leases[0].request, leases[0].original = request._replace(start=starts[0]), request
        for lease_id, lease in enumerate(leases, self.next_id):
            lease.id = lease_id
        self._plan.effort.renew(STEPS_PER_OCCURRENCE * len(leases))
        leases = admit_series(self._plan, self._admission, leases, for_real=not dry_run)
        self._qualify(leases[0])
        self.next_id += 0 if dry_run else len(leases)
        return leases

    def amend(self, lease: Lease, wanted: Request) -> None:
        """Gives an unfinished lease another duration, start, size or bid, or raises ChangeRefusedError."""
        self._plan.effort.renew()
        if wanted.start != lease.request.start:
            self._new_lease(wanted)
        self._amender.amend(lease, wanted)
        self._auction.note_change(lease)
        self._runner.run_due()

    def refusal_of(self, lease: Lease, wanted: Request) -> ChangeRefusedError | None:
        """What `amend` would raise for a longer duration. Nothing changes."""
        self._plan.effort.renew()
        return self._amender.refusal_of(lease, wanted)

    @property
    def search_was_cut_short(self) -> bool:
        """Whether the last command ran out of effort. Its answer is safe then, but there may be a better one."""
        return bool(self._plan.effort.denials)

    def is_at_risk(self, lease: Lease) -> bool:
        return risk.is_at_risk(lease)

    def release(self, lease: Lease) -> None:
        """For a lease that may go to `done` from its state."""
        self._runner.exits.end(lease, "done", "It was released early.")
        self._runner.run_due()

    def touch(self, lease: Lease) -> None:
        """Has the lease stored again, for a note that the caller has put on it."""
        self._plan.touch(lease)

    def cancel(self, lease: Lease) -> None:
        if lease.state not in FINAL:
            self._runner.exits.end(lease, "cancelled")
            self._runner.run_due()

    def report(self, action: Action, error: str = "", time: int | None = None) -> None:
        """The action is over, since `time` if that is earlier than now. A repeated report is ignored."""
        self._runner.report(action, error, self._plan.now if time is None else min(time, self._plan.now))
        self._runner.run_due()

    def guests_vanished(self, lease: Lease) -> None:
        """None of the lease's VMs runs any more, and not all of them shut themselves down."""
        self._runner.guests_vanished(lease)
        self._runner.run_due()

    def set_health(self, hosts: HostSet, health: Health) -> None:
        self._forecast = None
        self._plan.effort.renew()
        self._healer.set_health(hosts, health)
        self._runner.run_due()

    def set_drain(self, hosts: HostSet, drain: Outage | None) -> dict[int, Effect]:
        """Drains the hosts or, with None, enables them. Returns what becomes of the leases that were to use them."""
        self._forecast = None
        self._plan.effort.renew()
        effects = self._healer.set_drain(hosts, drain)
        self._runner.run_due()
        return effects

    def rehearsal(self) -> "Manager":
        """A copy to try a drain on."""
        leases = deepcopy(
            list(self.leases.values()), {id(lease.demand): lease.demand for lease in self.leases.values()}
        )
        copy = Manager(self.site, self._plan.settings, self.memory)
        copy._plan.unreachable = self._plan.unreachable
        copy._recovery.restore(sorted(leases, key=lambda lease: lease.id))
        return copy

    def health(self) -> dict[Health, HostSet]:
        return {"unreachable": self._plan.unreachable & ~self._healer.lost, "lost": self._healer.lost}

    def host_states(self) -> dict[str, HostSet]:
        """The hosts that are not up."""
        drained = self._plan.table.closed(self.now, self.now + 1) & ~self._plan.unreachable
        return {"drained": drained, **{str(state): hosts for state, hosts in self.health().items()}}

    def images_needed_on(self, hosts: HostSet) -> list[Image]:
        """Those that leases use there, or are about to."""
        return self._stager.images_needed_on(hosts)

    def serve_queue(self, most_leases: int = UNLIMITED) -> None:
        """Starts and books queued leases. If it pauses with some untried, `next_wakeup` is now."""
        if self._plan.overdraft.credits:
            self._plan.overdraft.review()
        if self._healer.awaiting_rescue or (self._healer.at_risk and self._plan.queue_may_move):
            self._healer.rescue()
        if self._plan.bidders:
            self._auction.hold_round_if_due()
        if not self._healer.awaiting_rescue:
            self._backfiller.serve(most_leases)
        self._runner.run_due()

    def next_wakeup(self) -> int | None:
        plan = self._plan
        time = plan.agenda.next_time()
        if (plan.queue or plan.adjustable) and (due := self._backfiller.next_wakeup()) < time:
            time = due
        if plan.bidders:
            time = min(time, self._auction.next_round())
        if self._healer.awaiting_rescue:
            return plan.now
        if self._healer.drains:
            time = min(time, self._healer.next_expiry())
        return None if time == FOREVER else time

    def take_actions(self) -> list[Action]:
        errands = self._runner.errands
        actions, errands.untaken = errands.untaken, []
        return actions

    def take_changes(self) -> list[Lease]:
        changed = self._plan.changed
        if not changed:
            return []
        leases, self._forecast = [*changed.values()], None
        changed.clear()
        for lease in leases:
            if (lease.price is not None or lease.request.bid is not None) and lease.settled:
                self._plan.ledger.note_settled(lease)
        return leases

    def take_complaints(self) -> list[str]:
        """What has gone wrong in policies, each kind of thing once."""
        policies = self._plan.policies
        complaints, policies.complaints = policies.complaints, []
        return complaints

    def statistics(self) -> dict[str, Any]:
        return self._plan.ledger.figures()

    def earliest_start(self, request: Request, after: int) -> int | None:
        """When the request would first be accepted as a reservation, or None if never."""
        lease = self._new_lease(request._replace(kind="reservation", start=None, deadline=None, preemptible=False))
        return self._admission.earliest_start(lease, after)

    def why_never(self, request: Request) -> str:
        site, now = self.site, self.now
        reason = why_barred(site, request, now) or why_impossible(site, site.demand_of(request))
        return reason or why_barred(site, request._replace(start=FOREVER), now) or HOSTS_OUT

    def io_shares(self, lease: Lease) -> dict[tuple[int, str], dict[str, float]]:
        """The MiB/s that each of the lease's VMs has now, by its group and its host."""
        return self._runner.pacer.shares_of(lease.run) if lease.run else {}

    def forecast(self, newcomer: Lease | None = None) -> Forecast:
        """Expected starts for the queue, or for the queue and a previewed lease behind it."""
        if newcomer:
            forecast = Forecast(self._plan, self._starter)
            if newcomer.request.kind == "best-effort":
                forecast.include(newcomer)
            return forecast
        if self._forecast is None or self._plan.changed:
            self._forecast = Forecast(self._plan, self._starter)
        return self._forecast

    def runs_on_hosts(self) -> Iterable[Run]:
        return self._runner.occupancy.runs

    def why_waiting(self, lease: Lease) -> str:
        if lease.request.kind == "deadline":
            return f"It waits for the auction's next round, in {self._auction.first_round(lease) - self.now} s."
        if self._backfiller.waits_for_hosts(lease):
            return HOSTS_OUT
        return why_waiting(self._plan, lease, self._starter.ready_time(lease), self._starter.needs_link(lease))

    def _qualify(self, lease: Lease) -> None:
        if lease.state == "rejected" and self.search_was_cut_short:
            lease.remark(CUT_SHORT)

    def _new_lease(self, request: Request) -> Lease:
        now = self._plan.now
        self._plan.effort.renew()
        if self._plan.overdraft.credits:
            self._plan.overdraft.review()
        if request.start is not None and request.start < now:
            raise InvalidRequestError(f"start: it is {now - request.start} s in the past; for right away, say 'now'")
        if request.deadline is not None and request.deadline < now:
            raise InvalidRequestError(f"deadline: it is {now - request.deadline} s in the past")
        work, pace = self._plan.overheads.work(request)
        return Lease(self.next_id, request, self.site.demand_of(request), now, [(now, "new")], work, work, pace=pace)
