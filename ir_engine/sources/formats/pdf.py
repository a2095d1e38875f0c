"""PDF, through PDFium."""

from collections import defaultdict
from collections.abc import Container
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

from xxhash import xxh3_64_hexdigest

from ir_engine.sources.documents import ExtractedText, clean_metadata_title, split_document
from ir_engine.sources.encoding import read_bytes
from ir_engine.sources.format import Format
from ir_engine.sources.formats.pdf_blocks import build_text, read_bookmarks
from ir_engine.sources.formats.pdf_forms import insert_form_values
from ir_engine.sources.formats.pdf_glyphs import repair_words
from ir_engine.sources.formats.pdf_hyphens import join_hyphenated_words
from ir_engine.sources.formats.pdf_margins import remove_running_lines
from ir_engine.sources.formats.pdf_ocr import OcrError, recognize_lines
from ir_engine.sources.formats.pdf_page import Line, Page, TextLayer
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.records import ENCRYPTED_CAUSE, ExtractionError
from ir_engine.sources.worker_process import WorkerDiedError, report_part, run_in_subprocess

MAX_PDF_BYTES = 1 << 30
_DAMAGED_CAUSE = "damaged"
_SCANNED_CAUSE = "no text, as with a scan; use --ocr to run OCR"
_MAX_STAMP_LENGTH = 200  # A scan may have this much text, such as a page number or the scanner's name.
_MIN_SCAN_AREA_RATIO = 0.3  # The area of a scanned page's images, relative to the page.
_MAX_LISTED_RANGES = 10
_MAX_RETRIES = 3
_MIN_TITLE_LINE_LENGTH, _TITLE_SEARCH_LENGTH, _MAX_TITLE_LENGTH = 4, 2000, 250
_MIN_TITLE_TO_BODY_RATIO = 1.2  # The largest font size, relative to the median.
_MIN_TITLE_LINE_RATIO = 0.9  # The font size of each line of the title, relative to the largest.


def read_pdf(file: InputFile) -> Batches:
    """Read `file` in a worker process. If a page crashes or hangs it, read the file again without that page."""
    data, damaged_indexes = read_bytes(file.stream, MAX_PDF_BYTES), list[int]()
    while True:
        try:
            extract = partial(extract_pdf, ocr=file.options.ocr, damaged_indexes=damaged_indexes)
            return split_document(file, run_in_subprocess(extract, data))
        except WorkerDiedError as error:
            if error.part_index is None or len(damaged_indexes) == _MAX_RETRIES:
                raise
            damaged_indexes.append(error.part_index)


def extract_pdf(data: bytes, ocr: bool = False, damaged_indexes: Container[int] = ()) -> ExtractedText:
    """Return the content of a PDF without the pages at `damaged_indexes`. With `ocr`, Tesseract reads scanned pages."""
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        raise ExtractionError(ENCRYPTED_CAUSE if "password" in str(error) else "it is damaged, or not a PDF") from None
    pages, page_numbers_by_cause = list[Page](), defaultdict[str, list[int]](list)
    form_values: list[str] = []
    with document:
        document.init_forms()
        title = _read_metadata_title(document)
        for index in range(len(document)):
            report_part(index)
            try:
                if index in damaged_indexes:
                    raise pypdfium2.PdfiumError(_DAMAGED_CAUSE)
                with closing(document[index]) as pdf_page:
                    layer = TextLayer(pdf_page)
                    page = _read_page(pdf_page, layer, form_values)
                    if index == 0 and not title:
                        title = _find_title(layer, page.lines)
                    if ocr and (page.is_scanned or (not page.lines and next(pdf_page.get_objects(), None))):
                        page.is_scanned = False
                        page.lines = _merge_lines(recognize_lines(pdf_page), page.lines)
            except pypdfium2.PdfiumError:
                page = Page()
                page_numbers_by_cause[_DAMAGED_CAUSE].append(index + 1)
            except OcrError as error:
                page_numbers_by_cause[str(error)].append(index + 1)
            pages.append(page)
        report_part(None)
        bookmarks = read_bookmarks(document)
    scanned_numbers = _list_scanned_pages(pages)
    remove_running_lines(pages)
    join_hyphenated_words(pages)
    text, blocks = build_text(pages, bookmarks)
    if scanned_numbers:
        page_numbers_by_cause[_SCANNED_CAUSE] = scanned_numbers
    problems = [f"{_format_pages(numbers)}: {cause}" for cause, numbers in page_numbers_by_cause.items()]
    if not text.strip():
        default_cause = "it contains no text, even with OCR" if ocr else f"it contains {_SCANNED_CAUSE}"
        raise ExtractionError("; ".join(problems) or default_cause)
    # Without bookmarks there are no sections, so `--split section` falls back to pages.
    has_sections = any(block.level for block in blocks)
    # Filled forms share nearly all their text, so only this field keeps them from being duplicates.
    fields = {"form_digest": [xxh3_64_hexdigest("\n".join(form_values).encode())]} if form_values else {}
    return ExtractedText(text, title, "page", fields, has_paragraphs=has_sections, blocks=blocks, problems=problems)


