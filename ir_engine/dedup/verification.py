"""Verification: the similarity join runs on whole blocks of candidates, and gives each copy its parent."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ir_engine.dedup.partitions import MAX_TASK_WORDS, Corpus, compute_task_words, split_into_tasks
from ir_engine.dedup.settings import Settings
from ir_engine.dedup.shingles import Features, extract_features
from ir_engine.dedup.similarity_join import (
    INDEXED,
    INDEXED_IF_UNMATCHED,
    PROBES,
    FeatureSets,
    Matches,
    build_feature_sets,
    join_sets,
)
from ir_engine.util.arrays import F64, I64, U64, compute_offsets
from ir_engine.util.executor import Executor
from ir_engine.util.progress import track_step


class Candidates(NamedTuple):
    positions: I64  # Ascending.
    blocking_keys: U64  # Documents with equal values form a block. Only pairs within a block can match.
    word_counts: I64


class Verifier(NamedTuple):
    """The join of one task. It reads no partition, so a report can run it again to list all pairs."""

    positions: I64
    sets: FeatureSets
    order: I64
    settings: Settings
    against_start: int | None

    def find_matches(self, all_pairs: bool) -> Iterator[Matches]:
        """Yield the positions of each copy and of its closest kept document, or of `all_pairs`."""
        if self.against_start is None:
            roles = np.full(len(self.order), PROBES | (INDEXED if all_pairs else INDEXED_IF_UNMATCHED))
        else:
            roles = np.where(self.positions < self.against_start, PROBES, INDEXED)
        for matches in join_sets(self.sets, self.order, roles.astype(np.uint8), self.settings, all_pairs):
            yield Matches(self.positions[matches.documents], self.positions[matches.parents], matches.similarities)


class TextMatches(NamedTuple):
    parents: I64  # For each position, the document that it matched, or itself.
    similarities: F64  # To the parent.
    verifiers: list[Verifier]  # Those that found a match.


def verify_candidates(corpus: Corpus, settings: Settings, candidates: Candidates, executor: Executor) -> TextMatches:
    tasks = _split_candidates(candidates, corpus.against_start, executor.worker_count)
    result = TextMatches(np.arange(corpus.offsets[-1]), np.ones(corpus.offsets[-1]), [])
    with track_step("Verifying", len(tasks)) as advance:
        for verifier, matches in executor.map(partial(_run_task, corpus, settings), tasks):
            result.parents[matches.documents] = matches.parents
            result.similarities[matches.documents] = matches.similarities
            if len(matches.documents):
                result.verifiers.append(verifier)
            advance(1)
    return result


def _split_candidates(candidates: Candidates, against_start: int | None, worker_count: int) -> list[Candidates]:
    """Return tasks of whole blocks, without the blocks in which nothing can match."""
    _, blocks, block_sizes = np.unique(candidates.blocking_keys, return_inverse=True, return_counts=True)
    can_match = block_sizes > 1
    if against_start is not None:
        source_counts = np.bincount(blocks[candidates.positions < against_start], minlength=len(block_sizes))
        can_match = (source_counts > 0) & (source_counts < block_sizes)
    block_words = np.bincount(blocks, candidates.word_counts, len(block_sizes)).astype(np.int64)
    word_offsets, selected = compute_offsets(block_words * can_match), np.flatnonzero(can_match[blocks])
    task_ids = word_offsets[blocks[selected]] // compute_task_words(word_offsets[-1], worker_count)
    return [Candidates._make(column[rows] for column in candidates) for rows in split_into_tasks(selected, task_ids)]


def _run_task(corpus: Corpus, settings: Settings, candidates: Candidates) -> tuple[Verifier, Matches]:
    def read_chunks() -> Iterator[Features]:
        for partition, indexes, rows in corpus.group_by_partition(candidates.positions):
            stream = partition.open().read_hashes(indexes, settings.uses_terms)
            yield extract_features(stream, settings.uses_terms, candidates.blocking_keys[rows])

    total_words = int(candidates.word_counts.sum())
    cached_chunks = list(read_chunks()) if total_words <= 2 * MAX_TASK_WORDS else None
    sets = build_feature_sets(lambda: cached_chunks or read_chunks(), total_words)
    # A document can match only one that precedes it in the join order, so the highest priority is kept.
    if corpus.against_start is not None:
        priorities = (candidates.positions >= corpus.against_start).astype(np.int64)
    elif settings.method == "containment":
        priorities = sets.sizes
    else:
        priorities = candidates.word_counts * (settings.keep == "longest")
    verifier = Verifier(
        candidates.positions, sets, np.argsort(-priorities, kind="stable"), settings, corpus.against_start
    )
    return verifier, next(verifier.find_matches(all_pairs=False))
