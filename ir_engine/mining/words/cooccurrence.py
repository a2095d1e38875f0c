"""Distance-weighted co-occurrence counts over a segment's live titles and texts."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ir_engine.analysis.data_filter import find_data_tokens
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import kernel
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import get_word_shapes
from ir_engine.terms.scan import Occurrences, find_phrase_candidates
from ir_engine.util.arrays import I32, I64, U8, U64

# Content words on each side. The nearest has weight WINDOW_RADIUS and the farthest 1: integers, so sums are exact.
WINDOW_RADIUS = 5


class HashLookup:
    """Maps hashes to their indexes in an unsorted array of distinct hashes."""

    def __init__(self, hashes: U64) -> None:
        self.size = len(hashes)
        order = np.argsort(hashes)
        self._sorted_hashes = hashes[order]
        self._indexes = np.append(order, -1).astype(np.int32)

    def find_indexes(self, hashes: U64) -> I32:
        """Return the index of each hash, or -1."""
        low, high = self._sorted_hashes.searchsorted(hashes), self._sorted_hashes.searchsorted(hashes, "right")
        return self._indexes[np.where(low < high, low, -1)]


def find_phrase_occurrences(segment: SegmentReader, phrase_hashes: U64) -> Occurrences:
    """Return the segment's tokens, and its occurrences of exactly these phrases."""
    candidates = find_phrase_candidates(segment, phrase_hashes)
    is_match = np.isin(candidates.hashes, phrase_hashes)
    return Occurrences(
        candidates.tokens, candidates.hashes[is_match], candidates.packed_positions[is_match], candidates.word_counts
    )


@dataclass(frozen=True)
class CooccurrenceCounter:
    """Counts the context words around each target, a word or a phrase. Windows skip stopwords."""

    targets: HashLookup
    phrase_hashes: U64

    def count_segment(self, segment: SegmentReader, contexts: HashLookup | None = None) -> csr_array:
        """Return a row for each target, with a column for each of `contexts`, or else for each term of `segment`."""
        phrases, terms = find_phrase_occurrences(segment, self.phrase_hashes), segment.terms
        token_term_ids = terms.word_term_ids[phrases.tokens.codes >> 1]
        is_content = ~is_stopword(terms.hashes)[token_term_ids]
        # Position increments: 0 for a stopword, and a gap between documents so that no window spans two.
        increments, offsets = is_content.astype(np.int32), phrases.tokens.offsets
        increments[offsets[offsets < len(increments)]] += WINDOW_RADIUS
        positions = np.cumsum(increments, dtype=np.int32) - np.int32(1)
        is_content &= ~find_data_tokens(phrases.tokens, get_word_shapes(segment), keep_short_numbers=True)
        word_positions, term_ids = positions[is_content], token_term_ids[is_content]
        position_columns = np.full(int(increments.sum()) + WINDOW_RADIUS, -1, np.int32)
        position_columns[word_positions] = contexts.find_indexes(terms.hashes)[term_ids] if contexts else term_ids

        first_tokens, is_triple = phrases.packed_positions >> 1, phrases.packed_positions & 1
        phrase_lengths = positions[first_tokens + 1 + is_triple] - positions[first_tokens] + 1
        rows = np.append(self.targets.find_indexes(terms.hashes)[term_ids], self.targets.find_indexes(phrases.hashes))
        lengths = np.append(np.ones(len(word_positions), np.uint8), phrase_lengths.astype(np.uint8))
        is_target = rows >= 0
        spans = csr_array(
            (lengths[is_target], (rows[is_target], np.append(word_positions, positions[first_tokens])[is_target])),
            (self.targets.size, len(position_columns)),
        )
        return _count_windows(spans, position_columns, contexts.size if contexts else len(terms.hashes))


def _count_windows(spans: csr_array, position_columns: I32, column_count: int) -> csr_array:
    """`spans[target, position]` is the length of an occurrence. `position_columns` has the context there, or -1."""
    capacity = int(np.minimum(2 * WINDOW_RADIUS * np.diff(spans.indptr).astype(np.int64), column_count).sum()) + 1
    starts = np.zeros(len(spans.indptr), np.int32)
    columns, counts = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    _accumulate_windows(
        position_columns,
        (spans.indptr.astype(np.int64), spans.indices.astype(np.int32, copy=False), spans.data),
        np.zeros(column_count, np.int32),
        starts,
        columns,
        counts,
    )
    return csr_array((counts[: starts[-1]], columns[: starts[-1]], starts), (spans.shape[0], column_count))


@kernel
def _accumulate_windows(
    position_columns: I32, spans: tuple[I64, I32, U8], accumulators: I32, starts: I32, columns: I32, counts: I32
) -> None:
    """Fill the CSR arrays `starts`, `columns` and `counts`. `accumulators` has a zero for each column."""
    span_starts, positions, lengths = spans
    entry_count = 0
    for row in range(len(span_starts) - 1):
        for span in range(span_starts[row], span_starts[row + 1]):
            for gap in range(WINDOW_RADIUS):
                for column in (
                    position_columns[positions[span] - 1 - gap],
                    position_columns[positions[span] + lengths[span] + gap],
                ):
                    if column >= 0:
                        columns[entry_count] = column
                        entry_count += accumulators[column] == 0
                        accumulators[column] += WINDOW_RADIUS - gap
        for entry in range(starts[row], entry_count):
            counts[entry] = accumulators[columns[entry]]
            accumulators[columns[entry]] = 0
        starts[row + 1] = entry_count
