"""Adding posting lists to bitsets. Frequent terms have cached bitsets, which are faster to add than their postings.

A bitset has one bit for each local doc id, in blocks of 64.
"""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function, kernel
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.store.container import ContainerFile
from ir_engine.store.postings import seek_doc_id
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, U16, U64
from ir_engine.util.cache import cached_on_owner

# The columns of a segment's row in the table of frequent terms. The last two are addresses.
_MIN_DOC_FREQ, _TERM_COUNT, _POSTING_STARTS, _BITSETS = range(4)
_FREQUENT_TERM_RATIO = 64  # A term is frequent if it is in 1 of this many documents, and in at least this many.


@inline_function
def get_bit_mask(local_doc_id: int) -> Any:
    """Return the bit of a document within its block."""
    return np.uint64(1) << np.uint64(local_doc_id & 63)


@inline_function
def count_blocks(doc_count: int) -> int:
    return (doc_count + 63) >> 6


@internal_function
def add_postings(postings: Any, start: int, stop: int, bitset: Any) -> None:
    """Add `postings[start:stop]` to `bitset`."""
    # Alternate between the two ends, because consecutive writes to one block cannot overlap in the CPU.
    for index in range((stop - start + 1) >> 1):
        front, back = to_int64(postings[start + index]), to_int64(postings[stop - 1 - index])
        bitset[front >> 6] |= get_bit_mask(front)
        bitset[back >> 6] |= get_bit_mask(back)


@kernel
def _fill_bitsets(postings: U16, starts: I64, stops: I64, bitsets: U64) -> None:
    for index in range(len(starts)):
        add_postings(postings, starts[index], stops[index], bitsets[index])


@cached_on_owner
def _build_frequent_term_bitsets(container: ContainerFile, doc_count: int) -> tuple[int, I64, U64]:
    """Return the minimum doc freq of a frequent term, where each one's postings start, and each one's bitset."""
    offsets, min_doc_freq = container["term_starts"], max(_FREQUENT_TERM_RATIO, doc_count // _FREQUENT_TERM_RATIO)
    term_ids = np.flatnonzero(np.diff(offsets) >= min_doc_freq)
    starts, bitsets = offsets[term_ids].astype(np.int64), np.zeros((len(term_ids), count_blocks(doc_count)), np.uint64)
    _fill_bitsets(container["places"], starts, offsets[term_ids + 1].astype(np.int64), bitsets)
    return min_doc_freq, starts, bitsets


@cached_on_owner
def get_frequent_term_table(reader: IndexReader) -> I64:
    """Return one row for each segment, for `add_term`."""
    table = np.empty((len(reader.segments), 4), np.int64)
    for row, segment in zip(table, reader.segments, strict=True):
        min_doc_freq, starts, bitsets = _build_frequent_term_bitsets(segment.container, len(segment))
        row[:] = min_doc_freq, len(starts), starts.ctypes.data, bitsets.ctypes.data
    return table


@inline_function
def add_term(frequent_terms: I64, postings: Any, start: int, stop: int, bitset: Any, block_count: int) -> int:
    """Add the term with `postings[start:stop]` to `bitset`, and return the cost in steps."""
    if stop - start >= frequent_terms[_MIN_DOC_FREQ]:
        posting_starts = as_pointer(frequent_terms[_POSTING_STARTS], np.int64)
        index = seek_doc_id(posting_starts, 0, frequent_terms[_TERM_COUNT], start)
        cached_bitset = as_pointer(frequent_terms[_BITSETS] + 8 * block_count * index, np.uint64)
        for block in range(block_count):
            bitset[block] |= cached_bitset[block]
        return block_count
    add_postings(postings, start, stop, bitset)
    return stop - start
