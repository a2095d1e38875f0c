"""Planning a write: which files of each source it reads, and with which options."""

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from ir_engine.document.batches import Provenance, ReadTask
from ir_engine.errors import UsageError
from ir_engine.indexing.fingerprints import Fingerprinter
from ir_engine.indexing.identity import SourceResolver
from ir_engine.indexing.provenance import collect_provenances, select_source_documents
from ir_engine.indexing.source_options import Overrides, SourceOptions, apply_overrides
from ir_engine.indexing.streams import StreamIds
from ir_engine.indexing.upgrade import invalidate_credentials
from ir_engine.indexing.writer import IndexWriter
from ir_engine.sources.credentials import is_credential_entry
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks
from ir_engine.sources.registry import RECORD_SUFFIXES, get_suffix
from ir_engine.sources.source import PathSource, Source, SourceFile, StreamSource
from ir_engine.store.manifest import Fingerprint, SourceState
from ir_engine.store.reader import IndexReader

# The first value that an update gives becomes the default for new sources. Each source therefore records its own.
DEFAULTABLE_OPTIONS = ("date_order", "decimal")
_EXTRACTION_OPTIONS = ("encoding", "ocr")  # They affect documents as well as tables.


class WriteRequest(NamedTuple):
    is_update: bool  # True for an update, which skips unchanged files and deletes removed documents; False for an add.
    overrides: Overrides
    prune: bool = False
    from_whoosh: bool = False  # Opening a Whoosh index unpickles its files, so this is never stored.
    base_url: str | None = None  # Replaces the stored value, unless it is None.


class SourcePlan(NamedTuple):
    source: Source
    state: SourceState  # The catalog entry before this write.
    options: SourceOptions
    fingerprints: dict[str, Fingerprint]
    unchanged_keys: set[str]


WritePlan = dict[str, SourcePlan]  # By source name, in reading order.


def plan_write(writer: IndexWriter, request: WriteRequest, sources: list[Source]) -> WritePlan:
    """Resolve `sources` against the catalog of `writer`, and find their unchanged files."""
    fingerprinter = Fingerprinter()
    plans = {}
    for source in SourceResolver(writer.base, writer.catalog, fingerprinter, request.prune).resolve_sources(sources):
        if isinstance(source, PathSource):
            plans[source.name] = _plan_path_source(writer, request, source, fingerprinter)
        else:  # Batches of a stream or of records are independent, so an option applies to one only.
            options = SourceOptions(writer.base.settings.reading, {source.name: request.overrides})
            plans[source.name] = SourcePlan(
                source, writer.catalog.get(source.name, SourceState(None)), options, {}, set()
            )
    return plans


def _plan_path_source(
    writer: IndexWriter, request: WriteRequest, source: PathSource, fingerprinter: Fingerprinter
) -> SourcePlan:
    state = writer.catalog.get(source.name)
    if state is None or not state.files:
        state = SourceState(None)
    elif len(state.fingerprints) < len(state.files):  # Release 0.1.0 recorded some of the files.
        invalidate_credentials(state, writer.base, source)
    defaults, overrides = writer.base.settings.reading, apply_overrides(source, state, request.overrides)
    overrides[source.name] = {name: defaults[name] for name in DEFAULTABLE_OPTIONS} | overrides[source.name]
    options = SourceOptions(defaults, overrides)
    source = options.create_path_filter(source.name).filter_source(source)
    plan = SourcePlan(source, state, options, {}, set())
    for file in source.files:
        is_unchanged, plan.fingerprints[file.key] = fingerprinter.check_file(file, state)
        # A credential file that a walk skipped is read once the user names it.
        was_screened = not file.is_walked and any(map(is_credential_entry, state.skipped.get(file.key, ())))
        if is_unchanged and request.is_update and not was_screened:
            plan.unchanged_keys.add(file.key)
    if not request.overrides.keys().isdisjoint(_EXTRACTION_OPTIONS):
        plan.unchanged_keys.difference_update(_find_affected_files(plan, writer.base))
    if request.overrides:
        plan.unchanged_keys.difference_update(_find_affected_tables(plan, writer.base))
    return plan


