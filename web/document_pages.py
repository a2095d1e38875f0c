"""The document page."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from typing import Any

from flask import Blueprint, render_template

from ir_engine import Document, DocumentMatches, Index, Match, QueryError, UsageError

from .jobs import JobPending
from .parameters import DocumentPage
from .site import site
from .templating import build_url
from .text_layout import build_outline, find_page_offsets, find_part_offsets, render_sections

document_pages = Blueprint("document", __name__)

_MAX_RELATED_LENGTH = 250_000  # Finding what is related reads the whole text, so a longer one shows it on request.
_SIMILAR_COUNT = 6
_PHRASE_COUNT = 10


@document_pages.get("/document")
def render_document() -> str:
    index, state = site.open_index(), DocumentPage.parse_request()
    matches = _match_document(index, state)
    document = matches.document if matches else index.get(state.id)
    part_offsets, page_offsets = find_part_offsets(document.text), find_page_offsets(document)
    target, current = _find_target(state, document, matches, page_offsets)
    part_count = len(part_offsets) - 1
    part = min((state.part or 1) if target is None else bisect_right(part_offsets, target), part_count)
    start, stop = part_offsets[part - 1 : part + 1]
    position = start if target is None else target
    is_one_passage = bool(current and current.end - current.start == len(document.text))
    current_range = (current.start, current.end) if current and not is_one_passage else (0, 0)
    if current:  # A passage is shown whole, even across the boundary of a part.
        start, stop = min(start, current.start), max(stop, current.end)
    spans = matches.find_highlights(start, stop) if matches else ()
    return render_template(
        "document.html",
        index=index,
        state=state,
        document=document,
        title_spans=matches.title_spans if matches else (),
        sections=list(render_sections(document, (start, stop), spans, target, current_range)),
        highlight_count=len(spans),
        original_url=document.get_url(position),
        current=current,
        navigation=_get_navigation(matches, current, position) if matches and not is_one_passage else None,
        outline=build_outline(document, position),
        pages=range(document.row, document.row + len(page_offsets)),
        page_index=bisect_right(page_offsets, position) - 1,
        part=part,
        part_count=part_count,
        document_url=build_url(state, page=None, at=None, match=None, part=None, related=False),
        **(_get_related_context(index, document) if state.related or len(document.text) <= _MAX_RELATED_LENGTH else {}),
    )


def _match_document(index: Index, state: DocumentPage) -> DocumentMatches | None:
    """Return None if there is no valid query. The document is shown without highlights then."""
    with suppress(QueryError, UsageError):
        if state.q.strip():
            return index.match_document(state.id, state.q, state.mode, syntax=state.syntax)
    return None


def _find_target(
    state: DocumentPage, document: Document, matches: DocumentMatches | None, page_offsets: list[int]
) -> tuple[int | None, Match | None]:
    """Return the character offset to scroll to, if any, and the passage to emphasize, if any."""
    if state.page is not None and page_offsets:
        return page_offsets[min(max(state.page - document.row, 0), len(page_offsets) - 1)], None
    if state.at is not None or not matches:
        offset = state.match if state.at is None else state.at
        return None if offset is None else min(offset, len(document.text)), None
    if state.match is not None:
        current = matches.get_match(state.match)
    elif matches.best and not state.part:
        current = matches.best[0]
    else:
        return None, None
    return current.offset, current


def _get_navigation(matches: DocumentMatches, current: Match | None, position: int) -> dict[str, Any] | None:
    """Return the best matches, and the start offsets of those before and after `current`, or else `position`."""
    if not (starts := matches.starts):
        return None
    index = bisect_left(starts, current.start if current else position)
    is_at_match = bool(current and starts[index : index + 1] == [current.start])
    return {
        "best": matches.best,
        "count": len(starts),
        "number": index + 1 if is_at_match else None,
        "previous": starts[index - 1] if index else None,
        "next": next(iter(starts[index + is_at_match :]), None),
    }


def _get_related_context(index: Index, document: Document) -> dict[str, Any]:
    copies = index.find_copies(document.id)
    return {"copies": copies} | (_get_theme_context(index, document, copies) if index.has_themes else {})


def _get_theme_context(index: Index, document: Document, copies: list[str]) -> dict[str, Any]:
    similar = index.similar(document.id, _SIMILAR_COUNT + len(copies))
    context: dict[str, Any] = {
        "phrases": index.find_phrases(document.id)[:_PHRASE_COUNT],
        "similar": [hit for hit in similar if hit.id not in copies][:_SIMILAR_COUNT],
    }
    with suppress(JobPending):  # The page is useful without the themes.
        site.run_cached_job(index, Index.themes)  # This fills the cache that a document's themes use.
        context["themes"] = index.themes(document)
    return context
