"""The parallel step of a write: each task's documents are written to new segments."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.dedup.hash_stream import hash_document_words
from ir_engine.document.batches import ReadTask, RecordBatch, Skipped, skip_records
from ir_engine.hashing.minhash import compute_signatures
from ir_engine.sources.encoding import describe_budget_excess
from ir_engine.store.doc_ids import SEGMENT_CAPACITY
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_writer import WrittenSegment, write_segment
from ir_engine.util import progress
from ir_engine.util.executor import Executor

MAX_SEGMENT_DOCUMENTS = SEGMENT_CAPACITY - 1
# A build's peak memory is at most about this much, plus this multiple of its largest document's size.
_BASE_MEMORY, _MEMORY_PER_DOCUMENT_BYTE = 400 << 20, 10
_BYTES_PER_DISTINCT_WORD = 20  # A distinct word takes as much memory as this much text.
_MAX_CONCURRENT_TASK_BYTES = 32 << 20  # A larger task exceeds one thread's memory budget, so it runs alone.


class IngestResult(NamedTuple):
    segments: list[WrittenSegment]
    skipped: list[Skipped]
    failed_keys: set[str]  # The files and directories that could not be read.
    unsupported_keys: set[str]  # Binary files, images, and entries of an archive as `FILE_KEY/entry`.
    encodings: dict[str, str]  # By file key, the guessed encoding of non-Unicode text.


def get_max_document_bytes(memory: int) -> int:
    """Return the size of the largest document that a build can index within `memory` bytes."""
    return (memory - _BASE_MEMORY) // _MEMORY_PER_DOCUMENT_BYTE


def _is_oversized(max_document_bytes: int, encoded: bytes) -> bool:
    """Return whether a record exceeds the limit. Distinct words are counted only if they can decide."""
    if not max_document_bytes // _BYTES_PER_DISTINCT_WORD < len(encoded) <= max_document_bytes:
        return len(encoded) > max_document_bytes
    hashes = hash_document_words([""], [encoded.decode()]).hashes
    hashes.sort()
    return len(encoded) + _BYTES_PER_DISTINCT_WORD * int((hashes[1:] != hashes[:-1]).sum()) > max_document_bytes


def _skip_oversized(batch: RecordBatch, max_document_bytes: int, skipped: list[Skipped]) -> RecordBatch:
    if max(map(len, batch.encoded_records), default=0) <= max_document_bytes // _BYTES_PER_DISTINCT_WORD:
        return batch
    cause = describe_budget_excess(max_document_bytes)
    return skip_records(batch, partial(_is_oversized, max_document_bytes), cause, skipped)


def _partition_batches(batches: list[RecordBatch]) -> Iterator[list[RecordBatch]]:
    """Split `batches` into the fewest groups of equal size that each fit in a segment."""
    offsets = list(accumulate((len(batch.rows) for batch in batches), initial=0))
    group_count = math.ceil(offsets[-1] / MAX_SEGMENT_DOCUMENTS)
    for group_index in range(group_count):
        group_size = math.ceil(offsets[-1] / group_count)
        start, stop = group_index * group_size, (group_index + 1) * group_size
        yield [
            batch.select(itemgetter(slice(max(0, start - low), stop - low)))
            for batch, (low, high) in zip(batches, pairwise(offsets), strict=True)
            if max(start, low) < min(stop, high)
        ]


def _ingest_task(
    directory: Path, analyzer: Analyzer, has_signatures: bool, max_document_bytes: int | None, task: ReadTask
) -> tuple[IngestResult, int]:
    """Return the result of `task` and its size in bytes."""
    result = task.read()
    if max_document_bytes:
        result.batches = [_skip_oversized(batch, max_document_bytes, result.skipped) for batch in result.batches]
    sign_documents = compute_signatures if has_signatures else None
    segments = [
        write_segment(directory, group, analyzer, sign_documents) for group in _partition_batches(result.batches)
    ]
    ingested = IngestResult(segments, result.skipped, set(result.unreadable), set(result.unsupported), result.encodings)
    return ingested, task.size


def ingest_tasks(
    reader: IndexReader,
    tasks: Iterable[ReadTask],
    executor: Executor,
    label: str,
    total_bytes: int | None,
    max_document_bytes: int | None = None,
) -> IngestResult:
    """Write uncommitted segments with the settings of `reader`. `label` and `total_bytes` are for progress reports."""
    total = IngestResult([], [], set(), set(), {})
    ingest = partial(
        _ingest_task, reader.directory, reader.analyzer, not reader.settings.keyword_only, max_document_bytes
    )
    with progress.track_step(label, total_bytes) as advance:
        for is_large, group in groupby(tasks, lambda task: task.size > _MAX_CONCURRENT_TASK_BYTES):
            # With `worker_count=0`, no task is submitted ahead of the running one.
            for result, task_bytes in (replace(executor, worker_count=0) if is_large else executor).map(ingest, group):
                total.segments.extend(result.segments)
                total.skipped.extend(result.skipped)
                total.failed_keys.update(result.failed_keys)
                total.unsupported_keys.update(result.unsupported_keys)
                total.encodings.update(result.encodings)
                advance(task_bytes)
    return total
