"""Inferring and checking field types when new segments join an index."""

from collections import Counter

import numpy as np

from ir_engine.indexing.changes import TypeMismatch
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.segment_writer import WrittenSegment


def merge_field_types(fields: dict[str, str], segments: list[WrittenSegment]) -> dict[str, str]:
    """Return `fields` plus the new fields of `segments`. A field keeps the type with which it first occurs."""
    merged = dict(fields)
    for segment in segments:
        merged |= {name: field_type for name, field_type in segment.field_types.items() if name not in merged}
    return merged


def infer_field_types(fields: dict[str, str], segments: list[SegmentReader]) -> dict[str, str]:
    """Return `fields`, with each text field retyped if most of its live values are in columns of another type."""
    return fields | {name: _infer_type(name, segments) for name, field_type in fields.items() if field_type == "text"}


def _infer_type(name: str, segments: list[SegmentReader]) -> str:
    counts = Counter({"text": 0})  # The first key wins a tie.
    for segment in segments:
        if column := segment.get_doc_values(name):
            counts[column.infer_type()] += int(segment.is_live[column.local_doc_ids].sum())
    return counts.most_common(1)[0][0]


def find_type_mismatches(segments: list[SegmentReader], fields: dict[str, str]) -> tuple[TypeMismatch, ...]:
    """Return, for each number or date field, the live values in `segments` that are not of that type."""
    counts: Counter[str] = Counter()
    examples = {}
    for segment in segments:
        for field in segment.fields:
            if fields[field] != "text" and (column := segment.get_doc_values(field)):
                is_mismatch = column.find_type_mismatches(fields[field])
                entries = np.flatnonzero(is_mismatch & segment.is_live[column.local_doc_ids])
                counts[field] += len(entries)
                if len(entries) and field not in examples:
                    value = column.values[column.ordinals[entries[0]]]
                    examples[field] = segment.read_external_id(int(column.local_doc_ids[entries[0]])), str(value)
    return tuple(TypeMismatch(field, fields[field], counts[field], *example) for field, example in examples.items())
