"""The names in a folder of results."""

from pathlib import Path

RESULT_FILES = "summary.json", "site.json", "leases.jsonl", "rounds.jsonl"


def files_in(folder: Path) -> list[Path]:
    """Those that a run writes there, or may."""
    return [folder / name for name in RESULT_FILES]
