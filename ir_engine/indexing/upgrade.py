"""Supplying what the catalog of release 0.1.0 lacks: tombstones and credential screening."""

import numpy as np

from ir_engine.indexing.fingerprints import UNREAD
from ir_engine.indexing.provenance import get_id_hashes, select_documents, select_source_documents
from ir_engine.indexing.tombstones import mark_replaced, store_tombstones
from ir_engine.sources.credentials import has_credential_name, has_key_marker
from ir_engine.sources.source import Source
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.manifest import SourceState
from ir_engine.store.reader import IndexReader


def recover_tombstones(state: SourceState, reader: IndexReader, name: str) -> None:
    """Add tombstones for deleted documents that are still on disk.

    An update deletes all documents of a file, so one beside a live document of its file was deleted by id.
    """
    live_hashes = get_id_hashes(reader, select_source_documents(reader, name))
    recorded_hashes = [tombstone.id_hash for tombstones in state.tombstones.values() for tombstone in tombstones]
    known_hashes = np.concatenate([live_hashes, np.array(recorded_hashes, np.uint64)])
    for segment_index, segment in enumerate(reader.segments):
        is_in_live_file = np.zeros(len(segment), np.bool_)
        for provenance, span in segment.list_provenances() if segment.ref.deleted else ():
            local_doc_ids = slice(span.start, span.stop)
            is_in_live_file[local_doc_ids] = provenance.source == name and segment.is_live[local_doc_ids].any()
        deleted = np.flatnonzero(is_in_live_file & ~segment.is_live)
        deleted = deleted[~np.isin(segment.external_id_hashes[deleted], known_hashes)]
        store_tombstones({name: state}, reader, make_doc_id(segment_index, deleted), is_replaced=False)
    if state.tombstones:
        mark_replaced([state], get_id_hashes(reader, select_source_documents(reader, "")))


def invalidate_credentials(state: SourceState, reader: IndexReader, source: Source) -> None:
    """Mark as unread the walked files that may be credential files, by name or by their indexed text."""
    files = {file.key: file for file in source.files if file.is_walked and file.key not in state.fingerprints}
    candidate_keys = {key for key, file in files.items() if has_credential_name(file)}
    doc_ids = select_documents(reader, lambda provenance: provenance.file in files)
    for segment, local_doc_ids, _ in reader.group_by_segment(doc_ids):
        has_marker = list(map(has_key_marker, segment.read_records(local_doc_ids.tolist())))
        candidate_keys |= {segment.get_provenance(local_doc_id).file for local_doc_id in local_doc_ids[has_marker]}
    state.files |= dict.fromkeys(candidate_keys & state.files.keys(), UNREAD)
