"""How the original Haizea spells states and times."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

# A state's code is its place here.
STATE_NAMES = (
    "New", "Pending", "Rejected", "Scheduled", "Queued", "Cancelled", "Preparing", "Ready", "Active", "Suspending",
    "Suspended-Pending", "Suspended-Queued", "Suspended-Scheduled", "Migrating", "Resuming", "Resumed-Ready",
    "Done", "Fail",
)  # fmt: skip


def state_name(lease: Mapping[str, Any]) -> str:
    ahead = {step["type"] for step in lease["reservations"] if step["state"] == "scheduled"}
    renamed = {
        "scheduled": "Scheduled" if "transfer" in ahead else "Ready",
        "suspended": "Suspended-Scheduled" if "vm" in ahead else "Suspended-Queued",
        "failed": "Fail",
    }
    return renamed.get(lease["state"]) or str(lease["state"]).title()


def format_span(seconds: int) -> str:
    days, rest = divmod(seconds, 86400)
    clock = f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}.00"
    return f"{days}:{clock}" if days else clock


def format_local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S.00")
