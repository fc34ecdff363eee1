import pytest

from tests.contract.generate import ROOT, SOURCES, generated


@pytest.mark.parametrize("path", SOURCES)
def test_the_client_has_what_the_daemon_declares(path):
    assert (ROOT / path).read_text() == generated(path), f"{path} is stale: run 'make generate'"
