"""Searching a sorted list of strings by prefix, by wildcard pattern and by edit distance."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.jit.intrinsics import popcount
from ir_engine.util.arrays import I64, U32, U64

_ASTERISK, _QUESTION_MARK = ord("*"), ord("?")
MAX_CHARACTER = chr(0x10FFFF)  # `prefix + MAX_CHARACTER` sorts after every word that starts with `prefix`.


@kernel
def _filter_by_wildcard(code_points: U32, offsets: I64, pattern: U32, candidates: I64) -> int:
    """Move the `candidates` that match `pattern` to the front, and return their count.

    This is greedy glob matching, which backtracks only to the last asterisk.
    """
    match_count = 0
    for ordinal in candidates:
        offset, end, pattern_index = offsets[ordinal], offsets[ordinal + 1] - 1, 0
        backtrack_index, backtrack_offset = -1, 0
        while offset < end:
            symbol = pattern[pattern_index] if pattern_index < len(pattern) else 0
            if symbol == _ASTERISK:
                pattern_index += 1
                backtrack_index, backtrack_offset = pattern_index, offset
            elif symbol == _QUESTION_MARK or symbol == code_points[offset]:
                pattern_index, offset = pattern_index + 1, offset + 1
            elif backtrack_index >= 0:
                backtrack_offset += 1
                pattern_index, offset = backtrack_index, backtrack_offset
            else:
                break
        while pattern_index < len(pattern) and pattern[pattern_index] == _ASTERISK:
            pattern_index += 1
        if offset == end and pattern_index == len(pattern):
            candidates[match_count] = ordinal
            match_count += 1
    return match_count


@inline_function
def _compute_edit_distance(word: U32, code_points: U32, start: int, length: int, max_distance: int, rows: I64) -> int:
    """Return the distance from `word` to `code_points[start:start + length]`, or any value above `max_distance`.

    This is the Wagner-Fischer algorithm for the Levenshtein distance with transpositions (optimal string alignment).
    `rows` is a ring buffer of four rows of its matrix.
    """
    for column in range(len(word) + 1):
        rows[0, column] = column
    for row in range(1, length + 1):
        current, previous, second_previous = row & 3, (row - 1) & 3, (row - 2) & 3
        symbol = code_points[start + row - 1]
        rows[current, 0] = row_minimum = row
        for column in range(1, len(word) + 1):
            distance = min(
                rows[previous, column] + 1,
                rows[current, column - 1] + 1,
                rows[previous, column - 1] + (symbol != word[column - 1]),
            )
            if min(row, column) > 1 and symbol == word[column - 2] and code_points[start + row - 2] == word[column - 1]:
                distance = min(distance, rows[second_previous, column - 2] + 1)
            rows[current, column] = distance
            row_minimum = min(row_minimum, distance)
        if row_minimum > max_distance:
            return row_minimum
    return int(rows[length & 3, len(word)])


@kernel
def _scan_edit_distances(
    encoded_words: tuple[U32, I64, U64],
    ordinal_range: tuple[int, int],
    word: U32,
    word_mask: int,
    max_distance: int,
    rows: I64,
    matches: I64,
) -> int:
    """Fill `matches` with the (ordinal, distance) of each word within `max_distance` of `word`. Return their count."""
    code_points, offsets, masks = encoded_words
    match_count = 0
    for ordinal in range(ordinal_range[0], ordinal_range[1]):
        length, mask = offsets[ordinal + 1] - 1 - offsets[ordinal], masks[ordinal]
        # Each of these is a lower bound on the distance.
        if max(abs(length - len(word)), popcount(word_mask & ~mask), popcount(mask & ~word_mask)) <= max_distance:
            distance = _compute_edit_distance(word, code_points, offsets[ordinal], length, max_distance, rows)
            matches[match_count, 0], matches[match_count, 1] = ordinal, distance
            match_count += distance <= max_distance
    return match_count


def _encode_text(text: str) -> U32:
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


def _get_character_bits(code_points: U32) -> U64:
    """Map each code point to one of 64 bits. The union of a word's bits is its character mask."""
    return np.uint64(1) << (code_points & 63).astype(np.uint64)


@dataclass(frozen=True)
class WordList:
    """A searchable list of strings.

    Attributes:
        words: The strings, ascending and without NUL. A string's index is its ordinal.
    """

    words: list[str]

    @cached_property
    def _encoded_words(self) -> tuple[U32, I64, U64]:
        """The NUL-terminated code points of all words, the offset of each word, and the character mask of each."""
        code_points = _encode_text("\0".join([*self.words, ""]))
        offsets = np.append(0, np.flatnonzero(code_points == 0) + 1)
        bits = _get_character_bits(code_points)
        bits[offsets[1:] - 1] = 0
        return code_points, offsets, np.bitwise_or.reduceat(bits, offsets[:-1])

    def find_prefix_range(self, prefix: str) -> tuple[int, int]:
        """Return the start and stop ordinals of the words that start with `prefix`."""
        start = bisect_left(self.words, prefix)
        return start, bisect_left(self.words, prefix + MAX_CHARACTER, start)

    def find_wildcard_matches(self, pattern: str) -> I64:
        """Return the ascending ordinals that match `pattern`, in which `*` is any characters and `?` is one."""
        prefix = pattern.replace("?", "*").partition("*")[0]
        start, stop = self.find_prefix_range(prefix)
        if pattern == prefix + "*":
            return np.arange(start, stop)
        code_points, offsets, masks = self._encoded_words
        required = np.bitwise_or.reduce(_get_character_bits(_encode_text(pattern.replace("*", "").replace("?", ""))))
        candidates = np.flatnonzero(masks[start:stop] & required == required) + start
        return candidates[: _filter_by_wildcard(code_points, offsets, _encode_text(pattern), candidates)]

    def find_fuzzy_matches(self, word: str, max_distance: int, prefix_length: int = 0) -> tuple[I64, I64]:
        """Levenshtein search: return the ascending ordinals within `max_distance` of `word`, and their distances.

        A transposition is one edit. The first `prefix_length` characters must be equal.
        """
        start, stop = self.find_prefix_range(word[:prefix_length])
        code_points = _encode_text(word)
        mask = np.bitwise_or.reduce(_get_character_bits(code_points))
        rows, matches = np.empty((4, len(word) + 1), np.int64), np.empty((stop - start, 2), np.int64)
        count = _scan_edit_distances(self._encoded_words, (start, stop), code_points, mask, max_distance, rows, matches)
        return matches[:count, 0].copy(), matches[:count, 1].copy()
