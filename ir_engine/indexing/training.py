"""Fitting the phrases and the LSA themes to the live documents, and projecting segments into the theme space.

A row of the matrix is a passage or a short document, and "document frequency" counts those rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ir_engine.analysis.data_filter import find_data_tokens, remove_data, remove_tokens
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.analysis.token_stream import TokenStream
from ir_engine.lsa.confidence import (
    compute_document_confidence,
    compute_document_coverage,
    compute_idf,
    find_unexplained,
    get_unknown_idf,
)
from ir_engine.lsa.model import (
    LsaModel,
    ThemeSections,
    encode_theme_sections,
    has_themes,
    write_model,
    write_scratch_model,
)
from ir_engine.lsa.rotation import compute_rotation
from ir_engine.lsa.svd import compute_truncated_svd
from ir_engine.lsa.tfidf import SparseRows, TfidfVectorizer
from ir_engine.store.container import ContainerFile, FileRef, write_container
from ir_engine.store.manifest import Manifest
from ir_engine.store.passages import split_into_passages
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import get_word_shapes, read_live_vocabulary
from ir_engine.terms.extraction import find_phrases
from ir_engine.terms.phrase import Phrase
from ir_engine.util import filesystem, progress
from ir_engine.util.arrays import F32, F64, I64, U64, Array, compute_offsets
from ir_engine.util.executor import Executor
from ir_engine.vectors.ivf import TRAINING_VECTORS_PER_CELL, build_vector_sections, choose_cell_count, train_centroids

_MIN_PRUNED_DOC_COUNT = 1000  # From this many documents on, a term needs a doc_freq of 2 to become a column.
_MAX_COLUMNS = 100_000
_MAX_UNMERGED_STATS = 32  # Bounds the memory for per-segment term statistics.
_SEGMENT_RANGE = 1 << 32  # Exceeds any segment index.


class _TermStats(NamedTuple):
    """Parallel arrays for the candidate columns, by ascending term hash."""

    term_hashes: U64
    doc_freqs: I64
    # The maximum over segments of `doc_freq * _SEGMENT_RANGE - segment_index`. It identifies the first segment in
    # which the term has its highest doc_freq.
    segment_ranks: I64


class _RowFile(NamedTuple):
    """One segment's tf-idf rows in a scratch file, so that memory does not grow with the corpus."""

    directory: Path
    file: FileRef
    entry_count: int

    def load(self) -> SparseRows:
        container = ContainerFile.open(self.directory, self.file)
        return SparseRows(container["offsets"], container["columns"], container["weights"])


class _UnitRows(NamedTuple):
    """A tf-idf row, a coverage and a vector id for each live passage or short document of a segment."""

    rows: SparseRows
    coverage: F64
    vector_ids: I64


def _read_units(segment: SegmentReader, keep_short_numbers: bool = False) -> tuple[TokenStream, I64]:
    """Return the tokens of each live passage or short document, without data, and their vector ids."""
    tokens = segment.read_tokens(words=False)
    is_data = find_data_tokens(tokens, get_word_shapes(segment), keep_short_numbers=keep_short_numbers)
    units, vector_ids = split_into_passages(segment, segment.live_doc_ids, tokens)
    return remove_tokens(units, is_data), vector_ids


def _count_terms(phrase_hashes: U64, indexed_segment: tuple[int, SegmentReader]) -> _TermStats:
    """Return the statistics of the content terms and phrases in the live passages of one segment."""
    segment_index, segment = indexed_segment
    hashes = np.sort(np.concatenate([segment.terms.hashes[~is_stopword(segment.terms.hashes)], phrase_hashes]))
    vectorizer = TfidfVectorizer(hashes, np.ones(len(hashes), np.float32), phrase_hashes)
    # A short number is in no row, so its theme vector is zero. It gets a column, or it would count as an unknown word.
    tokens = _read_units(segment, keep_short_numbers=True)[0]
    columns = vectorizer.vectorize_stream(tokens, segment.terms).columns
    doc_freqs = np.bincount(columns, minlength=len(hashes))
    present = np.flatnonzero(doc_freqs)
    return _TermStats(hashes[present], doc_freqs[present], doc_freqs[present] * _SEGMENT_RANGE - segment_index)


def _merge_stats(stats: list[_TermStats]) -> _TermStats:
    hashes, doc_freqs, ranks = map(np.concatenate, zip(*stats, strict=True))
    order = np.argsort(hashes)
    hashes = hashes[order]
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)])
    return _TermStats(
        hashes[starts], np.add.reduceat(doc_freqs[order], starts), np.maximum.reduceat(ranks[order], starts)
    )


