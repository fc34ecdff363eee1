"""The seeded random simulation. HAIZEA_SEEDS=5000 runs more seeds; a failure's test id names its seed."""

import os

import pytest

from tests.support.chaos import Chaos

SEEDS = range(int(os.environ.get("HAIZEA_SEEDS", "100")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("faulty", [False, True], ids=["sound", "faulty"])
def test_invariants_hold(seed, faulty):
    assert Chaos(seed, faulty).run()


@pytest.mark.parametrize(("seed", "faulty"), [(241, True), (255, False), (333, True), (626, True)])
def test_invariants_hold_through_rare_changes(seed, faulty):
    assert Chaos(seed, faulty).run()


@pytest.mark.parametrize("seed", range(10))
def test_the_same_input_gives_the_same_schedule(seed):
    assert Chaos(seed, faulty=True).run() == Chaos(seed, faulty=True).run()


@pytest.mark.parametrize("seed", range(20))
def test_a_table_in_short_stretches_gives_the_same_schedule(seed, monkeypatch):
    whole = Chaos(seed, faulty=seed % 2).run()
    monkeypatch.setattr("haizead.slots.timeline.STRETCH_LENGTH", 1 + seed % 3)
    assert Chaos(seed, faulty=seed % 2).run() == whole
