"""Flattening nested JSON values."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ir_engine.document.field_mapping import FieldOptions, Record

# Objects nested deeper than this stay whole, as one field.
_MAX_DOTTED_DEPTH = 8


def flatten_if_chosen(records: list[Record], options: FieldOptions) -> list[Record]:
    """Return the records with dotted field names if the user chose such a name, otherwise unchanged."""
    if any("." in name for name in options.chosen_names):
        return [dict(flatten_record(record)) for record in records]
    return records


def list_leaves(value: Any) -> list[Any]:
    """Return the strings, numbers and booleans inside `value`, in order."""
    leaves, stack = [], [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict | list):
            stack.extend(reversed(item.values() if isinstance(item, dict) else item))
        elif item is not None:
            leaves.append(item)
    return leaves


def flatten_record(record: Record, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield dotted names with their values, each a scalar or a flat list of scalars."""
    for name, value in record.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            columns = defaultdict(list)
            for item in value:
                for key, nested_value in item.items():
                    columns[key].append(nested_value)
            value = columns
        if isinstance(value, dict) and depth < _MAX_DOTTED_DEPTH:
            yield from ((f"{name}.{key}", leaf) for key, leaf in flatten_record(value, depth + 1))
        else:
            yield name, list_leaves(value) if isinstance(value, dict | list) else value
