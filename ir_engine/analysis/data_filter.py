"""Removing data from a token stream: uuencoded and base64 blocks, hex dumps, tables of numbers and short numbers.

Data is recognized by its context, since a token alone is ambiguous: "x11" and "g9v" have the same shape. Themes and
word statistics use the filtered stream. Matching does not.
"""

import re

import numpy as np

from ir_engine.analysis.token_stream import TokenStream
from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.jit.intrinsics import to_int64
from ir_engine.util.arrays import I64, U8, U32, Bools, as_read_only

# The shapes of a word. _NUMBERED is letters and then digits, as in "mp3". _OTHER has short words and random strings.
_WORD, _NUMBERED, _OTHER, _NUMBER, _SHORT_NUMBER = range(5)
_MAX_SHORT_NUMBER_DIGITS = 2  # Years and codes such as 404 have a subject. Counts and list numbers do not.
_MIN_WORD_LENGTH, _MAX_WORD_LENGTH, _MAX_CONSONANT_RUN = 3, 24, 3
# In this many documents with so few distinct words, such as lists of part numbers, the codes are the vocabulary.
_MIN_CODED_DOCUMENTS, _MAX_CODED_WORDS = 10, 20

# The score of a token by its shape. Of an encoding's tokens, at most a sixth have the shape _WORD. Prose and source
# code have over two thirds.
_ENCODING_SCORES = (-5, 0, 2, 0, 0)
_TABLE_SCORES = (-3, -1, -1, 3, 3)
_MIN_RUN_SCORE = 40  # A run of data also ends where its score has dropped by this much.
_RUN_MARGIN = 6  # Tokens on each side of a run, since data may begin or end with some that look like words.
_IN_ENCODING, _IN_TABLE = 1, 2

_LINE_FEED, _DIGIT_0, _DIGIT_9, _LOWER_A = b"\n09a"
_VOWELS, _RARE_LETTERS = (sum(1 << (letter - _LOWER_A) for letter in letters) for letters in (b"aeiouy", b"jqxz"))
# A hexadecimal literal or digest, or a long token that alternates between letters and digits.
_IDENTIFIER = re.compile(r"0x[0-9a-f]+|(?=.*\d)[0-9a-f]{7,}|[a-z]*(?:\d+[a-z]+){3,}\d*|[a-z0-9]{41,}", re.ASCII)


def is_readable(word: str) -> bool:
    """Return False for a number, a single ASCII letter or a digest, which has no meaning without context."""
    return any(map(str.isalpha, word)) and (len(word) > 1 or not word.isascii()) and not _IDENTIFIER.fullmatch(word)


@inline_function
def _classify_word(lines: U8, start: int, stop: int) -> int:
    """Return _WORD for non-ASCII text, which no encoding produces, and for letters that are unlikely to be random."""
    digit_count = suffix_length = letters = consonant_run = longest_run = 0
    for offset in range(start, stop):
        byte = to_int64(lines[offset])
        if byte >= 128:
            return _WORD
        is_digit = _DIGIT_0 <= byte <= _DIGIT_9
        digit_count += is_digit
        suffix_length = suffix_length + 1 if is_digit else 0
        letter = 1 << (byte - _LOWER_A) if byte >= _LOWER_A else 0
        letters |= letter
        consonant_run = 0 if letter & _VOWELS else consonant_run + 1
        longest_run = max(longest_run, consonant_run)
    if digit_count == stop - start:
        return _NUMBER if digit_count > _MAX_SHORT_NUMBER_DIGITS else _SHORT_NUMBER
    if digit_count:
        return _NUMBERED if suffix_length == digit_count else _OTHER
    if letters & _RARE_LETTERS or longest_run > _MAX_CONSONANT_RUN:
        return _OTHER
    has_syllable = letters & _VOWELS != 0 and letters & ~_VOWELS != 0
    return _WORD if has_syllable and _MIN_WORD_LENGTH <= stop - start <= _MAX_WORD_LENGTH else _OTHER


@kernel
def _classify_lines(lines: U8, shapes: U8) -> None:
    start = 0
    for word_id in range(len(shapes)):
        stop = start
        while stop < len(lines) and lines[stop] != _LINE_FEED:
            stop += 1
        shapes[word_id] = _classify_word(lines, start, stop)
        start = stop + 1


def classify_words(lines: U8, word_count: int, doc_count: int = 1) -> U8:
    """Return the shape of each normalized word of `doc_count` documents. `lines` is their UTF-8, one on each line."""
    shapes = np.empty(word_count, np.uint8)
    _classify_lines(as_read_only(lines), shapes)
    if doc_count >= _MIN_CODED_DOCUMENTS and np.count_nonzero(shapes == _WORD) <= _MAX_CODED_WORDS:
        shapes[shapes == _OTHER] = _NUMBERED
    return shapes


@inline_function
def _flag_runs(codes: U32, shapes: U8, scores: tuple[int, ...], flag: int, flags: U8) -> None:
    """Set `flag` for the tokens of one text that are in a maximum-sum run of at least _MIN_RUN_SCORE."""
    total = base = peak = run_start = run_end = 0  # The total is `base` at `run_start`, and `peak` at `run_end`.
    for position in range(len(codes)):
        total += scores[shapes[codes[position] >> 1]]
        if total > peak:
            peak, run_end = total, position + 1
        if total <= base or peak - total >= _MIN_RUN_SCORE or position + 1 == len(codes):
            if peak - base >= _MIN_RUN_SCORE:
                for flagged in range(max(0, run_start - _RUN_MARGIN), min(len(codes), run_end + _RUN_MARGIN)):
                    flags[flagged] |= flag
            base, peak, run_start = total, total, position + 1


@kernel
def _flag_data(codes: U32, offsets: I64, shapes: U8, min_removed_shape: int, flags: U8) -> None:
    """Set the zeroed `flags` to 1 for each token of data."""
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        _flag_runs(codes[start:stop], shapes, _ENCODING_SCORES, _IN_ENCODING, flags[start:stop])
        _flag_runs(codes[start:stop], shapes, _TABLE_SCORES, _IN_TABLE, flags[start:stop])
    for position in range(len(codes)):
        shape, flag = shapes[codes[position] >> 1], flags[position]
        flags[position] = flag & _IN_ENCODING != 0 or shape >= (_NUMBER if flag else min_removed_shape)


def find_data_tokens(tokens: TokenStream, shapes: U8, *, keep_short_numbers: bool = False) -> Bools:
    """Return whether each token is data. `tokens` has whole texts without markers, and `shapes` is by word id."""
    flags = np.zeros(len(tokens.codes), np.uint8)
    _flag_data(tokens.codes, tokens.offsets, shapes, _SHORT_NUMBER + keep_short_numbers, flags)
    return flags.view(np.bool_)


def remove_tokens(tokens: TokenStream, is_removed: Bools) -> TokenStream:
    """Return `tokens` with a break instead of each run of removed tokens, so that no phrase spans it."""
    codes = tokens.codes.copy()
    codes[1:] |= is_removed[:-1]
    offsets = tokens.offsets - np.flatnonzero(is_removed).searchsorted(tokens.offsets)
    return TokenStream(codes[~is_removed], offsets, tokens.vocabulary)


def remove_data(tokens: TokenStream, shapes: U8, *, keep_short_numbers: bool = False) -> TokenStream:
    return remove_tokens(tokens, find_data_tokens(tokens, shapes, keep_short_numbers=keep_short_numbers))
