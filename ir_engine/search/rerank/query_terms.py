"""What ranking knows before it reads any document: the statistics of the corpus, and the query's weighted terms."""

import math
from typing import Any, NamedTuple

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import inline_function, internal_function, vector_kernel
from ir_engine.jit.intrinsics import as_pointer, prefetch, to_int64
from ir_engine.lsa.confidence import compute_rms_norm
from ir_engine.lsa.model import get_model, has_themes
from ir_engine.lsa.tfidf import TfidfVectorizer
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.rerank.parameters import DEFAULT_PARAMETERS, RankingParameters
from ir_engine.search.rerank.token_features import get_token_features
from ir_engine.search.scoring import bm25
from ir_engine.search.scoring.query_vector import compute_term_vectors, is_content_term
from ir_engine.store import address_table
from ir_engine.store.reader import IndexReader
from ir_engine.terms.burstiness import compute_burstiness
from ir_engine.util.arrays import F32, F64, I64, U32, U64, as_read_only
from ir_engine.util.cache import cached_on_owner

# The rows of `QueryTerms.weights`. Their IDF counts passages and short documents, or else whole documents.
UNIT_WEIGHT, DOCUMENT_WEIGHT = range(2)

_REFERENCE_TERM_COUNT = 8
_REFERENCE_THEME_NORM = 0.45  # The RMS norm of the projections of a few thousand abstracts onto 128 themes.
_MIN_BURSTINESS = 0.07  # A term that never recurs within a document keeps some weight.
_MIN_BURSTY_LENGTH = 40  # In shorter documents, such as product titles, terms rarely recur.
_MIN_WEIGHT_SUM = 1e-300


class Collection(NamedTuple):
    """One commit, as the ranking kernels see it. The segments own the arrays that the addresses point to.

    Attributes:
        addresses: The address table.
        token_feature_addresses: The address of each segment's `get_token_features`.
        doc_count: The number of live documents.
        unit_count: The number of their passages, where a short document counts as one.
        average_doc_length: In tokens.
        theme_quality: How much of a typical passage the themes explain, relative to _REFERENCE_THEME_NORM.
        max_unit_count: The most passages or names that a segment has.
    """

    addresses: I64
    token_feature_addresses: I64
    doc_count: int
    unit_count: int
    average_doc_length: float
    theme_quality: float
    max_unit_count: int


class QueryTerms(NamedTuple):
    """The distinct terms of a query.

    Attributes:
        terms: The term table of `bm25.look_up_terms`.
        weights: [UNIT_WEIGHT or DOCUMENT_WEIGHT, term]. The content terms of each row add up to 1.
        successors: Bit `other % 64` of entry `term` is set if `other` directly follows `term` in the query.
        vectors: The unit theme vector of each term, followed by that of the query. Without themes, it has no columns.
        content_count: The number of content terms, and at least 1.
    """

    terms: I64
    weights: F64
    successors: U64
    vectors: F32
    content_count: int


@inline_function
def get_split_ratio(collection: Collection) -> float:
    return 1 - max(collection.doc_count, 1) / max(collection.unit_count, 1)


@inline_function
def get_relative_length(query: QueryTerms) -> float:
    return query.content_count / _REFERENCE_TERM_COUNT


@inline_function
def make_bm25(collection: Collection, parameters: RankingParameters, query: QueryTerms, kind: int) -> bm25.Bm25:
    """Return the formula for the weights of this `kind`.

    A long text has many terms of a long query by chance, so the odds of b rise with the length of the query.
    """
    odds = parameters.b_odds * math.pow(get_relative_length(query), parameters.query_length_exponent)
    k1, average_length, split_ratio = parameters.k1, collection.average_doc_length, get_split_ratio(collection)
    if kind == DOCUMENT_WEIGHT:
        k1 += split_ratio * (parameters.long_k1 - k1)
    else:
        average_length *= 1 - split_ratio
    return bm25.Bm25(k1, odds / (1 + odds), average_length, parameters.title_boost)


@internal_function
def _normalize_weights(terms: I64, weights: F64) -> None:
    for row in weights:
        weight_sum = 0.0
        for term in range(len(row)):
            weight_sum += row[term] * is_content_term(terms, row, term)
        for term in range(len(row) if weight_sum > _MIN_WEIGHT_SUM else 0):
            row[term] /= weight_sum


@inline_function
def estimate_unit_freq(addresses: I64, terms: I64, term: int) -> float:
    """Return the number of live passages and short documents that have a term. It is exact without deletions."""
    unit_freq = 0.0
    for segment in range(len(addresses)):
        term_id = terms[term, bm25.FIRST_TERM_ID + segment]
        if term_id >= 0:
            doc_freq = bm25.open_postings(addresses, segment, terms, term).size
            live_freq = float(doc_freq - bm25.read_deleted_stats(addresses, segment, term_id)[0])
            if addresses[segment, address_table.PASSAGE_FREQS]:
                live_freq *= as_pointer(addresses[segment, address_table.PASSAGE_FREQS], np.uint32)[term_id] / doc_freq
            unit_freq += live_freq
    return unit_freq


