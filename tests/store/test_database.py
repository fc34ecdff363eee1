import sqlite3
from contextlib import closing

import pytest

from haizead.store.access import StoreError
from haizead.store.database import Database
from tests.support.scenarios import config_of


def test_one_daemon_to_a_state_directory(tmp_path):
    with closing(Database(tmp_path, config_of().site())), pytest.raises(StoreError, match="in use by another haizead"):
        Database(tmp_path, config_of().site())
    Database(tmp_path, config_of().site()).close()


def test_a_new_database_is_for_its_owner_alone(tmp_path):
    Database(tmp_path, config_of().site()).close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["haizea.db", "lock"]
    assert (tmp_path / "haizea.db").stat().st_mode & 0o777 == 0o600


def test_commits_are_synced_to_a_write_ahead_log(tmp_path):
    with closing(Database(tmp_path, config_of().site())) as database:
        pragmas = [database._writer.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
    assert pragmas == ["wal", 2]


@pytest.mark.parametrize(
    ("script", "message"),
    [("PRAGMA user_version = 99", "newer Haizea"), ("CREATE TABLE photos (x)", "not a Haizea database")],
)
def test_a_database_that_is_not_ours_to_read_is_left_untouched(tmp_path, script, message):
    path = tmp_path / "haizea.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        Database(tmp_path, config_of().site())
    assert path.read_bytes() == before
