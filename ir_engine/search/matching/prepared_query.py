"""A query that is ready to execute on one reader. It evaluates its match sets on first use."""

import re
from functools import cached_property
from itertools import compress
from typing import Any

from ir_engine.search.fields import Field, find_field
from ir_engine.search.matching.compiler import match_any_term, match_clause, select_matching_terms
from ir_engine.search.query import ast, parser, variants
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F32, F64, I64, U64

_MAX_FORMATTED_LENGTH = 1000
_QUOTED_TEXT = re.compile(r'"[^"]*"')
_FIELD_NAME = re.compile(r"(?<![^\s(+-])([^\W\d][\w.]{0,60}):(?=[^\s:/\\])")
_EXCLUSION = re.compile(r"\s(?:-\w|NOT\s)")


class PreparedQuery:
    """A bag of words, any of which matches. Stopwords match only if the query has no other word.

    Attributes:
        reader: The commit that the query runs on.
        text: The query as it was given.
        term_hashes: The terms that score, in query order.
        clause: The tree of clauses, or None if the text needed no parsing.
        is_parsed: Whether the text was parsed as the query language.
        boosts: The boost of each of `term_hashes`, or None if all are 1.
        clause_matches: The bitset of live documents that match `clause`, or None if `term_hashes` determines it.
        embedding: The unit vector from the index's embedding model. Only a search in hybrid mode sets it.
        weighted_terms: The cache of `query_terms.weigh_query`.
        max_confidence: An upper bound on the norm of the query's theme vector.
    """

    __slots__ = (
        "_keyword_matches",
        "clause",
        "embedding",
        "is_parsed",
        "reader",
        "term_hashes",
        "text",
        "weighted_terms",
    )

    boosts: F64 | None = None
    clause_matches: U64 | None = None
    max_confidence = 1.0

    def __init__(
        self,
        reader: IndexReader,
        text: str,
        term_hashes: U64,
        clause: ast.Clause | None = None,
        is_parsed: bool = False,
    ) -> None:
        self.reader = reader
        self.text = text
        self.term_hashes = term_hashes
        self.clause = clause
        self.is_parsed = is_parsed
        self.weighted_terms: Any = None
        self.embedding: F32 | None = None
        self._keyword_matches: U64 | None = None

    @property
    def scored_text(self) -> str:
        """The text without filters and exclusions."""
        return self.text

    def remove_filters(self) -> PreparedQuery:
        """Return a query for ranking that gives the same scores and has no filters; `self` if it has none."""
        return self

    def for_depth(self, depth: int) -> PreparedQuery:
        """Return an equivalent query for which a ranker can find the best `depth` hits."""
        return self

    @property
    def keyword_matches(self) -> U64:
        """The bitset of keyword matches, whether or not the query has syntax."""
        if self._keyword_matches is None:
            self._keyword_matches = (
                match_any_term(self.reader, self.term_hashes) if self.clause_matches is None else self.clause_matches
            )
        return self._keyword_matches

    @property
    def word_hashes(self) -> U64:
        """The term hash of each word that `clause` refers to."""
        return self.term_hashes

    @property
    def dense_filter(self) -> U64 | None:
        """The bitset that restricts hits found by theme alone, or None if they are unrestricted."""
        return None

    @property
    def hint(self) -> str | None:
        """A message for the user if the text has only signs, an unknown field name, or an exclusion of all matches."""
        if self.clause is None and not len(self.term_hashes) and self.text.strip():
            return "Signs and punctuation are not indexed. Add a word or a number to the query."
        if not self.is_parsed:
            return None
        unquoted = _QUOTED_TEXT.sub(" ", self.text)
        for name in _FIELD_NAME.findall(unquoted):
            if not find_field(self.reader, name):
                names = ", ".join(["title", "path", *(Field(*item).query_name for item in self.reader.fields.items())])
                return f"There is no field {name!r}, so that part was searched as words. The fields are: {names:.300}."
        if self.clause_matches is not None and not self.clause_matches.any() and _EXCLUSION.search(unquoted):
            return "A word after a minus or NOT is excluded. To search for it, put the text in double quotes."
        return None

    @property
    def understood(self) -> str:
        """The clauses, formatted in the query language."""
        text = str(self.clause or parser.parse_query(self.reader, self.text, use_syntax=False).clause or "")
        return text if len(text) <= _MAX_FORMATTED_LENGTH else text[:_MAX_FORMATTED_LENGTH].rpartition(" ")[0] + " …"


