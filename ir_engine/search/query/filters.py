"""Clauses on the stored values of a field: ids, numbers, dates and whole strings."""

import fnmatch
import re
from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np

from ir_engine.analysis.normalization import normalize_text
from ir_engine.document.file_metadata import EXTENSION_FIELD, FILE_FIELD
from ir_engine.document.values import to_date_range, to_exact_number
from ir_engine.errors import NotFoundError, QueryError
from ir_engine.search.field_values import FieldValues, get_field_values, get_sort_key
from ir_engine.search.fields import ID, TITLE, Field, get_sortable_field, normalize_number
from ir_engine.search.query.ast import DocIdSetQuery, RangeQuery
from ir_engine.search.value_lists import LIST_SEPARATOR, get_facet_values
from ir_engine.search.word_list import WordList
from ir_engine.store.postings import IN_TITLE_FLAG
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64
from ir_engine.util.cache import cached_on_owner

_RANGE = re.compile(r"([\[{])(.*?)(?<![^\s\[{])TO(?![^\s\]}])(.*)([\]}])", re.IGNORECASE | re.DOTALL)
_COMPARISON = re.compile(r"(<=|>=|=<|=>|<|>)(.*)(?<!>)", re.DOTALL)  # <ann@example.org> is not a comparison.
_COMPACT_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)?")
_SURROUNDING_PUNCTUATION = " \"'“”„«»,;?!"


def is_range(text: str) -> bool:
    """Return whether `text` is a range or a comparison."""
    return text[:1] in "[{<>=" and bool(_RANGE.fullmatch(text) or _COMPARISON.fullmatch(text))


def parse_inclusive_range(text: str) -> tuple[str, str] | None:
    """Return the bounds of `[low TO high]`, or None if `text` has another form. An open end is ""."""
    match = _RANGE.fullmatch(text)
    return (match[2].strip(" *"), match[3].strip(" *")) if match and match[1] + match[4] == "[]" else None


def _format_clause(field: Field, value: str) -> str:
    return f'{field.query_name}:"{value}"' if re.search(r"[\s()]|^$", value) else f"{field.query_name}:{value}"


def _find_ordinal_range(reader: IndexReader, field: Field, text: str) -> tuple[int, int]:
    """Return the start and stop ordinals of a number or a date. A date spans its whole year, month, day or minute."""
    values = get_field_values(reader, field).sorted_values
    text = text.strip(_SURROUNDING_PUNCTUATION)
    if field.kind == "date":
        compact = _COMPACT_DATE.fullmatch(text)
        if span := to_date_range("-".join(filter(None, compact.groups())) if compact else text):
            return int(values.searchsorted(span[0])), int(values.searchsorted(span[1]))
    elif (number := to_exact_number(text.lstrip("0") or "0" if text.isdecimal() else text)) is not None:
        ordinals = range(len(values))  # Python compares an integer with a float exactly; numpy rounds it.
        return bisect_left(ordinals, number, key=values.item), bisect_right(ordinals, number, key=values.item)
    pair = re.fullmatch(r"(\d+)(?:-|–|\.\.)(\d+)", text)
    low, high = ("2021-06-01", "2021-06-30") if field.kind == "date" else pair.groups() if pair else ("10", "20")
    name = field.query_name
    raise QueryError(
        f"The field {field.name!r} holds {field.kind}s, and {text[:60]!r} is not a {field.kind}. "
        f"Write {name}:{low}, {name}:>={low} or {name}:[{low} TO {high}], or put a space after the colon "
        "to search for the words."
    )


def build_range_query(reader: IndexReader, field: Field, text: str) -> RangeQuery:
    """Build `[a TO b]`, where an end may be open or exclusive (a brace), a comparison such as `>=a`, or one value."""
    if not field.is_numeric:
        raise QueryError(
            f"The field {field.name!r} holds text, and only numbers and dates have ranges. "
            f'To search it for these words, put them in quotes: {field.query_name}:"...".'
        )
    values = get_field_values(reader, field)
    start, stop = 0, len(values.sorted_values)
    if match := _RANGE.fullmatch(text):
        opening_bracket, lower_bound, upper_bound, closing_bracket = match.groups()
        if lower_bound.strip() not in ("", "*"):
            start = _find_ordinal_range(reader, field, lower_bound)[opening_bracket == "{"]
        if upper_bound.strip() not in ("", "*"):
            stop = _find_ordinal_range(reader, field, upper_bound)[closing_bracket == "]"]
    elif match := _COMPARISON.fullmatch(text):
        operator, bounds = match[1], _find_ordinal_range(reader, field, match[2])
        start, stop = (bounds["=" not in operator], stop) if ">" in operator else (start, bounds["=" in operator])
    else:
        start, stop = _find_ordinal_range(reader, field, text.removeprefix("="))
    return RangeQuery(f"{field.query_name}:{text}" if match else _format_clause(field, text), values, start, stop)