@internal_function
def _weigh_terms(collection: Collection, parameters: RankingParameters, term_hashes: U64, query: QueryTerms) -> None:
    """Turn the BM25 weights in row DOCUMENT_WEIGHT into both rows, and fill `query.successors`."""
    terms, weights, previous_term = query.terms, query.weights, -1
    for term_hash in term_hashes:  # Row UNIT_WEIGHT counts the occurrences in the query, until the next loop.
        term = 0
        while terms[term, bm25.TERM_HASH] != to_int64(term_hash):
            term += 1
        weights[UNIT_WEIGHT, term] += 1
        if previous_term >= 0 and previous_term != term:
            query.successors[previous_term] |= np.uint64(1) << np.uint64(term & 63)
        previous_term = term
    for segment in range(len(collection.addresses)):
        unit_freqs = as_pointer(collection.addresses[segment, address_table.PASSAGE_FREQS], np.uint32)
        for term_id in terms[:, bm25.FIRST_TERM_ID + segment]:
            prefetch(unit_freqs, term_id)  # An invalid address is ignored.
    unit_count, unit_ratio = max(collection.unit_count, 1), 1 - get_split_ratio(collection)
    exponent = parameters.burstiness_exponent * unit_ratio * min(1, collection.average_doc_length / _MIN_BURSTY_LENGTH)
    for term in range(weights.shape[1]):
        unit_freq = min(estimate_unit_freq(collection.addresses, terms, term), unit_count)
        burstiness = compute_burstiness(unit_freq, max(unit_freq, terms[term, bm25.TOTAL_TERM_FREQ]), unit_count)
        # The weight is already proportional to the occurrences, hence the exponent's - 1.
        weights[DOCUMENT_WEIGHT, term] *= math.pow(_MIN_BURSTINESS + burstiness, exponent) * math.pow(
            weights[UNIT_WEIGHT, term], parameters.repeat_exponent - 1
        )
        document_idf = bm25.compute_idf(collection.doc_count, float(terms[term, bm25.DOC_FREQ]))
        unit_idf = document_idf if is_stopword(terms[term, bm25.TERM_HASH]) else bm25.compute_idf(unit_count, unit_freq)
        weights[UNIT_WEIGHT, term] = weights[DOCUMENT_WEIGHT, term] * unit_idf / document_idf
    _normalize_weights(terms, weights)


@vector_kernel
def _fill_query_terms(
    collection: Collection,
    parameters: RankingParameters,
    model: tuple[U64, U32, F32],
    tokens: tuple[U64, F64],
    outputs: tuple[I64, F64, U64, F32],
) -> int:
    """Fill the zeroed arrays of a `QueryTerms`, with one entry for each of its terms. Return the content count."""
    (term_hashes, boosts), (terms, weights, successors, vectors) = tokens, outputs
    bm25.look_up_terms(collection.addresses, collection.doc_count, term_hashes, boosts, terms, weights[DOCUMENT_WEIGHT])
    _weigh_terms(collection, parameters, term_hashes, QueryTerms(terms, weights, successors, vectors, 0))
    compute_term_vectors(model, terms, weights[UNIT_WEIGHT], vectors)
    content_count = 0
    for term in range(len(terms)):
        content_count += is_content_term(terms, weights[UNIT_WEIGHT], term)
    return max(content_count, 1)


@cached_on_owner
def _get_model_arrays(reader: IndexReader) -> tuple[TfidfVectorizer, tuple[Any, ...]]:
    if has_themes(reader):
        vectorizer, term_vectors = get_model(reader).vectorizer, get_model(reader).term_vectors
    else:
        vectorizer = TfidfVectorizer(np.zeros(1, np.uint64), np.zeros(1, np.float32), np.empty(0, np.uint64))
        term_vectors = as_read_only(np.empty((1, 0), np.float32))
    return vectorizer, (vectorizer.term_hashes, vectorizer.hash_directory, term_vectors)


@cached_on_owner
def get_collection(reader: IndexReader) -> Collection:
    addresses, theme_quality = reader.stream_addresses, 0.0
    if has_themes(reader):
        addresses = reader.vector_addresses  # The same table, with more columns filled.
        theme_quality = compute_rms_norm(get_model(reader)) / _REFERENCE_THEME_NORM
    vectorizer = _get_model_arrays(reader)[0]
    return Collection(
        addresses,
        np.array([get_token_features(segment, vectorizer).ctypes.data for segment in reader.segments], np.int64),
        reader.doc_count,
        reader.unit_count,
        reader.average_doc_length,
        theme_quality,
        max((max(segment.passage_count, segment.name_count) for segment in reader.segments), default=0),
    )


def weigh_query(query: PreparedQuery, parameters: RankingParameters = DEFAULT_PARAMETERS) -> QueryTerms:
    """Return the weighted terms of `query`, which keeps those for the default parameters."""
    if query.weighted_terms is not None and parameters is DEFAULT_PARAMETERS:
        return query.weighted_terms  # type: ignore[no-any-return]
    reader, term_hashes = query.reader, query.term_hashes
    collection, model = get_collection(reader), _get_model_arrays(reader)[1]
    term_count = len(set(term_hashes.tolist()))
    arrays = (
        np.empty((term_count, bm25.FIRST_TERM_ID + len(collection.addresses)), np.int64),
        np.zeros((2, term_count)),
        np.zeros(term_count, np.uint64),
        np.zeros((term_count + 1, model[2].shape[1]), np.float32),
    )
    tokens = term_hashes, bm25.NO_BOOSTS if query.boosts is None else query.boosts
    terms = QueryTerms(*arrays, _fill_query_terms(collection, parameters, model, tokens, arrays))
    if parameters is DEFAULT_PARAMETERS:
        query.weighted_terms = terms
    return terms
