"""`haizea run` and `Client.lease` neither leave a lease behind nor make two."""

import json
import signal
import subprocess
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from threading import Event
from uuid import uuid4

import pytest

from haizea import Client, LeaseError, Unreachable
from tests.support.cutting_proxy import CuttingProxy
from tests.support.nodes import until
from tests.support.processes import BIN, DaemonProcess, run

STEPS = "lease.create", "events.since", "lease.get", "lease.heartbeat", "lease.end"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    daemon = DaemonProcess(tmp_path_factory.mktemp("jobs"))
    daemon.config.write_text("")
    daemon.start()
    yield daemon
    daemon.kill()


@pytest.fixture
def proxy(daemon):
    with closing(CuttingProxy(daemon.url)) as proxy:
        yield proxy


class Job:
    def __init__(self, daemon, url, script, *flags):
        self.client, self.name = Client(daemon.url), uuid4().hex
        command = [BIN / "haizea", "--server", url, "run", "-d", "1h", "--name", self.name, *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        self.process = subprocess.Popen([*command, "--", "sh", "-c", script], text=True, **pipes)

    def states(self):
        return [lease["state"] for lease in self.client.leases(state="all", name=self.name)]

    def finish(self):
        self.output, self.errors = self.process.communicate(timeout=60)
        return self.process.returncode


def test_the_command_has_the_lease_and_gives_its_status(daemon):
    job = Job(
        daemon, daemon.url, f'echo "$HAIZEA_MACHINES"; {BIN}/haizea wait $HAIZEA_LEASE --usable; exit 7', "-n", "2"
    )
    assert (job.finish(), job.output.split()[:3], job.states()) == (7, ["vm1", "vm2", "Lease"], ["done"])


def test_every_step_is_cut_both_ways_and_there_is_still_one_lease(daemon, proxy):
    cuts = Counter()
    proxy.on_call = lambda *step: cuts.update([step]) or cuts[step] == 1
    job = Job(daemon, proxy.url, "sleep 3", "--heartbeat", "3s", "--start", "+5s")
    assert (job.finish(), job.states()) == (0, ["done"]), job.errors
    assert cuts.keys() >= {(step, has_arrived) for step in STEPS for has_arrived in (False, True)}
    assert "released" in next(job.client.leases(state="all", name=job.name))["reason"]


@pytest.mark.parametrize("step", [*STEPS[:2], *STEPS[3:]])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_at_any_step_leaves_no_lease(daemon, proxy, number, step):
    has_been_sent = Event()

    def on_call(method, has_arrived):
        if method == step and has_arrived == (step == "lease.create") and not has_been_sent.is_set():
            has_been_sent.set()
            job.process.send_signal(number)
        return number == signal.SIGKILL and has_been_sent.is_set()

    proxy.on_call, waits = on_call, ["--start", "+1h"] * (step == "events.since")
    job = Job(daemon, proxy.url, "true" if step == "lease.end" else "exec sleep 3", "--heartbeat", "3s", *waits)
    assert job.finish() == (-number if number == signal.SIGKILL else 0 if step == "lease.end" else 128 + number)
    if number == signal.SIGKILL:
        until(lambda: job.states()[0] in ("done", "cancelled"), 10)
    assert job.states() in (["done"], ["cancelled"])


def test_a_command_that_handles_a_signal_has_the_last_word(daemon):
    job = Job(daemon, daemon.url, "trap 'exit 5' TERM; echo up; while :; do sleep 0.05; done")
    job.process.stdout.readline()
    job.process.terminate()
    assert (job.finish(), job.states()) == (5, ["done"])


@pytest.mark.parametrize(
    ("flags", "words"), [(["--vms", "999"], "is rejected"), (["--start", "+1h", "--timeout", "1s"], "still scheduled")]
)
def test_nothing_is_run_without_a_usable_lease(daemon, flags, words):
    job = Job(daemon, daemon.url, "echo ran", "--json", *flags)
    assert (job.finish(), job.output, words in json.loads(job.errors)["error"]) == (1, "", True)
    assert job.states() in (["rejected"], ["cancelled"])


def test_a_request_from_standard_input_can_be_waited_for(daemon):
    request = json.dumps({"duration": "1h", "tags": {"a": "b"}})
    done = run("haizea", "--server", daemon.url, "request", "-", "--wait", "--json", input=request)
    lease = json.loads(done.stdout)
    Client(daemon.url).end(lease["id"])
    assert (done.returncode, lease["usable"], lease["tags"]) == (0, True, {"a": "b"})


def test_a_block_keeps_its_lease_alive_through_a_restart_and_gives_it_back(daemon):
    client = Client(daemon.url)

    def work():
        with client.lease(groups=[{"name": "head"}, {"vms": 2}], duration="1h", heartbeat=3) as cluster:
            assert [(vm.hostname, vm.group) for vm in cluster.machines] == [
                ("head", "head"),
                ("vm2", None),
                ("vm3", None),
            ]
            daemon.kill()
            daemon.start()
            with pytest.raises(TimeoutError, match="still active"):
                client.wait(cluster.id, timeout=5)
            raise KeyError(cluster.id)

    with pytest.raises(KeyError) as raised:
        work()
    assert "released" in client.get(raised.value.args[0])["reason"]
    with pytest.raises(LeaseError, match="is done"):
        client.wait(raised.value.args[0], state="active", check=True)


def test_waiting_raises_when_the_lease_is_called_off(daemon, proxy):
    client = Client(daemon.url)
    proxy.on_call = lambda method, has_arrived: bool(
        method == "events.since" and not has_arrived and [client.end(each["id"]) for each in client.leases(name="off")]
    )
    with (
        pytest.raises(LeaseError, match="is cancelled"),
        Client(proxy.url).lease(duration=5, start="2099-01-01T00:00Z", name="off"),
    ):
        pytest.fail("the block ran")


def test_an_unreachable_carries_the_id_that_finds_its_lease(daemon, proxy):
    proxy.on_call = lambda _, has_arrived: has_arrived
    with pytest.raises(Unreachable) as raised:
        Client(proxy.url).request(duration=1, name="lost")
    again = Client(daemon.url).request(duration=1, name="lost", request_id=raised.value.request_id)
    assert [lease["id"] for lease in Client(daemon.url).leases(state="all", name="lost")] == [again["id"]]


def test_a_job_is_told_that_its_lease_ran_out(daemon):
    job = Job(daemon, daemon.url, f"{BIN}/haizea wait $HAIZEA_LEASE --state done", "-d", "6s", "--json")
    assert job.finish() == 0, job.errors
    outcome, disks = (json.loads(line)["warning"] for line in job.errors.splitlines())
    assert ("is done" in outcome, "are kept until" in disks) == (True, True)


def test_a_wait_that_is_given_up_leaves_no_lease(daemon):
    flags = "-d", "1h", "--start", "+1h", "--name", "impatient", "--wait", "--timeout", "1s"
    assert run("haizea", "--server", daemon.url, "request", *flags).returncode == 1
    assert [lease["state"] for lease in Client(daemon.url).leases(state="all", name="impatient")] == ["cancelled"]


def started(daemon, *flags):
    """A job whose command runs until its input is closed, and its lease."""
    job = Job(daemon, daemon.url, "echo $HAIZEA_LEASE; read line; exit 0", *flags)
    return job, int(job.process.stdout.readline())


def test_neither_a_job_nor_a_block_is_preempted_unless_it_asks(daemon):
    job, lease_id = started(daemon, "--cpu", "8", "--vms", "2")
    with job.client.lease(duration="1h", vms=2, resources={"cpu": 8}) as cluster:
        assert job.client.request(duration=60, start="now")["state"] == "rejected"
        assert [job.client.get(each)["preemptible"] for each in (lease_id, cluster.id)] == [False, False]
    assert (job.finish(), job.errors.splitlines()[1:]) == (0, [])
    with job.client.lease(duration="1h", preemptible=True) as cluster:
        assert cluster.lease["preemptible"]


@pytest.mark.parametrize("suspension", ["none", "all"])
def test_a_job_that_is_preempted_says_so_and_where_its_disks_are(daemon_process, suspension):
    daemon_process.config.write_text(f"scheduling: {{suspension: {suspension}, suspend_time: 0, threshold: 0}}")
    daemon_process.start()
    job, lease_id = started(daemon_process, "--cpu", "8", "--vms", "4", "--preemptible")
    rival = job.client.request(duration="1h", start="now")["id"]
    job.client.wait(rival, state="active", timeout=30, check=True)
    job.finish()
    assert f"lease {lease_id} was preempted by lease {rival} while the command ran" in job.errors
    assert f"'haizea disks keep {lease_id} NAME'" in job.errors
    assert "released early" not in job.errors
    assert job.client.keep_disks(lease_id, "saved")["vms"] == 4


def test_a_job_that_ends_before_a_planned_preemption_speaks_of_none(daemon):
    job, _ = started(daemon, "--cpu", "8", "--vms", "4", "--preemptible")
    rival = job.client.request(duration="1h", start=datetime.now(UTC) + timedelta(minutes=30))
    assert (job.finish(), job.errors.splitlines()[1:]) == (0, [])
    assert (rival["state"], job.client.end(rival["id"])["state"]) == ("scheduled", "cancelled")


@pytest.mark.parametrize("flags", [[], ["--discard"]], ids=["kept", "discarded"])
def test_a_job_that_is_hung_up_on_says_where_its_disks_are(daemon, flags):
    job, lease_id = started(daemon, *flags)
    job.process.send_signal(signal.SIGHUP)
    assert job.process.wait(60) == job.finish() == 128 + signal.SIGHUP
    is_kept = "kept_until" in job.client.get(lease_id)
    assert (is_kept, f"'haizea disks keep {lease_id} NAME'" in job.errors) == (not flags, not flags)


@pytest.mark.parametrize("words", [["request", "--wait"], ["run", "--", "true"]], ids=lambda words: words[0])
def test_a_wait_that_is_interrupted_says_what_became_of_its_lease(daemon, words):
    command = [BIN / "haizea", "--server", daemon.url, words[0], "-d", "1h", "--start", "+1h", *words[1:]]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        lease_id = int(process.stderr.readline().split()[1])
        process.send_signal(signal.SIGINT)
        assert f"lease {lease_id} is cancelled, as the wait for it was interrupted" in process.stderr.read()
    assert (process.returncode, Client(daemon.url).get(lease_id)["state"]) == (130, "cancelled")
