"""Faults that users of other schedulers have met, which no other test tries."""

import socket
import xmlrpc.client

from haizea import Client
from haizea._times import parse_time, show_time
from haizead.formats.values import instant, iso_time
from haizead.service.clock import after
from tests.support.lab import states


def test_back_to_back_reservations_stop_before_they_start(bench):
    for start in (20, 10):
        assert bench.call("lease.create", vms=2, duration=10, start=iso_time(start))["state"] == "scheduled"
    bench.wait(20)
    assert bench.performed == [(10, "start", 2), (20, "stop", 2), (20, "start", 1)]


def test_a_lease_across_a_change_of_clocks_keeps_its_length(bench, local_zone):
    local_zone("Europe/Paris")
    lease = bench.call("lease.create", start=parse_time("2027-03-28 01:30", 0), duration="2h")
    assert (lease["start"][11:16], show_time(lease["end"])) == ("00:30", "2027-03-28 04:30:00 CEST")


def test_a_hundred_slow_starts_in_one_instant_run_side_by_side(bench_of):
    bench = bench_of(100)
    bench.carry_out = lambda _: after(bench.clock, 2)
    for _ in range(100):
        bench.send("lease.create", duration=60, start=iso_time(10))
    bench.wait(11)
    assert len(bench.call("lease.list")["leases"]) == 100
    bench.wait(1)
    assert {(lease["state"], instant(lease["start"])) for lease in bench.call("lease.list")["leases"]} == {
        ("active", 12)
    }


def test_a_crash_keeps_running_suspending_queued_and_future_leases(bench_of):
    bench = bench_of()
    bench.call("lease.create", duration=900, start="now")
    bench.call("lease.create", duration=900)
    bench.call("lease.create", duration=300, start=iso_time(100))
    bench.call("lease.create", duration=900, vms=2)
    bench.wait(60)
    bench.carry_out = lambda _: after(bench.clock, 32)
    bench.wait(20)
    before = bench.call("lease.list")
    assert [lease["state"] for lease in before["leases"]] == ["active", "suspending", "scheduled", "queued"]
    bench = bench_of(now=100)
    bench.wait(1)
    assert bench.performed == [(100, "suspend", 2), (100, "start", 3)]
    assert bench.call("lease.list")["leases"][0] == before["leases"][0]
    assert states(bench.call("lease.get", id=2))[-1] == "suspended"
    assert bench.call("lease.create", duration=1)["id"] == 5


def test_a_request_that_is_sent_again_after_hanging_up_makes_one_lease(daemon_process):
    proxy, request = daemon_process.start(), {"duration": 60, "start": "2099-01-01T00:00Z", "request_id": "k"}
    body = xmlrpc.client.dumps((request,), "lease.create").encode()
    with socket.create_connection(daemon_process.address.split(":")) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nContent-Type: text/xml\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        )
    assert proxy.events.since({"wait": 20})["events"]
    assert proxy.lease.create(request)["id"] == 1
    assert len(list(Client(daemon_process.url).leases(state="all"))) == 1
