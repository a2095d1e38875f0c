"""Packed binary codes, and exact search by Hamming distance. Bit `b` of a code is bit `b % 64` of uint64 `b // 64`."""

from dataclasses import dataclass

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.jit.decorators import kernel
from ir_engine.jit.intrinsics import popcount
from ir_engine.util.arrays import I32, I64, U64, Bools
from ir_engine.util.validation import validate_integer


@dataclass(frozen=True)
class HammingHits:
    """The result of `hamming_search`. Both arrays have one row for each query, nearest first.

    Attributes:
        rows: The row indexes of the nearest codes. Among equal distances, the lower index is first.
        distances: Their Hamming distances to the query.
    """

    rows: I64
    distances: I32


def pack_bits(bits: Bools) -> U64:
    """Pack each row of `bits` into uint64 values, padded with zeros."""
    packed = np.packbits(bits, axis=1, bitorder="little")
    padded = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view("<u8")


def unpack_bits(codes: U64, bits: int | None = None) -> Bools:
    """Return the first `bits` bits of each packed code as booleans; by default all of them."""
    (codes,) = _validate_codes(codes)
    bit_count = None if bits is None else validate_integer("bits", bits, 1, 64 * codes.shape[1])
    return np.unpackbits(codes.view(np.uint8), axis=1, count=bit_count, bitorder="little").view(np.bool_)


def hamming_distance(first: U64, second: U64) -> I64:
    """Count the bits that differ, row by row. A single code is compared with every row of the other argument."""
    first, second = _validate_codes(first, second)
    if len(first) != len(second) and 1 not in (len(first), len(second)):
        raise UsageError(f"{len(first)} codes cannot be paired with {len(second)}. Use hamming_search.")
    return np.asarray(np.bitwise_count(first ^ second).sum(axis=1, dtype=np.int64))


def hamming_search(codes: U64, queries: U64, k: int = 10) -> HammingHits:
    """Find the `k` rows of `codes` that are nearest to each row of `queries`, by exhaustive search."""
    codes, queries = _validate_codes(codes, queries)
    shape = len(queries), min(validate_integer("k", k, 1), len(codes))
    hits = HammingHits(np.empty(shape, np.int64), np.empty(shape, np.int32))
    next_ranks = np.empty(64 * codes.shape[1] + 2, np.int64)
    _find_nearest(codes, queries, np.empty(len(codes), np.int32), next_ranks, hits.rows, hits.distances)
    return hits


def _validate_codes(*arrays: U64) -> list[U64]:
    matrices = [np.ascontiguousarray(np.atleast_2d(codes)) for codes in arrays]
    if any(codes.dtype != np.uint64 or codes.ndim != 2 for codes in matrices):
        raise UsageError("Codes must be rows of uint64, as hyperplane_hash and fly_hash return them.")
    if len({codes.shape[1] for codes in matrices}) > 1:
        raise UsageError("The codes differ in length. Hash both arguments with the same parameters.")
    return matrices


@kernel
def _find_nearest(codes: U64, queries: U64, distances: I32, next_ranks: I64, hit_rows: I64, hit_distances: I32) -> None:
    """Rank by a counting sort that discards all but the first k. `distances` and `next_ranks` are scratch space."""
    k = hit_rows.shape[1]
    for query in range(len(queries)):
        next_ranks.fill(0)
        for row in range(len(codes)):
            distance = 0
            for column in range(codes.shape[1]):
                distance += popcount(codes[row, column] ^ queries[query, column])
            distances[row] = distance
            next_ranks[distance + 1] += 1
        for distance in range(1, len(next_ranks)):
            next_ranks[distance] += next_ranks[distance - 1]
        for row in range(len(codes)):
            rank = next_ranks[distances[row]]
            if rank < k:
                hit_rows[query, rank] = row
                hit_distances[query, rank] = distances[row]
                next_ranks[distances[row]] = rank + 1
