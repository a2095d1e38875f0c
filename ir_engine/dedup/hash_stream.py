"""Documents as one array of 64-bit hashes, with one hash for each token."""

from typing import NamedTuple

import numpy as np

from ir_engine.analysis.normalization import normalize_text
from ir_engine.analysis.scanner import PADDING, get_character_classes, hash_word, scan_word
from ir_engine.analysis.token_stream import hash_strings
from ir_engine.jit.decorators import kernel
from ir_engine.util.arrays import I64, U8, U64, compute_offsets


class HashStream(NamedTuple):
    """Document `d` has the word hashes, or term hashes, from `offsets[d]` to `offsets[d + 1]`."""

    hashes: U64
    offsets: I64


def hash_document_words(titles: list[str], texts: list[str]) -> HashStream:
    """Return the word hashes of `tokenize_documents` with whole compounds, without the cost of a vocabulary."""
    joined, sizes = _encode_strings([*titles, *texts, PADDING.decode()])
    # These have the worst-case capacity. Pages that are never written use no memory.
    stream = HashStream(np.empty(2 * len(joined) // 3, np.uint64), np.zeros(len(texts) + 1, np.int64))
    non_ascii = np.empty((len(joined) // 2, 3), np.int64)
    data, classes = np.frombuffer(joined, np.uint8), get_character_classes(joined.isascii(), False)
    if non_ascii_count := _hash_words(data, compute_offsets(sizes + 1), classes, *stream, non_ascii):
        indexes, spans = non_ascii[:non_ascii_count, 0], non_ascii[:non_ascii_count, 1:]
        _, first_occurrences, word_ids = np.unique(stream.hashes[indexes], return_index=True, return_inverse=True)
        words = [normalize_text(joined[start:end].decode()) for start, end in spans[first_occurrences].tolist()]
        stream.hashes[indexes] = hash_strings(words)[word_ids]
    return HashStream(stream.hashes[: stream.offsets[-1]], stream.offsets)


def _encode_strings(strings: list[str]) -> tuple[bytes, I64]:
    """Return `strings` as UTF-8, separated by newlines, and the size of each in bytes."""
    if all(map(str.isascii, strings)):  # Lengths are then sizes, so one call encodes everything.
        return "\n".join(strings).encode(), np.fromiter(map(len, strings), np.int64, len(strings))
    encoded = list(map(str.encode, strings))
    return b"\n".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded))


@kernel
def _hash_words(data: U8, string_offsets: I64, classes: U8, hashes: U64, offsets: I64, non_ascii: I64) -> int:
    """Fill `hashes` and `offsets` from `data`, which holds all titles and then all texts.

    A non-ASCII word is hashed without normalization, and gets a row of `non_ascii`: its index in `hashes`, and its
    start and end in `data`. Return the number of those rows.
    """
    document_count = len(offsets) - 1
    word_count = non_ascii_count = 0
    for document in range(document_count):
        for string in range(document, 2 * document_count, document_count):
            cursor, end = string_offsets[string], string_offsets[string + 1] - 1
            while cursor < end:
                start, cursor, _, is_ascii = scan_word(data, cursor, end, classes)
                if start >= end:
                    break
                hashes[np.uint64(word_count)] = hash_word(data, start, cursor, is_ascii)
                if not is_ascii:
                    row = non_ascii_count
                    non_ascii[row, 0], non_ascii[row, 1], non_ascii[row, 2] = word_count, start, cursor
                    non_ascii_count += 1
                word_count += 1
        offsets[document + 1] = word_count
    return non_ascii_count
