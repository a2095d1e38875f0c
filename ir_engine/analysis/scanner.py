"""Kernels that split UTF-8 text into words and hash them. `scan_word` alone defines what a word is.

Stored term hashes come from `hash_word`, so a change to either function changes the index format.
"""

import string
from functools import cache
from typing import Any

import numpy as np

from ir_engine.analysis.stopword_flag import clear_stopword_flag, set_stopword_flag
from ir_engine.jit.decorators import gil_kernel, inline_function, internal_function, kernel
from ir_engine.jit.intrinsics import GOLDEN_RATIO_64, count_trailing_zeros, load_uint64, mix_bits
from ir_engine.util.arrays import I32, I64, U8, U32, U64

# Kernels read eight bytes at a time, so every buffer must end with this.
PADDING = b"\n" * 8

# Korean is included because it has no space before a particle or within a compound noun.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ーｰ"
INVISIBLE = "\u00ad\u200c\u200d\u2060"  # The soft hyphen and joiners: they continue a word, and are normalized away.

APOSTROPHE_LETTERS = "\u02b9\u02bb\u02bc\u02bd\ua78c"  # Unicode classifies these apostrophes as letters.

# Character classes. Those from _LETTER start a word, and each letter of an unspaced script is a word by itself.
# _LETTER has the digits and the letters without case.
_OTHER, _WHITESPACE, _HYPHEN, _MARK, _LETTER, _LOWERCASE, _UPPERCASE, _SUPERSCRIPT, _UNSPACED = range(9)
_CODE_POINT_LIMIT = 0x33480  # No letter has a higher code point.

_LINE_FEED, _SPACE, _NUMBER_SIGN, _PLUS, _DIGIT_0, _DIGIT_9, _UPPER_A, _UPPER_Z, _LOWER_A, _LOWER_Z = b"\n #+09AZaz"
_LOWERCASE_BIT = 0x20  # Setting it lowercases an ASCII letter, and leaves digits, "+" and "#" unchanged.
_EACH_BYTE = 0x0101010101010101  # Multiplying by it repeats a byte eight times.


@cache
def get_character_classes(ascii_only: bool, split_compounds: bool = True) -> U8:
    """Return the character class of each code point. The full table is slow to build, so ASCII text avoids it.

    Without `split_compounds`, case and superscripts do not end a word.
    """
    if not split_compounds:
        classes = get_character_classes(ascii_only)
        merged = np.where((classes > _LETTER) & (classes < _UNSPACED), np.uint8(_LETTER), classes)
        return np.frombuffer(merged.tobytes(), np.uint8)
    table = bytearray(128) if ascii_only else bytearray(_classify_unicode())
    for character_class, characters in (
        (_WHITESPACE, " \r\n"),
        (_HYPHEN, "-"),
        (_LETTER, string.digits),
        (_LOWERCASE, string.ascii_lowercase),
        (_UPPERCASE, string.ascii_uppercase),
    ):
        for character in characters:
            table[ord(character)] = character_class
    return np.frombuffer(bytes(table), np.uint8)


