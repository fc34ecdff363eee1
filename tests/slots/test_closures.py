from functools import reduce
from operator import or_
from random import Random

from haizead.model.outage import Outage
from haizead.slots.closures import Closures


def test_the_closed_hosts_of_a_period_are_those_of_the_outages_that_meet_it():
    random = Random(0)
    for _ in range(500):
        periods = [sorted(random.sample(range(12), 2)) for _ in range(random.randint(1, 7))]
        (start, end), outages = periods.pop(), [Outage(random.randrange(16), *period) for period in periods]
        meeting = (each.hosts for each in outages if each.start < end and each.end > start)
        assert Closures(outages).within(start, end) == reduce(or_, meeting, 0)
