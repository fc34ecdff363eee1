"""Policies in the daemon."""

from haizead.formats.values import iso_time
from haizead.runtime.caller import Caller
from tests.support.scenarios import identical_hosts


class Clueless:
    def predict(self, lease):
        raise KeyError(lease.id)


def test_a_policy_that_fails_has_its_fallback_and_shows_in_the_health(daemon_of):
    daemon = daemon_of(identical_hosts(1), prediction=f"{__name__}:Clueless")
    for _ in range(2):
        assert daemon.engine.problem == ""
        assert daemon.call("lease.create", duration=5)["state"] != "rejected"
        assert daemon.engine.problem.startswith("the prediction policy has failed")
        daemon.wait(3600)


def test_the_daemon_learns_by_user_and_expects_by_that_after_a_restart_too(daemon_of):
    daemon, ada = daemon_of(identical_hosts(1), prediction="recent"), Caller("ada", is_admin=True)
    for seconds in (10, 30):
        lease = daemon.call("lease.create", ada, duration=1000)
        daemon.wait(seconds)
        daemon.call("lease.release", id=lease["id"])
    for caller in (ada, ada, Caller("ben", is_admin=True), ada):
        daemon.call("lease.create", caller, duration=1000)
    for _ in range(2):
        starts = [lease["expected_start"] for lease in daemon.call("lease.queue")["leases"]]
        assert starts == [iso_time(time) for time in (60, 80, 1080)]
        daemon = daemon_of(identical_hosts(1), prediction="recent", now=40)
