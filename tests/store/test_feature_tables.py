from contextlib import closing

import pytest

from haizead.model.site import Site
from haizead.store.access import StoreError
from haizead.store.database import Database
from haizead.store.tables import Tables

FIRST, SECOND = "CREATE TABLE things (name TEXT)", "ALTER TABLE things ADD COLUMN size INTEGER"


def opened(folder, *scripts):
    return closing(Database(folder, Site([]), {"things": Tables(migrations=scripts)}))


def columns(folder, *scripts):
    with opened(folder, *scripts) as database:
        return [row[1] for row in database.reader.execute("PRAGMA table_info(things)")]


def test_each_migration_of_a_feature_runs_once_and_whole(tmp_path):
    assert columns(tmp_path, FIRST) == ["name"]
    with pytest.raises(StoreError, match="no such table: nothing"):
        opened(tmp_path, FIRST, f"{SECOND}; DROP TABLE 'nothing'")
    assert columns(tmp_path, FIRST) == ["name"]
    assert columns(tmp_path, FIRST, SECOND) == columns(tmp_path, FIRST, SECOND) == ["name", "size"]


def test_a_store_with_newer_tables_of_a_feature_is_refused_and_left_alone(tmp_path):
    columns(tmp_path, FIRST, SECOND)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(StoreError, match=r"newer Haizea \(format 2 of things; this one reads 1\)"):
        opened(tmp_path, FIRST)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_damaged_version_is_named(tmp_path):
    with opened(tmp_path, FIRST) as database:
        database.set_meta("version of things", "one")
    with pytest.raises(StoreError, match="value of version of things is damaged"):
        opened(tmp_path, FIRST)
