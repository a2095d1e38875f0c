"""Random projections, binary codes and string hashes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist

from ir_engine import hashing
from ir_engine.errors import UsageError

METHODS = [
    hashing.gaussian_projection,
    hashing.achlioptas_projection,
    hashing.hyperplane_hash,
    hashing.fly_hash,
]


def sample_normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize(
    ("text", "value", "bucket"),
    [("A Test", 1893050673, 73), ("a Test", 2809183505, 5), ("A Tess", 1893050672, 72), ("", 0, 0)],
)
def test_known_string_hashes(text, value, bucket):
    assert (hashing.polynomial_hash(text), hashing.bucket(text, 100)) == (value, bucket)


def test_gaussian_rows_are_orthogonal():
    directions = hashing.gaussian_projection(np.eye(60), 20)
    np.testing.assert_allclose(directions.T @ directions, 3 * np.eye(20), atol=1e-5)


def test_achlioptas_entries():
    entries = hashing.achlioptas_projection(sparse.eye(1000), 100) * 10
    values, counts = np.unique(entries, return_counts=True)
    np.testing.assert_allclose(values, [-(3**0.5), 0, 3**0.5], rtol=1e-6)
    np.testing.assert_allclose(counts / entries.size, [1 / 6, 2 / 3, 1 / 6], atol=0.005)


@pytest.mark.parametrize("project", METHODS[:2])
def test_projections_keep_distances_at_the_stated_dimension(project):
    points = sample_normal(40, 1500)
    dimensions = hashing.johnson_lindenstrauss_dimension(40, 0.3)
    assert dimensions == 410
    ratios = pdist(project(points, dimensions), "sqeuclidean") / pdist(points, "sqeuclidean")
    assert np.abs(ratios - 1).max() < 0.3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.ndarray.tolist])
def test_a_row_has_the_same_hash_in_any_format_and_batch(method, convert):
    rows = np.round(sample_normal(30, 64) * 4) * (sample_normal(30, 64, seed=1) > 0.5)
    expected = method(rows, 20, seed=7)
    is_equal = np.array_equal if expected.dtype == np.uint64 else lambda a, b: np.allclose(a, b, atol=1e-4)
    assert is_equal(method(convert(rows), 20, seed=7), expected)
    assert is_equal(method(convert(rows[4:5]), 20, seed=7), expected[4:5])
    assert is_equal(method(rows[4], 20, seed=7), expected[4:5])
    assert not is_equal(method(rows, 20, seed=8), expected)
    assert method(rows[:0], 20).shape == (0, expected.shape[1])


@pytest.mark.parametrize("angle", [0.1, 0.7, 1.5, 2.8])
def test_differing_bits_measure_the_angle(angle):
    first, second = hashing.hyperplane_hash([[1, 0], [np.cos(angle), np.sin(angle)]], 20_000)
    assert hashing.hamming_distance(first, second)[0] / 20_000 == pytest.approx(angle / np.pi, abs=0.012)


def test_keys_identify_columns_and_empty_columns_cost_nothing():
    wide = sparse.csr_array(([2.0, -1.0], [5, 10**11], [0, 2]), shape=(1, 10**12))
    narrow = hashing.hyperplane_hash([-1, 2], 100, keys=[10**11, 5])
    assert np.array_equal(hashing.hyperplane_hash(wide, 100), narrow)
    assert not hashing.hyperplane_hash(sparse.csr_array((2, 9))).any()


def test_the_fly_has_2000_cells_of_6_inputs_and_100_active():
    assert (hashing.unpack_bits(hashing.fly_hash(sample_normal(20, 50)), 2000).sum(axis=1) == 100).all()
    projection = hashing.unpack_bits(hashing.fly_hash(np.eye(50), active=2000), 2000)
    assert (projection.sum(axis=0) == 6).all()


def test_fly_keeps_the_highest_activations_and_breaks_ties_by_index():
    projection = hashing.unpack_bits(hashing.fly_hash(np.eye(32), 300, 300), 300)
    rows = np.round(sample_normal(25, 32) * 2)
    expected = np.sort(np.argsort(-(rows @ projection), axis=1, kind="stable")[:, :12])
    actual = hashing.unpack_bits(hashing.fly_hash(rows, 12, 300)).nonzero()[1].reshape(25, 12)
    assert np.array_equal(actual, expected)


def test_fly_is_invariant_to_offset_and_scale():
    rows = sample_normal(10, 50)
    assert np.array_equal(hashing.fly_hash(rows), hashing.fly_hash(4 * rows + 3))
    assert not hashing.fly_hash(np.full(50, 0.1)).any()


def test_fly_finds_neighbours_among_wide_sparse_rows():
    rows = sparse.random_array((40, 50_000), density=0.001, rng=0).tocsr()
    noisy = rows + sparse.random_array(rows.shape, density=0.0003, rng=1)
    hits = hashing.hamming_search(hashing.fly_hash(rows), hashing.fly_hash(noisy), 1)
    assert hits.rows[:, 0].tolist() == list(range(40))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 60), st.integers(1, 200), st.integers(1, 70))
def test_hamming_search_equals_a_plain_sort(count, bits, k):
    codes, queries = (hashing.hyperplane_hash(sample_normal(n, 5, seed=n), bits) for n in (count, 3))
    distances = (hashing.unpack_bits(queries)[:, None] != hashing.unpack_bits(codes)).sum(axis=2)
    hits = hashing.hamming_search(codes, queries, k)
    assert np.array_equal(hits.rows, np.argsort(distances, axis=1, kind="stable")[:, :k])
    assert np.array_equal(hits.distances, np.sort(distances, axis=1)[:, :k])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hashing.hyperplane_hash([[1, 2], [3, np.nan]]), "Row 1"),
        (lambda: hashing.fly_hash(sparse.csr_array([[0, 0], [1, 0], [np.inf, 0]])), "Row 2"),
        (lambda: hashing.hyperplane_hash([[1, 2], [3]]), "rows of one length"),
        (lambda: hashing.hyperplane_hash(["red kite"]), "real numbers"),
        (lambda: hashing.hyperplane_hash(np.ones((2, 2, 2))), "shape"),
        (lambda: hashing.hyperplane_hash([1, 2], 0), "bits must"),
        (lambda: hashing.hyperplane_hash([1, 2], seed=-1), "seed must"),
        (lambda: hashing.hyperplane_hash([1, 2], keys=[1]), "keys must"),
        (lambda: hashing.gaussian_projection([1, 2], 3), "from 1 to 2"),
        (lambda: hashing.fly_hash([1, 2], active=0.05), "active must"),
        (lambda: hashing.johnson_lindenstrauss_dimension(10, 1), "distortion must"),
        (lambda: hashing.hamming_search(np.ones((2, 2)), np.ones(2)), "uint64"),
        (lambda: hashing.hamming_search(np.ones((2, 2), "u8"), np.ones(3, "u8")), "differ in length"),
        (lambda: hashing.hamming_distance(np.ones((2, 1), "u8"), np.ones((3, 1), "u8")), "paired"),
        (lambda: hashing.bucket("kite", 0), "buckets must"),
        (lambda: hashing.polynomial_hash(b"kite"), "bytes"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(UsageError, match=message):
        call()
