"""Counting the values of a field over a set of documents."""

import numpy as np

from ir_engine.jit.decorators import kernel
from ir_engine.jit.intrinsics import count_trailing_zeros
from ir_engine.search.field_values import FieldValues
from ir_engine.search.fields import get_sortable_field
from ir_engine.search.value_lists import get_facet_values
from ir_engine.store.doc_values import Value
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I32, I64, U32, U64
from ir_engine.util.validation import validate_integer


@kernel
def count_keys(bitset: U64, offsets: U32, keys: I32, counts: I64) -> None:
    """Add 1 to `counts[key]` for each document of `bitset` with that key. A document's equal keys are adjacent."""
    for block, bits in enumerate(bitset):
        while bits:
            doc_id = 64 * block + count_trailing_zeros(bits)
            bits &= bits - np.uint64(1)
            previous_key = -1
            for entry in range(offsets[doc_id], offsets[doc_id + 1]):
                counts[keys[entry]] += keys[entry] != previous_key
                previous_key = keys[entry]


def count_ordinals(values: FieldValues, matches: U64) -> I64:
    """Return the number of documents in the bitset `matches` that have each of `values`."""
    counts = np.zeros(len(values.sorted_values), np.int64)
    count_keys(matches.reshape(-1), values.offsets, values.ordinals, counts)
    return counts


def select_top_values(values: FieldValues, counts: I64, k: int | None) -> dict[Value, int]:
    """Return the `k` values with the highest nonzero `counts`. Ties are in value order."""
    k = None if k is None else validate_integer("k", k, 0)
    ordinals = np.flatnonzero(counts)
    top_ordinals = ordinals[np.argsort(-counts[ordinals], kind="stable")[:k]]
    return dict(zip(map(values.get_display_value, top_ordinals.tolist()), counts[top_ordinals].tolist(), strict=True))


def count_facets(reader: IndexReader, matches: U64, field: str, k: int | None = None) -> dict[Value, int]:
    """Return the `k` most frequent values of `field` in the bitset `matches`, with counts."""
    values = get_facet_values(reader, get_sortable_field(reader, field))
    return select_top_values(values, count_ordinals(values, matches), k)
