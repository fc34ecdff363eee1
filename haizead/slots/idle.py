"""The hosts that are idle now, as runs of positions, so that finding the first few need not go through a whole set."""

from bisect import bisect_left

from haizead.model import hostset
from haizead.model.hostset import NO_HOSTS, HostSet

MOST_UNSEEN = 16  # changes; after more it is quicker to start from the set


class IdleHosts:
    def __init__(self) -> None:
        self._edges: list[int] | None = None
        self._unseen: list[HostSet] = []

    def flip(self, hosts: HostSet) -> None:
        """Notes that the hosts have been taken, or given back."""
        unseen = self._unseen
        if unseen and unseen[-1] is hosts:
            unseen.pop()
        elif len(unseen) < MOST_UNSEEN:
            unseen.append(hosts)
        else:
            self._edges = None

    def lowest(self, idle: HostSet, count: int) -> HostSet:
        """The first `count` of the hosts that are `idle` after those flips, or none if there are too few."""
        edges, place, left = self._edges_of(idle), 0, count
        while place < len(edges) and (length := edges[place + 1] - edges[place]) < left:
            left -= length
            place += 2
        if place == len(edges):
            return NO_HOSTS
        stop = edges[place] + left
        hosts = hostset.HostSetWithEdges(idle & ((1 << stop) - 1))
        hosts.edges = [*edges[: place + 1], stop]
        # They are nearly always taken next. So they leave the runs now, with a flip to put them back if they are not.
        edges[: place + 2] = () if length == left else (stop, edges[place + 1])
        self._unseen.append(hosts)
        return hosts

    def _edges_of(self, idle: HostSet) -> list[int]:
        """Brings them up to date from the flips, or else from the set."""
        edges = self._edges
        if edges is None:
            edges = self._edges = hostset.edges(idle).copy()
        else:
            for hosts in self._unseen:
                for edge in hostset.edges(hosts):
                    place = bisect_left(edges, edge)
                    if place < len(edges) and edges[place] == edge:
                        del edges[place]
                    else:
                        edges.insert(place, edge)
        self._unseen.clear()
        return edges
