"""Judges a schedule from leases as users see them, with none of the scheduler's code."""

from collections import Counter, defaultdict

from haizead.model.hostnames import expand


def vms_on(hosts):
    return Counter({host: vms for hostlist, vms in hosts.items() for host in expand(hostlist)})


def use_of(lease, run):
    """What one of the lease's `vm` reservations takes of each (host, resource), in hundredths."""
    groups = zip(lease["groups"], run["group_hosts"], strict=True) if "groups" in lease else [(lease, run["hosts"])]
    use = Counter()
    for group, hosts in groups:
        assert vms_on(hosts).total() == group["vms"], f"lease {lease['id']} is not placed whole"
        for host, vms in vms_on(hosts).items():
            use.update({(host, name): vms * round(100 * amount) for name, amount in group["resources"].items()})
    return use


def capacity_of(host_groups):
    return Counter(
        {
            (host, name): round(100 * amount)
            for group in host_groups
            for host in expand(group["names"])
            for name, amount in group["resources"].items()
        }
    )


def assert_within_capacity(claims, capacity):
    """Each claim is (start, end, use)."""
    changes = defaultdict(Counter)
    for start, end, use in claims:
        if end > start:
            changes[start].update(use)
            changes[end].subtract(use)
    in_use = Counter()
    for time in sorted(changes):
        in_use.update(changes[time])
        over = [key for key in changes[time] if in_use[key] > capacity[key]]
        assert not over, f"{over} over capacity at {time}"


def steps(lease, kind):
    return [step for step in lease["reservations"] if step["type"] == kind]


def work_of(lease):
    return sum(run["end"] - run["start"] for run in steps(lease, "vm") if not run.get("lost"))


def assert_promise_kept(lease, faulty):
    """With `faulty` hosts or an outage a promise may break, and then the lease must say so."""
    label = f"lease {lease['id']}: {lease}"
    assert lease["state"] in ("done", "rejected", "cancelled", *["failed"] * faulty), label
    if lease["state"] in ("rejected", "failed"):
        assert lease["reason"], label
    if lease["state"] != "done":
        return
    needed = lease.get("runtime", lease["duration"])
    assert lease["start"] >= lease.get("requested_start", lease["submitted"]), label
    assert faulty or "late_by" not in lease, label
    if lease["kind"] == "reservation":
        assert lease["start"] == lease["requested_start"] + lease.get("late_by", 0), label
        assert lease["end"] >= min(lease["requested_start"] + lease["duration"], lease["start"] + needed), label
    if lease["kind"] == "best-effort" or "late_by" not in lease:
        assert work_of(lease) >= needed if faulty else work_of(lease) == needed, label
    else:
        assert "late" in lease["reason"], label


def assert_sound(leases, host_groups):
    """For a finished run in which nothing was slow or failed."""
    for lease in leases:
        assert_promise_kept(lease, faulty=False)
    claims = [(run["start"], run["end"], use_of(lease, run)) for lease in leases for run in steps(lease, "vm")]
    assert_within_capacity(claims, capacity_of(host_groups))
