"""Finding the filters that leave a search without matches, and values to use instead."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ir_engine.search.facets import count_ordinals, select_top_values
from ir_engine.search.fields import SCORED_FIELDS, Field, find_field, get_sortable_field
from ir_engine.search.navigation import Filters, match_documents
from ir_engine.search.query.parser import has_syntax
from ir_engine.search.spelling import correct_field_text
from ir_engine.search.value_lists import get_facet_values
from ir_engine.search.value_search import match_values
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, U64

_MAX_QUERY_FILTERS = 8
_SUGGESTED_VALUE_COUNT = 5
# A quoted phrase is consumed first, so that a colon in it names no field.
_FIELD_CLAUSE = re.compile(
    r'"[^"]*"|(?<![^\s(])(?P<before>(?:AND|OR) +)?(?P<clause>(?P<negation>-|NOT +)?\+?(?P<name>\w[\w.-]*):'
    r'(?P<value>"[^"]*"(?:~\d+)?|[\[{][^\]}]{0,200}[\]}]|\([^()]*\)|[^\s()]+))'
)
_LEADING_OPERATOR = re.compile(r"\A *(?:AND|OR)\b")


@dataclass(frozen=True)
class BlockingFilter:
    """A filter that leaves a search without matches.

    Attributes:
        parameter: The argument that has it: "query", "where", "cluster", "theme" or "within".
        field: The field that it tests, or None.
        text: The clause of the query or the values of `where`; otherwise "".
        query: The query without this filter.
        match_count: The number of matches without this filter. It is 0 if several filters must be removed, and
            `query` then has none of them.
        values: The document count of up to five values of `field` among those matches, preferably similar to `text`.
    """

    parameter: str
    field: str | None
    text: str
    query: str
    match_count: int
    values: dict[str, int]


class _Filter(NamedTuple):
    parameter: str
    field: Field | None = None
    text: str = ""
    value: str = ""
    span: tuple[int, int] | None = None


def _find_query_filters(reader: IndexReader, text: str) -> Iterator[_Filter]:
    for match in _FIELD_CLAUSE.finditer(text):
        if match["name"] and (field := find_field(reader, match["name"])) not in SCORED_FIELDS:
            value = "" if match["negation"] else match["value"].strip('"()*')
            yield _Filter("query", field, match["clause"], value, match.span())


def _remove_clauses(text: str, filters: list[_Filter]) -> str:
    """Return `text` without the clauses of `filters`, and without the operators that joined them."""
    for start, stop in sorted((item.span for item in filters if item.span), reverse=True):
        before, after = text[:start].rstrip(), text[stop:]
        after = _LEADING_OPERATOR.sub("", after) if before[-1:] in ("", "(") else after
        text = f"{before} {after.lstrip()}".strip()
    return text


def _suggest_values(reader: IndexReader, item: _Filter, matches: U64) -> dict[str, int]:
    if item.field is None or item.field.name not in reader.fields:
        return {}
    values = get_facet_values(reader, item.field)
    counts = count_ordinals(values, matches)
    if item.field.kind == "text" and item.value:
        is_similar = match_values(reader, item.field, item.value)
        is_similar |= match_values(reader, item.field, correct_field_text(reader, item.field, item.value))
        counts = counts * is_similar if counts[is_similar].any() else counts
    return {str(value): count for value, count in select_top_values(values, counts, _SUGGESTED_VALUE_COUNT).items()}


def find_blocking_filters(
    reader: IndexReader,
    text: str,
    syntax: bool | None,
    where: Filters,
    subset_options: dict[str, Any],
    select_subset: Callable[..., I64 | None],
) -> list[BlockingFilter]:
    """Implement `Index.find_blocking_filters`. `select_subset` takes the keyword arguments `subset_options`."""
    syntax = has_syntax(text, syntax)  # Removing a clause must not change how the rest is parsed.
    filters = list(_find_query_filters(reader, text))[:_MAX_QUERY_FILTERS] if syntax else []
    filters += [
        _Filter("where", get_sortable_field(reader, name), ", ".join(map(str, values)), str(values[0]))
        for name, values in where.items()
        if values
    ]
    filters += [_Filter(name) for name, value in subset_options.items() if value is not None]

    def match_without(removed: list[_Filter]) -> U64:
        fields = [item.field for item in removed if item.parameter == "where"]
        remaining = {name: values for name, values in where.items() if get_sortable_field(reader, name) not in fields}
        options = subset_options | {item.parameter: None for item in removed if item.parameter in subset_options}
        return match_documents(reader, _remove_clauses(text, removed), syntax, remaining, select_subset(**options))

    def describe_filter(item: _Filter, removed: list[_Filter], matches: U64) -> BlockingFilter:
        return BlockingFilter(
            item.parameter,
            item.field.name if item.field else None,
            item.text,
            _remove_clauses(text, removed),
            len(reader.list_doc_ids(matches)),
            _suggest_values(reader, item, matches),
        )

    if not filters or match_without([]).any():
        return []
    candidates = [(item, match_without([item])) for item in filters]
    if blocking := [describe_filter(item, [item], matches) for item, matches in candidates if matches.any()]:
        return blocking
    if not match_without(filters).any():
        return []
    return [describe_filter(item, filters, matches) for item, matches in candidates]
