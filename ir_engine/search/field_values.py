"""A field's values across all segments, as global ordinals, for range filters, facets and sorting."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ir_engine.analysis.normalization import normalize_text
from ir_engine.document.file_metadata import derive_title
from ir_engine.document.splitting import split_records
from ir_engine.search.fields import ID, Field, normalize_number
from ir_engine.store.doc_ids import SEGMENT_CAPACITY, make_doc_id
from ir_engine.store.doc_values import Value
from ir_engine.store.file_names import DERIVED_TITLE_LENGTHS
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I32, I64, U32, Array, compute_offsets
from ir_engine.util.cache import cached_on_owner

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TIMESTAMP_RANGE = -62135596800, 253402300799  # The years 1 to 9999, which `datetime` supports.


@dataclass(frozen=True)
class FieldValues:
    """The values of one field, like Lucene's SortedSetDocValues.

    Values that do not fit the field's type are omitted. Values of deleted documents are included.

    Attributes:
        kind: The field's kind.
        sorted_values: The distinct values, ascending: an array of numbers or timestamps, or a list of strings.
            A value's index is its ordinal.
        offsets: A document has `ordinals[offsets[doc_id]:offsets[doc_id + 1]]`.
        ordinals: The ordinals of each document, distinct and ascending.
    """

    kind: str
    sorted_values: Any
    offsets: U32
    ordinals: I32

    @cached_property
    def addresses(self) -> tuple[int, int]:
        """The addresses of `offsets` and `ordinals`."""
        return self.offsets.ctypes.data, self.ordinals.ctypes.data

    def get_display_value(self, ordinal: int) -> Value:
        """Return a value as facets report it. A date is an ISO 8601 string."""
        value = self.sorted_values[ordinal]
        if self.kind == "date":
            instant = _EPOCH + timedelta(seconds=float(np.clip(value, *TIMESTAMP_RANGE)))
            return instant.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
        return normalize_number(self.sorted_values.item(ordinal)) if self.kind == "number" else str(value)

    def find_doc_ids(self, ordinals: I64) -> I64:
        """Return the ascending doc ids that have one of `ordinals`."""
        is_selected = np.zeros(len(self.sorted_values), np.bool_)
        is_selected[ordinals] = True
        return self.offsets.searchsorted(np.flatnonzero(is_selected[self.ordinals]).astype(np.uint32), "right") - 1


def _read_titles(segment: SegmentReader) -> list[str]:
    batches = (
        split_records(list(map(msgspec.json.decode, segment.read_records(list(local_doc_ids)))), provenance.columns)
        for provenance, local_doc_ids in segment.list_provenances()
    )
    titles = [title for batch in batches for title in batch.titles]
    if DERIVED_TITLE_LENGTHS in segment.container:
        return [title or derive_title(segment.get_provenance(index)) for index, title in enumerate(titles)]
    return titles


def _read_column(segment: SegmentReader, field: Field) -> tuple[Array, Array, Any]:
    """Return the local doc id and the segment ordinal of each entry of `field`, and the segment's values."""
    if field.kind in ("id", "title"):
        texts = segment.read_external_ids() if field is ID else _read_titles(segment)
        local_doc_ids = np.flatnonzero(list(map(bool, texts)))
        return local_doc_ids, np.arange(len(local_doc_ids)), list(filter(None, texts))
    column = segment.get_doc_values(field.name)
    if column is None:
        return np.empty(0, np.int64), np.empty(0, np.int64), []
    if field.kind == "text":
        return column.local_doc_ids, column.ordinals, [str(normalize_number(value)) for value in column.values]
    is_valid = ~column.find_type_mismatches(field.kind)
    values = column.get_exact_numbers() if field.kind == "number" else column.dates
    return column.local_doc_ids[is_valid], column.ordinals[is_valid], values


def get_sort_key(text: str) -> tuple[str, str]:
    """Order strings without regard to case and accents, then exactly."""
    return normalize_text(text), text


def _merge_values(field: Field, segment_values: list[Any]) -> tuple[Any, list[Array]]:
    """Return the distinct values in order, and for each segment a map from its ordinals to the global ones."""
    if field.is_numeric:
        # One large integer makes this an array of Python objects, which compare exactly.
        numbers = np.concatenate([np.empty(0), *segment_values])
        numbers = np.unique(numbers[numbers == numbers])  # Without NaN.
        # NaN is unordered among Python objects, and would misdirect the search for the next value.
        return numbers, [numbers.searchsorted(np.where(values == values, values, 0)) for values in segment_values]
    distinct = dict.fromkeys(value for values in segment_values for value in values)
    texts = sorted(distinct, key=None if field is ID else get_sort_key)
    ordinals = dict(zip(texts, range(len(texts)), strict=True))
    return texts, [np.array(list(map(ordinals.__getitem__, values)), np.int64) for values in segment_values]


@cached_on_owner
def get_field_values(reader: IndexReader, field: Field) -> FieldValues:
    """Return the values of `field` in all segments of `reader`."""
    columns = [_read_column(segment, field) for segment in reader.segments]
    sorted_values, ordinal_maps = _merge_values(field, [values for _, _, values in columns])
    # Pack each (doc id, ordinal) pair into the two halves of an int64, to sort the pairs and remove repeats.
    segment_pairs = [
        make_doc_id(segment_index, local_doc_ids.astype(np.int64)) << 32 | ordinal_maps[segment_index][ordinals]
        for segment_index, (local_doc_ids, ordinals, _) in enumerate(columns)
    ]
    pairs = np.sort(np.concatenate([np.empty(0, np.int64), *segment_pairs]), kind="stable")
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    offsets = compute_offsets(np.bincount(pairs >> 32, minlength=len(columns) * SEGMENT_CAPACITY))
    return FieldValues(field.kind, sorted_values, offsets.astype(np.uint32), pairs.astype(np.int32))
