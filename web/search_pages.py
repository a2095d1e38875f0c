"""The search page, its export, and the OpenSearch routes."""

import re
import time
from functools import reduce
from typing import Any

from flask import Blueprint, Response, render_template, request

from ir_engine import Index, NotFoundError, QueryError, UsageError, has_syntax

from .hit_clusters import cluster_top_hits
from .parameters import MAX_OFFSET, Suggest
from .responses import make_json_response
from .search_state import ExportPage, SearchPage
from .site import site
from .templating import build_url

search_pages = Blueprint("search", __name__)

_START_PHRASE_COUNT, _START_THEME_COUNT, _START_DOCUMENT_COUNT = 8, 12, 6
_MIN_LABEL_TERM_LENGTH = 4  # Shorter terms are mostly abbreviations.
_COMPLETION_COUNT = 7
_MAX_SORT_FIELDS = 40
# Each facet link repeats the query, so a long query gets fewer values.
_FACET_VALUE_COUNT, _LONG_QUERY_FACET_VALUE_COUNT, _LONG_QUERY_LENGTH = 30, 5, 1000
_LAST_WORD = re.compile(r"(?:^|\s)([^\W\d_]{1,40})\Z")


@search_pages.route("/", methods=["GET", "POST"])
def render_search() -> str | tuple[str, int]:
    index, state = site.open_index(), SearchPage.parse_request()
    if not (state.q.strip() or state.has_filters):
        return render_template("search.html", state=state, index=index, **_get_start_context(index))
    try:
        return render_template("search.html", state=state, index=index, **_get_results_context(index, state))
    except (NotFoundError, QueryError, UsageError) as error:
        status = 200 if "X-Typing" in request.headers else 400  # An incomplete query is normal during typing.
        context = {"error": site.redact_paths(error), "filter_labels": _list_subset_names(state)}
        return render_template("search.html", state=state, index=index, **context), status


@search_pages.route("/export", methods=["GET", "POST"])
def export_results() -> Response:
    """Download a row for each result that the search page counts with the same parameters."""
    index, state = site.open_index(), ExportPage.parse_request()
    within = None if state.hit_cluster is None else cluster_top_hits(index, state, state.q).selected_ids
    options: dict[str, Any] = state.get_search_options(index) | {"within": within, "include_copies": True}
    return site.jobs.stream_download(
        f"hits.{state.format}", lambda: index.stream_export(state.q, state.format, **options)
    )


def _get_start_context(index: Index) -> dict[str, Any]:
    """Suggest phrases, themes and documents to a user who does not know the corpus."""
    labels = [
        (number, label)
        for number, label in enumerate(index.list_theme_labels() if index.has_themes else [])
        if "," in label and min(map(len, label.split(", "))) >= _MIN_LABEL_TERM_LENGTH
    ]
    return {
        "phrases": index.phrases(_START_PHRASE_COUNT),
        "labels": labels[:_START_THEME_COUNT],
        "samples": index.sample_documents(_START_DOCUMENT_COUNT),
    }


