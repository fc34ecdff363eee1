"""Times whole processes, in turns, so that a busy moment on the machine hits all of them alike."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

BIN = Path(sys.executable).parent


def seconds_for(command: Sequence[object]) -> float:
    began = time.perf_counter()
    finished = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr.strip() or f"{command[0]} ended with status {finished.returncode}")
    return time.perf_counter() - began


def best_times(commands: Mapping[str, Sequence[object]], rounds: int) -> dict[str, float]:
    times = [{name: seconds_for(command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: min(one_round[name] for one_round in times) for name in commands}
