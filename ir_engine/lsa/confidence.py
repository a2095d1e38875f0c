"""How well the themes explain a text, from 0 to 1. Theme cosines are multiplied by this confidence.

Any text with one known term has a direction in theme space, so a cosine of unit vectors alone can be arbitrarily high.
The explained norm is the norm of a text's projection, where its tf-idf vector has norm 1 with unknown terms included.
"""

import math

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.analysis.token_stream import TermTable, TokenStream
from ir_engine.jit.decorators import kernel
from ir_engine.lsa.model import LsaModel, get_fitted_unexplained_count, has_themes
from ir_engine.lsa.tfidf import TfidfVectorizer, find_columns
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import F32, F64, I64, U32, U64

# A document has confidence 1 from this explained norm on, or from this ratio of the corpus's RMS norm if that is lower.
_MAX_REFERENCE_NORM = 0.3
_REFERENCE_RATIO = 0.5
# A document below this confidence counts as unexplained.
_MIN_EXPLAINED_CONFIDENCE = 0.7


def compute_idf(doc_count: int, doc_freq: I64 | int) -> F64:
    idf: F64 = np.log((doc_count + 1) / (doc_freq + 0.5))
    return idf


def get_unknown_idf(model: LsaModel) -> float:
    """Return the IDF of a term outside the matrix, whose doc_freq counts as 0."""
    return float(compute_idf(_get_fitted_row_count(model), 0))


def _get_fitted_row_count(model: LsaModel) -> int:
    """Return the number of passages and short documents at fit time, by inverting `compute_idf` for column 0."""
    return round(math.exp(model.vectorizer.idf[0]) * (int(model.doc_freqs[0]) + 0.5)) - 1


def _compute_squared_weights(vectorizer: TfidfVectorizer, unknown_idf: float, term_hashes: U64) -> F64:
    """Return a row for each term: (IDF², 0) in the matrix, (0, IDF²) outside it, and (0, 0) for a stopword."""
    columns = find_columns(vectorizer, term_hashes)
    is_known = columns >= 0
    return np.stack(
        [is_known * vectorizer.idf[columns] ** 2, (~is_known & ~is_stopword(term_hashes)) * unknown_idf**2], axis=1
    )


def compute_text_coverage(model: LsaModel, token_hashes: U64, boosts: F64 | None = None) -> float:
    """Return the norm of a text's known terms relative to that of all its content terms, or 0 if it has none."""
    weights = _compute_squared_weights(model.vectorizer, get_unknown_idf(model), token_hashes)
    known, unknown = weights.sum(axis=0) if boosts is None else boosts**2 @ weights
    return math.sqrt(known / (known + unknown)) if known else 0.0


@kernel
def _sum_squared_weights(codes: U32, offsets: I64, word_weights: F32, sums: F64) -> None:
    for row in range(len(offsets) - 1):
        known = unknown = 0.0
        for position in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            word_id = codes[position] >> np.uint32(1)
            known += word_weights[word_id, 0]
            unknown += word_weights[word_id, 1]
        sums[row, 0], sums[row, 1] = known, unknown


def compute_document_coverage(
    vectorizer: TfidfVectorizer, unknown_idf: float, tokens: TokenStream, terms: TermTable
) -> F64:
    """`compute_text_coverage` for each document of a stream without markers; NaN if it has no content term."""
    term_weights = _compute_squared_weights(vectorizer, unknown_idf, terms.hashes).astype(np.float32)
    # A marker has term id -1, which selects the appended zero row.
    word_weights = np.append(term_weights, np.zeros((1, 2), np.float32), axis=0)[terms.word_term_ids]
    sums = np.empty((len(tokens), 2))
    _sum_squared_weights(tokens.codes, tokens.offsets, word_weights, sums)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sqrt(sums[:, 0] / sums.sum(axis=1)))


def compute_rms_norm(model: LsaModel) -> float:
    """Return the root mean square of the norms of the fitted rows' projections."""
    return float(np.linalg.norm(model.singular_values)) / math.sqrt(_get_fitted_row_count(model))


def compute_document_confidence(model: LsaModel, projections: F32, coverage: F64) -> F64:
    """Return 1 for a document that the themes explain about as well as the fitted ones, or whose `coverage` is NaN."""
    reference_norm = min(_MAX_REFERENCE_NORM, _REFERENCE_RATIO * compute_rms_norm(model))
    explained_norms = np.sqrt(np.einsum("ij,ij->i", projections, projections)) * coverage
    return np.asarray(np.fmin(1, explained_norms / reference_norm))


def find_unexplained(confidence: F64) -> I64:
    return np.flatnonzero(confidence < _MIN_EXPLAINED_CONFIDENCE)


def count_new_unexplained(reader: IndexReader) -> int:
    """Count the live documents that the themes explain poorly, in excess of the rate at fit time.

    Files written before these statistics existed lack them, and count as 0.
    """
    manifest = reader.manifest
    if not (has_themes(reader) and manifest.changed):
        return 0
    current_count = sum(map(_count_unexplained, reader.segments))
    expected_count = get_fitted_unexplained_count(reader) * max(1, reader.doc_count / manifest.fitted)
    return int(min(manifest.changed, max(0, round(current_count - expected_count))))


def _count_unexplained(segment: SegmentReader) -> int:
    container = segment.vector_container
    return int(segment.is_live[container["unexplained"]].sum()) if container and "unexplained" in container else 0
