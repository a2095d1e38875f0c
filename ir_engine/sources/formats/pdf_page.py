"""The lines of one PDF page and their geometry."""

import re
from ctypes import c_double
from dataclasses import dataclass, field
from math import hypot
from typing import Any, NamedTuple

LINE_END_HYPHEN = "\ufffe"  # PDFium marks a hyphen at the end of a line with this, or with U+0002.
MARGIN_RATIO = 0.2  # The part of the page height, at the top and at the bottom, that may be a header or a footer.
_LINE = re.compile(rf"[^\s\0{LINE_END_HYPHEN}][^\r\n{LINE_END_HYPHEN}]*{LINE_END_HYPHEN}?")
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0b-\x1f]")


class Box(NamedTuple):
    """A rectangle in points from the top left corner of the page as displayed, after its rotation."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(slots=True)
class Line:
    """A line of text. `top` and `bottom` are as in `Box`, and `start` is its `TextLayer` index, or -1."""

    text: str
    top: float
    bottom: float
    start: int = -1

    @property
    def height(self) -> float:
        return self.bottom - self.top


@dataclass(slots=True)
class Page:
    """The lines of a page in reading order. `is_scanned` means that it is an image which OCR has not read."""

    lines: list[Line] = field(default_factory=list)
    height: float = 0.0
    is_scanned: bool = False

    def has_body_text(self) -> bool:
        """Return whether any line lies outside the top and bottom margins."""
        margin = MARGIN_RATIO * self.height
        return any(margin < line.bottom and line.top < self.height - margin for line in self.lines)


class TextLayer:
    """The characters of a page, with pending edits. Each geometry method costs a call into PDFium.

    Attributes:
        text: The page's text, in which an index is also PDFium's character index.
        edits: The replacement of the character at each index.
    """

    def __init__(self, page: Any) -> None:
        from pypdfium2 import raw

        self._raw, self._text_page = raw, page.get_textpage()
        self._handle = self._text_page.raw
        self._rotation, self._page_box = page.get_rotation(), page.get_bbox()
        self._rect, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._doubles = [c_double() for _ in range(4)]
        self.text = self._read_text().replace("\x02", LINE_END_HYPHEN)
        self.edits: dict[int, str] = {}

    def _read_text(self) -> str:
        character_count = self._text_page.count_chars()
        try:
            text: str = self._text_page.get_text_range()
        except RecursionError:  # pypdfium2 recurses once for each leading or trailing unmapped character.
            text = ""
        if len(text) == character_count:
            return text
        # The bulk call omits unmapped characters and merges surrogate pairs, which shifts the indexes.
        codes = (self._raw.FPDFText_GetUnicode(self._handle, index) for index in range(character_count))
        return "".join(chr(code) if code <= 0x10FFFF else "\0" for code in codes)

    def to_box(self, left: float, top: float, right: float, bottom: float) -> Box:
        """Convert a rectangle from the page's user space."""
        page_left, page_bottom, page_right, page_top = self._page_box
        match self._rotation:
            case 0:
                return Box(left - page_left, page_top - top, right - page_left, page_top - bottom)
            case 90:
                return Box(bottom - page_bottom, left - page_left, top - page_bottom, right - page_left)
            case 180:
                return Box(page_right - right, bottom - page_bottom, page_right - left, top - page_bottom)
            case _:
                return Box(page_top - top, page_right - right, page_top - bottom, page_right - left)

    def get_box(self, index: int) -> Box:
        """Return the box of a character's advance width and its font's height."""
        rect = self._rect
        self._raw.FPDFText_GetLooseCharBox(self._handle, index, rect)
        return self.to_box(rect.left, rect.top, rect.right, rect.bottom)

    def _get_origin(self, index: int) -> tuple[float, float]:
        x, y = self._doubles[:2]
        self._raw.FPDFText_GetCharOrigin(self._handle, index, x, y)
        return x.value, y.value

    def get_baseline(self, index: int) -> float:
        x, y = self._get_origin(index)
        return self.to_box(x, y, x, y).top

    def get_up_vector(self, index: int) -> tuple[float, float]:
        """Return the user space vector that points 1 em up from a character's baseline."""
        self._raw.FPDFText_GetMatrix(self._handle, index, self._matrix)
        font_size = self._raw.FPDFText_GetFontSize(self._handle, index)
        return font_size * self._matrix.c, font_size * self._matrix.d

    def get_font_size(self, index: int) -> float:
        return hypot(*self.get_up_vector(index))

    def is_generated_space(self, index: int) -> bool:
        """Return whether the character is a space that PDFium inferred from a gap."""
        return self.text[index : index + 1] == " " and self._raw.FPDFText_IsGenerated(self._handle, index) == 1

    def list_run_bottoms(self, start: int, end: int) -> list[float]:
        """Return the lower edge of each text object in `text[start:end]`, or [] if there is only one."""
        run_count = self._raw.FPDFText_CountRects(self._handle, start, end - start)
        left, top, right, bottom = self._doubles
        bottoms = []
        for run_index in range(run_count if run_count > 1 else 0):
            self._raw.FPDFText_GetRect(self._handle, run_index, left, top, right, bottom)
            bottoms.append(self.to_box(left.value, top.value, right.value, bottom.value).bottom)
        return bottoms

    def find_character(self, x: float, y: float, width: float = 0.0, height: float = 0.0) -> int | None:
        """Return the index of the character nearest to a user space point, within a window centred on it."""
        index: int = self._raw.FPDFText_GetCharIndexAtPos(self._handle, x, y, width, height)
        return index if index >= 0 else None

    def find_overprinted_character(self, index: int, height_em: float) -> int | None:
        """Return the character at the horizontal centre of character `index`, `height_em` above its baseline."""
        (up_x, up_y), (origin_x, origin_y), rect = self.get_up_vector(index), self._get_origin(index), self._rect
        if not (up_x or up_y) or not self._raw.FPDFText_GetLooseCharBox(self._handle, index, rect):
            return None
        x, y = (rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2
        shift_em = height_em - ((x - origin_x) * up_x + (y - origin_y) * up_y) / (up_x**2 + up_y**2)
        return self.find_character(x + shift_em * up_x, y + shift_em * up_y)

    def get_character(self, index: int) -> str:
        """Return the character at `index` with its pending edit."""
        return self.edits.get(index, self.text[index])

    def split_lines(self) -> list[Line]:
        """Return the lines that are not blank, without the edits."""
        lines = []
        for match in _LINE.finditer(self.text):
            box = self.get_box(match.start())
            lines.append(Line(match[0], box.top, box.bottom, match.start()))
        return lines

    def apply_edits(self, lines: list[Line]) -> list[Line]:
        """Return the `lines` that are not blank after the edits and the removal of control characters."""
        characters = list(self.text) if self.edits else []
        for index, replacement in self.edits.items():
            characters[index] = replacement
        for line in lines:
            text = "".join(characters[line.start : line.start + len(line.text)]) if characters else line.text
            if not text.isprintable():
                text = _CONTROL_CHARACTER.sub("", text.replace("\f", " "))
                text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
            line.text = text.strip()
        return [line for line in lines if line.text]
