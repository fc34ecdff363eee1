"""A policy for every role. Each reads all that the release gives it, and then notes in `asked` that it could."""

from pathlib import Path

from haizead import plugins


def note(what):
    with Path("asked").open("a") as file:
        print(what, file=file)


def read(record, kind, names):
    assert isinstance(record, kind)
    return [getattr(record, name) for name in names.split()]


def read_lease(lease):
    read(lease, plugins.Lease, "id kind name project user duration submitted start deadline bid preemptible image")
    return lease.resources["cpu"] * lease.work_left


def read_rooms(rooms):
    return sum(room.hosts * room.free["cpu"] for room in rooms)


def read_site(site):
    for project in site.projects().values():
        read(project, plugins.Project, "weight parent held use")
    return site.now, read_rooms(site.free()) / site.capacity["cpu"]


class Admission:
    def __init__(self, most_vms):
        self.most_vms = most_vms

    def refusal(self, lease, site):
        read_lease(lease)
        read_site(site)
        note("admission")
        return "Too wide." if lease.vms > self.most_vms else None


class QueueOrder:
    depth = 10

    def order(self, leases, site):
        read_site(site)
        ordered = sorted(leases, key=read_lease)
        note("queue_order")
        return ordered


class HostSelection:
    def order(self, hosts, lease):
        read_lease(lease)
        for host in hosts:
            read(host, plugins.Host, "name capacity free room preemptible_leases steady_for holds_input labels")
        note("host_selection")
        return reversed(hosts)


class VictimSelection:
    def order(self, victims, lease):
        read_lease(lease)
        ordered = sorted(victims, key=lambda victim: (victim.loss / victim.relief, read_lease(victim.lease)))
        note("victim_selection")
        return ordered


class Prediction:
    def predict(self, lease):
        read_lease(lease)
        note("prediction")
        return lease.duration

    def observe(self, lease, runtime, state):
        read_lease(lease)
        note("runtime")


class Pricing:
    lost_work = True

    def __init__(self):
        self.state = {"sold": 0}

    def price(self, quote):
        read_lease(quote.lease)
        for victim in quote.victims:
            read(victim, plugins.Preempted, "lease paused_hours lost_hours")
        price = quote.rate * (quote.hours + quote.surcharge_hours + quote.lost_hours)
        note("pricing")
        return price

    def observe(self, quote, price, accepted):
        self.state["sold"] += accepted
        note("observe")


class Ranking:
    packs = True

    def order(self, bids, market):
        read(market, plugins.Market, "now window")
        read_rooms(market.free())
        for past in market.recent:
            read(past, plugins.PastBid, "amount use")
        for bid in bids:
            read_lease(bid.lease)
            read(bid, plugins.Bid, "seconds share latest_start deadline")
        note("ranking")
        return sorted(bids, key=lambda bid: -bid.amount)
