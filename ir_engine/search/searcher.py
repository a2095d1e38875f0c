"""Executes a search: from the text of a query to a page of results."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import batched, compress

import numpy as np

from ir_engine.embeddings import embed_query, get_unavailable_reason, has_embeddings
from ir_engine.errors import UsageError
from ir_engine.lsa.model import has_themes
from ir_engine.search.matching.prepared_query import PreparedQuery, prepare_queries, prepare_query
from ir_engine.search.query.parser import Where
from ir_engine.search.rerank import pipeline
from ir_engine.search.rerank.literal_matches import (
    are_in_bitset,
    include_named_files,
    may_match_literally,
    rank_without_themes,
)
from ir_engine.search.results import Results
from ir_engine.search.scoring import dense, maxscore
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F64, I64
from ir_engine.util.executor import get_core_count, start_executor
from ir_engine.util.validation import validate_choice, validate_integer

# Returns the doc ids and scores of the best k hits, or None if the query has no theme vector.
Ranker = Callable[[IndexReader, PreparedQuery, int], tuple[I64, F64] | None]

_KEYWORD_FALLBACK_NOTE = "The themes know none of these words, so the query was answered by keywords."
_MAX_BATCH_SIZE, _BATCHES_PER_CORE = 128, 4


def _rank_by_keywords(reader: IndexReader, query: PreparedQuery, k: int) -> tuple[I64, F64]:
    return maxscore.rank_by_bm25(reader, query.term_hashes, query.boosts, query.clause_matches, k)


RANKERS: dict[str, Ranker] = {
    "hybrid": pipeline.rank_hybrid,
    "keyword": _rank_by_keywords,
    "theme": dense.rank_by_theme,
}


def _rank_by_field(sort: str, reader: IndexReader, query: PreparedQuery, k: int) -> tuple[I64, F64]:
    """Return the first `k` keyword matches in the order of the field `sort`, with their BM25 scores."""
    from ir_engine.search.sort import sort_doc_ids

    doc_ids = sort_doc_ids(reader, query.keyword_matches, sort, k)
    scored_ids, scores = maxscore.rank_by_bm25(
        reader, query.term_hashes, query.boosts, reader.make_bitset_of(doc_ids), max(1, len(doc_ids))
    )
    order = np.argsort(scored_ids)
    return doc_ids, scores[order[scored_ids[order].searchsorted(doc_ids)]]


def _rank_in_subset_order(subset: I64, reader: IndexReader, query: PreparedQuery, k: int) -> tuple[I64, F64]:
    """Return the first `k` matches of a query that has no scoring term, in the order of `subset`."""
    doc_ids = subset[are_in_bitset(query.keyword_matches, subset)][:k]
    return doc_ids, np.zeros(len(doc_ids))


def _rank_collapsed(
    ranker: Ranker, reader: IndexReader, query: PreparedQuery, k: int
) -> tuple[I64, F64, list[I64]] | None:
    """Return the first `k` hits that are not copies of an earlier hit, and the doc ids of the copies of each."""
    from ir_engine.dedup.collapse import collapse_duplicates

    depth = 2 * k + 20  # Usually enough for one pass. It grows until there are `k` groups or no more hits.
    while hits := ranker(reader, query, min(depth, reader.doc_count + 1)):
        doc_ids, scores = hits
        groups = collapse_duplicates(reader, doc_ids)[:k]
        if len(groups) == k or len(doc_ids) < depth:
            ranks = [rank for rank, _ in groups]
            return doc_ids[ranks], scores[ranks], [doc_ids[copy_ranks] for _, copy_ranks in groups]
        depth *= 4
    return None


def validate_search_arguments(k: int, offset: int, mode: str) -> tuple[int, int, str]:
    return validate_integer("k", k, 0), validate_integer("offset", offset, 0), validate_choice("mode", mode, RANKERS)


def _resolve_mode(reader: IndexReader, mode: str) -> str:
    return "keyword" if mode == "hybrid" and not (has_themes(reader) or has_embeddings(reader)) else mode


def execute_query(
    query: PreparedQuery,
    k: int,
    mode: str,
    offset: int = 0,
    sort: str | None = None,
    collapse: bool = False,
    subset: I64 | None = None,
) -> Results:
    """Return a page of hits. A query that has no theme vector falls back to keyword mode.

    `subset` is the one that `query` was prepared with. It orders the hits if no term scores.
    """
    reader = query.reader
    depth = min(offset + k, reader.doc_count) + 1  # The extra hit shows whether there is a next page.
    query = query.for_depth(reader.doc_count + 1 if collapse else depth)
    if reader.has_file_metadata and mode == "hybrid":
        query = include_named_files(query)
    keyword_ranker: Ranker = rank_without_themes if mode == "hybrid" else _rank_by_keywords
    if subset is not None and not len(query.term_hashes):
        mode, keyword_ranker = "keyword", partial(_rank_in_subset_order, subset)
    mode, note = "keyword" if sort else _resolve_mode(reader, mode), None
    if mode == "hybrid" and query.embedding is None and len(query.term_hashes) and has_embeddings(reader):
        query.embedding = embed_query(reader, query.scored_text)
        note = get_unavailable_reason(reader)
    while True:
        ranker = partial(_rank_by_field, sort) if sort else keyword_ranker if mode == "keyword" else RANKERS[mode]
        if hits := _rank_collapsed(ranker, reader, query, depth) if collapse else ranker(reader, query, depth):
            break
        mode, note = "keyword", note or (_KEYWORD_FALLBACK_NOTE if len(query.term_hashes) else None)
    if offset:
        hits = tuple(column[offset:] for column in hits)  # type: ignore[assignment]
    return Results(query, mode, offset, k, note, *hits)


def search(
    reader: IndexReader,
    text: str,
    k: int,
    mode: str,
    offset: int,
    sort: str | None,
    fold: bool,
    syntax: bool | None,
    where: Where | None = None,
    subset: I64 | None = None,
) -> Results:
    """Validate the arguments of `Index.search`, parse `text` and execute the query."""
    # Ordinary arguments skip the validators, which would be measurable in a keyword query.
    if not (type(k) is int and type(offset) is int and k >= 0 <= offset and type(mode) is str and mode in RANKERS):
        k, offset, mode = validate_search_arguments(k, offset, mode)
    return execute_query(prepare_query(reader, text, syntax, where, subset), k, mode, offset, sort, fold, subset)


def _search_batch(reader: IndexReader, k: int, mode: str, syntax: bool | None, texts: Iterable[str]) -> list[Results]:
    """Execute a batch of queries. In keyword mode, the plain ones share one kernel call."""
    depth = min(k, reader.doc_count) + 1
    queries = [query.for_depth(depth) for query in prepare_queries(reader, list(texts), syntax)]
    is_plain = [
        _resolve_mode(reader, mode) == "keyword"
        and query.clause_matches is None
        and (mode == "keyword" or not may_match_literally(reader, query))
        for query in queries
    ]
    plain_queries = [query.term_hashes for query in compress(queries, is_plain)]
    plain_hits = iter(maxscore.rank_many_by_bm25(reader, plain_queries, depth) if plain_queries else ())
    return [
        Results(query, "keyword", 0, k, None, *next(plain_hits)) if flag else execute_query(query, k, mode)
        for query, flag in zip(queries, is_plain, strict=True)
    ]


def search_many(reader: IndexReader, texts: Iterable[str], k: int, mode: str, syntax: bool | None) -> list[Results]:
    """Execute queries in batches on all cores. The results are in the order of `texts`."""
    if isinstance(texts, str):
        raise UsageError("search_many takes a list of queries. For one query, call search.")
    texts, (k, _, mode) = list(texts), validate_search_arguments(k, 0, mode)
    batches = batched(
        texts, min(_MAX_BATCH_SIZE, len(texts) // (_BATCHES_PER_CORE * get_core_count()) + 1), strict=False
    )
    search_batch = partial(_search_batch, reader, k, mode, syntax)
    with start_executor() as executor:
        return [results for batch in executor.map(search_batch, list(batches)) for results in batch]
