"""The pages about the whole index: the map, themes, phrases, words and statistics."""

from datetime import datetime
from typing import Any

from flask import Blueprint, render_template

from ir_engine import Index, NotFoundError, UsageError

from .parameters import MapPage, PhrasesPage, Word
from .site import site

index_pages = Blueprint("index", __name__)

_CLUSTER_MEMBER_COUNT = 15
_EXAMPLE_WORD_COUNT = 24
_NEIGHBOUR_COUNT = 15


@index_pages.errorhandler(UsageError)
def _render_unavailable(error: UsageError) -> str:
    """For example, the map of an index without themes. The URL is valid, so the status is 200."""
    return render_template("explore.html", error=site.redact_paths(error))


@index_pages.app_template_global()
def count_unexplained_documents() -> int:
    return site.open_index().info().unexplained


@index_pages.get("/themes")
def render_map() -> str:
    index, state = site.open_index(), MapPage.parse_request()
    atlas = site.run_cached_job(index, Index.atlas)
    if state.cluster is None or state.cluster >= len(atlas.islands):
        return render_template("map.html", state=state, atlas=atlas)
    cluster = site.run_cached_job(index, Index.clusters)[state.cluster]
    ids = cluster.members[:_CLUSTER_MEMBER_COUNT]
    members = zip(ids, index.get_display_titles(ids), strict=True)
    return render_template("map.html", state=state, atlas=atlas, cluster=cluster, members=members)


@index_pages.get("/themes/list")
def render_themes() -> str:
    return render_template("themes.html", themes=site.run_cached_job(site.open_index(), Index.themes))


@index_pages.get("/phrases")
def render_phrases() -> str:
    state = PhrasesPage.parse_request()
    phrases = site.open_index().phrases(None, state.sort, query=state.q)
    return render_template("phrases.html", state=state, phrases=phrases)


@index_pages.get("/words")
def render_word() -> str:
    index, word = site.open_index(), Word.parse_request().word.strip()
    if not word:
        examples = site.run_cached_job(index, Index.content_words, _EXAMPLE_WORD_COUNT)
        return render_template("words.html", word=word, examples=examples)
    context: dict[str, Any] = {}
    try:
        context["neighbours"] = site.find_neighbours(index, word, _NEIGHBOUR_COUNT)
    except (NotFoundError, UsageError) as error:
        context["neighbours_error"] = site.redact_paths(error)
    try:
        context["senses"] = site.run_cached_job(index, Index.senses, word)
    except (NotFoundError, UsageError) as error:
        context["senses_error"] = site.redact_paths(error)
    return render_template("words.html", word=word, **context)


@index_pages.get("/about")
def render_about() -> str:
    info = site.get_info()
    return render_template(
        "about.html",
        info=info,
        updated=datetime.fromisoformat(info.updated) if info.updated else None,
        format_command=site.format_command,
    )
