"""`haizead backup`."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from haizead.cli.default_paths import config_and_state
from haizead.formats.errors import InputError
from haizead.store import access


def run(args: Namespace) -> int:
    _, state = config_and_state(args)
    database = state / access.DATABASE_NAME
    if args.file.is_dir() or args.file.resolve().parent == state.resolve():
        raise InputError(f"{args.file}: name a file outside the state directory")
    if not args.restore:
        if args.file.exists() and not _may_be_replaced(args.file):
            raise InputError(f"{args.file}: is there already, and is not a backup; name another file")
        access.copy_database(database, args.file, is_live=True)
        print(f"{state} is backed up in {args.file}.")
        for line in _left_out(args.file, state):
            print(line)
        return 0
    if any(state.glob(f"{access.DATABASE_NAME}*")):
        raise OSError(f"{state} has a database already; stop the daemon, and move the directory aside")
    access.prepare(state)
    with ExitStack() as stack:
        access.lock(state, stack)
        access.copy_database(args.file, database)
    if os.geteuid() == 0:  # the daemon runs as the directory's owner
        for path in (database, state / "lock"):
            os.chown(path, state.stat().st_uid, state.stat().st_gid, follow_symlinks=False)
    print(f"{state} is restored from {args.file}.")
    if access.count_of(database, "images") and not (state / "images").exists():
        print(f"Put the projects' images back in {state / 'images'} before you start the daemon.")
    return 0


def _left_out(backup: Path, state: Path) -> Iterator[str]:
    if images := access.count_of(backup, "images"):
        yield f"It lists {images:,} of the projects' images. Their files are in {state / 'images'}; copy that too."
    if disks := access.count_of(backup, "disks"):
        yield f"It lists {disks:,} set{'s' * (disks > 1)} of kept disks. Their only copy is in the hosts' pools."


def _may_be_replaced(path: Path) -> bool:
    return path.is_file() and (not path.stat().st_size or access.is_ours(path))
