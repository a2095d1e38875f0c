"""CSV output that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

UTF8_BOM = "\ufeff"  # Excel reads a CSV file as UTF-8 only if it starts with this.
_NUMBER = re.compile(r"\s*[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?\s*", re.ASCII)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def escape_cell(value: Any) -> Any:
    """Prefix `value` with an apostrophe if a spreadsheet could evaluate it as a formula. Numbers are unchanged."""
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    is_formula = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(_FORMULA_STARTS)
    return "'" + value if is_formula else value


def format_csv_rows(rows: Iterable[Iterable[Any]]) -> str:
    """Return `rows` as CSV. Every string is quoted, so a spreadsheet that splits at semicolons keeps it whole."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(escape_cell, row) for row in rows)
    return text.getvalue()
