from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*.*/"))
INTERFACES = [release for release in RELEASES if (release / "calls").exists()]


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def any_release(request):
    """What it stored must still open."""
    return request.param


@pytest.fixture(params=INTERFACES, ids=lambda release: release.name)
def release(request):
    """One whose programs must still run."""
    return request.param
