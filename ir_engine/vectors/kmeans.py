"""Spherical k-means: centroids have unit length, and rows are assigned by cosine. A seed fixes the result."""

import numpy as np

from ir_engine.util.arrays import F32, I32, Array

_SIMILARITIES_PER_CHUNK = 1 << 19  # Few enough to stay in the CPU cache.
_MAX_SEEDING_STEPS = 32
_MAX_DENSE_GROUPS = 10  # Up to here a dense product costs less than building a sparse matrix.
_MIN_DISTANCE = 1e-5  # Rows within this cosine distance count as one point.
_CONVERGENCE_RATIO = 1e-3  # Iteration stops when at most this ratio of the rows changes cluster.


def fit_kmeans(vectors: F32, k: int, *, max_iterations: int = 20, restarts: int = 1, seed: int = 0) -> F32:
    """Return 1 to `k` centroids for `vectors` of unit or zero length: fewer than `k` if too few rows are distinct.

    Each of `restarts` runs stops by `max_iterations`, and the run with the highest total cosine wins. Zero
    rows are ignored. If all rows are zero, the only centroid is zero.
    """
    is_nonzero = vectors.any(axis=1)
    if not is_nonzero.any():
        return np.zeros((1, vectors.shape[1]), np.float32)
    rows = np.ascontiguousarray(vectors if is_nonzero.all() else vectors[is_nonzero], np.float32)
    rng = np.random.default_rng(seed)
    runs = (_run_lloyd(rows, _choose_initial_centroids(rows, k, rng), max_iterations) for _ in range(restarts))
    # The length of a cluster's sum is the total cosine of its rows with their centroid.
    return normalize_rows(max(runs, key=lambda sums: round(float(np.linalg.norm(sums, axis=1).sum()), 3)))


def assign_centroids(vectors: Array, centroids: F32) -> I32:
    """Return the index of each row's nearest centroid. Rows may have any length; a zero row gets centroid 0."""
    assignments = np.empty(len(vectors), np.int32)
    chunk_size = max(64, _SIMILARITIES_PER_CHUNK // len(centroids))
    for start in range(0, len(vectors), chunk_size):
        chunk = vectors[start : start + chunk_size].astype(np.float32, copy=False)
        assignments[start : start + chunk_size] = (chunk @ centroids.T).argmax(axis=1)
    return assignments


def sum_by_group(vectors: F32, group_ids: I32, group_count: int) -> F32:
    """Return the sum of each group's rows, given the group id of each row."""
    if group_count <= _MAX_DENSE_GROUPS:
        return np.asarray((group_ids == np.arange(group_count)[:, None]).astype(np.float32) @ vectors)
    from scipy.sparse import csc_array

    row_count = len(group_ids)
    membership = csc_array(
        (np.ones(row_count, np.float32), group_ids, np.arange(row_count + 1, dtype=np.int32)), (group_count, row_count)
    )
    return np.asarray(membership @ vectors, np.float32)


def normalize_rows(vectors: Array) -> F32:
    """Return the rows scaled to unit length, as float32. Zero rows stay zero."""
    rows = vectors.astype(np.float32)
    rows /= np.maximum(np.sqrt(np.einsum("...i,...i->...", rows, rows)), 1e-20)[..., None]
    return rows


def _choose_initial_centroids(rows: F32, k: int, rng: np.random.Generator) -> F32:
    """k-means++. For a large `k` each step samples a batch of rows, so seeding costs no more than one iteration."""
    batch_size = -(-k // _MAX_SEEDING_STEPS)
    distances = np.ones(len(rows), np.float32)
    selected: list[int] = []
    while len(selected) < k and (candidates := np.flatnonzero(distances > _MIN_DISTANCE)).size:
        # Weighted sampling without replacement: take the lowest exponential variates divided by their weights.
        priorities = rng.standard_exponential(len(rows))[candidates] / distances[candidates]
        sample_size = min(batch_size, k - len(selected), len(candidates))
        sample = np.sort(candidates[np.argpartition(priorities, sample_size - 1)[:sample_size]])
        sample = sample[~np.tril(rows[sample] @ rows[sample].T > 1 - _MIN_DISTANCE, -1).any(axis=1)]
        selected.extend(sample.tolist())
        np.minimum(distances, 1 - (rows[sample] @ rows.T).max(axis=0), out=distances)
    return rows[selected]


def _run_lloyd(rows: F32, centroids: F32, max_iterations: int) -> F32:
    """Run Lloyd's algorithm from `centroids`, and return the sum of each non-empty cluster."""
    previous_assignments = np.full(len(rows), -1, np.int32)
    sums = centroids
    for _ in range(max_iterations):
        assignments = assign_centroids(rows, normalize_rows(sums))
        sums = sum_by_group(rows, assignments, len(sums))
        sums = sums[sums.any(axis=1)] if sums.any() else centroids
        if np.count_nonzero(assignments != previous_assignments) <= _CONVERGENCE_RATIO * len(rows):
            break
        previous_assignments = assignments
    return sums