def _classify_unicode() -> bytes:
    import regex

    characters = np.arange(_CODE_POINT_LIMIT, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    classes = np.zeros(_CODE_POINT_LIMIT, np.uint8)
    for character_class, pattern in (
        (_WHITESPACE, r"\p{Zs}"),
        (_HYPHEN, "\u2010\u2011"),
        (_LETTER, r"\p{L}\p{N}"),
        (_LOWERCASE, r"\p{Ll}"),
        (_UPPERCASE, r"\p{Lu}"),
        (_SUPERSCRIPT, "⁰¹²³⁴⁵⁶⁷⁸⁹"),
        (_OTHER, APOSTROPHE_LETTERS),
        (_UNSPACED, rf"[\p{{L}}\p{{Nl}}]&&[{UNSPACED_SCRIPTS}]"),
        (_MARK, rf"\p{{M}}{INVISIBLE}ﾞﾟ"),
        (_MARK, "\u1160-\u11ff"),  # The vowel and the final consonant of a decomposed Hangul syllable.
    ):
        for match in regex.finditer(f"[{pattern}]+", characters, regex.V1):
            classes[match.start() : match.end()] = character_class
    return classes.tobytes()


@inline_function
def _classify_character(data: U8, offset: int, classes: U8) -> tuple[int, int]:
    """Decode the UTF-8 character at `offset`, and return its class and its length in bytes."""
    code_point = np.int64(data[offset])
    length = 1
    if code_point >= 0xC0:
        length = 2 if code_point < 0xE0 else 3 if code_point < 0xF0 else 4
        code_point &= 0x7F >> length
        for continuation in range(offset + 1, offset + length):
            code_point = (code_point << 6) | (data[continuation] & 0x3F)
    return (int(classes[code_point]) if code_point < len(classes) else _OTHER), length


@inline_function
def _match_byte_range(block: Any, low: int, high: int) -> Any:
    """Set the top bit of each 7-bit byte of `block` that lies from `low` to `high` (SWAR). Other bits are undefined."""
    return (block + np.uint64(_EACH_BYTE * (128 - low))) & ~(block + np.uint64(_EACH_BYTE * (127 - high)))


@inline_function
def _skip_lowercase_and_digits(data: U8, offset: int) -> int:
    """Return the end of the run of a-z and 0-9 at `offset`. Testing 8 bytes at once avoids mispredictions."""
    while True:
        block = load_uint64(data, offset)
        low_bits = block & np.uint64(_EACH_BYTE * 0x7F)
        letters = _match_byte_range(low_bits, _LOWER_A, _LOWER_Z)
        alphanumerics = letters | _match_byte_range(low_bits, _DIGIT_0, _DIGIT_9)
        delimiters = (~alphanumerics | block) & (np.uint64(_EACH_BYTE) << np.uint64(7))
        if delimiters:
            return offset + (count_trailing_zeros(delimiters) >> 3)
        offset += 8


@internal_function
def _find_word_end(data: U8, start: int, classes: U8) -> tuple[int, bool]:
    """Return the end of the word at `start`, and whether it is ASCII. A part of a camelCase compound is a word."""
    first_class, length = _classify_character(data, start, classes)
    previous_class, stop, letter_count, is_ascii = first_class, start + length, 1, length == 1
    while True:
        next_class, length = _classify_character(data, stop, classes)
        if next_class != _MARK:
            if first_class == _UNSPACED or next_class < _LETTER or next_class == _UNSPACED:
                break
            if (next_class == _SUPERSCRIPT) != (first_class == _SUPERSCRIPT):
                break
            if next_class == _UPPERCASE:
                # Split get|X, is|OK, x|Axis, HTTP|Server and utf8|Decode, but not PhD, pH, mRNA, kHz or URLs.
                second_class, second_length = _classify_character(data, stop + length, classes)
                if previous_class == _LOWERCASE and letter_count + (_LETTER <= second_class <= _UPPERCASE) > 2:
                    break
                if second_class == _LOWERCASE and (letter_count > 1 or previous_class == _LOWERCASE):
                    third_class, _ = _classify_character(data, stop + length + second_length, classes)
                    if third_class == _LOWERCASE:
                        break
            previous_class = next_class
            letter_count += 1
        stop += length
        is_ascii &= length == 1
    return stop, is_ascii


@inline_function
def scan_word(data: U8, offset: int, end: int, classes: U8) -> tuple[int, int, bool, bool]:
    """Find the first word in `data[offset:end]`, and return `(start, stop, follows_break, is_ascii)`.

    `start >= end` if there is none. A break is anything between two words except spaces, one hyphen, or the line feed
    of a wrapped sentence.
    """
    follows_break = False
    # The fast path: one space, then a-z or 0-9.
    start = offset + 1
    stop = _skip_lowercase_and_digits(data, start) if data[offset] == _SPACE else start
    if stop == start:
        start = offset
        line_feed_count = 0
        follows_hyphen = False
        while start < end:
            character_class, length = _classify_character(data, start, classes)
            if character_class >= _LETTER:
                break
            is_punctuation = character_class != _WHITESPACE and (character_class != _HYPHEN or start > offset)
            follows_break |= follows_hyphen or is_punctuation
            follows_hyphen = character_class == _HYPHEN
            line_feed_count += data[start] == _LINE_FEED
            start += length
        if start >= end:
            return end, end, follows_break, True
        follows_break |= line_feed_count > 1 or (line_feed_count == 1 and _UPPER_A <= data[start] <= _UPPER_Z)
        stop = _skip_lowercase_and_digits(data, start + 1) if data[start] < 128 else start
    is_ascii = True
    if data[stop] >= _UPPER_A:  # One comparison excludes whitespace and most punctuation.
        stop, is_ascii = _find_word_end(data, start, classes)
    if data[stop] == _PLUS and data[stop + 1] == _PLUS and data[stop - 1] >= _UPPER_A:  # C++
        stop += 2
    elif (  # C#, but not the page#anchor of a URL.
        data[stop] == _NUMBER_SIGN
        and stop == start + 1
        and data[start] >= _UPPER_A
        and (data[stop + 1] >= 128 or classes[data[stop + 1]] < _LETTER)
    ):
        stop += 1
    return start, stop, follows_break, is_ascii


@inline_function
def hash_word(data: U8, start: int, stop: int, lowercase: bool) -> Any:
    """Return the 64-bit hash of `data[start:stop]`. `lowercase` is valid only for an ASCII word."""
    case_bits = np.uint64(_EACH_BYTE * _LOWERCASE_BIT if lowercase else 0)
    state = GOLDEN_RATIO_64
    while stop - start > 8:
        state = mix_bits(state ^ (load_uint64(data, start) | case_bits))
        start += 8
    # Shift out the bytes past `stop` in two halves, since one shift by 64 bits is undefined.
    half_shift = np.uint64(4 * (8 - (stop - start)))
    return mix_bits(state ^ ((load_uint64(data, start) | case_bits) << half_shift << half_shift))


@inline_function
def _append_word(data: U8, start: int, stop: int, lowercase: bool, output: U8, output_size: int) -> int:
    """Append `data[start:stop]` and a line feed to `output`, and return its new size."""
    case_bit = _LOWERCASE_BIT if lowercase else 0
    for offset in range(start, stop):
        output[output_size + offset - start] = data[offset] | case_bit
    output[output_size + stop - start] = _LINE_FEED
    return output_size + stop - start + 1


@internal_function
def _continues_compound(data: U8, start: int, classes: U8) -> bool:
    """Return whether the word at `start`, which directly follows a word, was split off by case or as a superscript."""
    previous = start - 1
    while data[previous] & 0xC0 == 0x80:
        previous -= 1
    return (
        _UPPERCASE <= _classify_character(data, start, classes)[0] <= _SUPERSCRIPT
        and _MARK <= _classify_character(data, previous, classes)[0] <= _UPPERCASE
    )


@kernel
def intern_words(
    data: U8, fields: I64, classes: U8, marker_count: int, table: U64, counts: I32, output: tuple[U32, I64, U8, I64]
) -> tuple[int, int, int]:
    """Convert the `fields` of `data` to token codes, assigning word ids from `marker_count` by first occurrence.

    Args:
        fields: A row (start, end, marker word id or -1) for each field.
        table: A zeroed hash table with linear probing, of rows (word hash, word id). Its length is a power of two.
        counts: Receives the frequency of each word id. Its length limits the number of words.
        output: Receives the token codes, the end of each field in them, the distinct words as lines of UTF-8,
            and the position of each token that continues a compound.

    Returns:
        The next free word id, the size of the lines and the number of those positions; all -1 if `counts` is too short.
    """
    codes, field_ends, lines, continuations = output
    mask = np.uint64(len(table) - 1)
    next_word_id = marker_count
    lines_size = token_count = continuation_count = 0
    for field in range(len(fields)):
        offset, end, marker = fields[field, 0], fields[field, 1], fields[field, 2]
        if marker >= 0:
            codes[token_count] = 2 * marker + 1
            token_count += 1
        is_first = True
        while offset < end:
            previous_stop = offset
            start, offset, follows_break, is_ascii = scan_word(data, offset, end, classes)
            if start >= end:
                break
            if start == previous_stop and not is_first and _continues_compound(data, start, classes):
                continuations[continuation_count] = token_count
                continuation_count += 1
                follows_break = True  # As after an underscore, so that an identifier is not a collocation.
            word_hash = hash_word(data, start, offset, is_ascii) | np.uint64(1 << 62)  # Zero marks an empty slot.
            slot = word_hash & mask
            while table[slot, 0] != word_hash:
                if table[slot, 0] == 0:
                    if next_word_id >= len(counts):
                        return -1, -1, -1
                    table[slot, 0], table[slot, 1] = word_hash, next_word_id
                    next_word_id += 1
                    lines_size = _append_word(data, start, offset, is_ascii, lines, lines_size)
                else:
                    slot = (slot + np.uint64(1)) & mask
            word_id = table[slot, 1]
            counts[word_id] += 1
            codes[np.uint64(token_count)] = 2 * np.int64(word_id) + (follows_break | is_first)
            token_count += 1
            is_first = False
        field_ends[field] = token_count
    return next_word_id, lines_size, continuation_count


@kernel
def remap_word_ids(codes: U32, new_word_ids: U32) -> None:
    """Replace the word id in each token code, and keep its break flag."""
    for position in range(len(codes)):
        codes[position] = 2 * new_word_ids[codes[position] >> np.uint32(1)] + (codes[position] & 1)


@gil_kernel
def extract_words(data: U8, classes: U8, lines: U8, spans: I32) -> tuple[int, int]:
    """Write each token to `lines`, and its start and stop in characters to `spans`. Return the size of each."""
    end = len(data) - 8  # Without the PADDING.
    offset = token_count = lines_size = byte_count = character_count = 0
    while offset < end:
        start, offset, _, is_ascii = scan_word(data, offset, end, classes)
        if start >= end:
            break
        lines_size = _append_word(data, start, offset, is_ascii, lines, lines_size)
        for column, boundary in enumerate((start, offset)):
            while byte_count < boundary:
                character_count += (data[byte_count] & 0xC0) != 0x80  # Not a UTF-8 continuation byte.
                byte_count += 1
            spans[token_count, column] = character_count
        token_count += 1
    return lines_size, token_count


@inline_function
def _hash_line(data: U8, start: int, separator: int) -> tuple[Any, int]:
    """Return the hash of the bytes from `start` to the next `separator`, and the start of the next line."""
    stop = start
    while data[stop] != separator:
        stop += 1
    return hash_word(data, start, stop, False), stop + 1


@kernel
def hash_lines(data: U8, separator: int, hashes: U64) -> None:
    """Fill `hashes` from the lines of `data`, each of which ends with the byte `separator`."""
    start = 0
    for line in range(len(hashes)):
        hashes[line], start = _hash_line(data, start, separator)


@gil_kernel
def hash_terms(data: U8, stopword_hashes: U64, term_hashes: U64) -> None:
    """Fill `term_hashes` from the lines of `data`: all the words, then all their stems.

    A word in the sorted `stopword_hashes` gets its own hash with the stopword flag. Any other gets its stem's hash.
    """
    start, word_count = 0, len(term_hashes)
    for line in range(2 * word_count):
        line_hash, start = _hash_line(data, start, _LINE_FEED)
        if line < word_count:
            low, high = 0, len(stopword_hashes) - 1
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if stopword_hashes[middle] < line_hash else (low, middle)
            is_listed = high >= 0 and stopword_hashes[low] == line_hash
            term_hashes[line] = set_stopword_flag(line_hash) if is_listed else np.uint64(0)
        elif term_hashes[line - word_count] == 0:
            term_hashes[line - word_count] = clear_stopword_flag(line_hash)
