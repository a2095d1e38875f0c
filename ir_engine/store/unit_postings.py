"""Postings of *units*, which are parts of documents. A segment has two kinds: passages, and defined names.

Units are numbered in document order. The name of each section starts with the kind's prefix:

    offsets      u32: document d has the units from [d] to [d + 1]
    docs         u16: the local doc id of each unit
    lengths      u16: its token count
    term_starts  u32: term t has the postings from [t] to [t + 1]
    postings     u32: `unit << UNIT_SHIFT | flags | term_freq`, ascending within a term
"""

import numpy as np

from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.store.doc_ids import get_local_doc_id, get_segment_index
from ir_engine.util.arrays import I32, I64, U32, Array, as_read_only, compute_offsets

PASSAGE_PREFIX, NAME_PREFIX = "passage_", "name_"
UNIT_SECTIONS = ("offsets", "docs", "lengths", "term_starts", "postings")

UNIT_SHIFT = 8
MAX_UNITS = 1 << (32 - UNIT_SHIFT)  # Of one kind in a segment.
IN_HEADING_FLAG = 128  # The term is in the passage's own heading.
IN_CONTEXT_FLAG = 64  # The term is in the document's title, or in the heading of an enclosing section.
TERM_FREQ_MASK = 63  # A higher frequency is clipped. A posting with only flags has 0.

# The columns of `ranges`. Each row adds the terms from RANGE_START to RANGE_END to a unit: as occurrences if
# RANGE_FLAG is 0, and otherwise by that flag.
RANGE_UNIT, RANGE_START, RANGE_END, RANGE_FLAG = range(4)


@inline_function
def get_unit_range(addresses: I64, kind: int, doc_id: int) -> tuple[int, int]:
    """Return the first and the end unit of a document. `kind` is the column PASSAGE_OFFSETS or NAME_OFFSETS."""
    address = addresses[get_segment_index(doc_id), kind]
    if not address:
        return 0, 0
    offsets = as_pointer(address, np.uint32)
    local_doc_id = to_int64(get_local_doc_id(doc_id))
    return to_int64(offsets[local_doc_id]), to_int64(offsets[local_doc_id + 1])


@inline_function
def count_units(addresses: I64, kind: int, doc_id: int) -> int:
    first, end = get_unit_range(addresses, kind, doc_id)
    return end - first


@kernel
def _invert_ranges(term_ids: I32, ranges: I64, last_units: I32, cursors: U32, postings: U32) -> None:
    """Advance each term's cursor once for each of its units, and fill `postings` unless it is empty."""
    for row in range(len(ranges)):
        unit, flag = ranges[row, RANGE_UNIT], ranges[row, RANGE_FLAG]
        for position in range(np.uint64(ranges[row, RANGE_START]), np.uint64(ranges[row, RANGE_END])):
            if term_ids[position] < 0:
                continue
            term_id = np.uint32(term_ids[position])
            cursors[term_id] += last_units[term_id] != unit
            last_units[term_id] = unit
            if len(postings):
                index = cursors[term_id] - np.uint32(1)
                is_counted = flag == 0 and postings[index] & TERM_FREQ_MASK < TERM_FREQ_MASK
                postings[index] = (postings[index] | unit << UNIT_SHIFT | flag) + is_counted


def build_unit_sections(
    term_ids: I32, ranges: I64, local_doc_ids: Array, lengths: Array, doc_count: int, term_count: int
) -> dict[str, Array]:
    """Return UNIT_SECTIONS without a prefix. `ranges` index `term_ids`, in which -1 is a token that gets no posting."""
    term_ids, ranges = as_read_only(term_ids), ranges[np.argsort(ranges[:, RANGE_UNIT], kind="stable")]
    unit_freqs = np.zeros(term_count, np.uint32)
    _invert_ranges(term_ids, ranges, np.full(term_count, -1, np.int32), unit_freqs, np.empty(0, np.uint32))
    term_starts = compute_offsets(unit_freqs).astype(np.uint32)
    postings = np.zeros(term_starts[-1], np.uint32)
    _invert_ranges(term_ids, ranges, np.full(term_count, -1, np.int32), term_starts.copy(), postings)
    return {
        "offsets": compute_offsets(np.bincount(local_doc_ids, minlength=doc_count)).astype(np.uint32),
        "docs": local_doc_ids.astype(np.uint16),
        "lengths": lengths.astype(np.uint16),
        "term_starts": term_starts,
        "postings": postings,
    }
