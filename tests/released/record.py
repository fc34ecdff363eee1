"""Records what the Haizea that Python imports does, in a folder named for its version. Run it once, at a release:

    .venv/bin/python tests/released/record.py

First copy `site/` there from the release before, and add the new keys and policy roles to it.
"""

import gzip
import json
import re
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import stories
import surface
import yaml
from player import Player

import haizea
from haizead.config.schema import REAL, SIMULATED

RELEASE = Path(__file__).with_name(haizea.__version__)
LOOK_EVERY_S = 5
SIMULATIONS = {"queue": [], "auction": ["--set", "scheduling.queue_order=auction"]}


class Moment(NamedTuple):
    now: int
    states: set  # of (kind, state)
    lease_ids: list
    dump: str


def record_calls(scratch):
    played = {}
    for name, story in stories.CALLS.items():
        with closing(Player(RELEASE, scratch / f"calls-{name}")) as player:
            played[name] = [step | {"then": player.play(step)} for step in story]
    steps = [step for story in played.values() for step in story]
    methods = next(step["then"]["reply"] for step in steps if step.get("call") == "system.listMethods")
    assert not (missing := set(methods) - {step.get("call") for step in steps}), f"no story calls {missing}"
    for name, story in played.items():
        write(f"calls/{name}.jsonl", "".join(f"{json.dumps(step)}\n" for step in story))


def record_stores(scratch):
    covered = set()
    for name, story in stories.STORES.items():
        with closing(Player(RELEASE, scratch / name)) as player:
            moments = list(moments_of(player, story))
        kept, best = [], moments[-1]
        while not kept or best.states - covered:
            kept.append(best)
            covered |= best.states
            best = max(moments, key=lambda moment: len(moment.states - covered))
        if name in stories.KEPT_AT_THEIR_END:
            kept = moments[-1:]
        for number, moment in enumerate(sorted(kept, key=lambda moment: moment.now), 1):
            record_store(scratch, f"{name}.yaml", f"{name}-{number:02}", player.tokens, moment)
    for kind in stories.KINDS:
        print(f"{kind}: {', '.join(sorted(state for each, state in covered if each == kind))}")


def moments_of(player, story):
    """Those at which the leases' states have changed, once the daemon is in its last configuration."""
    states, first = None, max(place for place, step in enumerate(story) if "serve" in step or step is stories.CLASSES)
    for place, step in enumerate(story):
        for part in [stories.wait(LOOK_EVERY_S)] * (step.get("wait", 0) // LOOK_EVERY_S) or [step]:
            assert "fault" not in player.play(part), part
            if place >= first:
                leases = player.play(stories.call("lease.list", state="all", by="root"))["reply"]["leases"]
                before, states = states, {(lease["kind"], lease["state"]) for lease in leases}
                if states != before or part is story[-1]:
                    yield Moment(player.now, states, [lease["id"] for lease in leases], player.dump_store())


def record_store(scratch, config, name, tokens, moment):
    steps, events = [], moment.dump.count('INSERT INTO "events"')
    with closing(Player(RELEASE, scratch / name, moment.now, tokens)) as player:
        player.load_store(moment.dump)
        for step, part_of in stories.look_at_store(config, moment.now, moment.lease_ids, events):
            outcome = player.play(step)
            assert "fault" not in outcome, step
            steps.append(step | {"then": {"reply": part_of(outcome["reply"])} if part_of else outcome})
    write(f"stores/{name}.sql.gz", moment.dump)
    write(f"stores/{name}.json.gz", json.dumps({"now": moment.now, "tokens": tokens, "steps": steps}))


def record_simulations(scratch):
    runs = {}
    for name, flags in SIMULATIONS.items():
        player = Player(RELEASE, scratch / f"simulate-{name}")
        words = ["haizead", "simulate", "--config", "every-key.yaml", *flags, "--out", "results"]
        assert not (done := player.command(*words)).returncode, done.stderr
        runs[name] = {"run": words, "asked": sorted(set((player.folder / "asked").read_text().split()))}
        for path in (player.folder / "results").iterdir():
            write(f"results/{name}/{path.name}", path.read_text().replace(str(player.folder), "."))
    write("simulations.json", json.dumps(runs, indent=1) + "\n")


def require_every_key():
    trees = [yaml.safe_load(path.read_text()) for path in RELEASE.glob("site/*.yaml")]
    used = {(section, key) for tree in trees for section, keys in tree.items() for key in keys}
    known = {(section, key) for schema in (SIMULATED, REAL) for section, keys in schema.items() for key in keys}
    assert not known - used, f"no file in site/ has {known - used}"


def write(name, text):
    assert not (found := re.search(r".{0,40}/(tmp|home|root)/.{0,40}", text)), f"{name} has a path: {found[0]}"
    (path := RELEASE / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode(), mtime=0) if name.endswith(".gz") else text.encode())


def in_lines(value):
    if len(text := json.dumps(value)) < 400 or not isinstance(value, dict):
        return text
    return "{\n" + ",\n".join(f"{json.dumps(key)}: {in_lines(member)}" for key, member in value.items()) + "\n}"


if __name__ == "__main__":
    if (RELEASE / "calls").exists():
        sys.exit(f"{RELEASE} is recorded already, and what a release did is never recorded again")
    require_every_key()
    write("commands.json", in_lines(surface.commands()) + "\n")
    write("python.json", in_lines(surface.python_names()) + "\n")
    with TemporaryDirectory() as folder:
        record_simulations(Path(folder))
        record_stores(Path(folder))
        record_calls(Path(folder))
