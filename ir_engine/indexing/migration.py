"""Migrating an index of format 1, by indexing its stored records again. Its sources are not needed."""

import errno
import logging
import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.errors import StoreError, UsageError
from ir_engine.indexing.field_types import merge_field_types
from ir_engine.indexing.fingerprints import STALE_FINGERPRINT
from ir_engine.indexing.ingest import ingest_tasks
from ir_engine.indexing.merge import create_merge_tasks
from ir_engine.indexing.provenance import collect_provenances, select_source_documents
from ir_engine.indexing.task_size import BATCH_BYTES
from ir_engine.indexing.upgrade import recover_tombstones
from ir_engine.store.commit import commit_manifest, lock_for_writing
from ir_engine.store.container import is_older_format
from ir_engine.store.manifest import MANIFEST_FILE, Catalog, Manifest, SourceState
from ir_engine.store.reader import IndexReader
from ir_engine.util.executor import Executor, start_executor

logger = logging.getLogger(__name__)

_READ_ONLY_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS)


def open_migrated(directory: Path, earlier: IndexReader | None) -> IndexReader:
    """Migrate the index and open it. A read-only index is migrated to a temporary directory instead."""
    try:
        with lock_for_writing(directory):
            migrate_index(directory)
    except StoreError as error:
        if getattr(error.__cause__, "errno", None) not in _READ_ONLY_ERRORS:
            raise
        reader = IndexReader.open(directory, earlier)
        return reader if reader is earlier else _migrate_to_temporary_directory(reader)
    return IndexReader.open(directory, earlier)


def migrate_index(directory: Path) -> None:
    """Migrate the index in one commit, if it has an older format. The caller holds the write lock."""
    if is_older_format(directory / MANIFEST_FILE):
        reader = IndexReader.open(directory)
        commit_manifest(directory, _reindex_documents(reader, directory), _migrate_catalog(reader))
        logger.warning(
            "Converted %s to the current format. Run `index` again to give files their structure.", directory
        )


def _migrate_to_temporary_directory(reader: IndexReader) -> IndexReader:
    logger.warning("%s is read-only and has an older format, so it is converted each time it opens.", reader.directory)
    temporary_directory = Path(tempfile.mkdtemp(prefix="ir-engine-"))
    # `migrated` references `reader` through `read_catalog`, so the files last as long as either.
    weakref.finalize(reader, shutil.rmtree, temporary_directory, ignore_errors=True)
    try:
        manifest = _reindex_documents(reader, temporary_directory)
    except OSError as error:
        raise StoreError(f"Converting {reader.directory} in {temporary_directory} failed: {error.strerror}.") from None
    migrated = IndexReader(temporary_directory, manifest, lambda: reader.read_catalog(), reader.commit_checksum)
    migrated.directory = reader.directory  # Its segments keep their own.
    return migrated


def _reindex_documents(reader: IndexReader, output_directory: Path) -> Manifest:
    """Write the live documents of `reader` and a new model to `output_directory`, and return their manifest."""
    stopwords = sorted(Analyzer(reader.settings.language).stopwords)
    manifest = Manifest(reader.settings, stopwords, reader.manifest.generation)
    tasks = create_merge_tasks(reader.segments, BATCH_BYTES, {})
    with start_executor() as executor:
        total_bytes = sum(task.size for task in tasks)
        written = ingest_tasks(IndexReader(output_directory, manifest), tasks, executor, "Converting", total_bytes)
        fields = merge_field_types(reader.fields, written.segments)
        manifest = replace(manifest, segments=[segment.ref for segment in written.segments], fields=fields)
        return manifest if reader.settings.keyword_only else _fit_model(output_directory, manifest, executor)


def _fit_model(directory: Path, manifest: Manifest, executor: Executor) -> Manifest:
    from ir_engine.indexing.training import train_model
    from ir_engine.terms.tagger import load_tagger

    settings = manifest.settings
    if settings.phrases and settings.spacy_model:
        try:
            load_tagger(settings.language, settings.spacy_model)
        except UsageError as error:  # The index must open even if its tagger has been removed.
            logger.warning("Phrases are found without the configured tagger. %s", error)
            manifest = replace(manifest, settings=replace(settings, spacy_model=None))
    return replace(train_model(IndexReader(directory, manifest), executor), settings=settings)


def _migrate_catalog(reader: IndexReader) -> Catalog:
    catalog = reader.read_catalog()
    for name, state in catalog.items():
        if state.files:
            if not state.options:
                recover_tombstones(state, reader, name)
            state.fingerprints |= dict.fromkeys(_select_files_to_reread(state, reader, name), STALE_FINGERPRINT)
    return catalog


def _select_files_to_reread(state: SourceState, reader: IndexReader, name: str) -> set[str]:
    """Return the keys of the files that gain from the current readers, and from which the user deleted nothing.

    Format 1 has no record of a deleted document once its segment is merged, so reading its file again would restore it.
    That excludes tables, which have no structure to gain, and files that have neither a document nor an error.
    """
    provenances = collect_provenances(reader, select_source_documents(reader, name))
    table_keys = {provenance.file for provenance in provenances if provenance.unit == "row"}
    keys = {provenance.file for provenance in provenances} | state.skipped.keys()
    return (keys & state.files.keys()) - table_keys - state.tombstones.keys()
