"""Selecting a document's text by the page or line numbers of its original, as `Document.format_location` counts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from ir_engine.document.structure import Block
from ir_engine.errors import UsageError

if TYPE_CHECKING:
    from ir_engine.document.document import Document

type Unit = Literal["page", "line"]

_SEPARATOR_BY_UNIT = {"page": "\f", "line": "\n"}


class _Span(NamedTuple):
    """The characters `start:end` of the text, which are on the pages or lines from `first` to `last`."""

    start: int
    end: int
    first: int
    last: int


def _list_spans(document: Document, unit: Unit) -> list[_Span]:
    """Return a span for each block whose location is counted in `unit`."""
    text, separator = document.text, _SEPARATOR_BY_UNIT[unit]
    spans, row = [], document.row
    for block, next_block in pairwise([Block(0), *document.blocks, Block(len(text))]):
        separator_count = text.count(separator, block.start, next_block.start)
        block_unit = "" if block.label else "page" if block.page else "line" if block.line else document.origin.unit
        if block_unit == unit and block.start < next_block.start:
            first = block.page or block.line or row
            spans.append(_Span(block.start, next_block.start, first, first + separator_count))
        row += separator_count
    if spans and unit == "line" and text.endswith("\n", 0, spans[-1].end):  # A final line feed starts no line.
        spans[-1] = spans[-1]._replace(end=spans[-1].end - 1, last=spans[-1].last - 1)
    return spans if document.origin.file else []


def _split_spans(text: str, spans: Iterable[_Span], unit: Unit) -> Iterator[_Span]:
    """Yield a span for each page or line of `spans`, without its separator."""
    for start, end, first, _ in spans:
        for number, piece in enumerate(text[start:end].split(_SEPARATOR_BY_UNIT[unit]), first):
            yield _Span(start, start + len(piece), number, number)
            start += len(piece) + 1


def select_text(document: Document, unit: Unit, first: int, last: int) -> str:
    """Return the text of the pages or lines from `first` to `last`. Raises UsageError if `document` has none."""
    text, spans = document.text, _list_spans(document, unit)
    if not spans:
        other_unit: Unit = "line" if unit == "page" else "page"
        other_spans = _list_spans(document, other_unit)
        hint = f"It has {_format_range(other_unit, *_get_bounds(other_spans))}" if other_spans else "Get its whole text"
        raise UsageError(f"Document {document.id!r} has no {unit} numbers. {hint}.")
    # In HTML, paragraphs are reflowed and the blank lines between them are not lines of the file.
    is_reflowed = unit == "line" and any(span.last != next_span.first for span, next_span in pairwise(spans))
    if is_reflowed:
        spans = [span for span in _split_spans(text, spans, unit) if text[span.start : span.end].strip()] or spans
    minimum, maximum = _get_bounds(spans)
    if last < minimum or first > maximum:
        raise UsageError(
            f"Document {document.id!r} has {_format_range(unit, minimum, maximum)}, "
            f"not {_format_range(unit, first, last)}."
        )
    if is_reflowed:  # The paragraph that starts before line `first` may continue on it.
        first = max((span.first for span in spans if span.first <= first), default=first)
    overlapping = (span for span in spans if span.first <= last and span.last >= first)
    selected = [span for span in _split_spans(text, overlapping, unit) if first <= span.first <= last]
    return text[selected[0].start : selected[-1].end] if selected else ""


def _get_bounds(spans: list[_Span]) -> tuple[int, int]:
    return min(span.first for span in spans), max(span.last for span in spans)


def _format_range(unit: Unit, first: int, last: int) -> str:
    return f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"
