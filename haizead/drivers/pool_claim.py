"""Keeps two hosts from using one folder as their pool, where each would take the other's files for its own."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from uuid import uuid4

from haizead.drivers.catalogue import digest
from haizead.drivers.host_driver import HostDriver, HostError, Survey
from haizead.drivers.naming import Naming


def survey_own_pool(driver: HostDriver, prefix: str, hosts: Collection[str]) -> Survey:
    """The first host to leave its mark in a pool has it. Raises for any other, which is then not used."""
    name, survey = driver.host.name, driver.survey(prefix)
    if survey.marks is None:
        return survey
    own = _mark_of(prefix, name)
    if own not in survey.marks and not _others(survey, prefix, name, hosts):
        driver.mark(own)
        survey = driver.survey(prefix)
    if not (others := _others(survey, prefix, name, hosts)):
        return survey
    if others[0] < name:  # of two that have marked it at once, one must give way
        driver.unmark(own)
    raise HostError(
        f"{shared_with(others[0])}. If that host's files were only copied there, delete {_mark_of(prefix, others[0])}.*"
    )


def shared_with(other: str) -> str:
    return f"its pool is also that of {other}, and hosts cannot share one"


def hosts_sharing_a_pool(drivers: Mapping[str, HostDriver]) -> dict[str, str]:
    """Each with another whose pool it has. It leaves nothing behind, and needs no daemon."""
    prefix = Naming(uuid4().hex[:8]).prefix
    with ExitStack() as cleanup:
        for name, driver in drivers.items():
            cleanup.callback(driver.unmark, _mark_of(prefix, name))
            driver.mark(_mark_of(prefix, name))
        found = {name: _others(driver.survey(prefix), prefix, name, drivers) for name, driver in drivers.items()}
    return {name: others[0] for name, others in found.items() if others}


def _others(survey: Survey, prefix: str, name: str, hosts: Iterable[str]) -> list[str]:
    marks = {mark for mark in survey.marks or () if mark.startswith(f"{prefix}pool-")} - {_mark_of(prefix, name)}
    if not marks:
        return []
    return sorted(host for host in hosts if _mark_of(prefix, host) in marks)


def _mark_of(prefix: str, host: str) -> str:
    return f"{prefix}pool-{digest(host)}"
