"""A series is booked whole, or not at all."""

import pytest

from tests.support.lab import Lab, ask, spans


def book(lab, starts, **fields):
    leases = lab.manager.submit_series(ask(start=starts[0], **fields), starts)
    lab.leases |= {lease.id: lease for lease in leases}
    lab.settle()
    return [lab.view(lease.id) for lease in leases]


def test_occurrences_that_move_each_others_transfers_are_all_booked():
    lab = Lab(3, images={"staging": "unicast"})
    book(lab, [145, 205, 265], duration=1000, image={"id": "class", "size": 1024})
    assert lab.submit(duration=5)["id"] == 4
    lab.run_until(2000)
    assert spans(map(lab.view, [1, 2, 3])) == [(145, 1145), (205, 1205), (265, 1265)]
    assert [lab.view(key)["state"] for key in (1, 2, 3)] == ["done"] * 3


def test_none_is_booked_if_the_link_has_no_time_for_one():
    lab = Lab(3, images={"staging": "unicast"})
    (rejected,) = book(lab, [145, 155, 165], duration=1000, image={"id": "class", "size": 1024})
    assert (rejected["id"], rejected["reason"][:30]) == (1, "Occurrence 2 of 3 does not fit")
    assert (lab.manager.leases, lab.manager.next_wakeup(), lab.manager.next_id) == ({}, None, 2)


@pytest.mark.parametrize(("bid", "next_price"), [(5, 1.5), (0.5, 0.5)])
def test_adaptive_pricing_learns_from_a_series_but_not_from_its_dry_run(bid, next_price):
    lab, starts = Lab(pricing={"policy": "adaptive", "rate": 1}), [100, 5000]
    lab.manager.submit_series(ask(start=100, duration=3600, bid=bid), starts, dry_run=True)
    assert lab.preview(duration=3600)["price"] == 1
    assert {lease["price"] for lease in book(lab, starts, duration=3600, bid=bid)} == {1}
    assert lab.preview(duration=3600)["price"] == next_price


def test_a_series_that_has_no_room_teaches_nothing():
    lab = Lab(1, pricing={"policy": "adaptive", "rate": 1})
    assert book(lab, [100, 200], duration=3600, bid=5)[0]["state"] == "rejected"
    assert lab.preview(duration=3600)["price"] == 1
