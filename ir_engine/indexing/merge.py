"""A tiered merge policy. A merge reads the stored records of its segments and indexes them again."""

import math
from dataclasses import dataclass
from itertools import groupby

from ir_engine.document.batches import ReadResult, RecordBatch, decode_record
from ir_engine.indexing.ingest import MAX_SEGMENT_DOCUMENTS
from ir_engine.store.segment_reader import SegmentReader

# The merge factor: a tier merges at this many segments, so each document is rewritten a logarithmic number of times.
MERGE_FACTOR = 6
_FLOOR_SEGMENT_BYTES = 1 << 16  # Smaller segments count as this size.
_MAX_FILL_RATIO = 0.25  # A segment that reaches this ratio of a batch's bytes or of its capacity is in no tier.
_MAX_DELETED_RATIO = 0.25

NewIds = dict[str, dict[int, str]]  # External ids to assign, by segment file name and local doc id.


def _estimate_live_bytes(segment: SegmentReader) -> int:
    return int(segment.container.meta["record_bytes"] * segment.ref.live_count / len(segment))


@dataclass(frozen=True)
class MergeTask:
    """A `ReadTask` over the live documents of `segments`."""

    segments: list[SegmentReader]
    new_ids: NewIds

    @property
    def size(self) -> int:
        return sum(map(_estimate_live_bytes, self.segments))

    def read(self) -> ReadResult:
        batches = []
        for segment in self.segments:
            external_ids, live_doc_ids = segment.read_external_ids(), segment.live_doc_ids.tolist()
            for local_doc_id, external_id in self.new_ids.get(segment.ref.file.name, {}).items():
                external_ids[local_doc_id] = external_id
            stored = dict(zip(live_doc_ids, segment.read_records(live_doc_ids), strict=True))
            for provenance, group in groupby(live_doc_ids, segment.get_provenance):
                local_doc_ids = list(group)
                ids = [external_ids[local_doc_id] for local_doc_id in local_doc_ids]
                encoded = [stored[local_doc_id] for local_doc_id in local_doc_ids]
                rows = segment.rows[local_doc_ids].tolist()
                records, structures = list(map(decode_record, encoded)), segment.read_structures(local_doc_ids)
                batches.append(RecordBatch(provenance, ids, rows, records, encoded, structures))
        return ReadResult(batches)


def select_merge_segments(segments: list[SegmentReader], batch_bytes: int, *, force: bool) -> list[SegmentReader]:
    """Return the segments to merge. `force` selects every segment that has a deletion, and all tiers."""
    tiers: dict[int, list[SegmentReader]] = {}
    selected = []
    for segment in segments:
        size, live_count = _estimate_live_bytes(segment), segment.ref.live_count
        if live_count < len(segment) * (1 if force else 1 - _MAX_DELETED_RATIO):
            selected.append(segment)
        elif size < batch_bytes * _MAX_FILL_RATIO and live_count < MAX_SEGMENT_DOCUMENTS * _MAX_FILL_RATIO:
            tiers.setdefault(int(math.log(max(1, size / _FLOOR_SEGMENT_BYTES), MERGE_FACTOR)), []).append(segment)
    small = [segment for tier in tiers.values() if force or len(tier) >= MERGE_FACTOR for segment in tier]
    return selected + (small if len(small) > 1 else [])


def create_merge_tasks(segments: list[SegmentReader], batch_bytes: int, new_ids: NewIds) -> list[MergeTask]:
    """Group consecutive `segments` into tasks of at most `batch_bytes`, or of one segment."""
    tasks: list[MergeTask] = []
    for segment in segments:
        if not tasks or tasks[-1].size + _estimate_live_bytes(segment) > batch_bytes:
            tasks.append(MergeTask([], new_ids))
        tasks[-1].segments.append(segment)
    return tasks
