"""Long work is done on a copy of the manager, while the manager goes on with what is due."""

from contextlib import suppress
from random import Random

import pytest
from twisted.internet.defer import Deferred

from haizead.formats.errors import InputError
from haizead.formats.values import iso_time
from haizead.model.booking import FOREVER
from haizead.model.outage import Outage
from haizead.service.api.access import ANYONE
from tests.support.bench import Bench

LONG = {"duration": 60, "start": iso_time(5000), "repeat": {"rule": "FREQ=DAILY;COUNT=201", "zone": "UTC"}}


def begin_series(bench, **fields):
    """Leaves the work on its copy in hand."""
    bench.jobs = []
    replies = bench.send("lease.create", **LONG | fields)
    bench.finish_job()  # its occurrences
    bench.wait(0)
    assert (replies, len(bench.jobs)) == ([], 1)
    return replies


def finish(bench):
    while bench.jobs:
        bench.finish_job()
        bench.wait(0)


def test_what_is_due_goes_on_and_other_changes_wait_while_a_long_series_is_booked(bench_of):
    bench = bench_of()
    for start, duration in ((2, 3), (4, 100)):
        bench.call("lease.create", duration=duration, start=iso_time(start))
    series = begin_series(bench, request_id="k")
    other = bench.send("lease.create", duration=60, vms=2, start=iso_time(5000))
    bench.wait(8)
    assert (bench.call("lease.get", id=2)["state"], series, other) == ("active", [], [])
    finish(bench)
    assert (series[0]["id"], other[0]["id"], other[0]["state"]) == (3, 204, "rejected")
    bench.wait(100)
    assert bench.performed == [(2, "start", 1), (4, "start", 2), (5, "stop", 1), (104, "stop", 2)]
    states = [event.get("state") for event in bench.call("events.since", lease=1)["events"] if "state" in event]
    assert states == ["scheduled", "active", "done"]
    bench = bench_of(now=200)
    assert len(bench.call("lease.list", series=3, limit=1000)["leases"]) == 201
    assert bench.call("lease.create", **LONG, request_id="k")["id"] == 3


def test_a_dry_run_holds_nothing_and_sees_what_is_not_on_disk_yet(bench):
    bench.jobs = []
    bench.send("lease.create", duration=60, vms=2, start=iso_time(5000 + 86400))
    preview, drain = (
        bench.send("lease.create", **LONG, dry_run=True),
        bench.send("host.drain", name="node1", dry_run=True),
    )
    assert bench.call("lease.create", duration=5)["id"] == 2
    finish(bench)
    assert preview[0]["reason"].startswith("Occurrence 2 of 201 does not fit")
    assert drain[0]["leases"] == [{"id": 1, "effect": "at risk"}]
    assert [lease["reason"] for lease in bench.call("lease.list")["leases"]] == ["", ""]


def test_a_copy_that_would_have_started_a_lease_elsewhere_is_made_again(bench):
    def drain_its_host(snapshot):
        copy, host = snapshot.manager(), snapshot.site.names.find("node1")
        return copy, copy.set_drain(host, Outage(host, 0, FOREVER))

    bench.call("lease.create", duration=100, start=iso_time(2))
    effects = change(bench, drain_its_host)
    bench.wait(3)
    finish(bench)
    assert (effects, bench.performed) == ([{1: "stays"}], [(2, "start", 1)])
    assert bench.call("lease.get", id=1)["reservations"][0]["hosts"] == {"node1": 1}


def test_a_series_is_not_booked_if_the_work_raises_or_the_store_fails(bench):
    bench.call("lease.create", duration=100, start=iso_time(2))
    replies = begin_series(bench)
    bench.jobs.pop()[1].errback(ZeroDivisionError())
    assert replies == [500]
    replies = begin_series(bench)
    bench.broken = True
    bench.wait(3)
    finish(bench)
    bench.broken = False
    bench.wait(2)
    assert (replies, bench.performed) == ([503], [(2, "start", 1)])
    assert bench.call("lease.create", duration=5)["id"] == 2


def test_what_the_hosts_report_meanwhile_reaches_the_copy(bench_of):
    bench = bench_of(3)
    for _ in range(2):
        bench.call("lease.create", duration=100, start="now")
    done, engine = change(bench, lambda snapshot: (snapshot.manager(), "done")), bench.engine
    manager = engine.manager
    engine.notify_manager(lambda: manager.advance(manager.now, [manager.leases[1]]))
    engine.notify_manager(lambda: manager.guests_vanished(manager.leases[2]))
    engine.notify_manager(lambda: manager.set_health(manager.site.names.find("node3"), "unreachable"))
    bench.wait(1)
    bench.finish_job()
    assert (done, engine.manager.leases) == (["done"], {})
    assert [host["state"] for host in bench.call("site.hosts")] == ["up", "up", "unreachable"]


def test_a_stop_that_a_copy_asks_for_waits_for_the_start_that_is_under_way(bench_of):
    bench = bench_of(enactment={"delays": {"start": 5}})
    bench.is_instant = False
    bench.call("lease.cancel", id=bench.call("lease.create", duration=100, start="now")["id"])
    change(bench, lambda snapshot: (snapshot.manager(), None))
    finish(bench)
    bench.wait(10)
    assert (bench.performed, bench.engine.manager.leases) == ([(0, "start", 1), (5, "stop", 1)], {})


def change(bench, work):
    async def run():
        with suppress(InputError):
            async with bench.copier.reserved(changes=True):
                results.append(await bench.copier.change(work, ANYONE))

    bench.jobs, results = [], []
    Deferred.fromCoroutine(run())
    return results


@pytest.mark.parametrize("seed", range(6))
def test_swapping_in_copies_changes_nothing_that_happens(tmp_path, seed):
    def life(name, swaps):
        random = Random(seed)
        delays = {verb: random.randint(0, 3) for verb in ("start", "stop", "transfer")}
        settings = {"images": {"staging": "unicast"}, "enactment": {"delays": delays}, "boot_time": 2}
        bench = Bench(tmp_path / name, 4, warning=5, shutdown_time=4, **settings)
        bench.is_instant = False
        for _ in range(25):
            image = {"id": "i", "size": 20} if random.random() < 0.3 else None
            times = {"start": iso_time(random.randint(5, 90)), "duration": random.randint(1, 20)}
            bench.call("lease.create", vms=random.randint(1, 2), image=image, **times)
        for _ in range(20):
            done = change(bench, lambda snapshot: (snapshot.manager(), True))
            bench.wait(random.randint(1, 12))
            if swaps:
                bench.finish_job()
            else:
                bench.jobs.pop()[1].errback(InputError("called off"))
            assert done == [True] * swaps
        bench.wait(0)
        events = bench.call("events.since", limit=1000)["events"]
        told = sorted(str(event | {"id": 0}) for event in events)
        outcome = sorted(bench.performed), bench.call("lease.list", state="all"), told
        bench.database.close()
        return outcome

    assert life("with", swaps=True) == life("without", swaps=False)


def test_a_short_series_that_proves_slow_is_booked_on_a_copy(bench, monkeypatch):
    monkeypatch.setattr("haizead.service.api.creating.COMMAND_STEPS", 50)
    series = begin_series(bench, repeat={"rule": "FREQ=DAILY;COUNT=9", "zone": "UTC"})
    assert not bench.engine.manager.leases
    finish(bench)
    assert (series[0]["id"], list(bench.engine.manager.leases)) == (1, list(range(1, 10)))
