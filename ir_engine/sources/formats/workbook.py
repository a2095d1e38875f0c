"""Excel and OpenDocument workbooks, through calamine."""

import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

from ir_engine.sources.encoding import check_size, read_bytes
from ir_engine.sources.format import Format
from ir_engine.sources.formats.office import get_attribute, get_local_name, open_office_archive
from ir_engine.sources.formats.tables import TableReader
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.records import ENCRYPTED_CAUSE, ExtractionError, to_plain_json
from ir_engine.sources.worker_process import run_in_subprocess
from ir_engine.util.progress import logger

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# An OLE file's EncryptedPackage stream, or an .xls file's FILEPASS record after BOF and the optional WRITEPROTECT.
_OLE_ENCRYPTION = re.compile(
    "EncryptedPackage".encode("utf-16-le") + rb"|\x09\x08\x10\x00.{16}(?:\x86\0\0\0)?\x2f\0", re.DOTALL
)


class _RowSpan(NamedTuple):
    """The first column of a merged range. Indexes start at 0, and `last_row` is inclusive."""

    column: int
    first_row: int
    last_row: int


def read_workbook(file: InputFile) -> Batches:
    sheets, hidden_names = run_in_subprocess(extract_sheets, read_bytes(file.stream))
    for name in hidden_names:
        logger.warning(
            "%s: sheet %r is not read, because Excel cannot show it (veryHidden).", file.provenance.file, name
        )
    reader = TableReader(file)
    for name, rows in sheets.items():
        yield from reader.read_table(enumerate(rows, 1), name if len(sheets) > 1 else "")


def extract_sheets(data: bytes) -> tuple[dict[str, list[list[Any]]], list[str]]:
    """Return the rows of each non-empty sheet, with "" for an empty cell, and the names of the veryHidden sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    archive = open_office_archive(data) if data.startswith(b"PK") else None
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except CalamineError:  # For a stream, calamine reports encryption as an unknown format.
        if archive is None and _OLE_ENCRYPTION.search(data):
            raise ExtractionError(ENCRYPTED_CAUSE) from None
        raise
    hidden_names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.VeryHidden]
    # calamine does not report the merged ranges of an OpenDocument workbook.
    ods_spans = _read_ods_spans(archive) if archive and "content.xml" in archive.namelist() else None
    sheets, copied_length = {}, 0
    for metadata in workbook.sheets_metadata:
        name = metadata.name
        # A chart sheet has no cells of its own, and calamine fails on one in an .xlsb file.
        if name in hidden_names or metadata.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=ods_spans is None)
        if rows := [list(map(_convert_cell, row)) for row in sheet.to_python(skip_empty_area=False)]:
            if ods_spans is None:
                spans = [_RowSpan(column, first, last) for (first, column), (last, _) in sheet.merged_cell_ranges]
            else:
                spans = ods_spans[name]
            copied_length += _fill_merged_cells(rows, spans)
            check_size(copied_length, "with its merged cells repeated in each row, it")
            sheets[name] = rows
    return sheets, hidden_names


def _fill_merged_cells(rows: list[list[Any]], spans: list[_RowSpan]) -> int:
    """Copy each merged value to the other rows of its span, and return the number of characters copied.

    A row with no value of its own stays empty, since it would only duplicate the record above it.
    """
    if not spans:
        return 0
    row_indexes = [index for index, row in enumerate(rows) if row.count("") < len(row)]
    copied_length = 0
    for column, first_row, last_row in spans:
        if first_row < len(rows) and column < len(rows[first_row]):
            value = rows[first_row][column]
            covered_indexes = row_indexes[bisect_left(row_indexes, first_row + 1) : bisect_right(row_indexes, last_row)]
            copied_length += len(str(value)) * len(covered_indexes)
            for index in covered_indexes:
                rows[index][column] = value
    return copied_length


def _read_ods_spans(archive: zipfile.ZipFile) -> defaultdict[str, list[_RowSpan]]:
    """Return the merged ranges of an OpenDocument workbook by sheet name."""
    from lxml import etree

    spans = defaultdict[str, list[_RowSpan]](list)
    content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return spans
    row_index, sheet_spans = 0, list[_RowSpan]()
    tags = ("{*}table", "{*}table-row")
    for _, element in etree.iterparse(io.BytesIO(content), tag=tags, resolve_entities=False):
        if next(element.iterancestors("{*}table-cell", "{*}shapes"), None) is not None:  # A table in a drawing.
            continue
        if get_local_name(element) == "table":
            spans[get_attribute(element, "name")] = sheet_spans
            row_index, sheet_spans = 0, []
        else:
            column = 0
            for cell in element.iterchildren("{*}table-cell", "{*}covered-table-cell"):
                if (row_count := int(get_attribute(cell, "number-rows-spanned", "1"))) > 1:
                    sheet_spans.append(_RowSpan(column, row_index, row_index + row_count - 1))
                column += int(get_attribute(cell, "number-columns-repeated", "1"))
            row_index += int(get_attribute(element, "number-rows-repeated", "1"))
        element.clear()
    return spans


def _convert_cell(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str) else to_plain_json(value)


FORMAT = Format(SUFFIXES, read_workbook, uses_worker_process=True, has_records=True)
