"""A doc id is a document's address in one commit: its segment's index, then its local doc id in 16 bits.

Kernels and Python call the same functions, and Python may pass arrays.
"""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import inline_function
from ir_engine.util.arrays import U64

LOCAL_DOC_ID_BITS = 16
SEGMENT_CAPACITY = 1 << LOCAL_DOC_ID_BITS
LOCAL_DOC_ID_MASK = SEGMENT_CAPACITY - 1
BITSET_WORDS = SEGMENT_CAPACITY // 64  # A bitset of documents has one row of this many uint64 for each segment.


@inline_function
def make_doc_id(segment_index: Any, local_doc_id: Any) -> Any:
    return segment_index << LOCAL_DOC_ID_BITS | local_doc_id


@inline_function
def get_segment_index(doc_id: Any) -> Any:
    return doc_id >> LOCAL_DOC_ID_BITS


@inline_function
def get_local_doc_id(doc_id: Any) -> Any:
    return doc_id & LOCAL_DOC_ID_MASK


@inline_function
def passes_filter(filter_bitset: U64, segment_index: int, local_doc_id: int) -> bool:
    """Return whether `filter_bitset` contains a document. A bitset with no rows contains every document."""
    if len(filter_bitset) == 0:
        return True
    return bool((filter_bitset[segment_index, local_doc_id >> 6] >> np.uint64(local_doc_id & 63)) & np.uint64(1))
