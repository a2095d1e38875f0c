"""The confidence of a hit: how likely it is about the query, on one scale for all queries and corpora.

It is a logistic model of three features of one passage. `benchmarks.confidence` measures it and fits its coefficients.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import internal_function, vector_kernel
from ir_engine.search.fields import SCORED_FIELDS
from ir_engine.search.lexicon import get_lexicon
from ir_engine.search.matching.compiler import match_clause
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.query import ast
from ir_engine.search.query.builder import CompoundQuery
from ir_engine.search.rerank import features as feature
from ir_engine.search.rerank.features import Context, Features
from ir_engine.search.rerank.file_names import match_file_name
from ir_engine.search.rerank.parameters import DEFAULT_PARAMETERS, RankingParameters
from ir_engine.search.rerank.query_terms import (
    DOCUMENT_WEIGHT,
    UNIT_WEIGHT,
    Collection,
    QueryTerms,
    estimate_unit_freq,
    get_collection,
    make_bm25,
    weigh_query,
)
from ir_engine.search.rerank.token_features import MAX_TOKENS
from ir_engine.search.scoring import bm25
from ir_engine.search.scoring.accumulators import THREAD_STATE
from ir_engine.store.doc_ids import get_local_doc_id, get_segment_index, passes_filter
from ir_engine.terms.burstiness import compute_burstiness
from ir_engine.util.arrays import F64, I64, U16, U64

_INTERCEPT, _MATCH_COEFFICIENT, _PAIR_COEFFICIENT, _MISSING_COEFFICIENT = -0.9, 5.4, 1.8, -9.5

_LENGTH_EXPONENT = 0.4  # Chance matches grow with the query, so sums are divided by this power of its term count.
_HALF_RARITY_FREQ = 1e-4  # A term with this share of the corpus's tokens has rarity 1/2. An unknown term has 1.
# A small corpus lacks many words of its own subject. Rarity is scaled by a factor that rises from _MIN_RARITY_SCALE to
# 1 with the corpus's token count, and is halfway at _PRIOR_TOKEN_COUNT.
_MIN_RARITY_SCALE, _PRIOR_TOKEN_COUNT = 0.3, 20_000
_NO_WEIGHTS = np.empty(0)


class ConfidenceFeatures(NamedTuple):
    """The inputs of the model, for one passage.

    Attributes:
        match: The sum of burstiness times saturated term frequency, over the query terms that the passage has.
        pair: The number of query terms that have the same neighbour in the passage as in the query.
        missing: The mean rarity of the query terms, where those that the passage has count as 0. It is 0 only if the
            passage has the whole query.
    """

    match: float
    pair: float
    missing: float


class _Alternatives(NamedTuple):
    """The rows of `QueryTerms.terms` of which a document needs only one, and the bitset of documents that match."""

    terms: I64
    matches: U64


_ALTERNATIVES_CACHE: WeakKeyDictionary[PreparedQuery, list[_Alternatives]] = WeakKeyDictionary()


@internal_function
def _sum_term_features(
    context: Context, features: Features, missing_weights: F64, unknown_count: int
) -> tuple[float, float, float]:
    collection, terms = context.collection, context.query.terms
    unit_count = max(collection.unit_count, 1)
    # Without the prior, every word of a small corpus would be frequent.
    token_count = collection.doc_count * collection.average_doc_length + _PRIOR_TOKEN_COUNT
    match, pair, missing, term_count = 0.0, 0.0, float(unknown_count), float(unknown_count)
    for term in range(len(terms)):
        if terms[term, bm25.IS_OPTIONAL]:
            continue
        # A passage has no postings for stopwords.
        column = feature.DOC_TERM_FREQ if is_stopword(terms[term, bm25.TERM_HASH]) else feature.TERM_FREQ
        term_freq, total_term_freq = features.terms[term, column], terms[term, bm25.TOTAL_TERM_FREQ]
        if term_freq > 0:
            unit_freq = min(estimate_unit_freq(collection.addresses, terms, term), unit_count)
            burstiness = compute_burstiness(unit_freq, max(unit_freq, total_term_freq), unit_count)
            match += burstiness * term_freq / (term_freq + features.scalars[feature.LENGTH_NORM])
            pair += features.terms[term, feature.PAIR_COUNT] > 0
            term_count += 1
        else:
            weight = missing_weights[term] if len(missing_weights) else 1.0
            missing += weight / (1 + total_term_freq / token_count / _HALF_RARITY_FREQ)
            term_count += weight
    term_count = max(term_count, 1.0)
    length_norm = math.pow(term_count, _LENGTH_EXPONENT)
    rarity_scale = 1 - (1 - _MIN_RARITY_SCALE) * _PRIOR_TOKEN_COUNT / token_count
    return match / length_norm, pair / length_norm, rarity_scale * missing / term_count


@vector_kernel
def _extract_features(
    inputs: tuple[Collection, RankingParameters, QueryTerms, U16],
    doc_id: int,
    passage_id: int,
    missing_weights: F64,
    unknown_count: int,
) -> tuple[float, float, float]:
    """Return the fields of `ConfidenceFeatures`.

    `missing_weights` has the weight of each term if the passage lacks it, or is empty if all are 1. `unknown_count`
    counts the patterns that expand to no term.
    """
    collection, parameters, query, slots = inputs
    unit_bm25 = make_bm25(collection, parameters, query, UNIT_WEIGHT)
    document_bm25 = make_bm25(collection, parameters, query, DOCUMENT_WEIGHT)
    occurrences = np.empty((MAX_TOKENS, 2), np.int32)
    context = Context(collection, parameters, query, unit_bm25, document_bm25, slots, occurrences)
    features = Features(
        np.zeros((len(query.vectors), feature.TERM_FEATURE_COUNT), np.float32),
        np.zeros(feature.SCALAR_FEATURE_COUNT),
        np.empty(MAX_TOKENS, np.uint32),
        np.empty(0, np.float32),  # The model uses no theme vector.
    )
    feature.mark_query_slots(context, True)
    feature.extract_document_features(context, doc_id, features)
    feature.extract_passage_features(context, doc_id, passage_id, features)
    feature.mark_query_slots(context, False)
    return _sum_term_features(context, features, missing_weights, unknown_count)


def _find_alternative_clauses(clause: ast.Clause, has_or_operator: bool) -> Iterator[ast.Clause]:
    """Yield each pattern, each word together with its splits, and with `has_or_operator` each innermost disjunction.

    Adjacent words are a disjunction too, but a hit is expected to have all of them.
    """
    if isinstance(clause, ast.MultiTermQuery):
        yield clause
    elif isinstance(clause, ast.AndQuery):
        for child in clause.clauses + clause.optional_clauses:
            yield from _find_alternative_clauses(child, has_or_operator)
    elif isinstance(clause, ast.OrQuery):
        if has_or_operator and not any(isinstance(child, ast.OrQuery) for child in clause.clauses):
            yield clause
            return
        groups: list[list[ast.Clause]] = []
        for child in clause.clauses:
            if groups and isinstance(child, CompoundQuery):
                groups[-1].append(child)
            else:
                groups.append([child])
        for group in groups:
            yield from [ast.OrQuery(group)] if len(group) > 1 else _find_alternative_clauses(group[0], has_or_operator)


def _list_alternatives(query: PreparedQuery, root: ast.Clause) -> list[_Alternatives]:
    term_hashes = weigh_query(query).terms[:, bm25.TERM_HASH].astype(np.uint64)
    alternatives = []
    for clause in _find_alternative_clauses(root, query.is_parsed and "OR" in query.text.split()):
        leaf_hashes = [
            query.word_hashes[leaf.word_offset : leaf.word_offset + len(leaf.words)]
            if isinstance(leaf, ast.PhraseQuery)
            else get_lexicon(query.reader).term_hashes[leaf.ordinals]
            for leaf in ast.get_positive_clauses(clause)
            if leaf.field in SCORED_FIELDS
        ]
        if leaf_hashes:
            terms = np.flatnonzero(np.isin(term_hashes, np.concatenate(leaf_hashes)))
            alternatives.append(_Alternatives(terms, match_clause(query.reader, clause, query.word_hashes)))
    return alternatives


def _weigh_missing_terms(query: PreparedQuery, doc_id: int) -> tuple[F64, int]:
    """Return `missing_weights` and `unknown_count`. Alternatives weigh 0 if the document matches, else 1 together."""
    if query.clause is None or query.clause_matches is None:
        return _NO_WEIGHTS, 0
    if (alternatives := _ALTERNATIVES_CACHE.get(query)) is None:
        alternatives = _ALTERNATIVES_CACHE[query] = _list_alternatives(query, query.clause)
    weights, unknown_count = np.ones(len(weigh_query(query).terms)), 0
    for terms, matches in alternatives:
        is_missing = not passes_filter(matches, get_segment_index(doc_id), get_local_doc_id(doc_id))
        weights[terms] = is_missing / max(len(terms), 1)
        unknown_count += is_missing and not len(terms)
    return weights, unknown_count


def extract_confidence_features(query: PreparedQuery, doc_id: int, passage_id: int) -> ConfidenceFeatures:
    inputs = get_collection(query.reader), DEFAULT_PARAMETERS, weigh_query(query), THREAD_STATE.slots
    return ConfidenceFeatures(*_extract_features(inputs, doc_id, passage_id, *_weigh_missing_terms(query, doc_id)))


def convert_logit(logit: float, has_whole_query: bool) -> float:
    """Return the confidence for `logit`. With `has_whole_query`, it is above 0.5 however common the words are."""
    probability = 1 / (1 + math.exp(-logit))
    return (1 + probability) / 2 if has_whole_query else probability


def compute_confidence(query: PreparedQuery, doc_id: int, passage_id: int) -> float:
    """Return the confidence of one passage of a document, from 0 to 1.

    It is 1 if `query` has only filters, or is the document's file name.
    """
    if not len(query.term_hashes) or match_file_name(query.reader, query).get(doc_id) == 1:
        return 1.0
    match, pair, missing = extract_confidence_features(query, doc_id, passage_id)
    logit = _INTERCEPT + _MATCH_COEFFICIENT * match + _PAIR_COEFFICIENT * pair + _MISSING_COEFFICIENT * missing
    return convert_logit(logit, not missing)
