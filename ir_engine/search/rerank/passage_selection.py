"""Selecting a long document's best passage. The choice does not depend on the other hits, so any caller can repeat it.

Every passage gets a *first-stage score* from the postings: its BM25, plus the signals of the names that it defines
and of its embedding. Only the best few are then read, and scored with the term signals and the passage signals.
"""

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function, vector_kernel
from ir_engine.jit.intrinsics import as_pointer, to_int64
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.rerank import features as feature
from ir_engine.search.rerank import signals
from ir_engine.search.rerank.embedding_matches import compute_similarities
from ir_engine.search.rerank.features import Context, Features
from ir_engine.search.rerank.parameters import DEFAULT_PARAMETERS, RankingParameters
from ir_engine.search.rerank.query_terms import (
    DOCUMENT_WEIGHT,
    UNIT_WEIGHT,
    Collection,
    QueryTerms,
    get_collection,
    make_bm25,
    weigh_query,
)
from ir_engine.search.rerank.token_features import MAX_TOKENS
from ir_engine.search.scoring import units
from ir_engine.search.scoring.accumulators import THREAD_STATE
from ir_engine.search.scoring.query_vector import compute_dot_product
from ir_engine.store import address_table
from ir_engine.store.doc_ids import get_segment_index
from ir_engine.store.passages import WHOLE_DOCUMENT
from ir_engine.store.unit_postings import get_unit_range
from ir_engine.util.arrays import F64, I64, U16

# The rows of `scratch`, which has a column for each passage, or in the last row for each name, of one document.
_SCORE, _HEADING_STRENGTH, _DEFINITION_STRENGTH, _SIMILARITY, _NAME_ACCUMULATOR, SCRATCH_ROW_COUNT = range(6)

_READ_PASSAGE_COUNT = 3
_MIN_READ_SCORE_RATIO = 0.8  # A passage is not read if its first-stage score is below this ratio of the best.


@inline_function
def _find_name_strengths(context: Context, doc_id: int, first_passage: int, scratch: F64) -> None:
    """Raise the strengths of each passage to those of its names. A short document has column 0."""
    addresses, query, segment = context.collection.addresses, context.query, get_segment_index(doc_id)
    first, end = get_unit_range(addresses, address_table.NAME_OFFSETS, doc_id)
    if first == end:
        return
    accumulators = scratch[_NAME_ACCUMULATOR, : end - first]
    accumulators[:] = 0
    units.add_name_matches(addresses, segment, query.terms, query.weights[UNIT_WEIGHT], (first, end), accumulators)
    passage_ids = as_pointer(addresses[segment, address_table.NAME_PASSAGES], np.int32)
    is_heading = as_pointer(addresses[segment, address_table.NAME_KINDS], np.uint8)
    for name in range(first, end):
        if accumulators[name - first]:
            row = _HEADING_STRENGTH if is_heading[name] else _DEFINITION_STRENGTH
            column = max(0, passage_ids[name] - first_passage)
            strength = units.compute_name_strength(addresses, segment, name, accumulators[name - first])
            if row == _DEFINITION_STRENGTH:  # Many names are ordinary words, so one must be most of the query.
                strength **= 3
            scratch[row, column] = max(scratch[row, column], strength)


@inline_function
def _find_top_three(scores: F64) -> tuple[int, int, int]:
    """Return the indexes of the highest `scores`, or -1 where there are too few. Ties go to the lower index."""
    first = second = third = -1
    min_score = -np.inf
    for index, score in enumerate(scores):
        if score > min_score:
            if first < 0 or score > scores[first]:
                first, second, third = index, first, second
            elif second < 0 or score > scores[second]:
                second, third = index, second
            else:
                third = index
            min_score = scores[third] if third >= 0 else min_score
    return first, second, third


@internal_function
def _score_passage(
    weights: F64, context: Context, passage: tuple[int, int, int], scratch: F64, features: Features, values: F64
) -> float:
    """Fill `features` for `passage`: a doc id, a passage id and a column of `scratch`. Return its score."""
    doc_id, passage_id, column = passage
    feature.extract_passage_features(context, doc_id, passage_id, features)
    features.scalars[feature.HEADING_STRENGTH] = scratch[_HEADING_STRENGTH, column]
    features.scalars[feature.DEFINITION_STRENGTH] = scratch[_DEFINITION_STRENGTH, column]
    features.scalars[feature.SIMILARITY] = scratch[_SIMILARITY, column]
    if not len(values):
        return 0.0
    values[:] = 0
    for term in range(len(context.query.terms)):
        signals.add_term_signals(weights, context, features, term, values)
    signals.set_passage_signals(weights, context, features, values)
    return float(values.sum())


@inline_function
def _find_nearest_passage(context: Context, doc_id: int, first: int, end: int, features: Features) -> int:
    best_passage_id, best_cosine = first, -np.inf
    for passage_id in range(first, end if len(features.vector) else first):
        feature.read_vector(context.collection.addresses, doc_id, passage_id, features.vector)
        cosine = compute_dot_product(features.vector, context.query.vectors[-1])
        if cosine > best_cosine:
            best_passage_id, best_cosine = passage_id, cosine
    return best_passage_id


