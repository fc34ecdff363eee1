"""Faults that users of other schedulers have met, which no other test tries."""

import socket
import xmlrpc.client

from haizea import Client
from haizea.common.times import parse_time, show_time
from haizead.formats.values import instant, iso_time
from haizead.runtime.clock import after
from tests.support.scenarios import states


def test_back_to_back_reservations_stop_before_they_start(daemon):
    for start in (20, 10):
        assert daemon.call("lease.create", vms=2, duration=10, start=iso_time(start))["state"] == "scheduled"
    daemon.wait(20)
    assert daemon.performed == [(10, "start", 2), (20, "stop", 2), (20, "start", 1)]


def test_a_lease_across_a_change_of_clocks_keeps_its_length(daemon, local_zone):
    local_zone("Europe/Paris")
    lease = daemon.call("lease.create", start=parse_time("2027-03-28 01:30", 0), duration="2h")
    assert (lease["start"][11:16], show_time(lease["end"])) == ("00:30", "2027-03-28 04:30:00 CEST")


def test_a_hundred_slow_starts_in_one_instant_run_side_by_side(daemon_of):
    daemon = daemon_of(100)
    daemon.carry_out = lambda _: after(daemon.clock, 2)
    for _ in range(100):
        daemon.send("lease.create", duration=60, start=iso_time(10))
    daemon.wait(11)
    assert len(daemon.call("lease.list")["leases"]) == 100
    daemon.wait(1)
    assert {(lease["state"], instant(lease["start"])) for lease in daemon.call("lease.list")["leases"]} == {
        ("active", 12)
    }


def test_a_crash_keeps_running_suspending_queued_and_future_leases(daemon_of):
    daemon = daemon_of()
    daemon.call("lease.create", duration=900, start="now")
    daemon.call("lease.create", duration=900)
    daemon.call("lease.create", duration=300, start=iso_time(100))
    daemon.call("lease.create", duration=900, vms=2)
    daemon.wait(60)
    daemon.carry_out = lambda _: after(daemon.clock, 32)
    daemon.wait(20)
    before = daemon.call("lease.list")
    assert [lease["state"] for lease in before["leases"]] == ["active", "suspending", "scheduled", "queued"]
    daemon = daemon_of(now=100)
    daemon.wait(1)
    assert daemon.performed == [(100, "suspend", 2), (100, "start", 3)]
    assert daemon.call("lease.list")["leases"][0] == before["leases"][0]
    assert states(daemon.call("lease.get", id=2))[-1] == "suspended"
    assert daemon.call("lease.create", duration=1)["id"] == 5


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
