"""The corpus as a list of partitions that any worker can read: scratch files for a source, segments for an index.

A document's *position* counts through the whole corpus. Its *index* counts within its partition.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.tokenizer import tokenize_documents
from ir_engine.dedup.hash_stream import HashStream, hash_document_words
from ir_engine.document.batches import Provenance, RecordBatch
from ir_engine.hashing.minhash import get_token_hashes
from ir_engine.jit.decorators import kernel
from ir_engine.store.container import ContainerFile, FileRef, encode_json_section, write_container
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I64, U64, Array, Bools, compute_offsets
from ir_engine.util.cache import cached_on_owner

MAX_TASK_WORDS = 1 << 23  # A task exceeds it only if one connected component does.
_ALL = slice(None)

StoredRecord = tuple[bytes, Provenance]  # The record as JSON, and where it came from.
type Partition = SpilledPartition | SegmentPartition


class Metadata(NamedTuple):
    """Parallel columns that identify some documents."""

    external_ids: list[str]
    provenances: list[Provenance]
    rows: I64


class Corpus(NamedTuple):
    partitions: list[Partition]
    offsets: I64  # The first position of each partition, and then the document count.
    against_start: int | None  # The documents of `against` come last, from this position on.

    @property
    def is_against(self) -> Bools:
        """For each position, whether the document belongs to `against`."""
        return np.arange(self.offsets[-1]) >= (self.offsets[-1] if self.against_start is None else self.against_start)

    def group_by_partition(self, positions: I64) -> Iterator[tuple[Partition, I64, slice]]:
        """Yield each partition that has some of the ascending `positions`, their indexes in it, and their slice."""
        bounds = positions.searchsorted(self.offsets).tolist()
        for partition, offset, start, end in zip(self.partitions, self.offsets, bounds, bounds[1:], strict=False):
            if start < end:
                yield partition, positions[start:end] - offset, slice(start, end)


class SpilledPartition(NamedTuple):
    """The documents of one read task, in a container file of the scratch directory."""

    directory: Path
    file: FileRef

    def open(self) -> _SpillReader:
        """Map the file until the reader is released. A task calls this once."""
        return _SpillReader(ContainerFile.open(self.directory, self.file))


def spill_batches(directory: Path, batches: list[RecordBatch], words: HashStream, terms: U64) -> SpilledPartition:
    """Write a partition. It has no checksums, since verifying one would read a whole section for a few documents."""
    records = concatenate_lists(batch.encoded_records for batch in batches)
    external_ids = concatenate_lists(batch.external_ids for batch in batches)
    sections: dict[str, Array] = {
        "words": words.hashes,
        "terms": terms,
        "token_offsets": words.offsets,
        "external_ids": np.frombuffer("\0".join(external_ids).encode(), np.uint8),
        "rows": np.fromiter(chain.from_iterable(batch.rows for batch in batches), np.int64, len(records)),
        "provenances": encode_json_section([batch.provenance for batch in batches]),
        "batch_offsets": compute_offsets([len(batch.rows) for batch in batches]),
        "record_offsets": compute_offsets(np.fromiter(map(len, records), np.int64, len(records))),
        "records": np.frombuffer(b"".join(records), np.uint8),
    }
    return SpilledPartition(directory, write_container(directory, "partition", None, sections, checksums=False))


def concatenate_lists[Item](lists: Iterable[list[Item]]) -> list[Item]:
    """Return the items of `lists` in order. A single list, which is the usual case, is returned without a copy."""
    first, *others = list(lists) or [[]]
    return list(chain(first, *others)) if others else first


class _SpillReader(NamedTuple):
    container: ContainerFile

    def read_hashes(self, indexes: I64, uses_terms: bool = False) -> HashStream:
        starts = self.container["token_offsets"][indexes]
        offsets = compute_offsets(self.container["token_offsets"][indexes + 1] - starts)
        hashes = np.empty(offsets[-1], np.uint64)
        _copy_ranges(self.container["terms" if uses_terms else "words"], starts, offsets, hashes)
        return HashStream(hashes, offsets)

    def read_metadata(self, indexes: I64) -> Metadata:
        data = self.container["external_ids"]
        separators = np.concatenate([[-1], np.flatnonzero(data == 0), [len(data)]])
        spans = zip((separators[indexes] + 1).tolist(), separators[indexes + 1].tolist(), strict=True)
        external_ids = [data[start:end].tobytes().decode() for start, end in spans]
        return Metadata(external_ids, self._list_provenances(indexes), self.container["rows"][indexes])

    def read_records(self, indexes: I64) -> list[StoredRecord]:
        data, offsets = self.container["records"].data, self.container["record_offsets"]
        columns = offsets[indexes].tolist(), offsets[indexes + 1].tolist(), self._list_provenances(indexes)
        return [(data[start:end].tobytes(), provenance) for start, end, provenance in zip(*columns, strict=True)]

    def _list_provenances(self, indexes: I64) -> list[Provenance]:
        batches = self.container["batch_offsets"].searchsorted(indexes, "right") - 1
        return list(map(_read_batch_provenances(self.container).__getitem__, batches.tolist()))


@cached_on_owner
def _read_batch_provenances(container: ContainerFile) -> list[Provenance]:
    return list(container.read_json("provenances", list[Provenance]))


@kernel
def _copy_ranges(source: U64, source_starts: I64, target_offsets: I64, target: U64) -> None:
    for index in range(len(source_starts)):
        for step in range(target_offsets[index + 1] - target_offsets[index]):
            target[np.uint64(target_offsets[index] + step)] = source[np.uint64(source_starts[index] + step)]


class SegmentPartition(NamedTuple):
    """Live documents of one segment. It is its own reader, and reads all of them by default."""

    segment: SegmentReader
    local_doc_ids: I64
    analyzer: Analyzer

    def open(self) -> SegmentPartition:
        return self

    def read_hashes(self, indexes: I64 | slice = _ALL, uses_terms: bool = False) -> HashStream:
        local_doc_ids = self.local_doc_ids[indexes]
        has_compounds = np.isin(local_doc_ids, self.segment.container["compound_docs"]).any()
        if has_compounds or (uses_terms and self.analyzer.stems_accents):
            # The stored tokens depend on case, and their terms on accents. Duplicate detection ignores both.
            documents = self.segment.read_documents(local_doc_ids.tolist())
            titles, texts = (
                [document.content_title for document in documents],
                [document.text for document in documents],
            )
            if not uses_terms:
                return hash_document_words(titles, texts)
            tokens = tokenize_documents(titles, texts, split_compounds=False)
            term_hashes = self.analyzer.hash_words(tokens.vocabulary.words)
            return HashStream(get_token_hashes(tokens.codes, term_hashes), tokens.offsets)
        tokens = self.segment.read_tokens(local_doc_ids, words=not uses_terms)
        hashes = tokens.vocabulary.word_hashes
        if uses_terms:  # A field marker has the term id -1, which selects the appended 0.
            hashes = np.append(self.segment.terms.hashes, np.uint64(0))[self.segment.terms.word_term_ids]
        return HashStream(get_token_hashes(tokens.codes, hashes), tokens.offsets)

    def read_metadata(self, indexes: I64) -> Metadata:
        local_doc_ids = self.local_doc_ids[indexes]
        return Metadata(
            list(map(self.segment.read_external_id, local_doc_ids.tolist())),
            list(map(self.segment.get_provenance, local_doc_ids.tolist())),
            self.segment.rows[local_doc_ids],
        )

    def read_records(self, indexes: I64 | slice = _ALL) -> list[StoredRecord]:
        local_doc_ids = self.local_doc_ids[indexes].tolist()
        provenances = map(self.segment.get_provenance, local_doc_ids)
        return list(zip(self.segment.read_records(local_doc_ids), provenances, strict=True))


def list_segment_partitions(reader: IndexReader) -> list[SegmentPartition]:
    """Return the live documents in the order in which their sources are read, however updates have moved them."""
    source_ranks = {name: rank for rank, name in enumerate(reader.read_catalog())}
    ranges = []
    for segment_index, segment in enumerate(reader.segments):
        first_rows: dict[str, int] = {}  # A workbook's rows restart on each sheet, so a file sorts by its first row.
        for provenance, span in segment.list_provenances():
            first_row = first_rows.setdefault(provenance.file, int(segment.rows[span.start])) if provenance.file else 0
            *directories, name = provenance.file.split("/")
            path = [*((1, directory) for directory in directories), (0, name)]  # Files precede subdirectories.
            ranges.append((segment_index, span, (source_ranks.get(provenance.source, 0), path, first_row)))
    partitions = []
    for segment_index, adjacent in groupby(sorted(ranges, key=itemgetter(2)), itemgetter(0)):
        segment = reader.segments[segment_index]
        local_doc_ids = np.concatenate([np.arange(span.start, span.stop) for _, span, _ in adjacent])
        partitions.append(SegmentPartition(segment, local_doc_ids[segment.is_live[local_doc_ids]], reader.analyzer))
    return [partition for partition in partitions if len(partition.local_doc_ids)]


def compute_task_words(total_words: int, worker_count: int) -> int:
    """Return the number of words for one task. Each task may open every partition, so few large ones cost least."""
    return int(min(MAX_TASK_WORDS, total_words // worker_count + 1))


def split_into_tasks(items: I64, task_ids: I64) -> list[I64]:
    """Return the `items` of each task id, in their original order."""
    order = np.argsort(task_ids, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(task_ids[order])) + 1) if len(items) else []
