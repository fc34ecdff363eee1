"""Python runs this at the start of each example. It makes the daemon's stepped clock the example's clock too.

Time stands still, except while the example waits for a lease.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from haizea import Client

LONGEST_WAIT_S = 600

clock_file = Path(os.environ["EXAMPLE_CLOCK_FILE"])
wait_in_real_time = Client.wait


def now():
    return float(clock_file.read_text())


def pass_one_second():
    to_daemon, from_daemon = map(int, os.environ["EXAMPLE_CLOCK_PIPES"].split())
    clock_file.write_text(str(now() + 1))
    os.write(to_daemon, f"{now()}\n".encode())
    assert os.read(from_daemon, 100) == b"calm\n"


def wait(client, lease_id, *, timeout=None, **until):
    for _ in range(int(timeout or LONGEST_WAIT_S)):
        with suppress(TimeoutError):
            return wait_in_real_time(client, lease_id, timeout=0, **until)
        pass_one_second()
    return wait_in_real_time(client, lease_id, timeout=0, **until)


time.time = now
Client.wait = wait
