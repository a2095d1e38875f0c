"""Marking the words in which two texts differ."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ir_engine.analysis.tokenizer import find_token_spans
from ir_engine.dedup.hash_stream import HashStream, hash_document_words
from ir_engine.dedup.shingles import extract_features
from ir_engine.hashing.minhash import SHINGLE_WORDS
from ir_engine.util.arrays import U64, Bools

_MAX_SPAN_COUNT = 60
_CONTEXT_CHARACTERS = 160  # Shown at each end of a long span.


@dataclass(frozen=True)
class DiffSpan:
    """Consecutive words of one text.

    Attributes:
        text: The words. "[…]" replaces the middle of a long span.
        differs: Whether the other text lacks them.
    """

    text: str
    differs: bool


def diff_texts(left: str, right: str) -> tuple[tuple[DiffSpan, ...], tuple[DiffSpan, ...]]:
    """Return both texts as spans. A word differs if the other text has none of the shingles that contain it.

    Unlike an alignment, this takes linear time, lets passages move, and shows what the similarity counted.
    """
    first, second = _hash_shingles(left), _hash_shingles(right)
    return _split_spans(left, np.isin(first, second)), _split_spans(right, np.isin(second, first))


def _hash_shingles(text: str) -> U64:
    """Return the feature of each shingle in order. Padding puts the first and last words in as many as the others."""
    windows = sliding_window_view(np.pad(hash_document_words([""], [text]).hashes, SHINGLE_WORDS - 1), SHINGLE_WORDS)
    # Each window is passed as a document of its own, so that repeated shingles are retained.
    return extract_features(HashStream(windows.flatten(), np.arange(len(windows) + 1) * SHINGLE_WORDS), False)[0]


def _split_spans(text: str, is_shared_shingle: Bools) -> tuple[DiffSpan, ...]:
    words = find_token_spans(text, split_compounds=False)
    differs = np.convolve(is_shared_shingle, np.ones(SHINGLE_WORDS), "valid")[: len(words)] == 0
    starts, ends = np.flatnonzero(np.diff(differs, prepend=False, append=False)).reshape(-1, 2).T
    bounds = [0, *np.stack([words[starts, 0], words[ends - 1, 1]], axis=1).ravel().tolist(), len(text)]
    spans = tuple(
        DiffSpan(_truncate_middle(text[start:end]), index % 2 == 1)
        for index, (start, end) in enumerate(pairwise(bounds[: _MAX_SPAN_COUNT + 1]))
        if start < end
    )
    return (*spans, DiffSpan(" […]", False)) if len(bounds) > _MAX_SPAN_COUNT + 1 else spans


def _truncate_middle(text: str) -> str:
    if len(text) <= 3 * _CONTEXT_CHARACTERS:
        return text
    head, tail = text[:_CONTEXT_CHARACTERS], text[-_CONTEXT_CHARACTERS:]
    return f"{head.rpartition(' ')[0] or head} […] {tail.partition(' ')[2] or tail}"
