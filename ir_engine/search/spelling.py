"""Spelling correction ("did you mean"), from the unstemmed words of live documents."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from ir_engine.analysis import tokenizer
from ir_engine.analysis.token_stream import hash_strings
from ir_engine.jit.decorators import gil_kernel
from ir_engine.jit.intrinsics import as_pointer
from ir_engine.search.fields import Field
from ir_engine.search.lexicon import get_lexicon, get_vocabulary_hashes
from ir_engine.search.matching.compiler import match_phrase
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.query.builder import MAX_PATTERN_LENGTH, is_pattern
from ir_engine.search.query.parser import get_syntax_parser, has_syntax, validate_query_text
from ir_engine.search.query.variants import find_fuzzy_compounds, get_indexed_variants, list_splits
from ir_engine.search.value_search import WORD, correct_field_word
from ir_engine.store import address_table
from ir_engine.store.reader import IndexReader
from ir_engine.store.term_dictionary import find_term
from ir_engine.util.arrays import I64, U64

_STEM_KNOWN, _WORD_KNOWN = 1, 2

MAX_CORRECTIONS = 20  # Further unknown words are left unchanged.
_MIN_WORD_LENGTH = 3
_MIN_LENGTH_FOR_TWO_EDITS = 6
# Priors on a candidate: letters are often transposed or doubled, and the first letter is seldom wrong.
_SAME_LETTERS_WEIGHT, _SAME_INITIAL_WEIGHT = 20, 10


@gil_kernel
def _look_up_words(
    table: I64, vocabulary_hashes: U64, segment_offsets: I64, term_hashes: U64, word_hashes: U64, statuses: I64
) -> None:
    """Set each word's status to _STEM_KNOWN or _WORD_KNOWN. A query without errors thus never builds the lexicon."""
    for segment_index in range(len(table)):
        addresses = table[segment_index]
        posting_offsets = as_pointer(addresses[address_table.POSTING_OFFSETS], np.uint32)
        word_offsets = as_pointer(addresses[address_table.TERM_WORD_OFFSETS], np.uint32)
        word_ids = as_pointer(addresses[address_table.TERM_WORDS], np.uint32)
        deleted_stats = addresses[address_table.DELETED_TERM_STATS]
        for index in range(len(word_hashes)):
            term_id = find_term(table, segment_index, term_hashes[index]) if statuses[index] != _WORD_KNOWN else -1
            if term_id < 0 or (
                deleted_stats
                and as_pointer(deleted_stats, np.uint32)[2 * term_id]
                == posting_offsets[term_id + 1] - posting_offsets[term_id]
            ):
                continue  # No live document of this segment has the term.
            statuses[index] = _STEM_KNOWN
            for entry in range(word_offsets[term_id], word_offsets[term_id + 1]):
                if vocabulary_hashes[segment_offsets[segment_index] + word_ids[entry]] == word_hashes[index]:
                    statuses[index] = _WORD_KNOWN


def _get_max_distance(word: str) -> int:
    return 1 if len(word) < _MIN_LENGTH_FOR_TWO_EDITS else 2


def _is_correctable(word: str) -> bool:
    return _MIN_WORD_LENGTH <= len(word) <= MAX_PATTERN_LENGTH and not any(map(str.isdigit, word))


def _correct_word(reader: IndexReader, word: str, term_hash: int, is_stem_known: bool) -> str | None:
    """Return the most likely of the words at the minimum edit distance from `word`, or None."""
    lexicon = get_lexicon(reader)
    max_distance = 1 if is_stem_known else _get_max_distance(word)
    ordinals, distances = lexicon.find_fuzzy_matches(word, max_distance)
    if is_stem_known:
        # A different last letter suggests a valid inflection. "libraris" has the stem and ending of "libraries".
        typos = np.flatnonzero(
            [
                lexicon.term_hashes[other] == term_hash and lexicon.words[other][-1] == word[-1]
                for other in ordinals.tolist()
            ]
        )
        ordinals, distances = ordinals[typos], distances[typos]

    def compute_likelihood(ordinal: int) -> int:
        candidate = lexicon.words[ordinal]
        return (
            int(lexicon.frequencies[ordinal])
            * (_SAME_LETTERS_WEIGHT if set(candidate) == set(word) else 1)
            * (_SAME_INITIAL_WEIGHT if candidate[0] == word[0] else 1)
        )

    closest = ordinals[distances == distances.min(initial=max_distance)].tolist()
    if closest:
        return lexicon.get_surface_form(max(closest, key=compute_likelihood))
    for compound in [] if is_stem_known else find_fuzzy_compounds(reader, word, max_distance):
        if any(match_phrase(reader, parts).any() for parts in list_splits(reader, compound)):  # It may be deleted.
            return compound
    return None


