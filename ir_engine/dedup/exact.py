"""Exact copies: documents with the same sequence of words, found by hash and confirmed by comparison."""

from functools import partial

import numpy as np

from ir_engine.dedup.hash_stream import HashStream
from ir_engine.dedup.partitions import Corpus, compute_task_words, split_into_tasks
from ir_engine.jit.decorators import kernel
from ir_engine.jit.intrinsics import mix_bits
from ir_engine.util.arrays import I64, U64, Bools, compute_offsets
from ir_engine.util.executor import Executor


def hash_texts(words: HashStream) -> U64:
    """Return an order-dependent hash of each document's words."""
    text_hashes = np.zeros(len(words.offsets) - 1, np.uint64)
    _sum_word_hashes(*words, text_hashes)
    return text_hashes


@kernel
def _sum_word_hashes(word_hashes: U64, offsets: I64, text_hashes: U64) -> None:
    for document in range(len(text_hashes)):
        total = np.uint64(0)
        for index in range(offsets[document], offsets[document + 1]):
            total += mix_bits(word_hashes[np.uint64(index)] + np.uint64(index - offsets[document]))
        text_hashes[document] = total


def find_representatives(corpus: Corpus, hashes: U64, word_counts: I64, executor: Executor) -> I64:
    """Return for each position the first one with the same hash and words. A text without words represents itself."""
    positions = np.flatnonzero(word_counts)
    _, hash_ids = np.unique(hashes[positions], return_inverse=True)
    first_positions = np.full(len(positions), len(hashes))
    np.minimum.at(first_positions, hash_ids, positions)  # Faster than `return_index`, which needs a stable sort.
    pairs = np.stack([positions, first_positions[hash_ids]], axis=1)[positions != first_positions[hash_ids]]
    word_offsets = compute_offsets(word_counts[pairs[:, 0]])
    tasks = split_into_tasks(pairs, word_offsets[:-1] // compute_task_words(word_offsets[-1], executor.worker_count))
    representatives = np.arange(len(hashes))
    for confirmed in executor.map(partial(_select_equal_pairs, corpus), tasks):
        representatives[confirmed[:, 0]] = confirmed[:, 1]
    return representatives


def _select_equal_pairs(corpus: Corpus, pairs: I64) -> I64:
    """Return the `pairs` of positions whose words are equal, which rules out hash collisions."""
    positions, stream_indexes = np.unique(pairs, return_inverse=True)
    streams = [partition.open().read_hashes(indexes) for partition, indexes, _ in corpus.group_by_partition(positions)]
    offsets = compute_offsets(np.concatenate([np.diff(stream.offsets) for stream in streams]))
    is_equal = np.empty(len(pairs), np.bool_)
    _compare_pairs(
        np.concatenate([stream.hashes for stream in streams]), offsets, stream_indexes.reshape(-1, 2), is_equal
    )
    return pairs[is_equal]


@kernel
def _compare_pairs(word_hashes: U64, offsets: I64, pairs: I64, is_equal: Bools) -> None:
    for pair in range(len(pairs)):
        first_start, second_start = offsets[pairs[pair, 0]], offsets[pairs[pair, 1]]
        length = offsets[pairs[pair, 0] + 1] - first_start
        is_same = length == offsets[pairs[pair, 1] + 1] - second_start
        for step in range(length if is_same else 0):
            is_same &= word_hashes[first_start + step] == word_hashes[second_start + step]
        is_equal[pair] = is_same
