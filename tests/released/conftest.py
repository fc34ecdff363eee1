from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*.*/"))


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param
