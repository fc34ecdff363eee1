"""Books the occurrences of a recurring reservation: all of them or none or, on request, those that fit."""

from collections.abc import Sequence
from dataclasses import replace

from haizead.model.booking import Placement
from haizead.model.lease import Lease
from haizead.model.request import Request
from haizead.plugins import Quote
from haizead.scheduler.admission.admission import Admission, as_previewed
from haizead.scheduler.state.component import Component

Period = tuple[int, int]


class SlowSeriesError(Exception):
    """It would take more than its steps. Nothing has changed."""


class SeriesBooker(Component):
    _admission: Admission

    def admit(self, model: Lease, periods: Sequence[Period], for_real: bool, most_steps: int) -> list[Lease]:
        """Returns them booked, with ids from the model's on, or only one that did not fit: rejected, with its id."""
        state, skips = self._state, bool(model.request.repeat and model.request.repeat.skip_clashes)
        decided: list[tuple[Lease, Quote | None]] = []
        misfits: list[tuple[int, Lease, Quote | None]] = []
        preferred: Placement = ()
        last_step = state.effort.spent + most_steps
        with state.journal.trial() as trial:
            for number, period in enumerate(periods, 1):
                if state.effort.spent > last_step:
                    raise SlowSeriesError
                lease = self._occurrence(model, period, len(decided))
                quote = self._admission.decide(lease, preferred, makes_offer=not (skips and (decided or misfits)))
                if lease.state != "rejected":
                    decided.append((lease, quote))
                    state.leases.note_accepted(lease)
                    if lease.run and len(lease.demand.groups) > 1:  # packing them again would take most of the time
                        preferred = lease.run.booking.placement
                    continue
                misfits.append((number, replace(lease), quote))
                if not skips:
                    break
            if is_booked := bool(decided) and (skips or not misfits):
                skipped = tuple((lease.request.start or 0, lease.reason) for _, lease, _ in misfits)
                decided[0][0].note_skipped(skipped)
                if not trial.keep_if(for_real):
                    decided = [(as_previewed(lease, state.now), quote) for lease, quote in decided]
        if not is_booked:
            number, misfit, quote = misfits[0]
            decided = [(self._refusal(model, periods, number, misfit), quote)]
        if for_real:
            self._admission.enter(decided)
        return [lease for lease, _ in decided]

    def _occurrence(self, model: Lease, period: Period, booked: int) -> Lease:
        asked, (start, end) = model.request, period
        request = asked._replace(start=start, duration=end - start, end=asked.end and end)
        lease = replace(model, id=model.id + booked, series=model.id, request=request)
        if request.duration != asked.duration:
            work, pace = self._state.overheads.work(request)
            lease = replace(lease, work=work, work_left=work, pace=pace)
        return replace(lease, request=request._replace(request_id=None)) if booked else replace(lease, original=asked)

    def _refusal(self, model: Lease, periods: Sequence[Period], number: int, misfit: Lease) -> Lease:
        """The earlier occurrences have been undone, so they may be neither blamed by their ids nor counted on."""
        reason, offer, admission = misfit.reason, misfit.earliest_start, self._admission
        if number > 1 and (overlap := self._overlap(misfit, periods[number - 2], number)):
            with self._state.journal.trial():
                admission.decide(alone := self._occurrence(model, periods[number - 1], 0), makes_offer=False)
                reason, offer = (alone.reason, offer) if alone.state == "rejected" else (overlap, None)
        if number > 1 and offer is not None:
            offer = admission.offer_a_start(misfit, offer)
        request = misfit.request._replace(request_id=model.request.request_id)
        reason = f"{_what_failed(model.request, number, len(periods))} {reason}"
        changed = replace(misfit, id=model.id, series=None, request=request, original=model.request)
        return replace(changed, reason=reason, earliest_start=offer)

    def _overlap(self, lease: Lease, before: Period, number: int) -> str:
        apart, length = (lease.request.start or 0) - before[0], before[1] - before[0]
        overheads = self._state.settings.boot_time + self._state.overheads.shutdown(lease.demand)
        if apart >= length + overheads:
            return ""
        cause = f"they start {apart} s apart, and each lasts {length} s"
        if apart >= length:
            cause += f", with {overheads} s more to boot and shut down"
        elif length - apart <= 3600 and not length % 86400:
            cause += ". A day is shorter when the clocks go forward, so give an end in place of a duration"
        return f"Occurrences {number - 1} and {number} overlap, and there is no room for both: {cause}."


def _what_failed(request: Request, number: int, count: int) -> str:
    if request.repeat and request.repeat.skip_clashes:
        return f"None of its {count} occurrences fits. As for the first:"
    return f"Occurrence {number} of {count} does not fit, so none is booked."
