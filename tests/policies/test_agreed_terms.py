"""What was agreed cannot be had for less afterwards."""

import pytest

from haizead.model.refusals import ChangeRefusedError
from haizead.scheduler.admission.updates import resized
from tests.support.scenarios import SteppedManager

POLICIES = ["free", "fair", "random", "maximum", "adaptive"]
BETTER_TERMS = {
    "no bid": lambda request: request._replace(bid=0),
    "a lower bid": lambda request: request._replace(bid=49),
    "a lower bid for less time": lambda request: request._replace(bid=49, duration=1800),
    "longer": lambda request: request._replace(duration=3601),
    "larger": lambda request: resized(request, 2),
    "later": lambda request: request._replace(start=1000),
}


def won(policy, is_waiting=False):
    """A winner that `is_waiting` has another's image ahead of its own on the link."""
    scheduler = SteppedManager(
        pricing={"policy": policy, "rate": 1}, queue_order="auction", images={"staging": "unicast"}
    )
    if is_waiting:
        scheduler.submit(duration=10, start="now", image={"id": "other", "size": 100})
    key = scheduler.submit(
        duration=3600, deadline=20_000, bid=50, **{"image": {"id": "web", "size": 100}} if is_waiting else {}
    )["id"]
    assert (scheduler.leases[key].outcome, scheduler.leases[key].state) == (
        "won",
        "scheduled" if is_waiting else "active",
    )
    return scheduler, scheduler.leases[key]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("change", BETTER_TERMS.values(), ids=BETTER_TERMS)
def test_a_winner_cannot_better_its_terms(policy, change):
    for is_waiting in (False, True):
        scheduler, lease = won(policy, is_waiting)
        before = scheduler.view(lease.id)
        with pytest.raises(ChangeRefusedError, match="won the auction"):
            scheduler.manager.control.amend(lease, change(lease.request))
        assert scheduler.view(lease.id) == before


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("is_waiting", [False, True])
def test_a_winner_that_takes_less_or_bids_more_pays_no_less(policy, is_waiting):
    scheduler, lease = won(policy, is_waiting)
    agreed = lease.bill.price
    for project in "abc":  # these talk an adaptive rate down
        scheduler.submit(duration=3600, bid=0, project=project)
    scheduler.manager.control.amend(lease, lease.request._replace(duration=1800))
    assert lease.bill.price == agreed
    scheduler.manager.control.amend(lease, lease.request._replace(bid=60))
    assert lease.bill.price == (60 if policy == "maximum" else agreed)


def test_a_bid_may_change_until_it_wins():
    scheduler = SteppedManager(pricing={"policy": "maximum"}, queue_order="auction")
    scheduler.run_until(1)
    scheduler.submit(duration=3600, deadline=20_000, bid=50)
    scheduler.manager.control.amend(scheduler.leases[1], scheduler.leases[1].request._replace(bid=3, duration=7200))
    scheduler.run_until(300)
    assert (scheduler.view(1)["state"], scheduler.view(1)["price"]) == ("active", 3)


@pytest.mark.parametrize("bid", [{}, {"bid": 50}])
def test_no_lease_that_has_started_can_bid_its_price_down(bid):
    scheduler = SteppedManager(pricing={"policy": "maximum", "rate": 1})
    price = scheduler.submit(duration=3600, **bid)["price"]
    with pytest.raises(ChangeRefusedError, match=f"agreed price of {price:g}"):
        scheduler.manager.control.amend(scheduler.leases[1], scheduler.leases[1].request._replace(bid=0))
