"""The second stage of hybrid ranking: score each pooled document as a sum of signals, and sort the pool.

`values` is a [document, signal] matrix. A row's sum is the document's score.
"""

import math
from typing import NamedTuple

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function, vector_kernel
from ir_engine.search.rerank import features as feature
from ir_engine.search.rerank import feedback, signals
from ir_engine.search.rerank.embedding_matches import MIN_SIMILARITY
from ir_engine.search.rerank.features import Context, Features, compute_coverage, get_pooled_features
from ir_engine.search.rerank.parameters import RankingParameters
from ir_engine.search.rerank.passage_selection import SCRATCH_ROW_COUNT, select_passage
from ir_engine.search.rerank.query_terms import (
    DOCUMENT_WEIGHT,
    UNIT_WEIGHT,
    Collection,
    QueryTerms,
    make_bm25,
)
from ir_engine.search.rerank.token_features import MAX_TOKENS
from ir_engine.search.scoring.query_vector import compute_dot_product
from ir_engine.search.scoring.top_k import offer_document, sort_heap
from ir_engine.store.doc_ids import get_local_doc_id, get_segment_index, passes_filter
from ir_engine.util.arrays import F32, F64, I64, U16, U64, Bools

# A theme-only document is a hit only with this theme cosine to the query, and this term cosine to the best matches.
MIN_THEME_COSINE, _MIN_FEEDBACK_COSINE = 0.3, 0.1
DEMOTION_FACTOR = 0.999  # A hit that must rank below another gets at most this fraction of its score.
PAIR_TERM_COLUMN = signals.SIGNAL_COUNT - 1  # In a term's row of a report.

_FULL_COVERAGE = 1 - 1e-9
_SCORE_PRECISION = 2.0**-32  # Scores are rounded to this, so that copies tie whatever the order of summation.
_MIN_DIVISOR = 1e-300


class Candidates(NamedTuple):
    """The documents to rerank.

    Attributes:
        pool: Their doc ids.
        match_set: The bitset of keyword matches. With no rows, a match is any document that has a content term.
        literal_matches: [document, kind]. The strength, from 0 to 1, with which a pooled document has the query's
            identifier as a phrase, has its exact form, and has the query as its file name. No rows if none matches.
        similarities: See `embedding_matches.compute_similarities`.
    """

    pool: I64
    match_set: U64
    literal_matches: F64
    similarities: F64


class RankedPool(NamedTuple):
    """The hits of the pool, best first, and the doc ids of those that are not keyword matches."""

    doc_ids: I64
    scores: F64
    theme_only_ids: I64


@internal_function
def _extract_features(
    weights: F64, context: Context, candidates: Candidates, scratch: F64, pooled: Features, values: F64
) -> None:
    pool, passage_count = candidates.pool, 0
    feature.prefetch_documents(context.collection.addresses, pool, pooled.vector.shape[1])
    for document, doc_id in enumerate(pool):
        feature.extract_document_features(context, doc_id, get_pooled_features(pooled, document))
    feature.mark_query_slots(context, True)
    for document, doc_id in enumerate(pool):
        features = get_pooled_features(pooled, document)
        if compute_coverage(context.query, features, feature.IS_IN_TITLE):
            feature.extract_title_ratio(context, doc_id, features)
        similarities = candidates.similarities[passage_count:]
        passage_count += select_passage(weights, context, (doc_id, similarities), scratch, features, values)
    feature.mark_query_slots(context, False)


@internal_function
def _set_base_signals(weights: F64, context: Context, literal_matches: F64, pooled: Features, values: F64) -> None:
    """Set all signals but those of feedback."""
    max_term_total = _MIN_DIVISOR
    for document in range(len(values)):
        for term in range(len(context.query.terms)):
            signals.add_term_signals(weights, context, get_pooled_features(pooled, document), term, values[document])
        max_term_total = max(max_term_total, values[document].sum())
    for document in range(len(values)):
        for signal in range(signals.TERM_SIGNAL_COUNT):
            values[document, signal] /= max_term_total
        signals.set_passage_signals(weights, context, get_pooled_features(pooled, document), values[document])
        signals.set_document_signals(weights, context, get_pooled_features(pooled, document), values[document])
        if len(literal_matches):
            signals.set_literal_signals(weights, literal_matches[document], values[document])


@inline_function
def _find_matches(query: QueryTerms, candidates: Candidates, pooled: Features, coverages: F64, is_match: Bools) -> None:
    for document, doc_id in enumerate(candidates.pool):
        coverages[document] = compute_coverage(query, get_pooled_features(pooled, document), feature.DOC_TERM_FREQ)
        is_match[document] = (
            passes_filter(candidates.match_set, get_segment_index(doc_id), get_local_doc_id(doc_id))
            if len(candidates.match_set)
            else coverages[document] > 0
        )


