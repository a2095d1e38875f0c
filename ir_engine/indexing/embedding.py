"""Giving each segment of a commit its embedding file. Only texts that have no stored vector are embedded."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import batched, compress
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ir_engine.embeddings.models import CALLABLE_NAME, Encoder, ModelOption, is_same_model, load_encoder
from ir_engine.embeddings.texts import read_embedding_texts
from ir_engine.embeddings.vector_cache import NO_TEXT, TEXT_HASHES, VectorCache
from ir_engine.errors import StoreError
from ir_engine.store.commit import list_checkpoints
from ir_engine.store.container import FileRef, is_older_format, write_container
from ir_engine.store.manifest import MANIFEST_FILE, EmbeddingModel, Manifest
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util import filesystem, progress
from ir_engine.util.arrays import F32, I64, U64, Array
from ir_engine.util.executor import Executor
from ir_engine.util.plurals import format_count
from ir_engine.vectors.ivf import TRAINING_VECTORS_PER_CELL, build_vector_sections, choose_cell_count, train_centroids

CHECKPOINT_INTERVAL_SECONDS = 10
LOG_INTERVAL_SECONDS = 60
_MAX_CHECKPOINT_BATCHES = 512  # Bounds the memory with a fast model.
_ONNX_BATCH_SIZE = 8  # Texts in a task. Running tasks delay an interrupt.
_CALLABLE_BATCH_SIZE = 64
_RETRAIN_CELL_RATIO = 1.4  # The cell count is the square root of the vector count, so this is a doubled corpus.


class _TextStats(NamedTuple):
    """Parallel arrays by vector id."""

    hashes: U64
    lengths: I64  # In characters.


class _Batch(NamedTuple):
    hashes: U64
    vectors: F32
    character_count: int


class EmbeddingWriter:
    """The embeddings of a pending commit.

    Attributes:
        model: The identity of the model, or None if the index has no embeddings.
        is_model_changed: Whether the model is new to the index, or has moved. That needs a commit.
    """

    def __init__(self, base: IndexReader, option: ModelOption | Encoder | None, is_cluster: bool) -> None:
        """Raises UsageError if `option` cannot be loaded, or is not the model of `base`."""
        self._base, self._is_cluster = base, is_cluster
        stored = base.manifest.embedding_model
        self._encoder = None if option is None else load_encoder(option, stored)
        self.model = stored
        if self._encoder and not (stored and stored.name == self._encoder.identity.name):
            self.model = self._encoder.identity
        self.is_model_changed = self.model != stored
        self._has_obsolete_checkpoints = False

    def embed_segments(self, reader: IndexReader, executor: Executor, refit: bool) -> Manifest:
        """Return the manifest of `reader` with an embedding file for each segment. `refit` retrains the centroids."""
        manifest = replace(reader.manifest, embedding_model=self.model)
        self._has_obsolete_checkpoints = refit
        if not self.model:
            return manifest
        cell_count = choose_cell_count(reader.unit_count)
        trained_count = reader.centroid_file.meta["cell_count"] if reader.centroid_file else 0
        retrain = refit or cell_count > _RETRAIN_CELL_RATIO * trained_count
        segments = [segment for segment in reader.segments if retrain or not segment.ref.embeddings]
        if not (segments or retrain):
            return manifest
        stats = list(executor.map(_read_text_stats, segments))
        hashes = np.concatenate([np.empty(0, np.uint64), *(entry.hashes for entry in stats)])
        cache = self._open_cache(self.model, reader, hashes)
        self._embed_missing(cache, segments, stats, executor)
        self._has_obsolete_checkpoints = True
        if retrain:
            hashes = hashes[hashes != NO_TEXT]
            sample = hashes[:: max(1, len(hashes) // (cell_count * TRAINING_VECTORS_PER_CELL))]
            centroids = train_centroids(cache.read_vectors(sample), cell_count)
            file = _write_file(reader, {"cell_count": cell_count}, {"centroids": centroids})
            manifest = replace(manifest, embedding_centroids=file)
        else:
            assert reader.centroid_file
            centroids = reader.centroid_file["centroids"]
        files = {}
        for segment, entry in zip(segments, stats, strict=True):
            vectors = cache.read_vectors(entry.hashes)
            sections = build_vector_sections(vectors, np.ones(len(vectors)), segment.list_vector_doc_ids(), centroids)
            files[segment.ref.file] = _write_file(reader, None, sections | {TEXT_HASHES: entry.hashes})
        refs = [replace(ref, embeddings=files.get(ref.file, ref.embeddings)) for ref in manifest.segments]
        return replace(manifest, segments=refs)

    def delete_checkpoints(self) -> None:
        """Call after the commit. One that wrote no embedding file keeps the checkpoints of an interrupted write."""
        for path in list_checkpoints(self._base.directory) if self._has_obsolete_checkpoints else ():
            filesystem.remove_path(path)

    def _open_cache(self, model: EmbeddingModel, reader: IndexReader, hashes: U64) -> VectorCache:
        cache, directory, previous = VectorCache(reader.directory, model, hashes), reader.directory, self._base
        if not previous.commit_checksum and not is_older_format(directory / MANIFEST_FILE):
            with suppress(StoreError):
                previous = IndexReader.open(directory)  # The index that a build replaces.
        if previous.manifest.embedding_model and is_same_model(model, previous.manifest.embedding_model):
            for segment in previous.segments:
                assert segment.embedding_container
                cache.add_file(segment.embedding_container)
        cache.load_checkpoints()
        return cache

    def _embed_missing(
        self, cache: VectorCache, segments: list[SegmentReader], stats: list[_TextStats], executor: Executor
    ) -> None:
        """Add the missing vectors to `cache`. The model is loaded only if there are any."""
        lengths: dict[int, int] = {}
        for entry in stats:
            is_missing = cache.find_missing(entry.hashes)
            lengths.update(zip(entry.hashes[is_missing].tolist(), entry.lengths[is_missing].tolist(), strict=True))
        if not lengths:
            return
        encoder = self._encoder or load_encoder(self._base.embedding_model, self.model)
        is_callable = encoder.identity.name == CALLABLE_NAME
        incomplete = list(compress(segments, (cache.find_missing(entry.hashes).any() for entry in stats)))
        texts = _read_missing_texts(incomplete, set(lengths))
        tasks = batched(texts, _CALLABLE_BATCH_SIZE if is_callable else _ONNX_BATCH_SIZE, strict=False)
        # A callable may not be thread-safe, and usually has its own threads.
        map_tasks = map if is_callable and not self._is_cluster else executor.map
        pending: list[_Batch] = []
        checkpoint_time = time.monotonic()
        with _track_progress(len(lengths), sum(lengths.values())) as advance:
            try:
                for batch in map_tasks(partial(_embed_batch, encoder), tasks):
                    pending.append(batch)
                    advance(batch.character_count)
                    is_due = time.monotonic() - checkpoint_time >= CHECKPOINT_INTERVAL_SECONDS
                    if is_due or len(pending) >= _MAX_CHECKPOINT_BATCHES:
                        _flush_batches(cache, pending)
                        checkpoint_time = time.monotonic()
            finally:
                _flush_batches(cache, pending)


@contextmanager
def _track_progress(passage_count: int, character_count: int) -> Iterator[progress.AdvanceCallback]:
    """Report progress in characters, to the listener and, for a job without a terminal, to the log."""
    label = f"Embedding {format_count(passage_count, 'passage')}"
    start_time = log_time = time.monotonic()
    done_ratio = 0.0

    def advance(amount: float) -> None:
        nonlocal done_ratio, log_time
        advance_listener(amount)
        done_ratio += amount / character_count
        if time.monotonic() - log_time >= LOG_INTERVAL_SECONDS:
            log_time = time.monotonic()
            remaining = timedelta(seconds=round((log_time - start_time) * (1 / done_ratio - 1)))
            progress.logger.info("%s: %.0f%%, %s left.", label, 100 * done_ratio, remaining)

    with progress.track_step(label, character_count) as advance_listener:
        yield advance


def _hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace")) or NO_TEXT + 1


def _read_text_stats(segment: SegmentReader) -> _TextStats:
    """Return the statistics of the live texts. A segment that has its embedding file needs only the hashes."""
    doc_ids = segment.list_vector_doc_ids()
    stats = _TextStats(np.full(len(doc_ids), NO_TEXT, np.uint64), np.zeros(len(doc_ids), np.int64))
    if segment.embedding_container:
        np.copyto(stats.hashes, segment.embedding_container[TEXT_HASHES], where=segment.is_live[doc_ids])
    else:
        for vector_id, text in read_embedding_texts(segment):
            stats.hashes[vector_id], stats.lengths[vector_id] = _hash_text(text), len(text)
    segment.container.release_pages()
    return stats


def _read_missing_texts(segments: list[SegmentReader], missing_hashes: set[int]) -> Iterator[str]:
    """Yield the text of each of `missing_hashes` once, and remove the hash."""
    for segment in segments:
        for _, text in read_embedding_texts(segment):
            if (text_hash := _hash_text(text)) in missing_hashes:
                missing_hashes.remove(text_hash)
                yield text
        segment.container.release_pages()


def _embed_batch(encoder: Encoder, texts: tuple[str, ...]) -> _Batch:
    hashes = np.array(list(map(_hash_text, texts)), np.uint64)
    return _Batch(hashes, encoder.encode_passages(list(texts)), sum(map(len, texts)))


def _flush_batches(cache: VectorCache, pending: list[_Batch]) -> None:
    if pending:
        hashes, vectors, _ = zip(*pending, strict=True)
        pending.clear()
        cache.write_checkpoint(np.concatenate(hashes), np.concatenate(vectors))


def _write_file(reader: IndexReader, meta: object, sections: dict[str, Array]) -> FileRef:
    file = write_container(reader.directory, "embeddings", meta, sections)
    filesystem.sync_path(reader.directory / file.name)
    return file
