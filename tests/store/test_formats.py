"""What each released format stored must open, whole, for ever. The files in formats/ are never made again."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from haizead.formats.lease_view import LeaseViewer
from haizead.simulation.loop import Simulation
from haizead.store.access import DATABASE_NAME
from haizead.store.database import Database, Selection
from haizead.store.schema import MIGRATIONS
from tests.support.checker import assert_sound
from tests.support.lab import config_of, plain_hosts

FOLDER = Path(__file__).with_name("formats")
SETTINGS = {
    "queue_order": "auction",
    "images": {"staging": "multicast", "cache": 4096},
    "pricing": {"policy": "adaptive", "rate": 1},
}


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_stored_site_opens_whole_and_keeps_its_promises(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as connection:
        connection.executescript((FOLDER / f"{version}.sql").read_text())
    expected, config = json.loads((FOLDER / f"{version}.json").read_text()), config_of(**SETTINGS)
    site = config.site()
    view = LeaseViewer(site.names, int).view_with_history
    with closing(Database(tmp_path, site)) as database:
        stored, manager = database.page(Selection("all"), 0, 100), database.restore(config.settings())
        assert database.lease_id_for("", "first") == 1
        assert (database.tokens.user_of("example"), database.lease_id_for("alice", "class")) == ("alice", 10)
        assert database.events.read(0, 9, lease=11)[-1][1].details == {
            "by": "alice",
            "what": "changed duration to 1m30s",
        }
        assert [project for project, _ in database.usage(0, 600, [])] == ["default"]
    for lease, then in zip(stored, expected, strict=True):
        assert view(lease).items() >= then.items()
    assert all([manager.memory.copies, manager.drains, manager.statistics()["revenue"], manager.memory.policy_states])
    finished = [view(lease) for lease in Simulation(manager, config.simulated_hosts()).run([])]
    assert sorted(lease["id"] for lease in finished if lease["state"] == "done") == [2, 3, 6, 7, 8, 9, 10, 11]
    assert_sound(finished, plain_hosts(4), config.in_force())
