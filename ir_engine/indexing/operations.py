"""The write operations of an index. Each makes at most one commit."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ir_engine.analysis.languages import AUTO_LANGUAGE, resolve_language
from ir_engine.errors import NotFoundError, SourceError
from ir_engine.indexing.changes import Changes
from ir_engine.indexing.planning import DEFAULTABLE_OPTIONS, WriteRequest
from ir_engine.indexing.recorded_sources import RecordedSources
from ir_engine.indexing.source_options import SourceOptions
from ir_engine.indexing.sync import index_sources
from ir_engine.indexing.tombstones import add_tombstones
from ir_engine.indexing.writer import Resources, create_writer, open_writer
from ir_engine.sources.discovery import FilterFactory, SourceLike, SourceNames, require_distinct_names, scan_sources
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.path_filter import PathFilter
from ir_engine.sources.source import PathSource
from ir_engine.store.manifest import Settings
from ir_engine.store.reader import IndexReader
from ir_engine.util.validation import validate_integer

MAX_THEMES = 1024


def build_index(
    directory: Path,
    source: SourceLike,
    name: SourceNames,
    from_whoosh: bool,
    settings: Settings,
    overwrite: bool,
    resources: Resources,
) -> Changes:
    """Create an index of `source` in `directory`. An existing index is replaced only if `overwrite` is set."""
    settings = replace(settings, themes=validate_integer("themes", settings.themes, 0, MAX_THEMES))
    if settings.spacy_model and settings.phrases:
        from ir_engine.terms.tagger import load_tagger

        if Path(settings.spacy_model).exists():  # A later refit may have another working directory.
            settings = replace(settings, spacy_model=str(Path(settings.spacy_model).absolute()))
        tagger = load_tagger(settings.language, settings.spacy_model)  # Rejects an invalid model before any work.
        if settings.language == AUTO_LANGUAGE and not isinstance(tagger, str):
            settings = replace(settings, language=resolve_language(tagger.language))
    options = SourceOptions(settings.reading, {})
    sources = require_distinct_names(
        scan_sources(source, name, directory, lambda name, _: options.create_path_filter(name))
    )
    with create_writer(directory, settings, overwrite, resources) as writer:
        return index_sources(writer, sources, WriteRequest(True, {}, from_whoosh=from_whoosh))


def update_index(
    reader: IndexReader, source: SourceLike, name: SourceNames, request: WriteRequest, resources: Resources
) -> Changes:
    """Update or add `source`, on top of the latest commit of the index that `reader` has open."""
    options = {option: value for option, value in request.overrides.items() if option in DEFAULTABLE_OPTIONS}
    ReadOptions(**options, encoding=request.overrides.get("encoding"))  # Validates the values.
    sources = scan_sources(source, name, reader.directory, _create_filter_factory(reader, request))
    with open_writer(reader, resources) as writer:
        settings = writer.base.settings
        defaults = {option: value for option, value in options.items() if not settings.reading[option]}
        if request.base_url is not None and (request.base_url or None) != settings.reading.get("base_url"):
            defaults["base_url"] = request.base_url or None
        if defaults:
            writer.update_manifest(settings=replace(settings, reading=settings.reading | defaults))
        return index_sources(writer, sources, request)


def sync_index(reader: IndexReader, prune: bool, resources: Resources) -> Changes:
    """Update every recorded source of the latest commit, which `reader` has open."""
    recorded = RecordedSources(reader)
    if not recorded.paths and resources.embedding_model is None:
        raise SourceError(f"{reader.directory} has no file or directory as a source. Name the source to index.")
    sources, unavailable = recorded.scan_all(prune)
    changes = update_scanned_sources(reader, sources, resources, prune)
    return replace(changes, skipped=(*unavailable, *changes.skipped))


def update_scanned_sources(
    reader: IndexReader, sources: list[PathSource], resources: Resources, prune: bool = False
) -> Changes:
    """Update recorded `sources` with their stored options."""
    with open_writer(reader, resources) as writer:
        return index_sources(writer, list(sources), WriteRequest(True, {}, prune))


def _create_filter_factory(reader: IndexReader, request: WriteRequest) -> FilterFactory:
    """Return the filters that spare the walk an excluded directory. `plan_write` applies the globs to the files."""
    read_catalog = cache(lambda: IndexReader.open(reader.directory, reader).read_catalog())

    def create_filter(name: str, path: Path) -> PathFilter | None:
        if "exclude" in request.overrides:
            return PathFilter({}, {name: request.overrides["exclude"]})
        state = read_catalog().get(name)
        if state is None or not state.files or state.path != str(path.resolve()):
            return None
        return SourceOptions(reader.settings.reading, state.options).create_path_filter(name)

    return create_filter


def delete_documents(reader: IndexReader, ids: str | Iterable[str], resources: Resources) -> Changes:
    """Delete the documents with the external `ids`. Unknown ids are reported, not rejected."""
    external_ids = dict.fromkeys(map(str, ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]))
    with open_writer(reader, resources) as writer:
        found = {}
        for external_id in external_ids:
            with suppress(NotFoundError):
                found[external_id] = writer.base.find_doc_id(external_id)
        doc_ids = np.array(list(found.values()), np.int64)
        add_tombstones(writer.catalog, writer.base, doc_ids)
        writer.delete_documents(doc_ids)
        refitted = bool(found) and writer.commit(len(found))
        unknown_ids = tuple(external_id for external_id in external_ids if external_id not in found)
        return Changes(writer.reader.doc_count, deleted=len(found), refitted=refitted, unknown_ids=unknown_ids)


def refit_index(reader: IndexReader, themes: int | None, resources: Resources) -> Changes:
    """Purge deleted documents and fit the model again, with `themes` themes unless that is None."""
    with open_writer(reader, resources) as writer:
        settings = writer.base.settings
        if themes is not None:
            writer.update_manifest(settings=replace(settings, themes=validate_integer("themes", themes, 0, MAX_THEMES)))
        drops_model = writer.reader.settings.keyword_only and not settings.keyword_only
        if drops_model:  # A commit fits nothing for a keyword-only index, so the old model would stay.
            segments = [replace(ref, vectors=None) for ref in writer.reader.manifest.segments]
            writer.update_manifest(model=None, segments=segments, fitted=0)
        refitted = writer.commit(0, refit=True) or drops_model
        return Changes(writer.reader.doc_count, refitted=refitted)
