"""What becomes of disks that have no name: when their lease is stopped, when it ends, and when a pool runs short."""

import pytest

from haizead.manager import DisksRefusedError
from haizead.model.booking import FOREVER
from haizead.model.outage import Outage
from tests.support.scenarios import SteppedManager, identical_hosts, spans, timeline

GRACE = 10_000
STAGED = {"images": {"staging": "unicast", "bandwidth": 80}}  # 10 MiB/s


def site(hosts=1, **settings):
    return SteppedManager(identical_hosts(hosts, disk=1000), enactment={"grace": GRACE}, **STAGED | settings)


def leave(scheduler, mib, project="default"):
    scheduler.submit(duration=10, resources={"disk": mib}, project=project)
    scheduler.run_until(scheduler.manager.now + 10)


def places(scheduler):
    return {disks.name: sorted(disks.hosts) for disks in scheduler.manager.disks.kept.by_key.values()}


def fail(scheduler):
    scheduler.manager.control.guests_vanished(scheduler.leases[1])


ENDINGS = {
    "Its time ran out.": lambda scheduler: scheduler.run_until(100),
    "Its guests powered off.": lambda scheduler: scheduler.release(1),
    "It was released early.": lambda scheduler: scheduler.manager.control.end(scheduler.leases[1]),
    "It was called off.": lambda scheduler: scheduler.cancel(1),
    "Its VMs have gone from their hosts without shutting down.": fail,
}


@pytest.mark.parametrize("discard", [False, True])
@pytest.mark.parametrize("reason", ENDINGS)
def test_however_a_lease_ends_it_says_why_and_its_disks_stay_unless_it_discards_them(reason, discard):
    scheduler = site()
    scheduler.submit(start=0, duration=100, resources={"disk": 100}, discard=discard)
    scheduler.run_until(50)
    ENDINGS[reason](scheduler)
    scheduler.run_until(GRACE)
    assert scheduler.view(1)["reason"].startswith(reason)
    assert places(scheduler) == ({} if discard else {"lease-1": ["node1"]})


def test_a_lease_that_discards_its_disks_takes_along_those_that_it_left_on_a_lost_host():
    scheduler = site(2)
    scheduler.submit(duration=100, resources={"disk": 100}, discard=True)
    scheduler.run_until(50)
    scheduler.manager.hosts.set_health(1, "lost")
    scheduler.run_until(100)
    assert places(scheduler) == {"lease-1": ["node1"]}
    scheduler.run_until(200)
    assert places(scheduler) == {}


def test_a_lease_that_cannot_be_saved_boots_again_from_its_own_disks_wherever_it_goes():
    scheduler = site(2, suspension="none")
    scheduler.submit(duration=100, resources={"disk": 500})
    scheduler.submit(start=0, duration=200)
    scheduler.submit(start=50, duration=1000)
    scheduler.run_until(60)
    assert places(scheduler) == {"lease-1": ["node1"]}
    scheduler.restart()
    scheduler.run_until(400)
    assert timeline(scheduler.view(1))[-2:] == [("transfer", 150, 200, "node2"), ("vm", 200, 300, "node2")]


def test_a_deadline_lease_is_not_stopped_if_its_disks_could_not_follow_it_in_time():
    scheduler = site(suspension="none")
    scheduler.submit(duration=100, deadline=1000, resources={"disk": 500})
    scheduler.run_until(10)
    assert scheduler.submit(start=50, duration=100)["state"] == "rejected"


def test_a_full_pool_gives_up_the_oldest_of_the_project_that_has_most_there():
    scheduler = site()
    for mib, project in (300, "red"), (200, "blue"), (200, "blue"), (200, "blue"), (250, "red"):
        leave(scheduler, mib, project)
    assert sorted(places(scheduler)) == ["lease-1", "lease-3", "lease-4", "lease-5"]
    news = [(each.disks.name, each.reason) for each in scheduler.manager.disks.take_news() if each.what == "evicted"]
    assert news == [("lease-2", "The pool of node1 ran short.")]


def test_no_promise_is_refused_for_them_and_they_go_only_when_its_disks_come():
    scheduler = site()
    leave(scheduler, 900)
    scheduler.submit(start=500, duration=100, disks="thesis", resources={"disk": 800})
    scheduler.run_until(499)
    assert places(scheduler)["lease-1"] == ["node1"]
    scheduler.run_until(600)
    assert (spans([scheduler.view(2)]), places(scheduler)) == ([(500, 600)], {"thesis": ["node1"]})


def test_they_count_at_the_size_that_their_host_has_measured():
    scheduler = site(keep_space=1000)
    leave(scheduler, 600)
    scheduler.manager.disks.note_sizes(scheduler.manager.disks.kept.by_key["1"], {1: 40})
    scheduler.restart()
    leave(scheduler, 900)
    assert sorted(places(scheduler)) == ["lease-1", "lease-2"]
    scheduler.manager.disks.free_pool("node1", 40)
    assert sorted(places(scheduler)) == ["lease-2"]


def test_claiming_them_takes_room_that_is_not_promised_to_other_disks():
    scheduler = site()
    leave(scheduler, 600)
    scheduler.submit(start=500, duration=100, disks="thesis", resources={"disk": 800})
    with pytest.raises(DisksRefusedError, match="lack the room"):
        scheduler.manager.disks.claim(1, "more")


def test_a_drain_takes_them_along():
    scheduler = site(2)
    leave(scheduler, 500)
    scheduler.manager.hosts.set_drain(1, Outage(1, scheduler.manager.now, FOREVER))
    scheduler.run_until(100)
    assert places(scheduler) == {"lease-1": ["node2"]}
