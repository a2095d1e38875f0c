"""Collapsing the duplicates in a ranking into their best hit. Variants stay separate hits."""

import numpy as np

from ir_engine.dedup.conflicts import Classifier, Member, hash_content_keys, parse_contents
from ir_engine.dedup.keys import NO_MATCH, match_keys
from ir_engine.dedup.lsh import select_similar_rows
from ir_engine.dedup.partitions import SegmentPartition
from ir_engine.dedup.settings import Settings
from ir_engine.dedup.shingles import extract_features
from ir_engine.dedup.signatures import fingerprint_segment
from ir_engine.dedup.similarity_join import build_feature_sets
from ir_engine.dedup.verification import Verifier
from ir_engine.hashing.minhash import SIGNATURE_LENGTH, compute_signatures_from_hashes
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64
from ir_engine.util.cache import lru_cached_on_owner

_SETTINGS = Settings()
_CACHED_DOC_IDS = 1 << 16


def collapse_duplicates(reader: IndexReader, doc_ids: I64) -> list[tuple[int, list[int]]]:
    """Return the index in `doc_ids` of each hit that stays, with the indexes of its duplicates.

    `doc_ids` is in rank order. Appending to it does not change which of the earlier hits stay.
    """
    signatures = np.empty((len(doc_ids), SIGNATURE_LENGTH), np.uint8)
    for segment, local_doc_ids, ranks in reader.group_by_segment(doc_ids):
        if (stored := segment.signatures) is None:
            words = SegmentPartition(segment, local_doc_ids, reader.analyzer).read_hashes()
            signatures[ranks] = compute_signatures_from_hashes(*words)
        else:
            signatures[ranks] = stored[local_doc_ids]
    hits: dict[int, list[int]] = {rank: [] for rank in range(len(doc_ids))}
    if candidates := select_similar_rows(signatures, _SETTINGS).tolist():
        originals = _find_originals(reader, tuple(doc_ids[candidates].tolist()))
        for rank, original in zip(candidates, originals, strict=True):
            if original != NO_MATCH:
                hits[candidates[original]].append(rank)
                del hits[rank]
    return list(hits.items())


@lru_cached_on_owner(_CACHED_DOC_IDS, len)  # Two copies of a book take long to verify, and match most queries.
def _find_originals(reader: IndexReader, doc_ids: tuple[int, ...]) -> list[int]:
    """Return the index of the earlier document of which each is a duplicate, or NO_MATCH."""
    verdicts = Classifier(_SETTINGS, reader.analyzer).classify_group(_link_hits(reader, np.array(doc_ids)))
    return [verdict.duplicate_of for verdict in verdicts]


def _link_hits(reader: IndexReader, doc_ids: I64) -> list[Member]:
    """Return a member for each of `doc_ids`, whose parents are the better hits that it matches."""
    chunks, records, text_hashes, rank_arrays = [], [], [], []
    for segment, local_doc_ids, segment_ranks in reader.group_by_segment(doc_ids):
        partition = SegmentPartition(segment, local_doc_ids, reader.analyzer)
        words = partition.read_hashes()
        fingerprints = fingerprint_segment(partition, words, _SETTINGS)
        chunks.append(extract_features(words, uses_terms=False, blocking_keys=fingerprints.blocking_keys))
        records += partition.read_records()
        text_hashes += fingerprints.text_hashes.tolist()
        rank_arrays.append(segment_ranks)
    ranks, all_ranks = np.concatenate(rank_arrays), np.arange(len(doc_ids))
    order = np.argsort(ranks)
    sets = build_feature_sets(lambda: chunks, sum(len(features) for features, _ in chunks))
    (matches,) = Verifier(ranks, sets, order, _SETTINGS, against_start=None).find_matches(all_pairs=False)
    text_parents = np.full(len(ranks), NO_MATCH)
    text_parents[matches.documents] = matches.parents
    contents = parse_contents([records[index] for index in order], _SETTINGS)
    # An equal key decides only between hits whose texts match, since the passages of one paper share its DOI.
    key_parents = match_keys(hash_content_keys(contents, _SETTINGS), all_ranks)
    text_roots = np.where(text_parents == NO_MATCH, all_ranks, text_parents)
    key_parents[text_roots[key_parents] != text_roots] = NO_MATCH
    ranked_hashes = [text_hashes[index] for index in order]
    return list(map(Member, contents, ranked_hashes, text_parents.tolist(), key_parents.tolist(), strict=True))
