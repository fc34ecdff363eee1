"""The methods that look at leases."""

from haizead.formats import values
from haizead.formats.lease_view import View
from haizead.formats.validation import record
from haizead.model.states import MOVES
from haizead.service import lookup
from haizead.service.api.access import Caller
from haizead.service.api.method import Fields, Method
from haizead.service.api.views import LiveViews
from haizead.service.engine import Engine
from haizead.store.database import Selection

DEFAULT_PAGE = 100
LARGEST_PAGE = 1000

PAGE = {"after": values.whole_number(), "limit": values.whole_number(1)}
_LIST = record(
    PAGE | {"state": values.choice([*MOVES, "all"]), "project": values.word, "series": values.whole_number()}
)


class LeaseApi:
    def __init__(self, engine: Engine, views: LiveViews) -> None:
        self._engine = engine
        self._views = views
        self.methods = {
            "lease.get": Method(record({"id": values.whole_number()}, required=["id"]), self._get),
            "lease.list": Method(_LIST, self._list),
            "lease.queue": Method(record(PAGE), self._queue),
        }

    async def _get(self, fields: Fields, caller: Caller) -> View:
        """{id}
        Returns the lease. A queued one has a reason and an expected_start."""
        self._engine.refresh()
        lease = self._views.find(fields["id"], caller)
        view = self._views.view(lease)
        forecast = self._engine.manager.forecast() if lease.waiting else None
        await self._engine.saved()
        return await self._views.with_estimate(view, forecast) if forecast else view

    async def _list(self, fields: Fields, caller: Caller) -> View:
        """{state, project, series, after, limit}
        Returns {leases, next} in id order: the unfinished ones, those in a state, or with state 'all' every one.
        While there are more, pass next as after."""
        self._engine.refresh()
        await self._engine.saved()
        projects = list(filter(caller.may_use, [fields["project"]])) if "project" in fields else caller.visible
        limit, wanted = page_size(fields), Selection(fields.get("state"), projects, fields.get("series"))
        leases = lookup.page(self._engine, wanted, fields.get("after", 0), limit + 1)
        page: View = {"leases": [self._views.stored.view(lease) for lease in leases[:limit]]}
        return page | {"next": leases[limit - 1].id} if len(leases) > limit else page

    async def _queue(self, fields: Fields, caller: Caller) -> View:
        """{after, limit}
        Returns {leases, next}: the queued leases in order of service, each with a reason and an expected_start."""
        self._engine.refresh()
        manager, first = self._engine.manager, fields.get("after", 0)
        queue = [lease for lease in manager.queue if caller.may_use(lease.request.project)]
        stop = first + page_size(fields)
        views, forecast = [self._views.view(lease) for lease in queue[first:stop]], manager.forecast()
        more = {"next": stop} if len(queue) > stop else {}
        await self._engine.saved()
        return {"leases": [await self._views.with_estimate(view, forecast) for view in views]} | more


def page_size(fields: Fields) -> int:
    size: int = min(fields.get("limit", DEFAULT_PAGE), LARGEST_PAGE)
    return size