def _find_affected_files(plan: SourcePlan, reader: IndexReader) -> set[str]:
    """Return the keys of the unchanged files whose extraction options differ from those of their last read."""
    previous_options = SourceOptions(reader.settings.reading, plan.state.options)
    get_values = attrgetter(*_EXTRACTION_OPTIONS)
    return {
        key
        for key in plan.unchanged_keys
        if get_values(previous_options.get_options(key)) != get_values(plan.options.get_options(key))
    }


def _find_affected_tables(plan: SourcePlan, reader: IndexReader) -> set[str]:
    """Return the keys of the unchanged tables whose options differ from those of their last read."""
    state = plan.state
    previous_options = SourceOptions(reader.settings.reading, state.options)
    provenances = collect_provenances(reader, select_source_documents(reader, plan.source.name))
    indexed_keys = {provenance.file for provenance in provenances if provenance.unit == "row"}
    table_keys = indexed_keys | {
        key for key in state.files if key in state.skipped or get_suffix(key) in RECORD_SUFFIXES
    }
    # A table without a header may change its fields: naming one tells the reader that the first row is a header.
    fixed_keys = indexed_keys - {provenance.file for provenance in provenances if _has_generated_columns(provenance)}
    affected_keys = set()
    for key in plan.unchanged_keys & table_keys:
        previous, current = previous_options.get_options(key), plan.options.get_options(key)
        if key in fixed_keys and replace(current.columns, id_field=previous.columns.id_field) != previous.columns:
            raise UsageError(
                f"{key} is indexed with other title or text fields. Omit --title-field and --text-field to "
                "update the index, or add --replace to rebuild it from the sources named now."
            )
        previous = replace(previous, include=current.include, exclude=current.exclude)
        if previous != current or not state.options:  # Release 0.1.0 did not record what a file was read with.
            affected_keys.add(key)
    return affected_keys


def _has_generated_columns(provenance: Provenance) -> bool:
    mappings = provenance.columns.mapping
    return mappings is not None and any("column1" in mapping.field_names for mapping in mappings.layouts)


def _split_by_options(plan: SourcePlan) -> dict[ReadOptions, Source]:
    """Return the parts of a source that must be read, by their options. The first part has the listing errors."""
    source, source_options = plan.source, plan.options.get_options(plan.source.name)
    if not isinstance(source, PathSource):
        return {source_options: source}
    options_by_scope = {scope: plan.options.get_options(scope) for scope in plan.options.overrides}
    files: dict[ReadOptions, list[SourceFile]] = {source_options: []}
    for file in source.files:
        if file.key not in plan.unchanged_keys:
            files.setdefault(options_by_scope[plan.options.get_scope(file.key)], []).append(file)
    return {
        options: replace(source, files=part, listing_errors=source.listing_errors if options == source_options else [])
        for options, part in files.items()
    }


def create_write_tasks(writer: IndexWriter, request: WriteRequest, plans: WritePlan) -> Iterator[ReadTask]:
    """Yield the tasks that read the changed files. Sources with equal options share tasks."""
    groups: dict[ReadOptions, list[Source]] = {}
    for name, plan in plans.items():
        for options, source in _split_by_options(plan).items():
            options = replace(options, from_whoosh=request.from_whoosh, max_document_bytes=writer.max_document_bytes)
            if isinstance(source, StreamSource) and name in writer.catalog:
                ids = StreamIds(writer.base, name, options.date_order, bool(request.overrides or plan.state.options))
                yield from ids.assign_ids(create_tasks([source], options, writer.batch_bytes))
            else:
                groups.setdefault(options, []).append(source)
    for options, sources in groups.items():
        # A part of a directory need not have the fields that the directory was indexed by.
        is_complete = all(len(source.files) == len(plans[source.name].source.files) for source in sources)
        require_columns = is_complete and (bool(request.overrides) or not all(source.scopes for source in sources))
        yield from create_tasks(
            sources, options, writer.batch_bytes, require_columns=require_columns, allow_partial_files=True
        )
