"""Sorting a set of documents by a field."""

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.jit.decorators import kernel
from ir_engine.jit.intrinsics import count_trailing_zeros
from ir_engine.search.field_values import get_field_values
from ir_engine.search.fields import get_sortable_field
from ir_engine.search.scoring.top_k import offer_document, sort_heap
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F64, I32, I64, U32, U64

_MISSING_VALUE_SCORE = -1e18  # Sorts after every ordinal, in both directions.


@kernel
def _collect_top_docs(
    table: I64, bitset: U64, offsets: U32, ordinals: I32, is_descending: bool, scores: F64, doc_ids: I64
) -> int:
    """Fill the top-k heap `scores`, `doc_ids`, with a signed ordinal as each document's score. Return its size."""
    heap_size = 0
    for block, bits in enumerate(bitset):
        while bits:
            doc_id = 64 * block + count_trailing_zeros(bits)
            bits &= bits - np.uint64(1)
            start, stop = np.int64(offsets[doc_id]), np.int64(offsets[doc_id + 1])
            score = (
                float(ordinals[stop - 1] if is_descending else -ordinals[start])
                if start < stop
                else _MISSING_VALUE_SCORE
            )
            if heap_size < len(scores) or score >= scores[0]:
                heap_size = offer_document(table, scores, doc_ids, heap_size, score, doc_id)
    sort_heap(table, scores, doc_ids, heap_size)
    return heap_size


def sort_doc_ids(reader: IndexReader, matches: U64, sort: str, count: int) -> I64:
    """Return the first `count` doc ids of the bitset `matches`, by "field" or, descending, by "-field".

    Ties are ordered by external id, and documents without a value come last. A document with several values is sorted
    by its minimum when ascending and by its maximum when descending.
    """
    if not isinstance(sort, str):
        raise UsageError(f'sort must be the name of a field, such as "year" or "-year", not {sort!r}.')
    values = get_field_values(reader, get_sortable_field(reader, sort.removeprefix("-")))
    scores, doc_ids = np.empty(max(1, count)), np.empty(max(1, count), np.int64)
    heap_size = _collect_top_docs(
        reader.keyword_addresses, matches.reshape(-1), values.offsets, values.ordinals, sort[:1] == "-", scores, doc_ids
    )
    return doc_ids[: min(count, heap_size)]
