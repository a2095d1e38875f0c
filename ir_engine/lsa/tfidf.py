"""Rows of the TF-IDF document-term matrix, whose columns are stems and phrases."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir_engine.analysis.token_stream import TermTable, TokenStream, combine_hashes
from ir_engine.jit.decorators import inline_function, kernel, vector_kernel
from ir_engine.jit.intrinsics import to_int64
from ir_engine.store.term_dictionary import build_hash_directory, find_hash
from ir_engine.util.arrays import F32, I32, I64, U8, U32, U64, as_read_only

CsrArray = Any  # scipy.sparse.csr_array, which is untyped and slow to import.

# The phrase filter has a byte for each value of a hash's top bits, and rejects most word pairs without a lookup.
_PHRASE_FILTER_BITS = 18


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix without a column count. Row r has the entries from `starts[r]` to `starts[r + 1]`."""

    starts: I64
    columns: I32
    weights: F32

    @classmethod
    def from_csr(cls, matrix: CsrArray) -> SparseRows:
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def load(self) -> SparseRows:
        """Implement `svd.RowBlock` for rows that are in memory."""
        return self

    def get_read_only_arrays(self) -> tuple[I64, I32, F32]:
        return as_read_only(self.starts), as_read_only(self.columns), as_read_only(self.weights)

    def multiply(self, dense: F32) -> F32:
        product = np.zeros((len(self), dense.shape[1]), np.float32)
        _multiply_sparse_dense(*self.get_read_only_arrays(), as_read_only(dense), product)
        return product

    def to_csr(self, column_count: int) -> CsrArray:
        from scipy.sparse import csr_array

        return csr_array((self.weights, self.columns, self.starts), shape=(len(self), column_count))


@vector_kernel
def _multiply_sparse_dense(starts: I64, columns: I32, weights: F32, dense: F32, product: F32) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            column, weight = np.uint32(columns[entry]), weights[entry]
            for axis in range(dense.shape[1]):
                product[row, axis] += weight * dense[column, axis]


@inline_function
def _count_occurrence(column: int, term_freqs: I32, columns: I32, entry_count: int) -> int:
    """Return the new entry count. `column` is always written and kept only if it is new, which avoids a branch."""
    columns[np.uint64(entry_count)] = column
    term_freqs[np.uint64(column)] += 1
    return entry_count + int(term_freqs[np.uint64(column)] == 1)


@kernel
def _fill_tfidf_rows(
    stream: tuple[U32, I64, I32, U64],
    dictionary: tuple[U64, U32, U8, F32],
    word_cache: U64,
    term_freqs: I32,
    output: tuple[I64, I32, F32],
) -> None:
    """Write a row for each document of `stream` to `output`.

    `word_cache` starts as zeros, and gets a word's term hash and its column plus 2 at the word's first occurrence.
    `term_freqs` is scratch space with a zero for each column, and is restored to zeros.
    """
    codes, offsets, word_term_ids, term_hashes = stream
    column_hashes, directory, phrase_filter, idf = dictionary
    starts, columns, weights = output
    entry_count = starts[0] = 0
    for row in range(len(offsets) - 1):
        previous_hash = pair_hash = np.uint64(0)
        for position in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            word_id = codes[position] >> np.uint32(1)
            if not word_cache[word_id, 1]:
                word_cache[word_id, 0] = term_hashes[word_term_ids[word_id]]
                word_cache[word_id, 1] = (
                    find_hash(column_hashes, directory, len(directory) - 1, word_cache[word_id, 0]) + 2
                )
            if word_cache[word_id, 1] > 1:
                entry_count = _count_occurrence(to_int64(word_cache[word_id, 1]) - 2, term_freqs, columns, entry_count)
            is_adjacent = np.uint64(1 - (codes[position] & 1))  # 0 after a break, which no phrase spans.
            term_hash = word_cache[word_id, 0]
            triple_hash = combine_hashes(pair_hash * is_adjacent, term_hash)
            pair_hash = combine_hashes(previous_hash * is_adjacent, term_hash)
            for phrase_hash in (pair_hash, triple_hash):
                if phrase_filter[phrase_hash >> np.uint64(64 - _PHRASE_FILTER_BITS)]:
                    column = find_hash(column_hashes, directory, len(directory) - 1, phrase_hash)
                    if column >= 0:
                        entry_count = _count_occurrence(column, term_freqs, columns, entry_count)
            previous_hash = term_hash
        squared_norm = 0.0
        for entry in range(starts[row], entry_count):
            term_freq = term_freqs[columns[entry]]
            weights[entry] = (np.log(2.0) if term_freq == 1 else np.log(1.0 + term_freq)) * idf[columns[entry]]
            squared_norm += weights[entry] ** 2
            term_freqs[columns[entry]] = 0
        for entry in range(starts[row], entry_count):
            weights[entry] *= np.float32(1 / np.sqrt(squared_norm))
        starts[row + 1] = entry_count


