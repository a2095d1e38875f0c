"""Finding the values of a text field, and their words, from partial or misspelled text."""

import re
from collections import Counter

import numpy as np

from ir_engine.analysis.normalization import normalize_text
from ir_engine.search.facets import count_ordinals
from ir_engine.search.fields import Field
from ir_engine.search.value_lists import get_facet_values
from ir_engine.search.word_list import WordList
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import Bools
from ir_engine.util.cache import cached_on_owner

WORD = re.compile(r"[^\W_]+")
_MAX_SEARCHED_WORDS = 8


@cached_on_owner
def _get_normalized_values(reader: IndexReader, field: Field) -> list[str]:
    values = get_facet_values(reader, field)
    return [normalize_text(str(values.get_display_value(ordinal))) for ordinal in range(len(values.sorted_values))]


def match_values(reader: IndexReader, field: Field, text: str) -> Bools:
    """Return whether each facet value of `field` contains the words of `text`, ignoring case, accents and order."""
    values, normalized = _get_normalized_values(reader, field), normalize_text(text)
    is_match = np.ones(len(values), np.bool_)
    for word in normalized.replace(",", " ").split()[:_MAX_SEARCHED_WORDS]:
        is_match &= np.array([word in value for value in values], np.bool_)
    return is_match


@cached_on_owner
def _get_field_words(reader: IndexReader, field: Field) -> tuple[WordList, dict[str, tuple[int, str]]]:
    """Return the normalized words of `field` in live documents, and the count and the usual spelling of each."""
    values = get_facet_values(reader, field)
    spelling_counts: Counter[str] = Counter()
    for value, count in zip(values.sorted_values, count_ordinals(values, reader.live_docs).tolist(), strict=True):
        for spelling in WORD.findall(value) if count else ():
            spelling_counts[spelling] += count
    entries = {normalize_text(spelling): (count, spelling) for spelling, count in spelling_counts.most_common()[::-1]}
    return WordList(sorted(filter(None, entries))), entries


def correct_field_word(reader: IndexReader, field: Field, word: str, max_distance: int) -> str | None:
    """Return the word of the text field `field` that is nearest to `word`, or else completes it.

    Returns None if there is none, or if the field has `word` itself.
    """
    (word_list, entries), word = _get_field_words(reader, field), normalize_text(word)
    if word in entries or not entries:
        return None
    ordinals, distances = word_list.find_fuzzy_matches(word, max_distance)
    nearest = ordinals[distances == distances.min(initial=max_distance)].tolist()
    candidates = [word_list.words[ordinal] for ordinal in nearest or range(*word_list.find_prefix_range(word))]
    best = max(candidates, key=lambda candidate: (candidate.startswith(word), entries[candidate]), default=None)
    return best and entries[best][1]
