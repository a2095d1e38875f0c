"""Locating the characters of a document's text in its JSON record, so that a passage can be read without the rest."""

import msgspec
import numpy as np

from ir_engine.document.field_mapping import FieldOptions, Record
from ir_engine.document.splitting import group_by_mapping
from ir_engine.jit.decorators import kernel
from ir_engine.util.arrays import I64, U8

_BACKSLASH, _LOWER_U, _LOWER_D, _DIGIT_8, _LOWER_B = b"\\ud8b"
_LOWERCASE_BIT = 0x20

_decode_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@kernel
def _find_byte_offsets(literal: U8, character_offsets: I64, byte_offsets: I64) -> None:
    """Convert ascending offsets in a string to offsets in its JSON `literal`, which includes the quotes."""
    offset, character_count = 1, 0
    for index, character_offset in enumerate(character_offsets):
        while character_count < character_offset and offset < len(literal) - 1:
            byte = literal[offset]
            if byte != _BACKSLASH:
                offset += 1 if byte < 0xC0 else 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
            elif literal[offset + 1] != _LOWER_U:
                offset += 2
            else:  # From \ud800 to \udbff, a second escape completes the surrogate pair.
                first, second = literal[offset + 2] | _LOWERCASE_BIT, literal[offset + 3] | _LOWERCASE_BIT
                offset += 12 if first == _LOWER_D and _DIGIT_8 <= second <= _LOWER_B else 6
            character_count += 1
        byte_offsets[index] = offset if character_count == character_offset else -1


def find_record_offsets(
    record: Record, options: FieldOptions, encoded: bytes, text: str, character_offsets: I64
) -> I64:
    """Return the offset in `encoded` of each of the `character_offsets`, the last of which is the length of `text`.

    All are 0 unless exactly one top-level text field is the whole text and has no other role.
    """
    byte_offsets = np.zeros(len(character_offsets), np.int64)
    mapping, _, _ = next(group_by_mapping([record], options))
    other_names = {mapping.title_field, *mapping.other_fields}
    names = [name for name in mapping.text_fields if record.get(name) == text and name not in other_names]
    if len(names) == 1 and (raw := _decode_raw_fields(encoded).get(names[0])):
        literal = np.frombuffer(raw, np.uint8)  # A view of `encoded`.
        _find_byte_offsets(literal, character_offsets, byte_offsets)
        if byte_offsets[-1] == len(literal) - 1:
            return byte_offsets + (literal.ctypes.data - np.frombuffer(encoded, np.uint8).ctypes.data)
    return np.zeros_like(byte_offsets)
