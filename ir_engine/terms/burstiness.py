"""Burstiness as residual IDF: a content word tends to recur in the documents that contain it.

Kernels and Python call the same functions, and Python may pass arrays.
"""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import inline_function

# A rare term's estimate is noisy, so it is averaged with this many documents of a typical content word.
_PRIOR_DOC_FREQ = 10
_PRIOR_BITS = 0.6


@inline_function
def compute_residual_idf(doc_freq: Any, total_term_freq: Any, doc_count: int) -> Any:
    """Return the observed IDF minus the IDF that a Poisson model predicts from `total_term_freq`, in bits."""
    expected_doc_freq = -doc_count * np.expm1(-np.maximum(total_term_freq * 1.0, 1.0) / doc_count)
    return np.log2(expected_doc_freq / np.maximum(doc_freq * 1.0, 1.0))


@inline_function
def shrink_estimate(residual_idf: Any, doc_freq: Any) -> Any:
    """Clip `residual_idf` at zero, and shrink it toward the prior: the more so, the lower `doc_freq` is."""
    return (np.maximum(residual_idf, 0.0) * doc_freq + _PRIOR_BITS * _PRIOR_DOC_FREQ) / (doc_freq + _PRIOR_DOC_FREQ)


@inline_function
def compute_burstiness(doc_freq: Any, total_term_freq: Any, doc_count: int) -> Any:
    """Return the residual IDF after `shrink_estimate`."""
    return shrink_estimate(compute_residual_idf(doc_freq, total_term_freq, doc_count), doc_freq)
