"""Word documents, Transitional and Strict, through lxml."""

import re
from itertools import pairwise

from ir_engine.document.structure import Block
from ir_engine.sources.documents import ExtractedText
from ir_engine.sources.encoding import decode_text
from ir_engine.sources.format import create_document_format
from ir_engine.sources.formats.html import extract_html
from ir_engine.sources.formats.mail import extract_mail
from ir_engine.sources.formats.office import Element, Package, get_attribute, get_local_name
from ir_engine.sources.formats.office_text import (
    HARD_BREAK,
    MAX_STYLE_DEPTH,
    SOFT_BREAK,
    OfficeTextReader,
    ParagraphStyle,
)
from ir_engine.sources.records import ExtractionError

# Duplicated text, tracked deletions, superseded formatting and ruby annotations.
_IGNORED_TAGS = ("Fallback", "moveFrom", "del", "pPrChange", "sectPrChange", "rt")
_TEXT_BY_TAG = {"tab": "\t", "ptab": "\t", "cr": "\n", "noBreakHyphen": "-", "lastRenderedPageBreak": SOFT_BREAK}
_NOTE_KINDS = ("footnote", "endnote", "comment")
_HEADING_NAME = re.compile(r"heading ?([1-9])")
_LEVEL_BY_OUTLINE_VALUE = {str(level - 1): level for level in range(1, 10)}  # "9" is body text.
_MIME_HEADER = re.compile(rb"^MIME-Version:", re.IGNORECASE | re.MULTILINE)
_MARKUP_TAG = re.compile(r"</\w+>|<(?:html|p|br)\b", re.IGNORECASE)


def extract_docx(data: bytes) -> ExtractedText:
    return _WordReader(Package(data)).read_document()


def _get_value(parent: Element, path: str, default: str = "") -> str:
    return get_attribute(parent.find(path), "val", default)


