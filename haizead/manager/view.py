"""What may be asked about the plan. Nothing here changes it."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from haizead.accounting.budgets import Budgets
from haizead.manager.parts import Facet
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.request import Image
from haizead.model.run import Run
from haizead.model.states import FINAL
from haizead.scheduler.admission.auction import Round
from haizead.scheduler.placement.reasons import why_held_up, why_waiting

if TYPE_CHECKING:
    from haizead.scheduler.queueing.forecast import Forecast


class View(Facet):
    _forecast: "Forecast | None" = None
    _forecast_made_at: object = None

    @property
    def next_id(self) -> int:
        return self._state.leases.next_id

    @property
    def queue(self) -> list[Lease]:
        """The waiting leases: the queue in order of service, and then the auction's bidders."""
        return [*self._state.queue.waiting, *self._state.queue.bidders.values()]

    @property
    def budgets(self) -> Budgets:
        """To read."""
        return self._state.budgets

    @property
    def effort_spent(self) -> int:
        """In steps, since it was made."""
        return self._state.effort.spent

    @property
    def search_was_cut_short(self) -> bool:
        """Whether the last command ran out of effort. Its answer is safe then, but there may be a better one."""
        return bool(self._state.effort.denials)

    def statistics(self) -> dict[str, Any]:
        return self._state.accounts.ledger.figures()

    def runs_on_hosts(self) -> Iterable[Run]:
        return self._state.occupancy.runs

    def place_in_queue(self, lease: Lease) -> int | None:
        """From 1. A bidder has none."""
        queue = self._state.queue
        return None if lease.id in queue.bidders else queue.position(lease) + 1

    def gives_way_at(self, lease: Lease, run: Run) -> int:
        return self._parts.preemptor.gives_way_at(lease, run)

    def io_shares(self, lease: Lease) -> dict[tuple[int, str], dict[str, float]]:
        """The MiB/s that each of the lease's VMs has now, by its group and its host."""
        return self._parts.extras.bandwidth.shares_of(lease.run) if lease.run else {}

    def leases_needing(self, image_id: str) -> list[int]:
        """Those that may yet make disks from it."""
        leases = (lease for lease in self._state.leases.by_id.values() if lease.state not in FINAL)
        users = (lease for lease in leases if lease.request.image and image_id in lease.request.image.id)
        return [each.id for each in users if each.request.seats or not self._boots_named_disks(each)]

    def images_needed_on(self, hosts: HostSet) -> list[Image]:
        """Those that leases use there, or are about to."""
        return self._parts.stager.images_needed_on(hosts)

    def forecast(self, newcomer: Lease | None = None) -> "Forecast":
        """Expected starts for the queue, or for the queue and a previewed lease behind it."""
        from haizead.scheduler.queueing.forecast import Forecast  # which a simulation has no use for

        if newcomer:
            forecast = Forecast(self._state, self._parts.queue_planner)
            if not newcomer.traits.is_promise:
                forecast.include(newcomer)
            return forecast
        state = self._state
        version = state.now, self._parts.changes.version, state.health.version
        if self._forecast and self._forecast_made_at == version and not state.journal.dirty:
            return self._forecast
        state.journal.set(self, "_forecast", forecast := Forecast(state, self._parts.queue_planner))
        state.journal.set(self, "_forecast_made_at", version)
        return forecast

    def why_waiting(self, lease: Lease) -> str:
        if lease.traits.has_deadline:
            seconds = self._parts.auction.first_round(lease) - self._state.now
            return f"It waits for the auction's next round, in {seconds} s."
        if reason := self._parts.queue_planner.why_unfunded(lease):
            return reason
        if self._parts.backfiller.waits_for_hosts(lease):
            return why_held_up(self._state, lease)
        planner = self._parts.queue_planner
        return why_waiting(self._state, lease, planner.ready_time(lease), planner.needs_link(lease))

    def watch_auction(self, observer: Callable[[Round], None]) -> None:
        self._parts.auction.report_to(observer)

    def _boots_named_disks(self, lease: Lease) -> bool:
        return bool(lease.request.disks) and self._state.needs.has_own_image(lease)
