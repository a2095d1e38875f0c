"""Converting the paragraphs, tables and page breaks of an office document to blocks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import zip_longest
from typing import ClassVar, NamedTuple

import msgspec

from ir_engine.document.structure import BlockKind
from ir_engine.sources.documents import ExtractedText
from ir_engine.sources.formats.office import Element, get_local_name
from ir_engine.sources.text_builder import TextBuilder

# XML cannot contain either character. A soft break is one that the last layout of the document recorded.
HARD_BREAK, SOFT_BREAK = "\f", "\v"
MAX_STYLE_DEPTH = 32  # Bounds style inheritance, which may be cyclic.

_PAGE_BREAK = re.compile(r"([\f\v])")
_MAX_TITLE_LENGTH = 299


class ParagraphStyle(NamedTuple):
    """What a paragraph's formatting says about structure. `level` is 0 for body text."""

    level: int = 0
    is_title: bool = False
    has_break_before: bool = False
    has_break_after: bool = False


class OfficeTextReader(ABC):
    """Traverses the XML of one document. A subclass supplies the vocabulary of its format.

    Attributes:
        label: The label of the blocks that are added next, such as "slide 3".
        problems: The cause of each part that could not be read.
    """

    paragraph_tags: ClassVar[tuple[str, ...]] = ("p",)
    row_tag: ClassVar[str] = "tr"
    cell_tag: ClassVar[str] = "tc"
    repeats_hard_breaks: ClassVar[bool] = True  # Whether a soft break directly after a hard one is the same break.

    def __init__(self) -> None:
        self.label = ""
        self.problems: list[str] = []
        self._builder = TextBuilder()
        self._title = ""
        self._page = 1
        self._is_after_hard_break = False
        self._is_page_empty = True  # Even a blank paragraph clears this.
        self._aside_page = 0  # While an aside is read, the page of its anchor.
        self._pieces: list[str] = []
        self._break_count = 0  # In `_pieces`.
        self._asides: list[tuple[Element, int]] = []

    @abstractmethod
    def visit_inline(self, element: Element, tag: str) -> None:
        """Handle `element` within a paragraph, with `append_text`, `add_aside` or `visit_children`."""

    def get_style(self, paragraph: Element) -> ParagraphStyle:
        return ParagraphStyle()

    def append_text(self, text: str) -> None:
        self._pieces.append(text)
        self._break_count += text in (HARD_BREAK, SOFT_BREAK)

    def add_aside(self, element: Element) -> None:
        """Queue a note, comment or text box. It is read after the current paragraph, so that it splits no sentence."""
        self._asides.append((element, self._break_count))

    def visit_children(self, element: Element) -> None:
        for child in element:
            self.visit_inline(child, get_local_name(child))

    def read_element(self, element: Element) -> None:
        """Add the blocks of `element`, which is outside any paragraph."""
        tag = get_local_name(element)
        if tag in self.paragraph_tags:
            self.read_paragraph(element, self.get_style(element))
        elif tag == self.row_tag:
            self._read_row(element)
        else:
            for child in element:
                self.read_element(child)

    def read_aside(self, element: Element, page: int = 0) -> None:
        """Add the blocks of `element` on `page`, by default the current one, and ignore its page breaks."""
        outer_page, self._aside_page = self._aside_page, self._aside_page or page or self._page
        self.read_element(element)
        self._aside_page = outer_page

    def read_margins(self, elements: Iterable[Element], label: str) -> None:
        """Add the page headers or footers `elements`, except those that repeat an earlier text."""
        self.label, seen_texts = label, set()
        for element in elements:
            text = "".join(element.itertext())
            if text not in seen_texts:
                seen_texts.add(text)
                self.read_aside(element)

    def read_paragraph(self, element: Element, style: ParagraphStyle) -> None:
        if style.has_break_before:
            self.start_page()
        text = self._collect_text(element)
        if style.is_title and not self._title:
            self._title = " ".join(text.split())
        self.add_text(
            text + HARD_BREAK if style.has_break_after and not text.endswith(HARD_BREAK) else text, style.level
        )

    def start_page(self) -> None:
        """Add a hard break, unless the current page has no paragraph yet."""
        if not self._is_page_empty:
            self.add_text(HARD_BREAK)

    def add_text(self, text: str, level: int = 0, kind: BlockKind = "paragraph") -> None:
        """Add `text`, which may contain page breaks, as one block. The queued asides follow it."""
        if self._aside_page:
            text = _PAGE_BREAK.sub(" ", text)
        else:
            self._is_page_empty = text.endswith((HARD_BREAK, SOFT_BREAK))
        pieces, pages = [], [self._page]
        for piece in _PAGE_BREAK.split(text):
            if piece in (HARD_BREAK, SOFT_BREAK):
                if piece == HARD_BREAK or not self._is_after_hard_break:
                    self._page += 1
                    pieces.append("\f")
                self._is_after_hard_break = piece == HARD_BREAK and self.repeats_hard_breaks
                pages.append(self._page)
            else:
                pieces.append(piece)
                if piece.strip() and not self._aside_page:
                    self._is_after_hard_break = False
        text = "".join(pieces)
        content = text.strip()
        leading_count = text.count("\f", 0, len(text) - len(text.lstrip()))
        self._add_page_breaks(leading_count)
        page = self._aside_page or pages[0] + leading_count
        self._builder.add_block(content, kind, page=page, level=level, label=self.label)
        asides, self._asides = self._asides, []
        for element, break_count in asides:
            self.read_aside(element, pages[min(break_count, len(pages) - 1)])
        self._add_page_breaks(text.count("\f") - content.count("\f") - leading_count)

    def _add_page_breaks(self, count: int) -> None:
        for _ in range(count):
            self._builder.add_page_break()

    def _collect_text(self, element: Element) -> str:
        self._pieces, self._break_count = [], 0
        self.visit_children(element)
        return "".join(self._pieces)

    def _read_row(self, row: Element) -> None:
        """Add `row` with tabs between its cells. Each cell of a row that spans pages repeats the soft break."""
        first_paragraph = row.find(".//{*}p")
        if first_paragraph is not None and self.get_style(first_paragraph).has_break_before:
            self.start_page()
        cells = [self._collect_text(cell).replace(HARD_BREAK, " ").lstrip(" \n") for cell in self._find_cells(row)]
        prefix = ""
        if any(cell.startswith(SOFT_BREAK) for cell in cells):  # The whole row is on the next page.
            prefix, cells = SOFT_BREAK, [cell.removeprefix(SOFT_BREAK) for cell in cells]
            self._asides = [(element, max(break_count, 1)) for element, break_count in self._asides]
        cells_by_page = zip_longest(*(cell.split(SOFT_BREAK) for cell in cells), fillvalue="")
        lines = ("\t".join(" ".join(cell.split()) for cell in page_cells) for page_cells in cells_by_page)
        self.add_text(prefix + SOFT_BREAK.join(lines), kind="row")

    def _find_cells(self, parent: Element) -> Iterable[Element]:
        for child in parent:  # A content control may wrap a cell.
            yield from [child] if get_local_name(child) == self.cell_tag else self._find_cells(child)

    def build_result(self, title: str) -> ExtractedText:
        """Return the document. Without `title`, a title paragraph or a leading top-level heading is its title."""
        blocks = self._builder.blocks
        heading = self._title or (blocks[0].heading if blocks and blocks[0].level == 1 else "")
        title = title or (heading if len(heading) <= _MAX_TITLE_LENGTH else "")
        if self._page == 1:  # Without a recorded break, the page count is unknown.
            blocks = [msgspec.structs.replace(block, page=0) for block in blocks]
        unit = "page" if self._page > 1 else "line"
        return ExtractedText(self._builder.build_text(), title, unit, blocks=blocks, problems=self.problems)
