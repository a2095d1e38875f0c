"""Matching a phrase or an unstemmed word in one document's token stream. The index stores no positions.

`set_phrase_target` or `set_word_target` describes the target in a state array, and `contains_target` then tests any
document of that segment. A SIMD prefilter compares 64 bytes at a time with the leading bytes of two adjacent words
(the anchor), and only the candidates are decoded. Sloppy phrases and highlighting share one automaton, `_advance`.
"""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import gil_kernel, inline_function, internal_function
from ir_engine.jit.intrinsics import as_pointer, count_trailing_zeros, match_bytes, to_int64
from ir_engine.store import address_table
from ir_engine.store.forward_index import TEXT_MARKER, find_previous_token, read_code
from ir_engine.util.arrays import I64, U64, Bools

ANY_FIELD = -2  # Stands in for a field's marker.

# Costs in steps: to decode a token, to verify a candidate, and to start a scan.
_TOKEN_COST, _CANDIDATE_COST, SCAN_COST = 4, 8, 32
# Masks on a LEB128 byte. The lowest bit of a token's first byte is its break flag, which is not part of the word id.
_PAYLOAD, _CONTINUATION, _WITHOUT_BREAK_FLAG = 0x7F, 0x80, 0xFE
_MAX_PREFILTER_WORDS = 16  # A term with more words gets an empty prefilter, which passes every token.
_PREFILTER_SIZE = 1 + 3 * _MAX_PREFILTER_WORDS  # A count; then each word's first byte, second byte mask and value.
_STRIDE = 60  # A token has at most 4 bytes, so the next token starts within the same 64.
_NO_POSITION = -(1 << 40)  # Farther from every position than any slop.
_MAX_TRACE_COST, _TOKENS_PER_STEP = 1_000_000, 256  # Limits `find_phrase_tokens`.

# The layout of the state array. From TERMS, it has the phrase's terms, then the last end position of each prefix.
REMAINING_STEPS, _WORD_ID, _LENGTH, _SLOP, _ANCHOR, _FIRST_PREFILTER = range(6)
_SECOND_PREFILTER = _FIRST_PREFILTER + _PREFILTER_SIZE
TERMS = _SECOND_PREFILTER + _PREFILTER_SIZE


@inline_function
def _add_to_prefilter(state: Any, prefilter: int, word_id: int) -> None:
    entry, code = prefilter + 1 + 3 * state[prefilter], 2 * word_id
    is_multibyte = code > _PAYLOAD
    state[entry] = (code & _PAYLOAD) | _CONTINUATION * is_multibyte
    state[entry + 1], state[entry + 2] = _PAYLOAD * is_multibyte, (code >> 7) & _PAYLOAD
    state[prefilter] += 1


@inline_function
def set_word_target(state: Any, word_id: int) -> None:
    """Target exactly this word, and no other word with its stem."""
    state[_WORD_ID], state[_SLOP], state[_FIRST_PREFILTER], state[_SECOND_PREFILTER] = word_id, 1, 0, 0
    _add_to_prefilter(state, _FIRST_PREFILTER, word_id)


@internal_function
def set_phrase_target(addresses: Any, state: Any, length: int, slop: int, rarest_index: int) -> None:
    """Target the phrase whose `length` term ids are in `state`. `addresses` is a row of the address table."""
    anchor = max(0, min(rarest_index, length - 2)) if slop == 1 else 0
    state[_WORD_ID], state[_LENGTH], state[_SLOP], state[_ANCHOR] = -1, length, slop, anchor
    state[_FIRST_PREFILTER] = state[_SECOND_PREFILTER] = 0
    word_offsets = as_pointer(addresses[address_table.TERM_WORD_OFFSETS], np.uint32)
    word_ids = as_pointer(addresses[address_table.TERM_WORDS], np.uint32)
    for index in range(2 if length > 1 and slop == 1 else 1):
        term_id = state[TERMS + anchor + index]
        start, stop = to_int64(word_offsets[term_id]), to_int64(word_offsets[term_id + 1])
        for entry in range(start, stop if stop - start <= _MAX_PREFILTER_WORDS else start):
            _add_to_prefilter(state, _FIRST_PREFILTER + index * _PREFILTER_SIZE, to_int64(word_ids[entry]))


