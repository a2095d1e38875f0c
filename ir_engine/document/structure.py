"""The structure of a document: its blocks, their heading paths and their locations in the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Literal

import msgspec

type BlockKind = Literal["paragraph", "heading", "code", "row", "term"]

NO_STRUCTURE = b"[]"
MAX_HEADING_LENGTH = 300  # Characters. Each passage repeats its headings and its anchor.


class Block(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A range of a document's text, which ends where the next block starts.

    Attributes:
        start: Its character offset in the text.
        kind: "paragraph", "heading", "code", "row" for a table row, or "term" for the term of a definition list.
        line: The line of the file on which it starts, from 1, or 0 if the format has no lines.
        page: The page on which it starts, from 1, or 0 if the format has no pages.
        level: The level of a heading, from 1. It is 0 for other kinds.
        heading: The text of a heading. That of a PDF's bookmark may differ from the page's text.
        anchor: The URL fragment that points to it, or "".
        label: Its location in a format that has neither lines nor pages, such as "slide 3" or "cell 7".
    """

    start: int
    kind: BlockKind = "paragraph"
    line: int = 0
    page: int = 0
    level: int = 0
    heading: str = ""
    anchor: str = ""
    label: str = ""


decode_blocks: Callable[[bytes], list[Block]] = msgspec.json.Decoder(list[Block]).decode
_get_start = attrgetter("start")


def find_block(blocks: Sequence[Block], offset: int) -> Block | None:
    """Return the block that contains character `offset`, or None if `offset` precedes every block."""
    index = bisect_right(blocks, offset, key=_get_start)
    return blocks[index - 1] if index else None


def list_headings(blocks: Sequence[Block], offset: int) -> list[Block]:
    """Return the headings of the sections that contain character `offset`, outermost first."""
    path: list[Block] = []
    for block in reversed(blocks[: bisect_right(blocks, offset, key=_get_start)]):
        if block.level and (not path or block.level < path[-1].level):
            path.append(block)
    return path[::-1]


def slice_blocks(blocks: Sequence[Block], text: str, start: int, end: int) -> list[Block]:
    """Return the blocks of `text[start:end]`. A block that begins before `start` is cut there."""
    first, stop = bisect_left(blocks, start, key=_get_start), bisect_left(blocks, end, key=_get_start)
    sliced = [msgspec.structs.replace(block, start=block.start - start) for block in blocks[first:stop]]
    if first and not (sliced and sliced[0].start == 0):
        cut = blocks[first - 1]
        line = cut.line and cut.line + text.count("\n", cut.start, start)
        page = cut.page and cut.page + text.count("\f", cut.start, start)
        sliced.insert(0, Block(0, "paragraph" if cut.level else cut.kind, line, page, label=cut.label))
    return sliced


def partition_blocks(
    blocks: Sequence[Block], text: str, starts: list[int]
) -> Iterator[tuple[list[Block], list[Block]]]:
    """Yield the heading path and the blocks of each consecutive range of `text` that begins at one of `starts`.

    The path includes the headings with which the range begins. The blocks suffice for `list_headings` and
    `find_anchor`: they start with the enclosing headings, at offset 0, and the next block inherits the anchor.
    """
    path: list[Block] = []
    previous: Block | None = None  # The block that a range may cut, moved to the start of the previous range.
    anchor = ""
    for start, end in pairwise([*starts, len(text)]):
        first, stop = bisect_left(blocks, start, key=_get_start), bisect_left(blocks, end, key=_get_start)
        own = slice_blocks([previous, *blocks[first:stop]] if previous else blocks[first:stop], text, start, end)
        if own and not own[0].anchor:
            own[0] = msgspec.structs.replace(own[0], anchor=anchor)
        result = [*path, *own]
        body_start = next((block.start for block in own if not block.level), end - start)
        yield list_headings(result, body_start), result
        path = [
            Block(0, "heading", level=block.level, heading=block.heading[:MAX_HEADING_LENGTH])
            for block in list_headings(result, end - start)
        ]
        anchor = find_anchor(own, end - start)
        anchor = anchor if len(anchor) <= MAX_HEADING_LENGTH else ""
        previous = msgspec.structs.replace(own[-1], start=own[-1].start + start) if own else None


def locate_blocks(blocks: Sequence[Block], text: str, unit: str, row: int) -> list[Block]:
    """Give each block without a location its line or page, in a `text` that starts at `row`, as `unit` counts."""
    if unit not in ("line", "page"):
        return list(blocks)
    located, offset = [], 0
    for block in blocks or [Block(0)]:
        if not (block.line or block.page or block.label):
            row += text.count("\n" if unit == "line" else "\f", offset, block.start)
            offset, block = block.start, msgspec.structs.replace(block, **{unit: row})
        located.append(block)
    return located


def find_anchor(blocks: Sequence[Block], offset: int) -> str:
    """Return the last anchor at or before character `offset`, or ""."""
    indexes = reversed(range(bisect_right(blocks, offset, key=_get_start)))
    return next((blocks[index].anchor for index in indexes if blocks[index].anchor), "")
