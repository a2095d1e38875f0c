"""Clustering of texts: spherical k-means on theme vectors, refined by hard EM with naive Bayes over the terms.

Theme vectors relate texts that share no word, but lose the rare terms that separate close subjects.
"""

from dataclasses import dataclass

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.lsa.tfidf import CsrArray
from ir_engine.util.arrays import F32, I32, I64, Array, sample_indexes, select_top_k
from ir_engine.util.validation import validate_integer
from ir_engine.vectors.kmeans import assign_centroids, fit_kmeans, normalize_rows, sum_by_group

MAX_GROUPS = 500
_CANDIDATE_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 30)
_MIN_MEMBERS = 4  # Needed to choose the number of groups.
_SAMPLE_SIZE, _SAMPLE_SIZE_PER_GROUP = 3000, 400
_ROWS_PER_DIMENSION = 75
_REFINEMENT_ITERATIONS = 6
_THEME_WEIGHT = 0.5  # Of the centroid cosine, beside the naive Bayes score.
_DOC_FREQ_SMOOTHING = 4  # A term in this many texts of a group keeps half of its weight for labels.


@dataclass(frozen=True)
class Grouping:
    """A fitted clustering, with groups ordered by descending size."""

    centroids: F32
    columns: I64  # The terms that have a row in the two tables below.
    term_weights: F32  # Terms x groups: summed weights, discounted for a low document frequency.
    log_ratios: F32  # Terms x groups: the log of the term's probability in the group over that in all groups.

    def assign_groups(self, vectors: F32, rows: CsrArray) -> I32:
        """Return the group of each text, given its theme vector and its term weights."""
        return _assign_groups(vectors, rows[:, self.columns], self.centroids, self.log_ratios)

    def select_discriminative_terms(self, group: int, count: int) -> tuple[I64, F32]:
        """Return the top columns that are frequent in `group` and rare outside it, and their scores."""
        scores = self.term_weights[:, group] * self.log_ratios[:, group]
        if len(self.centroids) == 1 or not (scores > 0).any():
            scores = self.term_weights[:, group]
        top = select_top_k(scores, count)
        return self.columns[top], scores[top]


def group_texts(vectors: F32, rows: CsrArray, k: int) -> tuple[Grouping, I32]:
    """Fit at most `k` non-empty groups. Return the model and the group of each text."""
    columns = find_used_columns(rows)
    rows = rows[:, columns]
    groups = group_vectors(vectors, k)
    for iteration in range(_REFINEMENT_ITERATIONS + 1):
        groups = _renumber_by_size(groups)
        centroids = compute_centroids(vectors, groups)
        group_count = len(centroids)
        cells = rows.indices.astype(np.int64) * group_count + np.repeat(groups, np.diff(rows.indptr))
        weights = np.bincount(cells, rows.data, len(columns) * group_count).astype(np.float32).reshape(-1, group_count)
        log_ratios = _compute_log_ratios(weights)
        if iteration == _REFINEMENT_ITERATIONS:
            break
        new_groups = _assign_groups(vectors, rows, centroids, log_ratios)
        if np.array_equal(new_groups, groups) or not np.bincount(new_groups, minlength=group_count).all():
            break
        groups = new_groups
    doc_freqs = np.bincount(cells, minlength=weights.size).reshape(weights.shape)
    weights *= doc_freqs / (doc_freqs + _DOC_FREQ_SMOOTHING)
    return Grouping(centroids, columns, weights, log_ratios), groups


def group_vectors(vectors: F32, k: int) -> I32:
    """Return the spherical k-means group of each vector. Group 0 is the largest."""
    sample = vectors[sample_indexes(len(vectors), max(_SAMPLE_SIZE, _SAMPLE_SIZE_PER_GROUP * k))]
    axes = _compute_principal_axes(sample)[:, : _get_reduced_dimension(len(sample), k)]
    centroids = fit_kmeans(normalize_rows(sample @ axes), k, restarts=4 if k <= _CANDIDATE_COUNTS[-1] else 1)
    return _renumber_by_size(assign_centroids(vectors, centroids @ axes.T))