def _select_columns(segment_stats: Iterable[_TermStats], doc_count: int) -> _TermStats:
    """Return the statistics of the terms with the highest doc_freq."""
    pending: list[_TermStats] = []
    for stats in segment_stats:
        pending = [_merge_stats([*pending, stats])] if len(pending) == _MAX_UNMERGED_STATS else [*pending, stats]
    hashes, doc_freqs, ranks = _merge_stats(pending)
    eligible = np.flatnonzero(doc_freqs >= (1 if doc_count < _MIN_PRUNED_DOC_COUNT else 2))
    selected = np.sort(eligible[np.argsort(-doc_freqs[eligible], kind="stable")[:_MAX_COLUMNS]])
    return _TermStats(hashes[selected], doc_freqs[selected], ranks[selected])


def _find_column_names(reader: IndexReader, columns: _TermStats, phrases: list[Phrase]) -> list[str]:
    """Return each column's phrase, or its most frequent word in the segment where its doc_freq is highest."""
    phrase_texts = {phrase.key: phrase.text for phrase in phrases}
    names = [phrase_texts.get(term_hash, "") for term_hash in columns.term_hashes.tolist()]
    segment_indexes = np.where([bool(name) for name in names], -1, -columns.segment_ranks % _SEGMENT_RANGE)
    for segment_index, segment in enumerate(reader.segments):
        selected, terms = np.flatnonzero(segment_indexes == segment_index), segment.terms
        offsets, word_ids = segment.term_words
        if segment.ref.deleted:  # Within each term, move the words of live documents to the front.
            word_counts = np.bincount(segment.read_tokens(words=False).codes >> 1, minlength=len(terms.word_term_ids))
            word_ids = word_ids[np.lexsort((word_counts[word_ids] == 0, terms.word_term_ids[word_ids]))]
        most_frequent = word_ids[offsets[terms.hashes.searchsorted(columns.term_hashes[selected])]]
        surface_forms = map(read_live_vocabulary(segment).get_surface_form, most_frequent.tolist())
        for column, surface_form in zip(selected.tolist(), surface_forms, strict=True):
            names[column] = surface_form
        segment.container.release_pages()
    return names


def _compute_rows(
    vectorizer: TfidfVectorizer, unknown_idf: float, segment: SegmentReader, tokens: TokenStream, vector_ids: I64
) -> _UnitRows:
    coverage = compute_document_coverage(vectorizer, unknown_idf, tokens, segment.terms)
    return _UnitRows(vectorizer.vectorize_stream(tokens, segment.terms), coverage, vector_ids)


def _write_rows(vectorizer: TfidfVectorizer, unknown_idf: float, segment: SegmentReader) -> _RowFile:
    rows, coverage, vector_ids = _compute_rows(vectorizer, unknown_idf, segment, *_read_units(segment))
    sections: dict[str, Array] = {
        "offsets": rows.starts,
        "columns": rows.columns,
        "weights": rows.weights,
        "coverage": coverage,
        "vector_ids": vector_ids,
    }
    return _RowFile(segment.directory, write_container(segment.directory, "tmp", None, sections), len(rows.columns))


def _project_sample(rows: SparseRows, stride: int, term_vectors: F32) -> F32:
    """Return the theme vector of every `stride`-th row."""
    row_sizes = np.diff(rows.starts)
    is_sampled = np.repeat(np.arange(len(rows)) % stride == 0, row_sizes)
    sample = SparseRows(compute_offsets(row_sizes[::stride]), rows.columns[is_sampled], rows.weights[is_sampled])
    return sample.multiply(term_vectors)


