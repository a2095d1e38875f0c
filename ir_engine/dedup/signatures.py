"""Sketching: each document is reduced to a MinHash or SimHash signature and a few hashes."""

import re
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.tokenizer import tokenize_documents
from ir_engine.dedup.conflicts import hash_content_keys, parse_contents
from ir_engine.dedup.exact import hash_texts
from ir_engine.dedup.field_conflicts import is_ignored_field
from ir_engine.dedup.hash_stream import HashStream, hash_document_words
from ir_engine.dedup.keys import extract_keys, get_key_name, hash_keys, list_field_names
from ir_engine.dedup.partitions import Partition, SegmentPartition, concatenate_lists, spill_batches
from ir_engine.dedup.settings import SHORT_TEXT_WORDS, Settings
from ir_engine.dedup.shingles import extract_features
from ir_engine.document.batches import ReadTask, Skipped, decode_record
from ir_engine.document.field_mapping import FieldMapping
from ir_engine.document.splitting import SplitRecords, split_records
from ir_engine.hashing import hyperplane_hash, minhash
from ir_engine.util.arrays import I64, U8, U64, compute_offsets

SIMHASH_BITS = 512
_SIGNS = re.compile(r"[$+<=>€£¥\u2190-\u2bff\U0001f000-\U0001faff]|!=")


class Fingerprints(NamedTuple):
    """The values that stay in memory for every document, with one row for each."""

    word_counts: I64
    text_hashes: U64  # Of the sequence of words.
    blocking_keys: U64  # Only documents with equal values can match by text. It is 0 except for short texts.
    key_hashes: U64  # One column for each of `Settings.key_fields`.


class Sketch(NamedTuple):
    """The result of reading one partition, apart from its signatures, which go to a file."""

    partition: Partition
    fingerprints: Fingerprints
    mappings: list[FieldMapping]
    field_names: list[str]
    progress: int  # Bytes of a source, or documents of an index.
    skipped: list[Skipped]
    file_keys: frozenset[str] = frozenset()  # The source files that have documents in the partition.


def sketch_batch(directory: Path, settings: Settings, analyzer: Analyzer, task: ReadTask) -> tuple[Sketch, U8]:
    """Run `task` and spill its documents to `directory`. Return their sketch and their signatures."""
    result = task.read()
    splits = [split_records(batch.records, batch.provenance.columns) for batch in result.batches]
    titles = concatenate_lists(split.titles for split in splits)
    texts = concatenate_lists(split.texts for split in splits)
    words, terms = hash_document_words(titles, texts), np.empty(0, np.uint64)
    if settings.uses_terms:
        tokens = tokenize_documents(titles, texts, split_compounds=False)
        terms = minhash.get_token_hashes(tokens.codes, analyzer.hash_words(tokens.vocabulary.words))
    fingerprints, start = _create_fingerprints(words, settings), 0
    for batch, split in zip(result.batches, splits, strict=True):
        end = start + len(batch.records)
        for row in np.flatnonzero(fingerprints.word_counts[start:end] < SHORT_TEXT_WORDS).tolist():
            fingerprints.blocking_keys[start + row] = _compute_blocking_key(split, row, settings)
        if keys := extract_keys(batch.records, split, settings):
            fingerprints.key_hashes[start:end] = hash_keys(keys, end - start, settings)
        start = end
    sketch = Sketch(
        partition=spill_batches(directory, result.batches, words, terms),
        fingerprints=fingerprints,
        mappings=list(dict.fromkeys(mapping for split in splits for mapping in split.mappings)),
        field_names=list(dict.fromkeys(name for split in splits for name in split.fields)),
        progress=task.size,
        skipped=result.skipped,
        file_keys=frozenset(batch.provenance.file for batch in result.batches if batch.rows),
    )
    return sketch, _compute_signatures(HashStream(terms, words.offsets) if settings.uses_terms else words, settings)


