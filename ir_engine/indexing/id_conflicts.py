"""Resolving new documents that share an external id with each other or with old documents."""

import shlex
from typing import NamedTuple

import numpy as np

from ir_engine.document.batches import Skipped
from ir_engine.errors import SourceError
from ir_engine.indexing.provenance import get_id_hashes
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64


class IdConflicts(NamedTuple):
    excluded: I64  # New documents that are not indexed, because another document keeps their id.
    skipped: list[Skipped]  # The reports of those documents.
    shadowed_keys: set[str]  # Files that lost a document to another file.
    replaced: I64  # Old documents whose id a new one takes.


def _get_location(reader: IndexReader, doc_id: int) -> tuple[str, str, int]:
    """Return the source name, file key and row of `doc_id`."""
    segment, local_doc_id = reader.locate_doc(doc_id)
    provenance = segment.get_provenance(local_doc_id)
    return provenance.source, provenance.file or "the records given", int(segment.rows[local_doc_id])


def _describe_repeat(reader: IndexReader, owner: int, repeat: int) -> Skipped:
    """Report that `repeat` has the id of `owner`. Raises SourceError if they are in different sources."""
    owner_source, owner_file, owner_row = _get_location(reader, owner)
    source, file_key, row = _get_location(reader, repeat)
    segment, local_doc_id = reader.locate_doc(repeat)
    external_id = segment.read_external_id(local_doc_id)
    if source != owner_source:
        rename_hint = (
            f" If the source {owner_source!r} was renamed, update its new path with "
            f"--name {shlex.quote(owner_source)} --prune."
        )
        raise SourceError(
            f"The id {external_id!r} is in two sources: {owner_file}, row {owner_row}, and {file_key}, row {row}. "
            "Give the records distinct ids, choose another column with --id-field, number them by file and row with "
            f"--id-field '', or use another index with -i.{rename_hint if owner_source else ''}"
        )
    owner_location = f"row {owner_row}" if file_key == owner_file else f"{owner_file}, row {owner_row}"
    hint = "give each record its own id, or number them by file and row with --id-field ''"
    return Skipped(file_key, row, f"the id {external_id!r} is already used by {owner_location}; {hint}")


def find_repeats(reader: IndexReader, new: I64, owners: I64) -> list[IdConflicts]:
    """Find the documents of `new` that repeat, within one file, the id of a document in `owners`, a part of `new`."""
    candidates = new[np.isin(get_id_hashes(reader, new), get_id_hashes(reader, owners))] if len(owners) else owners
    owner_files = {_get_location(reader, doc_id)[1] for doc_id in owners.tolist()}
    by_file: dict[str, list[int]] = {}
    for doc_id in candidates.tolist() if len(candidates) > len(owners) else ():
        by_file.setdefault(_get_location(reader, doc_id)[1], []).append(doc_id)
    return [
        find_id_conflicts(reader, new[:0], np.array(by_file[key]), new[:0]) for key in by_file if key in owner_files
    ]


def find_id_conflicts(reader: IndexReader, old: I64, new: I64, replaceable: I64) -> IdConflicts:
    """Assign each id of `new` to one owner. `old` and `new` are ascending doc ids of live documents.

    The first new document with an id replaces the old one, if that is in `replaceable` or came from the same file.
    Otherwise the old document keeps the id.
    """
    id_hashes, id_indexes = np.unique(get_id_hashes(reader, new), return_inverse=True)
    owners = np.full(len(id_hashes), np.iinfo(np.int64).max)  # The doc id that keeps each id.
    np.minimum.at(owners, id_indexes, new)

    old = old if len(new) else old[:0]  # An update without new documents hashes no ids.
    old_hashes = get_id_hashes(reader, old)
    positions = id_hashes.searchsorted(old_hashes).clip(max=len(id_hashes) - 1)
    is_conflict = id_hashes[positions] == old_hashes
    old, positions = old[is_conflict], positions[is_conflict]
    is_replaced = np.isin(old, replaceable)
    for index in np.flatnonzero(~is_replaced).tolist():
        is_replaced[index] = (
            _get_location(reader, old[index])[:2] == _get_location(reader, owners[positions[index]])[:2]
        )
    owners[positions[~is_replaced]] = old[~is_replaced]

    is_repeat = owners[id_indexes] != new
    skipped, shadowed_keys = [], set()
    for owner, repeat in zip(owners[id_indexes[is_repeat]].tolist(), new[is_repeat].tolist(), strict=True):
        skipped.append(entry := _describe_repeat(reader, owner, repeat))
        if entry.file != _get_location(reader, owner)[1]:
            shadowed_keys.add(entry.file)
    return IdConflicts(new[is_repeat], skipped, shadowed_keys, old[is_replaced])
