"""Literal matches of a query: its identifier as a phrase and in its exact form, and a file name that equals it."""

import numpy as np

from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.rerank import signals
from ir_engine.search.rerank.file_names import match_file_name
from ir_engine.search.rerank.identifiers import match_identifier, may_have_identifier
from ir_engine.search.rerank.signals import EXACT_FORM_MATCH, FILE_NAME_MATCH, LITERAL_MATCH_COUNT, PHRASE_MATCH
from ir_engine.search.scoring import maxscore
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F64, I64, U64, Bools

LITERAL_SIGNALS = signals.IDENTIFIER, signals.EXACT_FORM, signals.FILE_NAME  # In the order of the strength columns.

_WEIGHTS = np.array([signals.DEFAULT_WEIGHTS[signal] for signal in LITERAL_SIGNALS])
_NO_DOC_IDS = np.empty(0, np.int64)


def are_in_bitset(bitset: U64, doc_ids: I64) -> Bools:
    """Return whether each of `doc_ids` is in `bitset`."""
    return np.asarray(bitset.reshape(-1)[doc_ids >> 6] >> (doc_ids & 63).astype(np.uint64) & np.uint64(1), np.bool_)


class _FileNameQuery(PreparedQuery):
    """A bag of words that also matches the documents `doc_ids`."""

    def __init__(self, query: PreparedQuery, doc_ids: I64) -> None:
        super().__init__(query.reader, query.text, query.term_hashes, query.clause, query.is_parsed)
        self.clause_matches = query.keyword_matches | query.reader.make_bitset_of(doc_ids)
        self.embedding = query.embedding


def include_named_files(query: PreparedQuery) -> PreparedQuery:
    """Return `query`, extended to the files of exactly that name if its words miss them, as in "about.md"."""
    if query.clause_matches is not None or not (names := match_file_name(query.reader, query)):
        return query
    doc_ids = np.array([doc_id for doc_id, strength in names.items() if strength == 1], np.int64)
    return query if are_in_bitset(query.keyword_matches, doc_ids).all() else _FileNameQuery(query, doc_ids)


def may_match_literally(reader: IndexReader, query: PreparedQuery) -> bool:
    """Return False if `query` certainly has no literal match."""
    return reader.has_file_metadata or may_have_identifier(query.scored_text)


def find_literal_matches(reader: IndexReader, query: PreparedQuery, pool: I64) -> tuple[I64, F64] | None:
    """Return the union of `pool` and the best literal matches, with their `Candidates.literal_matches`, or None."""
    identifier, names = match_identifier(reader, query), match_file_name(reader, query)
    if names:
        named_ids = np.fromiter(names, np.int64)
        names = {
            doc_id: names[doc_id] for doc_id in named_ids[are_in_bitset(query.keyword_matches, named_ids)].tolist()
        }
    if not identifier and not names:
        return None
    added_ids = [*names, *identifier.best_doc_ids, *identifier.exact_strengths] if identifier else list(names)
    pool = np.union1d(pool, np.array(added_ids, np.int64))
    strengths = np.zeros((len(pool), LITERAL_MATCH_COUNT))
    strengths[pool.searchsorted(list(names)), FILE_NAME_MATCH] = list(names.values())
    if identifier:
        exact = identifier.exact_strengths
        strengths[are_in_bitset(identifier.bitset, pool), PHRASE_MATCH] = identifier.ratio
        strengths[pool.searchsorted(list(exact)), EXACT_FORM_MATCH] = list(exact.values())
    return pool, strengths


def compute_literal_bonuses(reader: IndexReader, query: PreparedQuery) -> tuple[I64, F64] | None:
    """Return ascending doc ids and the values that LITERAL_SIGNALS add to their BM25 scores, or None.

    The unit is the best BM25 score without filters, so filters change no score.
    """
    if not may_match_literally(reader, query):
        return None
    query = query.remove_filters()
    if not (matches := find_literal_matches(reader, query, _NO_DOC_IDS)):
        return None
    _, best_scores = maxscore.rank_by_bm25(reader, query.term_hashes, query.boosts, query.clause_matches, 1)
    return matches[0], matches[1] * _WEIGHTS * best_scores.sum()


def rank_without_themes(reader: IndexReader, query: PreparedQuery, k: int) -> tuple[I64, F64]:
    """Return the best `k` hits by BM25 plus literal matches: hybrid ranking for a query that has no theme vector."""
    doc_ids, scores = maxscore.rank_by_bm25(reader, query.term_hashes, query.boosts, query.clause_matches, k)
    if not (len(doc_ids) and (bonuses := compute_literal_bonuses(reader, query))):
        return doc_ids, scores
    literal_ids, values = bonuses
    bitset = reader.make_bitset_of(literal_ids) & query.keyword_matches
    boosted_ids, base_scores = maxscore.rank_by_bm25(reader, query.term_hashes, query.boosts, bitset, len(literal_ids))
    is_other = ~np.isin(doc_ids, boosted_ids)
    doc_ids = np.concatenate([boosted_ids, doc_ids[is_other]])
    scores = np.concatenate([base_scores + values.sum(axis=1)[literal_ids.searchsorted(boosted_ids)], scores[is_other]])
    order = np.argsort(-scores, kind="stable")[:k]
    return doc_ids[order], scores[order]
