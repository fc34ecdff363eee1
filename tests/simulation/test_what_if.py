"""Simulations that start from the daemon's state."""

import json
import time
from random import Random

import pytest

from haizead.cli.main import main
from haizead.formats.values import instant, iso_time
from tests.support.fake_clock_daemon import FakeClockDaemon

SETTINGS = {"images": {"staging": "multicast", "bandwidth": 4000}, "suspend_rate": 256, "resume_rate": 256}


@pytest.fixture
def simulate(tmp_path, capsys):
    def simulate(*args):
        assert main(["simulate", "--backup", str(tmp_path / "b.db"), "--out", str(tmp_path / "out"), *args]) == 0
        origin = instant(json.loads((tmp_path / "out/summary.json").read_text())["origin"])
        leases = map(json.loads, (tmp_path / "out/leases.jsonl").read_text().splitlines())
        return {lease["id"]: steps(lease, lambda time: origin + time) for lease in leases}, capsys.readouterr().out

    return simulate


def steps(lease, seconds=instant):
    return [
        (each["type"], seconds(each["start"]), seconds(each["end"]), each["hosts"]) for each in lease["reservations"]
    ]


def back_up(folder):
    assert main(["backup", str(folder / "b.db"), "--state", str(folder / "state")]) == 0


@pytest.fixture
def site(tmp_path):
    """Its clock is ahead of the real one, so that the backup is of its last moment."""
    daemons = []

    def site(**settings):
        daemons.append(FakeClockDaemon(tmp_path / "state", 6, now=int(time.time()) + 3600, **settings))
        daemons[0].is_instant = False
        return daemons[0]

    yield site
    daemons[0].database.close()


@pytest.mark.parametrize("backfilling", ["off", "aggressive", "conservative"])
@pytest.mark.parametrize("seed", range(3))
def test_with_nothing_changed_it_predicts_the_daemon_exactly(site, simulate, tmp_path, backfilling, seed):
    daemon, random = site(backfilling=backfilling, **SETTINGS), Random(seed)
    for _ in range(20):
        soon = iso_time(int(daemon.clock.seconds()) + random.randint(30, 300))
        kind = random.choice([{}, {}, {"start": soon}, {"deadline": soon}, {"image": {"id": "a", "size": 900}}])
        daemon.call("lease.create", vms=random.randint(1, 4), duration=random.randint(20, 90), **kind)
        daemon.wait(random.randint(0, 8))
    back_up(tmp_path)
    predicted, said = simulate()
    daemon.wait(1200)
    assert len(predicted) > 8
    assert predicted == {key: steps(daemon.call("lease.get", id=key)) for key in predicted}
    assert "0 would fare otherwise" in said


def test_a_drain_or_a_setting_is_tried_on_the_leases_that_exist(site, simulate, tmp_path):
    daemon = site()
    for vms in (4, 6, 2):
        daemon.call("lease.create", vms=vms, duration=1000)
    back_up(tmp_path)
    assert "1 would fare otherwise" in (said := simulate("--drain", "node6", "--drain-start", "1000s")[1])
    assert ("never runs" in said, "2 done, 1 never finished" in said) == (True, True)
    assert "1 would fare otherwise" in simulate("--set", "scheduling.boot_time=5")[1]


def test_history_is_replayed_with_the_work_that_was_really_done(site, simulate, tmp_path):
    daemon = site()
    first = instant(daemon.call("lease.create", vms=6, duration=1000)["submitted"])
    for _ in range(2):
        daemon.call("lease.create", vms=6, duration=50)
    daemon.wait(30)
    daemon.call("lease.cancel", id=3)
    daemon.call("lease.release", id=1)
    daemon.wait(60)
    back_up(tmp_path)
    assert [runs[0][1:3] for runs in simulate("--replay")[0].values()] == [
        (first, first + 30),
        (first + 30, first + 80),
    ]
    wider, said = simulate("--replay", "--hosts", "12")
    assert (wider[2][0][1], "1 (called off before it ran)" in said) == (first, True)
