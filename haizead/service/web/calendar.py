"""The calendar's page, and the data that it keeps asking for."""

from functools import cache, partial

from haizead.pages import page
from haizead.service.api.dispatch import Dispatcher
from haizead.service.engine import Engine
from haizead.service.web import json_text
from haizead.service.web.messages import HttpRequest, HttpResponse, Route

FRESH_FOR_S = 30  # while no event comes

_PRIVATE = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}


def calendar_routes(engine: Engine, dispatcher: Dispatcher) -> dict[bytes, Route]:
    text = cache(partial(page, "calendar"))

    async def show_page(request: HttpRequest) -> HttpResponse:
        dispatcher.access.count_call(request.identify())
        return HttpResponse(text().encode(), content_type="text/html; charset=utf-8", headers=_PRIVATE)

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
        return HttpResponse(body, content_type="application/json", headers=_PRIVATE)

    return {b"/calendar": Route(b"GET", show_page), b"/calendar.json": Route(b"GET", give_data)}