def sketch_segment(settings: Settings, partition: SegmentPartition) -> tuple[Sketch, U8]:
    """Return the sketch and the signatures of documents that an index has already tokenized."""
    segment, words = partition.segment, partition.read_hashes()
    fingerprints = fingerprint_segment(partition, words, settings)
    mappings = msgspec.convert(segment.container.meta["layouts"], list[FieldMapping])
    available_keys = set(map(get_key_name, [*list_field_names(mappings), *segment.fields]))
    if not available_keys.isdisjoint(map(get_key_name, settings.key_fields)):
        fingerprints.key_hashes[:] = hash_content_keys(parse_contents(partition.read_records(), settings), settings)
    sketch = Sketch(partition, fingerprints, mappings, segment.fields, len(partition.local_doc_ids), [])
    if settings.uses_lsh and not settings.uses_terms and segment.signatures is not None:
        return sketch, segment.signatures[partition.local_doc_ids]
    stream = partition.read_hashes(uses_terms=True) if settings.uses_terms and settings.uses_lsh else words
    return sketch, _compute_signatures(stream, settings)


def fingerprint_segment(partition: SegmentPartition, words: HashStream, settings: Settings) -> Fingerprints:
    """Return the fingerprints of the partition's documents, with zeros as `key_hashes`."""
    fingerprints = _create_fingerprints(words, settings)
    short = np.flatnonzero(fingerprints.word_counts < SHORT_TEXT_WORDS)
    fingerprints.blocking_keys[short] = [
        _compute_blocking_key(split_records([decode_record(record)], provenance.columns), 0, settings)
        for record, provenance in partition.read_records(short)
    ]
    return fingerprints


def concatenate_fingerprints(sketches: list[Sketch], settings: Settings) -> Fingerprints:
    """Return the fingerprints of the whole corpus, by position. An empty index has no sketches."""
    parts = [sketch.fingerprints for sketch in sketches] or [
        _create_fingerprints(hash_document_words([], []), settings)
    ]
    return Fingerprints._make(map(np.concatenate, zip(*parts, strict=True)))


def _create_fingerprints(words: HashStream, settings: Settings) -> Fingerprints:
    """Return fingerprints whose `blocking_keys` and `key_hashes` are zeros, for the caller to fill."""
    count = len(words.offsets) - 1
    key_hashes = np.zeros((count, len(settings.key_fields)), np.uint64)
    return Fingerprints(np.diff(words.offsets), hash_texts(words), np.zeros(count, np.uint64), key_hashes)


def _compute_blocking_key(split: SplitRecords, row: int, settings: Settings) -> int:
    """Hash a record's signs and emoji, and its fields other than id, title and text. Return 0 if it has none."""
    signs = _SIGNS.findall(split.titles[row] + split.texts[row])
    fields = {
        name: values[row]
        for name, values in split.fields.items()
        if values[row] not in (None, "", []) and not is_ignored_field(name, settings.ignore_fields)
    }
    return xxh3_64_intdigest(msgspec.json.encode([signs, fields], order="sorted")) if fields or signs else 0


def _compute_signatures(stream: HashStream, settings: Settings) -> U8:
    """Return MinHash signatures of words, SimHash (random hyperplane) signatures of terms, or none without LSH."""
    if not settings.uses_lsh:
        return np.empty(0, np.uint8)
    if not settings.uses_terms:
        return minhash.compute_signatures_from_hashes(*stream)
    from scipy import sparse

    features, sizes = extract_features(stream, uses_terms=True)
    if not len(features):
        return np.zeros((len(sizes), SIMHASH_BITS // 8), np.uint8)
    distinct_features, columns = np.unique(features, return_inverse=True)
    vectors = sparse.csr_array((np.ones(len(columns), np.float32), columns, compute_offsets(sizes)))
    return hyperplane_hash(vectors, SIMHASH_BITS, keys=distinct_features).view(np.uint8)
