"""The forward index: each document's tokens in order.

A token's code (see `TokenStream`) is stored as LEB128: seven bits a byte, low bits first, and the top bit set on all
bytes but the last. A document consists of its fields, its title and its text, each after a marker word. The stream
starts with one spare byte and ends with `STREAM_PADDING`, so that kernels can read past a token on both sides.
"""

from typing import Any

import numpy as np

from ir_engine.analysis.token_stream import TokenStream, Vocabulary
from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.jit.intrinsics import count_trailing_zeros, load_uint64, match_bytes, to_int64
from ir_engine.util.arrays import I64, U8, U32, as_read_only, compute_offsets

STREAM_PADDING = 72
TITLE_MARKER, TEXT_MARKER, FIRST_FIELD_MARKER = 0, 1, 2  # Word ids.

_MAX_CODE_BYTES = 4
_PAYLOAD_MASK, _CONTINUATION_BIT = 0x7F, 0x80
_WITHOUT_BREAK_FLAG = 0xFE  # The lowest bit of a code says that a break precedes the token.


@inline_function
def read_code(stream: Any, offset: int) -> tuple[int, int]:
    """Return the code of the token at byte `offset`, and the offset of the next token. Branchless."""
    raw = to_int64(load_uint64(stream, offset) & np.uint64(0xFFFFFFFF))
    bit_count = count_trailing_zeros(np.uint64((~raw & 0x808080) | 0x80000000)) + 1
    raw &= (1 << bit_count) - 1
    code = (raw & 0x7F) | ((raw >> 1) & 0x3F80) | ((raw >> 2) & 0x1FC000) | ((raw >> 3) & 0x1FE00000)
    return int(code), offset + (bit_count >> 3)


@inline_function
def find_previous_token(stream: Any, offset: int) -> int:
    """Return the offset of the token that precedes the one at `offset`."""
    offset -= 1
    while stream[offset - 1] & _CONTINUATION_BIT:
        offset -= 1
    return offset


@inline_function
def _encode_low_byte(code: int) -> int:
    return (code & _PAYLOAD_MASK) | _CONTINUATION_BIT * (code > _PAYLOAD_MASK)


@inline_function
def match_word(stream: Any, offset: int, word_id: int) -> Any:
    """Return a 64-bit mask whose bit i says that a token of `word_id` starts at byte `offset + i`."""
    code = 2 * word_id
    token_starts = match_bytes(stream, offset - 1, _CONTINUATION_BIT, 0)
    matches = token_starts & match_bytes(stream, offset, _WITHOUT_BREAK_FLAG, _encode_low_byte(code))
    while code > _PAYLOAD_MASK:
        code >>= 7
        offset += 1
        matches &= match_bytes(stream, offset, 0xFF, _encode_low_byte(code))
    return matches


@kernel
def _encode_codes(codes: U32, offsets: I64, stream: U8, byte_offsets: U32) -> int:
    size = np.uint64(1)
    for index in range(len(offsets) - 1):
        byte_offsets[index] = size
        for position in range(np.uint64(offsets[index]), np.uint64(offsets[index + 1])):
            code = to_int64(codes[position])
            # Writing all four bytes is faster than a branch on the length.
            stream[size] = _encode_low_byte(code)
            stream[size + np.uint64(1)] = _encode_low_byte(code >> 7)
            stream[size + np.uint64(2)] = _encode_low_byte(code >> 14)
            stream[size + np.uint64(3)] = code >> 21
            size += np.uint64(1 + (code >= 1 << 7) + (code >= 1 << 14) + (code >= 1 << 21))
    byte_offsets[len(offsets) - 1] = size
    return to_int64(size)


def find_marker_positions(tokens: TokenStream) -> tuple[I64, I64]:
    """Return the index in `tokens.codes` of each document's title marker, and that of its text marker."""
    positions = np.flatnonzero(tokens.codes < 2 * FIRST_FIELD_MARKER)
    return positions[::2], positions[1::2]


def encode_token_stream(tokens: TokenStream, positions: I64) -> tuple[U8, U32, U32]:
    """Return the encoded stream, the byte offset of each document in it, and that of the tokens at `positions`."""
    stream = np.zeros(_MAX_CODE_BYTES * len(tokens.codes) + 1 + STREAM_PADDING, np.uint8)
    offsets = np.sort(np.concatenate([tokens.offsets, positions]), kind="stable")
    byte_offsets = np.empty(len(offsets), np.uint32)
    stream = stream[: _encode_codes(tokens.codes, offsets, stream, byte_offsets) + STREAM_PADDING]
    return stream, byte_offsets[offsets.searchsorted(tokens.offsets)], byte_offsets[offsets.searchsorted(positions)]


@kernel
def _decode_codes(stream: U8, byte_offsets: U32, local_doc_ids: I64, body_only: bool, codes: U32, offsets: I64) -> None:
    code_count = 0
    for index in range(len(local_doc_ids)):
        offset, end = to_int64(byte_offsets[local_doc_ids[index]]), to_int64(byte_offsets[local_doc_ids[index] + 1])
        is_selected = not body_only
        while offset < end:
            code, offset = read_code(stream, offset)
            if body_only and code >> 1 <= TEXT_MARKER:
                is_selected |= code >> 1 == TITLE_MARKER
            elif is_selected:
                codes[np.uint64(code_count)] = code
                code_count += 1
        offsets[index + 1] = code_count


def decode_token_stream(
    stream: U8, byte_offsets: U32, local_doc_ids: I64, body_only: bool, vocabulary: Vocabulary
) -> TokenStream:
    """Return the tokens of these documents. `body_only` selects the title and the text, without markers."""
    byte_counts = byte_offsets[local_doc_ids + 1] - byte_offsets[local_doc_ids]
    codes, offsets = np.empty(byte_counts.sum(), np.uint32), compute_offsets(byte_counts)
    _decode_codes(as_read_only(stream), as_read_only(byte_offsets), local_doc_ids, body_only, codes, offsets)
    return TokenStream(codes[: offsets[-1]], offsets, vocabulary)
