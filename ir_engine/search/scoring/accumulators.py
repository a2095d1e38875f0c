"""The score accumulators of term-at-a-time retrieval, and the inner loops that update them.

A candidate is a document of the current segment with a nonzero partial score. The loops are branch-free where they
can be: they write an entry unconditionally, and then advance the count by a Boolean.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.jit.intrinsics import as_pointer, count_trailing_zeros, to_int64
from ir_engine.search.scoring.bm25 import Bm25, Postings, score_posting
from ir_engine.search.scoring.top_k import replace_root
from ir_engine.store.address_table import DOC_LENGTHS
from ir_engine.store.doc_ids import SEGMENT_CAPACITY, passes_filter
from ir_engine.store.postings import OVERFLOW_TERM_FREQ, decode_term_freq, seek_doc_id
from ir_engine.util.arrays import F64, I32, I64, U64

_SEEK_COST = 40  # One binary search takes as long as a scan of this many postings.


class Accumulators(NamedTuple):
    """Pointers into a thread's scratch array. Unlike arrays, they need no check for a negative index.

    Attributes:
        scores: int32. The partial score of each local doc id. All are zero between segments.
        buffer: int32. Temporary space for one value per posting.
        candidate_ids: uint16. The local doc ids of the candidates.
    """

    scores: Any
    buffer: Any
    candidate_ids: Any


class _ThreadState(threading.local):
    """The arrays that every query of a thread reuses: `scratch` for `Accumulators`, and the rest for hybrid ranking."""

    def __init__(self) -> None:
        self.scratch = np.zeros((len(Accumulators._fields), SEGMENT_CAPACITY), np.int32)
        self.slots = np.zeros((1 << 16, 2), np.uint16)  # See `rerank.features.Context`.
        self.centroid = np.zeros(1 << 16, np.float32)  # See `rerank.feedback`.
        self._unit_scratch = np.zeros(0), np.empty(0, np.int64)

    def get_unit_scratch(self, size: int) -> tuple[F64, I64]:
        """Return more than `size` scores, which the caller restores to zero, and as many ids."""
        if len(self._unit_scratch[0]) <= size:  # Untouched pages use no memory.
            self._unit_scratch = np.zeros(size + 1), np.empty(size + 1, np.int64)
        return self._unit_scratch


THREAD_STATE = _ThreadState()


@inline_function
def open_accumulators(scratch: I32) -> Accumulators:
    """Return the pointers to the rows of `THREAD_STATE.scratch`."""
    return Accumulators(
        as_pointer(to_int64(scratch[0].ctypes.data), np.int32),
        as_pointer(to_int64(scratch[1].ctypes.data), np.int32),
        as_pointer(to_int64(scratch[2].ctypes.data), np.uint16),
    )


@inline_function
def _score_posting_at(addresses: I64, postings: Postings, index: int, bm25: Bm25, weight: Any) -> Any:
    freq_byte, doc_lengths = postings.freq_bytes[index], as_pointer(addresses[postings.segment, DOC_LENGTHS], np.int32)
    term_freq = decode_term_freq(addresses, postings.segment, postings.start + index, freq_byte)
    return score_posting(bm25, weight, term_freq, freq_byte, doc_lengths[postings.local_doc_ids[index]])


@internal_function
def score_postings(
    addresses: I64, postings: Postings, bm25: Bm25, weight: Any, filter_bitset: U64, term_scores: Any
) -> None:
    """Write the score of every posting to `term_scores`, or 0 if its document is not in `filter_bitset`."""
    # The gather of lengths and the overflowed frequencies have separate loops, so that the second one vectorizes.
    doc_lengths, freq_bytes = as_pointer(addresses[postings.segment, DOC_LENGTHS], np.int32), postings.freq_bytes
    for index in range(postings.size):
        term_scores[index] = doc_lengths[postings.local_doc_ids[index]]
    max_term_freq = np.int32(0)
    for index in range(postings.size):
        term_freq = np.int32(freq_bytes[index] & OVERFLOW_TERM_FREQ)
        max_term_freq = max(max_term_freq, term_freq)
        term_scores[index] = score_posting(bm25, weight, term_freq, freq_bytes[index], term_scores[index])
    for index in range(postings.size if max_term_freq == OVERFLOW_TERM_FREQ else 0):
        if freq_bytes[index] & OVERFLOW_TERM_FREQ == OVERFLOW_TERM_FREQ:
            term_scores[index] = _score_posting_at(addresses, postings, index, bm25, weight)
    for index in range(postings.size if len(filter_bitset) else 0):
        term_scores[index] *= passes_filter(filter_bitset, postings.segment, to_int64(postings.local_doc_ids[index]))


@internal_function
def seed_candidates(bitset: U64, accumulators: Accumulators) -> int:
    """Make every document of a segment's `bitset` a candidate with a base score of 1. Return the candidate count."""
    candidate_count = 0
    for word_index, bits in enumerate(bitset):
        while bits:
            local_doc_id = accumulators.candidate_ids[candidate_count] = 64 * word_index + count_trailing_zeros(bits)
            accumulators.scores[local_doc_id] = 1
            candidate_count += 1
            bits &= bits - np.uint64(1)
    return candidate_count


