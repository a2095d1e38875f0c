"""The words and phrases of the fitted model, recounted over the live documents after a deletion.

Each segment is scanned once. Its result serves later commits until its deletions or the model change.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.analysis.analyzer import Analyzer
from ir_engine.lsa.model import read_fitted_phrases
from ir_engine.store.container import ContainerFile
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import get_live_surface_forms
from ir_engine.terms.association import llr, pmi
from ir_engine.terms.examples import SpellingCounts, count_spellings
from ir_engine.terms.phrase import Phrase, sort_phrases
from ir_engine.terms.scan import (
    combine_hash_arrays,
    find_phrase_candidates,
    get_word_ids,
    group_hashes,
)
from ir_engine.util.arrays import I64, U64, Bools
from ir_engine.util.executor import start_executor


@dataclass(frozen=True)
class _SegmentCounts:
    """Statistics of one segment's live titles and texts."""

    token_count: int
    is_word_live: Bools
    counts: I64  # For each of `_PhraseCounter.hashes`.
    spellings: SpellingCounts  # Phrases are identified by their index in `_PhraseCounter.hashes`.


class _PhraseCounter:
    """Counts one model's phrases, and the terms and pairs that their scores depend on."""

    def __init__(self, analyzer: Analyzer, phrases: list[Phrase]) -> None:
        self.phrases = phrases
        self.segment_counts: WeakKeyDictionary[SegmentReader, _SegmentCounts] = WeakKeyDictionary()
        phrase_words = [analyzer.tokenize_spellings(phrase.text) for phrase in phrases]
        # The first, second and last word. For a pair, the second is the last.
        key_words = [word for words in phrase_words for word in (words[0], words[:2][-1], words[-1])]
        first, second, last = analyzer.hash_words(key_words).reshape(-1, 3).T
        is_triple = np.array([len(words) > 2 for words in phrase_words], np.bool_)
        head = np.where(is_triple, combine_hash_arrays(first, second), first)
        tail = np.where(is_triple, combine_hash_arrays(second, last), last)
        phrase_hashes = np.array([phrase.key for phrase in phrases], np.uint64)
        self.hashes, indexes = np.unique(np.stack([phrase_hashes, head, first, last, tail]), return_inverse=True)
        # Indexes into `hashes`. The left and right ones have a row for each of the two splits of a phrase.
        self.phrase_indexes, self.left_indexes, self.right_indexes = indexes[0], indexes[1:3], indexes[3:]

    def count_segment(self, segment: SegmentReader) -> _SegmentCounts:
        terms, occurrences = segment.terms, find_phrase_candidates(segment, self.hashes)
        term_counts = np.bincount(terms.word_term_ids + 1, occurrences.word_counts, len(terms.hashes) + 1)[1:]
        indexes, size = self._find_indexes(occurrences.hashes), len(self.hashes)
        counts = np.bincount(indexes, minlength=size)[:size]
        counts += np.bincount(self._find_indexes(terms.hashes), term_counts, size)[:size].astype(np.int64)
        selected = np.flatnonzero(np.isin(indexes, self.phrase_indexes))
        spellings = count_spellings(segment, indexes[selected], get_word_ids(occurrences, selected))
        return _SegmentCounts(len(occurrences.tokens.codes), occurrences.word_counts > 0, counts, spellings)

    def _find_indexes(self, hashes: U64) -> I64:
        """Return the index of each hash in `self.hashes`, or a larger value for an absent one."""
        return group_hashes(np.concatenate([self.hashes, hashes]))[1][len(self.hashes) :].astype(np.int64)


class LiveTerms:
    """The model's terms in one commit."""

    def __init__(self, reader: IndexReader, model_file: ContainerFile) -> None:
        self._counter = model_file.cache.get_or_compute(
            _PhraseCounter, lambda: _PhraseCounter(reader.analyzer, read_fitted_phrases(model_file))
        )
        shared_counts = self._counter.segment_counts
        if missing := [segment for segment in reader.segments if segment not in shared_counts]:
            with start_executor() as executor:
                shared_counts.update(zip(missing, executor.map(self._counter.count_segment, missing), strict=True))
        self._segment_counts = {segment: shared_counts[segment] for segment in reader.segments}
        self._get_live_spellings = cache(get_live_surface_forms)

    @cached_property
    def phrases(self) -> dict[int, Phrase]:
        """The phrases that still occur, by hash and by descending LLR, with their live counts, scores and spellings."""
        counter, parts = self._counter, self._segment_counts.values()
        counts = sum((part.counts for part in parts), np.zeros(len(counter.hashes), np.int64))
        spellings: SpellingCounts = Counter()
        for part in parts:
            spellings.update(part.spellings)
        # The most frequent spelling of a phrase is entered last. Ties go to the first in alphabetical order.
        words = dict(sorted(sorted(spellings, reverse=True), key=spellings.__getitem__))
        rows = np.flatnonzero(counts[counter.phrase_indexes])
        indexes = counter.phrase_indexes[rows]
        contingency = counts[indexes], counts[counter.left_indexes[:, rows]], counts[counter.right_indexes[:, rows]]
        token_count = sum(part.token_count for part in parts)
        llrs, pmis = (score(*contingency, token_count).min(axis=0).tolist() for score in (llr, pmi))
        fitted_phrases = map(counter.phrases.__getitem__, rows.tolist())
        phrases = [
            replace(
                phrase,
                text=_replace_words(phrase.text, words[index]),
                count=int(counts[index]),
                llr=llr_value,
                pmi=pmi_value,
            )
            for phrase, index, llr_value, pmi_value in zip(fitted_phrases, indexes.tolist(), llrs, pmis, strict=True)
        ]
        return {phrase.key: phrase for phrase in sort_phrases(phrases)}

    def get_surface_form(self, term_hash: int, fitted_form: str) -> str | None:
        """Return a live spelling of a term or phrase, preferably `fitted_form`, or None if it no longer occurs."""
        if term_hash in self.phrases:
            return self.phrases[term_hash].text
        fallback = None
        for segment in self._segment_counts:
            forms = self._list_surface_forms(segment, term_hash)
            if fitted_form in forms:
                return fitted_form
            fallback = fallback or next(iter(forms), None)
        return fallback

    def _list_surface_forms(self, segment: SegmentReader, term_hash: int) -> list[str]:
        low, high = (segment.terms.hashes.searchsorted(np.uint64(term_hash), side) for side in ("left", "right"))
        offsets, word_ids = segment.term_words
        return [
            self._get_live_spellings(segment).get(word_id) or segment.vocabulary.words[word_id]
            for word_id in word_ids[offsets[low] : offsets[high]].tolist()
            if self._segment_counts[segment].is_word_live[word_id]
        ]


def _replace_words(text: str, words: tuple[str, ...]) -> str:
    """Return `words` with the spacing of the phrase `text`, which has none in a script without spaces."""
    if text.count(" ") == len(words) - 1:
        return " ".join(words)
    for (start, stop), word in reversed(list(zip(tokenizer.find_token_spans(text).tolist(), words, strict=False))):
        text = text[:start] + word + text[stop:]
    return text
