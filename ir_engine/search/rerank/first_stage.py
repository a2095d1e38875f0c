"""The first stage of hybrid ranking: the best documents by BM25, by their best passage, and by a defined name."""

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function, kernel
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.rerank.parameters import RankingParameters
from ir_engine.search.rerank.query_terms import (
    DOCUMENT_WEIGHT,
    UNIT_WEIGHT,
    Collection,
    QueryTerms,
    get_collection,
    get_split_ratio,
    make_bm25,
)
from ir_engine.search.scoring import bm25, units
from ir_engine.search.scoring.accumulators import THREAD_STATE
from ir_engine.search.scoring.maxscore import Bm25Query, collect_top_k
from ir_engine.search.scoring.query_vector import is_content_term
from ir_engine.store import address_table
from ir_engine.store.doc_ids import make_doc_id, passes_filter
from ir_engine.store.external_ids import external_id_precedes
from ir_engine.store.unit_postings import UNIT_SHIFT
from ir_engine.util.arrays import F64, I32, I64, U64

PASSAGE_POOL_SIZE, NAME_POOL_SIZE = 12, 8

_COMPETITIVE_RANK = 5  # Among mostly short documents, a passage must score about as well as the match at this rank.
_MIN_NAME_STRENGTH = 0.2
_MAX_NONESSENTIAL_TERMS = 32
_NONESSENTIAL_RATIO = 0.6  # With a higher bound, most passages would need a look-up of the other terms.


@inline_function
def _offer_unit(addresses: I64, scores: F64, doc_ids: I64, score: float, doc_id: int) -> None:
    """Insert a document into a list that is sorted by the score of each one's best unit. Unused entries have id -1."""
    index = 0
    while index < len(scores) - 1 and doc_ids[index] != doc_id:
        index += 1
    if score <= scores[index] and not (
        score == scores[index] and doc_ids[index] >= 0 and external_id_precedes(addresses, doc_id, doc_ids[index])
    ):
        return
    while index and (
        score > scores[index - 1]
        or (score == scores[index - 1] and external_id_precedes(addresses, doc_id, doc_ids[index - 1]))
    ):
        scores[index], doc_ids[index] = scores[index - 1], doc_ids[index - 1]
        index -= 1
    scores[index], doc_ids[index] = score, doc_id


@inline_function
def _select_essential_terms(query: Bm25Query, min_score: float, essential_weights: F64) -> float:
    """MaxScore: zero the lowest weights, which together cannot lift a passage to `min_score`. Return their sum."""
    for term in range(len(essential_weights)):
        essential_weights[term] = query.weights[term] * is_content_term(query.terms, query.weights, term)
    remaining_max_score = 0.0
    for _ in range(min(len(essential_weights), _MAX_NONESSENTIAL_TERMS)):
        lowest = -1
        for term, weight in enumerate(essential_weights):
            if weight > 0 and (lowest < 0 or weight < essential_weights[lowest]):
                lowest = term
        if lowest < 0 or remaining_max_score + essential_weights[lowest] >= _NONESSENTIAL_RATIO * min_score:
            break
        remaining_max_score += essential_weights[lowest]
        essential_weights[lowest] = 0
    return remaining_max_score


@inline_function
def _score_nonessential_terms(
    addresses: I64, segment: int, query: Bm25Query, essential_weights: F64, unit: int
) -> float:
    score, kind = 0.0, address_table.PASSAGE_OFFSETS
    for term, term_id in enumerate(query.terms[:, bm25.FIRST_TERM_ID + segment]):
        if not essential_weights[term] and is_content_term(query.terms, query.weights, term):
            postings, size = units.open_unit_postings(addresses, segment, kind, term_id, unit, unit + 1)
            if size:
                score += query.weights[term] * units.score_passage_posting(addresses, segment, query.bm25, postings[0])
    return score


