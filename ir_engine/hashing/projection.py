"""Random projections, which reduce the dimension of vectors and approximately preserve their distances."""

import math
from collections.abc import Iterator

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.hashing.validation import Matrix, validate_matrix, validate_seed
from ir_engine.jit.decorators import kernel
from ir_engine.jit.intrinsics import mix_bits
from ir_engine.util.arrays import F32, U64, Array
from ir_engine.util.validation import validate_integer

_BLOCK_SIZE = 64  # Output dimensions computed at a time: one uint64 of a packed code.


def johnson_lindenstrauss_dimension(points: int, distortion: float) -> int:
    """Return a dimension in which `points` vectors can keep every squared distance within 1 ± `distortion`."""
    if not 0 < distortion < 1:
        raise UsageError(f"distortion must be between 0 and 1, such as 0.1, not {distortion!r}.")
    bound = 4 * math.log(validate_integer("points", points, 1)) / (distortion**2 / 2 - distortion**3 / 3)
    return max(1, math.ceil(bound))


def gaussian_projection(matrix: Matrix, dimensions: int, seed: int = 0) -> F32:
    """Project each row of `matrix` onto `dimensions` orthogonal random directions, at most one for each column.

    The result is scaled so that expected squared lengths are preserved. `seed` selects the directions.
    """
    from scipy import linalg

    rows = validate_matrix(matrix)
    column_count = rows.shape[1]
    shape = validate_integer("dimensions", dimensions, 1, column_count), column_count
    gaussian = np.random.default_rng(validate_seed(seed)).standard_normal(shape, np.float32)
    directions, triangular = linalg.qr(gaussian.T, mode="economic", overwrite_a=True)
    # LAPACK's sign convention would bias the directions.
    directions *= np.copysign(math.sqrt(column_count / dimensions), triangular.diagonal())
    return np.asarray(rows @ directions)


def achlioptas_projection(matrix: Matrix, dimensions: int, seed: int = 0) -> F32:
    """Project each row of `matrix` to `dimensions` values with Achlioptas's sparse random matrix.

    Its entries are √(3 / dimensions) × (+1, 0, -1) with probabilities 1/6, 2/3 and 1/6. `seed` selects them.
    """
    rows = validate_matrix(matrix)
    scale = math.sqrt(3 / validate_integer("dimensions", dimensions, 1))
    entries = np.array([scale, 0, 0, 0, 0, -scale], np.float32)
    return np.hstack(list(project_in_blocks(rows, dimensions, entries, seed)))


def project_in_blocks(
    rows: Matrix, dimension: int, entries: F32, seed: int, keys: Array | None = None
) -> Iterator[F32]:
    """Yield `rows` times a random matrix of `dimension` columns, a block of columns at a time.

    Each element is sampled uniformly from `entries`. It depends only on `seed`, the input column's id in `keys` and
    the output column, so empty input columns cost nothing.
    """
    seed = validate_seed(seed)
    if keys is not None:
        keys = np.asarray(keys)
        if keys.shape != rows.shape[1:] or keys.dtype.kind not in "iu":
            raise UsageError(f"keys must contain one integer for each of the {rows.shape[1]} columns.")
    if not isinstance(rows, np.ndarray) and rows.nnz < rows.shape[1]:
        columns, new_indices = np.unique(rows.indices, return_inverse=True)
        rows = type(rows)((rows.data, new_indices, rows.indptr), shape=(rows.shape[0], len(columns)))
    else:
        columns = np.arange(rows.shape[1])
    column_ids = (columns if keys is None else keys[columns]).astype(np.uint64)
    for first_output in range(0, dimension, _BLOCK_SIZE):
        block = np.empty((len(column_ids), min(_BLOCK_SIZE, dimension - first_output)), np.float32)
        _fill_random_block(column_ids, np.uint64(seed), first_output, entries, block)
        yield rows @ block


@kernel
def _fill_random_block(column_ids: U64, seed: np.uint64, first_output: int, entries: F32, block: F32) -> None:
    """Sample `entries` with a counter-based generator that has one stream for each column id."""
    for column in range(len(column_ids)):
        stream = mix_bits(mix_bits(column_ids[column]) + mix_bits(~seed))
        for output in range(block.shape[1]):
            random_bits = mix_bits(stream + np.uint64(first_output + output)) >> np.uint64(32)
            block[column, output] = entries[(random_bits * np.uint64(len(entries))) >> np.uint64(32)]