@inline_function
def _apply_prefilter(stream: Any, offset: int, state: Any, prefilter: int) -> Any:
    """Return a mask whose bit i is set if the bytes from `offset + i` start like a word of the prefilter."""
    mask = np.uint64(0) if state[prefilter] else ~np.uint64(0)
    entry, end = prefilter + 1, prefilter + 1 + 3 * state[prefilter]
    while entry < end:
        mask |= match_bytes(stream, offset, _WITHOUT_BREAK_FLAG, state[entry]) & match_bytes(
            stream, offset + 1, state[entry + 1], state[entry + 2]
        )
        entry += 3
    return mask


@inline_function
def _find_candidates(stream: Any, offset: int, end: int, state: Any) -> Any:
    """Return a mask of the last byte of each token that passes the first prefilter while the next passes the second."""
    continuations = match_bytes(stream, offset, _CONTINUATION, _CONTINUATION)
    starts = match_bytes(stream, offset - 1, _CONTINUATION, 0)
    starts &= _apply_prefilter(stream, offset, state, _FIRST_PREFILTER)
    starts &= (np.uint64(1) << np.uint64(min(_STRIDE, end - offset))) - np.uint64(1)
    # The addition carries each start bit over the token's continuation bytes, into its last byte.
    last_bytes = (continuations + starts) & ~continuations
    return last_bytes & (_apply_prefilter(stream, offset, state, _SECOND_PREFILTER) >> np.uint64(1))


@inline_function
def _verify_exact_phrase(stream: Any, word_term_ids: Any, offset: int, end: int, state: Any) -> bool:
    """Return whether the phrase occurs with its anchor at `offset`. A field marker has no term, so it never matches."""
    previous_offset = offset
    for index in range(state[_ANCHOR] - 1, -1, -1):
        previous_offset = find_previous_token(stream, previous_offset)
        state[REMAINING_STEPS] -= _TOKEN_COST
        if word_term_ids[read_code(stream, previous_offset)[0] >> 1] != state[TERMS + index]:
            return False
    for index in range(state[_ANCHOR], state[_LENGTH]):
        if offset >= end:
            return False
        code, offset = read_code(stream, offset)
        state[REMAINING_STEPS] -= _TOKEN_COST
        if word_term_ids[code >> 1] != state[TERMS + index]:
            return False
    return True


@inline_function
def _advance(state: Any, term: int, position: int, max_length: int) -> int:
    """Feed one token to the phrase automaton, and return the length of the longest prefix that ends at it.

    A prefix of up to `max_length` terms ends at `position` if its last term is `term`, and the next shorter prefix
    ended at most `slop` positions earlier.
    """
    prefix_ends, slop, longest = TERMS + state[_LENGTH], state[_SLOP], 0
    for index in range(max_length - 1, -1, -1):
        if term == state[TERMS + index] and (index == 0 or position - state[prefix_ends + index - 1] <= slop):
            state[prefix_ends + index], longest = position, max(longest, index + 1)
    return longest


@inline_function
def _scan_sloppy_phrase(stream: Any, word_term_ids: Any, offset: int, end: int, state: Any) -> int:
    """Run the automaton from `offset`. Return -1 if the phrase completes, or the offset at which no prefix is left."""
    length, slop = state[_LENGTH], state[_SLOP]
    for index in range(length):
        state[TERMS + length + index] = _NO_POSITION
    position, last_match = 0, -slop
    while offset < end and position - last_match <= slop and state[REMAINING_STEPS] >= 0:
        code, offset = read_code(stream, offset)
        if word_term_ids[code >> 1] < 0:
            break
        state[REMAINING_STEPS] -= _TOKEN_COST + length
        prefix_length = _advance(state, to_int64(word_term_ids[code >> 1]), position, length)
        if prefix_length == length:
            return -1
        position, last_match = position + 1, position if prefix_length else last_match
    return offset


