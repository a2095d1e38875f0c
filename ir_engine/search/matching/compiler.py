"""Matching a clause: it is compiled to a program for the bitset interpreter, which one kernel call runs."""

import numpy as np

from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.errors import QueryError
from ir_engine.search.fields import TITLE, Field
from ir_engine.search.lexicon import get_word_entry_table
from ir_engine.search.matching import interpreter
from ir_engine.search.matching.bitsets import get_frequent_term_table
from ir_engine.search.query.ast import (
    AndQuery,
    Clause,
    DocIdSetQuery,
    MultiTermQuery,
    NotQuery,
    OrQuery,
    PhraseQuery,
    RangeQuery,
    is_term_query,
)
from ir_engine.store.forward_index import FIRST_FIELD_MARKER, TEXT_MARKER, TITLE_MARKER
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, U64
from ir_engine.util.cache import cached_on_owner, lru_cached_on_owner

# The work limit of a query. One step costs about as much as reading one posting.
STEPS_PER_TOKEN = 32
MIN_STEP_LIMIT = 200_000_000

FILTER_CACHE_SIZE = 64  # Bitsets of `field:word` clauses, for each reader.
_MAX_CACHED_FILTERS_PER_QUERY = 8

# Conjuncts run from the cheapest type to the most expensive.
_COSTS = {DocIdSetQuery: 0, OrQuery: 1, MultiTermQuery: 2, RangeQuery: 3, PhraseQuery: 4, AndQuery: 5, NotQuery: 6}


@cached_on_owner
def _get_field_markers(reader: IndexReader, field: Field) -> I64:
    """Return the word id that opens `field` in each segment's token stream, or -1 if the segment lacks the field."""
    if field.kind != "text":
        return np.full(len(reader.segments), TITLE_MARKER if field is TITLE else TEXT_MARKER, np.int64)
    return np.array(
        [
            FIRST_FIELD_MARKER + segment.fields.index(field.name) if field.name in segment.fields else -1
            for segment in reader.segments
        ],
        np.int64,
    )


class _Program:
    """Instructions for the interpreter. Each narrows the bitset at one level, so later ones test fewer documents."""

    def __init__(self, reader: IndexReader, max_cached_filters: int = 0) -> None:
        self.reader, self.max_cached_filters = reader, max_cached_filters
        self.instructions: list[int] = []
        self.stack_depth = 1
        self.reads_tokens = False
        self.cached_filters: list[tuple[U64, int]] = []  # Keeps their addresses valid if the cache evicts them.

    def emit(self, opcode: int, level: int, *operands: int) -> None:
        self.instructions += (opcode, level, len(operands), *operands)

    def compile_clause(self, clause: Clause, level: int) -> None:
        """Emit the instructions that narrow the bitset at `level` to the matches of `clause`."""
        if isinstance(clause, AndQuery | PhraseQuery):
            self._compile_conjunction(clause.clauses if isinstance(clause, AndQuery) else [clause], level)
        elif isinstance(clause, OrQuery):
            self._compile_disjunction(clause.clauses, level)
        elif isinstance(clause, NotQuery):
            self._compile_negation(clause.clause, level)
        elif isinstance(clause, RangeQuery):
            self.emit(interpreter.RANGE, level, *clause.values.addresses, clause.start, clause.stop)
        elif isinstance(clause, DocIdSetQuery):
            self.emit(interpreter.DOC_IDS, level, clause.doc_ids.ctypes.data, len(clause.doc_ids))
        else:
            operands = get_word_entry_table(self.reader)[0], clause.ordinals.ctypes.data, len(clause.ordinals)
            self._emit_token_scan(interpreter.ANY_WORD, level, clause.field, *operands)

    def _emit_token_scan(self, opcode: int, level: int, field: Field | None, *operands: int) -> None:
        self.reads_tokens = True
        self.emit(opcode, level, _get_field_markers(self.reader, field).ctypes.data if field else 0, *operands)

    def _compile_conjunction(self, clauses: list[Clause], level: int) -> None:
        """Intersect cached filters and postings first, so that tokens are read only for the remaining documents.

        PHRASE relies on this order: it requires that every candidate has all its terms.
        """
        word_indexes: list[int] = []
        deferred = []
        for clause in clauses:
            if type(clause) is PhraseQuery:
                if (
                    len(clause.words) == 1
                    and clause.field
                    and clause.field.kind == "text"
                    and len(self.cached_filters) < self.max_cached_filters
                ):
                    self.cached_filters.append(_match_filter(self.reader, clause.field, clause.words[0]))
                    self.emit(interpreter.BITSET, level, self.cached_filters[-1][1])
                    continue
                word_indexes += range(clause.word_offset, clause.word_offset + len(clause.words))
            if not is_term_query(clause):
                deferred.append(clause)
        if word_indexes:
            self.emit(interpreter.ALL_TERMS, level, *word_indexes)
        for clause in sorted(deferred, key=lambda clause: _COSTS[type(clause)]) if len(deferred) > 1 else deferred:
            if isinstance(clause, PhraseQuery):
                slop = clause.slop if len(clause.words) > 1 else 1
                self._emit_token_scan(
                    interpreter.PHRASE, level, clause.field, clause.word_offset, len(clause.words), slop
                )
            else:
                self.compile_clause(clause, level)

    def _compile_disjunction(self, clauses: list[Clause], level: int) -> None:
        """Apply De Morgan's law: the next level keeps the documents that no clause matches, and is subtracted."""
        terms = list(filter(is_term_query, clauses))
        if len(terms) == len(clauses):
            self.emit(interpreter.ANY_TERM, level, *[term.word_offset for term in terms])
            return
        self._emit_copy(level)
        others = [clause for clause in clauses if not is_term_query(clause)]
        for clause in [OrQuery([*terms]), *others] if terms else others:
            self._compile_negation(clause, level + 1)
        self.emit(interpreter.SUBTRACT, level)

    def _emit_copy(self, level: int) -> None:
        self.stack_depth = max(self.stack_depth, level + 2)
        self.emit(interpreter.COPY, level)

    def _compile_negation(self, clause: Clause, level: int) -> None:
        self._emit_copy(level)
        self.compile_clause(clause, level + 1)
        self.emit(interpreter.SUBTRACT, level)

    def run(self, word_hashes: U64) -> U64:
        """Return the bitset of matches, or raise QueryError if the program exceeds the work limit."""
        reader = self.reader
        table = reader.stream_addresses if self.reads_tokens else reader.keyword_addresses
        matches = reader.live_docs.copy()
        scratch = np.empty(interpreter.get_scratch_size(self.stack_depth, len(word_hashes), len(table)), np.int64)
        step_limit = max(MIN_STEP_LIMIT, int(STEPS_PER_TOKEN * reader.average_doc_length * reader.doc_count))
        program = np.array([self.stack_depth, step_limit, *self.instructions], np.int64)
        if not interpreter.run_program(table, get_frequent_term_table(reader), program, word_hashes, scratch, matches):
            raise QueryError(
                "The query needs too much work: it has many phrases or wildcards that match most documents. "
                "Use fewer of them, or add a rarer word with AND."
            )
        return matches


