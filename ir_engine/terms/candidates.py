"""Counting and scoring candidate phrases, in memory that is nearly independent of the corpus size.

The first pass adds every occurrence to a count-min sketch with one row. The second counts exactly the n-grams whose
counter reached a minimum count. The sketch can only overcount, so every n-gram with that count is found. Neither pass
depends on how the documents are divided into segments.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.jit.decorators import kernel
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.terms.association import llr, pmi
from ir_engine.terms.scan import (
    MATCH_ALL_FILTER,
    HashFilter,
    combine_hash_arrays,
    find_hashes,
    get_slots,
    get_word_ids,
    group_hashes,
    scan_windows,
)
from ir_engine.util.arrays import F64, I64, U16, U32, U64
from ir_engine.util.executor import Executor

MIN_COUNT = 3
MAX_FREQUENT_COUNTERS = 100_000  # In a large corpus, the minimum count rises until about this many counters reach it.

_MAX_SKETCH_BITS = 25
_MAX_COUNTER = 2**16 - 1


@dataclass(frozen=True)
class Candidates:
    """The n-grams that are more frequent than chance, as parallel arrays.

    Attributes:
        hashes: The n-gram hashes.
        counts: The exact numbers of occurrences.
        llr: The log-likelihood ratios. A triple has the lower score of its two splits.
        pmi: The pointwise mutual information, likewise.
    """

    hashes: U64
    counts: I64
    llr: F64
    pmi: F64

    def select_rows(self, indexes: I64) -> Candidates:
        return Candidates(self.hashes[indexes], self.counts[indexes], self.llr[indexes], self.pmi[indexes])


@dataclass(frozen=True)
class _CountTable:
    """The counts of distinct n-grams or of distinct terms."""

    hashes: U64
    counts: I64
    term_hashes: U64  # For n-grams, three columns, of which the last is 0 for a pair. For terms, no columns.

    def get_counts(self, hashes: U64) -> I64:
        """All `hashes` must be present."""
        return self.counts[find_hashes(self.hashes, hashes)]

    def __add__(self, other: _CountTable) -> _CountTable:
        hashes = np.concatenate([self.hashes, other.hashes])
        first_indexes, group_ids = group_hashes(hashes)
        return _CountTable(
            hashes[first_indexes],
            np.bincount(group_ids, np.concatenate([self.counts, other.counts])).astype(np.int64),
            np.concatenate([self.term_hashes, other.term_hashes])[first_indexes],
        )


@kernel
def _increment_counters(slots: U32, counters: U16) -> None:
    for slot in slots:
        counters[slot] += counters[slot] < _MAX_COUNTER


def _list_sketch_slots(connector_hashes: U64, slot_count: int, segment: SegmentReader) -> U32:
    windows = scan_windows(segment, connector_hashes, MATCH_ALL_FILTER)
    return np.concatenate([get_slots(window.hashes, slot_count) for window in windows])


def _build_frequency_filter(
    segments: list[SegmentReader], connector_hashes: U64, executor: Executor
) -> tuple[HashFilter, int]:
    """The first pass. Return a filter that passes every n-gram with the minimum count, and that count."""
    token_count = sum(segment.live_token_count for segment in segments)
    counters = np.zeros(1 << min(_MAX_SKETCH_BITS, (token_count // 4 + 1024).bit_length()), np.uint16)
    for slots in executor.map(partial(_list_sketch_slots, connector_hashes, len(counters)), segments):
        _increment_counters(slots, counters)
    frequent, rank = counters[counters >= MIN_COUNT], MAX_FREQUENT_COUNTERS
    min_count = int(np.partition(frequent, -rank)[-rank]) if len(frequent) > rank else MIN_COUNT
    return HashFilter.from_mask(counters >= min_count), min_count


def _count_segment(
    connector_hashes: U64, hash_filter: HashFilter, segment: SegmentReader
) -> tuple[_CountTable, _CountTable]:
    """The second pass. Return the segment's counts of the n-grams that pass `hash_filter`, and of all terms."""
    terms, ngrams = segment.terms, None
    word_counts = np.zeros(len(terms.word_term_ids), np.int64)
    for window in scan_windows(segment, connector_hashes, hash_filter):
        first_indexes, group_ids = group_hashes(window.hashes)
        word_ids = get_word_ids(window, first_indexes)
        term_hashes = terms.hashes[terms.word_term_ids[word_ids]] * (word_ids >= 0)
        window_ngrams = _CountTable(window.hashes[first_indexes], np.bincount(group_ids), term_hashes)
        ngrams = ngrams + window_ngrams if ngrams else window_ngrams
        word_counts += window.word_counts
    assert ngrams  # There is always a window.
    term_counts = np.bincount(terms.word_term_ids + 1, word_counts)[1:].astype(np.int64)
    return ngrams, _CountTable(terms.hashes, term_counts, np.empty((len(term_counts), 0), np.uint64))


def _count_splits(term_hashes: U64, ngrams: _CountTable, terms: _CountTable) -> tuple[I64, I64]:
    """Return the counts of each n-gram's left and right parts, with a row for each of a triple's two splits."""
    is_triple = term_hashes[:, 2] != 0
    first, connector, last = term_hashes[is_triple].T
    left = np.tile(terms.get_counts(term_hashes[:, 0]), (2, 1))
    right = np.tile(terms.get_counts(np.where(is_triple, term_hashes[:, 2], term_hashes[:, 1])), (2, 1))
    left[0, is_triple] = ngrams.get_counts(combine_hash_arrays(first, connector))
    right[1, is_triple] = ngrams.get_counts(combine_hash_arrays(connector, last))
    return left, right


def find_candidates(segments: list[SegmentReader], connector_hashes: U64, executor: Executor) -> Candidates:
    """Return the pairs of content words and the triples with a connector in the middle, by descending LLR."""
    hash_filter, min_count = _build_frequency_filter(segments, connector_hashes, executor)
    ngrams, terms = (
        _CountTable(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty((0, column_count), np.uint64))
        for column_count in (3, 0)
    )
    for segment_ngrams, segment_terms in executor.map(partial(_count_segment, connector_hashes, hash_filter), segments):
        ngrams, terms = ngrams + segment_ngrams, terms + segment_terms
    first, second, third = ngrams.term_hashes.T
    is_complete = (third != 0) | ~(is_stopword(first) | is_stopword(second))  # Not half of a triple.
    selected = np.flatnonzero(is_complete & (ngrams.counts >= min_count))
    hashes, counts = ngrams.hashes[selected], ngrams.counts[selected]
    table = (counts, *_count_splits(ngrams.term_hashes[selected], ngrams, terms), terms.counts.sum())
    candidates = Candidates(hashes, counts, llr(*table).min(axis=0), pmi(*table).min(axis=0))
    order = np.lexsort((hashes, -candidates.llr))
    return candidates.select_rows(order[candidates.pmi[order] > 0])
