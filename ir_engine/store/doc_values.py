"""Doc values: each field stored by column, for filters, facets and sorting.

A field lists (local doc id, value) entries, so missing and repeated values need no special case. Each distinct value
is kept as it was given, and as a number and a date where it reads as one. The field's type picks among them.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ir_engine.document.values import to_date_range, to_large_integer, to_number
from ir_engine.store.container import ContainerFile, encode_json_section
from ir_engine.util.arrays import F64, U16, U32, Array, Bools
from ir_engine.util.cache import cached_on_owner

# Longer text is searched and stored, but is truncated here.
MAX_VALUE_LENGTH = 256

# Most postcodes look like numbers, so one leading zero makes the whole field text.
_ZERO_PADDED_CODE = re.compile(r"0\d{2,}")

Value = str | int | float


@dataclass(frozen=True)
class DocValues:
    local_doc_ids: U16  # Ascending.
    ordinals: U32  # For each entry, the index of its value.
    values: list[Value]  # Distinct. Booleans are "true" and "false".
    numbers: F64  # For each value; NaN where it is none, or is one of `large_integers`.
    dates: F64  # The second (UTC) at which each value starts; NaN where it is no date.

    @cached_property
    def large_integers(self) -> dict[int, int]:
        """The integers that a float would round, by their index in `values`."""
        candidates = np.flatnonzero(np.isnan(self.numbers)).tolist()
        return {ordinal: integer for ordinal in candidates if (integer := to_large_integer(self.values[ordinal]))}

    @property
    def is_number(self) -> Bools:
        """Which values are numbers."""
        flags = ~np.isnan(self.numbers)
        flags[list(self.large_integers)] = True
        return flags

    def get_exact_numbers(self) -> Array:
        """`numbers` with the large integers, as Python objects if there are any."""
        if not self.large_integers:
            return self.numbers
        numbers = self.numbers.astype(object)
        numbers[list(self.large_integers)] = np.array(list(self.large_integers.values()), object)
        return numbers

    def infer_type(self) -> str:
        """Return the type that most entries fit. A tie goes to the first entry."""
        if any(isinstance(value, str) and _ZERO_PADDED_CODE.fullmatch(value) for value in self.values):
            return "text"
        types = np.where(self.is_number, 0, np.where(~np.isnan(self.dates), 1, 2))[self.ordinals]
        return ("number", "date", "text")[Counter(types.tolist()).most_common(1)[0][0]]

    def find_type_mismatches(self, field_type: str) -> Bools:
        """Return which entries do not fit a field of this type."""
        if field_type == "text":
            return np.zeros(len(self.ordinals), np.bool_)
        return (~self.is_number if field_type == "number" else np.isnan(self.dates))[self.ordinals]


def _flatten_entries(values: list[Any]) -> tuple[list[int], list[Value]]:
    types = set(map(type, values))
    if types <= {int, float} or (types == {str} and all(values)):
        return list(range(len(values))), values
    local_doc_ids, leaves = [], []
    pending = [(local_doc_id, value) for local_doc_id, value in enumerate(values) if value is not None][::-1]
    while pending:
        local_doc_id, value = pending.pop()
        if isinstance(value, list | dict):
            children = value.values() if isinstance(value, dict) else value
            pending += [(local_doc_id, item) for item in reversed(children)]
        elif value is not None and value != "":
            local_doc_ids.append(local_doc_id)
            leaves.append(str(value).lower() if isinstance(value, bool) else value)
    return local_doc_ids, leaves


def build_doc_values(values: list[Any]) -> tuple[DocValues, list[int], list[str]]:
    """Return doc values from one value, list or None for each document, and the local doc ids and texts to index."""
    local_doc_ids, leaves = _flatten_entries(values)
    ordinals_by_value = {value: ordinal for ordinal, value in enumerate(dict.fromkeys(leaves))}
    ordinals = np.fromiter(map(ordinals_by_value.__getitem__, leaves), np.uint32, len(leaves))
    distinct = [value[:MAX_VALUE_LENGTH] if isinstance(value, str) else value for value in ordinals_by_value]
    numbers = np.array([to_number(value) for value in distinct], np.float64)
    dates = np.array([(to_date_range(value) or (math.nan,))[0] for value in distinct], np.float64)
    is_text = np.array([isinstance(value, str) and value not in ("true", "false") for value in distinct], np.bool_)
    searchable = np.flatnonzero((is_text & (np.isnan(dates) | ~np.isnan(numbers)))[ordinals]).tolist()
    doc_values = DocValues(np.array(local_doc_ids, np.uint16), ordinals, distinct, numbers, dates)
    return doc_values, [local_doc_ids[entry] for entry in searchable], [str(leaves[entry]) for entry in searchable]


def build_doc_value_sections(field_index: int, doc_values: DocValues) -> dict[str, Array]:
    return {
        f"{field_index}.places": doc_values.local_doc_ids,
        f"{field_index}.codes": doc_values.ordinals,
        f"{field_index}.values": encode_json_section(doc_values.values),
        f"{field_index}.numbers": doc_values.numbers,
        f"{field_index}.dates": doc_values.dates,
    }


@cached_on_owner
def read_doc_values(container: ContainerFile, field_index: int) -> DocValues:
    local_doc_ids, ordinals, numbers, dates = (
        container[f"{field_index}.{name}"] for name in ("places", "codes", "numbers", "dates")
    )
    return DocValues(local_doc_ids, ordinals, container.read_json(f"{field_index}.values"), numbers, dates)
