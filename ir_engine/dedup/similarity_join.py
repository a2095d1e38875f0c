"""An exact set-similarity join with prefix filtering.

Each set lists its features from the rarest. Two sets that reach the threshold must share a feature within a short
*prefix* of both, so only prefixes enter the inverted index and probe it. A template that thousands of documents
share is therefore never looked up, unless it alone makes them copies.

The prefix has two parts. A match with a larger set first overlaps in the *head*; a match with a smaller set may
first overlap in the *tail*. One of any two sets is the smaller, so a tail is never probed against a tail.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ir_engine.dedup.settings import METHODS, Settings
from ir_engine.dedup.shingles import Features
from ir_engine.jit.decorators import inline_function, kernel
from ir_engine.store.postings import seek_doc_id
from ir_engine.store.term_dictionary import build_hash_directory, find_hash
from ir_engine.util.arrays import F64, I32, I64, U8, U32, U64, compute_offsets

_JACCARD, _COSINE = METHODS.index("minhash"), METHODS.index("simhash")
# The flags of a document's role: it probes the index; it enters the index; it enters only if it found no match.
PROBES, INDEXED, INDEXED_IF_UNMATCHED = 1, 2, 4
_MAX_POSTINGS_AFTER_MATCH = 256  # After a first match, the search for a closer one reads this many more postings.
_PAIR_BUFFER_SIZE = 1 << 16
_ROUNDING_TOLERANCE = 1e-9  # Keeps floating-point error from shortening a prefix.


class FeatureSets(NamedTuple):
    """One set for each document. A feature that occurs in one set alone counts in `sizes`, but is not listed."""

    sizes: I64
    offsets: I64  # Into `feature_ids`.
    feature_ids: I32  # Numbered by ascending document frequency, and ascending within each set.


class Matches(NamedTuple):
    """Parallel arrays of pairs."""

    documents: I64
    parents: I64  # The document that each matched, which is earlier in the join order.
    similarities: F64


class _JoinParameters(NamedTuple):
    measure: int  # An index into METHODS.
    threshold: float
    min_smaller_overlap: float  # The minimum overlap of a match, as a ratio of the smaller set's size.
    min_larger_overlap: float  # The same, of the larger set's size.
    all_pairs: bool


class _PrefixIndex(NamedTuple):
    """An inverted index. Each feature's range of `postings` fills with heads from its start and tails from its end."""

    offsets: I64
    cursors: I64  # For each feature, the end of its heads and the start of its tails.
    postings: I32  # Ranks in the join order.
    last_probes: I64  # For each rank, the last rank that was compared with it.


def build_feature_sets(read_chunks: Callable[[], Iterable[Features]], capacity: int) -> FeatureSets:
    """Build sets from at most `capacity` features. `read_chunks` runs twice, so the chunks need not fit in memory."""
    hashes, doc_freqs = _count_shared_features(read_chunks(), capacity)
    ids = np.empty(len(hashes), np.int32)
    # numpy sorts 16-bit keys by radix sort. The order of the most frequent features matters little.
    ids[np.argsort(np.minimum(doc_freqs, 0xFFFF).astype(np.uint16), kind="stable")] = np.arange(len(hashes))
    directory = build_hash_directory(hashes)
    chunks = []
    for features, sizes in read_chunks():
        entries, shared_counts = np.empty(len(features), np.int64), np.empty(len(sizes), np.int64)
        entries = entries[: _look_up_features(features, sizes, hashes, directory, ids, entries, shared_counts)]
        entries.sort()
        chunks.append((sizes, shared_counts, entries.astype(np.int32)))
    all_sizes, all_shared_counts, feature_ids = map(np.concatenate, zip(*chunks, strict=True))
    return FeatureSets(all_sizes, compute_offsets(all_shared_counts), feature_ids)


