import os
import time
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.processes import DaemonProcess

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_dir():
    """Real traces and independent checkers, which are not part of the project."""
    folder = os.environ.get("HAIZEA_REFERENCE_DIR")
    if not folder or not Path(folder, "tools").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("HAIZEA_REFERENCE_DIR does not name the reference data")
    return Path(folder)


@pytest.fixture
def local_zone():
    with pytest.MonkeyPatch.context() as patch:

        def use(name):
            patch.setenv("TZ", name)
            time.tzset()

        yield use
    time.tzset()


@pytest.fixture
def daemon_process(tmp_path):
    process = DaemonProcess(tmp_path)
    yield process
    process.kill()


@pytest.fixture
def little_effort(monkeypatch):
    """Gives each command, and each offer, that many steps."""

    def allow(steps):
        for budget in ("COMMAND_STEPS", "OFFER_STEPS", "WHOLE_HOST_OFFER_STEPS"):
            monkeypatch.setattr(f"haizead.slots.effort.{budget}", steps)

    return allow
