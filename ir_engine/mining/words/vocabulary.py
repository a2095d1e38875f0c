"""The vocabulary of the word spaces: the terms and phrases of the live titles and texts, with their frequencies."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.data_filter import is_readable, remove_data
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.errors import NotFoundError, UsageError
from ir_engine.lsa.model import get_phrases
from ir_engine.mining.words.cooccurrence import HashLookup, find_phrase_occurrences
from ir_engine.search.lexicon import get_lexicon
from ir_engine.store.postings import compute_term_stats
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import get_word_shapes
from ir_engine.terms.scan import combine_hash_arrays
from ir_engine.util import progress
from ir_engine.util.arrays import I32, I64, U32, U64, Bools
from ir_engine.util.cache import cached_on_owner
from ir_engine.util.executor import start_executor

_MAX_ENTRIES = 100_000
_MAX_PHRASE_TOKENS = 3


@dataclass(frozen=True)
class CorpusVocabulary:
    """The terms and phrases above a minimum count, by descending count and then by hash. An entry is an index.

    Occurrences in encoded data and in tables of numbers are not counted.
    """

    hashes: U64
    surface_forms: list[str]  # The most frequent spelling of each entry.
    counts: I64
    doc_freqs: I64  # 0 for a phrase.
    phrase_hashes: U64
    excluded_hashes: U64  # Live terms and phrases that are too rare for an entry.
    analyzer: Analyzer

    @cached_property
    def is_phrase(self) -> Bools:
        return np.isin(self.hashes, self.phrase_hashes)

    @cached_property
    def is_readable(self) -> Bools:
        """Whether each entry may be offered as a word. Numbers and digests are not."""
        return np.asarray(np.fromiter(map(is_readable, self.surface_forms), np.bool_) | is_stopword(self.hashes))

    @cached_property
    def targets(self) -> I64:
        """The entries that get a vector: content words and phrases."""
        return np.flatnonzero(~is_stopword(self.hashes))

    @cached_property
    def contexts(self) -> I64:
        """The entries that count as context: content words."""
        return self.targets[~self.is_phrase[self.targets]]

    @cached_property
    def _lookup(self) -> HashLookup:
        return HashLookup(self.hashes)

    def make_lookup(self, entries: I64 | I32) -> HashLookup:
        """Return a map from the hashes of `entries` to their indexes in `entries`."""
        return HashLookup(self.hashes[entries])

    def find_entries(self, text: str) -> I32:
        """Return the entry of a word or phrase, or else the entries of its content words."""
        if not isinstance(text, str):
            raise UsageError(f"word must be a string, not {type(text).__name__}.")
        words = self.analyzer.tokenize_spellings(text)
        if not words:
            raise NotFoundError(f"{text!r} contains no word. Give a word or a phrase.")
        hashes = self.analyzer.hash_words(words)
        if (
            1 < len(hashes) <= _MAX_PHRASE_TOKENS
            and (entries := self._lookup.find_indexes(combine_hash_arrays(*hashes[:, None])))[0] >= 0
        ):
            return entries
        content_indexes = np.flatnonzero(~is_stopword(hashes))
        if not len(content_indexes):
            raise NotFoundError(f"Stopwords such as {words[0]!r} have no vector. Give a content word.")
        entries = self._lookup.find_indexes(hashes[content_indexes])
        if entries.min() >= 0:
            return entries
        missing_index = content_indexes[entries.argmin()]
        cause = (
            "is too rare in this index to have a vector. Search for it, or add documents that use it."
            if hashes[missing_index] in self.excluded_hashes
            else "is in no title or text of this index. Check its spelling."
        )
        raise NotFoundError(f"The word {words[missing_index]!r} {cause}")


@cached_on_owner
def get_vocabulary(reader: IndexReader) -> CorpusVocabulary:
    phrase_forms = {phrase.key: phrase.text for phrase in get_phrases(reader)}
    phrase_hashes = np.array(list(phrase_forms), np.uint64)
    with start_executor() as executor, progress.track_step("Counting words"):
        segment_stats = executor.map(partial(_count_terms, phrase_hashes), reader.segments)
        hashes, (doc_freqs, counts, unfiltered_counts) = _merge_stats(segment_stats)
        frequent = np.flatnonzero(counts >= _get_min_count(int(counts[~np.isin(hashes, phrase_hashes)].sum())))
        selected = frequent[np.argsort(-counts[frequent], kind="stable")[:_MAX_ENTRIES]]
        surface_forms = _find_surface_forms(reader, hashes[selected]) | phrase_forms
    is_excluded = unfiltered_counts > 0
    is_excluded[selected] = False
    return CorpusVocabulary(
        hashes=hashes[selected],
        surface_forms=[surface_forms[term_hash] for term_hash in hashes[selected].tolist()],
        counts=counts[selected],
        doc_freqs=doc_freqs[selected],
        phrase_hashes=phrase_hashes,
        excluded_hashes=hashes[is_excluded],
        analyzer=reader.analyzer,
    )


def _get_min_count(token_count: int) -> int:
    """Return 1 up to about 3,000 tokens, and one more for each factor of ten, up to 5."""
    return min(max(round(math.log10(token_count + 1)) - 2, 1), 5)


def _count_terms(phrase_hashes: U64, segment: SegmentReader) -> tuple[U64, U32]:
    """Return the hashes of the segment's terms and phrases, and a row for each: doc_freq, count, count with data."""
    phrases = find_phrase_occurrences(segment, phrase_hashes)
    hashes, counts = np.unique(phrases.hashes, return_counts=True)
    tokens, terms = remove_data(phrases.tokens, get_word_shapes(segment), keep_short_numbers=True), segment.terms
    unfiltered_counts = np.bincount(terms.word_term_ids + 1, phrases.word_counts, len(terms.hashes) + 1)[1:]
    term_stats = np.column_stack([compute_term_stats(tokens, terms), unfiltered_counts])
    stats = np.vstack([term_stats, np.column_stack([0 * counts, counts, counts])])
    return np.append(segment.terms.hashes, hashes), stats.astype(np.uint32)


def _merge_stats(segment_stats: Iterable[tuple[U64, U32]]) -> tuple[U64, list[I64]]:
    hashes, stats = zip((np.empty(0, np.uint64), np.empty((0, 3), np.uint32)), *segment_stats, strict=True)
    distinct_hashes, inverse = np.unique(np.concatenate(hashes), return_inverse=True)
    return distinct_hashes, [np.bincount(inverse, column).astype(np.int64) for column in np.vstack(stats).T]


def _find_surface_forms(reader: IndexReader, term_hashes: U64) -> dict[int, str]:
    """Return each term's most frequent word. Ties go to the first in alphabetical order."""
    lexicon = get_lexicon(reader)
    word_ids = np.flatnonzero(np.isin(lexicon.term_hashes, term_hashes))
    word_ids = word_ids[np.argsort(-lexicon.frequencies[word_ids], kind="stable")[::-1]]  # The dict keeps the last.
    return dict(
        zip(lexicon.term_hashes[word_ids].tolist(), map(lexicon.get_surface_form, word_ids.tolist()), strict=True)
    )