def _count_shared_features(chunks: Iterable[Features], capacity: int) -> tuple[U64, I64]:
    """Return the ascending features that occur in two or more documents, and their document frequencies."""
    hashes, size = np.empty(capacity, np.uint64), 0
    for features, _ in chunks:
        hashes[size : size + len(features)] = features
        size += len(features)
    hashes[:size].sort()
    doc_freqs = np.empty(size // 2, np.int64)
    count = _compact_repeated_values(hashes[:size], doc_freqs)
    return hashes[:count].copy(), doc_freqs[:count]


@kernel
def _compact_repeated_values(sorted_values: U64, frequencies: I64) -> int:
    """Move each value that repeats to the front, once, and return their number."""
    start = count = 0
    for end in range(1, len(sorted_values) + 1):
        if end == len(sorted_values) or sorted_values[end] != sorted_values[start]:
            if end - start > 1:
                sorted_values[count], frequencies[count] = sorted_values[start], end - start
                count += 1
            start = end
    return count


@kernel
def _look_up_features(
    features: U64, sizes: I64, hashes: U64, directory: U32, ids: I32, entries: I64, shared_counts: I64
) -> int:
    """Write `document << 32 | id` for each feature in `hashes`, so that one sort orders every set. Return the total."""
    start = count = 0
    for document in range(len(sizes)):
        first = count
        for index in range(start, start + sizes[document]):
            hash_index = find_hash(hashes, directory, len(directory) - 1, features[index])
            if hash_index >= 0:
                entries[count] = document << 32 | ids[hash_index]
                count += 1
        shared_counts[document] = count - first
        start += sizes[document]
    return count


def join_sets(sets: FeatureSets, order: I64, roles: U8, settings: Settings, all_pairs: bool) -> Iterator[Matches]:
    """Match each document, in `order`, with the closest one indexed before it. This yields one chunk.

    With `all_pairs`, match it with every one that reaches the threshold, and yield chunks of bounded size.
    """
    threshold = settings.threshold
    smaller, larger = {
        "minhash": (2 * threshold / (1 + threshold), threshold),
        "simhash": (threshold, threshold**2),
        "containment": (threshold, 0.0),
    }[settings.method]
    overlaps = smaller - _ROUNDING_TOLERANCE, larger - _ROUNDING_TOLERANCE
    parameters = _JoinParameters(METHODS.index(settings.method), threshold, *overlaps, all_pairs)
    offsets = compute_offsets(np.bincount(sets.feature_ids))
    cursors = np.stack([offsets[:-1], offsets[1:]], axis=1)
    index = _PrefixIndex(offsets, cursors, np.empty(len(sets.feature_ids), np.int32), np.full(len(order), -1))
    rank, capacity = 0, len(order) + (_PAIR_BUFFER_SIZE if all_pairs else len(order))
    while rank < len(order):
        output = Matches(np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity))
        rank, count = _join_from_rank(rank, sets, order, roles, parameters, index, output)
        yield Matches._make(column[:count] for column in output)


@kernel
def _join_from_rank(
    rank: int,
    sets: FeatureSets,
    order: I64,
    roles: U8,
    parameters: _JoinParameters,
    index: _PrefixIndex,
    output: Matches,
) -> tuple[int, int]:
    """Probe and index documents while `output` can take all matches of one. Return the next rank and the count."""
    count = 0
    while rank < len(order) and count + len(order) <= len(output.similarities):
        role, previous_count = roles[order[rank]], count
        if role & PROBES:
            count = _probe_index(rank, sets, order, parameters, index, output, count)
        if role & INDEXED or (role & INDEXED_IF_UNMATCHED and count == previous_count):
            _index_prefix(rank, order[rank], sets, parameters, index)
        rank += 1
    return rank, count


@inline_function
def _locate_prefix(document: int, sets: FeatureSets, parameters: _JoinParameters) -> tuple[int, int, int]:
    """Return the start of the document's prefix in `feature_ids`, the end of its head, and the end of its tail."""
    size, end = sets.sizes[document], sets.offsets[document + 1]
    return (
        sets.offsets[document],
        end + 1 - max(1, math.ceil(parameters.min_smaller_overlap * size)),
        end + 1 - max(1, math.ceil(parameters.min_larger_overlap * size)),
    )


