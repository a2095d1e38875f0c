"""Word vectors from co-occurrence counts, weighted by positive pointwise mutual information (PPMI), reduced by SVD."""

import math
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ir_engine.lsa.svd import compute_truncated_svd
from ir_engine.lsa.tfidf import SparseRows
from ir_engine.mining.words.cooccurrence import CooccurrenceCounter
from ir_engine.mining.words.vocabulary import get_vocabulary
from ir_engine.mining.words.word_space import WordSpace
from ir_engine.store.reader import IndexReader
from ir_engine.util import progress
from ir_engine.util.arrays import F32, I64, Array
from ir_engine.util.executor import Executor, start_executor

# The most frequent words are the contexts, and the SVD is fitted on as many rows. Rarer rows add mostly noise.
_MAX_CONTEXTS = 10_000
_MAX_NONZEROS = 32_000_000
BLOCK_ROWS = 512


def compute_ppmi_weights(counts: Array, expected_counts: Array) -> F32:
    """Return PPMI times the square root of the count, since PMI alone overrates pairs that occur once."""
    weights = np.divide(counts, expected_counts, dtype=np.float32)
    np.log(np.maximum(weights, 1, out=weights), out=weights)
    weights *= np.sqrt(counts, dtype=np.float32)
    return np.asarray(weights)


def build_ppmi_space(reader: IndexReader, dimensions: int) -> WordSpace:
    vocabulary = get_vocabulary(reader)
    targets, contexts = vocabulary.targets, vocabulary.make_lookup(vocabulary.contexts[:_MAX_CONTEXTS])
    counter = CooccurrenceCounter(vocabulary.make_lookup(targets), vocabulary.phrase_hashes)
    counts = csr_array((len(targets), contexts.size), dtype=np.int32)
    with start_executor() as executor:
        with progress.track_step("Counting contexts", len(reader.segments)) as advance:
            for segment_counts in executor.map(partial(counter.count_segment, contexts=contexts), reader.segments):
                counts = _prune_counts(counts + segment_counts, vocabulary.counts[targets])
                advance(1)
        blocks = _compute_weighted_blocks(counts, executor)
        del counts
        fitted_blocks = blocks[: math.ceil(_MAX_CONTEXTS / BLOCK_ROWS)]
        entry_counts = [len(block.columns) for block in fitted_blocks]
        axes, singular_values = compute_truncated_svd(fitted_blocks, entry_counts, contexts.size, dimensions, executor)
        # The rows times the axes are U S. In U √S, the largest singular values dominate less.
        axes /= np.sqrt(singular_values)
        return WordSpace(
            reader, targets, np.vstack([axes[:0], *executor.map(lambda rows: rows.multiply(axes), blocks)])
        )


def _prune_counts(counts: csr_array, target_counts: I64) -> csr_array:
    """While above `_MAX_NONZEROS`, drop the quarter of the entries that are smallest relative to their target."""
    while counts.nnz > _MAX_NONZEROS:
        ratios = np.repeat((1 / target_counts).astype(np.float32), np.diff(counts.indptr))
        np.multiply(ratios, counts.data, out=ratios, dtype=np.float32)
        counts.data[ratios <= np.quantile(ratios[::16], 0.25)] = 0  # A sample suffices for the quantile.
        counts.eliminate_zeros()
    return counts


def _compute_weighted_blocks(counts: csr_array, executor: Executor) -> list[SparseRows]:
    """Return the PPMI-weighted, L2-normalized rows of `counts`."""
    totals = counts.sum(axis=0, dtype=np.int64)
    probabilities = (totals / max(totals.sum(), 1)).astype(np.float32)

    def compute_block(start: int) -> SparseRows:
        block = counts[start : start + BLOCK_ROWS].astype(np.float32)
        expected_counts = np.repeat(block.sum(axis=1), np.diff(block.indptr)) * probabilities[block.indices]
        block.data = compute_ppmi_weights(block.data, expected_counts)
        block.eliminate_zeros()
        block.data /= np.repeat(np.sqrt(block.power(2).sum(axis=1)), np.diff(block.indptr))
        return SparseRows.from_csr(block)

    return list(executor.map(compute_block, range(0, counts.shape[0], BLOCK_ROWS)))