def _find_text_spans(reader: IndexReader, text: str, syntax: bool | None) -> Iterator[tuple[int, int, Field | None]]:
    """Yield the span and the field of each part of `text` that is searched as words: no operator, pattern or id."""
    if not has_syntax(text, syntax):
        yield 0, len(text), None
        return
    indent = len(text) - len(text.lstrip())
    stack: list[tuple[Any, Any]] = [(get_syntax_parser(reader).process(text.strip()), None)]
    while stack:
        node, field = stack.pop()
        if not node.has_text:
            stack += [(child, node.field or field) for child in reversed(node)]
        elif (not (field := node.fieldname or field) or field.is_tokenized) and not is_pattern(node.text):
            start = text.rindex(node.text, indent + node.startchar, indent + node.endchar)
            yield start, start + len(node.text), field


def _find_unknown_words(reader: IndexReader, text: str) -> Iterator[tuple[str, int, bool, list[int]]]:
    """Yield (word, term_hash, is_stem_known, span) for each word of `text` that no document contains."""
    words, spans = tokenizer.tokenize_words(text, split_compounds=False), None
    statuses, word_hashes, forms = np.zeros(len(words), np.int64), hash_strings(words), [words]
    if reader.analyzer.stems_accents:
        forms.append(reader.analyzer.tokenize_spellings(text, split_compounds=False))
    for term_hashes in map(reader.analyzer.hash_words, forms):
        _look_up_words(reader.stream_addresses, *get_vocabulary_hashes(reader), term_hashes, word_hashes, statuses)
    for index, (word, status) in enumerate(zip(words, statuses.tolist(), strict=True)):
        if (
            status != _WORD_KNOWN
            and word not in reader.analyzer.stopwords
            and _is_correctable(word)
            and word not in get_indexed_variants(reader)
        ):
            if spans is None:
                spans = tokenizer.find_token_spans(text, split_compounds=False)
            yield word, int(term_hashes[index]), status == _STEM_KNOWN, spans[index].tolist()


def correct_field_text(reader: IndexReader, field: Field, text: str) -> str:
    """Return `text` with each word that the text field `field` lacks replaced by a similar word of that field."""

    def correct_match(match: re.Match[str]) -> str:
        word = match[0]
        return (_is_correctable(word) and correct_field_word(reader, field, word, _get_max_distance(word))) or word

    return WORD.sub(correct_match, text, count=MAX_CORRECTIONS)


def _list_corrections(reader: IndexReader, text: str, syntax: bool | None) -> Iterator[tuple[int, int, str | None]]:
    """Yield the span of each unknown word or field value in `text`, and its correction if there is one."""
    for start, stop, field in _find_text_spans(reader, text, syntax):
        part = text[start:stop]
        if field is None or field.kind != "text":
            for word, term_hash, is_stem_known, span in _find_unknown_words(reader, part):
                yield start + span[0], start + span[1], _correct_word(reader, word, term_hash, is_stem_known)
        elif not prepare_query(reader, f'{field.query_name}:"{part.replace('"', " ")}"', True).keyword_matches.any():
            correction = correct_field_text(reader, field, part)
            yield start, stop, None if correction == part else correction


def suggest_query(reader: IndexReader, text: str, syntax: bool | None = None) -> str | None:
    """Return `text` with its unknown words corrected and the rest unchanged, or None if nothing was corrected."""
    validate_query_text(text)
    chunks: list[str] = []
    offset = 0
    for start, stop, correction in islice(_list_corrections(reader, text, syntax), MAX_CORRECTIONS):
        if correction:
            chunks += [text[offset:start], correction]
            offset = stop
    return "".join(chunks) + text[offset:] if chunks else None
