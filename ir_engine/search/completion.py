"""Query completion, from the collocations and unstemmed words of live documents."""

import re
from bisect import bisect_left
from itertools import islice

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.analysis.data_filter import find_data_tokens
from ir_engine.analysis.normalization import normalize_text
from ir_engine.lsa.model import get_phrases
from ir_engine.search.fields import find_field
from ir_engine.search.lexicon import get_lexicon
from ir_engine.search.matching.compiler import match_phrase
from ir_engine.search.query.parser import validate_query_text
from ir_engine.search.query.variants import MAX_COMPOUND_EXPANSIONS, get_compound_list, list_splits, restore_accents
from ir_engine.search.word_list import MAX_CHARACTER
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import get_word_shapes
from ir_engine.util.arrays import I64
from ir_engine.util.cache import cached_on_owner
from ir_engine.util.validation import validate_integer

_MAX_TAIL_LENGTH, _MAX_TAIL_WORDS = 200, 3  # How much of the end of the query is completed.
_MIN_CONTEXT_CANDIDATES = 24  # The words that are counted after the preceding word.
_FIELD_NAME = re.compile(r"(?<![\w.-])-?([\w.-]+):\S*$")
_PLAIN_WORDS = re.compile(r"(?!.*\b(?:AND|OR|NOT))[^\s:()\"]+(?: +[^\s:()\"+-]+)* *")
_OPERATORS = ("AND", "OR", "NOT", "ANDNOT", "ANDMAYBE")


@cached_on_owner
def _get_sorted_collocations(reader: IndexReader) -> list[tuple[str, int, str]]:
    """Return (normalized text, count, surface form) for each collocation, sorted."""
    return sorted(
        (" ".join(tokenizer.tokenize_words(phrase.text)), phrase.count, phrase.text) for phrase in get_phrases(reader)
    )


def _count_docs_with_phrase(reader: IndexReader, phrase: str) -> int:
    return int(np.bitwise_count(match_phrase(reader, restore_accents(reader, phrase.split()))).sum())


_get_collocation_doc_freq = cached_on_owner(_count_docs_with_phrase)


def _complete_phrase(reader: IndexReader, prefix: str, k: int) -> list[tuple[int, str]]:
    """Return (count, surface form) for the `k` most frequent live collocations that start with `prefix`."""
    phrases = _get_sorted_collocations(reader)
    candidates = phrases[bisect_left(phrases, (prefix,)) : bisect_left(phrases, (prefix + MAX_CHARACTER,))]
    live_phrases = (
        (count, surface_form)
        for normalized, count, surface_form in sorted(candidates, key=lambda phrase: -phrase[1])
        if not reader.manifest.changed or _get_collocation_doc_freq(reader, normalized)
    )
    return list(islice(live_phrases, k))


@cached_on_owner
def _count_data_words(segment: SegmentReader) -> tuple[I64, I64]:
    """Return the word ids that occur in encoded data or in tables of numbers, and their counts there."""
    tokens = segment.read_tokens(words=False)
    counts = np.bincount(tokens.codes[find_data_tokens(tokens, get_word_shapes(segment), keep_short_numbers=True)] >> 1)
    return np.flatnonzero(counts), counts[counts > 0]


@cached_on_owner
def _get_text_frequencies(reader: IndexReader) -> I64:
    """Return `Lexicon.frequencies` without the occurrences in data."""
    lexicon = get_lexicon(reader)
    frequencies = lexicon.frequencies.copy()
    for segment, ordinal_map in zip(reader.segments, lexicon.ordinal_maps, strict=True):
        word_ids, counts = _count_data_words(segment)
        frequencies[ordinal_map[word_ids]] -= counts
    return frequencies


