"""Finding the blocks of Markdown, reStructuredText, plain text and code, whose text stays verbatim.

Each scanning pattern starts with a literal line feed, which `re` finds much faster than a `^` anchor.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import regex

from ir_engine.document.structure import MAX_HEADING_LENGTH, Block, BlockKind

MAX_SPAN_COUNT = 200_000  # Further headings, code blocks and rows are read as paragraphs.
MAX_PARAGRAPH_COUNT = 50_000  # In a larger text, a block has several paragraphs.
_MAX_TITLE_OFFSET = 4000

_NON_BLANK_LINE = re.compile(r"^([^\S\n]*+\S)", re.MULTILINE)
# The group is optional so that trailing blank lines are scanned once.
_NEXT_PARAGRAPH = re.compile(r"\n[^\S\n]*+\n(?:[^\S\n]*+\n)*+([^\S\n]*+\S)?")
_PROSE_LINE = re.compile(r"^\w", re.MULTILINE)
_MARKDOWN_MARKER = re.compile(
    r"\n(?:[ \t]*+(?:[-*+] +|\d+[.)] +)?(?P<fence>`{3,}+(?!.*`)|~{3,}+)"
    r"| {0,3}(?:(?P<hashes>#{1,6})[ \t]++(?P<heading>.+)|(?P<underline>={2,}+|-{2,}+)[ \t]*+$|(?P<comment><!--)"
    r"|(?P<delimiter_row>[|:-][ \t|:-]++)$))",
    re.MULTILINE,
)
_NON_PARAGRAPH_LINE = re.compile(r"\s*$| {4}|\t| *(?:[-*+] |\d+[.)] |[>|<]|[-=*_]{3})")
_TABLE_ROW = re.compile(r"[^|\n]*+\|.*\n?")
_LINK = re.compile(r"(!?)\[([^\[\]]*)\](?:\([^()]*\)|\[[^\[\]]*\])")
_INLINE_MARKUP = re.compile(
    r"(`+)(?P<code>.+?)\1|\\(?P<escaped>[^\w\s])|</?[a-zA-Z][^<>]*>"
    r"|(?<!\w)(?P<mark>\*{1,3}|_{1,3}|~~)(?P<emphasized>\S.*?)(?P=mark)(?!\w)"
)
_HEADING_SUFFIX = re.compile(r"(?: #+)?(?: ?\{:? ?#(?P<anchor>[^\s{}]+)[^{}]*\})?$")
_NON_ANCHOR_CHARACTER = regex.compile(r"[^\p{L}\p{M}\p{N}_ -]")
_RST_MARKER = re.compile(
    r"\n(?:(?P<underline>(?P<character>[-=~^*#\"'+`_])(?P=character){2,}+)[ \t]*+$"
    r"|(?P<indent> *+)\.\. (?:code-block|code|sourcecode)::.*|(?P<border> *+\+[-=][-=+]++)$)",
    re.MULTILINE,
)
_RST_LITERAL_MARKER = re.compile(r"::[ \t]*+\n(?:[ \t]*+\n)++")
_RST_GRID_ROW = re.compile(r"(?: *+\|.*\n)++ *+\+[-=+| ]++$\n?", re.MULTILINE)
_RST_INLINE_MARKUP = re.compile(r"(?::[\w:]+:)?`+[!~]?([^`]+?)(?: <[^<>`]*>)?`+_*")
_PLAIN_MARKER = re.compile(r"\n(?:(?P<underline>([-=~^*#])\2{2,}+)[ \t]*+$|(#{1,6}) ++(?P<heading>.+))", re.MULTILINE)


class Span(NamedTuple):
    """A range of whole lines that is not a paragraph."""

    start: int
    end: int
    kind: BlockKind
    level: int = 0
    heading: str = ""
    anchor: str = ""


class AnchorGenerator:
    """Generates the URL fragments of one document's headings as GitHub does, numbering the repeated ones."""

    def __init__(self) -> None:
        self._repeat_counts: dict[str, int] = {}

    def generate_anchor(self, heading: str) -> str:
        anchor = slug = str(_NON_ANCHOR_CHARACTER.sub("", heading.lower())).replace(" ", "-")
        while anchor in self._repeat_counts:
            self._repeat_counts[slug] += 1
            anchor = f"{slug}-{self._repeat_counts[slug]}"
        self._repeat_counts[anchor] = 0
        return anchor


