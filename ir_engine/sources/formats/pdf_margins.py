"""Removing the running headers and footers of a PDF."""

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from ir_engine.sources.formats.pdf_page import MARGIN_RATIO, Line, Page

_MIN_GAP_RATIO = 0.6  # The gap between the margin and the body, relative to the line height.
_MAX_MARGIN_HEIGHT_RATIO = 4.0  # The height of a header or footer, relative to the line height.
_MAX_SIZE_RATIO = 1.25  # A line that is taller than this, relative to the median, may be a heading.
_MAX_PAGE_DISTANCE = 2  # Left and right pages have different headers.
_MIN_MAJORITY_PAGES = 3
_MAX_LINE_LENGTH = 300
_NUMBER = re.compile(r"(?<!\d)(?<!\d[.,:])\d{1,6}(?![.,:]?\d)|^[ivx]{1,7}\b|\b[ivx]{1,7}$")
_ROMAN_NUMERALS = {
    "x" * tens + ones: 10 * tens + value
    for tens in range(4)
    for value, ones in enumerate(("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"))
}


class _Candidate(NamedTuple):
    """A line in a margin. `is_separate` means that it is set off from the body and no larger than it."""

    page_index: int
    line: Line
    is_separate: bool


def remove_running_lines(pages: list[Page]) -> None:
    """Remove page numbers, and each occurrence of a header or footer but the first, which stays searchable."""
    # A key is the text around a number, and that number's offset from the page index; or the whole text and None.
    groups = defaultdict[tuple[bool, str, str, int | None], list[_Candidate]](list)
    for page_index, page in enumerate(pages):
        for is_footer in (False, True):
            for line, is_separate in _find_margin_lines(page, is_footer):
                candidate, text = _Candidate(page_index, line, is_separate), line.text
                groups[is_footer, text, "", None].append(candidate)
                for match in _NUMBER.finditer(text) if is_separate else ():
                    if number := int(match[0]) if match[0].isdecimal() else _ROMAN_NUMERALS.get(match[0]):
                        key = is_footer, text[: match.start()], text[match.end() :], number - page_index
                        groups[key].append(candidate)
    for (_, prefix, suffix, offset), candidates in groups.items():
        has_text = offset is None or any(map(str.isalnum, prefix + suffix))
        if offset is None and not any(map(str.isalpha, prefix)):
            continue  # Equal numbers on several pages are data.
        for page_index, line, _ in _select_repeated(candidates, len(pages))[has_text:]:
            # A serial number, such as an invoice's, also counts the pages, but exceeds their count.
            is_serial_number = has_text and offset is not None and page_index + offset > len(pages)
            line.text = str(page_index + (offset or 0)) if is_serial_number else ""
    for page in pages:
        page.lines = [line for line in page.lines if line.text]


def _find_margin_lines(page: Page, is_footer: bool) -> Iterator[tuple[Line, bool]]:
    """Yield the outermost lines at the top or the bottom of `page`, each with `_Candidate.is_separate`."""
    if len(page.lines) < 2:
        return
    line_height = median(line.height for line in page.lines)
    # The distances of each line's outer and inner edge from the edge of the page.
    extents = [
        (page.height - line.bottom, page.height - line.top) if is_footer else (line.top, line.bottom)
        for line in page.lines
    ]
    order = sorted(range(len(extents)), key=extents.__getitem__)
    margin_start, inner_edge = extents[order[0]]
    max_edge = min(MARGIN_RATIO * page.height, margin_start + _MAX_MARGIN_HEIGHT_RATIO * line_height)
    if inner_edge > MARGIN_RATIO * page.height:
        return
    separate_count = 0
    for count, index in enumerate(order[1:], 1):
        if extents[index][0] - inner_edge > _MIN_GAP_RATIO * line_height:
            separate_count = count
            break
        inner_edge = max(inner_edge, extents[index][1])
        if inner_edge > max_edge:
            break
    for index in order[: separate_count or 1]:
        if len((line := page.lines[index]).text) <= _MAX_LINE_LENGTH:
            yield line, separate_count > 0 and line.height <= _MAX_SIZE_RATIO * line_height


def _select_repeated(candidates: list[_Candidate], page_count: int) -> list[_Candidate]:
    """Return the `candidates`, which have equal text, that are on most pages or at one height on nearby pages."""
    distinct_page_count = len({candidate.page_index for candidate in candidates})
    if distinct_page_count >= _MIN_MAJORITY_PAGES and 2 * distinct_page_count > page_count:
        return candidates
    separate = [candidate for candidate in candidates if candidate.is_separate]
    return [
        candidate
        for index, candidate in enumerate(separate)
        if any(
            0 < abs(other.page_index - candidate.page_index) <= _MAX_PAGE_DISTANCE
            and abs(other.line.bottom - candidate.line.bottom) < candidate.line.height / 2
            for other in separate[max(index - _MAX_PAGE_DISTANCE, 0) : index + _MAX_PAGE_DISTANCE + 1]
        )
    ]
