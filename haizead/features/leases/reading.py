"""The methods that look at leases."""

from haizea.common import replies
from haizead.contract.lease_view import View
from haizead.contract.shared_fields import PAGE, page_size
from haizead.features.leases.queue_cursors import QueueCursors
from haizead.features.leases.views import LiveViews
from haizead.features.users.interface import Users
from haizead.formats import values
from haizead.formats.tags import tags
from haizead.formats.validation import record
from haizead.model.states import TRANSITIONS
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.lookup import Lookup
from haizead.runtime.method import Fields, method
from haizead.store.lease_filter import LeaseFilter

_FILTERS = {
    "state": values.choice([*TRANSITIONS, "finished", "all"]),
    "series": values.whole_number(),
    **dict.fromkeys(("project", "user", "name", "search"), values.word),
    **dict.fromkeys(("at_risk", "newest_first"), values.boolean),
    "tags": tags,
}
_LIST = record(PAGE | _FILTERS)


class LeaseApi:
    def __init__(self, engine: Commands, lookup: Lookup, users: Users, views: LiveViews) -> None:
        self._engine = engine
        self._lookup = lookup
        self._users = users
        self._views = views
        self._cursors = QueueCursors()

    @method(
        "lease.get",
        "GET /leases/{id}",
        takes=record({"id": values.whole_number()}, required=["id"]),
        returns=replies.Lease,
    )
    async def _get(self, fields: Fields, caller: Caller) -> View:
        """{id}
        Returns the lease. A queued one has a reason and an expected_start."""
        async with self._engine.command(caller):
            lease = self._lookup.find(fields["id"], caller)
            view = self._views.view(lease, caller)
            forecast = self._engine.manager.forecast() if lease.waiting else None
        await self._engine.saved()
        if forecast:
            await self._views.add_estimates([view], forecast, caller)
        return view

    @method("lease.list", "GET /leases", takes=_LIST, returns=replies.LeasePage)
    async def _list(self, fields: Fields, caller: Caller) -> View:
        """{state, project, series, user, name, tags, search, at_risk, newest_first, after, limit}
        Returns {leases, next} in id order: the unfinished ones, those in a state, the 'finished' or 'all'. search
        is an id, or part of a name, user or project. While there are more, pass next as after."""
        engine = self._engine
        async with engine.command(caller):
            audience = caller.audience
        await engine.saved()
        limit = page_size(fields)
        wanted = LeaseFilter(audience=audience, **{name: fields[name] for name in _FILTERS if name in fields})
        wanted = wanted._replace(user=wanted.user and self._users.spelling_of(wanted.user))
        leases = self._lookup.page(wanted, fields.get("after", 0), limit + 1)
        steps = (self._views.summary(lease, caller) if lease else None for lease in leases)
        views = [*filter(None, await engine.in_slices(caller, steps))]
        return {"leases": views[:limit]} | ({"next": views[limit - 1]["id"]} if len(views) > limit else {})

    @method("lease.queue", "GET /queue", takes=record(PAGE), returns=replies.LeasePage)
    async def _queue(self, fields: Fields, caller: Caller) -> View:
        """{after, limit}
        Returns {leases, next, waiting}: the queued leases in order of service, each with its place, a reason and an
        expected_start. waiting counts other projects' too."""
        engine, limit = self._engine, page_size(fields)
        async with engine.command(caller):
            everyones = engine.manager.queue
            queue = [lease.id for lease in everyones if caller.may_see(lease)]
            passed = self._cursors.passed(caller.name, fields.get("after", 0), queue)
            left = [lease_id for lease_id in queue if lease_id not in passed]
            forecast = engine.manager.forecast()
        await engine.saved()
        leases = (engine.manager.leases.get(lease_id) for lease_id in left[:limit])
        waiting = (each for each in leases if each and each.waiting)
        views = await engine.in_slices(caller, (self._views.view(each, caller) for each in waiting))
        await engine.saved()
        await self._views.add_estimates(views, forecast, caller)
        page: View = {"leases": views, "waiting": len(everyones)}
        if len(left) > limit:
            page["next"] = self._cursors.cursor_for(caller.name, [*passed, *(view["id"] for view in views)])
        return page
