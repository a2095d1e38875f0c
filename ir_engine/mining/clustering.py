"""Labelled clusters of all documents, of a subset such as a query's hits, or of the words."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from ir_engine.errors import NotFoundError, UsageError
from ir_engine.lsa.cluster_model import Clustering, fit_clustering, get_corpus_clustering
from ir_engine.lsa.grouping import (
    MAX_GROUPS,
    choose_group_count,
    compute_centroid_similarities,
    compute_centroids,
    group_vectors,
    rank_members,
    validate_group_count,
)
from ir_engine.lsa.labels import (
    CANDIDATE_TERM_COUNT,
    TOP_DOCUMENT_COUNT,
    get_display_titles,
    get_readable_names,
    make_distinct_labels,
    select_readable_terms,
)
from ir_engine.lsa.model import get_model
from ir_engine.store.reader import IndexReader
from ir_engine.util import progress
from ir_engine.util.arrays import F32, I64, Array, select_top_k
from ir_engine.util.validation import validate_integer
from ir_engine.vectors.kmeans import normalize_rows

_MAX_HIT_CLUSTERS = 8
_MAX_CLUSTERED_WORDS = 3000
_WORD_PENALTY_EXPONENT = 0.3  # Lower than for documents, for more and smaller clusters.


@dataclass(frozen=True)
class Cluster:
    """A cluster of documents or of words.

    Attributes:
        number: Its rank by size, from 0. A cluster of `Index.clusters()` keeps it until the themes are fitted again.
        label: The first three terms, or more if another cluster would have the same label.
        terms: Up to eight characteristic words and phrases, no two of which share a stem.
        size: The number of members. It is 0 if all of them have been deleted.
        members: The document ids or the words, the most typical first.
        titles: The titles of the first five documents. Empty for a cluster of words.
    """

    number: int
    label: str
    terms: tuple[str, ...]
    size: int
    members: tuple[str, ...]
    titles: tuple[str, ...]


@dataclass(frozen=True)
class DocIdCluster:
    """A cluster of documents, before their external ids and titles are read."""

    label: str
    terms: tuple[str, ...]
    doc_ids: I64  # By descending similarity to the centroid.
    centroid: F32


def find_clusters(
    reader: IndexReader, k: int | None = None, *, doc_ids: Array | list[int] | None = None, words: bool = False
) -> list[Cluster]:
    """Return at most `k` clusters, largest first, of all documents, of `doc_ids`, or of the words.

    A document with a zero theme vector is in no cluster.
    """
    get_model(reader)  # Raises if the index has no themes.
    if words and doc_ids is not None:
        raise UsageError("Cluster either a query's results or the words, not both.")
    if words:
        return _cluster_words(reader, k)
    if doc_ids is None:
        clusters = cluster_corpus(reader, k)
    else:
        validate_group_count(k, MAX_GROUPS, "clusters", "documents")  # Few hits are no error: they give few clusters.
        clustering = fit_clustering(reader, np.asarray(doc_ids, np.int64), k, _MAX_HIT_CLUSTERS)
        clusters = _label_clusters(reader, clustering, by_size=True)
    top_ids = [doc_id for cluster in clusters for doc_id in cluster.doc_ids[:TOP_DOCUMENT_COUNT]]
    titles = iter(get_display_titles(reader, np.array(top_ids, np.int64)))
    return [
        Cluster(
            index,
            cluster.label,
            cluster.terms,
            len(cluster.doc_ids),
            tuple(reader.read_external_ids(cluster.doc_ids)),
            tuple(islice(titles, min(len(cluster.doc_ids), TOP_DOCUMENT_COUNT))),
        )
        for index, cluster in enumerate(clusters)
    ]


def cluster_corpus(reader: IndexReader, k: int | None = None) -> list[DocIdCluster]:
    """Cluster all live documents. Only the result for `k=None` is cached, so trying many values retains no memory."""
    get_model(reader)  # Raises if the index has no themes.
    validate_group_count(k, reader.doc_count, "clusters", "documents")

    def compute_clusters() -> list[DocIdCluster]:
        with progress.track_step("Clustering documents"):
            if k is None:
                return _label_clusters(reader, get_corpus_clustering(reader), by_size=False)
            return _label_clusters(reader, fit_clustering(reader, reader.list_doc_ids(), k, MAX_GROUPS), by_size=True)

    return compute_clusters() if k else reader.cache.get_or_compute(cluster_corpus, compute_clusters)


def list_cluster_members(reader: IndexReader, number: int) -> I64:
    """Return the doc ids of one of the corpus's clusters, the most typical first."""
    number, clusters = validate_integer("cluster", number, 0), cluster_corpus(reader)
    if number >= len(clusters):
        raise NotFoundError(f"There is no cluster {number}. The index has {len(clusters)}, numbered from 0.")
    return clusters[number].doc_ids


def _label_clusters(reader: IndexReader, clustering: Clustering | None, *, by_size: bool) -> list[DocIdCluster]:
    """Return the non-empty groups by descending size if `by_size`, and otherwise all groups in the model's order."""
    if clustering is None:
        return []
    grouping, doc_ids, groups, similarities = clustering
    members = rank_members(groups, similarities)
    if not by_size:
        members = {group: members.get(group, np.empty(0, np.int64)) for group in range(len(grouping.centroids))}
    term_lists = [
        select_readable_terms(reader, *grouping.select_discriminative_terms(group, CANDIDATE_TERM_COUNT))
        if len(rows)
        else ()
        for group, rows in members.items()
    ]
    return [
        DocIdCluster(label, terms, doc_ids[members[group]], grouping.centroids[group])
        for group, label, terms in zip(members, make_distinct_labels(term_lists, "cluster"), term_lists, strict=True)
    ]


def _cluster_words(reader: IndexReader, k: int | None) -> list[Cluster]:
    """Cluster the words and phrases whose term vectors have the largest norms."""
    model = get_model(reader)
    norms = np.sqrt(np.einsum("ij,ij->i", model.term_vectors, model.term_vectors))
    names = get_readable_names(reader, select_top_k(norms.round(5), _MAX_CLUSTERED_WORDS))
    columns = np.fromiter(names, np.int64)
    validate_group_count(k, len(columns), "clusters", "words")
    # Scaled by the singular values, two words are close if they occur in similar documents.
    scale = model.rotation.T @ (model.singular_values[:, None] * model.rotation)
    vectors = normalize_rows(model.term_vectors[columns] @ scale)
    groups = group_vectors(vectors, k or choose_group_count(vectors, penalty_exponent=_WORD_PENALTY_EXPONENT))
    similarities = compute_centroid_similarities(vectors, compute_centroids(vectors, groups), groups)
    scores = np.square(similarities) * np.log1p(model.doc_freqs[columns])
    members = rank_members(groups, scores).values()
    term_lists = [
        select_readable_terms(reader, columns[rows[:CANDIDATE_TERM_COUNT]], scores[rows[:CANDIDATE_TERM_COUNT]])
        for rows in members
    ]
    return [
        Cluster(index, label, term_lists[index], len(rows), tuple(map(names.__getitem__, columns[rows].tolist())), ())
        for index, (label, rows) in enumerate(zip(make_distinct_labels(term_lists, "cluster"), members, strict=True))
    ]
