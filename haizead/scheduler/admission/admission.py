"""Decides on a request: book it, queue it, or say why not."""

from haizead.model.booking import Placement
from haizead.model.lease import Lease
from haizead.plugins import Quote
from haizead.scheduler.admission.auction import TOO_LATE, Auction
from haizead.scheduler.admission.named_disks import NamedDisks
from haizead.scheduler.admission.pricing import exceeds_bid, set_price, why_too_dear
from haizead.scheduler.placement import reasons
from haizead.scheduler.placement.impossible import why_impossible
from haizead.scheduler.placement.keep_space import hold_room
from haizead.scheduler.placement.policy_views import site_for_policies
from haizead.scheduler.placement.quotas import why_forbidden, why_over_quota
from haizead.scheduler.planning.deadline_planner import latest_start
from haizead.scheduler.planning.deadline_search import DeadlineSearch
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.planning.promise_booker import PromiseBooker
from haizead.scheduler.planning.start_finder import StartFinder
from haizead.scheduler.running.runner import Runner
from haizead.scheduler.state.component import Component


class Admission(Component):
    _booker: PromiseBooker
    _start_finder: StartFinder
    _preemptor: Preemptor
    _deadline_search: DeadlineSearch
    _runner: Runner
    _auction: Auction
    _named_disks: NamedDisks

    def admit(self, lease: Lease) -> None:
        self.enter([(lease, self.decide(lease))])

    def enter(self, decided: list[tuple[Lease, Quote | None]]) -> None:
        """All are entered before any is processed, since booking one may have woken another."""
        state, booked = self._state, []
        for lease, quote in decided:
            state.leases.add(lease)
            if quote and lease.price is not None and lease.request.bid is not None:
                state.policies.observe(quote, lease.price, accepted=lease.outcome != "too dear")
            if lease.state == "rejected":
                continue
            if lease.run:
                self._runner.assign_run(lease, lease.run)
                booked.append(lease)
            elif lease.request.kind == "best-effort":
                state.queue.add(lease)
            else:
                lease.become("queued", state.now)
                self._auction.note_arrival(lease)
        for lease in booked:
            self._runner.run_due()  # its victims go first
            self._runner.process(lease)

    def preview(self, lease: Lease) -> Lease:
        """The lease as `admit` would leave it."""
        with self._state.journal.trial():
            self.decide(lease)
            return as_previewed(lease, self._state.now)

    def rebook(self, lease: Lease) -> bool:
        """For a promise that has been changed, and has no run."""
        if lease.outcome != "won":
            lease.annotate(price=None)
        return self._book_at_a_price(lease)[0]

    def why_not_afresh(self, lease: Lease) -> str:
        return why_too_dear(self._state, lease) or self._why_not(lease)[0]

    def earliest_start(self, lease: Lease, after: int, was_refused: bool = False) -> int | None:
        """When the lease would first be accepted as a reservation, if its project may book that."""
        start = self._start_finder.earliest_start(lease, after, was_refused)
        return None if why_forbidden(self._state.site, lease.request._replace(start=start), self._state.now) else start

    def decide(self, lease: Lease, preferred: Placement = (), makes_offer: bool = True) -> Quote | None:
        """Rejects the lease, books it, or leaves it to wait."""
        state = self._state
        state.leases.set_candidate(lease)
        lease.become("pending", state.now)
        if reason := self.why_refused(lease):
            lease.become("rejected", state.now, reason)
            return None
        if lease.request.kind == "best-effort" or self._auction.takes(lease):
            quote = set_price(state, lease, ())
            reason = why_too_dear(state, lease)
        else:
            booked, quote = self._book_at_a_price(lease, preferred)
            if not booked and not (reason := why_too_dear(state, lease)):
                reason, last_tried = self._why_not(lease)
                if makes_offer:
                    lease.annotate(earliest_start=self.earliest_start(lease, last_tried + 1, was_refused=True))
        if reason:
            if exceeds_bid(lease):
                lease.annotate(outcome="too dear")
            lease.become("rejected", state.now, reason)
            return quote
        if lease.disks_key:
            state.kept.attach(lease)
            hold_room(state, lease)
        if state.site.projects.budgets:
            state.budgets.count(lease, state.now)
        return quote

    def why_no_more_disks(self, lease: Lease) -> str:
        return self._named_disks.why_no_more(lease) if lease.request.disks else ""

    def why_refused(self, lease: Lease) -> str:
        state = self._state
        reason = why_forbidden(state.site, lease.request, state.now) or why_impossible(state.site, lease.demand)
        if not reason and lease.request.disks:
            reason = self._named_disks.why_refused(lease)
        if not reason and "admission" in state.policies.roles:
            reason = state.policies.refusal(lease, site_for_policies(state, [lease]))
        if not reason and lease.request.bid is not None and not lease.run and self._auction.has_no_round_for(lease):
            lease.annotate(outcome="missed")
            return TOO_LATE
        return reason

    def _book_at_a_price(self, lease: Lease, preferred: Placement = ()) -> tuple[bool, Quote | None]:
        """A deadline lease that cannot afford to preempt may yet afford to wait."""
        state, quote = self._state, None
        for preempt in (False,) if lease.outcome == "won" else (True, False):
            self._preemptor.forget_harms()
            with state.journal.trial() as trial:
                if not self._book(lease, preempt, preferred):
                    break
                quote = set_price(state, lease, harms := self._preemptor.harms)
                if trial.keep_if(not why_too_dear(state, lease)):
                    return True, quote
                price, surcharge = lease.price, lease.surcharge
            lease.annotate(price=price, surcharge=surcharge)
            if lease.request.kind != "deadline" or not any(harm.paused or harm.lost for harm in harms):
                break
        return False, quote

    def _book(self, lease: Lease, preempt: bool, preferred: Placement) -> bool:
        if lease.request.kind == "deadline":
            return self._deadline_search.book(lease, preempt)
        first = self._state.first_start
        start = self._start_finder.soonest_start(lease, first) if lease.request.start is None else lease.request.start
        return start is not None and start >= first and self._booker.book_at(lease, start, preferred=preferred)

    def _why_not(self, lease: Lease) -> tuple[str, int]:
        """With the last start that is known not to fit."""
        state = self._state
        start = state.first_start if lease.request.start is None else lease.request.start
        if lease.request.kind != "deadline":
            return self._start_finder.why_not(lease, start), start
        start = max(start, state.first_start)
        over_quota = why_over_quota(state.table, lease, start, lease.request.deadline or start)
        return f"{reasons.misses_deadline(lease, start)} {over_quota}".rstrip(), max(start - 1, latest_start(lease))


def as_previewed(lease: Lease, now: int) -> Lease:
    """A copy that outlasts the trial in which the lease was decided on."""
    copy = lease.detached()
    if copy.state != "rejected":
        copy.become("scheduled" if copy.runs else "queued", now)
    return copy