@cached_on_owner
def _list_docs_with_title(reader: IndexReader) -> I64:
    """Return the doc ids with a word in the title. The postings' flags are much faster to read than stored titles."""
    has_title = [np.zeros(len(segment), np.bool_) for segment in reader.segments]
    for segment, flags in zip(reader.segments, has_title, strict=True):
        flags[segment.container["places"][segment.container["frequencies"] >= IN_TITLE_FLAG]] = True
    return reader.list_doc_ids(reader.make_bitset(has_title))


def build_exists_query(reader: IndexReader, field: Field) -> RangeQuery | DocIdSetQuery:
    """Build `field:*`."""
    if field is TITLE:
        return DocIdSetQuery("title:*", _list_docs_with_title(reader))
    values = get_field_values(reader, field)
    return RangeQuery(f"{field.query_name}:*", values, 0, len(values.sorted_values))


def is_untokenized_value(text: str) -> bool:
    """Return whether `text` is a boolean, number or date, which a text field can store without indexing its words."""
    return text.lower() in ("true", "false") or to_exact_number(text) is not None or to_date_range(text) is not None


def build_text_value_query(reader: IndexReader, field: Field, text: str) -> RangeQuery:
    """Match the values of a text field that equal `text`, ignoring case and accents."""
    values, number = get_field_values(reader, field), to_exact_number(text)
    target = normalize_text(text if number is None else str(normalize_number(number)))
    start, stop = (bisect(values.sorted_values, target, key=normalize_text) for bisect in (bisect_left, bisect_right))
    return RangeQuery(_format_clause(field, text), values, start, stop)


def is_file_field(reader: IndexReader, field: Field) -> bool:
    """Return whether `field` can have a file's extension, which is stored but not indexed as a word."""
    return reader.has_file_metadata and field.name in (FILE_FIELD, EXTENSION_FIELD)


def build_file_query(reader: IndexReader, field: Field, text: str) -> DocIdSetQuery:
    """Match the values of `field` whose last path components equal `text`, ignoring case. `*` is a wildcard."""
    values = get_field_values(reader, field)
    glob = (text.removeprefix(".") if field.name == EXTENSION_FIELD else text).replace("[", "[[]")
    pattern = re.compile(fnmatch.translate(f"*/{glob}"), re.IGNORECASE)
    ordinals = np.flatnonzero([pattern.match(f"/{value}") is not None for value in values.sorted_values])
    return DocIdSetQuery(_format_clause(field, text), np.unique(values.find_doc_ids(ordinals)))


def build_exact_value_query(reader: IndexReader, field_name: str, value: Any) -> RangeQuery:
    """Match the documents that a facet counts under `value`, which is the facet's key or its string form.

    `value` can also be a range of a number or date field, or a whole list of a text field.
    """
    field = get_sortable_field(reader, field_name)
    text = str(value).lower() if isinstance(value, bool) else str(normalize_number(value))
    if field.is_numeric and is_range(text):
        return build_range_query(reader, field, text)
    clause = _find_exact_value(reader, field, get_facet_values(reader, field), text)
    if clause.start == clause.stop and LIST_SEPARATOR in text:
        return _find_exact_value(reader, field, get_field_values(reader, field), text)
    return clause


def _find_exact_value(reader: IndexReader, field: Field, values: FieldValues, text: str) -> RangeQuery:
    if field.is_numeric:
        start = _find_ordinal_range(reader, field, text)[0]
        number = to_exact_number(text) if field.kind == "number" else (to_date_range(text) or [None])[0]
        exists = start < len(values.sorted_values) and values.sorted_values.item(start) == number
    else:
        sort_key = str if field is ID else get_sort_key
        start = bisect_left(values.sorted_values, sort_key(text), key=sort_key)
        exists = values.sorted_values[start : start + 1] == [text]
    return RangeQuery(_format_clause(field, text), values, start, start + int(exists))


@cached_on_owner
def _get_id_list(reader: IndexReader) -> WordList:
    return WordList(get_field_values(reader, ID).sorted_values)


def build_id_query(reader: IndexReader, text: str, is_wildcard: bool) -> DocIdSetQuery:
    """Match the document whose external id is `text`. If none exists and `is_wildcard`, match `text` as a pattern."""
    try:
        doc_ids = np.array([reader.find_doc_id(text)], np.int64)
    except NotFoundError:
        doc_ids = (
            get_field_values(reader, ID).find_doc_ids(_get_id_list(reader).find_wildcard_matches(text))
            if is_wildcard
            else np.empty(0, np.int64)
        )
    return DocIdSetQuery(_format_clause(ID, text), doc_ids)
