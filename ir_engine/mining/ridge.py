"""A one-vs-rest ridge regression classifier, with confidences from a softmax calibrated by temperature scaling."""

from dataclasses import dataclass, replace

import numpy as np

from ir_engine.lsa.grouping import find_used_columns
from ir_engine.lsa.tfidf import CsrArray
from ir_engine.util import progress
from ir_engine.util.arrays import F32, F64, I64, Array, Bools

_FOLD_COUNT = 5
_MIN_VALIDATION_EXAMPLES = 2000  # Cross-validation runs no further fold once it has tested this many.
_L2_PENALTY = 1.0
_TOLERANCE, _MAX_ITERATIONS = 0.01, 100
_TARGET_BATCH_SIZE = 32  # Categories solved for at once.


@dataclass(frozen=True)
class FeatureMatrix:
    """The matrix [terms | dense], with a row for each example."""

    terms: CsrArray
    dense: F32  # A bias column, and optionally the theme vectors.

    def select_rows(self, rows: Array) -> FeatureMatrix:
        return FeatureMatrix(self.terms[rows], self.dense[rows])

    def select_terms(self, columns: I64) -> FeatureMatrix:
        return FeatureMatrix(self.terms[:, columns], self.dense)

    def multiply(self, weights: F32) -> F32:
        term_count = self.terms.shape[1]
        return np.asarray(self.terms @ weights[:term_count] + self.dense @ weights[term_count:])

    def multiply_transposed(self, values: F32) -> F32:
        return np.vstack([self.terms.T @ values, self.dense.T @ values])


@dataclass(frozen=True)
class RidgeClassifier:
    columns: I64  # The terms that have a row in `weights`.
    weights: F32
    priors: F64
    inverse_temperature: float = 1.0

    def compute_scores(self, features: FeatureMatrix) -> F32:
        return features.select_terms(self.columns).multiply(self.weights)

    def compute_confidences(self, features: FeatureMatrix) -> F64:
        """Return a probability distribution for each row. A row without any term gets the priors."""
        confidences = _compute_softmax(self.inverse_temperature * self.compute_scores(features))
        confidences[np.diff(features.terms.indptr) == 0] = self.priors
        return confidences


@dataclass(frozen=True)
class Validation:
    example_count: int
    accuracy: float
    baseline: float  # The accuracy of always predicting the most frequent category.


def train_classifier(features: FeatureMatrix, labels: Bools) -> tuple[RidgeClassifier, Validation]:
    """Cross-validate, then fit on all examples. `labels` is examples x categories."""
    folds = _assign_folds(features, labels)
    fold_scores: list[F32] = []
    fold_labels = []
    with progress.track_step("Learning categories"):
        for fold in np.unique(folds):
            if sum(map(len, fold_scores)) < _MIN_VALIDATION_EXAMPLES:
                test_rows, train_rows = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
                classifier = _fit_classifier(features.select_rows(train_rows), labels[train_rows])
                fold_scores.append(classifier.compute_scores(features.select_rows(test_rows)))
                fold_labels.append(labels[test_rows])
        classifier = _fit_classifier(features, labels)
    scores, expected = np.vstack(fold_scores), np.vstack(fold_labels)
    is_correct = expected[np.arange(len(scores)), scores.argmax(axis=1)]
    return (
        replace(classifier, inverse_temperature=_fit_inverse_temperature(scores, is_correct)),
        Validation(len(scores), float(is_correct.mean()), float(expected[:, classifier.priors.argmax()].mean())),
    )


def _assign_folds(features: FeatureMatrix, labels: Bools) -> I64:
    """Return stratified folds. Identical texts share a fold, so that none is tested against its own copy."""
    # A random projection serves as each row's fingerprint.
    fingerprints = (features.terms @ np.random.default_rng(0).standard_normal(features.terms.shape[1])).round(9)
    _, first_rows, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(labels[first_rows].argmax(axis=1), kind="stable"))
    return np.asarray(ranks[inverse] % _FOLD_COUNT, np.int64)


def _fit_classifier(features: FeatureMatrix, labels: Bools) -> RidgeClassifier:
    columns = find_used_columns(features.terms)
    features = features.select_terms(columns)
    weights = [
        _solve_ridge(features, labels[:, start : start + _TARGET_BATCH_SIZE].astype(np.float32))
        for start in range(0, labels.shape[1], _TARGET_BATCH_SIZE)
    ]
    return RidgeClassifier(columns, np.hstack(weights), labels.sum(axis=0) / max(1, int(labels.sum())))


def _solve_ridge(features: FeatureMatrix, targets: F32) -> F32:
    """Solve the normal equations for all columns of `targets` by conjugate gradients with a Jacobi preconditioner."""
    term_squares = np.bincount(features.terms.indices, np.square(features.terms.data), features.terms.shape[1])
    diagonal = np.append(term_squares, np.square(features.dense).sum(axis=0)).astype(np.float32)[:, None] + _L2_PENALTY
    residual: Array = features.multiply_transposed(targets)
    weights, direction = np.zeros_like(residual), residual / diagonal
    error = _dot_columns(residual, direction)
    max_error = error * _TOLERANCE**2 + 1e-20
    for _ in range(_MAX_ITERATIONS):
        if (error <= max_error).all():
            break
        product = features.multiply_transposed(features.multiply(direction)) + _L2_PENALTY * direction
        step_size = error / _dot_columns(direction, product)
        weights += step_size * direction
        residual -= step_size * product
        preconditioned = residual / diagonal
        previous_error, error = error, _dot_columns(residual, preconditioned)
        direction = preconditioned + error / previous_error * direction
    return weights


def _dot_columns(first: F32, second: F32) -> F32:
    """Return the dot product of each pair of columns, plus an epsilon that makes it a safe divisor."""
    return np.asarray(np.einsum("ij,ij->j", first, second) + np.float32(1e-30))


def _fit_inverse_temperature(scores: F32, is_correct: Bools) -> float:
    """Search a grid for the factor on `scores` that minimizes the log loss of the top prediction's confidence."""
    # Laplace smoothing, so that a perfect result on few examples does not give a confidence of 1.
    targets = (is_correct * len(scores) + 1) / (len(scores) + 2)

    def compute_loss(factor: float) -> float:
        confidences = _compute_softmax(factor * scores).max(axis=1).clip(1e-9, 1 - 1e-9)
        return -float(targets @ np.log(confidences) + (1 - targets) @ np.log1p(-confidences))

    return min(map(float, np.geomspace(0.1, 100, 50)), key=compute_loss)


def _compute_softmax(scores: Array) -> F64:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
