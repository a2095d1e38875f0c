"""MinHash signatures of word 3-shingles. Segments store them, so a change here changes the index format."""

from typing import Any

import numpy as np

from ir_engine.analysis.token_stream import TokenStream
from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.jit.intrinsics import GOLDEN_RATIO_64, mix_bits
from ir_engine.util.arrays import I64, U8, U32, U64

SIGNATURE_LENGTH = 128
SHINGLE_WORDS = 3


def compute_signatures(tokens: TokenStream) -> U8:
    """Return a row of SIGNATURE_LENGTH bytes for each document (b-bit MinHash, b = 8). It is the same in any batch.

    The ratio of equal bytes in two rows estimates the Jaccard similarity of the documents' shingle sets.
    """
    return compute_signatures_from_hashes(get_token_hashes(tokens.codes, tokens.vocabulary.word_hashes), tokens.offsets)


def compute_signatures_from_hashes(token_hashes: U64, offsets: I64) -> U8:
    """`compute_signatures`, where document `i` is `token_hashes[offsets[i]:offsets[i + 1]]`."""
    signatures = np.empty((len(offsets) - 1, SIGNATURE_LENGTH), np.uint8)
    _fill_signatures(token_hashes, offsets, np.empty((3, SIGNATURE_LENGTH), np.uint32), signatures)
    return signatures


def get_token_hashes(codes: U32, word_hashes: U64) -> U64:
    """Return the word hash of each token code."""
    token_hashes = np.empty(len(codes), np.uint64)
    _fill_token_hashes(codes, word_hashes, token_hashes)
    return token_hashes


@kernel
def _fill_token_hashes(codes: U32, word_hashes: U64, token_hashes: U64) -> None:
    for position in range(len(codes)):
        token_hashes[position] = word_hashes[codes[position] >> np.uint32(1)]


@inline_function
def count_shingles(token_count: int) -> int:
    """A non-empty text that is shorter than a shingle counts as one shingle."""
    return max(token_count - SHINGLE_WORDS + 1, min(token_count, 1))


@inline_function
def hash_shingle(token_hashes: U64, position: int, end: int) -> Any:
    """Return the 64-bit hash of the shingle that starts at `position`, in a document that ends at `end`."""
    state = token_hashes[np.uint64(position)]
    for offset in range(1, SHINGLE_WORDS):
        if position + offset < end:
            state = state * GOLDEN_RATIO_64 + token_hashes[np.uint64(position + offset)]
    return mix_bits(state)


@kernel
def _fill_signatures(token_hashes: U64, offsets: I64, scratch: U32, signatures: U8) -> None:
    """Each hash function is the permutation `shingle * multiplier + increment` modulo 2**32."""
    multipliers, increments, minimums = scratch[0], scratch[1], scratch[2]
    for index in range(SIGNATURE_LENGTH):
        multipliers[index] = mix_bits(2 * index + 1) | np.uint64(1)
        increments[index] = mix_bits(2 * index + 2)
    for document in range(len(signatures)):
        start, end = offsets[document], offsets[document + 1]
        last = start + count_shingles(end - start) - 1
        for index in range(SIGNATURE_LENGTH):
            minimums[index] = 0xFFFFFFFF
        # Two shingles in each step halve the loads and stores. Repeating the last one does not change a minimum.
        for position in range(start, last + 1, 2):
            first = np.uint32(hash_shingle(token_hashes, position, end))
            second = np.uint32(hash_shingle(token_hashes, min(position + 1, last), end))
            for index in range(len(minimums)):
                multiplier, increment = multipliers[index], increments[index]
                lower = min(np.uint32(first * multiplier + increment), np.uint32(second * multiplier + increment))
                minimums[index] = min(minimums[index], lower)
        for index in range(SIGNATURE_LENGTH):
            # Fibonacci hashing to one byte: a minimum's top byte is nearly always zero, and its low byte is weak.
            signatures[document, index] = np.uint32(minimums[index] * np.uint32(0x9E3779B1)) >> np.uint32(24)
