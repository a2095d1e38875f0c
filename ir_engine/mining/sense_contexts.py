"""The contexts of a word's occurrences, and their feature vectors for word sense induction."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ir_engine.analysis.token_stream import TermTable, TokenStream
from ir_engine.lsa.grouping import find_used_columns
from ir_engine.lsa.model import LsaModel
from ir_engine.lsa.svd import compute_truncated_svd
from ir_engine.lsa.tfidf import CsrArray, SparseRows
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, I64, U64, Array, sample_indexes
from ir_engine.util.executor import start_executor
from ir_engine.vectors.kmeans import normalize_rows

_MAX_OCCURRENCES = 6000
_DOCUMENT_BATCH_SIZE = 256
_WINDOW_RADIUS = 50  # Tokens on each side. A token's weight is 1 / sqrt(distance).
_LOCAL_SLOT_WEIGHTS = np.array([1, 1, 1, 0.5, 0.5], np.float32)  # The surface form, then offsets -1, +1, -2, +2.
_LOCAL_WEIGHT, _THEME_WEIGHT = 0.45, 0.7  # Relative to the window terms.
_LOCAL_WEIGHT_SMOOTHING = 200  # In occurrences.
_REDUCED_DIMENSION = 20


@dataclass(frozen=True)
class Contexts:
    """Arrays with a row for each occurrence."""

    doc_ids: I64
    positions: I64  # The token position in the document.
    window_hashes: U64  # Term hashes to the left, nearest first, then to the right; 0 outside the document.
    local_hashes: U64  # A hash for each of `_LOCAL_SLOT_WEIGHTS`. Stopwords and punctuation count as neighbours.

    def __len__(self) -> int:
        return len(self.doc_ids)

    def select_rows(self, rows: Array) -> Contexts:
        return Contexts(*(array[rows] for array in vars(self).values()))


def sample_contexts(reader: IndexReader, token_hashes: U64, is_compound: bool = False) -> Contexts | None:
    """Return the live occurrences of a token sequence, sampled evenly over and within documents, or None."""
    candidates = [np.empty(0, np.int64)]
    for segment_index, segment in enumerate(reader.segments):
        local_doc_ids = reduce(np.intersect1d, map(segment.read_postings, token_hashes))
        candidates.append(make_doc_id(segment_index, local_doc_ids.astype(np.int64)))
    doc_ids = np.concatenate(candidates)
    # A phrase needs a larger sample, since few documents that contain its words contain the phrase.
    doc_ids = doc_ids[sample_indexes(len(doc_ids), _MAX_OCCURRENCES * len(token_hashes) ** 2)]
    # The limit keeps one document with many occurrences from forming a sense by itself.
    max_per_document = max(2, _MAX_OCCURRENCES // 4 // max(1, len(doc_ids)))
    parts = [
        extract_contexts(
            segment.read_tokens(local_doc_ids),
            segment.terms,
            token_hashes,
            doc_ids[start + indexes],
            max_per_document,
            is_compound=is_compound,
        )
        for start in range(0, len(doc_ids), _DOCUMENT_BATCH_SIZE)
        for segment, local_doc_ids, indexes in reader.group_by_segment(doc_ids[start : start + _DOCUMENT_BATCH_SIZE])
    ]
    if not any(parts):
        return None
    contexts = Contexts(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    return contexts.select_rows(sample_indexes(len(contexts), _MAX_OCCURRENCES))


def extract_contexts(
    tokens: TokenStream,
    terms: TermTable,
    token_hashes: U64,
    doc_ids: I64,
    max_per_document: int = _MAX_OCCURRENCES,
    *,
    is_compound: bool = False,
) -> Contexts:
    """Return the contexts of the sequence `token_hashes` in `tokens`, whose documents have the ids `doc_ids`.

    With `is_compound`, the tokens are parts of one word, between which the tokenizer marks a break.
    """
    length = len(token_hashes)
    stream = np.append(terms.hashes[terms.word_term_ids[tokens.codes >> 1]], np.zeros(length, np.uint64))
    follows_break = np.append(tokens.codes & 1, np.ones(length + 1, np.uint32)).astype(np.bool_)
    first = np.flatnonzero(stream == token_hashes[0])
    for offset in range(1, length):
        first = first[(stream[first + offset] == token_hashes[offset]) & (is_compound | ~follows_break[first + offset])]

    rows = tokens.offsets.searchsorted(first, "right") - 1
    counts = np.bincount(rows)
    ranks = np.arange(len(first)) - (np.cumsum(counts) - counts)[rows]
    is_sampled = ranks % -(-counts[rows] // max_per_document) == 0
    first, rows = first[is_sampled], rows[is_sampled]
    last = first + length - 1

    distances = np.arange(1, _WINDOW_RADIUS + 1)
    positions = np.hstack([first[:, None] - distances, last[:, None] + distances])
    is_in_document = (positions >= tokens.offsets[rows, None]) & (positions < tokens.offsets[rows + 1, None])
    window = stream[np.where(is_in_document, positions, -1)]
    has_left, has_right = ~follows_break[first], ~follows_break[last + 1]
    local_hashes = np.stack(
        [
            tokens.vocabulary.word_hashes[tokens.codes[last] >> 1],
            window[:, 0] * has_left,
            window[:, _WINDOW_RADIUS] * has_right,
            window[:, 1] * (has_left & ~follows_break[first - 1]),
            window[:, _WINDOW_RADIUS + 1] * (has_right & ~follows_break[last + 2]),
        ],
        axis=1,
    )
    local_hashes += np.arange(local_hashes.shape[1], dtype=np.uint64)  # A word is a different feature in each slot.
    window[np.isin(window, token_hashes)] = 0
    return Contexts(doc_ids[rows], first - tokens.offsets[rows], window, local_hashes)


class ContextVectorizer:
    """Converts contexts to sparse feature rows, and to dense vectors by an SVD fitted on one word's contexts."""

    def __init__(self, model: LsaModel, contexts: Contexts) -> None:
        self._model = model
        hashes, counts = np.unique(contexts.local_hashes, return_counts=True)
        self._local_hashes = hashes[counts > 1]
        self._local_idf = np.sqrt(np.log(len(contexts) / counts[counts > 1])).astype(np.float32)
        # With few occurrences, a shared neighbour such as "the" is more likely to be chance than to indicate a sense.
        self._local_weight = _LOCAL_WEIGHT * (len(contexts) / (len(contexts) + _LOCAL_WEIGHT_SMOOTHING)) ** 0.5
        _, features = self._compute_features(contexts)
        self._columns = find_used_columns(features)
        block = SparseRows.from_csr(features[:, self._columns])
        with start_executor(threads=1) as executor:
            self._axes, _ = compute_truncated_svd(
                [block], [len(block.columns)], len(self._columns), _REDUCED_DIMENSION, executor
            )

    def vectorize_contexts(self, contexts: Contexts) -> tuple[F32, CsrArray]:
        """Return a dense unit vector and a sparse row for each context."""
        rows, features = self._compute_features(contexts)
        return normalize_rows(features[:, self._columns] @ self._axes), rows

    def _compute_features(self, contexts: Contexts) -> tuple[CsrArray, CsrArray]:
        """Return the matrices [window terms | local features] and [window terms | local features | themes]."""
        from scipy.sparse import csr_array, hstack

        vectorizer = self._model.vectorizer
        distance_weights = np.tile(np.arange(1, _WINDOW_RADIUS + 1, dtype=np.float32) ** -0.5, 2)
        terms = _make_weighted_rows(contexts.window_hashes, distance_weights, vectorizer.term_hashes, vectorizer.idf)
        local = _make_weighted_rows(contexts.local_hashes, _LOCAL_SLOT_WEIGHTS, self._local_hashes, self._local_idf)
        rows = hstack([terms, local * self._local_weight], "csr", np.float32)
        themes = csr_array(normalize_rows(terms @ self._model.term_vectors) * _THEME_WEIGHT)
        return rows, hstack([rows, themes], "csr", np.float32)


def _make_weighted_rows(hashes: U64, slot_weights: F32, column_hashes: U64, column_weights: F32) -> CsrArray:
    """Return an L2-normalized row for each row of `hashes`, with a column for each of the sorted `column_hashes`."""
    from scipy.sparse import csr_array

    columns = column_hashes.searchsorted(hashes)
    is_known = (np.append(column_hashes, np.uint64(0))[columns] == hashes) & (columns < len(column_hashes))
    (rows, slots), columns = np.nonzero(is_known), columns[is_known]
    weights = slot_weights[slots] * column_weights[columns]
    matrix = csr_array((weights, (rows, columns)), (len(hashes), len(column_hashes)))
    entry_rows = np.repeat(np.arange(len(hashes)), np.diff(matrix.indptr))
    matrix.data /= np.sqrt(np.maximum(np.bincount(entry_rows, np.square(matrix.data)), 1e-30))[entry_rows]
    return matrix
