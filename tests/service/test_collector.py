"""Full garbage collections keep out of the way of starts."""

from types import SimpleNamespace

import pytest

from haizead.formats.values import iso_time
from haizead.service import collector


@pytest.mark.parametrize(("blocks", "expected"), [(120, []), (200, [4]), (400, [2])])
def test_a_collection_waits_for_a_start_unless_the_heap_has_grown_too_much(bench, monkeypatch, blocks, expected):
    heap, times = [100], []
    gc = SimpleNamespace(collect=lambda: times.append(bench.clock.seconds()), get_threshold=tuple)
    gc.set_threshold = lambda *_: None
    monkeypatch.setattr(collector, "gc", gc)
    monkeypatch.setattr(collector, "sys", SimpleNamespace(getallocatedblocks=lambda: heap[0]))
    collector.Collector(bench.engine).start()
    bench.call("lease.create", duration=600, start=iso_time(3))
    heap[0] = blocks
    bench.wait(10)
    assert times == expected
