"""The two vectors of a query in theme space.

Theme mode uses `project_query`: the LSA projection of the query's TF-IDF row, as for a document. Hybrid mode uses
`compute_term_vectors`: one unit vector for each term, and their sum by first-stage weight.
"""

from typing import Any

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.jit.intrinsics import prefetch
from ir_engine.lsa.confidence import compute_text_coverage
from ir_engine.lsa.model import LsaModel, get_model
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.scoring.bm25 import TERM_HASH
from ir_engine.store.reader import IndexReader
from ir_engine.store.term_dictionary import find_hash
from ir_engine.util.arrays import F32, F64, I64, U32, U64
from ir_engine.vectors.kmeans import normalize_rows

MIN_VECTOR_NORM = 1e-6  # A shorter projection is rounding noise, and has no direction.
_FULL_CONFIDENCE_COVERAGE = 0.7
_UNUSED_TERM_HASH = np.uint64(1)
_FLOATS_PER_CACHE_LINE = 16


@inline_function
def compute_dot_product(first: F32, second: F32) -> Any:
    """Return the float32 dot product. Call it only from a `vector_kernel`, where the loop vectorizes."""
    total = np.float32(0)
    for axis in range(len(first)):
        total += first[axis] * second[axis]
    return total


@inline_function
def normalize_in_place(vector: F32) -> Any:
    """Scale `vector` to unit length and return its former norm. Up to MIN_VECTOR_NORM, both become zero."""
    norm = np.sqrt(compute_dot_product(vector, vector))
    scale = np.float32(1 / norm if norm > MIN_VECTOR_NORM else 0)
    for axis in range(len(vector)):
        vector[axis] *= scale
    return norm * (scale > 0)


@inline_function
def add_scaled_vector(total: F32, weight: float, vector: F32) -> None:
    for axis in range(len(total)):
        total[axis] += np.float32(weight) * vector[axis]


@inline_function
def is_content_term(terms: I64, weights: F64, term: int) -> Any:
    """Return whether a query term has a positive weight and is not a stopword."""
    return weights[term] > 0 and not is_stopword(terms[term, TERM_HASH])


@internal_function
def compute_term_vectors(model: tuple[U64, U32, F32], terms: I64, weights: F64, term_vectors: F32) -> None:
    """Fill the zeroed `term_vectors` with each term's unit vector, then the query's.

    `model` is the vectorizer's term hashes and hash directory, and the term vectors.
    """
    (model_hashes, directory, model_vectors), term_count = model, len(weights)
    for is_prefetch in (True, False):
        for term in range(term_count):
            column = find_hash(model_hashes, directory, len(directory) - 1, np.uint64(terms[term, TERM_HASH]))
            if column < 0 or not is_content_term(terms, weights, term):
                continue
            if is_prefetch:
                for axis in range(0, model_vectors.shape[1], _FLOATS_PER_CACHE_LINE):
                    prefetch(model_vectors, column * model_vectors.shape[1] + axis)
                continue
            add_scaled_vector(term_vectors[term], 1.0, model_vectors[column])
            norm = normalize_in_place(term_vectors[term])
            # Frequent terms have far longer vectors. The square root keeps them from dominating the sum.
            add_scaled_vector(term_vectors[term_count], weights[term] * np.sqrt(norm), term_vectors[term])
    normalize_in_place(term_vectors[term_count])


def _project_with_boosts(model: LsaModel, term_hashes: U64, boosts: F64) -> F32:
    """`model.project` with each term weighted by its highest boost, and each phrase by the lowest of its words."""
    row = model.vectorizer.vectorize_hashes(term_hashes)
    column_boosts = np.empty(len(row.columns))
    for boost in np.unique(boosts):  # Ascending, so a column keeps the highest boost that all of its words reach.
        boosted_row = model.vectorizer.vectorize_hashes(np.where(boosts >= boost, term_hashes, _UNUSED_TERM_HASH))
        column_boosts[np.isin(row.columns, boosted_row.columns)] = boost
    return normalize_rows(row.weights * column_boosts) @ model.term_vectors[row.columns]


def project_query(reader: IndexReader, query: PreparedQuery) -> F32 | None:
    """Return the query's theme vector, or None. Its norm is below 1 if the model lacks most of the query's weight."""
    model, term_hashes, boosts = get_model(reader), query.term_hashes, query.boosts
    vector = model.project_terms(term_hashes) if boosts is None else _project_with_boosts(model, term_hashes, boosts)
    if (norm := np.sqrt(vector @ vector)) <= MIN_VECTOR_NORM:
        return None
    confidence = min(
        query.max_confidence, compute_text_coverage(model, term_hashes, boosts) / _FULL_CONFIDENCE_COVERAGE
    )
    return np.asarray(vector * (confidence / norm), np.float32) if confidence else None
