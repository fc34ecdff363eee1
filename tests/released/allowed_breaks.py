"""The only ways in which this version may differ from what a release answered, accepted or showed of its store."""

import re

# Each has words of its step under "Upgrading" in the changelog, and a pattern for the differences that it explains.
ALLOWED_BREAKS: list[tuple[str, str]] = [
    ("`colleague` is gone", r"was 'colleague', and is 'member'"),
    ("`/calendar` and `/calendar.json` are gone", r"^GET /calendar(\.json)?\.status: was 200, and is 404"),
    ("`enactment.trust_local_users` is gone", r"enactment.trust_local_users: unknown name"),
    ("Metrics of memory and disk are in bytes", r"^GET /metrics\.reply\.haizea_kept_disks: is lost"),
    ("moved or extended keeps its surcharge", r"was 0\.733333, and is 0\.786666|charges: was 0\.75, and is 0\.803333"),
    ("Damaged SSH keys", r"^lease\.create.*AAAAIExample alice.*\.reply: is lost"),
]


def not_allowed(differences):
    return [each for each in differences if not any(re.search(pattern, each) for _, pattern in ALLOWED_BREAKS)]
