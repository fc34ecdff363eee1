"""What a release stored opens whole, and its leases go on to the ends that they were promised."""

import gzip
import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from haizea import __version__
from tests.released.allowed_breaks import not_allowed
from tests.released.comparing import breaks_in_step
from tests.released.player import Player

FOLDER = Path(__file__).parent
VERSIONS = re.findall("^## (.+)", (FOLDER.parents[1] / "CHANGELOG.md").read_text(), re.MULTILINE)
STORES = sorted(FOLDER.glob("*/stores/*.sql.gz"))
OF_ALL_KINDS = {"rejected", "scheduled", "preparing", "ready", "active", "done", "cancelled", "failed"}
OF_FLEXIBLE_KINDS = OF_ALL_KINDS | {"queued", "suspending", "suspended", "migrating", "resuming"}


def recording_of(store):
    return json.loads(gzip.decompress(store.with_name(store.name.replace(".sql", ".json")).read_bytes()))


def breaks_in_store(store, dump, folder):
    recording = recording_of(store)
    with closing(Player(store.parents[1], folder, recording["now"], recording["tokens"])) as player:
        player.load_store(dump)
        return not_allowed(each for step in recording["steps"] for each in breaks_in_step(step, player.play(step)))


@pytest.mark.parametrize("store", STORES, ids=lambda store: f"{store.parents[1].name}-{store.name.partition('.')[0]}")
def test_a_stored_site_opens_whole_and_keeps_its_promises(store, tmp_path):
    assert breaks_in_store(store, gzip.decompress(store.read_bytes()).decode(), tmp_path / "site") == []


def test_a_store_that_opens_with_less_is_noticed(tmp_path):
    store = FOLDER / "2.0.0/stores/shared-01.sql.gz"
    dump = gzip.decompress(store.read_bytes()).decode().replace('"series":1,', "").replace("'policy_states'", "'other'")
    found = "\n".join(breaks_in_store(store, dump, tmp_path / "site"))
    assert ".series: is lost" in found
    assert ".price: was" in found


def test_every_kind_of_lease_is_stored_in_every_state_that_it_can_rest_in(any_release):
    steps = [step for store in any_release.glob("stores/*.sql.gz") for step in recording_of(store)["steps"]]
    leases = [step["then"]["reply"] for step in steps if step.get("call") == "lease.get"]
    for kinds, states in (("reservation", "immediate"), OF_ALL_KINDS), (("best-effort", "deadline"), OF_FLEXIBLE_KINDS):
        for kind in kinds:
            assert {lease["state"] for lease in leases if lease["kind"] == kind} >= states, kind


def test_the_changelog_starts_with_this_version_and_each_before_it_is_recorded():
    assert VERSIONS[0] == __version__
    for version in VERSIONS[1:]:
        assert list(FOLDER.glob(f"{version}/stores/*")), "see tests/released/record.py"
    assert (FOLDER / VERSIONS[1] / "calls").exists()


def test_a_store_of_each_released_format_is_recorded():
    dumps = (gzip.decompress(store.read_bytes()).decode() for store in STORES)
    assert {int(re.search(r"user_version = (\d+)", dump)[1]) for dump in dumps} >= {1, 2, 3, 4}
