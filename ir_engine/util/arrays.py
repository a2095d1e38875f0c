"""Aliases for numpy array types, and small array functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
U8 = NDArray[np.uint8]
U16 = NDArray[np.uint16]
U32 = NDArray[np.uint32]
U64 = NDArray[np.uint64]
I8 = NDArray[np.int8]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]


def compute_offsets(sizes: Array | list[int]) -> I64:
    """Return the prefix sums of `sizes`: the start of each consecutive range, then the end of the last."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def as_read_only(array: Array) -> Array:
    """Return a view with the numba type of a memory-mapped array, so that a kernel compiles once for both."""
    view = array.view()
    view.flags.writeable = False
    return view


def sample_indexes(size: int, max_count: int) -> I64:
    """Return a deterministic sample of at most `max_count` indexes below `size`, ascending."""
    if size <= max_count:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, max_count, replace=False))


def select_top_k(scores: Array, k: int) -> I64:
    """Return the indexes of the `k` highest positive `scores`, highest first. Ties go to the lower index."""
    min_score = np.partition(scores, -k)[-k] if len(scores) > k > 0 else 0
    candidates = np.flatnonzero(scores >= min_score if min_score > 0 else scores > 0)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