class TfidfVectorizer:
    """Converts text to L2-normalized rows of log(1 + tf) x idf.

    Attributes:
        term_hashes: The hash of each column's stem or phrase, in ascending order.
        idf: The inverse document frequency of each column.
        phrase_hashes: The hashes of the phrases.
        hash_directory: The lookup table over `term_hashes` that `find_hash` takes.
    """

    def __init__(self, term_hashes: U64, idf: F32, phrase_hashes: U64) -> None:
        self.term_hashes, self.idf, self.phrase_hashes = as_read_only(term_hashes), as_read_only(idf), phrase_hashes
        self.hash_directory = build_hash_directory(term_hashes)
        self._phrase_filter = np.zeros(1 << _PHRASE_FILTER_BITS, np.uint8)
        self._phrase_filter[phrase_hashes >> np.uint64(64 - _PHRASE_FILTER_BITS)] = 1
        self._thread_state = threading.local()

    def __reduce__(self) -> tuple[object, ...]:
        return TfidfVectorizer, (self.term_hashes, self.idf, self.phrase_hashes)

    def vectorize_stream(self, tokens: TokenStream, terms: TermTable) -> SparseRows:
        """Return a row for each document of a stream without markers."""
        return self._compute_rows(tokens.codes, tokens.offsets, terms.word_term_ids, terms.hashes)

    def vectorize_hashes(self, token_hashes: U64) -> SparseRows:
        """Return the row of one text, given the term hash of each of its tokens."""
        word_ids = np.arange(len(token_hashes), dtype=np.int32)
        return self._compute_rows(2 * word_ids.view(np.uint32), np.array([0, len(word_ids)]), word_ids, token_hashes)

    def _compute_rows(self, codes: U32, offsets: I64, word_term_ids: I32, term_hashes: U64) -> SparseRows:
        if not hasattr(self._thread_state, "term_freqs"):
            self._thread_state.term_freqs = np.zeros(len(self.term_hashes), np.int32)
        starts = np.empty(len(offsets), np.int64)
        # A token adds at most three entries: its term, a pair and a triple.
        columns, weights = np.empty(3 * len(codes) + 1, np.int32), np.empty(3 * len(codes), np.float32)
        _fill_tfidf_rows(
            (codes, offsets, as_read_only(word_term_ids), as_read_only(term_hashes)),
            (self.term_hashes, self.hash_directory, self._phrase_filter, self.idf),
            np.zeros((len(word_term_ids), 2), np.uint64),
            self._thread_state.term_freqs,
            (starts, columns, weights),
        )
        return SparseRows(starts, columns[: starts[-1]], weights[: starts[-1]])


def find_columns(vectorizer: TfidfVectorizer, term_hashes: U64) -> I64:
    """Return each term's column of the matrix, or -1."""
    columns = vectorizer.term_hashes.searchsorted(term_hashes).clip(max=len(vectorizer.term_hashes) - 1)
    return np.where(vectorizer.term_hashes[columns] == term_hashes, columns, -1)
