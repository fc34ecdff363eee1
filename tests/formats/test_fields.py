"""Every simple field of a request goes all the way, with no code of its own."""

import inspect
import json

import pytest

from haizea import Client, Lease
from haizea._cli.arguments import make_parser
from haizea.common.fields import FIELDS
from haizead.contract.lease_view import LeaseViewer
from haizead.manager import Manager
from haizead.store.records import Codec
from haizead.workloads.reading import read_workloads
from haizead.workloads.workload import Workload
from haizead.workloads.writing import write_workload
from tests.support.scenarios import ask, config_of

SAMPLES = {"number": 2.5, "hosts": "node[1-2]", "ssh keys": "ssh-ed25519 AAAAC3", "choice": "keep", "flag": True}


@pytest.fixture(params=FIELDS)
def name(request):
    return request.param


@pytest.fixture
def value(name):
    return SAMPLES.get(FIELDS[name].kind, "007")


def test_the_client_takes_it_and_types_it(name):
    words, value = ([], True) if FIELDS[name].kind == "flag" else (["x"], "x")
    assert getattr(make_parser().parse_args(["request", f"--{name.replace('_', '-')}", *words]), name) == value
    assert name in inspect.signature(Client.request).parameters
    assert (name in inspect.signature(Client.availability).parameters) == FIELDS[name].affects_room
    assert (name in Lease.__annotations__) != FIELDS[name].is_secret


def test_it_is_stored_checked_and_shown_unless_secret(name, value):
    config = config_of()
    manager = Manager(site := config.site(), config.settings())
    text = Codec(site).encode(manager.submit(ask(duration=60, **{name: value})))
    record, lease = json.loads(text), Codec(site).decode(text)
    assert getattr(lease.request, name) == value
    shown = None if FIELDS[name].is_secret else value
    assert LeaseViewer(site.names, int).view(lease).get(name) == getattr(lease.request.without_secrets(), name) == shown
    record["request"][name] = [value]
    with pytest.raises(ValueError, match=f"request.{name} cannot be"):
        Codec(site).decode(json.dumps(record))


@pytest.mark.parametrize("kind", ["jsonl", "csv", "lwf"])
def test_a_workload_keeps_it_or_says_that_it_is_lost(name, value, kind, tmp_path):
    with (path := tmp_path / f"leases.{kind}").open("w") as file:
        lost = write_workload(Workload([(0, ask(duration=3600, **{name: value}))]), kind, file)
    ((_, request),) = read_workloads([path]).arrivals
    assert (getattr(request, name) == value) != (name in lost)
    if kind != "lwf":
        assert (name not in lost) == (kind == "jsonl" or FIELDS[name].has_column)
