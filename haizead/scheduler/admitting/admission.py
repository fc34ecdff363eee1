"""Decides on a request: book it, queue it, or say why not."""

from dataclasses import replace

from haizead.model.booking import Placement
from haizead.model.lease import Lease, Run
from haizead.plugins import Quote
from haizead.scheduler.admitting.auction import TOO_LATE, Auction
from haizead.scheduler.admitting.deadline_admission import DeadlineAdmission
from haizead.scheduler.admitting.till import is_too_dear, quote_for
from haizead.scheduler.planning import reasons
from haizead.scheduler.planning.booker import Booker
from haizead.scheduler.planning.deadlines import DeadlinePlanner, latest_start
from haizead.scheduler.planning.openings import Openings, why_impossible
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.planning.quotas import why_barred, why_over_quota
from haizead.scheduler.planning.site_view import site_for_policies
from haizead.scheduler.running.runner import Runner


class Admission:
    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        booker: Booker,
        openings: Openings,
        preemptor: Preemptor,
        deadlines: DeadlinePlanner,
        auction: Auction,
    ) -> None:
        self._plan = plan
        self._runner = runner
        self._booker = booker
        self._openings = openings
        self._preemptor = preemptor
        self._auction = auction
        self._deadline_admission = DeadlineAdmission(plan, deadlines, booker, openings.first_room_once_cleared)

    def admit(self, lease: Lease) -> None:
        self.enter([(lease, self.decide(lease, for_real=True))])

    def enter(self, decided: list[tuple[Lease, Quote | None]]) -> None:
        """All are in the plan before any is attended to, since booking one may have roused another."""
        plan, booked = self._plan, []
        for lease, quote in decided:
            plan.touch(lease)
            if quote and lease.price is not None and lease.request.bid is not None:
                plan.policies.observe(quote, lease.price, accepted=lease.outcome != "too dear")
            if lease.state == "rejected":
                continue
            plan.leases[lease.id] = lease
            if lease.run:
                self._runner.take_on(lease, lease.run)
                booked.append(lease)
            elif lease.request.kind == "best-effort":
                plan.enqueue(lease)
            else:
                lease.become("queued", plan.now)
                self._auction.note_arrival(lease)
                self._auction.enter(lease)
        for lease in booked:
            self._runner.run_due()  # its victims go first
            self._runner.attend(lease)

    def preview(self, lease: Lease) -> None:
        """Leaves the lease as `admit` would, and everything else as it was."""
        self.decide(lease, for_real=False)
        if lease.state != "rejected":
            lease.become("scheduled" if lease.runs else "queued", self._plan.now)

    def book_afresh(self, lease: Lease) -> bool:
        """For a promise that has been changed, and has no run."""
        if lease.outcome != "won":
            lease.price = None
        return self._book_at_a_price(lease, for_real=True)[0]

    def why_not_afresh(self, lease: Lease) -> str:
        return reasons.too_dear(lease) if is_too_dear(lease) else self._why_not(lease)[0]

    def readmit(self, lease: Lease) -> bool:
        """Books a deadline lease that has lost its runs as if it were new."""
        return not lease.run and not lease.saved and self._deadline_admission.book(lease, preempt=True)

    def earliest_start(self, lease: Lease, after: int, was_refused: bool = False) -> int | None:
        """When the lease would first be accepted as a reservation, if its project may book that."""
        start = self._openings.earliest_start(lease, after, was_refused)
        return None if why_barred(self._plan.site, lease.request._replace(start=start), self._plan.now) else start

    def decide(self, lease: Lease, for_real: bool, preferred: Placement = ()) -> Quote | None:
        """Rejects the lease, books it, or leaves it to wait."""
        plan = self._plan
        plan.newcomer = lease
        lease.become("pending", plan.now)
        if reason := self.objection(lease):
            lease.become("rejected", plan.now, reason)
            return None
        if lease.request.kind == "best-effort" or self._auction.takes(lease):
            quote = quote_for(plan, lease, 0)
        else:
            booked, quote = self._book_at_a_price(lease, for_real, preferred)
            if not booked and not is_too_dear(lease):
                reason, last_tried = self._why_not(lease)
                lease.earliest_start = self.earliest_start(lease, last_tried + 1, was_refused=True)
                lease.become("rejected", plan.now, reason)
        if is_too_dear(lease):
            lease.outcome = "too dear"
            lease.become("rejected", plan.now, reasons.too_dear(lease))
        return quote

    def objection(self, lease: Lease) -> str:
        plan = self._plan
        reason = why_barred(plan.site, lease.request, plan.now) or why_impossible(plan.site, lease.demand)
        if not reason and "admission" in plan.policies.roles:
            reason = plan.policies.refusal(lease, site_for_policies(plan, [lease]))
        if (
            not reason
            and not lease.run
            and self._auction.takes(lease)
            and self._auction.is_too_late(lease, self._auction.first_round(lease))
        ):
            lease.outcome, reason = "missed", TOO_LATE
        return reason

    def _book_at_a_price(self, lease: Lease, for_real: bool, preferred: Placement = ()) -> tuple[bool, Quote | None]:
        """A deadline lease that cannot afford to preempt may yet afford to wait."""
        plan, quote = self._plan, None
        for preempt in (False,) if lease.outcome == "won" else (True, False):
            self._preemptor.pause_vm_seconds = 0
            with plan.journal.trial() as trial:
                if not self._book(lease, preempt, preferred):
                    break
                quote = quote_for(plan, lease, self._preemptor.pause_vm_seconds)
                if is_too_dear(lease):
                    if lease.request.kind == "deadline" and self._preemptor.pause_vm_seconds:
                        continue
                    break
                if for_real:
                    trial.keep()
                    return True, quote
                runs = [_copy(run) for run in (*lease.runs, *lease.later_runs)]
            lease.runs = runs
            return True, quote
        return False, quote

    def _book(self, lease: Lease, preempt: bool, preferred: Placement) -> bool:
        if lease.request.kind == "deadline":
            return self._deadline_admission.book(lease, preempt)
        first = self._plan.now + self._plan.settings.boot_time
        start = self._openings.soonest_start(lease, first) if lease.request.start is None else lease.request.start
        if start is None or start < first:
            return False
        run = self._booker.run_for(lease, start)
        run.booking.placement = preferred
        if booked := self._booker.book(lease, run):
            self._plan.journal.set(lease, "run", run)
            self._plan.journal.set(lease, "runs", [run])
        return booked

    def _why_not(self, lease: Lease) -> tuple[str, int]:
        """With the last start that is known not to fit."""
        plan = self._plan
        start = plan.now + plan.settings.boot_time if lease.request.start is None else lease.request.start
        if lease.request.kind != "deadline":
            return self._openings.why_not(lease, start, self._booker.run_for(lease, start).booking), start
        start = max(start, plan.now + plan.settings.boot_time)
        over_quota = why_over_quota(plan.table, lease, start, lease.request.deadline or start)
        return f"{reasons.misses_deadline(lease, start)} {over_quota}".rstrip(), max(start - 1, latest_start(lease))


def as_previewed(lease: Lease, now: int) -> Lease:
    """A copy that outlasts the trial in which the lease was booked."""
    copy = replace(lease, run=None, runs=[_copy(run) for run in lease.runs])
    copy.become("scheduled", now)
    return copy


def _copy(run: Run) -> Run:
    return replace(run, booking=replace(run.booking), steps=tuple(map(replace, run.steps)))
