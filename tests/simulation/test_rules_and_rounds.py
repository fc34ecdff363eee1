"""What a simulation reads and writes of rules, labels, caches and the auction."""

import json

from tests.support.processes import run

SITE = {"hosts": [{"names": f"n{n}", "resources": {"cpu": 1, "memory": 1024}, "labels": {"rack": n}} for n in (1, 2)]}


def simulate(folder, requests, *settings):
    (folder / "site.yaml").write_text(json.dumps({"site": SITE}))
    (folder / "leases.jsonl").write_text("\n".join(map(json.dumps, requests)))
    flags = [f"--set={setting}" for setting in settings]
    done = run("haizead", "simulate", "leases.jsonl", "--config=site.yaml", "--out=out", *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    return lines_of(folder / "out/leases.jsonl")


def lines_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_the_results_have_the_rules_and_the_labels(tmp_path):
    (lease,) = simulate(tmp_path, [{"duration": 9, "where": {"rack": 2}}])
    assert (lease["where"], lease["reservations"][0]["hosts"]) == ({"rack": "2"}, {"n2": 1})
    assert json.loads((tmp_path / "out/site.json").read_text())["labels"] == {"rack": {"1": "n1", "2": "n2"}}


def test_converting_keeps_rules_or_says_that_they_are_lost(tmp_path):
    entry = {
        "arrival": 0,
        "groups": [{"vms": 1, "input_hosts": "n1", "exclusive": True}],
        "duration": 9,
        "spread": "rack",
    }
    (tmp_path / "in.jsonl").write_text(json.dumps(entry))
    run("haizead", "convert", "in.jsonl", "--out", "out.jsonl", cwd=tmp_path)
    assert lines_of(tmp_path / "out.jsonl") == [entry]
    said = run("haizead", "convert", "in.jsonl", "--out", "out.lwf", cwd=tmp_path).stderr
    assert [name in said for name in ("spread", "groups[].exclusive", "groups[].input_hosts")] == [True] * 3


def test_a_cache_with_no_limit_keeps_every_image(tmp_path):
    images = [{"id": f"i{number % 3}", "size": 2**22} for number in range(6)]
    requests = [{"arrival": 100 * turn, "vms": 2, "duration": 9, "image": each} for turn, each in enumerate(images)]
    leases = simulate(tmp_path, requests, "images={staging: multicast, transfer_time: 5, cache: Unlimited}")
    assert [lease["reservations"][0]["type"] for lease in leases] == ["transfer"] * 3 + ["vm"] * 3


def test_each_round_of_an_auction_is_logged_and_no_stale_log_is_left(tmp_path):
    bids = [{"arrival": 1, "vms": vms, "duration": 90, "deadline": 500, "bid": bid} for vms, bid in ((2, 1), (1, 9))]
    simulate(tmp_path, bids, "scheduling.queue_order=auction", "auction.round=100")
    assert lines_of(tmp_path / "out/rounds.jsonl") == [
        {
            "time": 100,
            "bids": [{"lease": 2, "bid": 9}, {"lease": 1, "bid": 1}],
            "winners": [2],
            "free": {"cpu": 1, "memory": 1024},
        },
        {"time": 200, "bids": [{"lease": 1, "bid": 1}], "winners": [1], "free": {"cpu": 0, "memory": 0}},
    ]
    simulate(tmp_path, bids)
    assert not (tmp_path / "out/rounds.jsonl").exists()


def test_a_preemptible_reservation_in_lwf_gets_a_warning(tmp_path):
    parts = '<nodes><node-set numnodes="1"/></nodes><start><exact time="00:01:00"/></start><duration time="00:01:00"/>'
    lines = [
        f'<lease-request arrival="00:00:00"><lease preemptible="{each}">{parts}</lease></lease-request>'
        for each in ("false", "true", "True")
    ]
    (tmp_path / "old.lwf").write_text(
        "<lease-workload><lease-requests>\n{}</lease-requests></lease-workload>".format("\n".join(lines))
    )
    said = run("haizead", "simulate", "old.lwf", cwd=tmp_path).stderr
    assert (
        'old.lwf, line 3 and 1 more: a lease with a start and no deadline is a promise, so preemptible="true"' in said
    )
