"""Randomized truncated SVD by shifted subspace iteration on AᵀA, finished with a Nyström approximation.

Each pass maps over blocks of rows of A and sums the results, so A is never in memory at once.
"""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from ir_engine.jit.decorators import vector_kernel
from ir_engine.jit.intrinsics import prefetch
from ir_engine.lsa.tfidf import SparseRows
from ir_engine.util import progress
from ir_engine.util.arrays import F32, F64, I32, I64, as_read_only
from ir_engine.util.executor import Executor

_MIN_PASSES, _MAX_PASSES = 5, 12
_MULTIPLICATION_BUDGET = 1.5e9  # A small matrix gets more than `_MIN_PASSES`, up to about this much work in total.
_OVERSAMPLING = 16  # Basis vectors beyond the requested rank.
_NOISE_RATIO = 1e-5  # In float32, an eigenvalue below this ratio of the largest is rounding noise.
_MAX_FLOAT64_CELLS = 1 << 21
_PREFETCH_DISTANCE, _FLOATS_PER_CACHE_LINE = 4, 16


class RowBlock(Protocol):
    """Consecutive rows of the matrix, in memory or on disk."""

    def load(self) -> SparseRows: ...


@vector_kernel
def _add_gram_product(starts: I64, columns: I32, weights: F32, basis: F32, total: F32, projection: F32) -> None:
    """Compute `total += Aᵀ A basis` row by row. `projection` is scratch space for one row of `A basis`."""
    dimension = basis.shape[1]
    for row in range(len(starts) - 1):
        for axis in range(dimension):
            projection[axis] = 0
        for entry in range(starts[row], starts[row + 1]):
            column, weight = np.uint32(columns[entry]), weights[entry]
            prefetch_start = np.int64(columns[min(entry + _PREFETCH_DISTANCE, len(columns) - 1)]) * dimension
            for offset in range(0, dimension, _FLOATS_PER_CACHE_LINE):
                prefetch(basis, prefetch_start + offset)
                prefetch(total, prefetch_start + offset)
            for axis in range(dimension):
                projection[axis] += weight * basis[column, axis]
        for entry in range(starts[row], starts[row + 1]):
            column, weight = np.uint32(columns[entry]), weights[entry]
            for axis in range(dimension):
                total[column, axis] += weight * projection[axis]


def _compute_gram_product(basis: F32, blocks: Sequence[RowBlock]) -> F32:
    total, projection = np.zeros(basis.shape, np.float32), np.empty(basis.shape[1], np.float32)
    for block in blocks:
        _add_gram_product(*block.load().get_read_only_arrays(), as_read_only(basis), total, projection)
    return total


def _partition_blocks(blocks: Sequence[RowBlock], entry_counts: Sequence[int], count: int) -> list[list[RowBlock]]:
    """Balance the blocks over up to `count` partitions, by the longest-processing-time-first rule."""
    partitions: list[list[RowBlock]] = [[] for _ in range(min(count, len(blocks)))]
    loads = np.zeros(len(partitions))
    for index in np.argsort(entry_counts, kind="stable")[::-1]:
        partitions[loads.argmin()].append(blocks[index])
        loads[loads.argmin()] += entry_counts[index]
    return partitions


def _compute_eigenpairs(symmetric: F32 | F64, noise_ratio: float) -> tuple[F64, F64]:
    """Return the eigenvalues above `noise_ratio` of the largest, in descending order, and their eigenvectors."""
    values, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    significant = np.flatnonzero(values > max(values[-1] * noise_ratio, 0))[::-1]
    return values[significant], vectors[:, significant]


def _orthonormalize_columns(matrix: F32) -> tuple[F32, F64]:
    """Return the left singular vectors and singular values of a tall matrix, computed from its Gram matrix."""
    # The Gram matrix squares the condition number, so it is computed in float64 if `matrix` is small enough.
    uses_float64 = matrix.size <= _MAX_FLOAT64_CELLS
    source = matrix.astype(np.float64) if uses_float64 else matrix
    values, vectors = _compute_eigenpairs(source.T @ source, _NOISE_RATIO**2 if uses_float64 else _NOISE_RATIO / 100)
    return (source @ (vectors / np.sqrt(values)).astype(source.dtype)).astype(np.float32, copy=False), np.sqrt(values)


def compute_truncated_svd(
    blocks: Sequence[RowBlock], entry_counts: Sequence[int], column_count: int, rank: int, executor: Executor
) -> tuple[F32, F32]:
    """Return the right singular vectors (`column_count` x `rank`) and singular values of the stacked `blocks`.

    `entry_counts` has each block's number of nonzeros. A matrix of lower rank gives fewer than `rank` vectors.
    """
    if not sum(entry_counts):
        return np.zeros((column_count, 0), np.float32), np.zeros(0, np.float32)
    dimension = min(rank + _OVERSAMPLING, column_count)
    # Dense multiplications, in the orthonormalization, cost about 1/16 of sparse ones.
    pass_cost = dimension * (sum(entry_counts) + column_count * dimension / 16)
    pass_count = int(np.clip(_MULTIPLICATION_BUDGET / pass_cost, _MIN_PASSES, _MAX_PASSES))
    partitions = _partition_blocks(blocks, entry_counts, executor.worker_count)
    basis = np.random.default_rng(0).random((column_count, dimension), np.float32) - np.float32(0.5)
    shift = 0.0
    with progress.track_step("Computing the SVD", pass_count) as advance:
        for pass_index in range(pass_count):
            partial_products = executor.map(partial(_compute_gram_product, basis), partitions)
            product = np.require(next(partial_products), requirements="W")
            for partial_product in partial_products:
                product += partial_product
            advance(1)
            if pass_index < pass_count - 1:
                # A shift by half of the smallest eigenvalue increases the eigenvalue ratios, so it converges faster.
                if shift:
                    product -= np.float32(shift) * basis
                basis, values = _orthonormalize_columns(product)
                shift = (values[-1] + shift) / 2 if pass_index and len(values) == dimension < column_count else 0.0
    # The Nyström approximation gains accuracy from the last product, which a Rayleigh-Ritz projection would not.
    core = basis.T @ product
    values, axes = _compute_eigenpairs((core + core.T) / 2, _NOISE_RATIO)
    vectors, singular_values = _orthonormalize_columns(product @ (axes / np.sqrt(values)).astype(np.float32))
    vectors = np.ascontiguousarray(vectors[:, :rank])
    # Fix the signs: each vector's entry of largest magnitude is positive.
    vectors *= np.where(vectors.max(axis=0) >= -vectors.min(axis=0), np.float32(1), np.float32(-1))
    return vectors, singular_values[:rank].astype(np.float32)