@internal_function
def _collect_by_unit(
    addresses: I64, kind: int, query: Bm25Query, scratch: tuple[F64, F64], min_score: float, hits: tuple[F64, I64]
) -> None:
    """Fill `hits` with the documents whose best unit of this `kind` scores highest, and above `min_score`.

    `scratch` is a zero for each unit of a segment, and space for a weight for each term.
    """
    (accumulators, weights), (scores, doc_ids), is_name = scratch, hits, kind == address_table.NAME_OFFSETS
    for index in range(len(scores)):
        scores[index], doc_ids[index] = min_score, -1
    units.prefetch_unit_postings(addresses, kind, query.terms)
    for segment in range(len(addresses)):
        end = units.count_segment_units(addresses, segment, kind)
        if not end:
            continue
        remaining_max_score = 0.0
        if is_name:
            units.add_name_matches(addresses, segment, query.terms, query.weights, (0, end), accumulators)
        else:
            remaining_max_score = _select_essential_terms(query, scores[-1], weights)
            units.add_passage_scores(addresses, segment, query.terms, weights, query.bm25, (0, end), accumulators)
        local_doc_ids = as_pointer(addresses[segment, kind + address_table.UNIT_DOCS], np.uint16)
        for term, term_id in enumerate(query.terms[:, bm25.FIRST_TERM_ID + segment]):
            # A second pass over the postings reads and clears the accumulators.
            scored_term_id = term_id if is_name or weights[term] else -1
            postings, size = units.open_unit_postings(addresses, segment, kind, scored_term_id, 0, end)
            for index in range(size):
                unit = to_int64(postings[index] >> np.uint32(UNIT_SHIFT))
                score, accumulators[np.uint64(unit)] = accumulators[np.uint64(unit)], 0
                if is_name:
                    score = units.compute_name_strength(addresses, segment, unit, score)
                if score + remaining_max_score < scores[-1] or not score:
                    continue
                if remaining_max_score:
                    score += _score_nonessential_terms(addresses, segment, query, weights, unit)
                if score >= scores[-1] and passes_filter(query.filter_bitset, segment, to_int64(local_doc_ids[unit])):
                    _offer_unit(addresses, scores, doc_ids, score, make_doc_id(segment, to_int64(local_doc_ids[unit])))


@kernel
def _retrieve_matches(
    collection: Collection,
    parameters: RankingParameters,
    query: QueryTerms,
    match_filter: tuple[U64, bool],
    scratch: tuple[I32, F64],
    outputs: tuple[F64, I64, I64],
) -> tuple[int, int]:
    """The kernel of `run_first_stage`. Fill `outputs`, and return the hit count and the count of other documents."""
    addresses, (filter_bitset, has_match_set), (scores, doc_ids, other_ids) = (
        collection.addresses,
        match_filter,
        outputs,
    )
    formula = make_bm25(collection, parameters, query, DOCUMENT_WEIGHT)
    by_document = Bm25Query(query.terms, query.weights[DOCUMENT_WEIGHT], formula, filter_bitset, has_match_set)
    hit_count = collect_top_k(addresses, by_document, scratch[0], scores, doc_ids)
    if not (len(other_ids) and collection.max_unit_count):
        return hit_count, 0

    min_score = scores[_COMPETITIVE_RANK - 1] / (formula.k1 + 1) if hit_count >= _COMPETITIVE_RANK else 0.0
    min_score *= 1 - get_split_ratio(collection)
    formula = make_bm25(collection, parameters, query, UNIT_WEIGHT)
    by_unit = Bm25Query(query.terms, query.weights[UNIT_WEIGHT], formula, filter_bitset, has_match_set)
    unit_scores, other_count = np.empty(len(other_ids)), 0
    unit_scratch = scratch[1], np.empty(len(query.terms))
    for kind, start, end, threshold in (
        (address_table.PASSAGE_OFFSETS, 0, PASSAGE_POOL_SIZE, min_score),
        (address_table.NAME_OFFSETS, PASSAGE_POOL_SIZE, len(other_ids), _MIN_NAME_STRENGTH),
    ):
        _collect_by_unit(
            addresses, kind, by_unit, unit_scratch, threshold, (unit_scores[start:end], other_ids[start:end])
        )
    for doc_id in other_ids:
        other_ids[other_count] = doc_id
        other_count += doc_id >= 0
    return hit_count, other_count


def run_first_stage(
    query: PreparedQuery, terms: QueryTerms, k: int, parameters: RankingParameters, *, by_unit: bool = False
) -> tuple[I64, F64, I64]:
    """Return the doc ids and scores of the best `k` matches, and with `by_unit` the best by passage and by name."""
    reader, match_set = query.reader, query.clause_matches
    collection, scores, doc_ids = get_collection(reader), np.empty(k), np.empty(k, np.int64)
    other_ids = np.empty(by_unit * (PASSAGE_POOL_SIZE + NAME_POOL_SIZE), np.int64)
    hit_count, other_count = _retrieve_matches(
        collection,
        parameters,
        terms,
        (reader.default_filter if match_set is None else match_set, match_set is not None),
        (THREAD_STATE.scratch, THREAD_STATE.get_unit_scratch(collection.max_unit_count)[0]),
        (scores, doc_ids, other_ids),
    )
    return doc_ids[:hit_count], scores[:hit_count], other_ids[:other_count]
