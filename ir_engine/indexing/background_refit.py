"""Fitting the model on a snapshot without the writer's lock, and committing it on top of the later changes."""

from dataclasses import replace
from pathlib import Path

from ir_engine.indexing.changes import Changes
from ir_engine.indexing.refit_directory import lock_refit_directory
from ir_engine.indexing.training import train_model
from ir_engine.indexing.writer import IndexWriter, Resources, open_writer
from ir_engine.store.manifest import Manifest
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util import filesystem
from ir_engine.util.executor import start_executor


def refit_snapshot(snapshot: IndexReader, resources: Resources) -> Changes | None:
    """Fit the model of `snapshot` and commit it. Returns None if another writer fits it, or has done so."""
    with lock_refit_directory(snapshot.directory) as scratch_directory:
        if scratch_directory is None:
            return None
        # The files stay mapped even if a commit deletes them. Only new files go to `scratch_directory`.
        reader = IndexReader(scratch_directory, snapshot.manifest, earlier=snapshot)
        reader.segments = [SegmentReader(scratch_directory, segment.ref, segment) for segment in snapshot.segments]
        with start_executor(None, max(1, resources.thread_count - 1)) as executor:  # One core is left for updates.
            fitted = train_model(reader, executor)
        with open_writer(snapshot, resources) as writer:
            if (writer.base.manifest.model, writer.base.settings) != (snapshot.manifest.model, snapshot.settings):
                return None
            _install_model(writer, fitted, scratch_directory, writer.base.manifest.changed - snapshot.manifest.changed)
            writer.commit(0)  # Projects the segments that were written since the snapshot.
            return Changes(writer.reader.doc_count, refitted=True)


def _install_model(writer: IndexWriter, fitted: Manifest, scratch_directory: Path, changed_count: int) -> None:
    """Move the model of `fitted` into the index, with the vectors of the segments that still exist."""
    vectors = {ref.file: ref.vectors for ref in fitted.segments}
    refs = [replace(ref, vectors=vectors.get(ref.file)) for ref in writer.base.manifest.segments]
    for file in filter(None, (fitted.model, *(ref.vectors for ref in refs))):
        filesystem.rename_path(scratch_directory / file.name, writer.base.directory / file.name)
    writer.update_manifest(model=fitted.model, segments=refs, fitted=fitted.fitted, changed=changed_count)