def create_blocks(
    text: str,
    spans: Iterable[Span] = (),
    default_kind: BlockKind = "paragraph",
    first_line: int = 1,
    max_span_count: int | None = MAX_SPAN_COUNT,
) -> list[Block]:
    """Return a block for each of `spans`, and one of `default_kind` for each paragraph between them."""
    blocks: list[Block] = []
    min_length = len(text) // MAX_PARAGRAPH_COUNT
    line, counted_offset = first_line, 0

    def get_line(offset: int) -> int:
        nonlocal line, counted_offset
        line += text.count("\n", counted_offset, offset)
        counted_offset = offset
        return line

    def add_paragraphs(start: int, end: int) -> None:
        nonlocal line, counted_offset
        match = _NON_BLANK_LINE.search(text, start, end)
        while match and (start := match.start(1)) >= 0:
            line += text.count("\n", counted_offset, start)  # `get_line`, inlined: this runs for each paragraph.
            counted_offset = start
            blocks.append(Block(start, default_kind, line))
            match = _NEXT_PARAGRAPH.search(text, match.end() + min_length, end)

    offset = 0
    for span in islice(spans, max_span_count):
        add_paragraphs(offset, span.start)
        blocks.append(Block(span.start, span.kind, get_line(span.start), 0, span.level, span.heading, span.anchor))
        offset = span.end
    add_paragraphs(offset, len(text))
    return blocks


def find_title(text: str, blocks: Sequence[Block]) -> str:
    """Return the first heading if it has level 1, unless it is one of several that follow prose."""
    headings = (block for block in blocks if block.level)
    first = next(headings, None)
    if first is None or first.level > 1 or first.start > _MAX_TITLE_OFFSET:
        return ""
    is_section = _PROSE_LINE.search(text, 0, first.start) and any(block.level == 1 for block in headings)
    return "" if is_section else first.heading


def find_markdown_spans(text: str, start: int = 0, anchors: AnchorGenerator | None = None) -> Iterator[Span]:
    """Yield the headings, the fenced code and the table rows from offset `start`, which begins a line."""
    # A match in `padded` starts at the offset that its line has in `text`.
    padded, anchors, offset, span_end = "\n" + text, anchors or AnchorGenerator(), start, start
    while match := _MARKDOWN_MARKER.search(padded, offset):
        line_start, offset = match.span()
        if fence := match["fence"]:
            closing = re.compile(rf"\n[ \t]*+{fence[0]}{{{len(fence)},}}+[ \t]*+$", re.MULTILINE).search(padded, offset)
            offset = span_end = closing.end() if closing else len(padded)
            yield Span(line_start, offset, "code")
        elif match["comment"]:
            offset = index if (index := padded.find("-->", offset)) >= 0 else len(padded)
        elif match["hashes"]:
            span_end = offset
            yield from _create_markdown_heading(line_start, offset, len(match["hashes"]), match["heading"], anchors)
        else:  # An underline or a delimiter row, which applies to the previous line.
            previous_start, previous = _get_previous_line(text, line_start)
            if previous_start < span_end:
                continue
            if underline := match["underline"]:
                if len(previous) <= MAX_HEADING_LENGTH and not _NON_PARAGRAPH_LINE.match(previous):
                    span_end, level = offset, 1 if underline[0] == "=" else 2
                    yield from _create_markdown_heading(previous_start, offset, level, previous, anchors)
            elif "|" in previous and "|" in match[0] and "-" in match[0]:
                yield Span(previous_start, offset, "row")
                while row := _TABLE_ROW.match(text, offset):
                    offset = row.end()
                    yield Span(row.start(), offset, "row")
                span_end = offset


def _create_markdown_heading(start: int, end: int, level: int, source: str, anchors: AnchorGenerator) -> Iterator[Span]:
    """Yield the heading whose Markdown is `source`, unless it has no visible text."""
    source = " ".join(source[: 3 * MAX_HEADING_LENGTH].split())
    anchor = ""
    if source.endswith(("#", "}")) and (suffix := _HEADING_SUFFIX.search(source)):
        source, anchor = source[: suffix.start()], suffix["anchor"]
    for _ in range(2):  # A badge is an image inside a link.
        source = _LINK.sub(lambda link: "" if link[1] else link[2], source)
    if heading := html.unescape(_strip_inline_markup(source)).strip()[:MAX_HEADING_LENGTH]:
        yield Span(start, end, "heading", level, heading, anchor or anchors.generate_anchor(heading))


