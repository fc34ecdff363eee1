"""The portal's calendar, in a browser and as the calls that it makes."""

import json
import shutil
import time
from collections.abc import Mapping
from urllib.parse import urlencode
from urllib.request import urlopen

PAGES_OPEN = 50
SECONDS_OPEN = 45
POLL_S, REST_FACTOR = 2, 2  # as in haizead/pages/portal/live.js
PATIENCE_S = 120


def seconds_until_usable(url: str, period: Mapping[str, str]) -> float:
    """The best of three loads, each with nothing cached."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            page = browser.new_page()
            began = time.perf_counter()
            page.goto(f"{url}/#/calendar?{urlencode(period)}")
            page.locator(".gantt svg [data-resource]").first.wait_for(state="attached")
            page.locator("[data-key='Leases in view'] a").first.wait_for()
            times.append(time.perf_counter() - began)
            page.close()
    return min(times)


def keep_a_page_open(url: str, period: Mapping[str, str]) -> float:
    """Returns the time of its slowest refresh."""

    def fetch(path: str, **query: object) -> bytes:
        with urlopen(f"{url}/{path}?{urlencode(query)}", timeout=PATIENCE_S) as reply:
            return bytes(reply.read())

    stop, seen, slowest = time.monotonic() + SECONDS_OPEN, None, 0.0
    while (began := time.monotonic()) < stop:
        if seen != (seen := json.loads(fetch("session.json"))["version"]):
            fetch("api/v1/queue", limit=20)
            fetch("api/v1/calendar", **period)
            fetch("api/v1/leases", at_risk="true", limit=1000)
            fetch("api/v1/leases", state="failed", newest_first="true")
        slowest = max(slowest, took := time.monotonic() - began)
        time.sleep(max(0, min(stop - time.monotonic(), max(POLL_S, REST_FACTOR * took))))
    return slowest
