"""The text and the blocks of a PDF: a heading for each bookmark, and a paragraph after each vertical gap."""

import re
import unicodedata
from collections import defaultdict
from typing import Any, NamedTuple

from ir_engine.document.structure import Block
from ir_engine.sources.formats.pdf_page import Line, Page

_MIN_PARAGRAPH_GAP_RATIO = 0.6  # Relative to the line height.
_MAX_TITLE_RISE = 150  # In points. Some destinations lie just below their title.
_MAX_NUMBERING_LENGTH = 12  # Such as "Appendix A", which a heading has and its bookmark may lack.
_MAX_HEADING_LINES = 3
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")


class Bookmark(NamedTuple):
    """An entry of the outline. `y` is the height of its target above the bottom of the page, if it has one."""

    title: str
    level: int
    y: float | None


def read_bookmarks(document: Any) -> dict[int, list[Bookmark]]:
    """Return the bookmarks of each page index. One without a target takes that of its first descendant."""
    from pypdfium2 import raw

    bookmarks, ancestors = defaultdict[int, list[Bookmark]](list), list[tuple[str, int]]()
    y_index_by_view = {raw.PDFDEST_VIEW_XYZ: 1, raw.PDFDEST_VIEW_FITH: 0, raw.PDFDEST_VIEW_FITBH: 0}
    for entry in document.get_toc():
        try:
            title = " ".join(entry.get_title().replace("\0", "").split())
        except UnicodeDecodeError:
            continue
        ancestors = [(name, level) for name, level in ancestors if level <= entry.level] + [(title, entry.level + 1)]
        if (target := entry.get_dest()) and (page_index := target.get_index()) is not None:
            view, position = target.get_view()
            y_index = y_index_by_view.get(view, len(position))
            y = position[y_index] or None if y_index < len(position) else None
            bookmarks[page_index] += (Bookmark(name, level, y) for name, level in ancestors if name)
            ancestors = []
    return bookmarks


def build_text(pages: list[Page], bookmarks: dict[int, list[Bookmark]]) -> tuple[str, list[Block]]:
    """Return the text, with a form feed between pages, and its blocks."""
    blocks, page_start, page_texts = list[Block](), 0, []
    deferred: list[Bookmark] = []
    for page_number, page in enumerate(pages, 1):
        page_bookmarks = [*deferred, *bookmarks.get(page_number - 1, [])]
        headings, deferred = _locate_bookmarks(page, page_bookmarks, is_last_page=page_number == len(pages))
        offset, heading_end = page_start, 0
        for index, line in enumerate(page.lines or [Line("", 0, 0)]):
            for bookmark, line_count in headings.get(index, ()):
                blocks.append(Block(offset, "heading", page=page_number, level=bookmark.level, heading=bookmark.title))
                heading_end = max(heading_end, index + line_count)
            if line.text and (index == heading_end or (index > heading_end and _has_gap(page.lines[index - 1], line))):
                blocks.append(Block(offset, page=page_number))
            offset += len(line.text) + 1
        page_texts.append("\n".join(line.text for line in page.lines))
        page_start = offset
    return "\f".join(page_texts), blocks


def _has_gap(previous: Line, line: Line) -> bool:
    return line.top - previous.bottom > _MIN_PARAGRAPH_GAP_RATIO * min(line.height, previous.height)


def _normalize_heading(text: str) -> str:
    return _NON_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).casefold())


def _locate_bookmarks(
    page: Page, bookmarks: list[Bookmark], *, is_last_page: bool
) -> tuple[dict[int, list[tuple[Bookmark, int]]], list[Bookmark]]:
    """Return, by line index, the bookmarks that start there and how many lines show each one's title.

    Also return those that start on the next page: TeX may break the page between a target and its heading.
    """
    deferred = []
    located = defaultdict[int, list[tuple[Bookmark, int]]](list)
    texts = [_normalize_heading(line.text) for line in page.lines] if bookmarks else []
    previous_index = 0
    for bookmark in bookmarks:
        line_counts = _find_title_lines(texts, _normalize_heading(bookmark.title))
        if bookmark.y is None:
            index = next((index for index in line_counts if index >= previous_index), previous_index)
        else:
            distances = [line.bottom - (page.height - bookmark.y) for line in page.lines]
            below = [index for index, distance in enumerate(distances) if distance >= 0]
            if not (line_counts or below or is_last_page):
                deferred.append(bookmark._replace(y=None))
                continue
            # A title far above the destination is a running header.
            line_counts = {index: count for index, count in line_counts.items() if distances[index] > -_MAX_TITLE_RISE}
            index = min(line_counts or below, key=lambda index: abs(distances[index]), default=max(len(texts) - 1, 0))
        located[index].append((bookmark, line_counts.get(index, 0)))
        previous_index = index
    return located, deferred


def _find_title_lines(texts: list[str], title: str) -> dict[int, int]:
    """Return the first index and the length of each run of `texts` that is `title`, after an optional numbering."""
    line_counts = {}
    for end, text in enumerate(texts, 1):
        if not text or not title or not (text.endswith(title) or title.endswith(text)):
            continue
        for start in range(end - 1, max(end - _MAX_HEADING_LINES, 0) - 1, -1):
            joined = "".join(texts[start:end])
            if joined.endswith(title) and len(joined) - len(title) <= _MAX_NUMBERING_LENGTH:
                line_counts[start] = end - start
                break
    return line_counts
