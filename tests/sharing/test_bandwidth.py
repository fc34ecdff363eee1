import pytest

from haizead.features.hosts.views import HostUses, host_views
from tests.support.scenarios import SteppedManager, identical_hosts, simulate, spans

NAMES = ("memory", "cpu", "disk_bandwidth", "network_bandwidth")
A_AND_B = [{"names": "A,B", "resources": dict(zip(NAMES, (20, 20, 12, 12), strict=True))}]
ONE_DISK = identical_hosts(1, cpu=8, memory=8192, disk_bandwidth=12, network_bandwidth=12)


def task(*demand, **fields):
    return {"resources": dict(zip(NAMES, demand, strict=True)), "duration": 100} | fields


def reader(disk, **fields):
    return {"resources": {"disk_bandwidth": disk}, "duration": 100} | fields


def free(scheduler):
    manager = scheduler.manager
    occupants = [(run.booking.demand, run.booking.placement) for run in manager.view.runs_on_hosts()]
    uses = HostUses(manager.site, manager.site.hosts)
    for occupant in occupants:
        uses.add(*occupant)
    views = host_views(manager.site, manager.site.hosts, uses, {}, ())
    return [tuple(view.capacity[name] - view.use[name] for name in NAMES) for view in views]


def shares(scheduler):
    return [
        (host, *had.values())
        for lease in scheduler.leases.values()
        for (_, host), had in scheduler.manager.view.io_shares(lease).items()
    ]


def test_two_local_reads():
    scheduler = SteppedManager(A_AND_B, host_selection="first")
    scheduler.submit(**task(4, 2, 2, 3, input_hosts="A"))
    scheduler.submit(**task(4, 2, 4, 3, input_hosts="A"))
    assert free(scheduler) == [(12, 16, 6, 12), (20, 20, 12, 12)]
    assert shares(scheduler) == [("A", 4), ("A", 8)]


def test_a_remote_read_and_then_a_mixture():
    scheduler = SteppedManager(A_AND_B, host_selection="first")
    assert scheduler.submit(**task(4, 2, 2, 3, input_hosts="B"))["reservations"][0]["reads_from"] == {"B": 1}
    assert free(scheduler) == [(16, 18, 10, 9), (20, 20, 10, 9)]
    assert shares(scheduler) == [("A", 12, 12)]
    scheduler.submit(**task(2, 2, 2, 9))
    scheduler.submit(**task(4, 2, 6, 3, input_hosts="B"))
    scheduler.restart()
    assert free(scheduler) == [(14, 16, 8, 0), (16, 18, 4, 9)]
    assert shares(scheduler) == [("A", 3, 3), ("A", 6, 9), ("B", 9)]
    scheduler.run_until(100)
    assert free(scheduler) == [(20, 20, 12, 12)] * 2


def test_an_overbooked_disk():
    scheduler = SteppedManager(A_AND_B, host_selection="first", io_overbooking=2)
    for _ in range(3):
        scheduler.submit(**task(4, 2, 8, 3, input_hosts="A"))
    assert free(scheduler)[0] == (8, 14, -12, 12)
    assert shares(scheduler) == [("A", 4)] * 3


def test_bandwidth_is_booked_strictly_by_default():
    assert spans(simulate([reader(8)] * 2, ONE_DISK)) == [(0, 100), (100, 200)]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([reader(8)], [(0, 100)]),
        ([reader(8)] * 4, [(0, 200)] * 3 + [(200, 300)]),
        ([reader(12), reader(12, arrival=50)], [(0, 150), (50, 200)]),
        ([reader(12, runtime=30), reader(12)], [(0, 60), (0, 130)]),
        ([reader(12), reader(12), {"duration": 100}], [(0, 200), (0, 200), (0, 100)]),
    ],
)
def test_speed_follows_the_share_as_neighbours_come_and_go(requests, expected):
    assert spans(simulate(requests, ONE_DISK, io_overbooking=2)) == expected


def test_a_lease_follows_its_slowest_vm():
    hosts = identical_hosts(2, cpu=2, memory=8192, disk_bandwidth=12)
    wide = {"vms": 3, "resources": {"disk_bandwidth": 12}, "duration": 100}
    assert spans(simulate([wide], hosts, io_overbooking=2)) == [(0, 200)]


def test_a_deadline_is_accepted_only_for_the_worst_case_and_a_reservation_keeps_its_time():
    requests = [reader(12, deadline=199), reader(12, deadline=200), reader(12, start=0)]
    leases = simulate(requests, ONE_DISK, io_overbooking=2)
    assert spans(leases) == ["rejected", (0, 150), (0, 100)]
    assert [lease["work_done"] for lease in leases[1:]] == [100, 50]


def test_progress_is_kept_through_a_suspend_and_a_restart():
    scheduler = SteppedManager(ONE_DISK, io_overbooking=2, suspend_time=10, resume_time=10)
    scheduler.submit(**reader(12, duration=1000))
    scheduler.submit(start=610, duration=100, resources={"cpu": 8})
    scheduler.run_until(300)
    scheduler.restart()
    scheduler.run_until(5000)
    assert spans([scheduler.view(1)]) == [(0, 1120)]


def test_a_remote_read_takes_the_copy_that_has_bandwidth_left():
    hosts = identical_hosts(3, cpu=1, memory=8192, disk_bandwidth=12, network_bandwidth=12)
    scheduler = SteppedManager(hosts, host_selection="first")
    scheduler.submit(**reader(2))
    scheduler.submit(**reader(12))
    lease = scheduler.submit(**reader(5, input_hosts="node[1-2]", start="now"))
    assert (lease["reservations"][0]["hosts"], lease["reservations"][0]["reads_from"]) == ({"node3": 1}, {"node1": 1})


def test_locality_takes_the_input_then_the_least_contended():
    hosts = identical_hosts(3, cpu=2, memory=8192, disk_bandwidth=12, network_bandwidth=12)
    leases = simulate(
        [reader(2), reader(1, input_hosts="node3"), reader(4), reader(1)], hosts, host_selection="locality"
    )
    assert [next(iter(lease["reservations"][0]["hosts"])) for lease in leases] == ["node1", "node3", "node2", "node3"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (reader(1, input_hosts="C"), "Its input is said to be on C, which is not in the site."),
        (task(1, 20, 7, 1, vms=2, input_hosts="A"), "bandwidth to read their input, even when the site is empty"),
    ],
)
def test_what_could_never_be_read_is_rejected(fields, reason):
    assert reason in SteppedManager(A_AND_B).submit(**fields)["reason"]


def test_leases_whose_speed_changes_are_stored_in_the_order_of_their_ids():
    scheduler = SteppedManager(ONE_DISK, io_overbooking=8)
    for _ in range(8):
        scheduler.submit(**reader(12))
    manager = scheduler.manager
    manager.take_changes()
    manager.advance(10, exited=[manager.leases[1]])
    assert [lease.id for lease in manager.take_changes()] == list(range(1, 9))
