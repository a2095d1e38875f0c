"""From query text to a `ParsedQuery`, which is plain data. Nothing here matches or scores documents."""

import re
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ir_engine.errors import QueryError
from ir_engine.search.fields import find_field
from ir_engine.search.query.ast import Clause, DocIdSetQuery, make_conjunction, make_disjunction
from ir_engine.search.query.builder import QueryBuilder, get_unspaced_pattern
from ir_engine.search.query.filters import build_exact_value_query
from ir_engine.search.query.variants import has_variants
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import F64, I64, U64
from ir_engine.util.cache import cached_on_owner

MAX_QUERY_LENGTH = 100_000
MAX_TYPED_WORDS = 50  # A longer text without AND or OR is taken to be pasted.

_SYNTAX_CHARACTER = re.compile(r'[-+"“”„«»*~^:?AON]')  # A fast prefilter for _SYNTAX.
_SYNTAX = re.compile(r'["“”„«»*~^]|[:?]\S|(?<![^\s(])[-+][\w(]|\b(?:AND(?:NOT|MAYBE)?|OR|NOT)\b')
_INFIX_OPERATOR = re.compile(r"\b(?:AND(?:NOT|MAYBE)?|OR)\b")

Where = Mapping[str, Any]


class ParsedQuery(NamedTuple):
    """The result of `parse_query`.

    Attributes:
        text: The query as it was given.
        scored_texts: The parts of `text` that score, without filters and exclusions.
        term_hashes: The terms that score, in query order, followed by those that patterns expand to.
        boosts: The boost of each of `term_hashes`, or None if all are 1.
        word_hashes: The term hash of each word that the clauses refer to.
        clause: What a keyword hit must match, or None if the query has no words.
        dense_clause: What a hit found by theme alone must match, or None if it is unrestricted.
        is_plain: Whether the query has only ordinary words, so that `term_hashes` alone determines its matches.
    """

    text: str
    scored_texts: list[str]
    term_hashes: U64
    boosts: F64 | None
    word_hashes: U64
    clause: Clause | None
    dense_clause: Clause | None
    is_plain: bool


@cached_on_owner
def get_syntax_parser(reader: IndexReader) -> Any:
    """Return the SyntaxParser for the fields of `reader`. Whoosh is imported on first use."""
    from ir_engine.search.query.syntax import SyntaxParser

    return SyntaxParser(partial(find_field, weakref.proxy(reader)))  # A reference cycle would keep old files open.


def has_syntax(text: str, syntax: bool | None = None) -> bool:
    """Return whether `text` is parsed as the query language. Pasted text is not, unless `syntax` is True."""
    if syntax is False or not _SYNTAX_CHARACTER.search(text) or not _SYNTAX.search(text):
        return False
    return bool(syntax) or (
        "\n" not in (stripped := text.strip())
        and "\r" not in stripped
        and (len(stripped.split(None, MAX_TYPED_WORDS)) <= MAX_TYPED_WORDS or bool(_INFIX_OPERATOR.search(stripped)))
    )


def validate_query_text(text: str) -> None:
    """Raise QueryError unless `text` is a string of at most MAX_QUERY_LENGTH characters."""
    if not isinstance(text, str):
        raise QueryError(f"A query must be a string, not {type(text).__name__}.")
    if len(text) > MAX_QUERY_LENGTH:
        raise QueryError(f"The query has {len(text):,} characters, and the limit is {MAX_QUERY_LENGTH:,}. Shorten it.")


def classify_query(reader: IndexReader, text: str, syntax: bool | None) -> tuple[bool, bool]:
    """Validate `text`. Return whether it is only a bag of words, which needs no parsing, and whether it has syntax."""
    validate_query_text(text)
    use_syntax = has_syntax(text, syntax)
    if use_syntax or (not text.isascii() and get_unspaced_pattern().search(text)):
        return False, use_syntax
    return not has_variants(reader, text), False


def _build_where_clauses(reader: IndexReader, where: Where) -> list[Clause]:
    if not isinstance(where, Mapping):
        raise QueryError(f'where maps fields to values, as in {{"topic": "space"}}, but is {where!r}.')
    value_lists = {name: value if isinstance(value, list | tuple | set) else [value] for name, value in where.items()}
    return [
        make_disjunction([build_exact_value_query(reader, name, value) for value in values])
        for name, values in value_lists.items()
    ]


def parse_query(
    reader: IndexReader, text: str, use_syntax: bool, where: Where | None = None, subset: I64 | None = None
) -> ParsedQuery:
    """Parse `text`, as the query language if `use_syntax`. `reader` resolves field names, values and patterns.

    `where` restricts the query to the documents that have exactly these values, or one of each list of values.
    `subset` restricts it to these doc ids.
    """
    builder, stripped = QueryBuilder(reader), text.strip()
    root = (
        builder.build_node(get_syntax_parser(reader).process("*:*" if stripped == "*" else stripped))
        if use_syntax
        else None
    )
    if root is None:  # Operators without operands are words too.
        builder = QueryBuilder(reader)
        root = builder.combine_adjacent(builder.build_words(text))
    clause, dense_clause = (root.clause, root.dense_clause) if root else (None, None)
    if (where or subset is not None) and (root or not stripped):
        filters = _build_where_clauses(reader, where or {})
        if subset is not None:
            filters.append(DocIdSetQuery("", np.sort(subset)))  # It has no form in the query language.
        clause = make_conjunction([clause, *filters] if clause else filters)
        dense_clause = make_conjunction([dense_clause, *filters] if dense_clause else filters)
        builder.is_plain = False
    word_hashes = reader.analyzer.hash_words(builder.words)
    term_hashes, boosts = builder.select_scoring_terms(word_hashes)
    return ParsedQuery(
        text, builder.scored_texts, term_hashes, boosts, word_hashes, clause, dense_clause, builder.is_plain
    )