@internal_function
def select_passage(
    weights: F64, context: Context, document: tuple[int, F64], scratch: F64, features: Features, values: F64
) -> int:
    """Complete the document's `features` with those of its best passage. `values` is temporary space for signals.

    `document` is its doc id, and an array that is empty or starts with the similarity of each of its passages. Return
    the number of passages. If none has a term of the query or a similarity, the best is the one nearest in theme.
    """
    collection, query, no_values = context.collection, context.query, values[:0]
    doc_id, similarities = document
    first, end = get_unit_range(collection.addresses, address_table.PASSAGE_OFFSETS, doc_id)
    for row in range(_NAME_ACCUMULATOR):
        scratch[row, : max(1, end - first)] = 0
    for column in range(min(len(similarities), max(1, end - first))):
        scratch[_SIMILARITY, column] = similarities[column]
    _find_name_strengths(context, doc_id, first, scratch)
    if first == end:
        _score_passage(weights, context, (doc_id, WHOLE_DOCUMENT, 0), scratch, features, no_values)
        return 1
    scores, formula = scratch[_SCORE, : end - first], context.unit_bm25
    segment, term_weights = get_segment_index(doc_id), query.weights[UNIT_WEIGHT]
    units.add_passage_scores(collection.addresses, segment, query.terms, term_weights, formula, (first, end), scores)
    _, second, third = _find_top_three(scores)
    features.scalars[feature.OTHER_PASSAGE_SCORES] = scores[second] + scores[third] * (third >= 0)
    embedding_weight = signals.get_embedding_weight(weights, context)
    for column in range(len(scores)):
        scores[column] += embedding_weight * scratch[_SIMILARITY, column]
        scores[column] += weights[signals.HEADING_MATCH] * scratch[_HEADING_STRENGTH, column]
        scores[column] += weights[signals.DEFINITION] * scratch[_DEFINITION_STRENGTH, column]

    columns, best_score = _find_top_three(scores), 0.0
    best_column = read_column = -1
    for rank in range(_READ_PASSAGE_COUNT - 1, -1, -1):  # The likely winner comes last, so its features remain.
        column = columns[rank]
        if column >= 0 and scores[column] > 0 and scores[column] >= _MIN_READ_SCORE_RATIO * scores[columns[0]]:
            score = _score_passage(weights, context, (doc_id, first + column, column), scratch, features, values)
            read_column = column
            if score >= best_score:
                best_column, best_score = column, score
    if best_column < 0:
        best_column = _find_nearest_passage(context, doc_id, first, end, features) - first
    if best_column != read_column:
        _score_passage(weights, context, (doc_id, first + best_column, best_column), scratch, features, no_values)
    feature.read_vector(collection.addresses, doc_id, WHOLE_DOCUMENT, features.vector)
    return end - first


@vector_kernel
def _score_passages(
    inputs: tuple[Collection, RankingParameters, QueryTerms, U16],
    weights: F64,
    document: tuple[int, F64],
    scratch: F64,
    passages: tuple[I64, F64],
) -> int:
    """Return a document's best passage id. Fill the scores of `passages` for their ids, and row _SCORE of `scratch`."""
    (collection, parameters, query, slots), doc_id = inputs, document[0]
    formulas = (
        make_bm25(collection, parameters, query, UNIT_WEIGHT),
        make_bm25(collection, parameters, query, DOCUMENT_WEIGHT),
    )
    context = Context(
        collection, parameters, query, formulas[0], formulas[1], slots, np.empty((MAX_TOKENS, 2), np.int32)
    )
    features = Features(
        np.zeros((len(query.vectors), feature.TERM_FEATURE_COUNT), np.float32),
        np.zeros(feature.SCALAR_FEATURE_COUNT),
        np.empty(MAX_TOKENS, np.uint32),
        np.empty(query.vectors.shape[1], np.float32),
    )
    values = np.empty(signals.SIGNAL_COUNT)
    feature.mark_query_slots(context, True)
    feature.extract_document_features(context, doc_id, features)
    select_passage(weights, context, document, scratch, features, values)
    best_passage_id = to_int64(features.scalars[feature.PASSAGE_ID])
    first, (passage_ids, scores) = (
        get_unit_range(collection.addresses, address_table.PASSAGE_OFFSETS, doc_id)[0],
        passages,
    )
    for index, passage_id in enumerate(passage_ids):
        passage = doc_id, passage_id, max(0, passage_id - first)
        scores[index] = _score_passage(weights, context, passage, scratch, features, values)
    feature.mark_query_slots(context, False)
    return best_passage_id


def _run_kernel(query: PreparedQuery, doc_id: int, passage_ids: I64) -> tuple[int, F64, F64]:
    """Return the best passage id, the scores of `passage_ids`, and a first-stage score for each passage."""
    collection, terms = get_collection(query.reader), weigh_query(query)
    scratch, scores = np.empty((SCRATCH_ROW_COUNT, collection.max_unit_count + 1)), np.empty(len(passage_ids))
    inputs = collection, DEFAULT_PARAMETERS, terms, THREAD_STATE.slots
    document = doc_id, compute_similarities(query, np.array([doc_id]))
    best_id = _score_passages(inputs, signals.DEFAULT_WEIGHTS, document, scratch, (passage_ids, scores))
    return best_id, scores, scratch[_SCORE]


def find_best_passage(query: PreparedQuery, doc_id: int) -> int:
    """Return the id of the passage by which hybrid ranking scores a document."""
    segment, local_doc_id = query.reader.locate_doc(doc_id)
    if not segment.get_passage_ids(local_doc_id):
        return WHOLE_DOCUMENT
    return _run_kernel(query, doc_id, np.empty(0, np.int64))[0]


def estimate_passage_scores(query: PreparedQuery, doc_id: int) -> F64:
    """Return the first-stage score of each passage of a long document."""
    segment, local_doc_id = query.reader.locate_doc(doc_id)
    return _run_kernel(query, doc_id, np.empty(0, np.int64))[2][: len(segment.get_passage_ids(local_doc_id))]


def score_passages(query: PreparedQuery, doc_id: int, passage_ids: I64) -> F64:
    """Return the sum of the term signals and the passage signals of each of a document's `passage_ids`."""
    return _run_kernel(query, doc_id, passage_ids)[1]