def choose_group_count(vectors: F32, max_count: int = MAX_GROUPS, penalty_exponent: float = 0.5) -> int:
    """Return the k up to `max_count` that maximizes explained variance / (k - 1) ** `penalty_exponent`.

    Each true group explains a similar fraction of the variance and each further one much less, so the score peaks at
    the true number. The fraction that a random partition explains is subtracted first.
    """
    sample = vectors[sample_indexes(len(vectors), _SAMPLE_SIZE)]
    size = len(sample)
    mean_energy = float(np.square(sample.sum(axis=0)).sum()) / size
    variance = size - mean_energy
    if variance < 1e-3 * size:  # The vectors are identical up to rounding.
        return 1
    scores, rotated = {1: 0.0}, sample @ _compute_principal_axes(sample)
    for k in (k for k in _CANDIDATE_COUNTS if k <= min(max_count, size // 2)):
        reduced = normalize_rows(rotated[:, : _get_reduced_dimension(size, k)])
        groups = assign_centroids(reduced, fit_kmeans(reduced, k, max_iterations=12, restarts=1 if size < 300 else 2))
        sizes = np.bincount(groups)
        group_energy = np.square(sum_by_group(sample, groups, len(sizes))).sum(axis=1) @ (1 / np.maximum(sizes, 1))
        scores[k] = ((group_energy - mean_energy) / variance - (k - 1) / (size - 1)) / (k - 1) ** penalty_exponent
    return max(scores, key=scores.__getitem__)


def validate_group_count(k: int | None, member_count: int, group_noun: str, member_noun: str) -> None:
    """Raise UsageError unless `k` groups can be formed from `member_count` members. The nouns are for the message."""
    required = _MIN_MEMBERS if k is None else validate_integer(f"The number of {group_noun}", k, 1, MAX_GROUPS)
    if member_count < required:
        hint = "Ask for fewer, or add documents." if k and member_count else "Add more documents."
        raise UsageError(
            f"Too few {member_noun} to find {group_noun}: the index has {member_count}, and needs {required}. {hint}"
        )


def find_used_columns(rows: CsrArray) -> I64:
    return np.flatnonzero(np.bincount(rows.indices))


def compute_centroids(vectors: F32, groups: I32) -> F32:
    return normalize_rows(sum_by_group(vectors, groups, int(groups.max()) + 1))


def compute_centroid_similarities(vectors: F32, centroids: F32, groups: I32) -> F32:
    """Return the dot product of each vector with the centroid of its group."""
    return np.asarray(np.einsum("ij,ij->i", vectors, centroids[groups]))


def rank_members(groups: I32, scores: Array) -> dict[int, I64]:
    """Map each non-empty group, largest first, to the indexes of its members by descending score."""
    sizes = np.bincount(groups)
    members = np.split(np.lexsort((-scores, groups)), np.cumsum(sizes))
    return {group: members[group] for group in select_top_k(sizes, len(sizes)).tolist()}


def _compute_principal_axes(vectors: F32) -> F32:
    """Return the uncentred principal axes as columns, by descending eigenvalue."""
    return np.ascontiguousarray(np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1])


def _get_reduced_dimension(row_count: int, k: int) -> int:
    """Return about k for few rows: in many dimensions they are nearly equidistant, and k-means keeps its seeds."""
    return k + 1 + row_count // _ROWS_PER_DIMENSION


def _compute_log_ratios(term_weights: F32) -> F32:
    """Return naive Bayes weights, with Jelinek-Mercer smoothing of each group's term distribution at 0.5."""
    lift = term_weights / np.maximum(term_weights.sum(axis=0), 1e-20)
    lift *= (term_weights.sum() / np.maximum(term_weights.sum(axis=1), 1e-20))[:, None]
    return np.asarray(np.log(0.5 + 0.5 * lift), np.float32)


def _assign_groups(vectors: F32, rows: CsrArray, centroids: F32, log_ratios: F32) -> I32:
    scores = rows @ log_ratios + _THEME_WEIGHT * (vectors @ centroids.T)
    return np.asarray(scores.argmax(axis=1), np.int32)


def _renumber_by_size(groups: I32) -> I32:
    order = np.argsort(-np.bincount(groups), kind="stable")
    return np.argsort(order).astype(np.int32)[groups]
