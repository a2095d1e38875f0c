"""Parsing HTML, and converting its tree to text and blocks."""

import html
import re
from typing import TYPE_CHECKING, NamedTuple

from ir_engine.document.structure import MAX_HEADING_LENGTH, Block, BlockKind

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_LEVEL_BY_TAG = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPH_TAGS = (
    "p div section article aside header footer nav main blockquote pre ul ol dl table form fieldset figure figcaption "
    "address details dialog center hr"
)
_LINE_TAGS = "br li dt dd tr caption summary option legend"
_SEPARATOR_BY_TAG = {
    **dict.fromkeys([*_PARAGRAPH_TAGS.split(), *_LEVEL_BY_TAG], "\n\n"),
    **dict.fromkeys(_LINE_TAGS.split(), "\n"),
}
_BLOCK_SELECTOR = ",".join(_SEPARATOR_BY_TAG)
_HEADING_SELECTOR = ",".join(_LEVEL_BY_TAG)
_LAYOUT_SELECTOR = f":is({_HEADING_SELECTOR},table,pre,ul,ol,dl,p+p,div+div,br+br)"  # Not found in a data row.
_ADMONITION_CLASSES = frozenset(("admonition", "alert", "callout", "caution", "important", "note", "tip", "warning"))
_LINE_ATTRIBUTE = "data-source-line"
_DELIMITER = "\0"  # The parser never leaves it in text.
_PERMALINK_SYMBOLS = frozenset("¶#§🔗\u200b")
_UNIT_OR_VARIABLE = re.compile(r"(?<![^\W\d])[A-Za-z]{1,2}\Z")
# Comments and raw text elements are matched so that nothing inside them is rewritten.
_MARKUP_TOKEN = re.compile(
    r"<(?:!--.*?(?:-->|\Z)"
    r"|!\[CDATA\[(?P<cdata>[^\]]*+(?:\](?!\]>)[^\]]*+)*+)(?:\]\]>|\Z)"
    r"|(?!(?:br|hr|img|meta|link|input)\b)(?P<empty>[a-z][\w:-]*+)(?:\s[^<>]*+(?<=[\"'\s]/)|/)>"
    r"|(?P<raw>script|style|title|textarea|xmp)(?=[\s>]).*?(?:</(?P=raw)|\Z)"
    rf"|(?P<block>{'|'.join(_SEPARATOR_BY_TAG)})(?=[\s/>]))",
    re.IGNORECASE | re.DOTALL,
)


class _Element(NamedTuple):
    """The start tag of a block element, or an inline anchor, whose `tag` is ""."""

    tag: str
    kind: BlockKind
    line: int
    anchor: str


def parse_markup(markup: str, *, has_lines: bool) -> LexborHTMLParser:
    """Parse HTML or XHTML. The parser records no positions, so `has_lines` stores them in an attribute."""
    from selectolax.lexbor import LexborHTMLParser

    line, offset = 1, 0

    def rewrite_token(token: re.Match[str]) -> str:
        nonlocal line, offset
        if token.lastgroup == "block" and has_lines:
            line += markup.count("\n", offset, token.start())
            offset = token.start()
            # The parser drops a line feed that directly follows <pre>.
            tag_end = markup.find(">", offset, offset + 1000) if token["block"].lower() == "pre" else -1
            drops_line_feed = tag_end > 0 and markup.startswith("\n", tag_end + 1)
            return f"{token[0]} {_LINE_ATTRIBUTE}={line + drops_line_feed} "
        if token.lastgroup == "empty":  # An HTML parser ignores the slash, so <script/> would contain the whole page.
            return f"{token[0][:-2]}></{token['empty']}>"
        return html.escape(token["cdata"]) if token.lastgroup == "cdata" else token[0]

    return LexborHTMLParser(_MARKUP_TOKEN.sub(rewrite_token, markup))


def extract_blocks(tree: LexborHTMLParser) -> tuple[str, list[Block]]:
    """Return the text and the blocks of the body of `tree`, which this call modifies.

    Delimiters are inserted around block elements, so that the parser concatenates all inline content natively.
    """
    if (body := tree.body) is None:
        return "", []
    _normalize_inline_elements(body)
    elements: list[_Element] = []
    for node in body.css(f":is({_BLOCK_SELECTOR},[id],a[name]):not(body)"):
        attributes, tag = node.attributes, node.tag or ""
        anchor = attributes.get("id") or (attributes.get("name") if tag == "a" else "") or ""
        node.insert_before(f"{_DELIMITER}{len(elements)}{_DELIMITER}")
        if tag in _SEPARATOR_BY_TAG:
            node.insert_after(_DELIMITER * 2)
            line = attributes.get(_LINE_ATTRIBUTE) or ""
            elements.append(_Element(tag, _get_block_kind(node, tag), int(line) if line.isdecimal() else 0, anchor))
        else:
            elements.append(_Element("", "paragraph", 0, anchor))
    assembler = _BlockAssembler()
    pieces = body.text().split(_DELIMITER)
    assembler.add_text(pieces[0])
    for index, text in zip(pieces[1::2], pieces[2::2], strict=True):
        if index:
            assembler.open_element(elements[int(index)])
        else:
            assembler.close_element()
        if text:
            assembler.add_text(text)
    assembler.end_block()
    return "".join(assembler.pieces), assembler.blocks


def _get_block_kind(node: LexborNode, tag: str) -> BlockKind:
    if tag == "tr" and node.css_first(_LAYOUT_SELECTOR) is None:
        return "row"
    if tag == "dt" and node.css_first(_LAYOUT_SELECTOR) is None and not _is_cross_reference(node):
        return "term"
    if tag in _LEVEL_BY_TAG and not _is_admonition_title(node):
        return "heading"
    return "code" if tag == "pre" else "paragraph"


