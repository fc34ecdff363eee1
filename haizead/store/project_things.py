"""Gives all that is stored under one project's name or id to another."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from haizead.store import stored_json
from haizead.store.accounts import Account, Accounts
from haizead.store.former import FormerHolders
from haizead.store.tokens import scope_of, stored_scope

ROWS_AT_ONCE = 2000
_PAGED = {
    "leases": """project = :new, record = iif(
        json_valid(record), json_replace(record, '$.request.project', :new, '$.original.project', :new), record)""",
    "events": "project = :new",
}
_WITH_A_PROJECT = """
    SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND columns.name = 'project'
"""

T = TypeVar("T")


def move_history(connection: sqlite3.Connection, old: str, new: str) -> Iterator[bool]:
    """Its leases and events, in short transactions, with a yield after each. It may be cut off and begun again."""
    for table, change in _PAGED.items():
        page_end = f"SELECT max(id) FROM (SELECT id FROM {table} WHERE id > ? ORDER BY id LIMIT {ROWS_AT_ONCE})"
        after = 0
        while last := connection.execute(page_end, [after]).fetchall()[0][0]:
            with connection:
                query = f"UPDATE {table} SET {change} WHERE id > :after AND id <= :last AND project = :old"
                connection.execute(query, {"after": after, "last": last, "old": old, "new": new})
            after = last
            yield True


def move_the_rest(connection: sqlite3.Connection, old: str, new: str) -> list[Account]:
    """Within the caller's transaction. Returns the accounts that have changed."""
    names = {"old": old, "new": new}
    for (table,) in connection.execute(_WITH_A_PROJECT).fetchall():
        if table not in _PAGED:
            connection.execute(f"UPDATE {table} SET project = :new WHERE project = :old", names)
    for table in ("disks", "images"):
        change = "record = json_replace(record, '$.project', :new)"
        connection.execute(f"UPDATE {table} SET {change} WHERE json_extract(record, '$.project') = :old", names)
    for table in ("tokens", "keys"):
        for (text,) in connection.execute(f"SELECT DISTINCT scope FROM {table} WHERE scope IS NOT NULL").fetchall():
            if old in (scope := scope_of(text) or ()):
                row = stored_scope(_in_list(scope, old, new)), text
                connection.execute(f"UPDATE {table} SET scope = ? WHERE scope = ?", row)
    for (text,) in connection.execute("SELECT value FROM meta WHERE key = 'past_use'").fetchall():
        past_use = with_key_moved(stored_json.decode_meta("past_use", text, dict[str, object]), old, new)
        connection.execute("UPDATE meta SET value = ? WHERE key = 'past_use'", [json.dumps(past_use)])
    former = FormerHolders(connection)
    parents = with_key_moved(former.last_parents(), old, new)
    former.set_last_parents({project: new if parent == old else parent for project, parent in parents.items()})
    accounts = Accounts(connection)
    changed = [moved for each in accounts.all().values() if (moved := _in_account(each, old, new)) != each]
    accounts.put(changed)
    return changed


def in_lease_record(text: str, old: str, new: str) -> str:
    """For one that is in memory."""
    record = json.loads(text)
    if record["request"]["project"] != old:
        return text
    for request in filter(None, (record["request"], record.get("original"))):
        request["project"] = new
    return json.dumps(record)


def with_key_moved(by_project: Mapping[str, T], old: str, new: str) -> dict[str, T]:
    """If it has both, the entry of `new` stays."""
    moved = {new: by_project[old]} if old in by_project else {}
    return moved | {project: value for project, value in by_project.items() if project != old}


def _in_list(projects: Sequence[str], old: str, new: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(new if project == old else project for project in projects))


def _in_account(account: Account, old: str, new: str) -> Account:
    """What has been decided about the user under the new name stays as it is."""
    if new in account.roles or new in account.removed_from:
        account = account._replace(
            roles={project: role for project, role in account.roles.items() if project != old},
            removed_from=tuple(project for project in account.removed_from if project != old),
            unconfirmed=tuple(project for project in account.unconfirmed if project != old),
        )
    return account._replace(
        roles=with_key_moved(account.roles, old, new) if old in account.roles else account.roles,
        addresses=with_key_moved(account.addresses, old, new),
        project_mail=with_key_moved(account.project_mail, old, new),
        removed_from=_in_list(account.removed_from, old, new),
        unconfirmed=_in_list(account.unconfirmed, old, new),
    )