@lru_cached_on_owner(FILTER_CACHE_SIZE)
def _match_filter(reader: IndexReader, field: Field, word: str) -> tuple[U64, int]:
    """Return the bitset of documents with `word` in `field`, and its address, which is slow to get from numpy."""
    matches = match_clause(
        reader, PhraseQuery([word], 0, field), reader.analyzer.hash_words([word]), max_cached_filters=0
    )
    return matches, matches.ctypes.data


def match_clause(
    reader: IndexReader, clause: Clause, word_hashes: U64, max_cached_filters: int = _MAX_CACHED_FILTERS_PER_QUERY
) -> U64:
    """Return the bitset of live documents that match `clause`. `word_hashes` has the term hash of each of its words."""
    program = _Program(reader, max_cached_filters)
    program.compile_clause(clause, 0)
    return program.run(word_hashes)


def match_phrase(reader: IndexReader, words: list[str]) -> U64:
    """Return the bitset of live documents that contain `words` consecutively."""
    return match_clause(reader, PhraseQuery(words, 0), reader.analyzer.hash_words(words))


def select_matching_terms(term_hashes: U64) -> U64:
    """Return the terms of a bag of words that select documents: stopwords only if there is no other term."""
    non_stopwords = term_hashes[~is_stopword(term_hashes)]
    return non_stopwords if len(non_stopwords) else term_hashes


def _match_terms(reader: IndexReader, opcode: int, term_hashes: U64) -> U64:
    term_hashes = np.unique(select_matching_terms(term_hashes))
    program = _Program(reader)
    program.emit(opcode, 0, *range(len(term_hashes)))
    return program.run(term_hashes)


def match_any_term(reader: IndexReader, term_hashes: U64) -> U64:
    """Return the bitset of live documents with any of `select_matching_terms(term_hashes)`."""
    return _match_terms(reader, interpreter.ANY_TERM, term_hashes)


def match_all_terms(reader: IndexReader, term_hashes: U64) -> U64:
    """Return the bitset of live documents with all of `select_matching_terms(term_hashes)`."""
    return _match_terms(reader, interpreter.ALL_TERMS, term_hashes)
