import pytest
import pytest_twisted

from tests.support.fake_clock_daemon import FakeClockDaemon
from tests.support.in_process_daemon import InProcessDaemon
from tests.support.inbox import Inbox


@pytest.fixture
def daemon_of(tmp_path):
    """A second call is a restart."""
    daemons = []

    def make(*args, **settings):
        if daemons:
            daemons.pop().database.close()
        daemons.append(FakeClockDaemon(tmp_path, *args, **settings))
        return daemons[0]

    yield make
    daemons.pop().database.close()


@pytest.fixture
def daemon(daemon_of):
    return daemon_of()


@pytest_twisted.async_yield_fixture()
async def serve(tmp_path):
    sites = []

    def make(**tree):
        sites.append(InProcessDaemon(tmp_path, **tree))
        return sites[-1]

    yield make
    for site in sites:
        await site.daemon.stop()


@pytest.fixture
def inbox():
    yield (inbox := Inbox())
    if inbox.controller:
        inbox.controller.stop()
