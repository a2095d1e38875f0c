"""The stages of hybrid ranking, and the order of the hits that they produce.

A result list has up to three sections, each scaled to score below the one before it:

1. The reranked pool.
2. The tail: the other keyword matches, in first-stage order.
3. The deferred hits: theme-only hits of the pool that could otherwise outrank a match with every query term.

The pool does not depend on `k`, so pages never overlap. It is chosen and scored without filters, which therefore only
remove hits.
"""

from typing import NamedTuple

import numpy as np

from ir_engine.lsa.model import get_model
from ir_engine.search.matching.compiler import match_all_terms
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.query.ast import MultiTermQuery, get_positive_clauses
from ir_engine.search.rerank import embedding_matches
from ir_engine.search.rerank.first_stage import run_first_stage
from ir_engine.search.rerank.literal_matches import are_in_bitset, find_literal_matches
from ir_engine.search.rerank.parameters import DEFAULT_PARAMETERS, RankingParameters
from ir_engine.search.rerank.query_terms import UNIT_WEIGHT, QueryTerms, get_collection, weigh_query
from ir_engine.search.rerank.reranker import DEMOTION_FACTOR, MIN_THEME_COSINE, Candidates, RankedPool, rerank_pool
from ir_engine.search.rerank.signals import DEFAULT_WEIGHTS
from ir_engine.search.scoring import bm25, dense
from ir_engine.search.scoring.accumulators import THREAD_STATE
from ir_engine.store.reader import NO_FILTER, IndexReader
from ir_engine.util.arrays import F64, I64

KEYWORD_POOL_SIZE = 32  # The pool starts with this many of the best keyword matches.
POOL_SIZE = (
    40  # The documents nearest in theme fill it up to this size. Those that a passage or a name finds are extra.
)

_SCAN_BUDGET = 500  # Theme vectors to compare, in an index with more than one IVF cell.
_MIN_FIRST_STAGE_SCORE = 1e-9
_NO_LITERAL_MATCHES = _NO_REPORT = np.empty((0, 0))


class Retrieval(NamedTuple):
    """The output of the first stage. `doc_ids` and `scores` are the best matches by BM25, and can exceed the pool."""

    terms: QueryTerms
    candidates: Candidates
    doc_ids: I64
    scores: F64


def _apply_filters(query: PreparedQuery, doc_ids: I64, scores: F64) -> tuple[I64, F64]:
    if query.dense_filter is None:
        return doc_ids, scores
    is_allowed = are_in_bitset(query.dense_filter, doc_ids)
    return doc_ids[is_allowed], scores[is_allowed]


def collect_candidates(
    reader: IndexReader, query: PreparedQuery, k: int, parameters: RankingParameters = DEFAULT_PARAMETERS
) -> Retrieval | None:
    """Return the pool and at least the best `k` keyword matches, or None if the query has no vector."""
    terms = weigh_query(query, parameters)
    has_theme_vector = np.count_nonzero(query_vector := terms.vectors[-1]) > 0
    if not has_theme_vector and query.embedding is None:
        return None
    doc_ids, scores, other_ids = run_first_stage(query, terms, max(k, KEYWORD_POOL_SIZE), parameters, by_unit=True)

    pool = doc_ids[:KEYWORD_POOL_SIZE]
    # In an index large enough for IVF cells, a theme-only document cannot compete with a pool full of matches.
    if has_theme_vector and len(pool) and (len(pool) < KEYWORD_POOL_SIZE or len(get_model(reader).centroids) == 1):
        nearest_ids, _ = dense.find_nearest_documents(
            reader,
            query_vector,
            POOL_SIZE,
            min_cosine=MIN_THEME_COSINE,
            filter_bitset=query.dense_filter,
            scan_budget=_SCAN_BUDGET,
        )
        pool = np.array([*dict.fromkeys(pool.tolist() + nearest_ids.tolist())][:POOL_SIZE], np.int64)
    if query.embedding is not None:
        other_ids = np.concatenate([other_ids, embedding_matches.find_nearest_documents(query)])
    if len(other_ids):
        pool = np.fromiter(dict.fromkeys(pool.tolist() + other_ids.tolist()), np.int64)

    pool, literal_matches = find_literal_matches(reader, query, pool) or (pool, _NO_LITERAL_MATCHES)
    match_set = NO_FILTER if query.clause_matches is None else query.clause_matches
    similarities = embedding_matches.compute_similarities(query, pool)
    return Retrieval(terms, Candidates(pool, match_set, literal_matches, similarities), doc_ids, scores)