@inline_function
def _index_prefix(
    rank: int, document: int, sets: FeatureSets, parameters: _JoinParameters, index: _PrefixIndex
) -> None:
    start, head_end, tail_end = _locate_prefix(document, sets, parameters)
    for offset in range(start, tail_end):
        feature = sets.feature_ids[offset]
        if offset < head_end:
            index.postings[index.cursors[feature, 0]] = rank
            index.cursors[feature, 0] += 1
        else:
            index.cursors[feature, 1] -= 1
            index.postings[index.cursors[feature, 1]] = rank


@inline_function
def _probe_index(
    rank: int,
    sets: FeatureSets,
    order: I64,
    parameters: _JoinParameters,
    index: _PrefixIndex,
    output: Matches,
    count: int,
) -> int:
    """Write the matches of the document at `rank` to `output`, from `count` on. Return the new count."""
    document, best_similarity, remaining_postings = order[rank], 0.0, _MAX_POSTINGS_AFTER_MATCH
    start, head_end, tail_end = _locate_prefix(document, sets, parameters)
    for offset in range(start, tail_end):
        feature = sets.feature_ids[offset]
        first, last = index.offsets[feature], index.offsets[feature + 1] - 1
        head_count = index.cursors[feature, 0] - first
        tail_count = last + 1 - index.cursors[feature, 1] if offset < head_end else 0
        for step in range(head_count + tail_count):
            if remaining_postings == 0:
                break
            remaining_postings -= best_similarity > 0
            candidate_rank = index.postings[first + step if step < head_count else last - (step - head_count)]
            if index.last_probes[candidate_rank] == rank:
                continue
            index.last_probes[candidate_rank] = rank
            candidate = order[candidate_rank]
            similarity = _verify_pair(document, offset, candidate, sets, parameters)
            if similarity >= parameters.threshold and similarity > best_similarity:
                output.documents[count], output.parents[count] = document, candidate
                output.similarities[count] = similarity
                if parameters.all_pairs:
                    count += 1
                else:
                    best_similarity = similarity
    return count + (best_similarity > 0)


@inline_function
def _verify_pair(document: int, start: int, candidate: int, sets: FeatureSets, parameters: _JoinParameters) -> float:
    """Return the similarity of two sets, or 0 as soon as it cannot reach the threshold.

    Their overlap is counted from `start`, the first shared feature of `document`, by galloping intersection.
    """
    ids, size, candidate_size = sets.feature_ids, sets.sizes[document], sets.sizes[candidate]
    short, short_end = start, sets.offsets[document + 1]
    long, long_end = sets.offsets[candidate], sets.offsets[candidate + 1]
    if short_end - short > long_end - long:
        short, short_end, long, long_end = long, long_end, short, short_end
    overlap = 0
    while short < short_end and long < long_end:
        if ids[long] != ids[short]:
            max_overlap = overlap + min(short_end - short, long_end - long)
            if compute_set_similarity(parameters.measure, max_overlap, size, candidate_size) < parameters.threshold:
                return 0.0
            if ids[long] < ids[short]:
                long = seek_doc_id(ids, long, long_end, ids[short])
        if long < long_end and ids[long] == ids[short]:
            overlap += 1
            long += 1
        short += 1
    return compute_set_similarity(parameters.measure, overlap, size, candidate_size)


@inline_function
def compute_set_similarity(measure: int, overlap: int, first_size: int, second_size: int) -> float:
    """Return the Jaccard similarity, the cosine or the containment. `measure` is an index into METHODS."""
    if measure == _JACCARD:
        return overlap / (first_size + second_size - overlap)
    return overlap / (math.sqrt(first_size * second_size) if measure == _COSINE else min(first_size, second_size))
