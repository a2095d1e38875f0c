"""A word space: a unit vector for each word and phrase, with nearest-neighbour search."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ir_engine.errors import NotFoundError, UsageError
from ir_engine.hashing import fly_hash, hamming_search, hyperplane_hash
from ir_engine.mining.words.vocabulary import get_vocabulary
from ir_engine.mining.words.word2vec import write_word2vec
from ir_engine.search.query.variants import respell_text
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, I32, I64, U64, Array
from ir_engine.util.validation import validate_choice, validate_integer
from ir_engine.vectors.kmeans import normalize_rows

_HYPERPLANE_BITS, _FLY_CELLS = 1024, 2048
_HASH_FUNCTIONS: dict[str, Callable[[F32], U64]] = {
    "lsh": partial(hyperplane_hash, bits=_HYPERPLANE_BITS),
    "fly": partial(fly_hash, cells=_FLY_CELLS),
}
_MIN_SIMILARITY = 0.02  # Words that share no context can score about this much through rounding errors.
_MIN_NORM = 1e-6


@dataclass(frozen=True)
class Neighbour:
    """A word or phrase near the requested one.

    Attributes:
        text: Its most frequent surface form.
        similarity: The cosine, or the hash's similarity if a hash was requested.
        count: Its occurrences in titles and texts, in any inflection.
    """

    text: str
    similarity: float
    count: int


@dataclass(frozen=True)
class ContextWord:
    """A context word of a random indexing dimension.

    Attributes:
        text: Its most frequent surface form.
        weight: Its number of occurrences, or its distance-weighted count around the traced word.
    """

    text: str
    weight: int


class WordSpace:
    """Word vectors. Methods accept any inflection, and raise NotFoundError for a word that has no vector.

    Attributes:
        words: The words and phrases, most frequent first.
        vectors: A read-only float32 unit vector for each of `words`.
        counts: The number of occurrences of each of `words`.
    """

    _NO_VECTOR_CAUSE = "has no distinctive context words, and so no vector. Add documents that use it."

    def __init__(self, reader: IndexReader, entries: I64, vectors: F32) -> None:
        """`vectors` has a row for each of the vocabulary's `entries`. It is normalized in place, without zero rows."""
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        is_nonzero = norms > _MIN_NORM
        if is_nonzero.sum() < 2:
            raise UsageError("This index has too little text to learn word vectors. Add more documents.")
        self._reader, self._vocabulary = reader, get_vocabulary(reader)
        self.vectors: F32 = vectors if is_nonzero.all() else vectors[is_nonzero]
        self.vectors /= norms[is_nonzero, None]
        self.vectors.flags.writeable = False
        self.words = [self._vocabulary.surface_forms[entry] for entry in entries[is_nonzero].tolist()]
        self.counts: I64 = self._vocabulary.counts[entries[is_nonzero]]
        self._unreadable_rows = np.flatnonzero(~self._vocabulary.is_readable[entries[is_nonzero]])
        self._entry_rows = np.full(len(self._vocabulary.hashes), -1, np.int32)
        self._entry_rows[entries[is_nonzero]] = np.arange(len(self.words))
        self._codes: dict[str, U64] = {}

    def __len__(self) -> int:
        return len(self.words)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} words in {self.dimensions} dimensions>"

    def __contains__(self, word: str) -> bool:
        try:
            self._find_rows(word)
        except NotFoundError:
            return False
        return True

    @property
    def dimensions(self) -> int:
        """The length of a vector."""
        return int(self.vectors.shape[1])

    def vector(self, word: str) -> F32:
        """Return the unit vector of a word or an indexed phrase, or the normalized mean for other word sequences."""
        return normalize_rows(self.vectors[self._find_rows(word)].sum(axis=0))

    def similarity(self, first: str, second: str) -> float:
        """Return the cosine of two words or phrases."""
        return float(np.clip(self.vector(first) @ self.vector(second), -1, 1))

    def nearest(self, word: str, k: int = 10, hash: str | None = None) -> list[Neighbour]:
        """Return up to `k` neighbours, nearest first: by cosine, or by Hamming distance if `hash` is "lsh" or "fly"."""
        query_rows, query = self._find_rows(word), self.vector(word)
        excluded_rows = np.append(query_rows, self._unreadable_rows)
        candidate_count = min(validate_integer("k", k, 1) + len(excluded_rows), len(self))
        if hash is None:
            cosines = self.vectors @ query
            rows = np.argsort(-cosines, kind="stable")[:candidate_count]
            similarities = cosines[rows]
        else:
            hash = validate_choice("hash", hash, _HASH_FUNCTIONS)
            rows, similarities = self._search_codes(hash, query, candidate_count)
        selected = np.flatnonzero((similarities > _MIN_SIMILARITY) & ~np.isin(rows, excluded_rows))[:k]
        return [
            Neighbour(self.words[row], min(similarity, 1.0), int(self.counts[row]))
            for row, similarity in zip(rows[selected].tolist(), similarities[selected].tolist(), strict=True)
        ]

    def trace(self, dimension: int, word: str | None = None, k: int = 10) -> list[ContextWord]:
        """Return the top `k` context words of `dimension`. Raises UsageError unless this is a random space."""
        raise UsageError("Each dimension of this space combines all context words. Trace one of the random space.")

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the space in word2vec's text format, with `_` for the spaces of a phrase."""
        write_word2vec(path, self.words, self.vectors)

    def _search_codes(self, hash_name: str, query: F32, k: int) -> tuple[I64, Array]:
        """Return the nearest rows, with the estimated cosine ("lsh") or the ratio of shared active cells ("fly")."""
        if hash_name not in self._codes:
            self._codes[hash_name] = _HASH_FUNCTIONS[hash_name](self.vectors)
        code = _HASH_FUNCTIONS[hash_name](query)
        hits = hamming_search(self._codes[hash_name], code, k)
        if hash_name == "lsh":
            return hits.rows[0], np.cos(np.pi / _HYPERPLANE_BITS * hits.distances[0])
        return hits.rows[0], 1 - hits.distances[0] / max(2 * int(np.bitwise_count(code).sum()), 1)

    def _find_rows(self, text: str) -> I32:
        entries = self._vocabulary.find_entries(respell_text(self._reader, text))
        rows = self._entry_rows[entries]
        if rows.min() < 0:
            raise NotFoundError(f"{self._vocabulary.surface_forms[entries[rows.argmin()]]!r} {self._NO_VECTOR_CAUSE}")
        return rows
