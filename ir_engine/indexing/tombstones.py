"""Tombstones keep a deleted or replaced record out of the index while its file still contains it unchanged.

A correction is a document that `add` put in place of a file's record. That record's tombstone has `is_replaced` set.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from ir_engine.document.field_mapping import Record
from ir_engine.document.values import to_number
from ir_engine.indexing.provenance import (
    get_id_hashes,
    has_generated_id,
    iterate_records,
    select_documents,
    select_source_documents,
)
from ir_engine.sources.column_types import AmbiguousValueError, ColumnConverter
from ir_engine.sources.options import ReadOptions
from ir_engine.store.manifest import Catalog, SourceState, Tombstone
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, U64

_NO_DOC_ID = -1
_MAX_TYPED_LENGTH = 48  # A longer cell is not parsed as a number or date.
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)(.*)")
_DIGIT = re.compile(r"\d")
_MISSING_VALUES = frozenset({"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
_FALLBACK_OPTIONS = ReadOptions(date_order="dmy", decimal=".")


@lru_cache(maxsize=1 << 16)
def _normalize_cell(text: str) -> Any:
    """Return a value that is equal for every type and notation in which a reader can store `text`."""
    if (number := to_number(text)) is not None:
        return number
    if match := _ISO_DATE.fullmatch(text):  # The day and month are unordered, since `date_order` can swap them.
        return match[1], *sorted(match.group(2, 3)), match[4]
    if not _DIGIT.search(text):
        return None if text.lower() in _MISSING_VALUES else text
    try:
        (value,) = ColumnConverter(_FALLBACK_OPTIONS).convert_columns({"": [text]}).get("", [text])
    except AmbiguousValueError:
        return text
    return text if value == text else _normalize_cell(str(value))


def _digest_record(record: Record) -> int:
    """Hash `record` independently of cell types, which depend on the other rows of its table."""
    values = {}
    for name, value in record.items():
        if type(value) is str:
            value = value.strip()
            value = _normalize_cell(value) if len(value) <= _MAX_TYPED_LENGTH else value
        elif type(value) is int:
            value = _normalize_cell(str(value))
        if value is not None and name != "sheet":  # A workbook's rows gain this field with its second sheet.
            values[name] = value
    return xxhash.xxh3_64_intdigest(msgspec.json.encode(values, order="sorted"))


class _Occurrence(NamedTuple):
    """One record at its position in a file. `doc_id` is _NO_DOC_ID for a stored tombstone."""

    source: str
    file_key: str
    doc_id: int
    tombstone: Tombstone


class TombstoneMatches(NamedTuple):
    """The doc ids that the tombstones affect."""

    suppressed: list[int]  # New documents of unchanged records, which stay deleted.
    displaced: list[int]  # New documents of other rows, which moved to the generated id of a correction.
    superseded: list[int]  # Corrections whose original record has changed.


def _read_occurrences(reader: IndexReader, doc_ids: I64, digests: set[int] | None = None) -> list[_Occurrence]:
    """Describe the documents `doc_ids`, or only those whose digest is in `digests`."""
    occurrences = []
    for doc_id, segment, local_doc_id, record in iterate_records(reader, doc_ids):
        provenance, external_id = segment.get_provenance(local_doc_id), segment.read_external_id(local_doc_id)
        # Only the text of a split file's part is hashed, since only the first part has the file's title.
        is_part = provenance.unit != "row" and external_id != provenance.file
        digest = _digest_record({"text": record.get("text")} if is_part else record)
        if digests is None or digest in digests:
            id_hash, row = int(segment.external_id_hashes[local_doc_id]), int(segment.rows[local_doc_id])
            tombstone = Tombstone(digest, id_hash, row, has_generated_id(external_id, provenance, record))
            occurrences.append(_Occurrence(provenance.source, provenance.file, doc_id, tombstone))
    return occurrences


def add_tombstones(catalog: Catalog, reader: IndexReader, doc_ids: I64, *, is_replaced: bool = False) -> None:
    """Record a tombstone for each of `doc_ids` that came from a file which an update can read again."""
    names = {name for name, state in catalog.items() if state.path}
    if names and len(doc_ids):
        from_files = np.intersect1d(doc_ids, select_documents(reader, lambda provenance: provenance.source in names))
        store_tombstones(catalog, reader, from_files, is_replaced=is_replaced)


def store_tombstones(catalog: Catalog, reader: IndexReader, doc_ids: I64, *, is_replaced: bool) -> None:
    """Record a tombstone for each of `doc_ids`, which may be deleted documents."""
    for source, file_key, _, tombstone in _read_occurrences(reader, doc_ids):
        catalog[source].tombstones.setdefault(file_key, []).append(replace(tombstone, is_replaced=is_replaced))


def mark_replaced(states: Iterable[SourceState], id_hashes: U64) -> None:
    """Mark the tombstones whose id is in `id_hashes`, the ids of added documents."""
    for tombstones in (tombstones for state in states for tombstones in state.tombstones.values()):
        is_added = np.isin(np.array([tombstone.id_hash for tombstone in tombstones], np.uint64), id_hashes)
        for index in np.flatnonzero(is_added).tolist():
            tombstones[index] = replace(tombstones[index], is_replaced=True)


def match_tombstones(
    catalog: Catalog, reader: IndexReader, file_keys: set[str], stale: I64, new: I64, *, ids_changed: bool
) -> TombstoneMatches:
    """Match the tombstones of `file_keys`, which were read again or removed, with `new`, and update `catalog`.

    `stale` are the previous documents of those files. `ids_changed` means that the id field may be different.
    """
    matches = TombstoneMatches([], [], [])
    for name, state in catalog.items():
        stored = [
            _Occurrence(name, file_key, _NO_DOC_ID, tombstone)
            for file_key in [key for key in state.tombstones if key in file_keys]
            for tombstone in state.tombstones.pop(file_key)
        ]
        # A file that lost a repeated id to another file must not restore the same record.
        retained = [
            tombstone for kept in state.tombstones.values() for tombstone in kept if not tombstone.is_positional
        ]
        if not stored and not (retained and len(new)):
            continue
        in_source = select_source_documents(reader, name)
        source_stale, source_new = np.intersect1d(stale, in_source), np.intersect1d(new, in_source)
        digests = {tombstone.digest for tombstone in retained}
        copies = [
            copy.doc_id for copy in _read_occurrences(reader, _filter_by_id(reader, source_new, retained), digests)
        ]
        matches.suppressed.extend(copies)
        if stored:
            source_new = np.setdiff1d(source_new, copies).astype(np.int64)
            for occurrence in _match_source(reader, stored, source_stale, source_new, ids_changed, matches):
                state.tombstones.setdefault(occurrence.file_key, []).append(occurrence.tombstone)
    return matches


def _filter_by_id(reader: IndexReader, doc_ids: I64, tombstones: list[Tombstone]) -> I64:
    """Return those of `doc_ids` that have the external id of one of `tombstones`."""
    id_hashes = np.array([tombstone.id_hash for tombstone in tombstones], np.uint64)
    return doc_ids[np.isin(get_id_hashes(reader, doc_ids), id_hashes)]


def _match_source(
    reader: IndexReader, stored: list[_Occurrence], stale: I64, new: I64, ids_changed: bool, matches: TombstoneMatches
) -> list[_Occurrence]:
    """Add one source's results to `matches`, and return the tombstones that remain."""
    tombstones = [occurrence.tombstone for occurrence in stored]
    replaced = [tombstone for tombstone in tombstones if tombstone.is_replaced]
    # The new documents that have the id of a correction.
    conflicting = _read_occurrences(reader, _filter_by_id(reader, new, replaced))
    digests = {occurrence.tombstone.digest for occurrence in stored + conflicting}
    if ids_changed or any(tombstone.is_positional for tombstone in tombstones):
        pairs = _align_records(
            stored + _read_occurrences(reader, stale, digests), _read_occurrences(reader, new, digests)
        )
    else:  # Only records with these ids can match, so the others are not decoded.
        pairs = _align_records(stored, _read_occurrences(reader, _filter_by_id(reader, new, tombstones), digests))

    remaining = []
    for previous, current in pairs.items():
        if previous.doc_id == _NO_DOC_ID:
            matches.suppressed.append(current.doc_id)
            # A correction keeps its id, wherever the original row moves.
            moved = replace(previous.tombstone, row=current.tombstone.row) if previous.tombstone.is_replaced else None
            remaining.append(current._replace(tombstone=moved or current.tombstone))
    # The tombstone of a correction is kept without its row, which may be restored.
    unmatched = {
        entry.tombstone.id_hash: entry for entry in stored if entry.tombstone.is_replaced and entry not in pairs
    }
    if conflicting:
        others = _filter_by_id(reader, np.setdiff1d(reader.list_doc_ids(), np.union1d(stale, new)), replaced)
        corrections = dict(zip(get_id_hashes(reader, others).tolist(), others.tolist(), strict=True))
        _resolve_corrections(conflicting, pairs, corrections, unmatched, matches)
    return remaining + list(unmatched.values())


