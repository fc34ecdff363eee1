"""The portal's calendar, in a browser and as the calls that it makes."""

import json
import shutil
import time
from urllib.parse import urlencode
from urllib.request import urlopen

from haizead.formats.values import iso_time

PAGES_OPEN = 50
SECONDS_OPEN = 45
POLL_S, REST_FACTOR = 2, 2  # as in haizead/pages/portal/live.js
PATIENCE_S = 120


def seconds_until_usable(url: str) -> float:
    """The best of three loads, each with nothing cached."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            page = browser.new_page()
            began = time.perf_counter()
            page.goto(url)
            page.locator(".gantt svg [data-resource]").first.wait_for(state="attached")
            page.locator("[data-key='Leases in view'] a").first.wait_for()
            times.append(time.perf_counter() - began)
            page.close()
    return min(times)


def keep_a_page_open(url: str) -> float:
    """Returns the time of its slowest refresh."""

    def fetch(path: str, **query: object) -> bytes:
        with urlopen(f"{url}/{path}?{urlencode(query)}", timeout=PATIENCE_S) as reply:
            return bytes(reply.read())

    stop, seen, slowest = time.monotonic() + SECONDS_OPEN, None, 0.0
    while (began := time.monotonic()) < stop:
        if seen != (seen := json.loads(fetch("session.json"))["version"]):
            start = int(time.time()) // 60 * 60 - 3600
            fetch("api/v1/queue", limit=20)
            fetch("api/v1/calendar", start=iso_time(start), end=iso_time(start + 86400))
            fetch("api/v1/leases", at_risk="true", limit=1000)
            fetch("api/v1/leases", state="failed", newest_first="true")
        slowest = max(slowest, took := time.monotonic() - began)
        time.sleep(max(0, min(stop - time.monotonic(), max(POLL_S, REST_FACTOR * took))))
    return slowest
