"""`/calendar.json`: the calendar, for a page that keeps asking whether it has changed."""

from haizead.service.api.dispatch import Dispatcher
from haizead.service.engine import Engine
from haizead.service.web import json_text
from haizead.service.web.messages import PRIVATE, HttpRequest, HttpResponse, Route

FRESH_FOR_S = 30  # while no event comes


def calendar_routes(engine: Engine, dispatcher: Dispatcher) -> dict[bytes, Route]:
    async def give_data(request: HttpRequest) -> HttpResponse:
        caller = request.identify()
        fields = dict(request.query)
        version = f"{engine.database.events.last_id()}.{int(engine.clock.seconds() // FRESH_FOR_S)}"
        answer: object = None
        if fields.pop("version", None) == version:
            dispatcher.access.count_call(caller)
        else:
            answer = await dispatcher.call("site.calendar", [fields], caller)
        body = b"".join(await engine.in_slices(caller, json_text.in_pieces({"version": version, "plan": answer})))
        return HttpResponse(body, content_type="application/json", headers=PRIVATE)

    return {b"/calendar.json": Route(b"GET", give_data)}
