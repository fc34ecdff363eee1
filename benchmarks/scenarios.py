"""Runs scenarios of the original Haizea, and says for each whether we equal, beat or trail its recorded result."""

import json
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.timing import BIN, seconds_for
from haizead.simulation.result_reading import Results


def verdict(ours: dict[str, Any], theirs: dict[str, Any]) -> tuple[str, str]:
    """Each maps names to leases. More leases done is better; with the same ones, a lower sum of their ends."""
    done = {name for name, lease in ours.items() if lease["state"] == "done"}
    expected = {name for name, lease in theirs.items() if lease["state"] == "Done"}
    if done != expected:
        differing = ", ".join(sorted(expected - done or done - expected))
        return (
            ("trail", f"lease {differing} is not done")
            if expected - done
            else ("beat", f"lease {differing} is done too")
        )
    behind = {name: ours[name]["reservations"][-1]["end"] - theirs[name]["end"] for name in sorted(done)}
    changes = []
    for name, seconds in behind.items():
        if seconds < 0:
            changes.append(f"lease {name} ends {-seconds:,} s sooner")
        elif seconds > 0:
            remark = ", by its deadline" if ours[name]["end"] <= ours[name].get("deadline", -1) else ""
            changes.append(f"lease {name} ends {seconds:,} s later{remark}")
    total = sum(behind.values())
    return "trail" if total > 0 else "beat" if total < 0 else "equal", "; ".join(changes)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with a haizea.conf and an expected.json in each of its folders")
    totals: Counter[str] = Counter()
    with TemporaryDirectory() as scratch:
        for config in sorted(parser.parse_args().folder.glob("*/haizea.conf")):
            seconds_for([BIN / "haizead", "simulate", "--config", config, "--out", scratch])
            ours = {lease["name"]: lease for lease in Results(Path(scratch)).leases()}
            word, why = verdict(ours, json.loads(config.with_name("expected.json").read_text())["leases"])
            totals[word] += 1
            print(f"{config.parent.name:<40}{word:<7}{why}".rstrip())
    print(", ".join(f"{count} {word}" for word, count in totals.most_common()))


if __name__ == "__main__":
    main()
