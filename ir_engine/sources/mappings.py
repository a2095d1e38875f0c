"""Batches from an iterable of mappings, which come from the caller or from a format's library."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import xxhash

from ir_engine.document.batches import Provenance, ReadResult, RecordBatch, Skipped, decode_record
from ir_engine.errors import SourceError
from ir_engine.sources.column_types import normalize_dates
from ir_engine.sources.field_detection import add_profile
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.profiling import group_by_size, take_sample
from ir_engine.sources.records import ExtractionError, make_record_batch, to_plain_json

type _EncodedRow = tuple[int, bytes | Skipped]  # A row number with its JSON, or with the reason that it has none.

_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})


def read_mappings(
    provenance: Provenance, mappings: Iterable[Any], options: ReadOptions, batch_bytes: int
) -> Iterator[ReadResult]:
    """Yield batches of about `batch_bytes`. Each mapping is copied when it is consumed, so the caller may reuse it."""
    encoded_rows = _encode_rows(mappings, provenance.file)
    head = take_sample(encoded_rows, _get_size)
    sample = ((decode_record(line), line) for _, line in head if isinstance(line, bytes))
    provenance = replace(provenance, columns=add_profile(provenance.columns, sample))
    encoded_rows = chain(iter(head), encoded_rows)
    del head, sample  # The sample is freed once `chain` has consumed it.
    digest_counts: Counter[str] = Counter()

    def create_batch(rows: list[int], lines: list[bytes]) -> RecordBatch:
        records = list(map(decode_record, lines))

        def generate_id(index: int) -> str:
            if options.ids_by_position:
                return str(rows[index] - 1)
            digest = xxhash.xxh3_64_hexdigest(msgspec.json.encode(records[index], order="sorted"))
            digest_counts[digest] += 1
            return digest if digest_counts[digest] == 1 else f"{digest}-{digest_counts[digest]}"

        batch = make_record_batch(provenance, records, rows, lines, None if provenance.file else generate_id)
        return normalize_dates(batch, options)

    for group in group_by_size(encoded_rows, _get_size, batch_bytes):
        rows = [row for row, line in group if isinstance(line, bytes)]
        batches = [create_batch(rows, [line for _, line in group if isinstance(line, bytes)])] if rows else []
        yield ReadResult(batches, [line for _, line in group if isinstance(line, Skipped)])


def _get_size(encoded_row: _EncodedRow) -> int:
    return len(encoded_row[1]) if isinstance(encoded_row[1], bytes) else 0


def _encode_rows(mappings: Iterable[Any], file_key: str) -> Iterator[_EncodedRow]:
    for row, mapping in enumerate(mappings, 1):
        try:
            yield row, _encode_mapping(mapping, row)
        except ExtractionError as error:
            yield row, Skipped(file_key or "records", row, str(error))


def _encode_mapping(mapping: Any, row: int) -> bytes:
    if type(mapping) is dict and _SCALAR_TYPES.issuperset(map(type, mapping.values())):
        try:
            return msgspec.json.encode(mapping)
        except TypeError, ValueError:
            pass  # A lone surrogate or a key of another type, which `to_plain_json` converts.
    if not isinstance(mapping, Mapping):
        raise SourceError(
            f"Record {row} is of type {type(mapping).__name__}, not a mapping. "
            'Pass records such as {"id": "1", "text": "..."}, or paths alone.'
        )
    return msgspec.json.encode(to_plain_json(mapping))
