"""Separated values (CSV, TSV): detecting the separator, and parsing rows leniently."""

import csv
import re
from collections import deque
from collections.abc import Iterator

from ir_engine.document.field_mapping import FieldOptions
from ir_engine.sources.encoding import MAX_BYTES, is_binary, open_text, read_lines, strip_ansi_escapes
from ir_engine.sources.field_detection import has_known_column
from ir_engine.sources.format import Format
from ir_engine.sources.formats.table_headers import MAX_HEADER_ROW, MAX_NAME_LENGTH
from ir_engine.sources.formats.tables import Row, TableReader
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.records import BINARY_CAUSE, ExtractionError

SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
SEPARATORS = (",", ";", "\t", "|")

_NO_SEPARATOR = "\x1f"  # For a single column of prose, whose commas are punctuation.
_SNIFFER_SAMPLE_LENGTH = 8000
_MAX_BLANK_LINES_IN_CELL = 1_000_000  # Consecutive. After more, the quote counts as never closed.
_NON_DATA_LINE = re.compile(r'("?sep=."?|```\w*)\n?')  # Excel's separator hint, and the fence around a pasted table.


def sniff_csv(file: InputFile) -> bool:
    """Return whether `file` is a table. With a suffix it must have tabs, as in the `.txt` files that Excel saves."""
    if file.is_named and not file.options.header and (not file.suffix or "\t" in file.head_text):
        return True
    first_line, second_line, *_ = [*file.head_text.split("\n", 2), ""]
    separator = _find_header_separator([first_line], file.provenance.columns)
    if not separator or (file.suffix and separator != "\t"):
        return False
    return second_line.count(separator) >= first_line.count(separator)


def read_csv(file: InputFile) -> Batches:
    if is_binary(file.head_text, has_text_suffix=True):
        raise ExtractionError(BINARY_CAUSE)
    separator = detect_separator(file)
    return TableReader(file, separator).read_table(parse_rows(read_lines(open_text(file.stream)), separator))


def detect_separator(file: InputFile) -> str:
    """Return the separator that Excel's hint, the suffix, a known header or else CleverCSV's sniffer indicates."""
    head, field_options = file.head_text, file.provenance.columns
    if hint := re.match(r'"?sep=(.)"?\n', head):
        return hint[1]
    if file.suffix == ".tsv" and "\t" in head:
        return "\t"
    if separator := _find_header_separator(head.split("\n", MAX_HEADER_ROW)[:MAX_HEADER_ROW], field_options):
        return separator
    first_line, _, rest = head.partition("\n")
    has_several_cells = re.search(r"\S[,;]\w|[\t|]", rest.lstrip().partition("\n")[0])
    if has_known_column([first_line.strip('" ')], field_options) and not has_several_cells:
        return _NO_SEPARATOR
    from clevercsv import Sniffer

    sample = head.replace("\0", "")[:_SNIFFER_SAMPLE_LENGTH]  # The sniffer raises on NUL.
    dialect = Sniffer().sniff(sample.rpartition("\n")[0] or sample, delimiters=list(SEPARATORS))
    return str(dialect.delimiter) if dialect and dialect.delimiter in SEPARATORS else ","


def _find_header_separator(lines: list[str], field_options: FieldOptions) -> str | None:
    """Return the separator that splits one of `lines` into several names, of which one is a known column name."""
    for line in lines:
        separator = max(SEPARATORS, key=line.count)
        if 2 * sum(separator in other for other in lines) < sum(map(bool, lines)) and line is not lines[0]:
            continue  # Most lines lack it, so it is punctuation inside a cell.
        names = [name.strip('" ') for name in line.split(separator)]
        if len(names) > 1 and max(map(len, names)) <= MAX_NAME_LENGTH and has_known_column(names, field_options):
            return separator
    return None


def _are_complete_rows(lines: list[str], cell_count: int) -> bool:
    """Return whether each of `lines` has `cell_count` cells. Many programs write TSV without escaping quotes."""
    return cell_count > 1 and all(line.count("\t") == cell_count - 1 for line in lines if line != "\n")


def parse_rows(lines: Iterator[str], separator: str) -> Iterator[Row]:
    """Yield each row with the number of its first line. Blank lines, a hint and a code fence are rows without cells.

    A row that strict parsing rejects, such as one with an unclosed quote, is its first line alone, parsed leniently.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    pushed_back: deque[str] = deque()
    row_lines: list[str] = []  # The lines that the parser has consumed for the current row.
    line_number, cell_count = 1, 0

    def iterate_lines() -> Iterator[str]:
        nonlocal line_number
        blank_count = 0
        while line := pushed_back.popleft() if pushed_back else next(lines, "").rstrip("\x1a"):
            blank_count = blank_count + 1 if line == "\n" else 0
            if blank_count > 1 and not row_lines:  # Consecutive blank lines are one empty row.
                line_number += 1
                continue
            row_lines.append(line)
            if blank_count > _MAX_BLANK_LINES_IN_CELL:
                raise csv.Error("unclosed quote")
            yield strip_ansi_escapes(line)

    while True:
        try:
            for cells in csv.reader(iterate_lines(), delimiter=separator, strict=True, skipinitialspace=True):
                if len(row_lines) > 1 and separator == "\t" and _are_complete_rows(row_lines, cell_count):
                    yield from enumerate((line.rstrip("\n").split("\t") for line in row_lines), line_number)
                else:
                    cell_count = len(cells) or cell_count
                    yield line_number, cells if len(cells) > 2 or not _NON_DATA_LINE.fullmatch(row_lines[0]) else []
                line_number += len(row_lines)
                row_lines.clear()
            return
        except csv.Error:
            line = row_lines[0].rstrip("\n")
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield line_number, line.split(separator) if separator == "\t" or line.count('"') % 2 else cells
            line_number += 1
            pushed_back.extendleft(reversed(row_lines[1:]))
            row_lines.clear()


FORMAT = Format(SUFFIXES, read_csv, has_records=True, verifies_gzip=True, sniff=sniff_csv)
