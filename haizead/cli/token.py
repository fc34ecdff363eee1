"""`haizead token`."""

import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from haizea._terminal import print_table
from haizead.cli.default_paths import config_and_state
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, suggestion, validate
from haizead.store import access
from haizead.store.accounts import Accounts
from haizead.store.tokens import Tokens


def run(args: Namespace) -> int:
    config, state = config_and_state(args)
    users = config.users
    if (args.action == "list") != (args.subject is None):
        raise InputError("expected 'token add USER', 'token list' or 'token revoke ID'")
    has_database = (state / access.DATABASE_NAME).exists()
    if (
        args.action == "add"
        and args.subject not in users
        and not (users and has_database and _was_added(state, args.subject))
    ):
        advice = suggestion(args.subject, users) if users else "list them under users, as in users: {alice: {}}"
        raise InputError(f"the configuration has no user {quoted(args.subject)}; {advice}")
    if args.action != "add" and not has_database:
        raise OSError(f"{state} has no database; name the daemon's directory with --state")
    path = access.prepare(state)
    with ExitStack() as stack, access.explained(path):
        tokens = Tokens(access.connect(path, stack))
        if args.action == "add":
            token_id, secret = tokens.add(args.subject, validate(values.text, args.label, "--label"), int(time.time()))
            print(f"Token {token_id} of {args.subject}, in {state}. It is shown only now.", file=sys.stderr)
            print(secret)
        elif args.action == "list":
            rows = [(key, user, values.iso_time(created), label) for key, user, label, created, *_ in tokens.all()]
            print_table([("ID", "USER", "CREATED", "LABEL"), *rows] if rows else [("No tokens.",)])
        elif tokens.revoke(validate(values.whole_number(), args.subject, "the token's id")):
            print(f"Token {args.subject} is revoked.")
        else:
            raise OSError(f"there is no token {args.subject}")
    return 0


def _was_added(state: Path, name: str) -> bool:
    with ExitStack() as stack, access.explained(path := access.prepare(state)):
        account = Accounts(access.connect(path, stack)).all().get(name)
    return account is not None and account.added_by is not None
