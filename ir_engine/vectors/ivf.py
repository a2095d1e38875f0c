"""The inverted file (IVF) index: vectors are stored by their nearest centroid, so a search scans only a few cells."""

import numpy as np

from ir_engine.util.arrays import F32, F64, Array, compute_offsets
from ir_engine.vectors.kmeans import assign_centroids, fit_kmeans, normalize_rows
from ir_engine.vectors.quantization import quantize_vectors

MIN_IVF_VECTORS = 12_000  # With fewer, an exhaustive scan is as fast as selecting cells.
TRAINING_VECTORS_PER_CELL = 40  # Training vectors for each centroid.
_MAX_CELLS = 1024


def choose_cell_count(vector_count: int) -> int:
    """Return about the square root of `vector_count`, or 1 for an exhaustive scan."""
    return 1 if vector_count < MIN_IVF_VECTORS else min(_MAX_CELLS, round(vector_count**0.5))


def train_centroids(sample: F32, cell_count: int) -> F32:
    """Fit the coarse quantizer: at most `cell_count` centroids. A single cell needs no training."""
    return (
        fit_kmeans(normalize_rows(sample), cell_count, max_iterations=4)
        if cell_count > 1
        else np.ones((1, sample.shape[1]), np.float32)
    )


def build_vector_sections(vectors: F32, norms: F64, local_doc_ids: Array, centroids: F32) -> dict[str, Array]:
    """Return the sections of a segment's vector file, given a vector, its norm and its document for each vector id.

    | Section | Content |
    |---|---|
    | vectors | The int8 codes, one row for each vector, sorted by cell |
    | scales | The scale of each row, such that it decodes to its entry of `norms` |
    | row_places | The local doc id of each row |
    | place_rows | The row of each vector id |
    | list_starts | The first row of each cell, then the row count |
    """
    cell_ids = assign_centroids(vectors, centroids)
    order = np.argsort(cell_ids.astype(np.uint16), kind="stable")
    codes, scales = np.empty(vectors.shape, np.int8), np.empty(len(vectors), np.float32)
    quantize_vectors(vectors, order, codes, scales)
    scales *= norms[order]
    vector_rows = np.empty(len(order), np.uint32)
    vector_rows[order] = np.arange(len(order))
    return {
        "vectors": codes,
        "scales": scales,
        "row_places": local_doc_ids[order].astype(np.uint16),
        "place_rows": vector_rows,
        "list_starts": compute_offsets(np.bincount(cell_ids, minlength=len(centroids))).astype(np.uint32),
    }
