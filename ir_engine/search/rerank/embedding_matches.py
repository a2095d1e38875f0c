"""What a neural embedding model adds to hybrid ranking: more candidates, and a similarity for each passage.

Models differ in the cosine that unrelated texts have. A *similarity* is therefore the cosine rescaled so that the mean
cosine between the corpus's own passages becomes 0, and 1 stays 1.
"""

import numpy as np

from ir_engine import embeddings
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.scoring import dense
from ir_engine.store.passages import WHOLE_DOCUMENT
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, F64, I64, sample_indexes
from ir_engine.util.cache import cached_on_owner
from ir_engine.vectors.kmeans import normalize_rows

EMBEDDING_POOL_SIZE = 32
MIN_SIMILARITY = 0.1  # A document that is not a keyword match is a hit only with this similarity.
NO_SIMILARITIES = np.empty(0)

_SAMPLE_SIZE = 512
_MAX_BASELINE = 0.8  # A corpus of near copies says nothing about unrelated texts.
_BASELINE_RATIO = 0.8  # A query is less like a passage than two passages are like each other.


@cached_on_owner
def _get_baseline(reader: IndexReader) -> float:
    """Return the cosine that has similarity 0, from the mean cosine between the passages of a sample."""
    samples = []
    for segment in reader.segments:
        sample_size = 1 + _SAMPLE_SIZE * segment.live_unit_count // max(reader.unit_count, 1)
        vector_ids = sample_indexes(len(segment) + segment.passage_count, sample_size)
        samples.append(segment.read_vectors(vector_ids, segment.embedding_container))
    vectors = np.concatenate(samples)
    total, count = vectors.sum(axis=0), np.count_nonzero(vectors.any(axis=1))
    mean_cosine = (total @ total - count) / max(count * (count - 1), 1)
    return float(np.clip(_BASELINE_RATIO * mean_cosine, 0, _MAX_BASELINE))


def read_document_embedding(reader: IndexReader, doc_id: int) -> F32:
    """Return the unit mean of the embeddings of a document's passages."""
    segment, local_doc_id = reader.locate_doc(doc_id)
    vector_ids = segment.get_vector_ids(local_doc_id, segment.get_passage_ids(local_doc_id) or [WHOLE_DOCUMENT])
    return normalize_rows(segment.read_vectors(vector_ids, segment.embedding_container).sum(axis=0))


def find_nearest_documents(query: PreparedQuery) -> I64:
    """Return the documents with the passages most similar to `query.embedding`."""
    reader, baseline = query.reader, _get_baseline(query.reader)
    assert query.embedding is not None
    return dense.find_nearest_documents(
        reader,
        query.embedding,
        EMBEDDING_POOL_SIZE,
        min_cosine=baseline + MIN_SIMILARITY * (1 - baseline),
        filter_bitset=query.dense_filter,
        space=(reader.embedding_addresses, embeddings.get_embedding_centroids(reader)),
    )[0]


def compute_similarities(query: PreparedQuery, doc_ids: I64) -> F64:
    """Return the similarity of each passage of each of `doc_ids`, concatenated. It is empty without an embedding."""
    if query.embedding is None:
        return NO_SIMILARITIES
    reader, baseline = query.reader, _get_baseline(query.reader)
    cosines = dense.compute_passage_cosines(reader.embedding_addresses, doc_ids, query.embedding)
    return ((cosines - baseline) / (1 - baseline)).clip(min=0)