def score_pool(
    reader: IndexReader,
    retrieval: Retrieval,
    parameters: RankingParameters = DEFAULT_PARAMETERS,
    weights: F64 = DEFAULT_WEIGHTS,
    explain_doc_id: int = -1,
    report: F64 = _NO_REPORT,
) -> tuple[I64, F64, I64]:
    """Return the fields of the `RankedPool`. `rerank_pool` describes `explain_doc_id` and `report`."""
    pool_size, inputs = len(retrieval.candidates.pool), (get_collection(reader), parameters, retrieval.terms, weights)
    hits = RankedPool(np.empty(pool_size, np.int64), np.empty(pool_size), np.empty(pool_size, np.int64))
    hit_count, theme_only_count = rerank_pool(
        inputs, retrieval.candidates, (THREAD_STATE.slots, THREAD_STATE.centroid), hits, explain_doc_id, report
    )
    return hits.doc_ids[:hit_count], hits.scores[:hit_count], hits.theme_only_ids[:theme_only_count]


def _must_defer_theme_only(reader: IndexReader, query: PreparedQuery, retrieval: Retrieval) -> bool:
    """Return whether a match with every query term may exist that `rerank_pool` has not kept above theme-only hits."""
    if query.clause and any(isinstance(leaf, MultiTermQuery) for leaf in get_positive_clauses(query.clause)):
        return True  # One expanded term satisfies a wildcard, while `rerank_pool` requires all of them.
    if len(retrieval.doc_ids) < KEYWORD_POOL_SIZE:
        return False
    term_hashes = retrieval.terms.terms[retrieval.terms.weights[UNIT_WEIGHT] > 0, bm25.TERM_HASH].astype(np.uint64)
    full_matches = match_all_terms(reader, term_hashes)
    return bool(np.bitwise_count(full_matches).sum() > are_in_bitset(full_matches, retrieval.candidates.pool).sum())


def rank_hybrid(
    reader: IndexReader,
    query: PreparedQuery,
    k: int,
    parameters: RankingParameters = DEFAULT_PARAMETERS,
    weights: F64 = DEFAULT_WEIGHTS,
) -> tuple[I64, F64] | None:
    """Return the doc ids and scores of the best `k` hits, or None if the query has no vector."""
    unfiltered = query.remove_filters()
    has_filters = unfiltered is not query
    if (retrieval := collect_candidates(reader, unfiltered, 0 if has_filters else k, parameters)) is None:
        return None

    # Section 1: the pool, without the deferred hits.
    doc_ids, scores, theme_only_ids = score_pool(reader, retrieval, parameters, weights)
    if not len(doc_ids):
        return doc_ids, scores
    deferred = None
    if len(theme_only_ids) and _must_defer_theme_only(reader, unfiltered, retrieval):
        is_deferred = (doc_ids[:, None] == theme_only_ids).any(axis=1)
        deferred = _apply_filters(query, doc_ids[is_deferred], scores[is_deferred] / scores[is_deferred][0])
        doc_ids, scores = doc_ids[~is_deferred], scores[~is_deferred]
    min_score = scores[-1] if len(scores) else 1.0  # Taken before filtering, so that filters change no score.
    if has_filters:
        doc_ids, scores = _apply_filters(query, doc_ids, scores)

    # Section 2: the tail.
    if len(doc_ids) < k and len(retrieval.doc_ids) >= KEYWORD_POOL_SIZE:
        scale = DEMOTION_FACTOR * min_score / max(retrieval.scores[KEYWORD_POOL_SIZE - 1], _MIN_FIRST_STAGE_SCORE)
        tail_ids, tail_scores = retrieval.doc_ids, retrieval.scores
        if has_filters:
            tail_ids, tail_scores, _ = run_first_stage(query, retrieval.terms, k, parameters)
        is_tail = ~np.isin(tail_ids, retrieval.candidates.pool, kind="sort")
        doc_ids = np.concatenate([doc_ids, tail_ids[is_tail]])
        scores = np.concatenate([scores, tail_scores[is_tail] * scale])
        if deferred and len(doc_ids) < k:
            _, match_scores, _ = run_first_stage(unfiltered, retrieval.terms, reader.doc_count, parameters)
            min_score = scale * match_scores[-1]

    # Section 3: the deferred hits. Their scores are relative to the best of them.
    if deferred and len(doc_ids) < k:
        deferred_ids, relative_scores = deferred
        doc_ids = np.concatenate([doc_ids, deferred_ids])
        scores = np.concatenate([scores, DEMOTION_FACTOR * min_score * relative_scores])
    return doc_ids[:k], scores[:k]