def _resolve_corrections(
    conflicting: list[_Occurrence],
    pairs: dict[_Occurrence, _Occurrence],
    corrections: dict[int, int],
    unmatched: dict[int, _Occurrence],
    matches: TombstoneMatches,
) -> None:
    """Decide whether each of `conflicting` is an edit of the corrected record, or another row that moved to its id.

    `corrections` has the doc id of each live correction, and `unmatched` the tombstones without a row, by id hash.
    Obsolete tombstones are removed from `unmatched`.
    """
    previous_doc_ids = {current.doc_id: previous.doc_id for previous, current in pairs.items()}
    for _, _, doc_id, tombstone in conflicting:
        if previous_doc_ids.get(doc_id) == _NO_DOC_ID:  # It is suppressed.
            continue
        id_hash = tombstone.id_hash
        is_edited = not tombstone.is_positional or (id_hash in unmatched and doc_id not in previous_doc_ids)
        if is_edited or id_hash not in corrections:
            unmatched.pop(id_hash, None)
        if id_hash in corrections and is_edited:
            matches.superseded.append(corrections[id_hash])
        elif id_hash in corrections:
            matches.displaced.append(doc_id)


def _align_records(previous: list[_Occurrence], current: list[_Occurrence]) -> dict[_Occurrence, _Occurrence]:
    """Pair equal records in row order: first within each file, then across files, which follows a rename."""
    pairs: dict[_Occurrence, _Occurrence] = {}
    for is_per_file in (True, False):
        groups: dict[tuple[str, int], tuple[list[_Occurrence], list[_Occurrence]]] = defaultdict(lambda: ([], []))
        paired = {*pairs, *pairs.values()}
        for side, occurrences in enumerate((previous, current)):
            for entry in sorted(occurrences, key=lambda entry: (entry.file_key, entry.tombstone.row)):
                if entry not in paired:
                    groups[entry.file_key if is_per_file else "", entry.tombstone.digest][side].append(entry)
        for before, after in groups.values():
            # If equal records were removed from the file, the deleted ones are assumed to be those.
            deleted = [entry for entry in before if entry.doc_id == _NO_DOC_ID]
            removed = set(deleted[: max(0, len(before) - len(after))])
            pairs |= zip((entry for entry in before if entry not in removed), after, strict=False)
    return pairs
