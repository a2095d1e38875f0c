"""Batched requests to worker processes."""

import os

import pytest

from ir_engine.sources import worker_batches
from ir_engine.sources.worker_batches import Request, map_in_subprocess


def parse_or_crash(data):
    if data == b"crash":
        os._exit(1)
    return int(data)


@pytest.mark.parametrize("max_seconds", [0, 60])  # With 0, each call returns a partial batch.
def test_a_failure_costs_only_its_request(monkeypatch, max_seconds):
    monkeypatch.setattr(worker_batches, "_MAX_BATCH_SECONDS", max_seconds)
    first, invalid, crash, last = (Request(parse_or_crash, data, "url: ") for data in (b"1", b"x", b"crash", b"2"))
    results = list(map_in_subprocess([first, None, invalid, "cause", crash, last]))
    assert [results[index] for index in (0, 1, 3, 5)] == [1, None, "cause", 2]
    assert results[2].startswith("url: it is damaged")
    assert results[4].startswith("url: its reader crashed")


def test_small_requests_share_a_call_and_a_large_one_does_not(monkeypatch):
    call_sizes = []

    def record_call(extract, data):
        call_sizes.append(len(data))
        return extract(data)

    monkeypatch.setattr(worker_batches, "run_in_subprocess", record_call)
    monkeypatch.setattr(worker_batches, "_MAX_BATCH_SECONDS", 60)
    sizes = [*range(50), 2 << 20, *range(50)]
    assert list(map_in_subprocess(Request(len, bytes(size)) for size in sizes)) == sizes
    assert len(call_sizes) == 3 and call_sizes[1] == 2 << 20
