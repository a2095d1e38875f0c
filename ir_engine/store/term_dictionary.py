"""Looking up a term hash in a segment: sorted hashes, and a directory of buckets by their high bits."""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import inline_function
from ir_engine.jit.intrinsics import as_pointer, prefetch, to_int64
from ir_engine.store.address_table import BUCKET_COUNT, HASH_DIRECTORY, POSTING_OFFSETS, TERM_HASHES, TOTAL_TERM_FREQS
from ir_engine.util.arrays import I64, U32, U64

_HASHES_PER_BUCKET = 4


def build_hash_directory(hashes: U64) -> U32:
    """Return the index at which each bucket starts in the ascending `hashes`, followed by their length."""
    bucket_count = len(hashes) // _HASHES_PER_BUCKET + 1
    high_bits = -(-(np.arange(bucket_count, dtype=np.int64) << 32) // bucket_count)
    offsets = np.searchsorted(hashes, high_bits.astype(np.uint64) << np.uint64(32))
    return np.append(offsets, len(hashes)).astype(np.uint32)


@inline_function
def _get_bucket(value: Any, bucket_count: int) -> int:
    return to_int64(((value >> np.uint64(32)) * np.uint64(bucket_count)) >> np.uint64(32))


@inline_function
def find_hash(hashes: Any, directory: Any, bucket_count: int, value: Any) -> int:
    """Return the index of `value` in `hashes`, or -1."""
    bucket = _get_bucket(value, bucket_count)
    for index in range(to_int64(directory[bucket]), to_int64(directory[bucket + 1])):
        if hashes[index] == value:
            return index
    return -1


@inline_function
def find_term(address_table: I64, segment_index: int, term_hash: Any) -> int:
    """Return the term's id in a segment, or -1."""
    hashes = as_pointer(address_table[segment_index, TERM_HASHES], np.uint64)
    directory = as_pointer(address_table[segment_index, HASH_DIRECTORY], np.uint32)
    return find_hash(hashes, directory, address_table[segment_index, BUCKET_COUNT], term_hash)


@inline_function
def prefetch_term(address_table: I64, segment_index: int, term_hash: Any) -> None:
    """Prefetch what `find_term` and its caller will read, nearly all of which would miss the CPU cache."""
    directory = as_pointer(address_table[segment_index, HASH_DIRECTORY], np.uint32)
    first_term_id = to_int64(directory[_get_bucket(term_hash, address_table[segment_index, BUCKET_COUNT])])
    prefetch(as_pointer(address_table[segment_index, TERM_HASHES], np.uint64), first_term_id)
    prefetch(as_pointer(address_table[segment_index, POSTING_OFFSETS], np.uint32), first_term_id)
    prefetch(as_pointer(address_table[segment_index, TOTAL_TERM_FREQS], np.uint32), first_term_id)