@internal_function
def add_essential_term(
    postings: Postings, min_term_score: int, base_score: int, accumulators: Accumulators, candidate_count: int
) -> int:
    """Add the term scores in `accumulators.buffer` to the candidates. Return the new candidate count.

    Any other document becomes a candidate, starting from `base_score`, if its term score reaches `min_term_score`.
    """
    scores, term_scores, candidate_ids = accumulators
    for index in range(postings.size):
        local_doc_id, term_score = postings.local_doc_ids[index], term_scores[index]
        partial_score = scores[local_doc_id]
        is_new = (partial_score == 0) & (term_score >= min_term_score)
        scores[local_doc_id] = partial_score + term_score if partial_score else (base_score + term_score) * is_new
        candidate_ids[candidate_count] = local_doc_id
        candidate_count += is_new
    return candidate_count


@internal_function
def add_non_essential_term(
    addresses: I64, postings: Postings, bm25: Bm25, weight: Any, accumulators: Accumulators, candidate_count: int
) -> None:
    """Add a term's scores to the existing candidates only. Their postings are found by binary search or by a scan."""
    scores, found_indexes, candidate_ids = accumulators
    local_doc_ids, found_count = postings.local_doc_ids, 0
    if _SEEK_COST * candidate_count < postings.size:
        for candidate in range(candidate_count):
            index = min(
                seek_doc_id(local_doc_ids, 0, postings.size, to_int64(candidate_ids[candidate])), postings.size - 1
            )
            found_indexes[found_count] = index
            found_count += local_doc_ids[index] == candidate_ids[candidate]
    else:
        for index in range(postings.size):
            found_indexes[found_count] = index
            found_count += scores[local_doc_ids[index]] != 0
    for found in range(found_count):
        index = to_int64(found_indexes[found])
        scores[local_doc_ids[index]] += _score_posting_at(addresses, postings, index, bm25, weight)


@internal_function
def prune_candidates(min_score: int, accumulators: Accumulators, candidate_count: int) -> int:
    """Remove the candidates whose partial score is below `min_score`. Return the new candidate count."""
    kept_count = 0
    for candidate in range(candidate_count):
        local_doc_id = accumulators.candidate_ids[kept_count] = accumulators.candidate_ids[candidate]
        is_competitive = accumulators.scores[local_doc_id] >= min_score
        accumulators.scores[local_doc_id] *= is_competitive
        kept_count += is_competitive
    return kept_count


@internal_function
def find_kth_score(top_scores: F64, hit_count: int, accumulators: Accumulators, candidate_count: int) -> int:
    """Return the k-th best of the `hit_count` collected scores and the partial scores, where k is `len(top_scores)`.

    Partial scores only grow, so this is a lower bound on the final k-th score. k must not exceed SEGMENT_CAPACITY.
    """
    k, heap, is_full = len(top_scores), accumulators.buffer, hit_count == len(top_scores)
    # A full top k is copied, since it is already a min-heap. The scores of a partial one are inserted after the others.
    for index in range(k):
        heap[index] = top_scores[index] if is_full else 0
    for index in range(candidate_count + (0 if is_full else hit_count)):
        score: Any = (
            accumulators.scores[accumulators.candidate_ids[index]]
            if index < candidate_count
            else np.int32(top_scores[index - candidate_count])
        )
        if score > heap[0]:
            replace_root(None, heap, heap, k, score, score)  # No doc ids are needed, so the scores stand in for them.
    return to_int64(heap[0])
