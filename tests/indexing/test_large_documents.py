"""Scratch memory is bounded for long documents and for blank lines, with unchanged results."""

import math
import random
import tracemalloc

import numpy as np
import pytest
from file_fixtures import read_source, write_files
from indexing_helpers import KEYWORD_ONLY, encode_jsonl

from ir_engine import Index
from ir_engine.indexing.ingest import ingest_tasks
from ir_engine.sources.discovery import find_sources
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.terms import scan
from ir_engine.terms.candidates import find_candidates
from ir_engine.terms.extraction import get_connector_hashes
from ir_engine.util.executor import start_executor


@pytest.mark.parametrize("window_tokens", [1, 7, 100])
def test_window_size_does_not_change_phrase_counts(build, monkeypatch, window_tokens):
    parts = ["heat shield", "rate of climb", "orbit", "the", "of", "capsule."]
    reader = build([" ".join(random.Random(0).choices(parts, k=300)), "heat shield"], **KEYWORD_ONLY).reader
    segment, link_hashes = reader.segments[0], get_connector_hashes(reader.analyzer)
    with start_executor() as executor:
        expected = find_candidates(reader.segments, link_hashes, executor)
        monkeypatch.setattr(scan, "WINDOW_TOKENS", window_tokens)
        actual = find_candidates(reader.segments, link_hashes, executor)
    assert len(expected.hashes) >= 2
    assert all(np.array_equal(value, vars(actual)[name]) for name, value in vars(expected).items())
    occurrences, sample = (
        scan.find_occurrences(segment, link_hashes, scan.MATCH_ALL_FILTER),
        scan.sample_occurrences(segment, link_hashes, scan.MATCH_ALL_FILTER),
    )
    assert set(sample.hashes) == set(occurrences.hashes)
    assert set(zip(sample.hashes, sample.packed_positions, strict=True)) <= set(
        zip(occurrences.hashes, occurrences.packed_positions, strict=True)
    )


@pytest.mark.parametrize(
    ("name", "split"), [("a.txt", "line"), ("a.txt", "paragraph"), ("a.txt", "page"), ("a.csv", None)]
)
def test_blank_lines_take_no_memory_each(tmp_path, name, split):
    line_count = 500_000
    blank = "\f\n" if split == "page" else "\n"
    path = write_files(tmp_path, {name: "text\nkite\n" + blank * line_count + "heron\n"})
    read_source(write_files(tmp_path, {"imports.csv": "text\nkite\n"}))
    tracemalloc.start()
    try:
        last = read_source(path, split=split).documents[-1]
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert last.text.strip() == "heron"
    assert split == "page" or last.row == line_count + 3
    assert peak_bytes < 20 * line_count


def test_split_file_is_read_in_batches(tmp_path):
    path = write_files(tmp_path, {"a.md": "# Birds\n" + "red kite\n\n" * 200})
    assert len(list(create_tasks(find_sources(path), ReadOptions(split="line"), 500))) > 4
    assert read_source(path, 500, split="line") == read_source(path, split="line")
    assert read_source(path, split="line").ids[-1] == "a.md#p400"


def test_file_over_the_budget_limit_is_refused(tmp_path):
    write_files(tmp_path, {"large.txt": "kite " * 300_000, "small.txt": "heron"})
    result = read_source(tmp_path, name="s", max_document_bytes=1 << 20)
    assert (result.texts, result.unreadable) == (["heron"], ["s/large.txt"])
    assert "limit of 1 MB" in result.skipped[0] and "--memory" in result.skipped[0]


def test_record_over_the_budget_limit_is_skipped(build):
    reader = build(["kite"], **KEYWORD_ONLY).reader
    tasks = create_tasks(find_sources([{"text": "kite " * 100}, {"text": "heron"}]), ReadOptions(), 1 << 20)
    with start_executor() as executor:
        ingested = ingest_tasks(reader, tasks, executor, "Indexing", None, max_document_bytes=100)
    assert ([entry.row for entry in ingested.skipped], ingested.segments[0].ref.documents) == ([1], 1)


def test_larger_budget_admits_what_was_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr("ir_engine.indexing.ingest._MEMORY_PER_DOCUMENT_BYTE", 1 << 20)  # 624 bytes with 1 GB.
    text = "kite " * 200
    write_files(tmp_path / "s", {"a.txt": text, "b.jsonl": f'{{"text": "{text}"}}\n{{"text": "heron"}}\n'})
    index = Index.build(tmp_path / "index", tmp_path / "s", memory=1 << 30, **KEYWORD_ONLY)
    assert (len(index), len(index.skipped)) == (1, 2)
    index.update(tmp_path / "s", memory=3 << 30)
    assert (len(index), len(index.skipped)) == (3, 0)


def test_distinct_words_count_toward_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr("ir_engine.indexing.ingest._MEMORY_PER_DOCUMENT_BYTE", 1 << 20)  # 624 bytes with 1 GB.
    records = [{"text": "kite " * 100}, {"text": " ".join(f"k{suffix:03}" for suffix in range(100))}]
    index = Index.build(tmp_path / "index", records, memory=1 << 30, **KEYWORD_ONLY)
    assert [entry.row for entry in index.skipped] == [2]


@pytest.mark.parametrize("row_counts", [[0], [5], [1, 0, 5], [3, 9, 1, 4], [2] * 8])
def test_a_task_is_partitioned_into_the_fewest_segments_in_order(build, tmp_path, monkeypatch, row_counts):
    monkeypatch.setattr("ir_engine.indexing.ingest.MAX_SEGMENT_DOCUMENTS", 5)
    reader = build(["kite"], **KEYWORD_ONLY).reader
    files = {f"{index}.jsonl": encode_jsonl(*["kite"] * row_count) for index, row_count in enumerate(row_counts)}
    write_files(tmp_path / "s", files)
    tasks = create_tasks(find_sources(tmp_path / "s"), ReadOptions(), 1 << 20)
    with start_executor() as executor:
        refs = [segment.ref for segment in ingest_tasks(reader, tasks, executor, "Indexing", None).segments]
    ids = [external_id for ref in refs for external_id in SegmentReader(reader.directory, ref).read_external_ids()]
    assert ids == read_source(tmp_path / "s").ids
    assert len(refs) == math.ceil(sum(row_counts) / 5)
    assert all(0 < ref.documents <= 5 for ref in refs)
