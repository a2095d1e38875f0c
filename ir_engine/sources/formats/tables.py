"""Records from the rows of a CSV file or a sheet, which may also have titles, units, totals and repeated headers."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, product, repeat, takewhile
from typing import Any, NamedTuple

from ir_engine.document.batches import Provenance, ReadResult, RecordBatch, Skipped
from ir_engine.document.field_mapping import FieldOptions, Record
from ir_engine.document.values import is_missing, is_number_or_date, parse_number
from ir_engine.sources.column_types import AmbiguousValueError, ColumnConverter
from ir_engine.sources.field_detection import has_known_column, resolve_schema
from ir_engine.sources.formats.table_headers import MAX_HEADER_ROW, Header, find_header
from ir_engine.sources.input_file import InputFile
from ir_engine.sources.profiling import (
    SAMPLE_BYTES,
    SAMPLE_RECORDS,
    group_by_size,
    is_textual,
    profile_columns,
    take_sample,
)
from ir_engine.sources.records import ExtractionError, make_record_batch
from ir_engine.util.progress import logger

type Row = tuple[int, list[Any]]  # The number of its first line, and its cells.

_TOTAL_LABELS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Subtotal"})
_TOTAL_TOLERANCE = 0.011  # A sum may be rounded to cents.
_STRING_OVERHEAD_BYTES, _NUMBER_BYTES = 16, 24
_NO_LETTERS = re.compile(r"[\W\d]*")
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_UNIT = re.compile(r"\D{1,12}")
_INTEGRAL_FLOAT = re.compile(r"\d+\.0")


class _Table(NamedTuple):
    """What the batches of one table share."""

    provenance: Provenance
    column_names: list[str]
    converter: ColumnConverter
    sheet_name: str


@dataclass
class TableReader:
    """Reads the tables of one file, and numbers their records in one sequence.

    Attributes:
        file: The file.
        separator: The separator of a CSV file; "" for a workbook.
    """

    file: InputFile
    separator: str = ""
    _record_count: int = 0

    def read_table(self, all_rows: Iterable[Row], sheet_name: str = "") -> Iterator[ReadResult]:
        """Yield the batches of one table. The header and the column profile are detected from its first rows."""
        rows = (row for row in all_rows if any(cell != "" and str(cell).strip() for cell in row[1]))
        sample = take_sample(rows, _get_row_size)
        if not sample:
            return
        options, field_options = self.file.options, self.file.provenance.columns
        header = find_header([cells for _, cells in sample], field_options) if options.header else None
        header_cells, body = (sample[header.index][1], sample[header.index + 1 :]) if header else ([], sample[:])
        # These replace the sample's rows up to the header, and show whether the table ends within the sample.
        lookahead = list(islice(rows, MAX_HEADER_ROW + 1 if sum(map(_get_row_size, sample)) < SAMPLE_BYTES else 1))
        if not lookahead and options.header and self._is_single_document(header_cells, body):
            record = ({"title": sheet_name} if sheet_name else {}) | {"text": "\n".join(map(_join_cells, sample))}
            provenance = replace(self.file.provenance, columns=FieldOptions(), unit="line")
            yield ReadResult([self._create_batch(provenance, [record], [sample[0][0]])])
            return
        self._log_header(sample, header, sheet_name)
        if header and _starts_with_units(body):
            self._log_row(body.pop(0), sheet_name, "is a row of units, not a record")
        names = _get_column_names(header_cells, self._count_columns(header_cells, body, sample))
        provenance = self._profile_rows(names, [row for row in body + lookahead if row[1] != header_cells], sheet_name)
        table = _Table(provenance, names, ColumnConverter(options, self.separator), sheet_name)
        data_rows: Iterator[Row] = chain(body, lookahead, rows)
        if options.header:
            data_rows = self._select_records(data_rows, header_cells, body, sheet_name)
        # A batch has at least a sample's rows, so that its values can resolve ambiguous notations.
        for group in group_by_size(data_rows, _get_row_size, self.file.batch_bytes, SAMPLE_RECORDS):
            yield self._convert_rows(table, group)

    def _log_row(self, row: Row, sheet_name: str, message: str, level: int = logging.WARNING) -> None:
        location = self.file.provenance.file + (f", sheet {sheet_name!r}" if sheet_name else "")
        logger.log(level, "%s, row %d: %r %s.", location, row[0], _join_cells(row)[:80], message)

    def _log_header(self, sample: list[Row], header: Header | None, sheet_name: str) -> None:
        if header:
            for row in sample[: header.index]:
                message = "is above the header and is not a record. If it is data, pass --no-header"
                self._log_row(row, sheet_name, message)
            if not header.is_certain:
                self._log_row(
                    sample[header.index], sheet_name, "is read as the header. If it is data, pass --no-header"
                )
        elif self.file.options.header and not any(is_number_or_date(str(cell)) for cell in sample[0][1]):
            message = "is read as data. If it is the header, name one of its columns with --text-field"
            self._log_row(sample[0], sheet_name, message, logging.INFO)

    def _is_single_document(self, header_cells: list[Any], body: list[Row]) -> bool:
        """Return whether the table is all numbers, or a sheet laid out as a report, rather than a list of records."""
        if has_known_column(map(str, header_cells), self.file.provenance.columns):
            return False
        text_counts = Counter(
            index for _, cells in body for index, cell in enumerate(cells) if cell != "" and is_textual(cell)
        )
        text_columns = [index for index, count in text_counts.items() if 2 * count > len(body)]
        is_report = not self.separator and any(header_cells[index : index + 1] in ([], [""]) for index in text_columns)
        if is_report and not header_cells:  # If 4 rows in 5 have one width, they are records without a header.
            is_report = 5 * max(Counter(_get_width(cells) for _, cells in body).values()) < 4 * len(body)
        return is_report or not text_columns

    def _count_columns(self, header_cells: list[Any], body: list[Row], sample: list[Row]) -> int:
        """Under a CSV header, an unnamed column counts if the usual row has it. Other extra cells are errors."""
        if not header_cells or not self.separator:
            return max(_get_width(cells) for _, cells in sample)
        usual_width = Counter(_get_width(cells) for _, cells in body).most_common(1)[0][0] if body else 0
        return max(_get_width(header_cells), usual_width)

    def _profile_rows(self, names: list[str], rows: list[Row], sheet_name: str) -> Provenance:
        """Return the provenance with the profile of the unconverted cells, which `options.typed` cannot affect."""
        constants = {"sheet": 0} if sheet_name else {}  # A number, so that this column is never chosen as text.
        records = [
            constants | dict(zip(names, chain(cells, repeat("")), strict=False)) for _, cells in rows[:SAMPLE_RECORDS]
        ]
        provenance = self.file.provenance
        return replace(provenance, columns=replace(provenance.columns, profile=profile_columns(records)))

    def _select_records(
        self, rows: Iterator[Row], header_cells: list[Any], sample: list[Row], sheet_name: str
    ) -> Iterator[Row]:
        """Yield `rows` without totals and repeated headers."""
        repeated_lines = []
        # In a single column, a cell that equals the name is as likely a value.
        header_cells = header_cells if _get_width(header_cells) > 1 else []
        for row in rows:
            if row[1] == header_cells:
                repeated_lines.append(row[0])
            elif row[1][0] in _TOTAL_LABELS and _is_total(row, sample):
                self._log_row(row, sheet_name, "is a row of totals, not a record")
            else:
                yield row
        if repeated_lines:
            message = f"repeats the header and is not a record (rows like it: {len(repeated_lines):,})"
            self._log_row((repeated_lines[0], header_cells), sheet_name, message)

    def _convert_rows(self, table: _Table, rows: list[Row]) -> ReadResult:
        width, line_numbers, valid_rows, skipped = len(table.column_names), [], [], []
        for line_number, cells in rows:
            if len(cells) > width == 1 and self.separator:  # In a single column, the separator is punctuation.
                cells = [f"{self.separator} ".join(cells[: _get_width(cells)])]
            if len(cells) > width and _get_width(cells) > width:
                cause = f"it has {_get_width(cells)} cells under {width} names; quote text that contains the separator"
                skipped.append(Skipped(table.provenance.file, line_number, cause))
            else:
                line_numbers.append(line_number)
                valid_rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        if not valid_rows:
            return ReadResult([], skipped)
        columns = {
            name: [cell.strip() or None if type(cell) is str else cell for cell in cells]
            for name, cells in zip(table.column_names, zip(*valid_rows, strict=True), strict=True)
        }
        columns = {name: cells for name, cells in columns.items() if not _is_padding_column(name, cells)}
        columns |= self._convert_columns(table, columns, line_numbers)
        if table.sheet_name:
            columns.setdefault("sheet", [table.sheet_name] * len(valid_rows))
        records = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        return ReadResult([self._create_batch(table.provenance, records, line_numbers)], skipped)

    def _convert_columns(
        self, table: _Table, columns: dict[str, list[Any]], line_numbers: list[int]
    ) -> dict[str, list[Any]]:
        """Return the columns that change: numbers and dates other than the id and text, and ids such as "7.0"."""
        mapping, _ = resolve_schema(tuple(columns), table.provenance.columns)
        typed_names = mapping.other_fields if self.file.options.typed else ()
        try:
            converted = table.converter.convert_columns({name: columns[name] for name in typed_names})
        except AmbiguousValueError as error:
            raise ExtractionError(f"row {line_numbers[columns[error.name].index(error.value)]}: {error}") from None
        id_field = mapping.id_field
        if id_field and all(type(cell) is str and _INTEGRAL_FLOAT.fullmatch(cell) for cell in columns[id_field]):
            converted[id_field] = [cell.removesuffix(".0") for cell in columns[id_field]]
        return converted

    def _create_batch(self, provenance: Provenance, records: list[Record], line_numbers: list[int]) -> RecordBatch:
        first_ordinal = self._record_count + 1
        self._record_count += len(records)
        return make_record_batch(
            provenance, records, line_numbers, generate_id=lambda index: f"{provenance.file}#{first_ordinal + index}"
        )


def _get_row_size(row: Row) -> int:
    return sum(len(cell) + _STRING_OVERHEAD_BYTES if type(cell) is str else _NUMBER_BYTES for cell in row[1])


def _get_width(cells: list[Any]) -> int:
    """Return the number of cells, without the trailing empty ones."""
    return next((len(cells) - offset for offset, cell in enumerate(reversed(cells)) if cell != ""), 0)


def _join_cells(row: Row) -> str:
    return " ".join(str(cell).strip() for cell in row[1] if cell != "")


def _is_total(row: Row, sample: list[Row]) -> bool:
    """Return whether a row with a label such as "Total" sums the table, rather than being a record with that name."""
    line_number, cells = row
    if not any(cells[1:]) or not all(_NO_LETTERS.fullmatch(str(cell)) for cell in cells[1:]):
        return False
    preceding = [other for other_line_number, other in sample if other_line_number < line_number]
    records = [other for other in preceding if other[0] not in _TOTAL_LABELS]
    section = list(takewhile(lambda other: other[0] not in _TOTAL_LABELS, reversed(preceding)))
    if records and not any(is_textual(other[0]) for other in records):  # The label is in a column of numbers.
        return True
    return any(
        _is_text_column(records, index) if cell == "" else _is_column_sum(cell, index, [records, section])
        for index, cell in enumerate(cells[1:], 1)
    )


def _is_text_column(rows: list[list[Any]], index: int) -> bool:
    return bool(rows) and all(index < len(cells) and cells[index] and is_textual(cells[index]) for cells in rows)


def _is_column_sum(cell: Any, index: int, row_groups: list[list[list[Any]]]) -> bool:
    """Return whether `cell` is the sum of column `index` over one of `row_groups`, with either decimal mark."""
    for decimal_mark, rows in product(".,", row_groups):
        total = parse_number(str(cell).strip(), decimal_mark)
        addends = [parse_number(str(cells[index]).strip(), decimal_mark) or 0 for cells in rows if index < len(cells)]
        if total and math.isclose(total, sum(addends), abs_tol=_TOTAL_TOLERANCE):
            return True
    return False


def _starts_with_units(body: list[Row]) -> bool:
    """Return whether the first row has only short words such as "kg", each above numbers, beside columns of text."""
    later_cells = [(index, cell) for _, cells in body[1:] for index, cell in enumerate(cells) if cell != ""]
    text_columns = {index for index, cell in later_cells if is_textual(cell)}
    number_columns = {index for index, cell in later_cells if _NUMBER.fullmatch(str(cell))} - text_columns
    return bool(text_columns) and all(
        index in number_columns and _UNIT.fullmatch(str(cell)) and (cell == "-" or not is_missing(cell))
        for index, cell in enumerate(body[0][1])
        if cell != ""
    )


def _get_column_names(header_cells: list[Any], width: int) -> list[str]:
    """Return `width` distinct names. An unnamed column is `columnN`, and a repeated name gets the suffix `_N`."""
    names: dict[str, None] = {}
    for position, cell in enumerate((header_cells + [""] * width)[:width], 1):
        name = " ".join(str(cell).split()) or f"column{position}"
        names[f"{name}_{position}" if name in names else name] = None
    return list(names)


def _is_padding_column(name: str, cells: list[Any]) -> bool:
    """Return whether a column has a generated name and no values."""
    return name.startswith("column") and name.removeprefix("column").isdigit() and cells.count(None) == len(cells)
