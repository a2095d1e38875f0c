"""Candidate selection by LSH banding: documents that share a bucket are merged into components by union-find.

A signature is a row of *cells*: the bytes of a MinHash signature, or the bits of a SimHash one. A *band* is a random
subset of the cells, and a *bucket* holds the documents that agree in all of them. No pair is ever listed, so the
cost stays linear however many documents are similar.
"""

import math
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ir_engine.dedup.settings import Settings
from ir_engine.dedup.signatures import SIMHASH_BITS
from ir_engine.hashing.minhash import SIGNATURE_LENGTH
from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.jit.intrinsics import popcount
from ir_engine.util.arrays import F64, I64, U8, U32, U64, as_read_only
from ir_engine.util.executor import Executor
from ir_engine.util.progress import track_step

# The probabilities of missing a pair whose similarity equals the threshold.
_BAND_MISS_RATE = 1e-3  # It shares no bucket.
_DISTANCE_MISS_RATE = 1e-6  # Its Hamming distance exceeds `max_distance`.
# Distances cost quadratic time, so a larger bucket becomes one component without them.
_MAX_COMPARED_BUCKET, _MAX_COMPARED_HITS = 64, 2048
_MAX_BAND_COUNT, _MAX_BAND_CELLS = 1000, 32
_BAND_COST = 2  # Of hashing and sorting one document, in units of one false collision.
_BANDS_PER_TASK = 16
_BANDS_PER_PASS = 4  # Loading a signature costs more than hashing it.
_POSITION_BITS = 32  # A bucket entry is a uint64: the bucket's hash, and then the position in these low bits.


class _CollisionModel(NamedTuple):
    cell_count: int
    cell_bits: int
    background_rate: float  # The probability that unrelated documents agree in one cell.
    distance_probabilities: F64  # The binomial distribution of the Hamming distance, in cells, at the threshold.
    max_distance: int  # Of a candidate pair.


