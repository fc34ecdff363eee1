"""What the operator says of hosts, such as their rack or the model of their GPUs."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import TypeAlias

from haizead.model import hostnames, hostset
from haizead.model.hostnames import HostNames
from haizead.model.hostset import NO_HOSTS, HostSet

HOST = "host"  # a label of every host, whose values in a rule are host lists

HostLabels: TypeAlias = tuple[tuple[str, str], ...]


class Labels:
    def __init__(self, names: HostNames, groups: Iterable[tuple[HostSet, HostLabels]]) -> None:
        self._names = names
        self.hosts = NO_HOSTS
        self.by_label: dict[str, dict[str, HostSet]] = {}
        for hosts, labels in groups:
            self.hosts |= hosts
            for label, value in labels:
                values = self.by_label.setdefault(label, {})
                values[value] = values.get(value, NO_HOSTS) | hosts
        self.value_numbers = cache(self._value_numbers)

    def hosts_with(self, label: str, values: Collection[str] | None = None) -> HostSet:
        """Any of these values, or with None any at all."""
        if label == HOST:
            if values is None:
                return self.hosts
            names = (name for each in values for name in hostnames.expand(each))
            return self.hosts & hostset.union(map(self._names.find, names))
        known = self.by_label.get(label, {})
        if values is None:
            return hostset.union(known.values())
        return hostset.union(known.get(value, NO_HOSTS) for value in values)

    def unknown_value(self, label: str, values: Iterable[str]) -> str | None:
        """The first that no host has."""
        if label == HOST:
            names = (name for each in values for name in hostnames.expand(each))
            return next((name for name in names if not self._names.find(name) & self.hosts), None)
        return next((value for value in values if value not in self.by_label.get(label, ())), None)

    def of_each(self, hosts: HostSet) -> dict[int, dict[str, str]]:
        """By position, for those that have any."""
        found: dict[int, dict[str, str]] = {}
        for label, values in sorted(self.by_label.items()):
            for value, members in values.items():
                for host in hostset.positions(members & hosts):
                    found.setdefault(host, {})[label] = value
        return found

    def _value_numbers(self, label: str) -> Sequence[int]:
        """For each position a number that stands for its value, or 0 if it has none."""
        if label == HOST:
            return range(1, self.hosts.bit_length() + 1)
        numbers = [0] * self.hosts.bit_length()
        for number, members in enumerate(self.by_label.get(label, {}).values(), 1):
            for first, stop in hostset.spans(members):
                numbers[first:stop] = [number] * (stop - first)
        return numbers
