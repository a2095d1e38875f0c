"""An orthogonal rotation of the SVD axes, which are bipolar and mix subjects, into themes of one subject each.

It is a one-sided variant of quartimax: it maximizes the sum of cubed positive loadings, by a fixed-point iteration
whose step is an orthogonal Procrustes problem. Fourth powers, as in quartimax and varimax, would reward both signs.
The rotation is orthogonal, so it changes no cosine.
"""

import numpy as np

from ir_engine.util.arrays import F32, Array

_FITTED_TERM_COUNT = 2500
_PIVOT_CANDIDATES_PER_THEME = 6
_ITERATION_COUNT = 10
_QUANTIZATION_LEVELS = 9973.3  # Not a round number, so that simple ratios do not fall on a rounding boundary.


def compute_rotation(term_vectors: Array, singular_values: Array) -> F32:
    """Return the k x k matrix R such that each column of `term_vectors @ R` has a few large, positive entries.

    `term_vectors` has a row for each term and orthonormal columns. Themes are ordered by descending variance.
    """
    from scipy.linalg import qr

    k = term_vectors.shape[1]
    if k == 0 or len(term_vectors) < k:
        return np.eye(k, dtype=np.float32)
    term_order = _argsort_descending(np.einsum("ij,ij->i", term_vectors, term_vectors))
    loadings = term_vectors[term_order[: max(_FITTED_TERM_COUNT, 2 * k)]].astype(np.float32)

    # Initialize by QR with column pivoting, which selects k nearly orthogonal terms. Unlike the SVD axes, they do not
    # depend on signs or on close singular values. The decreasing weights break ties between terms.
    candidates = loadings[: _PIVOT_CANDIDATES_PER_THEME * k]
    pivots = qr(candidates.T * np.linspace(1, 0.9, len(candidates)), mode="r", pivoting=True)[1][:k]
    rotation = _solve_procrustes(candidates[pivots].T)
    for _ in range(_ITERATION_COUNT):
        rotation = _solve_procrustes(loadings.T @ np.square(np.maximum(loadings @ rotation, 0)))

    rotated = loadings @ rotation
    rotation *= np.where((rotated * rotated * rotated).sum(axis=0) < 0, -1, 1)
    return np.ascontiguousarray(rotation[:, _argsort_descending(np.square(singular_values) @ np.square(rotation))])


def _argsort_descending(values: Array) -> Array:
    """Sort quantized values, so that rounding errors do not decide the order."""
    return np.argsort(-np.round(values / max(float(values.max()), 1e-30) * _QUANTIZATION_LEVELS), kind="stable")


def _solve_procrustes(matrix: F32) -> F32:
    """Return the orthogonal matrix nearest to `matrix`."""
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right, np.float32)
