"""The index writer, which accumulates the changes of one commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.languages import AUTO_LANGUAGE
from ir_engine.errors import UsageError
from ir_engine.indexing.embedding import EmbeddingWriter
from ir_engine.indexing.ingest import get_max_document_bytes, ingest_tasks
from ir_engine.indexing.merge import NewIds, create_merge_tasks, select_merge_segments
from ir_engine.indexing.migration import migrate_index
from ir_engine.indexing.refit_directory import delete_abandoned_refit
from ir_engine.indexing.task_size import BATCH_BYTES
from ir_engine.lsa.confidence import count_new_unexplained
from ir_engine.lsa.model import has_themes
from ir_engine.store.commit import commit_manifest, lock_for_writing
from ir_engine.store.manifest import Manifest, Settings
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I64
from ir_engine.util.executor import Executor, get_core_count, start_executor

# Phrases and themes are fitted again once this ratio of the documents has changed.
REFIT_CHANGED_RATIO = 0.25
# They are also fitted again once the new documents that the themes explain poorly exceed both of these. The ratio
# bounds the amortised cost of an add, and fewer documents than the count would seldom get a theme.
REFIT_UNEXPLAINED_RATIO = 0.02
REFIT_UNEXPLAINED_COUNT = 10

_DEFAULT_MEMORY = 3 << 30
_MIN_MEMORY = 1 << 30
# The memory that a build needs with any number of threads, and the memory that each thread adds.
_SHARED_MEMORY, _THREAD_MEMORY = 700 << 20, 320 << 20


@dataclass(frozen=True)
class Resources:
    """What a write may use.

    Attributes:
        memory: The memory budget in bytes, or None for the default. It limits threads and document size.
        scheduler: The address or client of a Dask cluster, or None for local threads.
        embedding_model: The embedding model, or None for that of the index.
        defer_refit: Whether a commit leaves a refit that is due to the caller.
    """

    memory: int | None = None
    scheduler: Any = None
    embedding_model: Any = None
    defer_refit: bool = False

    def __post_init__(self) -> None:
        if self.memory is not None and (not isinstance(self.memory, int) or self.memory < _MIN_MEMORY):
            raise UsageError(f"memory must be a number of bytes, at least 1 GB, not {self.memory!r}.")

    @property
    def thread_count(self) -> int:
        return max(1, min(get_core_count(), ((self.memory or _DEFAULT_MEMORY) - _SHARED_MEMORY) // _THREAD_MEMORY))


def _has_many_changes(manifest: Manifest) -> bool:
    return manifest.changed > REFIT_CHANGED_RATIO * manifest.fitted


def is_refit_due(reader: IndexReader) -> bool:
    """Return whether the model of `reader`, whose segments are all projected, must be fitted again."""
    if reader.settings.keyword_only:
        return False
    max_unexplained = max(REFIT_UNEXPLAINED_COUNT, REFIT_UNEXPLAINED_RATIO * reader.manifest.fitted)
    return _has_many_changes(reader.manifest) or count_new_unexplained(reader) > max_unexplained


class IndexWriter:
    """A pending commit. Get one from `create_writer` or `open_writer`, which hold the write lock.

    Attributes:
        batch_bytes: The target input size of a task, and so of a segment.
        base: The commit that the write started from.
        reader: `base` with the changes so far.
        catalog: The state of each source. Callers change it in place.
        executor: Runs the tasks of the write.
        embeddings: Embeds the new passages, if the index has an embedding model.
        max_document_bytes: The size of the largest document that the memory budget admits.
    """

    batch_bytes = BATCH_BYTES

    def __init__(self, base: IndexReader, executor: Executor, resources: Resources) -> None:
        self.base = self.reader = base
        self.catalog = base.read_catalog()
        self.executor = executor
        self.embeddings = EmbeddingWriter(base, resources.embedding_model, resources.scheduler is not None)
        self._defer_refit = resources.defer_refit
        self.max_document_bytes = get_max_document_bytes(resources.memory or _DEFAULT_MEMORY)

    def update_manifest(self, manifest: Manifest | None = None, **changes: Any) -> None:
        """Reopen `reader` on `manifest`, or on the current manifest, with the fields in `changes` replaced."""
        manifest = replace(manifest or self.reader.manifest, **changes)
        self.reader = IndexReader(self.base.directory, manifest, earlier=self.reader)

    def delete_documents(self, doc_ids: I64) -> None:
        """Mark `doc_ids` as deleted, and drop the segments that have no live document."""
        refs = {segment: segment.ref for segment in self.reader.segments}
        for segment, local_doc_ids, _ in self.reader.group_by_segment(doc_ids):
            deleted = np.union1d(segment.ref.deleted_doc_ids, local_doc_ids).astype("<u2")
            refs[segment] = replace(segment.ref, deleted=deleted.tobytes())
        self.update_manifest(segments=[ref for ref in refs.values() if ref.live_count])

    def merge_segments(self, segments: list[SegmentReader], new_ids: NewIds) -> None:
        """Rewrite `segments` without their deleted documents, and with the external ids in `new_ids`."""
        if tasks := create_merge_tasks(segments, self.batch_bytes, new_ids):
            ingested = ingest_tasks(self.reader, tasks, self.executor, "Merging", sum(task.size for task in tasks))
            kept = [segment.ref for segment in self.reader.segments if segment not in segments]
            self.update_manifest(segments=kept + [written.ref for written in ingested.segments])

    def commit(self, changed_count: int, *, refit: bool = False) -> bool:
        """Merge, update the model and commit. Returns whether the model was fitted again.

        `changed_count` documents were added, replaced or deleted. `refit` purges all deletions and forces a fit.
        """
        self.merge_segments(select_merge_segments(self.reader.segments, self.batch_bytes, force=refit), {})
        self.update_manifest(changed=self.reader.manifest.changed + changed_count)
        refitted = not self.reader.settings.keyword_only and self._update_model(refit)
        self._preserve_clusters()
        self.update_manifest(self.embeddings.embed_segments(self.reader, self.executor, refit))
        commit_manifest(self.base.directory, self.reader.manifest, self.catalog)
        self.embeddings.delete_checkpoints()
        return refitted

    def _preserve_clusters(self) -> None:
        """Keep the base's clusters until the next fit. They are stored only if the segments that define them change."""
        base, manifest = self.base.manifest, self.reader.manifest
        count = base.fitted_segment_count
        if manifest.model != base.model or not has_themes(self.base):
            self.update_manifest(fitted_segments=None, clusters=None)
        elif base.clusters:
            return
        elif [ref.file for ref in manifest.segments[:count]] == [ref.file for ref in base.segments[:count]]:
            self.update_manifest(fitted_segments=count)
        else:
            from ir_engine.lsa.cluster_model import write_cluster_model

            self.update_manifest(fitted_segments=None, clusters=write_cluster_model(self.base))

    def _update_model(self, refit: bool) -> bool:
        """Project the new segments into the current themes, or fit a new model. Returns True for the latter."""
        from ir_engine.indexing.training import project_new_segments, train_model

        if not refit and (self._defer_refit or not _has_many_changes(self.reader.manifest)):
            self.update_manifest(project_new_segments(self.reader, self.executor))
            if self._defer_refit or not is_refit_due(self.reader):
                return False
        self.update_manifest(train_model(self.reader, self.executor))
        return True


@contextmanager
def create_writer(directory: Path, settings: Settings, overwrite: bool, resources: Resources) -> Iterator[IndexWriter]:
    """Lock `directory`, and yield a writer of a new, empty index."""
    stopwords = [] if settings.language == AUTO_LANGUAGE else sorted(Analyzer(settings.language).stopwords)
    manifest = Manifest(settings, stopwords)
    with (
        lock_for_writing(directory, create=True, overwrite=overwrite),
        start_executor(resources.scheduler, resources.thread_count) as executor,
    ):
        yield IndexWriter(IndexReader(directory, manifest), executor, resources)


@contextmanager
def open_writer(reader: IndexReader, resources: Resources) -> Iterator[IndexWriter]:
    """Lock the index, and yield a writer on top of its latest commit, which may be newer than `reader`."""
    with lock_for_writing(reader.directory), start_executor(resources.scheduler, resources.thread_count) as executor:
        delete_abandoned_refit(reader.directory)
        migrate_index(reader.directory)  # `reader` may have opened it while it was read-only.
        yield IndexWriter(IndexReader.open(reader.directory, reader), executor, resources)
