import pytest

from tests.support.scenarios import SteppedManager, simulate, states

HOUR = {"duration": 3600, "start": 1000, "vms": 4}
FAIR = {"policy": "fair", "rate": 0.5}


def test_the_fair_price_has_a_surcharge_for_each_victims_pauses():
    victim, lease = simulate([{"duration": 7200, "vms": 2}, HOUR | {"arrival": 1}], pricing=FAIR)
    surcharge = 64 / 3600 * 2 * 0.5
    assert (victim["price"], "surcharge" in victim) == (2, False)
    assert (lease["price"], lease["surcharge"]) == pytest.approx((2 + surcharge, surcharge), abs=1e-6)


def test_a_price_above_the_bid_rejects_the_lease_and_preempts_nobody():
    victim, lease = simulate([{"duration": 7200}, HOUR | {"arrival": 1, "bid": 2}], pricing=FAIR)
    assert (
        lease["reason"]
        == "Its price of 2.008889, of which 0.008889 is for preempting other leases, is above its bid of 2."
    )
    assert (lease["reservations"], "suspended" in states(victim)) == ([], False)


def test_a_deadline_lease_that_cannot_afford_to_preempt_waits():
    _, lease = simulate([{"duration": 2000}, HOUR | {"arrival": 1, "bid": 2, "deadline": 6000}], pricing=FAIR)
    assert (lease["start"], lease["price"]) == (2000, 2)


@pytest.mark.parametrize("policy", ["fair", "random", "maximum", "adaptive"])
def test_a_dry_run_quotes_the_price_that_is_then_charged_and_stored(policy):
    scheduler = SteppedManager(pricing={"policy": policy, "rate": 1})
    for _ in range(3):
        quotes = [scheduler.preview(duration=3600, bid=50)["price"] for _ in range(2)]
        scheduler.restart()
        lease = scheduler.submit(duration=3600, bid=50)
        scheduler.restart()
        assert quotes == [scheduler.view(lease["id"])["price"]] * 2


def test_random_prices_are_seeded_multiples_of_the_fair_one():
    def prices(seed):
        policy = {"use": "random", "options": {"least": 2, "most": 3, "seed": seed}}
        return [lease["price"] for lease in simulate([{"duration": 3600}] * 20, pricing={"policy": policy, "rate": 1})]

    assert prices(1) == prices(1) != prices(2)
    assert 2 <= min(prices(1)) < max(prices(1)) <= 3


def test_the_maximum_is_the_bid():
    leases = simulate([{"duration": 3600, "bid": 1 / 3}, {"duration": 3600}], pricing=FAIR | {"policy": "maximum"})
    assert [(lease["state"], lease["price"]) for lease in leases] == [("done", 1 / 3), ("done", 0.5)]


def test_the_adaptive_rate_closes_in_on_what_is_accepted_and_then_stays():
    leases = simulate([{"duration": 3600, "bid": 2}] * 6, pricing={"policy": "adaptive", "rate": 1})
    assert [lease["price"] for lease in leases] == [1, 1.5, 2.25, 1.875, 1.875, 1.875]


def test_statistics_count_what_was_earned_and_what_was_missed():
    scheduler = SteppedManager(pricing=FAIR)
    for bid, start in [(5, 1000), (7, 1000), (1, 9000)]:
        scheduler.submit(**HOUR | {"bid": bid, "start": start})
    scheduler.run_until(9000)
    scheduler.manager.take_changes()
    scheduler.restart()
    missed = {"undercharging": 3, "rejections": 7, "refusals": 1}
    assert scheduler.manager.view.statistics() == {"revenue": 2, "surcharge": 0, "welfare": 5, "missed_revenue": missed}


def test_refusals_do_not_talk_the_adaptive_rate_below_its_floor():
    requests = [{"duration": "1h", "bid": 0}] * 6 + [{"duration": "1h", "project": "other"}]
    assert simulate(requests, 1, pricing={"policy": "adaptive", "rate": 1})[-1]["price"] == 0.25


@pytest.mark.parametrize(("lost_work", "price", "surcharge"), [(False, 100, None), (True, 500, 400)])
def test_the_fair_price_covers_lost_work_if_it_is_told_to(lost_work, price, surcharge):
    pricing = {"policy": {"use": "fair", "options": {"lost_work": lost_work}}, "rate": 3600}
    requests = [{"vms": 2, "duration": 1000}, {"arrival": 10, "start": 200, "duration": 100}]
    _, lease = simulate(requests, 2, pricing=pricing, suspension="none")
    assert (lease["price"], lease.get("surcharge")) == (price, surcharge)


def test_a_pricing_policy_sees_each_victim_and_what_it_pays(monkeypatch):
    quotes = []
    monkeypatch.setattr("haizead.policies.pricing.Fair.price", lambda _, quote: quotes.append(quote) or 0)
    requests = [{"vms": vms, "duration": 1000} for vms in (1, 2)] + [
        {"arrival": 10, "start": 360, "vms": 3, "duration": 9}
    ]
    simulate(requests, 3, pricing={"policy": "fair"}, suspension="serial-only", suspend_time=18, resume_time=18)
    victims = sorted((each.lease.id, each.paused_hours, each.lost_hours) for each in quotes[-1].victims)
    assert (victims, quotes[-1].surcharge_hours, quotes[-1].lost_hours) == ([(1, 0.01, 0), (2, 0, 0.2)], 0.01, 0.2)