def _complete_word(reader: IndexReader, prefix: str, k: int) -> list[tuple[int, str]]:
    """Return (count, surface form) for the `k` most frequent words that start with `prefix`, without stopwords.

    Tokens of encoded data and of tables are returned only if no other word starts with `prefix`.
    """
    lexicon, stopwords = get_lexicon(reader), reader.analyzer.stopwords
    start, stop = lexicon.find_prefix_range(prefix)
    if not (counts := _get_text_frequencies(reader)[start:stop]).any():
        counts = lexicon.frequencies[start:stop]
    by_frequency = map(int, np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)])
    indexes = (index for index in by_frequency if lexicon.words[start + index] not in stopwords)
    return [(int(counts[index]), lexicon.get_surface_form(start + index)) for index in islice(indexes, k)]


def _complete_compound(reader: IndexReader, prefix: str) -> list[tuple[int, str]]:
    """Return (doc freq, word) for live compounds that start with `prefix`, if it extends past their first part."""
    compounds = get_compound_list(reader)
    start, stop = compounds.find_prefix_range(prefix)
    candidates = (
        (_count_docs_with_phrase(reader, " ".join(parts)), compound)
        for compound in compounds.words[start : min(stop, start + MAX_COMPOUND_EXPANSIONS)]
        for parts in list_splits(reader, compound)
        if len(prefix) > len(parts[0])
    )
    return [candidate for candidate in candidates if candidate[0]]


def _complete_in_context(reader: IndexReader, previous_word: str, prefix: str, k: int) -> list[tuple[int, str]]:
    """Return frequent words that start with `prefix`, each with the doc freq of its bigram with `previous_word`."""
    candidates = _complete_word(reader, prefix, max(k, _MIN_CONTEXT_CANDIDATES))
    return [
        (_count_docs_with_phrase(reader, f"{previous_word} {normalize_text(word)}"), word) for _, word in candidates
    ]


def _ends_in_syntax(reader: IndexReader, tail: str, last_word: str) -> bool:
    """Return whether `tail` ends in an operator, or in the value of a field that is not searched by words."""
    field = find_field(reader, match[1]) if (match := _FIELD_NAME.search(tail)) else None
    return last_word in _OPERATORS or bool(field and not field.is_tokenized)


def complete_query(reader: IndexReader, text: str, k: int = 8, syntax: bool | None = None) -> list[str]:
    """Return up to `k` whole queries that continue `text`. Completions of a longer suffix of `text` come first."""
    validate_query_text(text)
    k = validate_integer("k", k, 0)
    head, tail, use_syntax = text[:-_MAX_TAIL_LENGTH], text[-_MAX_TAIL_LENGTH:], syntax is not False
    spans = tokenizer.find_token_spans(tail, split_compounds=False)[-_MAX_TAIL_WORDS:].tolist()
    if (
        not spans
        or tail[spans[-1][1] :].strip(" ")
        or (use_syntax and _ends_in_syntax(reader, tail, tail[slice(*spans[-1])]))
    ):
        return []
    completions = []
    for start, _ in spans:
        if use_syntax and not _PLAIN_WORDS.fullmatch(tail[start:]) and start != spans[-1][0]:
            continue
        prefix = " ".join(tokenizer.tokenize_words(tail[start:], split_compounds=False)) + " " * tail.endswith(" ")
        previous_words = tokenizer.tokenize_words(tail[:start])
        if use_syntax and tail[:start].endswith((":", "-", "+")):  # A second word would be outside the operator.
            candidates = _complete_word(reader, prefix, k)
        elif " " in prefix:
            candidates = _complete_phrase(reader, prefix, k)
        elif previous_words and previous_words[-1] not in reader.analyzer.stopwords:
            candidates = _complete_in_context(reader, previous_words[-1], prefix, k)
        else:
            candidates = _complete_phrase(reader, prefix, k) + _complete_word(reader, prefix, k)
        candidates += _complete_compound(reader, prefix)
        completions += [head + tail[:start] + suffix for _, suffix in sorted(candidates, key=lambda item: -item[0])]
    return list(dict.fromkeys(completions))[:k]
