"""Splitting a long text into passages, which end at headings, paragraphs and sentences where they can."""

from collections.abc import Sequence

import numpy as np

from ir_engine.analysis import scanner
from ir_engine.analysis.passage_boundaries import (
    DEFINITION,
    HEADING,
    LINE,
    NO_SPACE,
    PARAGRAPH,
    SENTENCE,
    SPACE,
    rate_blocks,
)
from ir_engine.document.definitions import Definition
from ir_engine.document.structure import Block
from ir_engine.jit.decorators import inline_function, internal_function, kernel
from ir_engine.util.arrays import I32, I64, U8

MAX_UNSPLIT_TOKENS = 300  # A text of up to this many tokens, such as an abstract, is one passage.
TARGET_TOKENS = 150

_MAX_TOKENS = TARGET_TOKENS * 4 // 3  # A section of up to this many tokens is one passage.
_MAX_HEADING_TOKENS = 50  # A longer run of headings is a list, and counts as text.

_LINE_FEED, _FORM_FEED, _SPACE_BYTE, _PERIOD, _EXCLAMATION_MARK, _QUESTION_MARK, _LOWER_A, _LOWER_Z = b"\n\f .!?az"
_IDEOGRAPHIC_FULL_STOP = tuple("。".encode())


@inline_function
def _rate_gap(data: U8, gap_start: int, token_start: int) -> tuple[int, int]:
    """Return the strength of the boundary in the gap between two tokens, and its byte offset."""
    strength, boundary, line_count, ends_sentence = NO_SPACE, token_start, 0, False
    for offset in range(gap_start, token_start):
        byte = data[offset]
        if byte in (_LINE_FEED, _FORM_FEED):  # Indentation stays with its line.
            line_count += 1
            strength, boundary = max(strength, PARAGRAPH if line_count > 1 else LINE), offset + 1
        elif byte <= _SPACE_BYTE and not line_count:
            strength, boundary = max(strength, SPACE), offset + 1
        elif (data[offset], data[offset + 1], data[offset + 2]) == _IDEOGRAPHIC_FULL_STOP:
            strength, boundary = max(strength, SENTENCE), offset + 3
        if byte <= _SPACE_BYTE and ends_sentence and not _LOWER_A <= data[token_start] <= _LOWER_Z:
            strength = max(strength, SENTENCE + 10 * line_count if line_count < 2 else PARAGRAPH)
        ends_sentence |= byte in (_PERIOD, _EXCLAMATION_MARK, _QUESTION_MARK)
    return strength, boundary


@internal_function
def _rate_boundaries(data: U8, classes: U8, blocks: I64, strengths: U8, in_heading: U8, boundaries: I32) -> int:
    """Fill the last three arrays for each token, and return the token count. `boundaries` are character offsets."""
    end = len(data) - 8  # Without the PADDING.
    offset = token_count = byte_count = character_count = block = block_strength = 0
    while offset < end:
        gap_start = offset
        start, offset, _, _ = scanner.scan_word(data, offset, end, classes)
        if start >= end:
            break
        strength, boundary_byte = _rate_gap(data, gap_start, start)
        boundary = character_count
        while byte_count < start:
            character_count += (data[byte_count] & 0xC0) != 0x80  # Not a UTF-8 continuation byte.
            byte_count += 1
            boundary = character_count if byte_count <= boundary_byte else boundary
        first_block = block
        while block < len(blocks) and blocks[block, 0] <= character_count:
            block_strength = blocks[block, 1]
            if block == first_block or block_strength > strength:  # Blocks without a token share one gap.
                strength, boundary = block_strength, blocks[block, 0]
            block += 1
        strengths[token_count], boundaries[token_count] = strength, boundary
        in_heading[token_count] = block_strength == HEADING
        token_count += 1
    return token_count


@inline_function
def _find_section_end(strengths: U8, in_heading: U8, start: int) -> int:
    """Return the position of the next heading that follows some text, so that no passage is a bare heading."""
    has_text = False
    for position in range(start, len(strengths)):
        if strengths[position] == HEADING and (has_text or position - start > _MAX_HEADING_TOKENS):
            return position
        has_text |= not in_heading[position]
    return len(strengths)


@kernel
def _find_passage_starts(data: U8, classes: U8, blocks: I64, scratch: tuple[U8, U8, I32], starts: I64) -> int:
    """Write the token position and the character offset of each passage to `starts`, and return the passage count."""
    strengths, in_heading, boundaries = scratch
    token_count = _rate_boundaries(data, classes, blocks, strengths, in_heading, boundaries)
    position = section_end = passage_count = 0
    while position < token_count:
        if position and token_count - position <= _MAX_HEADING_TOKENS and in_heading[position:token_count].all():
            break  # Headings at the end join the last passage.
        starts[passage_count, 0], starts[passage_count, 1] = position, boundaries[position] if position else 0
        passage_count += 1
        if position == section_end:
            section_end = _find_section_end(strengths[:token_count], in_heading, position)
        remaining = section_end - position
        if remaining <= _MAX_TOKENS:
            position = section_end
            continue
        length = remaining // max(2, (remaining + TARGET_TOKENS // 2) // TARGET_TOKENS)
        target, best_score = position + length, -TARGET_TOKENS
        for candidate in range(target - length // 2, target + length // 3):
            score = min(strengths[candidate], DEFINITION) - abs(candidate - target)
            if score > best_score and not in_heading[candidate - 1]:
                position, best_score = candidate, score
        position = position if best_score > -TARGET_TOKENS else target
    return passage_count


def split_passages(text: str, blocks: Sequence[Block], definitions: Sequence[Definition] = ()) -> I64:
    """Return a row (token position, character offset) for the start of each passage of a long `text`.

    Source code is split before its `definitions`, which are ascending.
    """
    data = np.frombuffer(text.encode("utf-8", "replace") + scanner.PADDING, np.uint8)
    block_rows = rate_blocks(text, blocks, definitions)
    # Sized for the worst case: untouched pages use no memory.
    scratch = np.empty(len(text), np.uint8), np.empty(len(text), np.uint8), np.empty(len(text), np.int32)
    # A passage ends at a block or has at least a third of TARGET_TOKENS, and a token has at least one character.
    starts = np.empty((len(blocks) + 4 * len(text) // TARGET_TOKENS + 1, 2), np.int64)
    classes = scanner.get_character_classes(text.isascii())
    passage_count = _find_passage_starts(data, classes, np.array(block_rows, np.int64).reshape(-1, 2), scratch, starts)
    return starts[:passage_count].copy()
