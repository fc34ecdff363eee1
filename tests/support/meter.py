"""Works out bills by the manual, from the VMs that hosts were told to run. It imports nothing of Haizea's."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Try:
    vms: int
    periods: list = field(default_factory=list)  # [start, end], with None for the end of one that goes on
    lost_to: str | None = None  # a project

    def vm_seconds(self, now):
        return self.vms * sum((now if end is None else end) - start for start, end in self.periods)


@dataclass
class Account:
    project: str
    vms: int
    duration: int
    tries: list = field(default_factory=list)
    most_booked: int = 0  # VM-seconds that it has started on


class Meter:
    """Amounts are VM-seconds. VMs boot and stop in no time."""

    def __init__(self):
        self.accounts = {}

    def note_booked(self, key, project, vms, duration):
        self.accounts[key] = Account(project, vms, duration)

    def note_changed(self, key, vms, duration):
        self.accounts[key].vms, self.accounts[key].duration = vms, duration
        self._note_commitment(self.accounts[key])

    def note_action(self, time, verb, key, preemptor=None):
        """`preemptor` is the lease for which a stop throws work away."""
        account = self.accounts[key]
        periods = account.tries[-1].periods if account.tries else []
        is_up = bool(periods) and periods[-1][1] is None
        if verb == "start" and not is_up:
            account.tries.append(Try(account.vms, [[time, None]]))
            self._note_commitment(account)
        elif verb == "resume" and not is_up:
            periods.append([time, None])
        elif verb in ("suspend", "stop") and is_up:
            periods[-1][1] = time
            if verb == "stop" and preemptor:
                account.tries[-1].lost_to = self.accounts[preemptor].project

    def held(self, key, now):
        """Every try that its own project stopped, and the furthest of the others."""
        account = self.accounts[key]
        own = [each.vm_seconds(now) for each in account.tries if each.lost_to == account.project]
        others = [each.vm_seconds(now) for each in account.tries if each.lost_to != account.project]
        return sum(own) + max(others, default=0)

    def bill(self, key, now, refund):
        held = self.held(key, now)
        return held + (1 - refund) * max(0, self.accounts[key].most_booked - held)

    def least_use(self, start, end):
        """By project, within that period, without anything that another project threw away."""
        use = defaultdict(int)
        for account in self.accounts.values():
            for each in account.tries:
                if each.lost_to in (None, account.project):
                    seconds = sum(max(0, min(end, until) - max(start, since)) for since, until in each.periods)
                    use[account.project] += each.vms * seconds
        return use

    def _note_commitment(self, account):
        if account.tries:
            again = sum(each.vm_seconds(0) for each in account.tries[:-1] if each.lost_to == account.project)
            account.most_booked = max(account.most_booked, again + account.vms * account.duration)