@inline_function
def scan_range(stream: Any, word_term_ids: Any, offset: int, end: int, state: Any) -> bool:
    """Return whether the target occurs in the bytes from `offset` to `end`."""
    state[REMAINING_STEPS] -= SCAN_COST + ((end - offset) >> 3)
    while offset < end and state[REMAINING_STEPS] >= 0:
        candidates, next_offset = _find_candidates(stream, offset, end, state), offset + _STRIDE
        while candidates:
            start = find_previous_token(stream, offset + count_trailing_zeros(candidates) + 1)
            candidates &= candidates - np.uint64(1)
            state[REMAINING_STEPS] -= _CANDIDATE_COST
            if state[_SLOP] > 1:
                next_offset = _scan_sloppy_phrase(stream, word_term_ids, start, end, state)
                if next_offset < 0:
                    return True
                break
            if (
                read_code(stream, start)[0] >> 1 == state[_WORD_ID]
                if state[_WORD_ID] >= 0
                else _verify_exact_phrase(stream, word_term_ids, start, end, state)
            ):
                return True
        offset = next_offset
    return False


@inline_function
def locate_tokens(addresses: Any, local_doc_id: int) -> tuple[Any, int, int]:
    """Return a segment's token stream, and the start and end offsets of a document in it."""
    offsets = as_pointer(addresses[address_table.TOKEN_OFFSETS], np.uint32)
    stream = as_pointer(addresses[address_table.TOKEN_BYTES], np.uint8)
    return stream, to_int64(offsets[local_doc_id]), to_int64(offsets[local_doc_id + 1])


@internal_function
def contains_target(addresses: Any, local_doc_id: int, marker: int, state: Any) -> bool:
    """Return whether a document contains the target, in a field value that `marker` opens."""
    stream, offset, doc_end = locate_tokens(addresses, local_doc_id)
    word_term_ids = as_pointer(addresses[address_table.WORD_TERMS], np.int32)
    while offset < doc_end:
        end = doc_end
        if marker != ANY_FIELD:
            code, offset = read_code(stream, offset)
            state[REMAINING_STEPS] -= _TOKEN_COST
            if code >> 1 != marker:
                if code >> 1 == TEXT_MARKER:
                    return False
                continue
            if marker != TEXT_MARKER:  # The text comes last, so every other field ends at a marker.
                end = offset
                while word_term_ids[read_code(stream, end)[0] >> 1] >= 0:
                    end = read_code(stream, end)[1]
                state[REMAINING_STEPS] -= 2 * (end - offset)
        if scan_range(stream, word_term_ids, offset, end, state):
            return True
        offset = end
    return False


@gil_kernel
def _trace_phrase(terms: I64, state: I64, trace: I64, is_match: Bools) -> None:
    """Run the automaton and record every prefix end in `trace`, then backtrack to flag those that lead to a match."""
    length, prefix_ends = state[_LENGTH], TERMS + state[_LENGTH]
    trace_size = longest = 0
    for position, term in enumerate(terms):
        prefix_length = _advance(state, term, position, min(longest + 1, length))
        longest = max(longest, prefix_length)
        for index in range(prefix_length - 1, -1, -1):
            if state[prefix_ends + index] == position:
                trace[trace_size, 0], trace[trace_size, 1] = position, index
                trace_size += 1
    state[prefix_ends:] = -_NO_POSITION  # From here, each term's nearest following position within a match.
    for entry in range(trace_size - 1, -1, -1):
        position, index = trace[entry, 0], trace[entry, 1]
        if index == length - 1 or state[prefix_ends + index + 1] - position <= state[_SLOP]:
            state[prefix_ends + index], is_match[position] = position, True


def find_phrase_tokens(term_hashes: U64, phrase: U64, slop: int) -> Bools:
    """Flag the tokens in `term_hashes` that belong to an occurrence of `phrase`; none beyond _MAX_TRACE_COST."""
    is_match, cost = np.zeros(len(term_hashes), np.bool_), 0
    for term_hash in phrase:
        term_freq = int(np.count_nonzero(term_hashes == term_hash))
        cost += term_freq + len(term_hashes) // _TOKENS_PER_STEP
        if not term_freq or cost > _MAX_TRACE_COST:
            return is_match
    state = np.full(TERMS + 2 * len(phrase), _NO_POSITION)
    state[_LENGTH], state[_SLOP], state[TERMS : TERMS + len(phrase)] = len(phrase), slop, phrase.view(np.int64)
    _trace_phrase(term_hashes.view(np.int64), state, np.empty((cost, 2), np.int64), is_match)
    return is_match