def _fit_themes(reader: IndexReader, phrases: list[Phrase], executor: Executor) -> tuple[ThemeSections, list[_RowFile]]:
    """Return the theme space and each segment's rows. Both are empty if the corpus supports no theme.

    The steps are tf-idf weighting, randomized SVD, rotation of the axes, and k-means for the IVF centroids.
    """
    phrase_hashes = np.unique(np.array([phrase.key for phrase in phrases], np.uint64))
    with progress.track_step("Weighting terms"):
        segment_stats = executor.map(partial(_count_terms, phrase_hashes), enumerate(reader.segments))
        columns = _select_columns(segment_stats, reader.unit_count)
        if not len(columns.term_hashes):
            return {}, []
        idf = compute_idf(reader.unit_count, columns.doc_freqs).astype(np.float32)
        vectorizer = TfidfVectorizer(columns.term_hashes, idf, phrase_hashes)
        unknown_idf = float(compute_idf(reader.unit_count, 0))
        blocks = list(executor.map(partial(_write_rows, vectorizer, unknown_idf), reader.segments))
    entry_counts = [block.entry_count for block in blocks]
    vectors, singular_values = compute_truncated_svd(blocks, entry_counts, len(idf), reader.settings.themes, executor)
    if not len(singular_values):
        return {}, []
    rotation = compute_rotation(vectors, singular_values)
    vectors = vectors @ rotation
    cell_count = choose_cell_count(reader.unit_count)
    stride = max(1, reader.unit_count // (cell_count * TRAINING_VECTORS_PER_CELL))
    sections = encode_theme_sections(
        vectorizer,
        doc_freqs=columns.doc_freqs,
        column_names=_find_column_names(reader, columns, phrases),
        term_vectors=vectors,
        singular_values=singular_values,
        rotation=rotation,
        centroids=train_centroids(
            np.concatenate([_project_sample(block.load(), stride, vectors) for block in blocks]), cell_count
        ),
    )
    return sections, blocks


def _write_vectors(directory: Path, model_file: FileRef, source: tuple[SegmentReader, _RowFile | None]) -> FileRef:
    """Write and sync the theme vectors of one segment, from its stored rows if there are any. Deleted ones are zero."""
    (segment, row_file), model = source, LsaModel(ContainerFile.open(directory, model_file))
    compute_rows = partial(_compute_rows, model.vectorizer, get_unknown_idf(model), segment)
    if row_file:
        stored = ContainerFile.open(directory, row_file.file)
        blocks = [_UnitRows(row_file.load(), stored["coverage"], stored["vector_ids"])]
    else:
        blocks = [compute_rows(*_read_units(segment))]
    passage_counts = np.diff(segment.passage_offsets)
    if len(long_doc_ids := np.flatnonzero(segment.is_live & (passage_counts > 0))):
        tokens = remove_data(segment.read_tokens(long_doc_ids, words=False), get_word_shapes(segment))
        blocks.append(compute_rows(tokens, long_doc_ids))
    local_doc_ids = segment.list_vector_doc_ids()
    projections, confidence = np.zeros((len(local_doc_ids), model.theme_count), np.float32), np.ones(len(local_doc_ids))
    for rows, coverage, vector_ids in blocks:
        projections[vector_ids] = block_projections = rows.multiply(model.term_vectors)
        confidence[vector_ids] = compute_document_confidence(model, block_projections, coverage)
    sections = build_vector_sections(projections, confidence, local_doc_ids, model.centroids)
    sections["unexplained"] = find_unexplained(confidence[: len(segment)]).astype(np.uint16)
    file = write_container(directory, "vectors", None, sections)
    filesystem.sync_path(directory / file.name)
    return file


def _project_segments(
    directory: Path, model_file: FileRef, sources: Sequence[tuple[SegmentReader, _RowFile | None]], executor: Executor
) -> list[FileRef]:
    """Return a new vector file for each of `sources`."""
    files = []
    # There is one worker per core, so BLAS must be single-threaded.
    with progress.track_step("Projecting documents", len(sources)) as advance, threadpool_limits(1):
        for file in executor.map(partial(_write_vectors, directory, model_file), sources):
            files.append(file)
            advance(1)
    return files


def train_model(reader: IndexReader, executor: Executor) -> Manifest:
    """Return the manifest of `reader` with a new model, and new vectors for every segment."""
    directory, settings = reader.directory, reader.settings
    phrases = find_phrases(reader, executor) if settings.phrases and reader.doc_count else []
    sections, blocks = _fit_themes(reader, phrases, executor) if settings.themes and reader.doc_count else ({}, [])
    # Workers read a scratch copy of the model, since `unexplained_count` depends on their output.
    sources = list(zip(reader.segments, blocks, strict=True)) if blocks else []
    files = _project_segments(directory, write_scratch_model(directory, sections), sources, executor) if blocks else []
    unexplained_count = sum(len(ContainerFile.open(directory, file)["unexplained"]) for file in files)
    model_file = write_model(directory, sections, phrases, unexplained_count)
    refs = [replace(ref, vectors=files[index] if files else None) for index, ref in enumerate(reader.manifest.segments)]
    return replace(reader.manifest, model=model_file, segments=refs, fitted=reader.doc_count, changed=0)


def project_new_segments(reader: IndexReader, executor: Executor) -> Manifest:
    """Return the manifest of `reader` with vectors, in the current theme space, for the segments that have none."""
    manifest = reader.manifest
    if not (manifest.model and has_themes(reader)):
        return manifest
    new_segments = [(segment, None) for segment in reader.segments if not segment.ref.vectors]
    files = iter(_project_segments(reader.directory, manifest.model, new_segments, executor))
    return replace(manifest, segments=[replace(ref, vectors=ref.vectors or next(files)) for ref in manifest.segments])