def _strip_inline_markup(source: str) -> str:
    return _INLINE_MARKUP.sub(
        lambda match: match["code"] or match["escaped"] or _strip_inline_markup(match["emphasized"] or ""), source
    )


def find_rst_spans(text: str, start: int = 0) -> Iterator[Span]:
    """Yield the headings, the literal blocks and the rows of grid tables from offset `start`."""
    padded, anchors, levels, offset, span_end = "\n" + text, AnchorGenerator(), dict[str, int](), start, start
    while match := _RST_MARKER.search(padded, offset):
        line_start = match.start()
        for span in _find_literal_blocks(text, offset, line_start):
            span_end = span.end
            yield span
        offset = max(match.end(), span_end)
        if line_start < span_end:
            continue
        if match["underline"]:
            if underlined := _create_underlined_heading(text, match, span_end, levels):
                span_end, heading = offset, _RST_INLINE_MARKUP.sub(r"\1", underlined.heading)
                yield underlined._replace(heading=heading, anchor=anchors.generate_anchor(heading))
        elif match["border"]:
            while row := _RST_GRID_ROW.match(text, offset):
                offset = span_end = row.end()
                yield Span(row.start(), offset, "row")
        else:
            offset = span_end = _find_dedent(text, offset - 1, len(match["indent"]))
            yield Span(line_start, offset, "code")
    yield from _find_literal_blocks(text, offset, len(text))


def _find_literal_blocks(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the indented block after each paragraph of `text[start:end]` that ends with "::"."""
    while match := _RST_LITERAL_MARKER.search(text, start, end):
        line, start = text[text.rfind("\n", 0, match.start()) + 1 : match.end()], match.end()
        if not line.lstrip().startswith(".. "):  # The body of a directive is prose.
            start = _find_dedent(text, start - 1, len(line) - len(line.lstrip(" ")))
            if start > match.end():
                yield Span(match.end(), start, "code")


def _find_dedent(text: str, offset: int, indent: int) -> int:
    """Return the start of the first line after `offset` that is indented by at most `indent` spaces."""
    match = re.compile(rf"\n(?= {{0,{indent}}}\S)").search(text, offset)
    return match.end() if match else len(text)


def find_plain_spans(text: str, has_hash_headings: bool) -> Iterator[Span]:
    """Yield the underlined headings and, with `has_hash_headings`, the lines that start with "# "."""
    levels, span_end = dict[str, int](), 0
    for match in _PLAIN_MARKER.finditer("\n" + text):
        if match["underline"]:
            if span := _create_underlined_heading(text, match, span_end, levels):
                span_end = span.end
                yield span
        elif has_hash_headings and (heading := match["heading"][:MAX_HEADING_LENGTH].strip("# \t\f")):
            span_end = match.end()
            yield Span(match.start(), span_end, "heading", len(match[3]), heading)


def _create_underlined_heading(text: str, match: re.Match[str], min_start: int, levels: dict[str, int]) -> Span | None:
    """Return the heading above the underline `match`. Each new style gets the next level in `levels`, as in reST."""
    start, line = _get_previous_line(text, match.start())
    if start < min_start or len(line) > MAX_HEADING_LENGTH or not any(map(str.isalnum, line)):
        return None
    style = match["underline"][0]
    overline_start, overline = _get_previous_line(text, start)
    if overline_start >= min_start and overline.rstrip() == match["underline"]:
        start, style = overline_start, 2 * style
    elif line[0] in " \t|":
        return None
    return Span(start, match.end(), "heading", levels.setdefault(style, len(levels) + 1), " ".join(line.split()))


def _get_previous_line(text: str, line_start: int) -> tuple[int, str]:
    """Return the offset and the text of the line before offset `line_start`, or (-1, "") if there is none."""
    if not line_start:
        return -1, ""
    start = text.rfind("\n", 0, line_start - 1) + 1
    return start, text[start : line_start - 1]
