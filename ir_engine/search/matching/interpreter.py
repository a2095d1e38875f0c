"""A stack-based bitset interpreter, which runs a compiled query on each segment in one kernel call.

A program is a flat array of integers: the stack depth, the step limit, and then the instructions. An instruction is
its opcode, a stack level, an operand count and the operands. Except for COPY, it writes its matches to the bitset
`hits`, which is then intersected with `candidates`, the bitset at its level. Level 0 starts as the live documents and
ends as the result. `addresses` is always one segment's row of the address table.
"""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function, kernel
from ir_engine.jit.intrinsics import as_pointer, count_trailing_zeros, popcount, prefetch, to_int64
from ir_engine.search import lexicon
from ir_engine.search.matching.bitsets import add_postings, add_term, count_blocks, get_bit_mask
from ir_engine.search.matching.phrase import (
    ANY_FIELD,
    REMAINING_STEPS,
    SCAN_COST,
    TERMS,
    contains_target,
    locate_tokens,
    set_phrase_target,
    set_word_target,
)
from ir_engine.store import address_table
from ir_engine.store.doc_ids import BITSET_WORDS, get_local_doc_id, make_doc_id
from ir_engine.store.postings import seek_doc_id
from ir_engine.store.term_dictionary import find_term, prefetch_term
from ir_engine.util.arrays import I64, U64

# The opcodes and their operands. `markers` is the address of each segment's marker for a field, or 0 for any field.
(
    COPY,  # None. Copies the bitset to the next level.
    SUBTRACT,  # None. Removes the documents of the next level.
    BITSET,  # The address of a bitset for all segments.
    ALL_TERMS,  # Indexes into `word_hashes`.
    ANY_TERM,  # Indexes into `word_hashes`.
    PHRASE,  # markers, the index of the first word in `word_hashes`, the length, the slop.
    ANY_WORD,  # markers, the address of the word entry table, the address and count of ascending lexicon ordinals.
    RANGE,  # The addresses of a field's offsets and ordinals, the start ordinal, the stop ordinal.
    DOC_IDS,  # The address and count of ascending doc ids.
) = range(9)

_PREFETCH_DISTANCE, _PREFETCH_BYTES = 8, 512  # How many documents ahead to prefetch, and how much of each.


@internal_function
def _copy_bitset(source: Any, target: Any, block_count: int, complement: bool) -> None:
    for block in range(block_count):
        target[block] = ~source[block] if complement else source[block]


@internal_function
def _intersect(candidates: Any, hits: Any, block_count: int) -> int:
    """Intersect `candidates` with `hits` in place, clear `hits`, and return the number of candidates left."""
    candidate_count = 0
    for block in range(block_count):
        bits = candidates[block] & hits[block]
        candidates[block], hits[block] = bits, 0
        candidate_count += popcount(bits)
    return candidate_count


@internal_function
def _find_rarest_term(addresses: Any, state: Any, term_count: int) -> int:
    """Return the index of the term with the lowest doc freq among the first `term_count` in `state`."""
    offsets = as_pointer(addresses[address_table.POSTING_OFFSETS], np.uint32)
    rarest_index, min_doc_freq = 0, 1 << 32
    for index in range(term_count):
        term_id = state[TERMS + index]
        doc_freq = to_int64(offsets[term_id + 1]) - to_int64(offsets[term_id]) if term_id >= 0 else 0
        if doc_freq < min_doc_freq:
            rarest_index, min_doc_freq = index, doc_freq
    return rarest_index


@internal_function
def _match_terms(
    addresses: Any, frequent_terms: I64, opcode: int, term_count: int, state: Any, candidates: Any, hits: Any
) -> None:
    """Execute ALL_TERMS or ANY_TERM on the term ids in `state`. ALL_TERMS intersects from the rarest term up."""
    offsets = as_pointer(addresses[address_table.POSTING_OFFSETS], np.uint32)
    postings = as_pointer(addresses[address_table.POSTING_DOC_IDS], np.uint16)
    block_count = count_blocks(addresses[address_table.DOC_COUNT])
    for last in range(term_count - 1, -1, -1):
        index = _find_rarest_term(addresses, state, last + 1) if opcode == ALL_TERMS else 0
        term_id, state[TERMS + index] = state[TERMS + index], state[TERMS + last]
        if term_id >= 0:
            start, stop = to_int64(offsets[term_id]), to_int64(offsets[term_id + 1])
            state[REMAINING_STEPS] -= add_term(frequent_terms, postings, start, stop, hits, block_count)
        if opcode == ALL_TERMS and last:
            state[REMAINING_STEPS] -= last + block_count
            if state[REMAINING_STEPS] < 0 or not _intersect(candidates, hits, block_count):
                return


@inline_function
def _find_next_doc(bitset: Any, start: int, block_count: int) -> int:
    """Return the first local doc id from `start` in `bitset`, or -1, like Lucene's nextSetBit."""
    for block in range(start >> 6, block_count):
        bits = bitset[block] >> np.uint64(max(0, start - 64 * block))
        if bits:
            return max(start, 64 * block) + count_trailing_zeros(bits)
    return -1


