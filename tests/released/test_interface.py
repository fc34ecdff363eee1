"""A program, a script, a plug-in or a configuration that was written for a release keeps working."""

import gzip
import json
import re
from argparse import ArgumentParser
from base64 import b64decode
from contextlib import closing
from pathlib import Path

import pytest

from tests.released import surface
from tests.released.allowed_breaks import ALLOWED_BREAKS, not_allowed
from tests.released.comparing import breaks, breaks_in_step, keys_in
from tests.released.player import Player


@pytest.fixture
def player(release, tmp_path):
    with closing(Player(release, tmp_path / "site")) as player:
        yield player


def read(path):
    text = path.read_text()
    return list(map(json.loads, text.splitlines())) if path.suffix == ".jsonl" else json.loads(text)


def test_calls_and_commands_get_the_answers_that_they_got(release, tmp_path):
    found = []
    for story in release.glob("calls/*.jsonl"):
        with closing(Player(release, tmp_path / story.stem)) as player:
            found += [each for step in read(story) for each in breaks_in_step(step, player.play(step))]
    assert not_allowed(found) == []


def test_each_allowed_break_has_its_step_in_the_changelog():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    steps = " ".join(changelog.partition("### Upgrading")[2].partition("\n#")[0].split())
    assert [words for words, _ in ALLOWED_BREAKS if words not in steps] == []


def test_the_commands_keep_their_flags(release):
    assert not_allowed(breaks(read(release / "commands.json"), surface.commands())) == []


def test_python_keeps_its_names_and_signatures(release):
    assert not_allowed(breaks(read(release / "python.json"), surface.python_names())) == []


def test_every_key_is_still_known(release, player):
    refusals = []
    for config in release.glob("site/*.yaml"):
        done = player.command("haizead", "token", "add", "alice", "--config", config.name, "--state", "state")
        if done.returncode:
            refusals.append(done.stderr)
    assert not_allowed(refusals) == []


def test_plugins_are_asked_and_results_keep_their_keys(release, player):
    for name, simulation in read(release / "simulations.json").items():
        done = player.command(*simulation["run"])
        assert (done.returncode, "own_policies" in done.stderr) == (0, False), done.stderr
        assert set((player.folder / "asked").read_text().split()) >= set(simulation["asked"])
        (player.folder / "asked").unlink()
        for path in (release / "results" / name).iterdir():
            assert keys_in(read(path)) - keys_in(read(player.folder / "results" / path.name)) == set(), path
        then, now = (
            read(folder / "summary.json") for folder in (release / "results" / name, player.folder / "results")
        )
        assert not_allowed(breaks(then["config"], now["config"], "config")) == []


def test_results_can_still_be_drawn_and_converted(any_release, tmp_path):
    player = Player(any_release, tmp_path / "site")
    folders = sorted(any_release.glob("results/*"))
    assert player.command("haizead", "report", *folders, "--out", "report.html").returncode == 0
    assert player.command("haizead", "convert", folders[0], "--out", "jobs.csv").returncode == 0
    ran = [lease["name"] for lease in read(folders[0] / "leases.jsonl") if "start" in lease]
    packed = re.search('PACKED = "(.*?)"', (player.folder / "report.html").read_text())[1]
    for text in (gzip.decompress(b64decode(packed)).decode(), (player.folder / "jobs.csv").read_text()):
        assert [name for name in ran if name not in text] == []


@pytest.mark.parametrize(
    ("then", "now", "is_kept"),
    [
        ({"a": [{"b": 1}]}, {"a": [{"b": 1.0, "c": 2}], "d": 3}, True),
        ({"reason": "Full."}, {"reason": "It is full."}, True),
        ({"reason": "Full."}, {"reason": ""}, False),
        ({"a": [{"b": 1}]}, {"a": [{}]}, False),
        ({"a": 1}, {"a": 2}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": [1]}, {"a": [1, 2]}, False),
        ({"hosts": {"node1": 1}}, {"hosts": {"node1": 1, "node2": 1}}, False),
        ({"reply": {}}, {"fault": 400}, False),
    ],
)
def test_a_reply_may_only_gain_fields(then, now, is_kept):
    assert (not breaks(then, now)) == is_kept


@pytest.mark.parametrize(
    ("later", "is_kept"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: None, True),
        (lambda a=0, b=1, *, d=3: None, True),
        (lambda a, c=2, b=1, *, d=3: None, False),
        (lambda a, b=2, *, d=3: None, False),
        (lambda a, *, b=1, d=3: None, False),
        (lambda a, /, b=1, *, d=3: None, False),
        (lambda a, b=1, *, d=3, e: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_a_function_may_only_gain_optional_arguments(later, is_kept):
    assert (not breaks(surface.described(lambda a, b=1, *, d=3: None), surface.described(later))) == is_kept


@pytest.mark.parametrize(
    ("names", "options", "is_kept"),
    [
        (["-t", "--as", "--to"], {"choices": ["csv", "swf", "lwf"]}, True),
        (["--to"], {"choices": ["csv", "swf"]}, False),
        (["-t", "--to"], {"choices": ["csv"]}, False),
        (["-t", "--to"], {"choices": ["csv", "swf"], "required": True}, False),
        (["-t", "--to"], {"choices": ["csv", "swf"], "nargs": 2}, False),
    ],
)
def test_a_flag_may_only_gain_names_and_choices(names, options, is_kept):
    then, now = ArgumentParser(), ArgumentParser()
    then.add_argument("-t", "--to", choices=["csv", "swf"])
    now.add_argument(*names, **options)
    assert (not breaks(surface.flags_of(then), surface.flags_of(now))) == is_kept
