"""Random-hyperplane hashing (SimHash): the ratio of bits in which two codes differ estimates the angle over π."""

from functools import cache

import numpy as np

from ir_engine.hashing.codes import pack_bits
from ir_engine.hashing.projection import project_in_blocks
from ir_engine.hashing.validation import Matrix, validate_matrix
from ir_engine.util.arrays import F32, U64, Array
from ir_engine.util.validation import validate_integer

_QUANTILE_COUNT = 4096


@cache
def _get_normal_quantiles() -> F32:
    """Return values from which a uniform sample approximates the standard normal distribution."""
    from scipy.special import ndtri

    return np.asarray(ndtri((np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT), np.float32)


def hyperplane_hash(matrix: Matrix, bits: int = 64, seed: int = 0, keys: Array | None = None) -> U64:
    """Return a packed code for each row, in which each bit is the side of a random hyperplane that the row lies on.

    Args:
        matrix: A dense or sparse matrix with one item in each row, or a single vector.
        bits: The number of hyperplanes.
        seed: Selects the hyperplanes.
        keys: An integer id for each column, by default its index. Matrices whose columns differ or are in a different
            order get comparable codes if their ids agree.
    """
    blocks = project_in_blocks(
        validate_matrix(matrix), validate_integer("bits", bits, 1), _get_normal_quantiles(), seed, keys
    )
    return np.hstack([pack_bits(block > 0) for block in blocks])
