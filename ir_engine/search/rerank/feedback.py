"""Pseudo-relevance feedback: the best matches count as relevant, and each pooled document is compared with them."""

import math

import numpy as np

from ir_engine.jit.decorators import inline_function, internal_function
from ir_engine.search.rerank.features import TOKEN_COUNT, TOKEN_FREQ, Features
from ir_engine.search.rerank.token_features import IDF_MASK, IDF_SHIFT, MAX_TOKENS, SLOT_SHIFT
from ir_engine.search.scoring.query_vector import add_scaled_vector, compute_dot_product, normalize_in_place
from ir_engine.util.arrays import F32, F64, U16, U32, Bools

_MIN_WEIGHT = 0.01  # Relative to the best match. A lower weight is 0, which saves adding that document to the centroid.
_MIN_DIVISOR = 1e-30
_LOG_TERM_FREQS = np.log1p(np.arange(MAX_TOKENS + 1)).astype(np.float32)


@inline_function
def compute_feedback_weights(sharpness: float, base_scores: F64, is_match: Bools, weights: F64) -> None:
    """Fill `weights` with a softmax of the matches' base scores: the clearer one leads, the less the others count."""
    max_score = 0.0
    for document in range(len(weights)):
        max_score = max(max_score, base_scores[document] * is_match[document])
    for document in range(len(weights)):
        weight = math.exp(sharpness * (base_scores[document] - max_score)) if is_match[document] else 0.0
        weights[document] = weight * (weight >= _MIN_WEIGHT)


@inline_function
def _vectorize_tokens(tokens: U32, slots: U16, entry_weights: F32) -> int:
    """Replace `tokens` with the distinct slots, and fill their unit TF-IDF weights. Return the entry count."""
    for token in tokens:
        slots[token >> SLOT_SHIFT, TOKEN_FREQ] += 1
    entry_count, squared_norm = 0, np.float32(0)
    for token in tokens:  # Branch-free. A repeated slot has frequency 0, and so weight 0.
        slot, entry = token >> SLOT_SHIFT, np.uint64(entry_count)
        weight = _LOG_TERM_FREQS[slots[slot, TOKEN_FREQ]] * np.float32((token >> IDF_SHIFT) & IDF_MASK)
        slots[slot, TOKEN_FREQ] = 0
        tokens[entry], entry_weights[entry] = slot, weight
        squared_norm += weight * weight
        entry_count += weight > 0
    scale = np.float32(1 / math.sqrt(squared_norm + _MIN_DIVISOR))
    for entry_index in range(entry_count):
        entry_weights[entry_index] *= scale
    return entry_count


@internal_function
def compute_term_cosines(pooled: Features, weights: F64, scratch: tuple[U16, F32, F32], cosines: F64) -> None:
    """Fill the cosine of each best passage with the TF-IDF centroid. This consumes `pooled.tokens`.

    `scratch` is `Context.slots`, a zero for each slot, and space of the shape of `pooled.tokens`.
    """
    slots, centroid, entry_weights = scratch
    for document in range(len(weights)):
        tokens = pooled.tokens[document, : int(pooled.scalars[document, TOKEN_COUNT])]
        pooled.scalars[document, TOKEN_COUNT] = entry_count = _vectorize_tokens(tokens, slots, entry_weights[document])
        for entry in range(entry_count if weights[document] else 0):
            centroid[tokens[entry]] += weights[document] * entry_weights[document, entry]
    squared_norm = _MIN_DIVISOR
    for document in range(len(weights)):
        dot_product = 0.0
        for entry in range(int(pooled.scalars[document, TOKEN_COUNT])):
            dot_product += centroid[pooled.tokens[document, entry]] * entry_weights[document, entry]
        cosines[document] = dot_product
        squared_norm += dot_product * weights[document]
    for document in range(len(weights)):
        cosines[document] /= math.sqrt(squared_norm)
        for entry in range(int(pooled.scalars[document, TOKEN_COUNT]) if weights[document] else 0):
            centroid[pooled.tokens[document, entry]] = 0


@internal_function
def compute_feedback_vector(vectors: F32, weights: F64, negative_weight: float, feedback_vector: F32) -> float:
    """Fill the zeroed `feedback_vector` by Rocchio's formula, with the whole pool as the negative examples.

    Return the weighted mean norm of the theme vectors: how well the themes explain the best matches.
    """
    norm_sum = 0.0
    for document, vector in enumerate(vectors):
        if weights[document]:
            norm_sum += weights[document] * math.sqrt(compute_dot_product(vector, vector))
            add_scaled_vector(feedback_vector, weights[document], vector)
    normalize_in_place(feedback_vector)
    for vector in vectors:
        add_scaled_vector(feedback_vector, -negative_weight / len(vectors), vector)
    return norm_sum / (weights.sum() + _MIN_DIVISOR)
