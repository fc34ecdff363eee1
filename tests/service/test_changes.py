"""Lengthening, shortening, moving, resizing and releasing, on a fake clock."""

from haizead.formats.values import iso_time
from haizead.service.caller import Caller

NOW = {"start": "now"}


def span(lease):
    return lease["start"], lease["end"]


def times(*seconds):
    return tuple(map(iso_time, seconds))


def hosts_of(lease):
    return lease["reservations"][-1]["hosts"]


def test_a_refusal_names_the_limit_and_leaves_the_lease_as_it_was(bench):
    bench.call("lease.create", vms=2, duration=3600, **NOW)
    bench.call("lease.create", vms=2, duration=60, start=iso_time(5400))
    before = bench.call("lease.get", id=1)
    assert bench.call("lease.update", id=1, duration=7200) == 409
    assert f"30m more, until {iso_time(5400)}" in bench.complaint
    assert bench.call("lease.get", id=1) == before
    assert span(bench.call("lease.update", id=1, duration=5400)) == times(0, 5400)


def test_max_takes_what_fits_and_no_more_than_is_asked(bench):
    bench.call("lease.create", vms=2, duration=100, **NOW)
    assert bench.call("lease.update", id=1, max=True) == 400
    bench.call("lease.create", duration=60, start=iso_time(500))
    assert bench.call("lease.update", id=1, max=True, duration=200)["duration"] == 200
    assert bench.call("lease.update", id=1, max=True)["duration"] == 500
    assert bench.call("lease.update", id=1, max=True) == 409
    assert "cannot be made any longer" in bench.complaint


def test_a_shortened_lease_stops_and_the_queue_moves_up_even_across_a_restart(bench_of):
    bench = bench_of()
    bench.call("lease.create", vms=2, duration=120, **NOW)
    bench.call("lease.create", vms=2, duration=10)
    bench.wait(16)
    bench.call("lease.update", id=1, duration=25)
    bench = bench_of(now=20)
    bench.wait(6)
    assert bench.performed == [(25, "stop", 1), (25, "start", 2)]


def test_running_vms_stay_and_a_reservation_that_has_not_started_makes_way(bench):
    running = bench.call("lease.create", duration=100, **NOW)
    later = bench.call("lease.create", duration=100, start=iso_time(100))
    assert hosts_of(later) == hosts_of(running)
    assert hosts_of(bench.call("lease.update", id=1, duration=300)) == hosts_of(running)
    moved = bench.call("lease.get", id=2)
    assert (span(moved), hosts_of(moved) == hosts_of(running)) == (span(later), False)


def test_a_reservation_moves_and_grows_whole_or_not_at_all(bench):
    bench.call("lease.create", duration=100, start=iso_time(100))
    bench.call("lease.create", duration=100, start=iso_time(300))
    before = bench.call("lease.get", id=1)
    assert bench.call("lease.update", id=1, start=iso_time(250), vms=2) == 409
    assert f"At most 1 VM would fit. As asked, it would fit from {iso_time(400)}" in bench.complaint
    assert bench.call("lease.get", id=1) == before
    moved = bench.call("lease.update", id=1, start=iso_time(150), vms=2)
    assert (span(moved), moved["vms"]) == (times(150, 250), 2)
    bench.wait(151)
    assert bench.performed == [(150, "start", 1)]
    assert [bench.call("lease.update", id=1, **change) for change in ({"vms": 1}, {"start": iso_time(900)})] == [
        409
    ] * 2


def test_a_queued_lease_keeps_its_place_and_starts_once_it_fits(bench):
    bench.call("lease.create", duration=100, **NOW)
    bench.call("lease.create", vms=2, duration=50)
    assert bench.call("lease.update", id=2, vms=3) == 409
    bench.call("lease.update", id=2, vms=1)
    assert bench.call("lease.get", id=2)["state"] == "active"


def test_a_quota_binds_a_change(bench_of):
    bench = bench_of(projects={"lab": {"quota": {"longest_lease": "7d", "vms": 1}}})
    assert bench.call("lease.create", project="lab", duration="8d", **NOW)["state"] == "rejected"
    bench.call("lease.create", project="lab", duration="6d", start=iso_time(60))
    for change in ({"duration": "8d"}, {"vms": 2}):
        assert bench.call("lease.update", id=2, **change) == 409
        assert "quota" in bench.complaint
    assert bench.call("lease.update", id=2, max=True)["duration"] == 7 * 86400


