"""PowerPoint presentations, Transitional and Strict, through lxml."""

import re

from ir_engine.sources.documents import ExtractedText
from ir_engine.sources.format import create_document_format
from ir_engine.sources.formats.office import Element, Package, get_attribute, get_local_name
from ir_engine.sources.formats.office_text import HARD_BREAK, OfficeTextReader, ParagraphStyle
from ir_engine.sources.records import ExtractionError

_MAIN_MEMBER = "ppt/presentation.xml"
_TITLE_PLACEHOLDERS = ("title", "ctrTitle")
# The default titles that PowerPoint stores, such as "PowerPoint-Präsentation" and "Slide 1".
_GENERATED_TITLE = re.compile(
    r"Presentation|PowerPoint[- ]\w+|\w+ (?:\w\w )?PowerPoint|(?:Slide|Folie|Diapositiv[ae]) 1"
)


def extract_pptx(data: bytes) -> ExtractedText:
    return _PresentationReader(Package(data)).read_presentation()


def _get_placeholder_type(shape: Element) -> str:
    placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return "" if placeholder is None else str(placeholder.get("type", ""))


class _PresentationReader(OfficeTextReader):
    def __init__(self, package: Package) -> None:
        super().__init__()
        self._package = package
        self._running_texts: set[str] = set()

    def read_presentation(self) -> ExtractedText:
        if _MAIN_MEMBER not in self._package.members:
            raise ExtractionError("it is not a PowerPoint presentation")
        links = self._package.read_relationships(_MAIN_MEMBER)
        for number, entry in enumerate(self._package.parse_member(_MAIN_MEMBER).iterfind("{*}sldIdLst/{*}sldId"), 1):
            if number > 1:
                self.add_text(HARD_BREAK)
            self.label = f"slide {number}"
            try:
                self._read_slide(self._package.members[links[get_attribute(entry, "id")].target.lower()].filename)
            except KeyError, SyntaxError:  # The second is the base class of lxml's parse errors.
                self.problems.append(f"slide {number} is damaged")
        title = self._package.read_title()
        return self.build_result("" if _GENERATED_TITLE.fullmatch(title) else title)

    def _read_slide(self, name: str) -> None:
        """Add the title, the other shapes, and then the diagrams, chart titles, speaker notes and comments."""
        slide = self._package.parse_member(name, "Fallback")
        for shape in slide.iter("{*}sp"):
            if _get_placeholder_type(shape) in _TITLE_PLACEHOLDERS:
                self.read_paragraph(shape, ParagraphStyle(level=1))
        self.read_element(slide)
        links = self._package.read_relationships(name).values()
        for kind in ("diagramData", "chart", "notesSlide", "comments"):
            for link in links:
                if link.kind == kind:
                    self.read_element(self._package.parse_member(link.target, "Fallback"))

    def read_element(self, element: Element) -> None:
        tag = get_local_name(element)
        placeholder_type = _get_placeholder_type(element) if tag == "sp" else ""
        if tag == "text":  # A comment in the format before threaded comments.
            self.add_text(element.text or "")
        elif placeholder_type in ("hdr", "ftr"):
            if (text := "".join(element.itertext())) not in self._running_texts:
                self._running_texts.add(text)
                super().read_element(element)
        elif placeholder_type not in ("sldNum", "dt", *_TITLE_PLACEHOLDERS):
            super().read_element(element)

    def visit_inline(self, element: Element, tag: str) -> None:
        if tag == "t":
            self.append_text(element.text or "")
        else:
            self.visit_children(element)
            if tag in ("p", "br"):
                self.append_text("\n")


FORMAT = create_document_format((".pptx",), extract_pptx)
