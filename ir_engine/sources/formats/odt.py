"""OpenDocument texts and presentations, through lxml."""

from ir_engine.sources.documents import ExtractedText
from ir_engine.sources.format import create_document_format
from ir_engine.sources.formats.office import Element, Package, get_attribute, get_local_name
from ir_engine.sources.formats.office_text import (
    HARD_BREAK,
    MAX_STYLE_DEPTH,
    SOFT_BREAK,
    OfficeTextReader,
    ParagraphStyle,
)
from ir_engine.sources.records import ExtractionError

# Tracked deletions, and text that is not displayed or would join the adjacent word.
_IGNORED_TAGS = ("tracked-changes", "note-citation", "ruby-text", "number", "binary-data", "script")
_TEXT_BY_TAG = {"s": " ", "tab": "\t", "line-break": "\n", "soft-page-break": SOFT_BREAK}
_DRAWING_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_PAGE_BREAK_VALUES = ("page", "even-page", "odd-page")
_COLLAPSED_WHITESPACE = str.maketrans("\t\r\n", "   ")


def extract_opendocument(data: bytes) -> ExtractedText:
    package = Package(data)
    content = package.parse_member("content.xml", *_IGNORED_TAGS)
    if (body := content.find("{*}body")) is None:
        raise ExtractionError("it is not an OpenDocument file")
    styles = package.parse_member("styles.xml", *_IGNORED_TAGS, "page-number", "page-count")
    reader = _OpenDocumentReader(styles, content)
    reader.read_element(body)
    for kind in ("header", "footer"):
        tags = (f"{{*}}{kind}{variant}" for variant in ("", "-left", "-first"))
        reader.read_margins(styles.iter(*tags), kind)
    return reader.build_result(package.read_title("meta.xml"))


class _OpenDocumentReader(OfficeTextReader):
    paragraph_tags = ("p", "h")
    row_tag = "table-row"
    cell_tag = "table-cell"
    repeats_hard_breaks = False

    def __init__(self, styles: Element, content: Element) -> None:
        super().__init__()
        self._styles = {
            get_attribute(style, "name"): style
            for root in (styles, content)
            for style in root.iterfind("*/{*}style")
            if get_attribute(style, "family") in ("paragraph", "table")
        }
        self._resolved_styles: dict[str, ParagraphStyle] = {}
        self._slide_count = 0

    def read_element(self, element: Element) -> None:
        tag = get_local_name(element)
        if tag == "soft-page-break":
            self.add_text(SOFT_BREAK)
        elif tag == "page":
            self._read_slide(element)
        elif tag != "frame" or get_attribute(element, "class") not in ("title", "page-number", "date-time"):
            if tag == "table" and self.get_style(element).has_break_before:
                self.start_page()
            super().read_element(element)

    def _read_slide(self, slide: Element) -> None:
        if self._slide_count:
            self.add_text(HARD_BREAK)
        self._slide_count += 1
        self.label = f"slide {self._slide_count}"
        for frame in slide.iter("{*}frame"):
            if get_attribute(frame, "class") == "title":
                for text_box in frame.iterchildren("{*}text-box"):
                    self.read_paragraph(text_box, ParagraphStyle(level=1))
        super().read_element(slide)

    def visit_children(self, element: Element) -> None:
        self.append_text((element.text or "").translate(_COLLAPSED_WHITESPACE))
        for child in element:
            if tag := get_local_name(child):
                self.visit_inline(child, tag)
            self.append_text((child.tail or "").translate(_COLLAPSED_WHITESPACE))

    def visit_inline(self, element: Element, tag: str) -> None:
        if tag in _TEXT_BY_TAG:
            self.append_text(_TEXT_BY_TAG[tag])
        elif tag in ("note", "annotation") or element.tag.startswith(_DRAWING_NAMESPACE):
            self.add_aside(element)
        else:
            self.visit_children(element)
            if tag in self.paragraph_tags:
                self.append_text("\n")

    def get_style(self, paragraph: Element) -> ParagraphStyle:
        style = self._resolve_style(get_attribute(paragraph, "style-name"))
        if get_local_name(paragraph) != "h":
            return style
        level = get_attribute(paragraph, "outline-level")
        return style._replace(level=max(int(level), 1) if level.isdecimal() else 1)

    def _resolve_style(self, name: str, depth: int = 0) -> ParagraphStyle:
        if name not in self._resolved_styles:
            style = ParagraphStyle()
            if (element := self._styles.get(name)) is not None and depth < MAX_STYLE_DEPTH:
                style = self._resolve_style(get_attribute(element, "parent-style-name"), depth + 1)
                for properties in element.iterchildren("{*}paragraph-properties", "{*}table-properties"):
                    if value := get_attribute(properties, "break-before"):
                        style = style._replace(has_break_before=value in _PAGE_BREAK_VALUES)
                    if value := get_attribute(properties, "break-after"):
                        style = style._replace(has_break_after=value in _PAGE_BREAK_VALUES)
                if get_attribute(element, "master-page-name"):  # A change of page style starts a page.
                    style = style._replace(has_break_before=True)
            if name in ("Title", "Subtitle"):
                style = style._replace(level=int(name == "Title"), is_title=name == "Title")
            self._resolved_styles[name] = style
        return self._resolved_styles[name]


FORMAT = create_document_format((".odt", ".odp"), extract_opendocument)
