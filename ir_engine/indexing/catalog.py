"""Recording the sources of a write in the catalog, which the next update compares them with."""

from ir_engine.document.batches import Skipped
from ir_engine.indexing.file_reports import FileReport
from ir_engine.indexing.fingerprints import UNREAD
from ir_engine.indexing.planning import SourcePlan, WritePlan, WriteRequest
from ir_engine.indexing.writer import IndexWriter
from ir_engine.sources.encoding import describe_budget_excess
from ir_engine.sources.source import PathSource, get_source_name, is_within
from ir_engine.store.manifest import SourceState


def update_catalog(
    writer: IndexWriter,
    request: WriteRequest,
    plans: WritePlan,
    skipped: list[Skipped],
    failed_keys: set[str],
    shadowed_keys: set[str],
    reports: dict[str, FileReport],
) -> None:
    """Replace the catalog entry of each source in `plans`.

    The next update reads a file again if it failed, lost an id to another file, or exceeded the memory budget.
    """
    budget_cause = describe_budget_excess(writer.max_document_bytes)
    retry_keys = failed_keys | shadowed_keys | {entry.file for entry in skipped if entry.cause == budget_cause}
    skipped_by_file: dict[str, list[Skipped]] = {}
    for entry in skipped:
        skipped_by_file.setdefault(entry.file, []).append(entry)
    for name, plan in plans.items():
        # In-memory records have no name and no file key, and are the only source of their write.
        source_skipped = {
            key: value for key, value in skipped_by_file.items() if not name or get_source_name(key) == name
        }
        if isinstance(plan.source, PathSource):
            # An add deletes nothing, so it may have left documents that a file no longer has.
            unread_keys = retry_keys if request.is_update else retry_keys | plan.state.files.keys()
            writer.catalog[name] = _make_path_state(
                plan.source, plan, source_skipped, failed_keys, unread_keys, reports[name]
            )
        else:  # `StreamIds` must know whether any batch had read options.
            options = plan.options.overrides if request.overrides or plan.state.options else {}
            writer.catalog[name] = SourceState(None, {}, source_skipped, options=options)


def _make_path_state(
    source: PathSource,
    plan: SourcePlan,
    skipped: dict[str, list[Skipped]],
    failed_keys: set[str],
    unread_keys: set[str],
    report: FileReport,
) -> SourceState:
    """Return the new catalog entry of `source`. Files outside its scopes keep their previous values."""
    state = plan.state
    versions = {key: version for key, version in state.files.items() if not source.is_in_scope(key)}
    fingerprints = {key: value for key, value in state.fingerprints.items() if key in versions} | plan.fingerprints
    versions |= {key: UNREAD for key in (state.files if failed_keys else ()) if is_within(key, failed_keys)}
    versions |= {file.key: UNREAD if file.key in unread_keys else file.version for file in source.files}
    kept = {
        key: value for key, value in state.skipped.items() if key in plan.unchanged_keys or not source.is_in_scope(key)
    }
    tombstones = {key: value for key, value in state.tombstones.items() if key in versions}
    # A write with scopes lists only files, so it keeps the other entries that the last complete walk omitted.
    listed_keys = {file.key for file in source.files} if source.scopes else set()
    omitted = {
        key: cause
        for key, cause in (state.omitted.items() if source.scopes else ())
        if not source.is_in_scope(key) or (cause in ("ignored", "hidden", "link") and key not in listed_keys)
    }
    encodings = {
        key: value
        for key, value in state.encodings.items()
        if key in plan.unchanged_keys or not source.is_in_scope(key)
    }
    return SourceState(
        source.real_path,
        versions,
        kept | skipped,
        fingerprints,
        tombstones,
        plan.options.overrides,
        dict(sorted((omitted | report.omitted).items())),
        encodings | report.encodings,
    )
