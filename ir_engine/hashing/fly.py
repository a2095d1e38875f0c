"""The fly hash of Dasgupta, Stevens and Navlakha (2017): centring, a sparse binary projection and winner-take-all."""

from functools import lru_cache

import numpy as np

from ir_engine.hashing.codes import pack_bits
from ir_engine.hashing.validation import Matrix, validate_matrix, validate_seed
from ir_engine.util.arrays import F32, U64, Bools
from ir_engine.util.validation import validate_integer

# The fruit fly's proportions: 50 inputs, 2,000 cells of 6 inputs each, 5% of them active.
_CELLS_PER_INPUT, _SAMPLE_RATIO, _ACTIVE_RATIO = 40, 0.12, 0.05
# Those proportions cost the square of the column count, so the defaults are capped.
_MAX_DEFAULT_CELLS, _MAX_DEFAULT_SAMPLES = 20_000, 256
_ACTIVATIONS_PER_CHUNK = 1 << 20
_MAX_DENSE_PROJECTION_SIZE = 1 << 24


def fly_hash(
    matrix: Matrix,
    active: int | None = None,
    cells: int | None = None,
    samples: int | None = None,
    seed: int = 0,
) -> U64:
    """Return a packed code of `cells` bits for each row, in which the cells with the highest activations are set.

    Args:
        matrix: A dense or sparse matrix with one item in each row, or a single vector. Each row is centred on its mean.
        active: The number of bits to set; by default 5% of `cells`. Only positive activations count.
        cells: The code length; by default 40 for each column, and at most 20,000.
        samples: The number of random columns that each cell sums; by default 12% of them, and at most 256.
        seed: Selects those columns. Codes are comparable only if all parameters are equal.
    """
    rows = validate_matrix(matrix)
    row_count, column_count = rows.shape
    default_cells = min(_CELLS_PER_INPUT * column_count, _MAX_DEFAULT_CELLS)
    default_samples = min(max(1, round(_SAMPLE_RATIO * column_count)), _MAX_DEFAULT_SAMPLES)
    cells = validate_integer("cells", default_cells if cells is None else cells, 1)
    active = validate_integer("active", max(1, round(_ACTIVE_RATIO * cells)) if active is None else active, 1, cells)
    samples = validate_integer("samples", default_samples if samples is None else samples, 1, column_count)
    projection = _build_projection(column_count, cells, samples, validate_seed(seed))
    if isinstance(rows, np.ndarray) and column_count * cells <= _MAX_DENSE_PROJECTION_SIZE:
        projection = projection.toarray()
    codes = np.empty((row_count, -(-cells // 64)), np.uint64)
    chunk_size = max(1, _ACTIVATIONS_PER_CHUNK // cells)
    for start in range(0, row_count, chunk_size):
        activations = _compute_activations(rows[start : start + chunk_size], projection, samples)
        codes[start : start + chunk_size] = pack_bits(_select_winners(activations, active))
    return codes


@lru_cache(maxsize=1)  # Every query is hashed with the projection of its collection.
def _build_projection(column_count: int, cell_count: int, sample_count: int, seed: int) -> Matrix:
    from scipy import sparse

    rng = np.random.default_rng(seed)
    inputs = np.concatenate([rng.choice(column_count, sample_count, replace=False) for _ in range(cell_count)])
    offsets = np.arange(cell_count + 1) * sample_count
    return sparse.csc_array((np.ones(len(inputs), np.float32), inputs, offsets), (column_count, cell_count)).tocsr()


def _compute_activations(rows: Matrix, projection: Matrix, sample_count: int) -> F32:
    """Return the sum of each cell's inputs, after each row is centred on its mean."""
    if isinstance(rows, np.ndarray):
        return np.asarray((rows - rows.mean(axis=1, keepdims=True, dtype=float)).astype(np.float32) @ projection)
    # Centring sparse rows would make them dense, so the mean is subtracted afterwards.
    mean_activations = rows.sum(axis=1) * np.float32(sample_count / rows.shape[1])
    return np.asarray((rows @ projection).toarray() - mean_activations[:, None])


def _select_winners(activations: F32, winner_count: int) -> Bools:
    """Select the `winner_count` highest positive activations of each row. Ties go to the lower index."""
    thresholds = np.partition(activations, -winner_count, axis=1)[:, -winner_count, None]
    is_winner: Bools = activations >= thresholds
    tied_rows = np.flatnonzero(np.count_nonzero(is_winner, axis=1) > winner_count)
    is_tied = activations[tied_rows] == thresholds[tied_rows]
    remaining_counts = winner_count - (activations[tied_rows] > thresholds[tied_rows]).sum(axis=1, keepdims=True)
    is_winner[tied_rows] &= ~is_tied | (is_tied.cumsum(axis=1) <= remaining_counts)
    return is_winner & (activations > 0)
