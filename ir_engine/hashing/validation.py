"""Validation of the arguments of the hashing functions."""

from typing import Any

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.util.validation import validate_integer

type Matrix = Any  # A numpy array, nested lists, or any scipy sparse matrix.


def validate_seed(seed: int) -> int:
    return validate_integer("seed", seed, 0, 2**64 - 1)


def validate_matrix(matrix: Matrix) -> Matrix:
    """Return `matrix` as a float32 array or CSR matrix. A single vector becomes one row."""
    from scipy import sparse

    try:
        rows = matrix if sparse.issparse(matrix) else np.asarray(matrix)
        if rows.ndim == 1:
            rows = rows.reshape(1, rows.shape[0])
        rows = sparse.csr_array(rows) if sparse.issparse(rows) else rows
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32, casting="same_kind", copy=False)
    except TypeError, ValueError:
        raise UsageError("The matrix must contain real numbers, in rows of one length.") from None
    if rows.ndim != 2 or not rows.shape[1]:
        raise UsageError(f"The matrix has shape {rows.shape}. Give one row of numbers for each item.")
    if not np.isfinite(rows.data if sparse.issparse(rows) else rows).all():
        with np.errstate(invalid="ignore"):
            row = np.isnan((rows * 0).sum(axis=1)).argmax()
        raise UsageError(
            f"Row {row} of the matrix contains NaN, infinity or a number too large for float32. "
            "Remove the row or replace the value."
        )
    return rows