def _get_results_context(index: Index, state: SearchPage) -> dict[str, Any]:
    # The first clustering of a commit is slow, so it runs as a job before the search needs it.
    corpus_clusters = [] if state.cluster is None else site.run_cached_job(index, Index.clusters)
    candidates = index.complete(state.q, _COMPLETION_COUNT, syntax=state.syntax)
    completions = [candidate for candidate in candidates if candidate.lower() != state.q.lower()]
    query = _complete_last_word(index, state.q, completions) if state.complete else state.q
    hit_clusters = cluster_top_hits(index, state, query)
    options: dict[str, Any] = state.get_search_options(index) | {"within": hit_clusters.selected_ids}
    start_time = time.perf_counter()
    results = index.search(query, state.k, offset=state.offset, **options)
    hits, total, theme_only_count = list(results), results.total, results.count_theme_only()
    seconds = time.perf_counter() - start_time
    labels = _list_subset_names(state)
    if state.cluster is not None:
        labels["cluster"] = f"Cluster: {next(item.label for item in corpus_clusters if item.number == state.cluster)}"
    if state.theme is not None:
        labels["theme"] = f"Theme: {index.list_theme_labels()[state.theme]}"
    if hit_clusters.selected:
        labels["within"] = f"Top hits: {hit_clusters.selected.label}"
    executed_state = state.model_copy(update={"q": query})
    export = ExportPage.model_validate(executed_state.model_dump(exclude={"k", "offset", "complete"}))
    return {
        "query": query,
        "has_operators": has_syntax(query, state.syntax) and query.strip() != "*",
        "results": results,
        "hits": hits,
        "total": total,
        "theme_only_count": theme_only_count,
        "has_more": results.has_more and state.offset + state.k <= MAX_OFFSET,
        "seconds": seconds,
        "completions": completions,
        "suggestion": results.suggest_query(),
        "hit_clusters": hit_clusters,
        "filter_labels": labels,
        "sort_options": _list_sort_options(index),
        "export_urls": {format: build_url(export, "/export", format=format) for format in ("csv", "jsonl")},
    } | _get_sidebar_context(index, state, query, hit_clusters.selected_ids, bool(total or theme_only_count))


def _get_sidebar_context(
    index: Index, state: SearchPage, query: str, within: list[str] | None, has_results: bool
) -> dict[str, Any]:
    """If filters exclude every result, the facets are those of the search without them."""
    blocking_filters = [] if has_results else index.find_blocking_filters(query, **state.get_filters(index, within))
    if blocking_filters:
        removed = blocking_filters[:1] if blocking_filters[0].match_count else blocking_filters
        state = reduce(SearchPage.remove_filter, removed, state.model_copy(update={"q": query}))
        query, within = state.q, None if state.hit_cluster is None else within
    is_long_query = len(query) >= _LONG_QUERY_LENGTH
    value_count = _LONG_QUERY_FACET_VALUE_COUNT if is_long_query else _FACET_VALUE_COUNT
    containing = {state.facet_field: state.facet_text}
    return {
        "blocking_filters": blocking_filters,
        "sidebar_state": state,
        "is_long_query": is_long_query,
        "facets": index.summarize_facets(query, value_count, containing=containing, **state.get_filters(index, within)),
    }


def _list_subset_names(state: SearchPage) -> dict[str, str]:
    """Name the selected cluster and theme by their numbers, which may be invalid."""
    numbers = state.model_dump(include={"cluster", "theme"}, exclude_none=True)
    return {name: f"{name.capitalize()} {number}" for name, number in numbers.items()}


def _complete_last_word(index: Index, query: str, completions: list[str]) -> str:
    """Return `query` with its last word completed, if that word matches no document as typed."""
    last_word = _LAST_WORD.search(query[-50:])
    if not last_word or not completions or index.search(last_word[1], 1, "keyword", syntax=False):
        return query
    return next((completion for completion in completions if completion.count(" ") == query.count(" ")), query)


def _list_sort_options(index: Index) -> dict[str | None, str]:
    """Return the label for each value of the `sort` parameter."""
    labels: dict[str | None, str] = {None: "Relevance"}
    for field, field_type in list(index.fields.items())[:_MAX_SORT_FIELDS]:
        if field_type != "text":
            highest, lowest = ("newest", "oldest") if field_type == "date" else ("highest", "lowest")
            labels |= {f"-{field}": f"{field}, {highest} first", field: f"{field}, {lowest} first"}
        elif field in index.list_facet_fields():
            labels[field] = f"{field}, A to Z"
    return labels


@search_pages.get("/opensearch.xml")
def render_opensearch_description() -> Response:
    return Response(render_template("opensearch.xml"), mimetype="application/opensearchdescription+xml")


@search_pages.get("/opensearch.json")
def list_opensearch_completions() -> Response:
    state = Suggest.parse_request()
    return make_json_response([state.q, site.open_index().complete(state.q, state.k, syntax=state.syntax)])
