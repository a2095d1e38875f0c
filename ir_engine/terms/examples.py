"""The most frequent spelling of each candidate phrase, and a sample of its occurrences."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import read_live_vocabulary
from ir_engine.terms.scan import (
    HashFilter,
    combine_hash_arrays,
    find_hashes,
    get_word_ids,
    group_hashes,
    sample_occurrences,
)
from ir_engine.util.arrays import I64, U64
from ir_engine.util.executor import Executor

SAMPLE_SIZE = 3

_ID_HASH_BITS = 44  # The low bits of a sample's priority, taken from the hash of its document's external id.
_CANDIDATE, _PRIORITY, _DOC_ID, _POSITION = range(4)  # The columns of an array of samples.

SpellingCounts = Counter[tuple[int, tuple[str, ...]]]  # Counts by (phrase id, surface forms).


@dataclass(frozen=True)
class Example:
    """How a candidate is written, and where.

    Attributes:
        words: The surface forms of its most frequent spelling.
        occurrences: Sampled (doc id, position) pairs. A position counts the tokens of the title, then of the text.
    """

    words: tuple[str, ...]
    occurrences: list[tuple[int, int]]


def _rank_within_runs(values: I64) -> I64:
    """For each value, count the equal values that directly precede it."""
    indexes = np.arange(len(values))
    starts_run = np.append(True, values[1:] != values[:-1])
    return indexes - np.maximum.accumulate(indexes * starts_run)


def _select_samples(samples: I64) -> I64:
    """Keep the SAMPLE_SIZE samples of each candidate that have the lowest priority values."""
    order = np.argsort(samples[:, _CANDIDATE] << (_ID_HASH_BITS + SAMPLE_SIZE.bit_length()) | samples[:, _PRIORITY])
    return samples[order[_rank_within_runs(samples[order, _CANDIDATE]) < SAMPLE_SIZE]]


def count_spellings(segment: SegmentReader, phrase_ids: I64, word_ids: I64) -> SpellingCounts:
    """Count each (phrase id, surface forms) pair, given the phrase id and the `get_word_ids` row of each occurrence."""
    if not len(phrase_ids):
        return Counter()
    spelling_hashes = combine_hash_arrays(phrase_ids.astype(np.uint64), *word_ids.T.astype(np.uint64))
    first_indexes, group_ids = group_hashes(spelling_hashes)
    get_form = read_live_vocabulary(segment).get_surface_form
    forms = (tuple(get_form(word_id) for word_id in row if word_id >= 0) for row in word_ids[first_indexes].tolist())
    spellings = zip(phrase_ids[first_indexes].tolist(), forms, strict=True)
    return Counter(dict(zip(spellings, np.bincount(group_ids).tolist(), strict=True)))


def _sample_segment(candidate_hashes: U64, connector_hashes: U64, segment: SegmentReader) -> tuple[SpellingCounts, I64]:
    """Return the segment's counts of each candidate's spellings, and its samples, which have local doc ids."""
    occurrences = sample_occurrences(segment, connector_hashes, HashFilter.from_hashes(candidate_hashes))
    candidate_ids = find_hashes(candidate_hashes, occurrences.hashes)
    # Reversed, since the tagger is more accurate on a text than on its title.
    matches = np.flatnonzero(candidate_ids < len(candidate_hashes))[::-1]
    matches = matches[np.argsort(candidate_ids[matches].astype(np.uint16), kind="stable")]
    candidates = candidate_ids[matches].astype(np.int64)
    spellings = count_spellings(segment, candidates, get_word_ids(occurrences, matches))

    positions, offsets = occurrences.packed_positions[matches] >> 1, occurrences.tokens.offsets
    doc_indexes = offsets.searchsorted(positions, "right") - 1
    local_doc_ids = segment.live_doc_ids[doc_indexes]
    # Prefer one occurrence from each document, and order documents by the hash of their external ids. All candidates
    # then prefer the same documents, so few are read.
    ranks = _rank_within_runs(candidates * len(offsets) + doc_indexes)
    id_hashes = (segment.external_id_hashes[local_doc_ids] >> np.uint64(64 - _ID_HASH_BITS)).astype(np.int64)
    columns = [candidates, ranks << _ID_HASH_BITS | id_hashes, local_doc_ids, positions - offsets[doc_indexes]]
    return spellings, _select_samples(np.stack(columns, axis=1)[ranks < SAMPLE_SIZE])


def find_examples(
    segments: list[SegmentReader], candidate_hashes: U64, connector_hashes: U64, executor: Executor
) -> list[Example]:
    """Return an example with up to SAMPLE_SIZE occurrences for each of fewer than 65,536 `candidate_hashes`."""
    spellings: SpellingCounts = Counter()
    samples = np.empty((0, 4), np.int64)
    results = executor.map(partial(_sample_segment, candidate_hashes, connector_hashes), segments)
    for segment_index, (segment_spellings, segment_samples) in enumerate(results):
        spellings.update(segment_spellings)
        segment_samples[:, _DOC_ID] = make_doc_id(segment_index, segment_samples[:, _DOC_ID])
        samples = _select_samples(np.concatenate([samples, segment_samples]))
    ranked = sorted((candidate, -count, words) for (candidate, words), count in spellings.items())
    examples = [Example(next(group)[2], []) for _, group in groupby(ranked, lambda spelling: spelling[0])]
    for candidate, _, doc_id, position in samples.tolist():
        examples[candidate].occurrences.append((doc_id, position))
    return examples