def _is_admonition_title(heading: LexborNode) -> bool:
    """Return whether `heading` titles a box such as a note, after which the enclosing section continues."""
    parent = heading.parent
    is_box = parent is not None and parent.tag in ("div", "aside") and heading.tag not in ("h1", "h2")
    return bool(is_box and parent and _ADMONITION_CLASSES.intersection((parent.attributes.get("class") or "").split()))


def _is_cross_reference(node: LexborNode) -> bool:
    """Return whether all text of `node` links to another element, as in a table of contents."""
    link = node.css_first("a[href]")
    if link is None or link.text().strip() != node.text().strip():
        return False
    anchors = (element.attributes.get("id") or element.attributes.get("name") for element in node.css("[id],[name]"))
    return link.attributes["href"] not in {f"#{anchor}" for anchor in anchors}


def _normalize_inline_elements(body: LexborNode) -> None:
    """Remove ruby annotations and permalink symbols, and separate cells and footnote marks from adjacent words."""
    body.strip_tags(["rt", "rp"])
    for node in body.css(f':is({_HEADING_SELECTOR},dt,caption,figcaption) a[href^="#"]'):
        if node.text(strip=True) in _PERMALINK_SYMBOLS:
            for child in list(node.iter(include_text=True)):  # The link itself may be the heading's anchor.
                child.decompose(recursive=False)
    for node in body.css("td,th,button,label,textarea"):
        node.insert_before(" ")
        node.insert_after(" ")
    for node in body.css(":is(sup,a[role=doc-noteref],a.footnote-reference)"):
        if _is_separate_token(node):
            node.insert_before(" ")
            if node.next and node.next.text()[:1].isalnum():
                node.insert_after(" ")


def _is_separate_token(superscript: LexborNode) -> bool:
    """Return False for a superscript that is part of its word, as in "1st" and "km2"."""
    if superscript.css_first("a") or (superscript.parent and superscript.parent.tag == "a"):
        return True
    preceding_text = superscript.prev.text()[-3:] if superscript.prev else ""
    if superscript.text().isalpha() and (preceding_text[-1:].isdigit() or len(superscript.text()) > 1):
        return False
    return not _UNIT_OR_VARIABLE.search(preceding_text)


class _BlockAssembler:
    """Builds text and blocks from start tags, end tags and text, in document order."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.blocks: list[Block] = []
        self._length = 0
        self._stack: list[_Element] = []
        self._container: _Element | None = None  # The open heading, row, term or <pre>, whose content is one block.
        self._buffer: list[str] = []
        self._separator = ""
        self._line = self._block_line = 0
        self._pending_anchor = self._block_anchor = ""

    def open_element(self, element: _Element) -> None:
        if not element.tag:
            self._pending_anchor = self._pending_anchor or element.anchor
            return
        if self._container and self._container.kind == "heading" and self._buffer and element.tag in ("p", "table"):
            self.end_block()  # The heading lacks its end tag.
            self._container = None
        self._add_boundary(element, is_start=True)
        self._stack.append(element)
        self._line = element.line or self._line
        self._pending_anchor = element.anchor or self._pending_anchor
        if self._container is None and element.kind != "paragraph":
            self._container = element

    def close_element(self) -> None:
        element = self._stack.pop()
        if element is self._container:
            if self._buffer:
                self._consume_anchor()
            self.end_block()
            self._container = None
        self._add_boundary(element, is_start=False)

    def add_text(self, text: str) -> None:
        if not text or text.isspace():
            if self._buffer or self._is_code():
                self._buffer.append(text)
                if len(self._buffer) == 1:
                    self._block_line = self._line
        else:
            if not self._buffer:
                indent = 0 if self._is_code() else len(text) - len(text.lstrip())
                self._block_line = self._line and self._line + text.count("\n", 0, indent)
            self._consume_anchor()
            self._buffer.append(text)
        if self._line:
            self._line += text.count("\n")

    def end_block(self) -> None:
        if not self._buffer:
            return
        source, line = "".join(self._buffer), self._block_line
        if self._is_code():
            start = source.rfind("\n", 0, len(source) - len(source.lstrip())) + 1
            text, line = source[start:].rstrip(), line and line + source.count("\n", 0, start)
        else:
            text = " ".join(source.split())
        if text:
            if self.pieces:
                self.pieces.append(self._separator)
                self._length += len(self._separator)
            kind = self._container.kind if self._container else "paragraph"
            level = _LEVEL_BY_TAG.get(self._container.tag, 0) if self._container else 0
            heading = text[:MAX_HEADING_LENGTH] if level else ""
            self.blocks.append(Block(self._length, kind, line, 0, level, heading, self._block_anchor))
            self.pieces.append(text)
            self._length += len(text)
            self._separator = ""
        self._buffer, self._block_anchor = [], ""

    def _is_code(self) -> bool:
        return self._container is not None and self._container.kind == "code"

    def _consume_anchor(self) -> None:
        self._block_anchor, self._pending_anchor = self._block_anchor or self._pending_anchor, ""

    def _add_boundary(self, element: _Element, *, is_start: bool) -> None:
        if self._container is None:
            self.end_block()
            is_blank_line = is_start and element.tag == "br" and self._separator
            self._separator = "\n\n" if is_blank_line else max(self._separator, _SEPARATOR_BY_TAG[element.tag])
        elif self._buffer and not self._is_code():
            self._buffer.append(" ")
        elif self._buffer and (is_start if element.tag == "br" else not self._buffer[-1].endswith("\n")):
            self._buffer.append("\n")
