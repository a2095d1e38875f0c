"""The facets of a search for a sidebar: values to select, and histograms for ranges."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ir_engine.search.facets import count_ordinals, select_top_values
from ir_engine.search.fields import get_sortable_field
from ir_engine.search.histogram import Bin, compute_histogram
from ir_engine.search.navigation import Filters, match_documents, select_facet_fields, select_range_fields
from ir_engine.search.query.filters import build_exact_value_query, parse_inclusive_range
from ir_engine.search.value_lists import get_facet_values
from ir_engine.search.value_search import match_values
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64


@dataclass(frozen=True)
class Facet:
    """The values of one field among the matches of a search, counted without that field's own filter.

    Attributes:
        field: The field's name.
        type: "text", "number" or "date".
        counts: The document count of the most frequent values, and of those that `where` selects.
        value_count: The number of distinct values, of which `counts` may have only some.
        bins: The histogram of a number or date field.
        bounds: The inclusive bounds of the range that `where` selects, or None. An open end is "".
    """

    field: str
    type: str
    counts: dict[str, int]
    value_count: int
    bins: tuple[Bin, ...]
    bounds: tuple[str, str] | None


def summarize_facets(
    reader: IndexReader,
    text: str,
    k: int | None,
    syntax: bool | None,
    filters: Filters,
    subset: I64 | None,
    containing: Mapping[str, str],
) -> list[Facet]:
    """Drill sideways: count each field under the filters of the other fields, so its alternatives stay visible."""
    all_matches, facets = match_documents(reader, text, syntax, filters, subset), []
    for name in dict.fromkeys([*select_facet_fields(reader), *select_range_fields(reader), *filters]):
        field, other_filters = get_sortable_field(reader, name), {key: filters[key] for key in filters if key != name}
        matches = match_documents(reader, text, syntax, other_filters, subset) if name in filters else all_matches
        values = get_facet_values(reader, field)
        counts = count_ordinals(values, matches)
        bins = compute_histogram(values, matches, all_matches, np.flatnonzero(counts)) if field.is_numeric else ()
        listed_counts = counts * match_values(reader, field, containing[name]) if containing.get(name) else counts
        top_counts = {str(value): count for value, count in select_top_values(values, listed_counts, k).items()}
        bounds = None
        for value in filters.get(name, ()):
            if field.is_numeric and (value_bounds := parse_inclusive_range(str(value))):
                bounds = value_bounds
            elif value not in top_counts:
                clause = build_exact_value_query(reader, name, value)
                top_counts[value] = int(count_ordinals(clause.values, matches)[clause.start : clause.stop].sum())
        if top_counts or counts.any() or name in filters:
            facets.append(Facet(name, field.kind, top_counts, int(np.count_nonzero(listed_counts)), bins, bounds))
    return facets


def count_sideways_facets(
    reader: IndexReader, text: str, k: int | None, syntax: bool | None, filters: Filters, subset: I64 | None
) -> dict[str, dict[str, int]]:
    """Return the `counts` of the facet fields and of the fields in `filters`."""
    if not (text.strip() or filters or subset is not None):
        return {}
    names = {*select_facet_fields(reader), *filters}
    facets = summarize_facets(reader, text, k, syntax, filters, subset, {})
    return {facet.field: facet.counts for facet in facets if facet.field in names and facet.counts}
