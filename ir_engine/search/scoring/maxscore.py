"""The exact top k by BM25, with term-at-a-time MaxScore (Turtle and Flood, 1995).

In each segment, terms run by descending upper bound and add their scores to one accumulator for each document.

- `min_competitive_score` is a lower bound on the final k-th best score.
- `remaining_max_score` is the most that the terms not yet scored can add to a document.
- A term is *essential* while `remaining_max_score >= min_competitive_score`: a document that no earlier term has
  scored can still reach the top k, so all of the term's postings are scored.
- The later terms are *non-essential*. They add no candidates, and are looked up only for the existing ones.

Scores are summed as integers, so they depend neither on the order of the terms nor on the segment boundaries.
"""

import math
from typing import NamedTuple

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function, kernel
from ir_engine.jit.intrinsics import popcount, prefetch, to_int64
from ir_engine.search.scoring.accumulators import (
    THREAD_STATE,
    Accumulators,
    add_essential_term,
    add_non_essential_term,
    find_kth_score,
    open_accumulators,
    prune_candidates,
    score_postings,
    seed_candidates,
)
from ir_engine.search.scoring.bm25 import (
    DOC_FREQ,
    FIRST_TERM_ID,
    IS_OPTIONAL,
    K1,
    MAX_SCORE,
    NO_BOOSTS,
    SCORING_ORDER,
    B,
    Bm25,
    look_up_terms,
    open_postings,
)
from ir_engine.search.scoring.top_k import offer_document, sort_heap
from ir_engine.store.address_table import DOC_COUNT
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F64, I32, I64, U64, compute_offsets

_TOTAL_INTEGER_WEIGHT = float(1 << 30)  # The term weights are scaled to this sum, so that a score fits in an int32.
_SMALL_MATCH_SET = 32
# A new `min_competitive_score` pays only before a term with this many postings for each of k.
_MIN_POSTINGS_PER_HIT = 4
_PREFETCH_POSTINGS, _POSTINGS_PER_CACHE_LINE = 640, 32


class Bm25Query(NamedTuple):
    """A query whose terms have been looked up.

    Attributes:
        terms: The term table of `bm25.look_up_terms`.
        weights: The weight of each term.
        bm25: The parameters of the formula.
        filter_bitset: The documents that may be hits. With no rows, it allows all.
        has_match_set: Whether every document of `filter_bitset` is a match, even one that has none of the terms.
            Such documents start from a base score of 1, because an accumulator of 0 means "not a candidate".
    """

    terms: I64
    weights: F64
    bm25: Bm25
    filter_bitset: U64
    has_match_set: bool


@inline_function
def _order_terms(terms: I64, weights: F64, scale: float) -> None:
    """Fill the MAX_SCORE and SCORING_ORDER columns. An insertion sort puts high bounds first, optional terms last."""
    for term, weight in enumerate(weights):
        terms[term, MAX_SCORE] = to_int64(np.float32(weight * scale)) + 1 if weight > 0 else 0
        rank = term
        while rank and _get_sort_key(terms, terms[rank - 1, SCORING_ORDER]) > _get_sort_key(terms, term):
            terms[rank, SCORING_ORDER] = terms[rank - 1, SCORING_ORDER]
            rank -= 1
        terms[rank, SCORING_ORDER] = term


@inline_function
def _get_sort_key(terms: I64, term: int) -> tuple[int, int]:
    return terms[term, IS_OPTIONAL], -terms[term, MAX_SCORE]


@inline_function
def _choose_first_segment(addresses: I64, query: Bm25Query) -> int:
    """Return the segment where the query's terms are densest. Starting there raises `min_competitive_score` early."""
    best_segment, best_density = 0, 0.0
    for segment in range(len(addresses)):
        density = 0.0
        for term, weight in enumerate(query.weights):
            posting_count = open_postings(addresses, segment, query.terms, term).size
            density += weight * math.sqrt(posting_count / (query.terms[term, DOC_FREQ] + 1))
        if density > best_density:
            best_segment, best_density = segment, density
    return best_segment


@inline_function
def _prefetch_postings(addresses: I64, segment: int, query: Bm25Query) -> None:
    """Prefetch the start of each term's postings. Most are too short for the hardware prefetcher."""
    for term in range(len(query.weights)):
        postings = open_postings(addresses, segment, query.terms, term)
        end = min(postings.size + _POSTINGS_PER_CACHE_LINE - 1, _PREFETCH_POSTINGS)
        for index in range(0, end, _POSTINGS_PER_CACHE_LINE):
            prefetch(postings.local_doc_ids, index)
            prefetch(postings.freq_bytes, index)


