"""Figures that must not mislead, each checked by hand."""

import json

import pytest

from haizead import experiment
from haizead.cli.main import main
from haizead.simulation.failures import HostFailures


@pytest.fixture
def simulate(tmp_path, capsys):
    def simulate(requests, *flags):
        (tmp_path / "w.jsonl").write_text("\n".join(map(json.dumps, requests)))
        assert main(["simulate", str(tmp_path / "w.jsonl"), f"--out={tmp_path / 'r'}", *flags]) == 0
        return experiment.load(tmp_path / "r"), capsys.readouterr()

    return simulate


def test_the_wait_is_shown_with_time_suspended_and_without(simulate):
    """The first is off its host from 990 to 1,510, and ends at 2,520. The other then starts."""
    requests = [{"duration": 2000}, {"arrival": 10, "start": 1000, "duration": 500}, {"arrival": 20, "duration": 900}]
    times = "--set=scheduling.suspend_time=10", "--set=scheduling.resume_time=10", "--set=scheduling.backfilling=off"
    results, said = simulate(requests, "--hosts=1", *times)
    expected = {"mean_wait": 2500 / 2, "mean_total_wait": (520 + 2500) / 2, "max_total_wait": 2500}
    assert {name: results.summary[name] for name in expected} == expected
    assert "Mean wait              20m50s (1,250.0 s)\n  with time suspended  25m10s (1,510.0 s)\n" in said.out
    assert experiment.compare(results).figure("mean_total_wait").layout.title.text == "Mean wait with time suspended"


def test_flags_are_booleans_in_the_table_of_leases():
    leases = experiment.simulate([{"duration": 5, "runtime": 9}, {"duration": 5, "exclusive": True}]).leases
    assert leases[["cut_short", "exclusive", "lost_host"]].to_dict("list") == {
        "cut_short": [True, False],
        "exclusive": [False, True],
        "lost_host": [False, False],
    }
    assert {"cut_short", "exclusive", "lost_host", "preemptible"} <= set(leases.select_dtypes(bool))


def test_a_host_that_is_down_takes_no_energy(monkeypatch):
    """Of two hosts that a promise keeps busy, one is down for 100 s, and again for the last 40 s."""
    failures = iter([200, 960, 10**9])
    monkeypatch.setattr(HostFailures, "_draw", lambda self: setattr(self, "_next_failure", next(failures)))
    monkeypatch.setattr("random.Random.choice", lambda _, hosts: hosts[0])
    hosts = [{"names": "n[1-2]", "resources": {"cpu": 1, "memory": 1024}, "power": {"idle": 100, "full": 400}}]
    config = {"site": {"hosts": hosts}, "workload": {"failures": {"mtbf": "1d", "repair": 100}}}
    summary = experiment.simulate({"vms": 2, "start": 0, "duration": 1000}, config=config).summary
    assert summary["energy_kwh"] == pytest.approx(400 * (2000 - 140) / 3_600_000)


def test_a_run_that_rejects_all_gives_the_commonest_reasons(simulate):
    requests = [{"duration": 5, "vms": vms} for vms in (7, 8, 8, 9)] + [{"duration": 5, "where": {"rack": "a"}}]
    results, said = simulate(requests, "--hosts=2")
    reasons = list(results.leases.reason)
    assert results.summary["why_rejected"] == [{"reason": reasons[1], "leases": 4}, {"reason": reasons[4], "leases": 1}]
    assert said.out.count(f"  4  {reasons[1]}\n  1  {reasons[4]}\n") == 1


@pytest.mark.parametrize(("start", "is_too_late"), [(500, False), (5000, True)])
def test_a_drain_is_called_too_late_only_if_it_is(simulate, start, is_too_late):
    requests = [{"duration": 10}, {"start": 1000, "duration": 10}]
    results, said = simulate(requests, "--hosts=1", "--drain=node1", f"--drain-start={start}")
    assert (results.summary["done"] == 2, "after the last lease" in said.err) == (is_too_late, is_too_late)


@pytest.mark.parametrize("options", [{}, {"workload.projects": "groups"}])
def test_recent_predicts_a_logs_jobs_by_their_users(tmp_path, options):
    """Job 3 takes one host until 2,000, and job 4 waits for both. Only the user of short jobs may pass it."""
    jobs = [(0, 10, 1, 9000, 1), (0, 900, 1, 9000, 2), (1000, 1000, 1, 1000, 3), (1001, 10, 2, 10, 3)]
    jobs += [(1700, 10, 1, 9000, 2), (1701, 10, 1, 9000, 1)]
    (tmp_path / "t.swf").write_text(
        "".join(
            f"{number} {submit} 0 {runtime} {size} -1 -1 {size} {limit} -1 1 {user} 1 -1 -1 -1 -1 -1\n"
            for number, (submit, runtime, size, limit, user) in enumerate(jobs, 1)
        )
    )
    settings = {"scheduling.prediction": "recent", "scheduling.suspension": "none"} | options
    leases = experiment.simulate(tmp_path / "t.swf", hosts=2, settings=settings).leases
    assert list(leases.start[4:]) == [2010, 1701]
    assert list(leases.user) == [*"123321"]


def test_recent_says_when_it_cannot_tell_users_apart():
    settings = {"scheduling.prediction": "recent", "scheduling.suspension": "none"}
    with pytest.warns(UserWarning, match="names no users or projects"):
        experiment.simulate([{"duration": 5}] * 2, settings=settings)