def test_a_longer_lease_costs_more_and_minds_its_bid(bench_of):
    bench = bench_of(pricing={"policy": "fair", "rate": 2})
    bench.call("lease.create", duration="1h", bid=5, **NOW)
    assert bench.call("lease.update", id=1, duration="2h")["price"] == 4
    assert bench.call("lease.update", id=1, duration="3h") == 409
    assert bench.call("lease.update", id=1, duration="3h", bid=6)["price"] == 6


def test_release_ends_what_has_started_as_done_and_may_be_repeated(bench):
    bench.call("lease.create", duration=100, **NOW)
    bench.call("lease.create", duration=100, start=iso_time(50))
    bench.wait(10)
    assert [bench.call("lease.release", id=1)["state"] for _ in range(2)] == ["done"] * 2
    assert span(bench.call("lease.get", id=1)) == times(0, 10)
    assert [bench.call("lease.release", id=2), bench.call("lease.update", id=1, duration=5)] == [409, 409]


def test_the_first_request_may_still_be_retried_after_a_change(bench):
    request = {"duration": 100, "start": iso_time(50), "request_id": "k"}
    bench.call("lease.create", **request)
    bench.call("lease.update", id=1, duration=200)
    assert bench.call("lease.create", **request)["duration"] == 200


def test_a_change_that_cannot_be_stored_is_undone(bench):
    bench.call("lease.create", duration=100, **NOW)
    bench.broken = True
    assert bench.call("lease.update", id=1, duration=200) == 503
    assert bench.call("lease.get", id=1)["duration"] == 100


def test_a_change_that_ends_a_lease_may_be_repeated(bench):
    bench.call("lease.create", duration=100, **NOW)
    bench.wait(10)
    assert [bench.call("lease.update", id=1, duration=5)["state"] for _ in range(2)] == ["done"] * 2


def test_use_before_a_resize_is_counted_at_the_old_size(bench_of):
    bench = bench_of(suspension="none")
    bench.call("lease.create", vms=2, duration=100)
    bench.call("lease.create", vms=2, duration=50, start=iso_time(30), project="other")
    bench.wait(40)
    assert bench.call("lease.update", id=1, vms=1)["state"] == "queued"
    bench.wait(200)
    hours = {each["project"]: each["vm_hours"] for each in bench.call("site.usage")["projects"]}
    assert round(3600 * hours["default"]) == 2 * 30 + 100


def test_extensions_add_up_and_each_is_made_once_even_across_a_restart(bench_of):
    bench = bench_of()
    bench.call("lease.create", duration=600, start="now")
    for key in "abcdefab":
        bench.send("lease.update", id=1, extend_by="10m", request_id=key)
    assert bench.call("lease.get", id=1)["duration"] == 4200
    bench = bench_of()
    assert bench.call("lease.update", id=1, extend_by=600, request_id="c")["duration"] == 4200
    assert bench.call("lease.update", id=1, extend_by=60, request_id="c") == 409
    assert bench.call("lease.update", Caller("bob", True), id=1, extend_by=60, request_id="c")["duration"] == 4260
    bench.call("lease.release", id=1)
    assert bench.call("lease.update", id=1, extend_by=600, request_id="c")["state"] == "done"
    assert bench.call("lease.update", id=1, extend_by=600, request_id="new") == 409


def test_an_extension_takes_what_fits_with_max_and_a_refused_one_leaves_its_request_id_free(bench):
    bench.call("lease.create", duration=600, start="now", vms=2)
    bench.call("lease.create", duration=600, start=iso_time(1000))
    assert bench.call("lease.update", id=1, extend_by=900, request_id="k") == 409
    assert bench.call("lease.update", id=1, extend_by=100, max=True)["duration"] == 700
    for _ in range(2):
        assert bench.call("lease.update", id=1, extend_by=900, max=True, request_id="k")["duration"] == 1000
    for fields in ({"extend_by": 5, "duration": 5}, {"extend_by": "36525d"}, {"extend_by": -1}):
        assert bench.call("lease.update", id=2, **fields) == 400