def _read_page(pdf_page: Any, layer: TextLayer, form_values: list[str]) -> Page:
    lines = layer.split_lines()
    repair_words(layer, lines)
    unlabelled_values = insert_form_values(pdf_page, layer, form_values)
    lines = layer.apply_edits(lines) + unlabelled_values
    is_scanned = sum(len(line.text) for line in lines) <= _MAX_STAMP_LENGTH and _is_covered_by_images(pdf_page)
    return Page(lines, pdf_page.get_height(), is_scanned)


def _merge_lines(recognized_lines: list[Line], layer_lines: list[Line]) -> list[Line]:
    """Return the recognized lines, and the lines of the text layer that OCR missed or misread."""
    recognized_text = " ".join(line.text for line in recognized_lines)
    return recognized_lines + [line for line in layer_lines if line.text not in recognized_text]


def _is_covered_by_images(pdf_page: Any) -> bool:
    from pypdfium2 import raw

    image_area = 0.0
    for image in pdf_page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        # An image is the unit square, scaled by its matrix and by that of each form XObject around it.
        area, page_object = 1.0, image
        while page_object is not None:
            matrix = page_object.get_matrix()
            area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
            page_object = page_object.container
        image_area += area
    return bool(image_area >= _MIN_SCAN_AREA_RATIO * pdf_page.get_width() * pdf_page.get_height())


def _list_scanned_pages(pages: list[Page]) -> list[int]:
    """Return the numbers of the scanned pages. An image with body text is a figure or a slide."""
    return [number for number, page in enumerate(pages, 1) if page.is_scanned and not page.has_body_text()]


def _format_pages(numbers: list[int]) -> str:
    """Return ascending page `numbers` as in "page 3" or "pages 1-4, 7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MAX_LISTED_RANGES]]
    omitted_count = sum(map(len, runs[_MAX_LISTED_RANGES:]))
    return f"page{'s' * (len(numbers) > 1)} {', '.join(ranges)}" + f" and {omitted_count} more" * bool(omitted_count)


def _read_metadata_title(document: Any) -> str:
    try:
        return clean_metadata_title(document.get_metadata_value("Title"))
    except UnicodeDecodeError:
        return ""


def _find_title(layer: TextLayer, lines: list[Line]) -> str:
    """Return the first consecutive `lines` whose font is clearly larger than the rest, or ""."""
    # The stamp in a preprint's margin is large too, but rotated, so the vertical part of its up vector is 0.
    sized_lines = [
        (abs(layer.get_up_vector(line.start)[1]), line.text)
        for line in lines
        if 0 <= line.start < _TITLE_SEARCH_LENGTH and len(line.text) >= _MIN_TITLE_LINE_LENGTH
    ]
    font_sizes = sorted(size for size, text in sized_lines for _ in text)
    if not font_sizes or font_sizes[-1] <= _MIN_TITLE_TO_BODY_RATIO * font_sizes[len(font_sizes) // 2]:
        return ""
    groups = groupby(sized_lines, key=lambda line: line[0] > _MIN_TITLE_LINE_RATIO * font_sizes[-1])
    title_page = Page([Line(text, 0, 0) for _, text in next(group for is_large, group in groups if is_large)])
    join_hyphenated_words([title_page])
    title = " ".join(line.text for line in title_page.lines)
    return title if len(title) <= _MAX_TITLE_LENGTH else ""


FORMAT = Format((".pdf",), read_pdf, uses_worker_process=True, streaming="never", signature=b"%PDF-")