def find_components(path: Path, positions: I64, document_count: int, settings: Settings, executor: Executor) -> I64:
    """Return for each of `positions` the first position of its component. `path` holds all signatures."""
    model = _make_collision_model(settings)
    bands = _choose_bands(model, len(positions))
    tasks = np.array_split(bands, min(len(bands), max(executor.worker_count, len(bands) // _BANDS_PER_TASK)))
    parents = np.arange(document_count)
    with track_step("Finding candidates", len(bands)) as advance:
        results = executor.map(partial(_link_bands, path, positions.astype(np.uint32), document_count, model), tasks)
        for task, (members, roots) in zip(tasks, results, strict=True):
            _union_pairs(parents, members, roots)
            advance(len(task))
    return parents[positions]


def select_similar_rows(signatures: U8, settings: Settings) -> I64:
    """Return the rows that are within `max_distance` of another. They are few, so they form one bucket."""
    parents, model = np.arange(len(signatures)), _make_collision_model(settings)
    rows, entries = as_read_only(signatures.view(np.uint64)), parents.astype(np.uint64)
    _link_buckets(rows, entries, model.cell_bits, model.max_distance, _MAX_COMPARED_HITS, parents)
    return np.flatnonzero(np.bincount(parents)[parents] > 1)


@lru_cache(maxsize=32)
def _make_collision_model(settings: Settings) -> _CollisionModel:
    if settings.uses_terms:
        count, cell_bits, background_rate, mismatch = SIMHASH_BITS, 1, 0.53, math.acos(settings.threshold) / math.pi
    else:
        count, cell_bits, background_rate, mismatch = SIGNATURE_LENGTH, 8, 0.04, 1 - settings.threshold
    binomial = np.array([math.comb(count, k) * mismatch**k * (1 - mismatch) ** (count - k) for k in range(count + 1)])
    max_distance = int(np.cumsum(binomial).searchsorted(1 - _DISTANCE_MISS_RATE))
    return _CollisionModel(count, cell_bits, background_rate, binomial, max_distance)


def _choose_bands(model: _CollisionModel, document_count: int) -> U64:
    """Return one bit mask over the signature for each band, of the cheapest size that meets _BAND_MISS_RATE."""
    options = []  # Each is a cost, the cells in a band, and the number of bands.
    equal_cells = model.cell_count - np.arange(model.cell_count + 1)
    collision_rates = np.ones(model.cell_count + 1)  # For one band, by Hamming distance.
    for band_cells in range(1, _MAX_BAND_CELLS + 1):
        collision_rates *= np.maximum(equal_cells - band_cells + 1, 0) / (model.cell_count - band_cells + 1)
        miss_rates = model.distance_probabilities
        for band_count in range(1, _MAX_BAND_COUNT):
            miss_rates = miss_rates * (1 - collision_rates)
            if miss_rates.sum() <= _BAND_MISS_RATE:
                cost = band_count * (_BAND_COST + document_count * model.background_rate**band_cells)
                options.append((cost, band_cells, band_count))
                break
        if options[-1][1] < band_cells or options[-1][0] > min(options)[0]:  # Infeasible, or past the minimum.
            break
    _, band_cells, band_count = min(options)
    # RandomState, because numpy guarantees that its stream never changes.
    in_band = np.random.RandomState(0).random_sample((band_count, model.cell_count)).argsort(axis=1) < band_cells
    return np.packbits(in_band.repeat(model.cell_bits, axis=1), axis=1, bitorder="little").view(np.uint64)


def _link_bands(path: Path, positions: U32, document_count: int, model: _CollisionModel, bands: U64) -> tuple[I64, I64]:
    """Return the positions that `bands` link to an earlier one, and the root of each."""
    signatures = np.asarray(np.memmap(path, np.uint64, "r")).reshape(document_count, -1)
    parents, entries = np.arange(document_count), np.empty((_BANDS_PER_PASS, len(positions)), np.uint64)
    multipliers = np.random.RandomState(1).randint(0, 1 << 64, size=2 * bands.shape[1], dtype=np.uint64)
    for start in range(0, len(bands), _BANDS_PER_PASS):
        masks = bands[start : start + _BANDS_PER_PASS].view(np.uint32)
        _hash_bands(signatures.view(np.uint32), positions, masks, multipliers, entries)
        for band_entries in entries[: len(masks)]:
            band_entries.sort()
            _link_buckets(signatures, band_entries, model.cell_bits, model.max_distance, _MAX_COMPARED_BUCKET, parents)
    members = np.flatnonzero(parents != np.arange(document_count))
    return members, parents[members]


@kernel
def _hash_bands(signatures: U32, positions: U32, masks: U32, multipliers: U64, entries: U64) -> None:
    """Write the bucket entry of each document for each band, by multiply-shift hashing."""
    for index in range(len(positions)):
        position = np.uint64(positions[index])
        for band in range(len(masks)):
            bucket = np.uint64(0)
            for word in range(len(multipliers)):
                bucket += np.uint64(signatures[position, word] & masks[band, word]) * multipliers[word]
            entries[band, index] = bucket >> np.uint64(_POSITION_BITS) << np.uint64(_POSITION_BITS) | position


@kernel
def _link_buckets(
    signatures: U64, entries: U64, cell_bits: int, max_distance: int, max_size: int, parents: I64
) -> None:
    """Union the close pairs of each bucket of the sorted `entries`, or all of a bucket above `max_size`."""
    start = 0
    for end in range(1, len(entries) + 1):
        if end < len(entries) and (entries[end] ^ entries[start]) >> np.uint64(_POSITION_BITS) == 0:
            continue
        is_oversized = end - start > max_size
        for later in range(start + 1, end):
            first = int(np.int64(np.uint32(entries[later])))
            for earlier in range(start, start + 1 if is_oversized else later):
                second = int(np.int64(np.uint32(entries[earlier])))
                if is_oversized or _compute_hamming_distance(signatures, first, second, cell_bits) <= max_distance:
                    _union_sets(parents, first, second)
        start = end
    _compress_paths(parents)


@inline_function
def _compute_hamming_distance(signatures: U64, first: int, second: int, cell_bits: int) -> int:
    """Return the number of cells that differ. For byte cells, a carry sets the top bit of each nonzero byte."""
    low_bits = np.uint64(0x7F7F7F7F7F7F7F7F)
    distance = 0
    for word in range(signatures.shape[1]):
        bits = signatures[first, word] ^ signatures[second, word]
        distance += popcount(bits if cell_bits == 1 else (((bits & low_bits) + low_bits) | bits) & ~low_bits)
    return distance


@inline_function
def _find_root(parents: I64, member: int) -> int:
    """The find operation of union-find, with path halving."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@inline_function
def _union_sets(parents: I64, first: int, second: int) -> None:
    """The lower root becomes the parent, so a root is always the first member of its set."""
    first, second = _find_root(parents, first), _find_root(parents, second)
    parents[max(first, second)] = min(first, second)


@inline_function
def _compress_paths(parents: I64) -> None:
    """Point every member at its root. One pass suffices, since parents precede their children."""
    for member in range(len(parents)):
        parents[member] = parents[parents[member]]


@kernel
def _union_pairs(parents: I64, members: I64, roots: I64) -> None:
    for index in range(len(members)):
        _union_sets(parents, members[index], roots[index])
    _compress_paths(parents)
