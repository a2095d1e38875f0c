"""Selecting documents by the source and file that they came from, and reading their ids and records in bulk."""

from collections.abc import Callable, Iterator
from itertools import batched

import numpy as np

from ir_engine.document.batches import Provenance, decode_record
from ir_engine.document.field_mapping import Record
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I64, U64

_RECORDS_PER_READ = 1024


def select_documents(reader: IndexReader, predicate: Callable[[Provenance], bool]) -> I64:
    """Return the ascending doc ids of the live documents whose provenance satisfies `predicate`."""
    doc_ids = [np.empty(0, np.int64)]
    for segment_index, segment in enumerate(reader.segments):
        is_selected = np.zeros(len(segment), np.bool_)
        for provenance, local_doc_ids in segment.list_provenances():
            is_selected[local_doc_ids.start : local_doc_ids.stop] = predicate(provenance)
        doc_ids.append(make_doc_id(segment_index, np.flatnonzero(is_selected & segment.is_live)))
    return np.concatenate(doc_ids)


def select_source_documents(reader: IndexReader, source_name: str) -> I64:
    return select_documents(reader, lambda provenance: provenance.source == source_name)


def collect_provenances(reader: IndexReader, doc_ids: I64) -> set[Provenance]:
    """Return the distinct provenances of `doc_ids`, with one look-up for each range of equal provenance."""
    provenances: set[Provenance] = set()
    for segment, local_doc_ids, _ in reader.group_by_segment(doc_ids):
        starts = np.unique(local_doc_ids.searchsorted([span.start for _, span in segment.list_provenances()]))
        provenances.update(map(segment.get_provenance, local_doc_ids[starts[starts < len(local_doc_ids)]].tolist()))
    return provenances


def get_id_hashes(reader: IndexReader, doc_ids: I64) -> U64:
    """Return the 64-bit hash of each document's external id."""
    hashes = np.empty(len(doc_ids), np.uint64)
    for segment, local_doc_ids, positions in reader.group_by_segment(doc_ids):
        hashes[positions] = segment.external_id_hashes[local_doc_ids]
    return hashes


def iterate_records(reader: IndexReader, doc_ids: I64) -> Iterator[tuple[int, SegmentReader, int, Record]]:
    """Yield the doc id, segment, local doc id and stored record of each document, by ascending doc id."""
    for segment, local_doc_ids, positions in reader.group_by_segment(doc_ids):
        id_pairs = zip(doc_ids[positions].tolist(), local_doc_ids.tolist(), strict=True)
        for chunk in batched(id_pairs, _RECORDS_PER_READ, strict=False):
            records = map(decode_record, segment.read_records([local_doc_id for _, local_doc_id in chunk]))
            for (doc_id, local_doc_id), record in zip(chunk, records, strict=True):
                yield doc_id, segment, local_doc_id, record


def has_generated_id(external_id: str, provenance: Provenance, record: Record) -> bool:
    """Return whether `external_id` was derived from the file key and position, rather than read from `record`."""
    is_derived = external_id == provenance.file or external_id.startswith(f"{provenance.file}#")
    return is_derived and (provenance.unit != "row" or external_id not in record.values())