@inline_function
def _get_min_competitive_score(top_scores: F64, hit_count: int) -> int:
    return to_int64(top_scores[0]) if hit_count == len(top_scores) else 0


@inline_function
def _compute_max_score(segment: int, query: Bm25Query) -> int:
    """Return the upper bound on the score of a document in `segment`: the base score, and each term that it has."""
    max_score = to_int64(query.has_match_set)
    for term in range(len(query.weights)):
        max_score += query.terms[term, MAX_SCORE] * (query.terms[term, FIRST_TERM_ID + segment] >= 0)
    return max_score


@inline_function
def _should_seed(query: Bm25Query, match_count: int, min_competitive_score: int) -> bool:
    """Return whether to make every document of the match set a candidate before any term is scored.

    That is necessary if a match can be a hit by its base score alone or by an optional term, and cheap for a small set.
    """
    return (
        min_competitive_score <= 1
        or query.terms[query.terms[len(query.weights) - 1, SCORING_ORDER], IS_OPTIONAL] != 0
        or match_count < _SMALL_MATCH_SET
    )


@inline_function
def _score_terms(
    addresses: I64,
    segment: int,
    query: Bm25Query,
    accumulators: Accumulators,
    candidate_count: int,
    top_scores: F64,
    hit_count: int,
) -> tuple[int, int]:
    """The MaxScore loop. Return the final candidate count and `min_competitive_score`."""
    terms, k, base_score = query.terms, len(top_scores), to_int64(query.has_match_set)
    is_seeded = candidate_count > 0  # Then every match is a candidate already, and no term is essential.
    min_competitive_score = _get_min_competitive_score(top_scores, hit_count)
    remaining_max_score = _compute_max_score(segment, query)
    for term in terms[: len(query.weights), SCORING_ORDER]:
        postings, max_score = open_postings(addresses, segment, terms, term), terms[term, MAX_SCORE]
        if not (postings.size and max_score):
            continue
        weight = np.float32(max_score - 1)  # `score_posting` adds 1.
        # A pass over the candidates, to raise the bound or to prune, pays only if they are fewer than the postings.
        should_prune = 0 < candidate_count < postings.size
        if should_prune and candidate_count + hit_count >= k and postings.size > _MIN_POSTINGS_PER_HIT * k:
            kth_score = find_kth_score(top_scores, hit_count, accumulators, candidate_count)
            min_competitive_score = max(min_competitive_score, kth_score)
        if is_seeded or terms[term, IS_OPTIONAL] or remaining_max_score < min_competitive_score:
            if should_prune:
                min_partial_score = min_competitive_score - remaining_max_score
                candidate_count = prune_candidates(min_partial_score, accumulators, candidate_count)
            add_non_essential_term(addresses, postings, query.bm25, weight, accumulators, candidate_count)
        else:
            score_postings(addresses, postings, query.bm25, weight, query.filter_bitset, accumulators.buffer)
            min_term_score = max(1, min_competitive_score - (remaining_max_score - max_score) - base_score)
            candidate_count = add_essential_term(postings, min_term_score, base_score, accumulators, candidate_count)
        remaining_max_score -= max_score
    return candidate_count, min_competitive_score


@internal_function
def _rank_segment(
    addresses: I64,
    segment: int,
    query: Bm25Query,
    accumulators: Accumulators,
    scores: F64,
    doc_ids: I64,
    hit_count: int,
) -> int:
    """Add a segment's best documents to the heap in `scores` and `doc_ids`. Return the new hit count."""
    min_competitive_score, candidate_count = _get_min_competitive_score(scores, hit_count), 0
    if _compute_max_score(segment, query) < min_competitive_score:
        return hit_count

    if query.has_match_set:
        bitset, match_count = query.filter_bitset[segment, : (addresses[segment, DOC_COUNT] + 63) >> 6], 0
        for bits in bitset:
            match_count += popcount(bits)
        if not match_count:
            return hit_count
        if _should_seed(query, match_count, min_competitive_score):
            candidate_count = seed_candidates(bitset, accumulators)

    candidate_count, min_competitive_score = _score_terms(
        addresses, segment, query, accumulators, candidate_count, scores, hit_count
    )

    # Offer the candidates to the heap, and zero their accumulators for the next segment.
    for candidate in range(candidate_count):
        local_doc_id = accumulators.candidate_ids[candidate]
        if accumulators.scores[local_doc_id] >= min_competitive_score:
            score, doc_id = np.float64(accumulators.scores[local_doc_id]), make_doc_id(segment, local_doc_id)
            hit_count = offer_document(addresses, scores, doc_ids, hit_count, score, doc_id)
            min_competitive_score = max(min_competitive_score, _get_min_competitive_score(scores, hit_count))
        accumulators.scores[local_doc_id] = 0
    return hit_count


