"""`haizead backup`."""

from argparse import Namespace
from pathlib import Path

from haizea.common.terminal import print_table
from haizead.cli.default_paths import config_and_state
from haizead.config.inputs import files_of
from haizead.formats.errors import InputError
from haizead.formats.overwriting import refuse_overwriting
from haizead.store import access
from haizead.store.accounts import Account
from haizead.store.backups import back_up
from haizead.store.restoring import restore


def run(args: Namespace) -> int:
    config, state = config_and_state(args)
    if args.file.is_dir() or args.file.resolve().parent == state.resolve():
        raise InputError(f"{args.file}: name a file outside the state directory")
    if args.restore:
        refuse_overwriting([state / access.DATABASE_NAME], [args.file])
        _restore(args.file, state, args.keep_tokens)
    elif args.keep_tokens:
        raise InputError("--keep-tokens goes with --restore")
    else:
        refuse_overwriting([args.file], [*state.rglob("*"), *files_of(config)])  # the state may have links in it
        _back_up(state, args.file)
    return 0


def _back_up(state: Path, file: Path) -> None:
    if file.exists() and not _may_be_replaced(file):
        raise InputError(f"{file}: is there already, and is not a backup; name another file")
    contents = back_up(state, file)
    print(f"{state} is backed up in {file}.")
    for path in contents.missing:
        print(f"It lacks {path}, which is missing, cannot be read, or is a link to another user's file.")
    if contents.disks:
        print(f"It lists {_counted(contents.disks, 'set')} of kept disks. Their only copy is in the hosts' pools.")


def _restore(file: Path, state: Path, keep_tokens: bool) -> None:
    if access.holder_of_lock(state) is not None:
        raise OSError(f"{state} has a database already, and a daemon is running on it; stop that first")
    outcome = restore(file, state, keep_tokens)
    print(f"{state} is restored from {file}. The next lease is number {outcome.next_lease}.")
    if outcome.set_aside:
        print(f"The database that was there is in {outcome.set_aside}.")
    for path in outcome.missing_images:
        print(f"The backup lacks the image {path}. Put it back there before you start the daemon.")
    if outcome.revoked:
        print(f"It had {_counted(outcome.revoked, 'token')}, now revoked. 'haizead token add USER' makes new ones.")
    if not outcome.brought_back:
        return
    if keep_tokens:
        print("These roles work again. Take away any that had been removed since, with 'haizea user remove':")
    else:
        print("These roles may have been removed since. Each works again once 'haizea user add' has confirmed it:")
    print_table([("USER", "ROLES"), *((account.name, _roles(account)) for account in outcome.brought_back)])


def _roles(account: Account) -> str:
    return ", ".join(f"{role.word} of {project}" for project, role in account.roles.items())


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _may_be_replaced(path: Path) -> bool:
    return path.is_file() and (not path.stat().st_size or access.is_ours(path))
