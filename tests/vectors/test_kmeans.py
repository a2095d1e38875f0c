"""Spherical k-means, against plain references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ir_engine.vectors.kmeans import assign_centroids, fit_kmeans, normalize_rows, sum_by_group


def make_blobs(cluster_count, cluster_size, noise=0.05, dimension=32):
    rng = np.random.default_rng(1)
    labels = np.repeat(np.arange(cluster_count), cluster_size)
    return normalize_rows(np.eye(dimension)[labels] + noise * rng.standard_normal((len(labels), dimension))), labels


def test_separate_blobs_are_recovered():
    rows, labels = make_blobs(5, 40)
    assignments = assign_centroids(rows, fit_kmeans(rows, 5, restarts=4))
    assert len(set(assignments)) == len(set(zip(assignments, labels, strict=True))) == 5


def test_the_seed_fixes_the_result():
    rows, _ = make_blobs(4, 100, noise=1)
    assert np.array_equal(fit_kmeans(rows, 50, seed=3), fit_kmeans(rows, 50, seed=3))
    assert not np.array_equal(fit_kmeans(rows, 50, seed=3), fit_kmeans(rows, 50, seed=4))


@pytest.mark.parametrize("k", [3, 10, 1000])
def test_repeated_and_zero_rows_give_one_centroid_for_each_distinct_row(k):
    rows = np.repeat(np.eye(4, 3, dtype=np.float32), 50, axis=0)
    assert sorted(fit_kmeans(rows, k).tolist()) == sorted(np.eye(3).tolist())


@pytest.mark.parametrize("row_count", [0, 4])
def test_without_a_nonzero_row_everything_is_in_one_group(row_count):
    rows = np.zeros((row_count, 3), np.float32)
    assert assign_centroids(rows, fit_kmeans(rows, 2)).tolist() == [0] * row_count


@given(st.integers(1, 300), st.integers(2, 8), st.integers(1, 80), st.integers(0, 99))
def test_assignments_and_sums_match_plain_references(row_count, dimension, k, seed):
    rows = normalize_rows(np.random.default_rng(seed).standard_normal((row_count, dimension)))
    centroids = fit_kmeans(rows, k, seed=seed)
    assert 1 <= len(centroids) <= k
    assert np.allclose(np.linalg.norm(centroids, axis=1), 1, atol=1e-5)
    assignments, cosines = assign_centroids(rows, centroids), rows @ centroids.T
    assert np.allclose(cosines[np.arange(row_count), assignments], cosines.max(axis=1), atol=1e-6)
    sums = [rows[assignments == cluster].sum(axis=0) for cluster in range(len(centroids))]
    assert np.allclose(sum_by_group(rows, assignments, len(centroids)), sums, atol=1e-3)


def test_assigning_in_chunks_keeps_the_order():
    rows, labels = make_blobs(30, 700)
    assert np.array_equal(assign_centroids(rows, np.eye(30, 32, dtype=np.float32)), labels)