@inline_function
def _demote_theme_only(is_match: Bools, coverages: F64, values: F64) -> None:
    """Scale down the theme-only documents, so that none outranks a match that has every content term."""
    max_allowed_score, max_theme_only_score = math.inf, 0.0
    for document in range(len(values)):
        if not is_match[document]:
            max_theme_only_score = max(max_theme_only_score, values[document].sum())
        elif coverages[document] > _FULL_COVERAGE:
            max_allowed_score = min(max_allowed_score, DEMOTION_FACTOR * values[document].sum())
    for document in range(len(values)):
        if max_theme_only_score > max_allowed_score and not is_match[document]:
            for signal in range(signals.SIGNAL_COUNT):
                values[document, signal] *= max_allowed_score / max_theme_only_score


@inline_function
def _write_report(weights: F64, context: Context, pooled: Features, document: int, values: F64, report: F64) -> None:
    features, term_count = get_pooled_features(pooled, document), len(context.query.terms)
    for term in range(term_count):
        signals.add_term_signals(weights, context, features, term, report[term])
        report[term, PAIR_TERM_COLUMN] = features.terms[term, feature.PAIR_TERM]
    for signal in range(signals.SIGNAL_COUNT):
        report[term_count, signal] = values[signal]


@vector_kernel
def rerank_pool(
    inputs: tuple[Collection, RankingParameters, QueryTerms, F64],
    candidates: Candidates,
    scratch: tuple[U16, F32],
    hits: RankedPool,
    explain_doc_id: int,
    report: F64,
) -> tuple[int, int]:
    """Score the pool and fill `hits`. Return the hit count and the theme-only count.

    The last of `inputs` are the weights of the signals. `scratch` is a thread's `slots` and `centroid`.

    If `explain_doc_id` is in the pool, the zeroed `report` gets a row of unscaled term signals for each term, with
    PAIR_TERM in PAIR_TERM_COLUMN, and then the document's row of `values`.
    """
    (collection, parameters, query, weights), (slots, centroid), pool = inputs, scratch, candidates.pool
    pool_size, (row_count, dimension) = len(pool), query.vectors.shape
    pooled = Features(
        np.zeros((pool_size, row_count, feature.TERM_FEATURE_COUNT), np.float32),
        np.zeros((pool_size, feature.SCALAR_FEATURE_COUNT)),
        np.empty((pool_size, MAX_TOKENS), np.uint32),
        np.empty((pool_size, dimension), np.float32),
    )
    unit_bm25 = make_bm25(collection, parameters, query, UNIT_WEIGHT)
    document_bm25 = make_bm25(collection, parameters, query, DOCUMENT_WEIGHT)
    context = Context(
        collection, parameters, query, unit_bm25, document_bm25, slots, np.empty((MAX_TOKENS, 2), np.int32)
    )
    unit_scratch = np.empty((SCRATCH_ROW_COUNT, collection.max_unit_count + 1))
    _extract_features(weights, context, candidates, unit_scratch, pooled, np.empty(signals.SIGNAL_COUNT))

    values = np.zeros((pool_size, signals.SIGNAL_COUNT))
    _set_base_signals(weights, context, candidates.literal_matches, pooled, values)

    is_match, coverages, base_scores = np.empty(pool_size, np.bool_), np.empty(pool_size), np.empty(pool_size)
    _find_matches(query, candidates, pooled, coverages, is_match)
    factor = signals.compute_known_item_factor(context, values)
    for document in range(pool_size):
        values[document, signals.EMBEDDING] *= factor
        base_scores[document] = values[document].sum()
    feedback_weights, term_cosines, vector = np.empty(pool_size), np.empty(pool_size), np.zeros(dimension, np.float32)
    feedback.compute_feedback_weights(parameters.feedback_sharpness, base_scores, is_match, feedback_weights)
    term_scratch = slots, centroid, np.empty((pool_size, MAX_TOKENS), np.float32)
    feedback.compute_term_cosines(pooled, feedback_weights, term_scratch, term_cosines)
    confidence = feedback.compute_feedback_vector(pooled.vector, feedback_weights, parameters.negative_feedback, vector)
    for document in range(pool_size):
        theme_cosine = confidence * compute_dot_product(pooled.vector[document], vector)
        signals.set_feedback_signals(weights, context, factor, term_cosines[document], theme_cosine, values[document])
    _demote_theme_only(is_match, coverages, values)

    hit_count = theme_only_count = 0
    for document, doc_id in enumerate(pool):
        if doc_id == explain_doc_id:
            _write_report(weights, context, pooled, document, values[document], report)
        query_cosine = confidence * pooled.terms[document, -1, feature.COSINE]
        is_close = query_cosine >= MIN_THEME_COSINE and term_cosines[document] >= _MIN_FEEDBACK_COSINE
        if is_match[document] or is_close or pooled.scalars[document, feature.SIMILARITY] >= MIN_SIMILARITY:
            score = np.rint(values[document].sum() / _SCORE_PRECISION) * _SCORE_PRECISION
            hit_count = offer_document(collection.addresses, hits.scores, hits.doc_ids, hit_count, score, doc_id)
            hits.theme_only_ids[theme_only_count] = doc_id
            theme_only_count += not is_match[document]
    sort_heap(collection.addresses, hits.scores, hits.doc_ids, hit_count)
    return hit_count, theme_only_count