class _StructuredQuery(PreparedQuery):
    """A query whose clauses determine its matches.

    A query that exceeds the work limit must fail in the search, not in a later `results.total`. Every ranker reads
    `clause_matches` or `dense_filter`, or calls `remove_filters`, so all three evaluate `clause`.
    """

    def __init__(self, reader: IndexReader, parsed: parser.ParsedQuery, is_parsed: bool = False) -> None:
        super().__init__(reader, parsed.text, parsed.term_hashes, parsed.clause, is_parsed)
        self._parsed = parsed
        self.boosts = parsed.boosts

    @property
    def scored_text(self) -> str:
        return " ".join(self._parsed.scored_texts)

    @property
    def word_hashes(self) -> U64:
        return self._parsed.word_hashes

    def _match(self, clause: ast.Clause | None) -> U64 | None:
        return match_clause(self.reader, clause, self._parsed.word_hashes) if clause else None

    @cached_property
    def clause_matches(self) -> U64 | None:  # type: ignore[override]
        return self._match(self.clause)

    @cached_property
    def dense_filter(self) -> U64 | None:
        matches, clause = self.clause_matches, self._parsed.dense_clause
        return matches if clause is self.clause else self._match(clause)

    def remove_filters(self) -> PreparedQuery:
        _ = self.clause_matches
        clause, dense_clause = self.clause and ast.remove_filters(self.clause), self._parsed.dense_clause
        # `a AND filter` and `+a` restrict theme-only hits to `a`, but must rank as the bare `a` does.
        leaves = clause and ast.list_optional_words(clause)
        if clause is None or (clause is self.clause and not (leaves and dense_clause)):
            return self
        is_strict = dense_clause is self.clause
        dense_clause = None if leaves else clause if is_strict else dense_clause and ast.remove_filters(dense_clause)
        unfiltered = _StructuredQuery(
            self.reader, self._parsed._replace(text=self.scored_text, clause=clause, dense_clause=dense_clause)
        )
        unfiltered.embedding = self.embedding
        if leaves and self._is_bag_of_words(leaves):
            unfiltered.clause_matches = None
        _ = unfiltered.dense_filter  # It can exceed the work limit too.
        return unfiltered

    def _is_bag_of_words(self, leaves: list[ast.PhraseQuery | ast.MultiTermQuery]) -> bool:
        """Return whether `term_hashes` as plain words match the same documents as the disjunction of `leaves`."""
        offsets = [leaf.word_offset for leaf in leaves if isinstance(leaf, ast.PhraseQuery)]
        leaf_hashes = set(self.word_hashes[offsets].tolist())
        return len(offsets) == len(leaves) and leaf_hashes == set(select_matching_terms(self.term_hashes).tolist())


class _FrequentWordsQuery(PreparedQuery):
    """Plain words whose only variants match without scoring, and so rank after the many documents with the word."""

    @cached_property
    def _parsed_query(self) -> PreparedQuery:
        return _StructuredQuery(self.reader, parser.parse_query(self.reader, self.text, use_syntax=False))

    def for_depth(self, depth: int) -> PreparedQuery:
        return self if depth <= variants.MIN_FREQUENT_DOC_FREQ else self._parsed_query

    @property
    def keyword_matches(self) -> U64:
        return self._parsed_query.keyword_matches


def prepare_query(
    reader: IndexReader,
    text: str,
    syntax: bool | None = None,
    where: parser.Where | None = None,
    subset: I64 | None = None,
) -> PreparedQuery:
    """Parse `text` for execution on `reader`. `syntax` forces the query language on or off.

    `where` restricts the query to the documents that have exactly these values, or one of each list of values.
    `subset` restricts it to these doc ids.
    """
    is_bag_of_words, use_syntax = parser.classify_query(reader, text, syntax)
    has_filters = where or subset is not None
    if is_bag_of_words and not has_filters:
        return PreparedQuery(reader, text, reader.analyzer.hash_text(text))
    if not (use_syntax or has_filters) and text.isascii() and variants.has_only_incidental_variants(reader, text):
        return _FrequentWordsQuery(reader, text, reader.analyzer.hash_text(text))
    parsed = parser.parse_query(reader, text, use_syntax, where, subset)
    if parsed.is_plain:
        return PreparedQuery(reader, text, parsed.term_hashes, parsed.clause, use_syntax)
    return _StructuredQuery(reader, parsed, use_syntax)


def prepare_queries(reader: IndexReader, texts: list[str], syntax: bool | None) -> list[PreparedQuery]:
    """Prepare each of `texts`. The bags of words are tokenized in one batch."""
    bag_of_words_flags = [parser.classify_query(reader, text, syntax)[0] for text in texts]
    term_hashes = iter(reader.analyzer.hash_texts(list(compress(texts, bag_of_words_flags))))
    return [
        PreparedQuery(reader, text, next(term_hashes)) if is_bag_of_words else prepare_query(reader, text, syntax)
        for text, is_bag_of_words in zip(texts, bag_of_words_flags, strict=True)
    ]
