"""Queries that are the name of an indexed file, with or without its extension."""

import numpy as np

from ir_engine.document.file_metadata import split_extension
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.file_names import NAME_HASHES, hash_name
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, U64
from ir_engine.util.cache import cached_on_owner

_MAX_QUERY_LENGTH = 300  # Characters.
_MAX_FILE_COUNT = 16  # A name that more files have, such as "index", identifies none of them.
_MAX_PATH_CANDIDATES = 4096
_NORMALIZED_STRENGTH = 0.5  # Of a name that differs from the query in case, accents or separators.


@cached_on_owner
def _get_name_index(reader: IndexReader) -> tuple[U64, I64]:
    """Return the ascending name hashes of the live documents, and the doc id of each."""
    hashes, doc_ids = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
    for segment_index, segment in enumerate(reader.segments):
        if NAME_HASHES in segment.container:
            rows = segment.container[NAME_HASHES]
            local_doc_ids = np.flatnonzero(segment.is_live & (rows[:, 0] != 0))
            hashes.append(rows[local_doc_ids].reshape(-1))
            doc_ids.append(make_doc_id(segment_index, local_doc_ids).repeat(rows.shape[1]))
    order = np.argsort(all_hashes := np.concatenate(hashes))
    return all_hashes[order], np.concatenate(doc_ids)[order]


def _has_path_suffix(reader: IndexReader, doc_id: int, path: str) -> bool:
    segment, local_doc_id = reader.locate_doc(doc_id)
    file_key = "/" + segment.get_provenance(local_doc_id).file.lower()
    return file_key.endswith(path) or split_extension(file_key)[0].endswith(path)


def match_file_name(reader: IndexReader, query: PreparedQuery) -> dict[int, float]:
    """Return the strength, at most 1, with which the query is each document's file name or the end of its path."""
    if not reader.has_file_metadata or len(text := query.scored_text) > _MAX_QUERY_LENGTH:
        return {}
    hashes, doc_ids = _get_name_index(reader)
    path = text.strip().strip('"').removeprefix("./")
    directory, _, name = path.rpartition("/")
    strengths: dict[int, float] = {}
    for name_hash, strength in zip(map(np.uint64, hash_name(name)), (1.0, _NORMALIZED_STRENGTH), strict=True):
        matches = set(doc_ids[hashes.searchsorted(name_hash) : hashes.searchsorted(name_hash, "right")].tolist())
        if directory and len(matches) <= _MAX_PATH_CANDIDATES:
            matches = {doc_id for doc_id in matches if _has_path_suffix(reader, doc_id, "/" + path.lower())}
        if len(matches) <= _MAX_FILE_COUNT:
            strengths = dict.fromkeys(matches, strength) | strengths
    return strengths
