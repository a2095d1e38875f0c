"""Scanning a segment's token stream for the n-grams that could be phrases.

These are pairs of content words, triples with a connector (such as "of") between two content words, and the two
halves of such triples, whose counts are needed to score them. None spans a break.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword, set_stopword_flag
from ir_engine.analysis.token_stream import TokenStream, combine_hashes
from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I32, I64, U8, U32, U64, Array


def find_phrase_candidates(segment: SegmentReader, phrase_hashes: U64) -> Occurrences:
    """Return the live occurrences of `phrase_hashes` in `segment`, with the false positives of a hash filter."""
    term_hashes = segment.terms.hashes
    return find_occurrences(segment, term_hashes[is_stopword(term_hashes)], HashFilter.from_hashes(phrase_hashes))


WINDOW_TOKENS = 1 << 21  # Bounds the scratch memory of a scan, however long a document is.
_SAMPLES_PER_WINDOW = 3

# A word's role takes two bits, and a sequence of roles is a base-4 number. Any other stopword has role 0.
_CONTENT, _CONNECTOR = 1, 2
_PAIR_ROLES_BITSET = (
    1 << (_CONTENT << 2 | _CONTENT) | 1 << (_CONTENT << 2 | _CONNECTOR) | 1 << (_CONNECTOR << 2 | _CONTENT)
)
_TRIPLE_ROLES = _CONTENT << 4 | _CONNECTOR << 2 | _CONTENT


@dataclass(frozen=True)
class HashFilter:
    """A Bloom filter with one hash function, `get_slots`.

    Attributes:
        bits: One bit for each slot. The number of slots is a power of two.
    """

    bits: U8

    @classmethod
    def from_mask(cls, is_slot_set: Array) -> HashFilter:
        return cls(np.packbits(is_slot_set, bitorder="little"))

    @classmethod
    def from_hashes(cls, hashes: U64, slot_count: int = 1 << 20) -> HashFilter:
        is_slot_set = np.zeros(slot_count, np.bool_)
        is_slot_set[get_slots(hashes, slot_count)] = True
        return cls.from_mask(is_slot_set)


MATCH_ALL_FILTER = HashFilter.from_mask(np.ones(8, np.bool_))


@inline_function
def get_slots(hashes: Any, slot_count: int) -> Any:
    """Map a hash, or in Python an array of them, to one of `slot_count` slots. That count is a power of two."""
    return np.uint32(hashes >> np.uint64(32)) & np.uint32(slot_count - 1)


@inline_function
def _get_filter_bit(filter_bits: U8, ngram_hash: int) -> int:
    slot = np.uint64(get_slots(ngram_hash, 8 * len(filter_bits)))
    return int(np.int64(filter_bits[slot >> np.uint64(3)]) >> np.int64(slot & np.uint64(7))) & 1


@dataclass(frozen=True)
class Occurrences:
    """The n-grams that a scan found.

    Attributes:
        tokens: The segment's live titles and texts.
        hashes: The n-gram hash of each occurrence, from `combine_hashes`.
        packed_positions: For each occurrence, twice the position of its first token, plus one for a triple.
        word_counts: The frequency of each word id in the scanned tokens.
    """

    tokens: TokenStream
    hashes: U64
    packed_positions: I64
    word_counts: I64


@kernel
def _scan_tokens(
    codes: U32, start: int, stop: int, term_hashes: U64, roles: U8, filter_bits: U8, output: tuple[U64, I64, I64]
) -> int:
    """Write the n-grams that end in `codes[start:stop]` to `output`, and return their number.

    `term_hashes` and `roles` are indexed by word id. `output` has the three arrays of `Occurrences`.
    """
    ngram_hashes, packed_positions, word_counts = output
    count = np.uint64(0)
    recent_roles = np.int64(0)  # Of the last three words, back to the last break.
    previous_term = previous_pair = np.uint64(0)
    for position in range(max(0, start - 2), stop):  # The two tokens before `start` only restore the state.
        word_id = codes[np.uint64(position)] >> np.uint32(1)
        if position == start:
            count = np.uint64(0)
        word_counts[word_id] += position >= start
        break_flag = np.int64(codes[np.uint64(position)] & 1)
        recent_roles = ((recent_roles & 0b1111) << 2) * (1 - break_flag) + np.int64(roles[word_id])
        pair = combine_hashes(previous_term, term_hashes[word_id])
        triple = combine_hashes(previous_pair, term_hashes[word_id])
        # Branchless, since the outcome is unpredictable: always write, and advance only to keep the pair.
        ngram_hashes[count], packed_positions[count] = pair, 2 * (position - 1)
        count += np.uint64((_PAIR_ROLES_BITSET >> (recent_roles & 0b1111)) & _get_filter_bit(filter_bits, pair))
        if recent_roles == _TRIPLE_ROLES:
            ngram_hashes[count], packed_positions[count] = triple, 2 * (position - 2) + 1
            count += np.uint64(_get_filter_bit(filter_bits, triple))
        previous_term, previous_pair = term_hashes[word_id], pair
    return int(np.int64(count))


def scan_windows(
    segment: SegmentReader, connector_hashes: U64, hash_filter: HashFilter, window_tokens: int | None = None
) -> Iterator[Occurrences]:
    """Yield `find_occurrences` for consecutive windows of tokens. An n-gram belongs to the window of its last token."""
    tokens, terms = segment.read_tokens(words=False), segment.terms
    # A marker has term id -1, and so counts as a stopword.
    term_hashes = np.append(terms.hashes, set_stopword_flag(np.uint64(0)))[terms.word_term_ids]
    stopword_ids = np.flatnonzero(is_stopword(term_hashes))
    roles = np.full(len(term_hashes), _CONTENT, np.uint8)
    roles[stopword_ids] = _CONNECTOR * np.isin(term_hashes[stopword_ids], connector_hashes)
    window_tokens = window_tokens or WINDOW_TOKENS
    for start in range(0, max(1, len(tokens.codes)), window_tokens):
        stop = min(start + window_tokens, len(tokens.codes))
        capacity = 3 * (stop - start) // 2 + 4  # The worst case: untouched pages use no memory.
        hashes, positions = np.empty(capacity, np.uint64), np.empty(capacity, np.int64)
        word_counts = np.zeros(len(roles), np.int64)
        count = _scan_tokens(
            tokens.codes, start, stop, term_hashes, roles, hash_filter.bits, (hashes, positions, word_counts)
        )
        yield Occurrences(tokens, hashes[:count], positions[:count], word_counts)


def find_occurrences(segment: SegmentReader, connector_hashes: U64, hash_filter: HashFilter) -> Occurrences:
    """Return the n-grams of the live titles and texts whose hashes pass `hash_filter`."""
    return next(scan_windows(segment, connector_hashes, hash_filter, sys.maxsize))


def sample_occurrences(segment: SegmentReader, connector_hashes: U64, hash_filter: HashFilter) -> Occurrences:
    """`find_occurrences`, limited to the first few of each n-gram in each window if a document exceeds a window."""
    if segment.container["lengths"].max() <= WINDOW_TOKENS:
        return find_occurrences(segment, connector_hashes, hash_filter)
    hashes, positions, word_counts = [], [], np.zeros(len(segment.terms.word_term_ids), np.int64)
    for window in scan_windows(segment, connector_hashes, hash_filter):
        is_sampled = np.zeros(len(window.hashes), np.bool_)
        for _ in range(_SAMPLES_PER_WINDOW):
            remaining = np.flatnonzero(~is_sampled)
            is_sampled[remaining[group_hashes(window.hashes[remaining])[0]]] = True
        hashes.append(window.hashes[is_sampled])
        positions.append(window.packed_positions[is_sampled])
        word_counts += window.word_counts
    return Occurrences(window.tokens, np.concatenate(hashes), np.concatenate(positions), word_counts)


def get_word_ids(occurrences: Occurrences, indexes: Array) -> I64:
    """Return a row of three word ids for each occurrence in `indexes`. The third of a pair is -1."""
    packed_positions = occurrences.packed_positions[indexes]
    positions = (packed_positions >> 1)[:, None] + np.arange(3)
    word_ids = (occurrences.tokens.codes.take(positions, mode="clip") >> 1).astype(np.int64)
    word_ids[packed_positions & 1 == 0, 2] = -1
    return word_ids


@kernel
def _assign_groups(hashes: U64, table: I32, group_ids: I32, first_indexes: I64) -> int:
    """`table` is a zeroed hash table with linear probing. A slot stores a group id plus one."""
    mask = np.uint64(len(table) - 1)
    group_count = 0
    for index in range(len(hashes)):
        slot = (hashes[index] >> np.uint64(1)) & mask  # The lowest bit is not uniformly distributed.
        while table[slot] and hashes[first_indexes[table[slot] - 1]] != hashes[index]:
            slot = (slot + np.uint64(1)) & mask
        if not table[slot]:
            first_indexes[group_count] = index
            group_count += 1
            table[slot] = group_count
        group_ids[index] = table[slot] - 1
    return group_count


def group_hashes(hashes: U64) -> tuple[I64, I32]:
    """Group equal `hashes` without sorting. Return the first index of each group, and the group id of each hash."""
    table = np.zeros(2 << len(hashes).bit_length(), np.int32)
    group_ids, first_indexes = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int64)
    return first_indexes[: _assign_groups(hashes, table, group_ids, first_indexes)], group_ids


def find_hashes(distinct_hashes: U64, hashes: U64) -> I32:
    """Return the index of each of `hashes` in `distinct_hashes`, or an index past its end for an absent one."""
    return group_hashes(np.concatenate([distinct_hashes, hashes]))[1][len(distinct_hashes) :]


def combine_hash_arrays(*hash_arrays: U64) -> U64:
    """Return the hashes of n-grams, given an array of term hashes for each of their n positions."""
    return reduce(combine_hashes, hash_arrays)
