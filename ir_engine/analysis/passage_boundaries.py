"""The boundaries that the structure of a text offers to the passage splitter, each with a strength."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from ir_engine.document.definitions import Definition, is_source_code
from ir_engine.document.structure import Block

# A strength is the number of tokens by which a passage may miss its target length to end at the boundary.
NO_SPACE, SPACE, LINE, SENTENCE, PARAGRAPH, TOP_LEVEL, DEFINITION, HEADING = 0, 50, 70, 110, 150, 200, 250, 255

_STRENGTH_BY_KIND = {"heading": HEADING, "term": DEFINITION}
_INDENT_PENALTY = 5  # For each character of a declaration's indentation, so that a nested function is weaker.
_INDENT = re.compile(r"[ \t]*+")
_TOP_LEVEL_START = re.compile(r"[^\s)\]}]")
_PREAMBLE_LINE = re.compile(r"[ \t]*+(?:[@#]|/[/*]|\*(?:[\s/]|$)|--|template\b)|\w[\w *]*+$")  # The last is a C type.
_COMMENT_START = re.compile(r"/[/*]|# ")


def rate_blocks(text: str, blocks: Sequence[Block], definitions: Sequence[Definition]) -> list[tuple[int, int]]:
    """Return the ascending character offset and the strength of each boundary."""
    if is_source_code(blocks):
        starts = [block.start for block in blocks]
        strengths = {start: TOP_LEVEL if _TOP_LEVEL_START.match(text, start) else PARAGRAPH for start in starts}
        return sorted((strengths | dict(_rate_declarations(text, starts, definitions))).items())
    rows, previous_kind = [], ""
    for block in blocks:
        continues_entry = previous_kind == "term" and not block.level  # A term stays with its synonyms and description.
        rows.append((block.start, SPACE if continues_entry else _STRENGTH_BY_KIND.get(block.kind, PARAGRAPH)))
        previous_kind = block.kind
    return rows


def _measure_indent(text: str, line_start: int) -> int:
    match = _INDENT.match(text, line_start)
    return match.end() - line_start if match else 0


def _rate_declarations(text: str, starts: list[int], definitions: Sequence[Definition]) -> Iterator[tuple[int, int]]:
    """Yield the boundary before each declaration, its decorators and its comments. `starts` are the paragraphs'."""
    previous_offset = -1
    for offset, _, _ in definitions:
        index, indent = bisect_right(starts, offset) - 1, _measure_indent(text, offset)
        start = starts[index]
        if start <= previous_offset or _measure_indent(text, start) != indent:
            start = _find_preamble_start(text, max(start, previous_offset + 1), offset)
        elif index and starts[index - 1] > previous_offset and _COMMENT_START.match(text, starts[index - 1]):
            yield start, LINE  # A blank line separates the declaration from its comment.
            start = starts[index - 1]
        yield start, max(DEFINITION - _INDENT_PENALTY * indent, PARAGRAPH)
        previous_offset = offset


def _find_preamble_start(text: str, min_start: int, start: int) -> int:
    """Return the start of the comment and decorator lines that directly precede the line at offset `start`."""
    while start > min_start:
        line_start = text.rfind("\n", 0, start - 1) + 1
        if line_start < min_start or not _PREAMBLE_LINE.match(text, line_start, start - 1):
            break
        start = line_start
    return start
