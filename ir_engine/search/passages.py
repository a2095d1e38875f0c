"""The public `Passage`, and how a range of a stored passage is located in the original."""

from dataclasses import dataclass
from typing import NamedTuple

from ir_engine.document.document import Document
from ir_engine.document.structure import find_block, list_headings
from ir_engine.store.passages import Excerpt

HEADING_SEPARATOR = " › "


@dataclass(frozen=True)
class Passage:
    """A range of a document's text that matches a query. `heading`, `page` and `url` are those of its best match.

    Attributes:
        document_id: The id of its document.
        title: The title of its document.
        heading: The heading path, such as "COPY › Description", or "".
        page: The page, from 1, or None if the format has no pages.
        line: The line of the file on which `text` starts, from 1, or None if the format has no lines.
        url: The URL that opens the original there, or None.
        score: The hit's score for a document's best passage, and less for its others.
        confidence: How likely it is about the query, from 0 to 1. It is comparable between queries.
        start: The character offset in the document's text at which it starts.
        end: The offset at which it ends.
        text: `document.text[start:end]`.
    """

    document_id: str
    title: str
    heading: str
    page: int | None
    line: int | None
    url: str | None
    score: float
    confidence: float
    start: int
    end: int
    text: str


class Reference(NamedTuple):
    """Where the original has a character of the text. The attributes are those of `Passage`."""

    heading: str
    page: int | None
    url: str | None


def _skip_to_subheading(document: Document, offset: int) -> int:
    """Return the start of the innermost heading that directly follows the heading at `offset`, or else `offset`."""
    if (heading := find_block(document.blocks, offset)) and heading.level:
        for block in document.blocks:
            if block.start > heading.start:
                if block.level <= heading.level:
                    break
                heading, offset = block, block.start
    return offset


def make_reference(document: Document, offset: int) -> Reference:
    """Return the heading path, page and URL of character `offset` of the text."""
    page, url = document._get_location_number(offset, "page"), document.get_url(offset)
    path = list_headings(document.blocks, _skip_to_subheading(document, offset))
    headings = [block.heading for block in path]
    if path and path[0].level > 1 and headings[0] not in document.title:  # The title stands for the missing level 1.
        headings.insert(0, document.content_title)
    return Reference(HEADING_SEPARATOR.join(filter(None, headings)), page, url)


def strip_range(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the range without the whitespace at its ends. The indentation of a first line stays."""
    end = start + len(text[start:end].rstrip())
    content_start = end - len(text[start:end].lstrip())
    line_start = max(text.rfind("\n", 0, content_start), text.rfind("\f", 0, content_start)) + 1
    return line_start if line_start >= start else content_start, end


def make_passage(
    excerpt: Excerpt, bounds: tuple[int, int], match_offset: int, score: float, confidence: float
) -> Passage:
    """Return the characters `bounds` of `excerpt`, which has its best match at `match_offset`."""
    document = excerpt.document
    start, end = strip_range(document.text, *bounds)
    heading, page, url = make_reference(document, match_offset if start <= match_offset < end else start)
    line, text = document._get_location_number(start, "line"), document.text[start:end]
    start, end = excerpt.start + start, excerpt.start + end
    return Passage(document.id, document.title, heading, page, line, url, score, confidence, start, end, text)
