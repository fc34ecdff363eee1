import pytest
import pytest_twisted

from tests.support.bench import Bench
from tests.support.served import Served


@pytest.fixture
def bench_of(tmp_path):
    """A second call is a restart."""
    benches = []

    def make(*args, **settings):
        if benches:
            benches.pop().database.close()
        benches.append(Bench(tmp_path, *args, **settings))
        return benches[0]

    yield make
    benches.pop().database.close()


@pytest.fixture
def bench(bench_of):
    return bench_of()


@pytest_twisted.async_yield_fixture()
async def serve(tmp_path):
    sites = []

    def make(**tree):
        sites.append(Served(tmp_path, **tree))
        return sites[-1]

    yield make
    for site in sites:
        await site.daemon.stop()
