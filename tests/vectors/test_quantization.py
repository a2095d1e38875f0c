"""Int8 quantization and the IVF sections, against the vectors that they encode."""

import numpy as np

from ir_engine.vectors.ivf import build_vector_sections
from ir_engine.vectors.kmeans import normalize_rows
from ir_engine.vectors.quantization import dequantize_vectors


def test_rows_are_sorted_by_cell_and_decode_to_their_direction_and_norm():
    rng = np.random.default_rng(0)
    vectors, norms = rng.standard_normal((200, 24), np.float32), rng.random(200)
    centroids = normalize_rows(rng.standard_normal((5, 24)))
    sections = build_vector_sections(vectors, norms, np.arange(200), centroids)
    decoded = dequantize_vectors(sections["vectors"], sections["scales"])[sections["place_rows"]]
    assert decoded.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(decoded, axis=1), norms, rtol=1e-5)
    np.testing.assert_allclose(normalize_rows(decoded), normalize_rows(vectors), atol=0.01)
    row_cells = np.repeat(np.arange(5), np.diff(sections["list_starts"]))
    assert np.array_equal(row_cells, (vectors @ centroids.T).argmax(axis=1)[sections["row_places"]])


def test_rounding_noise_decodes_to_zero():
    vectors = np.array([[0, 0], [1e-7, -1e-7]], np.float32)
    sections = build_vector_sections(vectors, np.ones(2), np.arange(2), np.ones((1, 2), np.float32))
    assert not dequantize_vectors(sections["vectors"], sections["scales"]).any()
