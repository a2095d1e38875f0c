"""Seeded similarity hashing for any dense or sparse matrix with one item in each row."""

from ir_engine.hashing.codes import HammingHits, hamming_distance, hamming_search, unpack_bits
from ir_engine.hashing.fly import fly_hash
from ir_engine.hashing.hyperplane import hyperplane_hash
from ir_engine.hashing.projection import (
    achlioptas_projection,
    gaussian_projection,
    johnson_lindenstrauss_dimension,
)
from ir_engine.hashing.strings import bucket, polynomial_hash

__all__ = [
    "HammingHits",
    "achlioptas_projection",
    "bucket",
    "fly_hash",
    "gaussian_projection",
    "hamming_distance",
    "hamming_search",
    "hyperplane_hash",
    "johnson_lindenstrauss_dimension",
    "polynomial_hash",
    "unpack_bits",
]
