"""A list in pages skips nothing while it changes, and a change passes no limit that a request may not."""

from random import Random

import pytest

from haizea import Fault
from haizead.features.leases import queue_cursors
from haizead.features.leases.queue_cursors import QueueCursors
from haizead.formats.values import iso_time


def in_pages(daemon, method, between, **fields):
    listed, page = [], {"next": 0}
    while "next" in page:
        page = daemon.call(method, after=page["next"], limit=3, **fields)
        listed += [lease["id"] for lease in page["leases"]]
        between()
    return listed


def fill_the_queue(daemon):
    daemon.call("lease.create", duration=600, vms=2)
    return [daemon.call("lease.create", duration=60)["id"] for _ in range(20)]


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("lease.queue", {}),
        ("lease.list", {"state": "queued"}),
        ("lease.list", {"state": "queued", "newest_first": True}),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_every_lease_that_stays_is_listed_once_while_others_come_and_go(daemon, method, fields, seed):
    def one_leaves_and_one_comes():
        daemon.call("lease.cancel", id=staying.pop(random.randrange(len(staying))))
        daemon.call("lease.create", duration=60)

    staying, random = fill_the_queue(daemon), Random(seed)
    listed = in_pages(daemon, method, one_leaves_and_one_comes, **fields)
    assert [listed.count(lease_id) for lease_id in staying] == [1] * len(staying)
    assert listed == sorted(listed, reverse="newest_first" in fields)


def test_a_lease_that_moves_ahead_of_the_reader_is_not_passed():
    cursors = QueueCursors()
    assert cursors.passed("ada", cursors.cursor_for("ada", [1, 2]), [4, 1, 3, 2]) == {1, 2}


def test_a_page_of_the_queue_can_be_asked_for_again_until_a_restart(daemon_of):
    queued = fill_the_queue(daemon := daemon_of())
    after = daemon.call("lease.queue", limit=3)["next"]
    for start in (after, after, 3):
        assert [lease["id"] for lease in daemon.call("lease.queue", after=start, limit=3)["leases"]] == queued[3:6]
    assert daemon_of().call("lease.queue", after=after) == 409


def test_a_user_who_leaves_many_listings_unfinished_loses_only_their_own(monkeypatch):
    monkeypatch.setattr(queue_cursors, "MOST_BYTES", 2000)
    cursors = QueueCursors()
    modest = cursors.cursor_for("ada", [1])
    greedy = [cursors.cursor_for("bob", [number]) for number in range(100)]
    assert (cursors.passed("ada", modest, [1]), cursors.passed("bob", greedy[-1], [99])) == ({1}, {99})
    with pytest.raises(Fault, match="begin again"):
        cursors.passed("bob", greedy[0], [0])


def book_a_class(daemon, **fields):
    repeat = {"rule": "FREQ=DAILY;COUNT=5", "zone": "UTC"}
    daemon.call("lease.create", duration=60, start=iso_time(100), repeat=repeat, seats=["a", "b"], **fields)


def seats_in_each(daemon):
    return [len(lease.request.seats) for lease in daemon.engine.manager.leases.values()]


@pytest.mark.parametrize("limit", ["MOST_SEATS_IN_A_SERIES", "MOST_TEXT_IN_A_SERIES"])
def test_seats_are_not_added_past_the_limits_of_a_series(daemon_of, monkeypatch, limit):
    monkeypatch.setattr(f"haizead.features.leases.requests.{limit}", 12)
    book_a_class(daemon := daemon_of(hosts=9))
    assert (daemon.call("seat.add", id=1, seats=["c"]), seats_in_each(daemon)) == (429, [2] * 5)
    assert daemon.call("seat.add", id=4, seats=["c"])["changed"] == [4, 5]
    assert daemon.call("seat.add", id=5, seats=["d"]) == 429
    monkeypatch.setattr(f"haizead.features.leases.requests.{limit}", 1)
    assert daemon.call("seat.add", id=4, seats=["c"])["changed"] == [4, 5]
    daemon.call("seat.remove", id=1, seats=["a"])
    assert seats_in_each(daemon) == [1, 1, 1, 2, 2]


def test_two_calls_at_once_do_not_both_take_the_last_seats(daemon_of, monkeypatch):
    monkeypatch.setattr("haizead.features.leases.requests.MOST_SEATS_IN_A_SERIES", 15)
    book_a_class(daemon := daemon_of(hosts=9))
    daemon.slow_down(daemon.engine.manager.control, "amend", 0.05)
    replies = [daemon.send("seat.add", id=1, seats=[name]) for name in "cd"]
    daemon.wait(2)
    assert (replies[1], seats_in_each(daemon)) == ([429], [3] * 5)


@pytest.mark.parametrize("change", [{"vms": 4}, {"duration": 601}, {"extend_by": 541}, {"end": iso_time(701)}])
def test_an_update_passes_no_limit_of_a_lease(daemon_of, change):
    daemon = daemon_of(hosts=9, projects={"default": {"quota": {"longest_lease": 600}}})
    daemon.limiter.limits = daemon.limiter.limits._replace(vms=3)
    before = daemon.call("lease.create", duration=60, start=iso_time(100))
    assert daemon.call("lease.update", id=1, **change) in (409, 429)
    assert daemon.call("lease.get", id=1) == before
