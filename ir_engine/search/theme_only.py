"""Counting the hits that are not keyword matches, without ranking every match."""

import numpy as np

from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.rerank import pipeline
from ir_engine.search.rerank.literal_matches import are_in_bitset
from ir_engine.search.scoring import dense
from ir_engine.search.scoring.query_vector import project_query


def count_theme_only_hits(query: PreparedQuery, mode: str) -> int:
    """Return the number of hits, on all pages, that `query` finds in `mode` by theme alone."""
    reader, unfiltered = query.reader, query.remove_filters() if mode == "hybrid" else query
    if mode == "hybrid" and (retrieval := pipeline.collect_candidates(reader, unfiltered, 0)):
        doc_ids = pipeline.score_pool(reader, retrieval)[0]  # Only the pool can have such hits.
        if unfiltered is not query and query.dense_filter is not None:
            doc_ids = doc_ids[are_in_bitset(query.dense_filter, doc_ids)]
    elif mode == "theme" and (vector := project_query(reader, query)) is not None:
        doc_ids, _ = dense.find_nearest_documents(
            reader, vector, reader.doc_count + 1, min_cosine=dense.MIN_COSINE, filter_bitset=query.dense_filter
        )
    else:
        return 0
    return int(np.count_nonzero(~are_in_bitset(query.keyword_matches, doc_ids)))
