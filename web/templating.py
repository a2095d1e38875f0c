"""The filters and functions of the templates. All text from documents is escaped."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
import msgspec
from flask import request
from markupsafe import Markup, escape

from ir_engine.util.plurals import format_count

from .parameters import Parameters

_MAX_LINKED_QUERY_LENGTH = 500
_HTTP_URL = re.compile(r"https?://[^\s/\\][^\x00-\x1f]*", re.IGNORECASE)


def highlight_spans(text: str, spans: Iterable[tuple[int, int]], start: int = 0, stop: int | None = None) -> Markup:
    """Return `text[start:stop]`, escaped, with each of the ascending `spans` in a `<mark>` element."""
    stop = len(text) if stop is None else min(stop, len(text))
    pieces, position = [], start
    for span_start, span_stop in spans:
        span_start, span_stop = max(span_start, position), min(span_stop, stop)
        if span_start < span_stop:
            pieces += [escape(text[position:span_start]), "<mark>", escape(text[span_start:span_stop]), "</mark>"]
            position = span_stop
    return Markup("".join([*pieces, escape(text[position:stop])]))


def build_document_url(id: str, query: str = "", match_offset: int | None = None) -> str:
    """The id goes in the query string, where no server or browser normalizes its slashes and dots."""
    url = f"{request.script_root}/document?id={quote(id)}"
    if query:
        url += f"&q={quote(query[:_MAX_LINKED_QUERY_LENGTH])}"
        for name in ("syntax", "mode"):  # The document page must parse and match the query as this page did.
            url += f"&{name}={quote(value)}" if (value := request.values.get(name)) else ""
    return f"{url}&match={match_offset}#target" if match_offset is not None else url


def is_linkable(query: str) -> bool:
    """Return whether a link can carry all of `query`. A longer one must be sent by POST."""
    return len(query) < _MAX_LINKED_QUERY_LENGTH


def is_http_url(value: Any) -> bool:
    """Return whether `value` may become a link. A file URI would disclose a local path, and others can run code."""
    return isinstance(value, str) and bool(_HTTP_URL.fullmatch(value))


def build_url(state: Parameters, path: str | None = None, **changes: Any) -> str:
    """Return the URL of `path`, or of the current page, for `state` with `changes`. Default values are omitted."""
    values = state.model_copy(update=changes).model_dump(exclude_defaults=True)
    values = {name: int(value) if isinstance(value, bool) else value for name, value in values.items()}
    return f"{request.script_root}{path or request.path}?{urlencode(values, doseq=True)}".removesuffix("?")


def format_value(value: Any) -> str:
    """Return a field's value as text."""
    if isinstance(value, list):
        return ", ".join(map(format_value, value))
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def configure_templates(environment: jinja2.Environment) -> None:
    assert environment.loader
    # The duplicates page shares its macros and stylesheet with the saved report.
    environment.loader = jinja2.ChoiceLoader([environment.loader, jinja2.PackageLoader("ir_engine.dedup")])
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.globals.update(build_document_url=build_document_url, build_url=build_url, is_linkable=is_linkable)
    environment.tests.update(http_url=is_http_url)
    environment.filters.update(
        highlight_spans=highlight_spans,
        format_count=format_count,
        format_value=format_value,
        format_number="{:,}".format,
    )
