"""The JSON API. Each response equals what the command of the same name prints with --json."""

from dataclasses import replace
from typing import Any

from flask import Response
from flask_openapi.blueprint import APIBlueprint

from ir_engine import Cluster, Comparison, Document, Index, Info, Phrase, ResultsDict, Senses, Theme
from ir_engine.util.serialization import hide_file_uri

from . import parameters, responses
from .responses import describe_fields, describe_response, make_json_response
from .site import site


def _make_operation_id(*, path: str, method: str, **_: Any) -> str:
    """Derive the id from the route, so that renaming a view function does not break generated clients."""
    return path.rpartition("/")[2] + ("_long" if method == "POST" else "")


def _describe_download(*media_types: str) -> dict[Any, Any]:
    return {200: {"description": "A file.", "content": {media_type: {} for media_type in media_types}}}


api = APIBlueprint(
    "api",
    __name__,
    url_prefix="/api",
    abp_responses=dict.fromkeys((400, 401, 403, 404, 413, 429), responses.ErrorResponse),
    operation_id_callback=_make_operation_id,
)


@api.get("/search", responses=describe_response("Search", responses.SearchResults))
def search_index(query: parameters.Search) -> Response:
    """Find documents by words and themes."""
    index = site.open_index()
    with site.serialize_search():
        results = index.search(query.q, query.k, offset=query.offset, **query.get_search_options(index))
        facets = {field: results.facets(field) for field in query.facet}
        body = {**results.to_dict(query.explain), "suggestion": results.suggest_query(), "facets": facets}
        return make_json_response(body, is_plain=True)


@api.post("/search", responses=describe_response("Search", responses.SearchResults))
def post_search(body: parameters.Search) -> Any:
    """Search with a query that is too long for a URL."""
    return search_index(body)


@api.get("/retrieve", responses=describe_response("Retrieve", responses.Passages))
def retrieve_passages(query: parameters.Retrieve) -> Response:
    """Get the passages that best answer a query, within a word budget."""
    index = site.open_index()
    where = query.parse_filters(index)
    with site.serialize_search():
        passages = index.retrieve(query.q, query.k, query.max_words, where, query.syntax, query.min_confidence)
    passages = [replace(passage, url=hide_file_uri(passage.url)) for passage in passages]
    return make_json_response(responses.Passages(query.q, passages), is_plain=True)


@api.get("/export", responses=_describe_download("application/jsonl", "text/csv"))
def export_hits(query: parameters.Export) -> Response:
    """Download every hit."""
    index = site.open_index()
    options: dict[str, Any] = query.get_search_options(index) | {"include_copies": query.include_copies}
    return site.jobs.stream_download(
        f"hits.{query.format}", lambda: index.stream_export(query.q, query.format, **options)
    )


@api.get("/suggest", responses=describe_response("Suggest", responses.Suggestions))
def suggest_queries(query: parameters.Suggest) -> Response:
    """Correct and complete a query."""
    index = site.open_index()
    suggestion = index.suggest(query.q, syntax=query.syntax)
    return make_json_response(responses.Suggestions(suggestion, index.complete(query.q, query.k, syntax=query.syntax)))


@api.get("/documents", responses={200: describe_fields(Document)})
def get_document(query: parameters.DocumentId) -> Response:
    """Get a stored document."""
    return make_json_response(site.open_index().get(query.id))


@api.get("/similar", responses=describe_response("Similar", ResultsDict))
def find_similar(query: parameters.Similar) -> Response:
    """Find the documents most similar to a document."""
    return make_json_response(site.open_index().similar(query.id, query.k))


@api.get("/compare", responses=describe_response("Compare", Comparison))
def compare_texts(query: parameters.Compare) -> Response:
    """Compare a text, or another document, with a document, theme by theme."""
    index = site.open_index()
    return make_json_response(index.compare(query.q or index.get(query.other or ""), index.get(query.id)))


@api.post("/compare", responses=describe_response("Compare", Comparison))
def post_comparison(body: parameters.Compare) -> Any:
    """Compare a text that is too long for a URL."""
    return compare_texts(body)


@api.get("/themes", responses=describe_response("Themes", list[Theme]))
def list_themes(query: parameters.Themes) -> Response:
    """List the themes of the index or of a document."""
    index = site.open_index()
    corpus_themes = site.run_cached_job(index, Index.themes)  # This also fills the cache that a document's themes use.
    return make_json_response(index.themes(index.get(query.id)) if query.id else corpus_themes)


@api.get("/clusters", responses=describe_response("Clusters", list[Cluster]))
def list_clusters(query: parameters.Clusters) -> Response:
    """Group the documents, or a query's hits, into labelled clusters."""
    index = site.open_index()
    return make_json_response(index.clusters(query=query.q) if query.q else site.run_cached_job(index, Index.clusters))


@api.get("/phrases", responses=describe_response("Phrases", list[describe_fields(Phrase)]))  # type: ignore[misc]
def list_phrases(query: parameters.Phrases) -> Response:
    """List the collocations."""
    return make_json_response(site.open_index().phrases(query.k, query.sort, query=query.q))


@api.get("/words", responses=describe_response("Words", responses.Neighbours))
def find_neighbours(query: parameters.Neighbours) -> Response:
    """Find the words that are used most like a word."""
    neighbours = site.find_neighbours(site.open_index(), query.word, query.k)
    return make_json_response(responses.Neighbours(query.word, "ppmi", None, neighbours))


@api.get("/senses", responses={200: describe_fields(Senses)})
def list_senses(query: parameters.Word) -> Response:
    """Split a word's uses into senses."""
    return make_json_response(site.run_cached_job(site.open_index(), Index.senses, query.word))


@api.get("/duplicates", responses=describe_response("Duplicates", responses.DuplicateGroups))
def list_duplicates(query: parameters.Duplicates) -> Response:
    """List the groups of copies."""
    return make_json_response(site.find_duplicates(query.threshold).to_dict(query.k, query.offset))


@api.get("/duplicates/report", responses=_describe_download("text/html", "text/csv", "application/json"))
def download_report(query: parameters.Report) -> Response:
    """Download the whole report of copies."""
    report = site.find_duplicates(query.threshold)
    return site.jobs.stream_download(f"duplicates.{query.format}", lambda: report.render_chunks(f".{query.format}"))


@api.get("/info", responses=describe_response("Info", Info))
def get_info() -> Response:
    """Describe the index."""
    return make_json_response(site.get_info())
