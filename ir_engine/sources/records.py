"""Converting records to plain JSON and building batches of them, and the error that skips input."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from operator import itemgetter
from typing import Any

import msgspec

from ir_engine.document.batches import Provenance, RecordBatch, to_external_id
from ir_engine.document.field_mapping import FieldOptions, Record
from ir_engine.document.splitting import group_by_mapping, scatter_values
from ir_engine.document.values import to_large_integer
from ir_engine.sources.field_detection import resolve_mapping

MAX_NESTING = 100
NESTING_CAUSE = f"it is nested more than {MAX_NESTING} levels deep"
ENCRYPTED_CAUSE = "it is encrypted; save a copy without the password"
BINARY_CAUSE = "it is a binary file in an unsupported format"
_MAX_INTEGER_BITS = 4000  # Larger integers are written in hexadecimal, because Python limits decimal conversion.
_SURROGATE = re.compile("[\ud800-\udfff]")


class ExtractionError(Exception):
    """A file or record must be skipped. The message is the cause."""


def _replace_surrogates(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot encode, with U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_plain_json(value: Any, depth: int = 0) -> Any:
    """Convert `value` to the types of JSON. A missing value (NaN, NaT) becomes None."""
    if depth > MAX_NESTING:
        raise ExtractionError(NESTING_CAUSE)
    if isinstance(value, str):
        return _replace_surrogates(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() < _MAX_INTEGER_BITS else hex(value)
    if isinstance(value, Decimal) and math.isfinite(value) and value == int(value) and to_large_integer(int(value)):
        return int(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_replace_surrogates(str(key)): to_plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [to_plain_json(item, depth + 1) for item in items]
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas
        return None
    if type(value).__name__ == "datetime64":  # `tolist` may return a count of nanoseconds.
        return None if value != value else str(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return to_plain_json(value.tolist(), depth + 1) if hasattr(value, "tolist") else _replace_surrogates(str(value))


def _extract_external_ids(records: list[Record], field_options: FieldOptions) -> list[str]:
    """Return each record's id field as a string, or "" where it has none."""
    external_ids = [""] * len(records)
    for mapping, indexes, group in group_by_mapping(records, field_options):
        if mapping.id_field is None:
            continue
        values = list(map(itemgetter(mapping.id_field), group))
        if set(map(type, values)) != {str} or "\0" in "".join(values):
            values = list(map(to_external_id, values))
        if len(group) == len(records):
            return values
        scatter_values(values, indexes, external_ids)
    return external_ids


def make_record_batch(
    provenance: Provenance,
    records: list[Record],
    rows: list[int],
    encoded_records: list[bytes] | None = None,
    generate_id: Callable[[int], str] | None = None,
) -> RecordBatch:
    """Return a batch of plain `records`. One without an id gets `generate_id(its index)`, by default `FILE#ROW`."""
    encoded_records = encoded_records or list(map(msgspec.json.encode, records))
    provenance = replace(provenance, columns=resolve_mapping(provenance.columns, records, encoded_records))
    external_ids = _extract_external_ids(records, provenance.columns)
    if not all(external_ids):
        external_ids = [
            external_id or (generate_id(index) if generate_id else f"{provenance.file}#{rows[index]}")
            for index, external_id in enumerate(external_ids)
        ]
    return RecordBatch(provenance, external_ids, rows, records, encoded_records)
