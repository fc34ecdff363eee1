"""Divides the time that a lease has worked into tries, and says who answers for each."""

from typing import Literal, NamedTuple, TypeAlias

from haizead.model.lease import Lease
from haizead.model.projects import Projects
from haizead.model.request import Request
from haizead.model.run import Run

# What threw a try's work away, if anything did.
Fate: TypeAlias = Literal["kept", "own project", "other project", "site"]


class Try(NamedTuple):
    """The runs from a boot until the work is done or thrown away. All have started."""

    runs: tuple[Run, ...]
    fate: Fate

    def seconds(self, now: int) -> int:
        """A try that its own project stops is paid for up to its planned stop, however late the site is with that."""
        periods = [period_of(run, now) for run in self.runs]
        if self.fate == "own project":
            start, end = periods[-1]
            periods[-1] = start, max(start, min(end, self.runs[-1].end))
        return sum(end - start for start, end in periods)


def tries_of(lease: Lease) -> list[Try]:
    """In order. Only the last can be kept."""
    grouped: list[list[Run]] = []
    for run in lease.runs:
        if run.started is None:
            continue
        if run.resumes and grouped:
            grouped[-1].append(run)
        else:
            grouped.append([run])
    return [Try(tuple(runs), _fate_of(runs[-1])) for runs in grouped]


def period_of(run: Run, now: int) -> tuple[int, int]:
    """Of its work so far."""
    return run.work_start, max(run.work_start, now if run.ended is None else run.ended)


def is_own_preemption(victim: Request, preemptor: Request, projects: Projects) -> bool:
    """A role holds in the projects below its own, so those are no strangers. Nor is another project of one user."""
    if victim.user and victim.user == preemptor.user:
        return True
    one, other = victim.project, preemptor.project
    return projects.is_within(one, other) or projects.is_within(other, one)


def is_to_be_stopped_by_own_project(lease: Lease) -> bool:
    run = lease.run
    if not run or run.ending != "requeue" or run.ended is not None:
        return False
    return run.for_own_project and bool(run.blocker)  # a drain may have taken its place


def _fate_of(last: Run) -> Fate:
    if not last.lost:
        return "kept"
    if not last.was_preempted or (last.ended or 0) < last.end:  # a failure may come before a planned cut
        return "site"
    return "own project" if last.for_own_project else "other project"
