"""Term-at-a-time scoring of passages and defined names, from the postings of `store.unit_postings`.

The scores of units `first` to `end` of a segment are added to an array that starts at unit `first`.
"""

from typing import Any

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.jit.intrinsics import as_pointer, prefetch, to_int64
from ir_engine.search.scoring.bm25 import FIRST_TERM_ID, TERM_HASH, Bm25, compute_length_norm
from ir_engine.search.scoring.query_vector import is_content_term
from ir_engine.store import address_table
from ir_engine.store.postings import seek_doc_id
from ir_engine.store.unit_postings import IN_CONTEXT_FLAG, IN_HEADING_FLAG, TERM_FREQ_MASK, UNIT_SHIFT
from ir_engine.util.arrays import F64, I64

# A name's accumulator is this times its matched tokens, plus their query weight, which is at most 1.
_MATCHED_TOKEN = 2.0


@inline_function
def count_segment_units(addresses: I64, segment: int, kind: int) -> int:
    address = addresses[segment, kind + address_table.UNIT_OFFSETS]
    return to_int64(as_pointer(address, np.uint32)[addresses[segment, address_table.DOC_COUNT]]) if address else 0


@inline_function
def prefetch_unit_postings(addresses: I64, kind: int, terms: I64) -> None:
    """Prefetch the offsets of each term's postings in every segment, and then the first postings."""
    for is_offset in (True, False):
        for segment in range(len(addresses)):
            offsets = as_pointer(addresses[segment, kind + address_table.UNIT_TERM_STARTS], np.uint32)
            postings = as_pointer(addresses[segment, kind + address_table.UNIT_POSTINGS], np.uint32)
            for term in range(len(terms) if addresses[segment, kind] else 0):
                term_id = max(0, terms[term, FIRST_TERM_ID + segment])
                if is_offset:
                    prefetch(offsets, term_id)
                else:
                    prefetch(postings, to_int64(offsets[term_id]))


@inline_function
def open_unit_postings(addresses: I64, segment: int, kind: int, term_id: int, first: int, end: int) -> tuple[Any, int]:
    """Return a pointer to a term's postings for the units from `first` to `end`, and their count."""
    address = addresses[segment, kind + address_table.UNIT_POSTINGS]
    start = stop = 0
    if term_id >= 0:
        offsets = as_pointer(addresses[segment, kind + address_table.UNIT_TERM_STARTS], np.uint32)
        postings, start, stop = (
            as_pointer(address, np.uint32),
            to_int64(offsets[term_id]),
            to_int64(offsets[term_id + 1]),
        )
        if end - first != count_segment_units(addresses, segment, kind):
            start = seek_doc_id(postings, start, stop, first << UNIT_SHIFT)
            stop = seek_doc_id(postings, start, min(stop, start + end - first), end << UNIT_SHIFT)
    return as_pointer(address + 4 * start, np.uint32), stop - start


@inline_function
def decode_boosted_freq(posting: Any, title_boost: float) -> float:
    """Return a passage's term frequency. Its heading adds `title_boost`, and so does the title or an outer heading."""
    flag_count = int(posting & IN_HEADING_FLAG != 0) + int(posting & IN_CONTEXT_FLAG != 0)
    return float(posting & TERM_FREQ_MASK) + title_boost * flag_count


@inline_function
def score_passage_posting(addresses: I64, segment: int, bm25: Bm25, posting: Any) -> float:
    """Return the saturated term frequency, from 0 to 1."""
    length = as_pointer(addresses[segment, address_table.PASSAGE_LENGTHS], np.uint16)[posting >> np.uint32(UNIT_SHIFT)]
    term_freq = decode_boosted_freq(posting, bm25.title_boost)
    return term_freq / (term_freq + compute_length_norm(bm25, length))


@internal_function
def add_passage_scores(
    addresses: I64, segment: int, terms: I64, weights: F64, bm25: Bm25, units: tuple[int, int], scores: F64
) -> None:
    """Add each passage's BM25 score, without the factor k1 + 1."""
    kind, (first, end) = address_table.PASSAGE_OFFSETS, units
    for term, weight in enumerate(weights):
        term_id = terms[term, FIRST_TERM_ID + segment] if is_content_term(terms, weights, term) else -1
        postings, size = open_unit_postings(addresses, segment, kind, term_id, first, end)
        for index in range(size):
            column = np.uint64((to_int64(postings[index]) >> UNIT_SHIFT) - first)
            scores[column] += weight * score_passage_posting(addresses, segment, bm25, postings[index])


@internal_function
def add_name_matches(
    addresses: I64, segment: int, terms: I64, weights: F64, units: tuple[int, int], accumulators: F64
) -> None:
    """Fill the input of `compute_name_strength`. The `weights` of the content terms must add up to at most 1."""
    kind, (first, end) = address_table.NAME_OFFSETS, units
    for term, weight in enumerate(weights):
        postings, size = open_unit_postings(addresses, segment, kind, terms[term, FIRST_TERM_ID + segment], first, end)
        content_weight = 0.0 if is_stopword(terms[term, TERM_HASH]) else weight
        for index in range(size):
            name = to_int64(postings[index]) >> UNIT_SHIFT
            accumulators[np.uint64(name - first)] += (
                _MATCHED_TOKEN * (postings[index] & TERM_FREQ_MASK) + content_weight
            )


@inline_function
def compute_name_strength(addresses: I64, segment: int, name: int, accumulator: float) -> float:
    """Return the fraction of the query in a name, times the squared fraction of the name in the query."""
    matched_count = np.floor(accumulator / _MATCHED_TOKEN)
    length = as_pointer(addresses[segment, address_table.NAME_LENGTHS], np.uint16)[name]
    return float((accumulator - _MATCHED_TOKEN * matched_count) * (matched_count / max(length, 1)) ** 2)
