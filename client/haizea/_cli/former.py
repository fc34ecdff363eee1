"""`haizea former`."""

from argparse import Namespace

from haizea._cli.output import print_listing, say
from haizea._client import Client
from haizea.common.times import show_time


def list_former(client: Client, args: Namespace) -> int:
    found = client.former()
    rows = [(each["id"], each["kind"], each["name"], show_time(each["left"])) for each in found]
    return print_listing(args, found, ("ID", "KIND", "NAME", "LEFT"), rows, "No user or project has left.")


def hand_back(client: Client, args: Namespace) -> int:
    former = client.hand_back(args.id)
    return say(args, former, f"The {former['kind']} {former['name']} now has what the earlier one had.")
