"""The model of the corpus's clusters. It changes only with the theme model, so cluster numbers are stable until then.

It is fitted on first use, to the documents that the themes were fitted to. Those include the ones deleted since, which
keep their vectors, so every commit and process gets the same model. A commit that merges or drops a segment of these
documents stores the model instead, with a section for each field of `Grouping`.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ir_engine.lsa.grouping import (
    MAX_GROUPS,
    Grouping,
    choose_group_count,
    compute_centroid_similarities,
    group_texts,
)
from ir_engine.lsa.model import compute_document_rows, get_model
from ir_engine.lsa.tfidf import CsrArray
from ir_engine.store.container import FileRef, write_container
from ir_engine.store.doc_ids import get_segment_index
from ir_engine.store.reader import IndexReader
from ir_engine.util import filesystem
from ir_engine.util.arrays import F32, I32, I64, sample_indexes

_MAX_FITTED_DOCUMENTS = 20_000  # Above this, clusters are fitted on a sample and then all documents are assigned.


class Features(NamedTuple):
    """The doc ids that have a nonzero theme vector, with their vectors and their TF-IDF rows."""

    doc_ids: I64
    vectors: F32
    rows: CsrArray


class Clustering(NamedTuple):
    """A model, and parallel arrays of the members, their groups and their similarities to their centroids."""

    grouping: Grouping
    doc_ids: I64
    groups: I32
    similarities: F32


def fit_clustering(reader: IndexReader, doc_ids: I64, k: int | None, max_count: int) -> Clustering | None:
    """Cluster `doc_ids` into at most `k` groups, or else `max_count`. Returns None if none has a theme vector."""
    sample, other_ids = _split_sample(reader, doc_ids)
    if not len(sample.doc_ids):
        return None
    grouping, groups = _fit_grouping(sample, k, max_count)
    similarities = compute_centroid_similarities(sample.vectors, grouping.centroids, groups)
    return _add_members(reader, Clustering(grouping, sample.doc_ids, groups, similarities), other_ids)


def get_corpus_clustering(reader: IndexReader) -> Clustering | None:
    """Assign the live documents to the groups of the stable model, which are ordered by their size at fit time."""
    if file := reader.cluster_file:
        grouping = Grouping(file["centroids"], file["columns"], file["term_weights"], file["log_ratios"])
        return _add_members(reader, _make_empty_clustering(grouping), reader.list_doc_ids())
    if not (clustering := _fit_corpus_clustering(reader)):
        return None
    live_ids = reader.list_doc_ids()
    added_ids = live_ids[get_segment_index(live_ids) >= reader.manifest.fitted_segment_count]
    grouping, doc_ids, groups, similarities = _add_members(reader, clustering, added_ids)
    is_live = np.isin(doc_ids, live_ids)
    return Clustering(grouping, doc_ids[is_live], groups[is_live], similarities[is_live])


def write_cluster_model(reader: IndexReader) -> FileRef | None:
    """Write and sync the model of a commit that has not stored it. Returns None if there is no cluster."""
    if not (clustering := _fit_corpus_clustering(reader)):
        return None
    sections = vars(clustering.grouping)
    file = write_container(reader.directory, "model", None, sections, sections)
    filesystem.sync_path(reader.directory / file.name)
    return file


def _fit_corpus_clustering(reader: IndexReader) -> Clustering | None:
    """Cluster the documents of the fitted segments, live or deleted."""
    fitted_count = reader.manifest.fitted_segment_count
    bitset = reader.make_bitset(
        np.full(len(segment), index < fitted_count) for index, segment in enumerate(reader.segments)
    )
    sample, other_ids = _split_sample(reader, reader.list_doc_ids(bitset))
    if not len(sample.doc_ids):
        return None
    grouping = _fit_grouping(sample, None, MAX_GROUPS)[0]
    # The model assigns the sample too, so that the stored model alone gives the same groups.
    clustering = _add_members(reader, _assign_groups(grouping, sample), other_ids)
    sizes = np.bincount(clustering.groups)
    order = np.argsort(-sizes, kind="stable")
    selected = order[: np.count_nonzero(sizes)]
    grouping = replace(
        grouping,
        centroids=grouping.centroids[selected],
        term_weights=grouping.term_weights[:, selected],
        log_ratios=grouping.log_ratios[:, selected],
    )
    return clustering._replace(grouping=grouping, groups=np.argsort(order).astype(np.int32)[clustering.groups])


def _read_features(reader: IndexReader, doc_ids: I64) -> Features:
    vectors = reader.read_vectors(doc_ids)
    is_nonzero = vectors.any(axis=1)
    if not is_nonzero.all():
        doc_ids, vectors = doc_ids[is_nonzero], vectors[is_nonzero]
    rows = compute_document_rows(reader, doc_ids).to_csr(len(get_model(reader).term_vectors))
    return Features(doc_ids, vectors, rows)


def _split_sample(reader: IndexReader, doc_ids: I64) -> tuple[Features, I64]:
    """Return the features of a sample of `doc_ids`, and the other doc ids."""
    indexes = sample_indexes(len(doc_ids), _MAX_FITTED_DOCUMENTS)
    return _read_features(reader, doc_ids[indexes]), np.delete(doc_ids, indexes)


def _fit_grouping(sample: Features, k: int | None, max_count: int) -> tuple[Grouping, I32]:
    k = k or choose_group_count(sample.vectors, min(max_count, max(4, math.isqrt(len(sample.doc_ids)))))
    return group_texts(sample.vectors, sample.rows, k)


def _make_empty_clustering(grouping: Grouping) -> Clustering:
    return Clustering(grouping, np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))


def _assign_groups(grouping: Grouping, features: Features) -> Clustering:
    groups = grouping.assign_groups(features.vectors, features.rows)
    similarities = compute_centroid_similarities(features.vectors, grouping.centroids, groups)
    return Clustering(grouping, features.doc_ids, groups, similarities)


def _add_members(reader: IndexReader, clustering: Clustering, doc_ids: I64) -> Clustering:
    """Return `clustering` with `doc_ids` assigned to its groups."""
    chunks = [clustering[1:]]
    for start in range(0, len(doc_ids), _MAX_FITTED_DOCUMENTS):
        features = _read_features(reader, doc_ids[start : start + _MAX_FITTED_DOCUMENTS])
        chunks.append(_assign_groups(clustering.grouping, features)[1:])
    return Clustering(clustering.grouping, *map(np.concatenate, zip(*chunks, strict=True)))