@internal_function
def _match_phrase(addresses: Any, marker: int, state: Any, candidates: Any, hits: Any, block_count: int) -> None:
    """Execute PHRASE. A second cursor runs ahead over `candidates` and prefetches their tokens."""
    local_doc_id = prefetch_doc_id = _find_next_doc(candidates, 0, block_count)
    prefetched_count = 0
    while local_doc_id >= 0:
        while prefetch_doc_id >= 0 and prefetched_count < _PREFETCH_DISTANCE:
            stream, start, end = locate_tokens(addresses, prefetch_doc_id)
            for cache_line in range(_PREFETCH_BYTES // 64):
                prefetch(stream, min(start + 64 * cache_line, end))
            prefetch_doc_id = _find_next_doc(candidates, prefetch_doc_id + 1, block_count)
            prefetched_count += 1
        is_match = contains_target(addresses, local_doc_id, marker, state)
        hits[local_doc_id >> 6] |= get_bit_mask(local_doc_id) * np.uint64(is_match)
        local_doc_id = _find_next_doc(candidates, local_doc_id + 1, block_count)
        prefetched_count -= 1


@internal_function
def _match_any_word(
    addresses: Any, segment_index: int, marker: int, operands: Any, state: Any, candidates: Any, hits: Any
) -> None:
    """Execute ANY_WORD. Postings suffice if all words of a term are requested; otherwise the tokens are read."""
    row = as_pointer(operands[1] + 8 * 3 * segment_index, np.int64)
    segment_ordinals, entry_count = as_pointer(row[0], np.int32), row[2]
    ordinals, ordinal_count = as_pointer(operands[2], np.int64), operands[3]
    postings = as_pointer(addresses[address_table.POSTING_DOC_IDS], np.uint16)
    cursor = 0
    for index in range(ordinal_count):
        ordinal = ordinals[index]
        if cursor < entry_count and segment_ordinals[cursor] < ordinal:
            cursor = seek_doc_id(segment_ordinals, cursor, entry_count, ordinal)
        if cursor == entry_count or segment_ordinals[cursor] != ordinal:
            continue
        entry = as_pointer(row[1] + 4 * lexicon.WORD_ENTRY_SIZE * cursor, np.int32)
        cursor += 1
        start, stop = to_int64(entry[lexicon.POSTINGS_START]), to_int64(entry[lexicon.POSTINGS_STOP])
        min_ordinal, max_ordinal = entry[lexicon.MIN_ORDINAL], entry[lexicon.MAX_ORDINAL]
        # The term's words are all requested if `ordinals` has every value from `min_ordinal` to `max_ordinal`.
        first, last = index - (ordinal - min_ordinal), index + (max_ordinal - ordinal)
        state[REMAINING_STEPS] -= SCAN_COST + stop - start
        if (
            marker == ANY_FIELD
            and first >= 0
            and last < ordinal_count
            and (ordinals[first], ordinals[last]) == (min_ordinal, max_ordinal)
        ):
            add_postings(postings, start, stop if ordinal == min_ordinal else start, hits)  # Once for each term.
            continue
        set_word_target(state, entry[lexicon.WORD_ID])
        for posting in range(start, stop):
            stream, offset, _ = locate_tokens(addresses, postings[min(posting + _PREFETCH_DISTANCE, stop - 1)])
            prefetch(stream, offset)
            local_doc_id = to_int64(postings[posting])
            block, bit = local_doc_id >> 6, get_bit_mask(local_doc_id)
            if candidates[block] & ~hits[block] & bit:
                hits[block] |= bit * np.uint64(contains_target(addresses, local_doc_id, marker, state))


@internal_function
def _match_range(segment_index: int, operands: Any, candidates: Any, hits: Any, block_count: int) -> None:
    """Execute RANGE."""
    offsets, ordinals = as_pointer(operands[0], np.uint32), as_pointer(operands[1], np.int32)
    start, stop = operands[2], operands[3]
    for block in range(block_count):
        bits, hit_bits = candidates[block], np.uint64(0)
        while bits:
            bit_index = count_trailing_zeros(bits)
            bits &= bits - np.uint64(1)
            doc_id = make_doc_id(segment_index, 64 * block + bit_index)
            entry, end = to_int64(offsets[doc_id]), to_int64(offsets[doc_id + 1])
            while entry + 1 < end and ordinals[entry] < start:
                entry += 1
            if entry < end:
                hit_bits |= np.uint64((ordinals[entry] >= start) & (ordinals[entry] < stop)) << np.uint64(bit_index)
        hits[block] = hit_bits


@internal_function
def _match_doc_ids(segment_index: int, doc_ids: Any, doc_count: int, hits: Any) -> None:
    """Execute DOC_IDS."""
    start = seek_doc_id(doc_ids, 0, doc_count, make_doc_id(segment_index, 0))
    for index in range(start, seek_doc_id(doc_ids, start, doc_count, make_doc_id(segment_index + 1, 0))):
        local_doc_id = get_local_doc_id(doc_ids[index])
        hits[local_doc_id >> 6] |= get_bit_mask(local_doc_id)


@internal_function
def _look_up_terms(table: I64, word_hashes: U64, term_ids: Any) -> None:
    """Fill `term_ids` with the id of each word's term in each segment, and prefetch the postings."""
    for segment_index in range(len(table)):
        for term_hash in word_hashes:
            prefetch_term(table, segment_index, term_hash)
    for segment_index in range(len(table)):
        offsets = as_pointer(table[segment_index, address_table.POSTING_OFFSETS], np.uint32)
        postings = as_pointer(table[segment_index, address_table.POSTING_DOC_IDS], np.uint16)
        for index, term_hash in enumerate(word_hashes):
            term_id = term_ids[segment_index * len(word_hashes) + index] = find_term(table, segment_index, term_hash)
            prefetch(postings, to_int64(offsets[max(0, term_id)]))


def get_scratch_size(stack_depth: int, word_count: int, segment_count: int) -> int:
    """Return the length of `scratch`: `hits` and the levels from 1, each level's count, the state, and the term ids."""
    return (stack_depth + 1) * (BITSET_WORDS + 1) + TERMS + (2 + segment_count) * word_count


@kernel
def run_program(table: I64, frequent_terms: I64, program: I64, word_hashes: U64, scratch: I64, matches: U64) -> bool:
    """Narrow `matches` to the documents that match `program`. Return False if it exceeds its step limit."""
    stack_address, stack_depth = to_int64(scratch.ctypes.data), program[0]
    hits = as_pointer(stack_address, np.uint64)  # It takes the slot of level 0, which is a row of `matches`.
    candidate_counts = as_pointer(stack_address + 8 * (stack_depth + 1) * BITSET_WORDS, np.int64)
    state_address = stack_address + 8 * (stack_depth + 1) * (BITSET_WORDS + 1)
    state = as_pointer(state_address, np.int64)
    term_ids = as_pointer(state_address + 8 * (TERMS + 2 * len(word_hashes)), np.int64)
    state[REMAINING_STEPS] = program[1]
    _look_up_terms(table, word_hashes, term_ids)
    scratch[:BITSET_WORDS] = 0
    for segment_index in range(len(table)):
        addresses = as_pointer(to_int64(table[segment_index].ctypes.data), np.int64)
        candidate_counts[0] = addresses[address_table.DOC_COUNT]
        block_count, first_term = count_blocks(candidate_counts[0]), segment_index * len(word_hashes)
        result_address = to_int64(matches.ctypes.data) + 8 * BITSET_WORDS * segment_index
        counter = 2  # The program counter.
        while counter < len(program):
            opcode, level, operand_count = program[counter], program[counter + 1], program[counter + 2]
            operands = as_pointer(to_int64(program.ctypes.data) + 8 * (counter + 3), np.int64)
            counter += 3 + operand_count
            candidates = as_pointer(stack_address + 8 * BITSET_WORDS * level if level else result_address, np.uint64)
            next_level = as_pointer(stack_address + 8 * BITSET_WORDS * (level + 1), np.uint64)
            if opcode == COPY:
                candidate_counts[level + 1] = candidate_counts[level]
            if candidate_counts[level] == 0:  # So no instruction reads a level that was not copied.
                continue
            state[REMAINING_STEPS] -= block_count
            has_field = PHRASE <= opcode <= ANY_WORD and operands[0] != 0
            marker = as_pointer(operands[0], np.int64)[segment_index] if has_field else ANY_FIELD
            if opcode == COPY:
                _copy_bitset(candidates, next_level, block_count, complement=False)
                continue
            if opcode == SUBTRACT:
                _copy_bitset(next_level, hits, block_count, complement=True)
            elif opcode == BITSET:
                bitset = as_pointer(operands[0] + 8 * BITSET_WORDS * segment_index, np.uint64)
                _copy_bitset(bitset, hits, block_count, complement=False)
            elif opcode <= ANY_TERM:
                for index in range(operand_count):
                    state[TERMS + index] = term_ids[first_term + operands[index]]
                _match_terms(addresses, frequent_terms[segment_index], opcode, operand_count, state, candidates, hits)
            elif opcode == PHRASE:
                word_offset, length, slop = operands[1], operands[2], operands[3]
                for index in range(length):
                    state[TERMS + index] = term_ids[first_term + word_offset + index]
                set_phrase_target(addresses, state, length, slop, _find_rarest_term(addresses, state, length))
                _match_phrase(addresses, marker, state, candidates, hits, block_count)
            elif opcode == ANY_WORD:
                _match_any_word(addresses, segment_index, marker, operands, state, candidates, hits)
            elif opcode == RANGE:
                state[REMAINING_STEPS] -= 2 * candidate_counts[level]
                _match_range(segment_index, operands, candidates, hits, block_count)
            else:
                state[REMAINING_STEPS] -= min(operands[1], 64 * block_count)
                _match_doc_ids(segment_index, as_pointer(operands[0], np.int64), operands[1], hits)
            candidate_counts[level] = _intersect(candidates, hits, block_count)
            if state[REMAINING_STEPS] < 0:
                return False
    return True
