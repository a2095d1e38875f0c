"""The rotation of the SVD basis into themes."""

import numpy as np
import pytest

from ir_engine.lsa.rotation import compute_rotation


def make_planted_themes(k):
    """Return `k` themes with twenty exclusive terms each, and the same after a random rotation."""
    rng = np.random.default_rng(k)
    themes = np.repeat(np.eye(k), 20, axis=0) * rng.uniform(0.2, 1, (20 * k, 1))
    themes /= np.linalg.norm(themes, axis=0)
    return themes, (themes @ np.linalg.qr(rng.standard_normal((k, k)))[0]).astype(np.float32)


@pytest.mark.parametrize("k", [1, 2, 7, 40])
def test_rotation_is_orthogonal_and_recovers_planted_themes_by_descending_variance(k):
    themes, mixed = make_planted_themes(k)
    singular_values = np.linspace(3, 1, k)
    rotation = compute_rotation(mixed, singular_values)
    assert rotation.dtype == np.float32
    assert np.allclose(rotation.T @ rotation, np.eye(k), atol=1e-5)
    assert np.allclose((themes.T @ mixed @ rotation).max(axis=1), 1, atol=1e-4)
    assert (np.diff(singular_values**2 @ rotation**2) < 1e-3).all()


def test_rotated_themes_do_not_depend_on_signs_or_rounding():
    mixed, singular_values = make_planted_themes(7)[1], np.linspace(3, 1, 7)
    noise = 1 + 1e-6 * np.random.default_rng(0).standard_normal(mixed.shape)
    perturbed = (mixed * noise * [1, -1, -1, 1, -1, 1, 1]).astype(np.float32)
    assert np.allclose(
        mixed @ compute_rotation(mixed, singular_values),
        perturbed @ compute_rotation(perturbed, singular_values),
        atol=1e-4,
    )
