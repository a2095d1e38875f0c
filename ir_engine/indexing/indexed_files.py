"""The files of an index, as the inputs of a clean copy."""

from functools import partial
from pathlib import Path

from ir_engine.dedup.report.inputs import IndexOrigin, Inputs
from ir_engine.document.batches import Provenance
from ir_engine.indexing.fingerprints import UNREAD
from ir_engine.indexing.provenance import collect_provenances
from ir_engine.indexing.recorded_sources import RecordedSources
from ir_engine.indexing.source_options import SourceOptions
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.source import Source, SourceFile, get_source_name
from ir_engine.store.manifest import Catalog
from ir_engine.store.reader import IndexReader


def describe_origin(reader: IndexReader) -> IndexOrigin:
    """Return the directory and the source paths of `reader`, without scanning the sources."""
    recorded = RecordedSources(reader)
    paths = [
        Path(recorded.paths[name]) if name in recorded.paths else None
        for name, state in recorded.catalog.items()
        if state.files or not state.path
    ]
    return IndexOrigin(Path(reader.directory).absolute(), paths, partial(_scan_inputs, recorded))


def _scan_inputs(recorded: RecordedSources) -> Inputs:
    reader, catalog = recorded.reader, recorded.catalog
    sources: list[Source] = [recorded.scan_source(name) for name in recorded.paths if catalog[name].files]
    files = {file.key: file for source in sources for file in source.files}
    provenances = collect_provenances(reader, reader.list_doc_ids())
    errors = (_describe_mismatch(provenance, files.get(provenance.file), catalog) for provenance in provenances)
    error_keys = frozenset(
        key
        for state in catalog.values()
        for key, entries in state.skipped.items()
        if any(entry.row is None for entry in entries)
    )

    def get_options(file_key: str) -> ReadOptions:
        return SourceOptions(reader.settings.reading, catalog[get_source_name(file_key)].options).get_options(file_key)

    return Inputs(
        sources,
        [],
        ReadOptions(),
        partly_read_keys=error_keys.intersection(provenance.file for provenance in provenances),
        get_indexed_options=get_options,
        clean_error=next(filter(None, errors), ""),
    )


def _describe_mismatch(provenance: Provenance, file: SourceFile | None, catalog: Catalog) -> str:
    """Return why the stored rows of `provenance` may not be those of `file`, or "" if they are."""
    state = catalog.get(provenance.source)
    if not state or not state.path:
        return "The index has records that came from no file. Name the files as the source, or use list_removed."
    if provenance.mtime_ns is None:
        return f"The index has no modification time for {provenance.file}. Rebuild it, or name the files as the source."
    version = state.files.get(provenance.file)
    if file and (file.mtime_ns == provenance.mtime_ns if version == UNREAD else file.version == version):
        return ""
    condition = "has changed" if file else "was removed"
    return f"{provenance.file} {condition} since it was indexed, so nothing was written. Update the index first."