class _WordReader(OfficeTextReader):
    def __init__(self, package: Package) -> None:
        super().__init__()
        self._package = package
        if not (main_names := self._find_members("document")):
            raise ExtractionError("it is not a Word document")
        self._body = package.parse_member(main_names[0], *_IGNORED_TAGS)
        self._relationships = package.read_relationships(main_names[0])
        self._styles = {
            get_attribute(style, "styleId"): style
            for root in self._parse_members("styles")
            for style in root.iterchildren("{*}style")
        }
        self._resolved_styles: dict[str, ParagraphStyle] = {}
        self._unread_notes = {
            (kind, get_attribute(note, "id")): note
            for kind in _NOTE_KINDS
            for root in self._parse_members(f"{kind}s")
            for note in root.iterchildren(f"{{*}}{kind}")
        }
        # A section's properties are in its last paragraph, and their type says how the section starts.
        self._page_ending_sections = {
            section
            for section, following in pairwise(self._body.iter("{*}sectPr"))
            if _get_value(following, "{*}type") not in ("continuous", "nextColumn")
        }

    def _find_members(self, stem: str) -> list[str]:
        return sorted(filter(re.compile(rf"word/{stem}\d*\.xml").fullmatch, self._package.members))

    def _parse_members(self, stem: str) -> list[Element]:
        roots = []
        for name in self._find_members(stem):
            try:
                roots.append(self._package.parse_member(name, *_IGNORED_TAGS))
            except SyntaxError:  # The base class of lxml's parse errors.
                self.problems.append(f"its part {name} is damaged")
        return roots

    def read_document(self) -> ExtractedText:
        self.read_element(self._body)
        notes, self._unread_notes = self._unread_notes, {}
        for (kind, _), note in notes.items():
            self.label = kind
            self.read_aside(note)
        for kind in ("header", "footer"):
            self.read_margins(self._parse_members(kind), kind)
        return self.build_result(self._package.read_title())

    def read_element(self, element: Element) -> None:
        tag = get_local_name(element)
        if tag == "altChunk":
            self._read_chunk(get_attribute(element, "id"))
        elif tag == "relIds":  # The text of a SmartArt diagram is in a member of its own.
            if link := self._relationships.get(get_attribute(element, "dm")):
                self.read_element(self._package.parse_member(link.target, "relIds"))
        else:
            super().read_element(element)

    def visit_inline(self, element: Element, tag: str) -> None:
        if tag == "t":
            self.append_text(element.text or "")
        elif tag == "br":
            self.append_text(HARD_BREAK if get_attribute(element, "type") == "page" else "\n")
        elif tag in _TEXT_BY_TAG:
            self.append_text(_TEXT_BY_TAG[tag])
        elif tag in ("txbxContent", "altChunk", "relIds"):
            self.add_aside(element)
        elif tag in ("footnoteReference", "commentReference"):
            note = self._unread_notes.pop((tag.removesuffix("Reference"), get_attribute(element, "id")), None)
            if note is not None:
                self.add_aside(note)
        elif tag not in ("pPr", "rPr"):
            self.visit_children(element)
            if tag == "p":
                self.append_text("\n")

    def get_style(self, paragraph: Element) -> ParagraphStyle:
        properties = paragraph.find("{*}pPr")
        if properties is None:
            return ParagraphStyle()
        style = _apply_properties(self._resolve_style(_get_value(properties, "{*}pStyle")), properties)
        return style._replace(has_break_after=properties.find("{*}sectPr") in self._page_ending_sections)

    def _resolve_style(self, style_id: str, depth: int = 0) -> ParagraphStyle:
        """Style ids are localized, but the names of built-in styles are stored in English."""
        if style_id not in self._resolved_styles:
            style, name = ParagraphStyle(), style_id.lower()
            if (element := self._styles.get(style_id)) is not None and depth < MAX_STYLE_DEPTH:
                name = _get_value(element, "{*}name", style_id).lower()
                style = self._resolve_style(_get_value(element, "{*}basedOn"), depth + 1)._replace(is_title=False)
                for properties in element.iterchildren("{*}pPr"):
                    style = _apply_properties(style, properties)
            if match := _HEADING_NAME.fullmatch(name):
                style = style._replace(level=int(match[1]))
            elif name in ("title", "subtitle"):
                style = style._replace(level=int(name == "title"), is_title=name == "title")
            self._resolved_styles[style_id] = style
        return self._resolved_styles[style_id]

    def _read_chunk(self, relationship_id: str) -> None:
        """Add an altChunk: an embedded file that Word converts when it opens the document."""
        link = self._relationships.get(relationship_id)
        if not link or link.target.lower() not in self._package.members:
            self.problems.append(f"its embedded part {relationship_id!r} is missing")
            return
        data = self._package.read_member(link.target)
        if data.startswith(b"{\\rtf"):
            self.problems.append(f"its part {link.target} is RTF, which is not read; save the document again in Word")
            return
        content = self._extract_chunk(link.target, data)
        self.problems += content.problems
        for block, following in pairwise([*(content.blocks or [Block(0)]), Block(len(content.text))]):
            self.add_text(content.text[block.start : following.start], block.level, block.kind)

    def _extract_chunk(self, name: str, data: bytes) -> ExtractedText:
        """The content selects the format, because generators often name every chunk `.dat`."""
        if data.startswith(b"PK\x03\x04"):
            return _WordReader(Package(data, self._package)).read_document()
        if name.endswith((".mht", ".mhtml")) or _MIME_HEADER.search(data, 0, 1000):
            return extract_mail(data)
        text = decode_text(data)
        return extract_html(data) if _MARKUP_TAG.search(text) and not name.endswith(".txt") else ExtractedText(text)


def _apply_properties(style: ParagraphStyle, properties: Element) -> ParagraphStyle:
    """Return `style` overridden by the `pPr` element `properties`."""
    for element in properties.iterchildren("{*}outlineLvl", "{*}pageBreakBefore"):
        value = get_attribute(element, "val")
        if get_local_name(element) == "outlineLvl":
            style = style._replace(level=_LEVEL_BY_OUTLINE_VALUE.get(value, 0))
        else:
            style = style._replace(has_break_before=value not in ("0", "false", "off"))
    return style


FORMAT = create_document_format((".docx",), extract_docx)
