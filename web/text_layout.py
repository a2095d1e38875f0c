"""Lays out a document's text for reading: its parts, pages, blocks and outline."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from markupsafe import Markup

from ir_engine import Block, Document

from .templating import highlight_spans

_PART_LENGTH = 60_000  # A longer text is paginated.
_MAX_BREAK_DISTANCE = 200  # How far past `_PART_LENGTH` a part may extend to end between words.
_MAX_HEADING_LENGTH = 400
_MAX_EXPANDED_HEADINGS = 40  # A larger outline expands only the current sections.
_MAX_SIBLING_DISTANCE = 60
_MIN_WRAP_WIDTH, _MAX_WRAP_WIDTH = 40, 160
_MIN_FULL_LINE_RATIO = 0.8  # Of the longest line. Lines in a proportional font differ in length.
_MIN_LETTER_RATIO = 0.7

_WHITESPACE = re.compile(r"\s")
_PARAGRAPH_BREAK = re.compile(r"\n(?:[^\S\n\f]*+\n)++")
_LINE_MARKER = re.compile(r"[-*+•–>|#$%\[]|\(?(?:\d+|[a-z])[.)]\s|\d+[-/:]\d|[\w-]+:\s")
_get_start = attrgetter("start")


class Section(NamedTuple):
    """A rendered range of the text. `kind` is that of a `Block`, or "lines" for a paragraph that keeps its lines."""

    kind: str
    level: int
    label: str  # That of the page, slide or cell that starts here, or "".
    html: Markup


class OutlineEntry(NamedTuple):
    block: Block
    depth: int
    is_current: bool


def find_part_offsets(text: str) -> list[int]:
    """Return the boundaries of the parts of `text`. The last part may be a tenth longer than the others."""
    offsets = range(_PART_LENGTH, len(text) - _PART_LENGTH // 10, _PART_LENGTH)
    breaks = [(_WHITESPACE.search(text, offset, offset + _MAX_BREAK_DISTANCE), offset) for offset in offsets]
    return [0, *(whitespace.end() if whitespace else offset for whitespace, offset in breaks), len(text)]


def find_page_offsets(document: Document) -> list[int]:
    """Return the start of each page from page `document.row`, or nothing unless the text has several pages."""
    offsets = [match.end() for match in re.finditer("\f", document.text)] if document.origin.unit == "page" else []
    return [0, *offsets] if offsets else []


def reflow_paragraph(text: str) -> str:
    """Return `text` with a space for each line feed that only wraps prose. Lists, logs and code keep their lines."""
    lines = text.split("\n")
    contents = [line.strip() for line in lines]
    width = max(map(len, contents))
    if len(lines) == 1 or not _MIN_WRAP_WIDTH <= width <= _MAX_WRAP_WIDTH:
        return text
    is_wrapped = [
        len(line) + len(following.partition(" ")[0]) >= _MIN_FULL_LINE_RATIO * width
        and not (line.endswith(("{", "}", ");", "\\")) or _LINE_MARKER.match(following))
        for line, following in pairwise(contents)
    ]
    # In wrapped prose, some line continues a sentence, and so starts with a letter that is not a capital.
    initials = [line[:1] for line, flag in zip(contents[1:], is_wrapped, strict=True) if flag]
    if not any(initial.isalpha() and not initial.isupper() for initial in initials):
        return text
    if sum(map(str.isalpha, text)) < _MIN_LETTER_RATIO * sum(map(len, contents)):
        return text
    return lines[0] + "".join((" " if flag else "\n") + line for line, flag in zip(lines[1:], is_wrapped, strict=True))


def _split_blocks(document: Document, start: int, stop: int) -> Iterator[tuple[Block, int, int]]:
    """Yield each block in a range with its bounds. Consecutive code or rows are one block, and a page ends a block."""
    text, blocks = document.text, document.blocks
    if blocks:
        first, last = bisect_right(blocks, start, key=_get_start), bisect_left(blocks, stop, key=_get_start)
        selected = [blocks[first - 1] if first else Block(0), *blocks[first:last]]
    else:
        selected = [Block(start), *(Block(match.end()) for match in _PARAGRAPH_BREAK.finditer(text, start, stop))]
    selected[1:] = [
        block
        for previous, block in pairwise(selected)
        if block.kind not in ("code", "row") or (block.kind, block.label) != (previous.kind, previous.label)
    ]
    for block, following in pairwise([*selected, Block(stop)]):
        offset = max(block.start, start)
        for piece in text[offset : following.start].split("\f"):
            if content := piece.strip():
                indent_start = piece.rfind("\n", 0, piece.index(content[0])) + 1
                yield block, offset + indent_start, offset + len(piece.rstrip())
            offset += len(piece) + 1


def render_sections(
    document: Document,
    bounds: tuple[int, int],
    spans: Sequence[tuple[int, int]],
    target: int | None,
    current: tuple[int, int],
) -> Iterator[Section]:
    """Render the characters `bounds` with `spans` marked, an anchor at `target`, and the range `current` emphasized."""
    has_pages, previous_label = document.origin.unit == "page" and "\f" in document.text, ""
    for block, start, stop in _split_blocks(document, *bounds):
        text, kind = document.text[start:stop], str(block.kind)
        if kind == "paragraph" or (kind == "heading" and len(text) > _MAX_HEADING_LENGTH):
            reflowed = reflow_paragraph(text)
            kind, text = "lines" if "\n" in text and reflowed == text else "paragraph", reflowed
        own_spans = spans[bisect_right(spans, start, key=itemgetter(1)) : bisect_left(spans, stop, key=itemgetter(0))]
        own_spans = [(first - start, last - start) for first, last in own_spans]
        cuts = {offset for offset in (*current, target) if offset is not None and start < offset < stop}
        pieces = []
        for first, last in pairwise([start, *sorted(cuts), stop]):
            if target is not None and target < last:
                pieces.append(Markup('<span id="target"></span>'))
                target = None
            html = highlight_spans(text, own_spans, first - start, last - start)
            pieces.append(
                Markup('<span class="current">%s</span>') % html if current[0] <= first < current[1] else html
            )
        label = document.format_location(start) if has_pages else block.label
        yield Section(kind, block.level, "" if label == previous_label else label, Markup().join(pieces))
        previous_label = label


def build_outline(document: Document, offset: int) -> list[OutlineEntry]:
    """Return the headings to list for a reader at `offset`. Of many, only those near the current sections are."""
    headings = [block for block in document.blocks if block.level]
    current = bisect_right(headings, offset, key=_get_start) - 1
    children: dict[int, list[int]] = {}  # By the index of the parent, which is -1 at the top level.
    path, current_path, depths = [-1], [-1], []
    for index, heading in enumerate(headings):
        while len(path) > 1 and headings[path[-1]].level >= heading.level:
            path.pop()
        children.setdefault(path[-1], []).append(index)
        depths.append(len(path) - 1)
        path.append(index)
        if index == current:
            current_path = path.copy()
    indexes = list(range(len(headings)))
    if len(headings) > _MAX_EXPANDED_HEADINGS:
        indexes = []
        for parent in {*current_path, *(children[-1] if len(children[-1]) == 1 else ())}:
            siblings = children.get(parent, [])
            center = bisect_right(siblings, current)
            indexes += siblings[max(0, center - _MAX_SIBLING_DISTANCE) : center + _MAX_SIBLING_DISTANCE]
    return [OutlineEntry(headings[index], depths[index], index == current) for index in sorted(indexes)]
