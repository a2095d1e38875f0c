"""Aligning two texts: the closest passage of one for each passage of the other."""

import numpy as np

from ir_engine.lsa.model import LsaModel
from ir_engine.lsa.tfidf import CsrArray
from ir_engine.search.term_vector import TermVector
from ir_engine.util.arrays import F32, I64, sample_indexes

_MAX_CHUNK_CELLS = 1 << 21  # Bounds the memory for the matrix of scores.
_MAX_PASSAGE_PAIRS = 1 << 26  # Two books of about 2,500 pages. Beyond it, the first text's passages are sampled.


def _compute_passage_vectors(model: LsaModel, text: TermVector, shared_terms: I64) -> tuple[CsrArray, F32]:
    """Return the `shared_terms` columns of each passage's unit TF-IDF row, and its projection on the themes."""
    rows = model.vectorizer.vectorize_stream(text.tokenized.tokens, text.tokenized.terms)
    return text.compute_passage_rows()[:, shared_terms], rows.multiply(model.term_vectors)


def align_passages(model: LsaModel, first: TermVector, second: TermVector) -> tuple[I64, I64]:
    """Return passage indexes of `first` and those of their best matches in `second`, the closest pair first."""
    _, first_terms, second_terms = np.intersect1d(first.term_hashes, second.term_hashes, True, return_indices=True)
    first_rows, first_vectors = _compute_passage_vectors(model, first, first_terms)
    second_rows, second_vectors = _compute_passage_vectors(model, second, second_terms)
    second_columns = second_rows.T.tocsr()
    passages = sample_indexes(len(first_vectors), max(1, _MAX_PASSAGE_PAIRS // len(second_vectors)))
    matches, distances = [], []
    chunk_size = max(1, _MAX_CHUNK_CELLS // len(second_vectors))
    for chunk in np.split(passages, range(chunk_size, len(passages), chunk_size)):
        # As in `Comparison.similarity`. The projections are not normalized, so their norms serve as confidences.
        term_distances = 1 - (first_rows[chunk] @ second_columns).toarray()
        chunk_distances = np.square(term_distances) * (1 - (first_vectors[chunk] @ second_vectors.T).clip(0, 1))
        matches.append(chunk_distances.argmin(axis=1))
        distances.append(chunk_distances.min(axis=1))
    order = np.argsort(np.concatenate(distances), kind="stable")
    return passages[order], np.concatenate(matches)[order]
