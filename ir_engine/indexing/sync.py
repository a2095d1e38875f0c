"""Indexing sources: the steps that a build, an update and an add share.

`new` and `old` are arrays of doc ids in `writer.reader`: the documents that were just read, and those of the previous
commit. They stay valid until `_delete_documents`.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import msgspec
import numpy as np

from ir_engine.analysis.languages import AUTO_LANGUAGE
from ir_engine.document.batches import Omitted, ReadTask, Skipped
from ir_engine.errors import NotFoundError, SourceError
from ir_engine.indexing.catalog import update_catalog
from ir_engine.indexing.changes import Changes, TypeMismatch
from ir_engine.indexing.field_types import find_type_mismatches, infer_field_types, merge_field_types
from ir_engine.indexing.file_reports import create_file_reports
from ir_engine.indexing.id_conflicts import IdConflicts, find_id_conflicts, find_repeats
from ir_engine.indexing.identity import make_empty_source_error
from ir_engine.indexing.ingest import IngestResult, ingest_tasks
from ir_engine.indexing.language_choice import choose_language
from ir_engine.indexing.merge import NewIds
from ir_engine.indexing.planning import WritePlan, WriteRequest, create_write_tasks, plan_write
from ir_engine.indexing.provenance import collect_provenances, get_id_hashes, select_documents
from ir_engine.indexing.tombstones import TombstoneMatches, add_tombstones, mark_replaced, match_tombstones
from ir_engine.indexing.writer import IndexWriter
from ir_engine.sources.credentials import is_credential_entry
from ir_engine.sources.source import PathSource, Source, get_source_name, is_within
from ir_engine.store.commit import SourceReadError
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64
from ir_engine.util.cause_counts import format_cause_counts
from ir_engine.util.progress import logger

_MAX_LISTED_CAUSES = 5


class _Delta(NamedTuple):
    """The documents that a write affects, before ids are compared."""

    new: I64
    stale: I64  # Old documents of the files that an update read again or no longer found.
    replaceable: I64  # Old documents that a new one from another file may replace.
    matches: TombstoneMatches


def index_sources(writer: IndexWriter, sources: list[Source], request: WriteRequest) -> Changes:
    """Read `sources` into `writer`, and commit if the documents or the catalog changed."""
    previous_catalog = msgspec.json.encode(writer.catalog)
    plans = plan_write(writer, request, sources)
    ingested = _ingest_sources(writer, request, plans)
    new = _attach_segments(writer, ingested)
    reports = create_file_reports(writer.reader, plans, new, ingested)
    omitted = tuple(Omitted(*item) for report in reports.values() for item in sorted(report.omitted.items()))
    delta = _compute_delta(writer, request, plans, ingested, new)
    conflicts = _resolve_ids(writer, delta)
    _record_replacements(writer, request, delta, conflicts.replaced)
    removed = np.union1d(delta.stale, conflicts.replaced)
    _delete_documents(writer, np.concatenate([removed, conflicts.excluded]), delta.matches)

    skipped = ingested.skipped + conflicts.skipped
    if not writer.reader.doc_count and not writer.base.commit_checksum:
        raise _make_empty_index_error(plans, skipped, omitted)
    update_catalog(writer, request, plans, skipped, ingested.failed_keys, conflicts.shadowed_keys, reports)
    mismatches = _update_field_types(writer, request)

    added_count = len(delta.new) - len(conflicts.excluded) - len(conflicts.replaced)
    changed_count = added_count + len(removed)
    has_new_settings = writer.reader.settings != writer.base.settings or writer.embeddings.is_model_changed
    has_changes = changed_count > 0 or has_new_settings or msgspec.json.encode(writer.catalog) != previous_catalog
    refitted = has_changes and writer.commit(changed_count)
    for mismatch in mismatches:
        logger.warning("%s", mismatch)
    return Changes(
        documents=writer.reader.doc_count,
        added=added_count,
        replaced=len(conflicts.replaced),
        deleted=len(removed) - len(conflicts.replaced),
        unchanged_files=sum(len(plan.unchanged_keys) for plan in plans.values()),
        refitted=refitted,
        skipped=tuple(skipped),
        misfits=mismatches,
        layouts=tuple(dict.fromkeys(mapping for segment in ingested.segments for mapping in segment.mappings)),
        omitted=omitted,
        encodings={key: encoding for report in reports.values() for key, encoding in report.encodings.items()},
    )


def _ingest_sources(writer: IndexWriter, request: WriteRequest, plans: WritePlan) -> IngestResult:
    """Write the documents of the changed files to new segments."""
    total_bytes = sum(
        file.size for plan in plans.values() for file in plan.source.files if file.key not in plan.unchanged_keys
    )
    tasks = _wrap_read_errors(create_write_tasks(writer, request, plans))
    if writer.base.settings.language == AUTO_LANGUAGE:
        tasks = choose_language(writer, tasks)
    return ingest_tasks(writer.base, tasks, writer.executor, "Indexing", total_bytes or None, writer.max_document_bytes)


def _wrap_read_errors(tasks: Iterator[ReadTask]) -> Iterator[ReadTask]:
    """Keep an OSError of a source from being reported as a failed write."""
    try:
        yield from tasks
    except OSError as error:
        raise SourceReadError(error) from None


def _attach_segments(writer: IndexWriter, ingested: IngestResult) -> I64:
    """Add the new segments to `writer`, and return their doc ids. A file that failed partway adds no document."""
    refs, fields = writer.reader.manifest.segments, merge_field_types(writer.reader.fields, ingested.segments)
    writer.update_manifest(segments=refs + [written.ref for written in ingested.segments], fields=fields)
    for segment, written in zip(writer.reader.segments[len(refs) :], ingested.segments, strict=True):
        segment.external_id_hashes = written.external_id_hashes  # Saves hashing the ids again.
    first_doc_id = make_doc_id(len(refs), 0)
    if ingested.failed_keys:
        failed = select_documents(writer.reader, lambda provenance: provenance.file in ingested.failed_keys)
        writer.delete_documents(failed[failed >= first_doc_id])
    doc_ids = writer.reader.list_doc_ids()
    return doc_ids[doc_ids.searchsorted(first_doc_id) :]


def _is_outdated(file_key: str, plans: WritePlan, failed_keys: set[str]) -> bool:
    """Return whether the file was read again or has been removed."""
    plan = plans.get(get_source_name(file_key))
    if plan is None or file_key in plan.unchanged_keys or not isinstance(plan.source, PathSource):
        return False
    return plan.source.is_in_scope(file_key) and not is_within(file_key, failed_keys)


def _compute_delta(
    writer: IndexWriter, request: WriteRequest, plans: WritePlan, ingested: IngestResult, new: I64
) -> _Delta:
    """Find the stale documents, and apply the tombstones of the outdated files."""
    catalog, failed_keys = writer.catalog, ingested.failed_keys
    outdated_keys = {
        key for state in catalog.values() for key in state.tombstones if _is_outdated(key, plans, failed_keys)
    }
    if not request.is_update:  # An add restores deleted records, deletes nothing, and may replace any document.
        for key in outdated_keys:
            del catalog[get_source_name(key)].tombstones[key]
        return _Delta(new, new[:0], writer.base.list_doc_ids(), TombstoneMatches([], [], []))
    stale = select_documents(writer.base, lambda provenance: _is_outdated(provenance.file, plans, failed_keys))
    if len(stale) and not request.prune:
        _require_remaining_documents(writer.reader, plans, stale, ingested.skipped)
    ids_changed = "id_field" in request.overrides
    matches = match_tombstones(catalog, writer.reader, outdated_keys, stale, new, ids_changed=ids_changed)
    return _Delta(new, stale, np.union1d(stale, np.array(matches.superseded, np.int64)), matches)


def _require_remaining_documents(reader: IndexReader, plans: WritePlan, stale: I64, skipped: list[Skipped]) -> None:
    """Refuse an update that would leave a whole source with no documents, unless it only removes credentials."""
    credential_keys = {entry.file for entry in skipped if is_credential_entry(entry)}
    names = {
        provenance.source for provenance in collect_provenances(reader, stale) if provenance.file not in credential_keys
    }
    remaining = np.setdiff1d(reader.list_doc_ids(), stale, assume_unique=True)
    for name in names - {provenance.source for provenance in collect_provenances(reader, remaining)}:
        if not plans[name].source.scopes:
            raise make_empty_source_error(plans[name].source, "now without any document")


def _resolve_ids(writer: IndexWriter, delta: _Delta) -> IdConflicts:
    """Return the id conflicts of the new documents. `excluded` includes those that a tombstone suppresses."""
    suppressed, displaced = np.array(delta.matches.suppressed, np.int64), np.array(delta.matches.displaced, np.int64)
    # A deleted record still owns its id within its file, so a later row with that id remains a repeat.
    repeats = find_repeats(writer.reader, delta.new, suppressed)
    excluded = np.concatenate([suppressed, *(repeat.excluded for repeat in repeats)])
    candidates = delta.new[~np.isin(delta.new, np.append(excluded, displaced))]
    conflicts = find_id_conflicts(writer.reader, writer.base.list_doc_ids(), candidates, delta.replaceable)
    skipped = [entry for result in (*repeats, conflicts) for entry in result.skipped]
    return conflicts._replace(excluded=np.union1d(excluded, conflicts.excluded), skipped=skipped)


def _record_replacements(writer: IndexWriter, request: WriteRequest, delta: _Delta, replaced: I64) -> None:
    """Add tombstones for the records that a document from another file has replaced."""
    reader, catalog = writer.reader, writer.catalog
    if not request.is_update:
        mark_replaced(catalog.values(), get_id_hashes(reader, delta.new))
        if len(replaced):
            read_keys = {provenance.file for provenance in collect_provenances(reader, delta.new)}
            from_other_files = select_documents(writer.base, lambda provenance: provenance.file not in read_keys)
            add_tombstones(catalog, reader, np.intersect1d(replaced, from_other_files), is_replaced=True)
    elif len(superseded := np.intersect1d(replaced, np.array(delta.matches.superseded, np.int64))):
        logger.warning(
            "The added document %r (1 of %d) was replaced, because the record that it corrected has changed.",
            *(reader.read_external_ids(superseded[:1])[0], len(superseded)),
        )
        add_tombstones(catalog, reader, superseded, is_replaced=True)


def _delete_documents(writer: IndexWriter, doc_ids: I64, matches: TombstoneMatches) -> None:
    """Delete `doc_ids`, and rewrite the segments that have suppressed or displaced records.

    The rewrite keeps erased text from returning to disk, and gives each displaced record an unused id.
    """
    reader = writer.reader
    files = {segment.ref.file for segment, _, _ in reader.group_by_segment(matches.suppressed + matches.displaced)}
    new_ids: NewIds = {}
    for segment, local_doc_id in map(reader.locate_doc, matches.displaced):
        unused_id = _find_unused_id(reader, segment.read_external_id(local_doc_id))
        new_ids.setdefault(segment.ref.file.name, {})[local_doc_id] = unused_id
    writer.delete_documents(doc_ids)
    writer.merge_segments([segment for segment in writer.reader.segments if segment.ref.file in files], new_ids)


def _find_unused_id(reader: IndexReader, external_id: str) -> str:
    for suffix in count(2):
        try:
            reader.find_doc_id(f"{external_id}-{suffix}")
        except NotFoundError:
            break
    return f"{external_id}-{suffix}"


def _update_field_types(writer: IndexWriter, request: WriteRequest) -> tuple[TypeMismatch, ...]:
    """Infer the field types again if read options were given, and return the mismatches in the new segments."""
    if request.overrides:
        writer.update_manifest(fields=infer_field_types(writer.reader.fields, writer.reader.segments))
    old_files = {segment.ref.file for segment in writer.base.segments}
    new_segments = [segment for segment in writer.reader.segments if segment.ref.file not in old_files]
    return find_type_mismatches(new_segments, writer.reader.fields)


def _make_empty_index_error(plans: WritePlan, skipped: list[Skipped], omitted: tuple[Omitted, ...]) -> SourceError:
    names = ", ".join(str(plan.source.path or name or "the records given") for name, plan in plans.items())
    causes = "".join(f"\n  {entry}" for entry in skipped[:_MAX_LISTED_CAUSES])
    causes += f"\n  and {len(skipped) - _MAX_LISTED_CAUSES:,} more" if len(skipped) > _MAX_LISTED_CAUSES else ""
    return SourceError(
        f"There is no document to index in {names or 'the list of sources'}."
        + (f" Omitted: {format_cause_counts(entry.cause for entry in omitted)}." if omitted else "")
        + (f" Skipped:{causes}" if skipped else " Name a file or directory that contains text, or pass records.")
    )
