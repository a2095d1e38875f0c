"""Ordering the passages of a hit, so that those shown contain the match.

Passage scores know only content terms. A *literal* is a part of the query that they cannot verify: a phrase, a
compound, a wildcard, an identifier, or a stopword in a query without content terms. Passages with literals come first.
"""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.search.fields import TITLE
from ir_engine.search.matching.passage_phrases import flag_phrase_passages
from ir_engine.search.matching.prepared_query import PreparedQuery
from ir_engine.search.query.ast import MultiTermQuery, PhraseQuery
from ir_engine.search.rerank.identifiers import Identifier, find_identifier, read_phrase_passages
from ir_engine.search.rerank.passage_selection import estimate_passage_scores, find_best_passage, score_passages
from ir_engine.search.scoring.query_vector import project_query
from ir_engine.search.token_labels import MAX_CLAUSES, TokenLabeler
from ir_engine.store.passages import WHOLE_DOCUMENT
from ir_engine.util.arrays import F32, F64, I64, U64, select_top_k

_POOL_SIZE = 16  # The passages that are scored before the others of their document.
_MIN_LITERAL_RATIO = 0.25  # In plain text, literals count only if they have this ratio of the words.

type _Literal = tuple[U64, int] | MultiTermQuery  # The tuple is a phrase's term hashes and its slop.


