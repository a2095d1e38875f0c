"""Random indexing: each context word has a sparse index vector, and a target sums those of its context words.

Index vectors are derived from term hashes and the sums are integers, so the result is independent of document order.
They have no negative entries, so PPMI can be applied to the sums.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ir_engine.errors import UsageError
from ir_engine.mining.words.cooccurrence import CooccurrenceCounter
from ir_engine.mining.words.ppmi import BLOCK_ROWS, compute_ppmi_weights
from ir_engine.mining.words.vocabulary import get_vocabulary
from ir_engine.mining.words.word_space import ContextWord, WordSpace
from ir_engine.search.query.variants import respell_text
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util import progress
from ir_engine.util.arrays import F32, I32, I64, U64, select_top_k
from ir_engine.util.executor import start_executor
from ir_engine.util.validation import validate_integer


class RandomSpace(WordSpace):
    """A random indexing space. It keeps the raw sums, so it can be updated and traced."""

    def __init__(self, reader: IndexReader, sums: I32) -> None:
        self._sums = sums  # A row for each target of the vocabulary.
        super().__init__(reader, get_vocabulary(reader).targets, _compute_vectors(sums))

    def unweighted(self) -> WordSpace:
        """Return the space of the raw sums, without PPMI or centring."""
        return WordSpace(self._reader, self._vocabulary.targets, self._sums.astype(np.float32))

    def trace(self, dimension: int, word: str | None = None, k: int = 10) -> list[ContextWord]:
        """Return the top `k` context words of `dimension`, by frequency or by their contribution to `word`."""
        dimension = validate_integer("dimension", dimension, 0, self.dimensions - 1)
        k = validate_integer("k", k, 1)
        vocabulary = self._vocabulary
        nonzero_dimensions = _get_nonzero_dimensions(vocabulary.hashes[vocabulary.contexts], self.dimensions)
        entries = vocabulary.contexts[(nonzero_dimensions == dimension).any(axis=1)]
        weights = vocabulary.counts[entries]
        if word is not None:
            targets = vocabulary.make_lookup(np.unique(vocabulary.find_entries(respell_text(self._reader, word))))
            counter, contexts = CooccurrenceCounter(targets, vocabulary.phrase_hashes), vocabulary.make_lookup(entries)
            counts = (counter.count_segment(segment, contexts).sum(axis=0) for segment in self._reader.segments)
            weights = sum(counts, np.zeros_like(weights))
        return [
            ContextWord(vocabulary.surface_forms[entries[index]], int(weights[index]))
            for index in select_top_k(weights, k)
        ]

    def build_updated_space(self, reader: IndexReader) -> RandomSpace:
        """Return the space of the commit `reader`, equal to a full build, from the documents that differ."""
        old, new = self._vocabulary, get_vocabulary(reader)
        if len({(analyzer.language, analyzer.stopwords) for analyzer in (old.analyzer, new.analyzer)}) > 1:
            raise UsageError("The two indexes are in different languages. Build the word space without `since`.")
        old_rows = old.make_lookup(old.targets).find_indexes(new.hashes[new.targets])
        retained_rows, added_rows = np.flatnonzero(old_rows >= 0), np.flatnonzero(old_rows < 0)
        sums = self._sums[old_rows]
        sums[added_rows] = 0
        _add_contexts(sums, retained_rows, reader, _subtract_documents(reader, self._reader))
        _add_contexts(sums, retained_rows, reader, _subtract_documents(self._reader, reader), sign=-1)
        # A word that has just reached the minimum count needs its earlier occurrences too.
        _add_contexts(sums, added_rows, reader, reader.segments if len(added_rows) else [])
        return RandomSpace(reader, sums)


def build_random_space(reader: IndexReader, dimensions: int) -> RandomSpace:
    sums = np.zeros((len(get_vocabulary(reader).targets), dimensions), np.int32)
    _add_contexts(sums, np.arange(len(sums)), reader, reader.segments)
    return RandomSpace(reader, sums)


def _get_nonzero_dimensions(term_hashes: U64, dimensions: int) -> I64:
    """Return the two distinct dimensions in which each term's index vector is 1, from bits 32-63 and 1-31."""
    high, low = (term_hashes >> 32).astype(np.int64), (term_hashes.astype(np.uint32) >> 1).astype(np.int64)
    return np.column_stack([high, high + 1 + low % (dimensions - 1)]) % dimensions


def _add_contexts(sums: I32, rows: I64, reader: IndexReader, segments: list[SegmentReader], sign: int = 1) -> None:
    """Add `sign` times the contexts in `segments` to `sums[rows]`. Rows are the targets of `reader`'s vocabulary."""
    vocabulary, dimensions = get_vocabulary(reader), sums.shape[1]
    counter = CooccurrenceCounter(vocabulary.make_lookup(vocabulary.targets[rows]), vocabulary.phrase_hashes)

    def compute_segment_sums(segment: SegmentReader) -> csr_array:
        columns = _get_nonzero_dimensions(segment.terms.hashes, dimensions).astype(np.int32)
        starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
        values = np.full(columns.size, sign, np.int32)
        return counter.count_segment(segment) @ csr_array((values, columns.ravel(), starts), (len(columns), dimensions))

    with start_executor() as executor, progress.track_step("Summing contexts", len(segments)) as advance:
        for segment_sums in executor.map(compute_segment_sums, segments):
            sums[np.repeat(rows, np.diff(segment_sums.indptr)), segment_sums.indices] += segment_sums.data
            advance(1)


def _subtract_documents(reader: IndexReader, other: IndexReader) -> list[SegmentReader]:
    """Return views of `reader`'s segments in which the documents that are also live in `other` count as deleted."""
    is_live_in_other = {segment.ref.file: segment.is_live for segment in other.segments}
    return [
        SegmentReader(segment.directory, replace(segment.ref, deleted=deleted.astype("<u2").tobytes()), segment)
        for segment in reader.segments
        if len(deleted := np.flatnonzero(~segment.is_live | is_live_in_other.get(segment.ref.file, False)))
        < len(segment)
    ]


def _compute_vectors(sums: I32) -> F32:
    """Apply PPMI and centre each row. Without centring, all rows are non-negative and every cosine is high."""
    totals = sums.sum(axis=0, dtype=np.int64)
    probabilities = (np.maximum(totals, 1) / max(totals.sum(), 1)).astype(np.float32)
    vectors = np.empty(sums.shape, np.float32)
    for start in range(0, len(sums), BLOCK_ROWS):
        block = sums[start : start + BLOCK_ROWS]
        row_totals = np.maximum(block.sum(axis=1, keepdims=True), 1).astype(np.float32)
        weights = compute_ppmi_weights(block, row_totals * probabilities)
        vectors[start : start + BLOCK_ROWS] = weights - weights.mean(axis=1, keepdims=True)
    return vectors