@internal_function
def collect_top_k(addresses: I64, query: Bm25Query, scratch: I32, scores: F64, doc_ids: I64) -> int:
    """Fill `scores` and `doc_ids` with the best `len(scores)` hits, best first. Return the hit count."""
    total_weight = query.weights.sum()
    scale = _TOTAL_INTEGER_WEIGHT / total_weight if total_weight else 1.0
    _order_terms(query.terms, query.weights, scale)
    accumulators, segment_count = open_accumulators(scratch), len(addresses)
    first_segment, hit_count = _choose_first_segment(addresses, query), 0
    for step in range(segment_count):
        # Prefetch one segment ahead. The first step prefetches its own segment too.
        for prefetch_step in range(step + (step > 0), min(step + 2, segment_count)):
            _prefetch_postings(addresses, (first_segment + prefetch_step) % segment_count, query)
        segment = (first_segment + step) % segment_count
        hit_count = _rank_segment(addresses, segment, query, accumulators, scores, doc_ids, hit_count)
    sort_heap(addresses, scores, doc_ids, hit_count)
    for hit in range(hit_count):  # From integers back to BM25 scores, without the base score.
        scores[hit] = (scores[hit] - query.has_match_set) * (query.bm25.k1 + 1) / scale
    return hit_count


@kernel
def _rank_query(
    addresses: I64,
    doc_count: int,
    average_doc_length: float,
    term_hashes: U64,
    boosts: F64,
    filter_bitset: U64,
    has_match_set: bool,
    scratch: I32,
    scores: F64,
    doc_ids: I64,
) -> int:
    """The entry point of a keyword query. Its arguments are flat because numba dispatches tuples more slowly."""
    terms, weights = np.empty((len(term_hashes), FIRST_TERM_ID + len(addresses)), np.int64), np.empty(len(term_hashes))
    term_count = look_up_terms(addresses, doc_count, term_hashes, boosts, terms, weights)
    query = Bm25Query(terms, weights[:term_count], Bm25(K1, B, average_doc_length, 0.0), filter_bitset, has_match_set)
    return collect_top_k(addresses, query, scratch, scores, doc_ids)


@kernel
def _rank_queries(
    collection: tuple[I64, int, float],
    term_hashes: U64,
    offsets: I64,
    options: tuple[F64, U64, bool],
    scratch: I32,
    outputs: tuple[F64, I64, I64],
) -> None:
    """Call `_rank_query` on each query's run of `term_hashes`. Each of `outputs` has one row for each query."""
    addresses, doc_count, average_doc_length = collection
    boosts, filter_bitset, has_match_set = options
    scores, doc_ids, hit_counts = outputs
    for query in range(len(hit_counts)):
        hit_counts[query] = _rank_query(
            addresses,
            doc_count,
            average_doc_length,
            term_hashes[offsets[query] : offsets[query + 1]],
            boosts,
            filter_bitset,
            has_match_set,
            scratch,
            scores[query],
            doc_ids[query],
        )


def rank_by_bm25(
    reader: IndexReader, term_hashes: U64, boosts: F64 | None, match_set: U64 | None, k: int
) -> tuple[I64, F64]:
    """Return the doc ids and BM25 scores of the best `k` documents of `match_set`, or of all that have a term."""
    scores, doc_ids = np.empty(k), np.empty(k, np.int64)
    hit_count = _rank_query(
        reader.keyword_addresses,
        reader.doc_count,
        reader.average_doc_length,
        term_hashes,
        NO_BOOSTS if boosts is None else boosts,
        reader.default_filter if match_set is None else match_set,
        match_set is not None,
        THREAD_STATE.scratch,
        scores,
        doc_ids,
    )
    return doc_ids[:hit_count], scores[:hit_count]


def rank_many_by_bm25(reader: IndexReader, queries: list[U64], k: int) -> list[tuple[I64, F64]]:
    """`rank_by_bm25` for the term hashes of many plain queries, in one call that releases the GIL."""
    scores, doc_ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    hit_counts = np.empty(len(queries), np.int64)
    _rank_queries(
        (reader.keyword_addresses, reader.doc_count, reader.average_doc_length),
        np.concatenate([np.empty(0, np.uint64), *queries]),
        compute_offsets(list(map(len, queries))),
        (NO_BOOSTS, reader.default_filter, False),
        THREAD_STATE.scratch,
        (scores, doc_ids, hit_counts),
    )
    return [(doc_ids[query, :count], scores[query, :count]) for query, count in enumerate(hit_counts.tolist())]