class PassageFinder:
    """Finds the passages for the hits of one query. It computes nothing until it is used."""

    def __init__(self, query: PreparedQuery, mode: str) -> None:
        self.query, self.mode = query, mode

    @cached_property
    def labeler(self) -> TokenLabeler:
        return TokenLabeler(self.query)

    @cached_property
    def _identifier(self) -> Identifier | None:
        identifier = find_identifier(self.query)
        return identifier if identifier and identifier.is_prominent else None

    @cached_property
    def exact_pattern(self) -> re.Pattern[str] | None:
        """The pattern of the query's identifier, in any case."""
        return self._identifier and re.compile(self._identifier.pattern.pattern, re.IGNORECASE)

    @cached_property
    def _literals(self) -> list[_Literal]:
        query, labeler = self.query, self.labeler
        clauses = [clause for clause in (*labeler.clauses, *labeler.bigrams) if clause.field != TITLE]
        word_count = sum(len(clause.words) if isinstance(clause, PhraseQuery) else 1 for clause in clauses)
        literals: list[_Literal] = [
            (labeler.get_phrase_terms(clause), clause.slop) if isinstance(clause, PhraseQuery) else clause
            for clause in clauses[:MAX_CLAUSES]
            if query.is_parsed or word_count >= _MIN_LITERAL_RATIO * len(query.term_hashes)
        ]
        if self._identifier:
            literals.append((query.reader.analyzer.hash_words(self._identifier.words), 1))
        if len(labeler.terms) and self._has_only_stopwords:
            literals += [(term, 1) for term in np.unique(labeler.terms)[:MAX_CLAUSES, None]]
            literals.append((query.term_hashes, 1))
        return literals

    @cached_property
    def _has_only_stopwords(self) -> bool:
        return bool(is_stopword(self.query.term_hashes).all())

    @cached_property
    def _max_literal_count(self) -> int:
        """Plain text with content terms needs one literal, such as a bigram of unspaced text. Scores do the rest."""
        return len(self._literals) if self.query.is_parsed or self._has_only_stopwords else min(len(self._literals), 1)

    @cached_property
    def _query_vector(self) -> F32 | None:
        return project_query(self.query.reader, self.query) if self.mode == "theme" else None

    @property
    def _is_by_meaning(self) -> bool:
        """Whether a passage can match without a word of the query."""
        return self._query_vector is not None or self.query.embedding is not None

    def _count_literals(self, doc_id: int, passage_ids: range) -> I64:
        counts = np.zeros(len(passage_ids), np.int64)
        for literal in self._literals:
            if isinstance(literal, MultiTermQuery):
                counts += self.labeler.flag_passages(doc_id, passage_ids, literal)
            else:
                counts += flag_phrase_passages(self.query.reader, doc_id, passage_ids, *literal)
            if counts.min() >= self._max_literal_count:
                break
        return counts.clip(max=self._max_literal_count)

    def _get_passage_ids(self, doc_id: int) -> range:
        segment, local_doc_id = self.query.reader.locate_doc(doc_id)
        return segment.get_passage_ids(local_doc_id)

    def _compute_cosines(self, doc_id: int, passage_ids: I64) -> F64:
        assert self._query_vector is not None
        segment, local_doc_id = self.query.reader.locate_doc(doc_id)
        vector_ids = segment.get_vector_ids(local_doc_id, passage_ids)
        return np.asarray(segment.read_vectors(vector_ids) @ self._query_vector, np.float64)

    def _estimate_scores(self, doc_id: int, passage_ids: range) -> F64:
        """Return the first-stage score of every passage of a document. In theme mode, it is the cosine."""
        if self._query_vector is not None:
            return self._compute_cosines(doc_id, np.arange(passage_ids.start, passage_ids.stop))
        return estimate_passage_scores(self.query, doc_id)

    def score_passages(self, doc_id: int, passage_ids: I64) -> F64:
        if self._query_vector is not None:
            return self._compute_cosines(doc_id, passage_ids)
        return score_passages(self.query, doc_id, passage_ids)

    def _rank_matches(self, doc_id: int, passage_ids: range) -> Iterator[Iterator[tuple[int, float]]]:
        """Yield the matching passages with their scores, best first, in two groups: the pool, and the others."""
        estimates, literal_counts = (
            self._estimate_scores(doc_id, passage_ids),
            self._count_literals(doc_id, passage_ids),
        )
        is_by_meaning = self._is_by_meaning
        priorities = estimates.clip(min=0) * (is_by_meaning or len(self.labeler.terms) > 0 or not self._literals)
        priorities += literal_counts * (priorities.max() + 1)

        def score_indexes(indexes: I64) -> Iterator[tuple[int, float]]:
            scores = self.score_passages(doc_id, indexes + passage_ids.start)
            order = np.lexsort((-scores, -literal_counts[indexes]))
            return zip((indexes[order] + passage_ids.start).tolist(), scores[order].tolist(), strict=True)

        # A passage can have a score from its headings or title alone, so its own tokens are checked.
        pool = select_top_k(priorities, _POOL_SIZE)
        yield (
            (passage_id, score)
            for passage_id, score in score_indexes(pool)
            if is_by_meaning or self.labeler.label_passage(doc_id, passage_id).any()
        )
        priorities[pool] = 0
        if not is_by_meaning and priorities.any():
            priorities *= (literal_counts > 0) | self.labeler.flag_passages(doc_id, passage_ids)
        yield score_indexes(select_top_k(priorities, len(priorities)))

    def _find_exact_form(self, doc_id: int, best_id: int, passage_ids: range) -> int | None:
        """Return the best passage that has the query's identifier in its exact form, or None."""
        if not self._identifier:
            return None
        reader, pattern = self.query.reader, self._identifier.pattern
        if pattern.search(reader.read_excerpt(doc_id, best_id).document.text.lower()):
            return best_id
        passages = read_phrase_passages(reader, doc_id, self._identifier, self._estimate_scores(doc_id, passage_ids))
        return next((passage_id for passage_id, text in passages if pattern.search(text)), None)

    def find_best(self, doc_id: int) -> int:
        """Return the id of the passage to show. It is the one that ranking scored, unless that one lacks the match."""
        if not (passage_ids := self._get_passage_ids(doc_id)):
            return WHOLE_DOCUMENT
        if not len(self.query.term_hashes) and not self._literals:
            return passage_ids.start
        if self._query_vector is None:
            best_id = find_best_passage(self.query, doc_id)
        else:
            best_id = passage_ids[int(self._estimate_scores(doc_id, passage_ids).argmax())]
        if (exact_id := self._find_exact_form(doc_id, best_id, passage_ids)) is not None:
            return exact_id
        if self._literals:
            is_verified = self._count_literals(doc_id, range(best_id, best_id + 1))[0] == self._max_literal_count
        else:
            is_verified = self._is_by_meaning or self.labeler.label_passage(doc_id, best_id).any()
        return best_id if is_verified else next(next(self._rank_matches(doc_id, passage_ids)), (best_id, 0))[0]

    def iterate_passages(self, doc_id: int, best_id: int) -> Iterator[tuple[int, float]]:
        """Yield `best_id` and then the other matching passages, each with its score relative to that of `best_id`.

        The relative scores start at 1 and never increase.
        """
        yield best_id, 1.0
        if best_id == WHOLE_DOCUMENT:
            return
        best_score, ratio = float(self.score_passages(doc_id, np.array([best_id]))[0]), 1.0
        for group in self._rank_matches(doc_id, self._get_passage_ids(doc_id)):
            for passage_id, score in group:
                if passage_id != best_id:
                    ratio = min(ratio, max(score, 0) / best_score) if best_score > 0 else ratio
                    yield passage_id, ratio
