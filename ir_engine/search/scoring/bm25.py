"""Okapi BM25: the weight of a query term, and the score of a posting.

    score       = sum over the query's terms of weight * (k1 + 1) * term_freq / (term_freq + length_norm)
    weight      = boost * ln(1 + (doc_count - doc_freq + 0.5) / (doc_freq + 0.5))
    length_norm = k1 * (1 - b + b * doc_length / average_doc_length)

All statistics cover the live documents of the whole index, so a score does not depend on the document's segment.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.store import address_table
from ir_engine.store.postings import IN_TITLE_FLAG
from ir_engine.store.term_dictionary import find_term, prefetch_term
from ir_engine.util.arrays import F64, I64, U64

K1, B = 1.2, 0.75
OPTIONAL_TERM_WEIGHT = 0.1
NO_BOOSTS = np.empty(0)
IN_TITLE_SHIFT = IN_TITLE_FLAG.bit_length() - 1

# The columns of `terms`, an int64 table with one row for each distinct query term.
(
    TERM_HASH,
    DOC_FREQ,
    TOTAL_TERM_FREQ,
    IS_OPTIONAL,  # A stopword in a query that has content terms. It adds to the score of a match, but matches nothing.
    MAX_SCORE,  # Set by `maxscore`: the upper bound of the term's integer score.
    SCORING_ORDER,  # Set by `maxscore`: row i has the index of the term that is scored i-th.
    FIRST_TERM_ID,  # Column FIRST_TERM_ID + segment has the term's id in that segment, or -1.
) = range(7)


class Bm25(NamedTuple):
    """The parameters of the formula. `title_boost` is added to the frequency of a term that is in the title."""

    k1: float
    b: float
    average_doc_length: float
    title_boost: float


class Postings(NamedTuple):
    """One term's postings in one segment. The two pointers address its first posting, which is number `start`."""

    segment: int
    start: int
    size: int
    local_doc_ids: Any
    freq_bytes: Any


@inline_function
def open_postings(addresses: I64, segment: int, terms: I64, term: int) -> Postings:
    """Return the postings of row `term` of `terms`. They are empty if `segment` lacks the term."""
    offsets = as_pointer(addresses[segment, address_table.POSTING_OFFSETS], np.uint32)
    term_id = terms[term, FIRST_TERM_ID + segment]
    start, end = (to_int64(offsets[term_id]), to_int64(offsets[term_id + 1])) if term_id >= 0 else (0, 0)
    return Postings(
        segment,
        start,
        end - start,
        as_pointer(addresses[segment, address_table.POSTING_DOC_IDS] + 2 * start, np.uint16),
        as_pointer(addresses[segment, address_table.POSTING_TERM_FREQS] + start, np.uint8),
    )


@inline_function
def compute_idf(doc_count: int, doc_freq: float) -> float:
    return math.log(1 + (doc_count - doc_freq + 0.5) / (doc_freq + 0.5))


@inline_function
def compute_length_norm(bm25: Bm25, length: Any) -> float:
    return float(bm25.k1 * (1 - bm25.b) + bm25.k1 * bm25.b / bm25.average_doc_length * length)


@inline_function
def read_deleted_stats(addresses: I64, segment: int, term_id: int) -> tuple[int, int]:
    """Return a term's doc_freq and total_term_freq in the deleted documents of `segment`."""
    if not addresses[segment, address_table.DELETED_TERM_STATS]:
        return 0, 0
    stats = as_pointer(addresses[segment, address_table.DELETED_TERM_STATS], np.uint32)
    return to_int64(stats[2 * term_id]), to_int64(stats[2 * term_id + 1])


@inline_function
def score_posting(bm25: Bm25, weight: Any, term_freq: Any, freq_byte: Any, doc_length: Any) -> Any:
    """Return a posting's integer score, from 1 to `weight` + 1. The arithmetic is float32, so that it vectorizes."""
    boosted_freq = np.float32(term_freq) + np.float32(bm25.title_boost) * np.float32(
        np.int32(freq_byte >> IN_TITLE_SHIFT)
    )
    min_norm, norm_per_token = (
        np.float32(bm25.k1 * (1 - bm25.b)),
        np.float32(bm25.k1 * bm25.b / bm25.average_doc_length),
    )
    saturation = boosted_freq / (boosted_freq + min_norm + norm_per_token * np.float32(doc_length))
    return np.int32(weight * saturation) + np.int32(1)


@inline_function
def _add_segment_stats(addresses: I64, segment: int, terms: I64, term: int) -> None:
    """Find a term's id in `segment`, and add the segment's live statistics to the term's row."""
    term_id = terms[term, FIRST_TERM_ID + segment] = find_term(addresses, segment, np.uint64(terms[term, TERM_HASH]))
    if term_id >= 0:
        terms[term, DOC_FREQ] += open_postings(addresses, segment, terms, term).size
        terms[term, TOTAL_TERM_FREQ] += as_pointer(addresses[segment, address_table.TOTAL_TERM_FREQS], np.uint32)[
            term_id
        ]
        deleted_doc_freq, deleted_term_freq = read_deleted_stats(addresses, segment, term_id)
        terms[term, DOC_FREQ] -= deleted_doc_freq
        terms[term, TOTAL_TERM_FREQ] -= deleted_term_freq


@internal_function
def look_up_terms(addresses: I64, doc_count: int, term_hashes: U64, boosts: F64, terms: I64, weights: F64) -> int:
    """Fill one row of `terms` and one of `weights` for each distinct hash, in query order. Return the row count.

    `boosts` is parallel to `term_hashes`, or empty. The boosts of a repeated term add up.
    """
    term_count, has_content_term = 0, False
    for position, term_hash in enumerate(term_hashes):
        term = 0
        while term < term_count and terms[term, TERM_HASH] != to_int64(term_hash):
            term += 1
        if term == term_count:
            terms[term, TERM_HASH], terms[term, DOC_FREQ], terms[term, TOTAL_TERM_FREQ] = term_hash, 0, 0
            weights[term] = 0.0
            has_content_term |= not is_stopword(term_hash)
            term_count += 1
        weights[term] += boosts[position] if len(boosts) else 1.0
    for segment in range(len(addresses)):
        for term in range(term_count):
            prefetch_term(addresses, segment, np.uint64(terms[term, TERM_HASH]))
    for term in range(term_count):
        for segment in range(len(addresses)):
            _add_segment_stats(addresses, segment, terms, term)
        doc_freq = terms[term, DOC_FREQ]
        terms[term, IS_OPTIONAL] = has_content_term and is_stopword(terms[term, TERM_HASH])
        idf = compute_idf(doc_count, float(doc_freq)) if doc_freq else 0.0
        weights[term] *= idf * (OPTIONAL_TERM_WEIGHT if terms[term, IS_OPTIONAL] else 1.0)
    return term_count
