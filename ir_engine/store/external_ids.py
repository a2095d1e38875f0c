"""Reading and comparing external ids, the ids that users see, by doc id."""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import gil_kernel, inline_function
from ir_engine.jit.intrinsics import as_pointer, prefetch
from ir_engine.store.address_table import EXTERNAL_ID_OFFSETS, EXTERNAL_IDS
from ir_engine.store.doc_ids import get_local_doc_id, get_segment_index
from ir_engine.util.arrays import I64, U8

_EXPECTED_ID_BYTES = 64


@inline_function
def _locate_external_id(address_table: I64, doc_id: int) -> Any:
    """Return a pointer to the document's NUL-terminated id."""
    segment_index = get_segment_index(doc_id)
    offset = as_pointer(address_table[segment_index, EXTERNAL_ID_OFFSETS], np.uint32)[get_local_doc_id(doc_id)]
    return as_pointer(address_table[segment_index, EXTERNAL_IDS] + offset, np.uint8)


@inline_function
def external_id_precedes(address_table: I64, first_doc_id: int, second_doc_id: int) -> bool:
    first, second = _locate_external_id(address_table, first_doc_id), _locate_external_id(address_table, second_doc_id)
    index = 0
    while first[index] == second[index] and first[index]:
        index += 1
    return bool(first[index] < second[index])


@gil_kernel
def _copy_external_ids(address_table: I64, doc_ids: I64, output: U8) -> int:
    """Return the number of bytes that the ids need. If `output` is shorter, it gets only their start."""
    for doc_id in doc_ids:  # Prefetching all of them first overlaps the cache misses.
        prefetch(_locate_external_id(address_table, doc_id), 0)
    size = 0
    for doc_id in doc_ids:
        external_id, start = _locate_external_id(address_table, doc_id), size
        while size == start or external_id[size - start - 1]:
            if size < len(output):
                output[size] = external_id[size - start]
            size += 1
    return size


def read_external_ids(address_table: I64, doc_ids: I64) -> list[str]:
    """Return the ids of many documents in one kernel call, since every search ends with this."""
    output = np.empty(_EXPECTED_ID_BYTES * len(doc_ids), np.uint8)
    size = _copy_external_ids(address_table, doc_ids, output)
    if size > len(output):
        output = np.empty(size, np.uint8)
        _copy_external_ids(address_table, doc_ids, output)
    return output[:size].tobytes().decode().split("\0")[:-1]
