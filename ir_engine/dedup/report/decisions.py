"""Reading a CSV report whose `action` column the user has edited."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from ir_engine.document.batches import to_external_id
from ir_engine.errors import UsageError
from ir_engine.sources.encoding import open_text, read_bytes, read_lines
from ir_engine.sources.formats import csv, tables, workbook
from ir_engine.sources.records import ExtractionError
from ir_engine.sources.registry import WORKBOOK, get_format
from ir_engine.sources.worker_process import run_in_subprocess
from ir_engine.util.atomic_write import PathLike
from ir_engine.util.csv_writer import escape_cell

Action = Literal["keep", "remove"]

_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("keep", "kept", "retain"), "keep"),
    **dict.fromkeys(("remove", "removed", "drop", "dropped", "delete", "deleted", "discard"), "remove"),
}
_LOCATION_COLUMNS = ("id", "file", "row")
_COLUMNS = ("action", "role", "group", "text", "unlisted_duplicates", *_LOCATION_COLUMNS)
_MAX_HEADER_ROW = 100
# An integer as a spreadsheet formats it: 3, 3.0, 3,00 or 1,234.
_INTEGER = re.compile(r"([1-9]\d{0,2}(?:[.,'’ ]\d{3}){1,5}|\d{1,18})(?:[.,]0+)?")


@dataclass(frozen=True, slots=True)
class Decision:
    """One row of a report. An empty cell or a deleted column gives "" or None.

    Attributes:
        line: The line of the decisions file on which the row starts.
        action: What to do with the record.
        id: The record's external id.
        file: The key of the record's file.
        row: The record's row in that file.
        group: The number of the record's duplicate group.
        text: The record's excerpt, which shows whether the row still describes that record.
        removes_duplicates: Whether the record's duplicates that have no row are removed even if the record is too.
    """

    line_number: int
    action: Action
    external_id: str
    file_key: str
    row: int | None
    group: int | None
    excerpt: str = field(default="", compare=False)
    removes_duplicates: bool = False


def read_decisions(path: PathLike) -> list[Decision]:
    """Return a decision for each row of the report at `path` that has an action, in file order."""
    # The row with the most column names of a report, for the error message.
    best_line, best_names = 1, set[str]()
    try:
        for rows in _read_candidate_tables(Path(path).expanduser()):
            for line, cells in islice(rows, _MAX_HEADER_ROW):
                names = list(map(_normalize_cell, cells))
                known_names = set(names).intersection(_COLUMNS)
                if "action" in known_names and not known_names.isdisjoint(_LOCATION_COLUMNS):
                    return list(_parse_rows(path, line, names, rows))
                if len(known_names) > len(best_names):
                    best_line, best_names = line, known_names
    except (OSError, ExtractionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"The decisions file {path} cannot be read: {cause}.") from None
    missing = "'id', 'file' or 'row'" if "action" in best_names else "'action'"
    raise UsageError(
        f"{path}, line {best_line}: the header has no {missing} column. "
        "Pass a report written by --report FILE.csv, with its header row."
    )


def _read_candidate_tables(path: Path) -> Iterator[Iterator[tables.Row]]:
    """Yield each sheet of a workbook, or a text file's rows under each separator. The header selects one."""
    with path.open("rb") as stream:
        if get_format(path.suffix.lower()) is WORKBOOK:
            sheets, _ = run_in_subprocess(workbook.extract_sheets, read_bytes(stream))
            yield from (enumerate(rows, 1) for rows in sheets.values())
        else:
            text = open_text(stream)
            for separator in csv.SEPARATORS:
                text.seek(0)
                yield csv.parse_rows(read_lines(text), separator)


def _parse_rows(path: PathLike, header_line: int, names: list[str], rows: Iterable[tables.Row]) -> Iterator[Decision]:
    for name in _COLUMNS:
        if names.count(name) > 1:
            raise UsageError(f"{path}, line {header_line}: the header has two {name!r} columns. Delete or rename one.")
    for line, cells in rows:
        values = dict.fromkeys(_COLUMNS, "") | dict(zip(names, map(to_external_id, cells), strict=False))
        action = _normalize_cell(values["action"])
        if not action or _normalize_cell(values["role"]) == "rejected":
            continue
        location = f"{path}, line {line}"
        if action not in _ACTIONS:
            if list(map(_normalize_cell, cells)) == names:  # A repeated header.
                continue
            raise UsageError(
                f"{location}: unknown action {values['action']!r:.80}. Use 'keep', 'remove' or an empty cell."
            )
        if not any(values[name].strip() for name in _LOCATION_COLUMNS):
            raise UsageError(f"{location}: action {action!r} applies to no record, as id, file and row are empty.")
        row, group = (_parse_integer(values[name], name, location) for name in ("row", "group"))
        external_id, file_key = _unescape_cell(values["id"]), _unescape_cell(values["file"])
        removes_duplicates = _ACTIONS.get(_normalize_cell(values["unlisted_duplicates"])) == "remove"
        yield Decision(line, _ACTIONS[action], external_id, file_key, row, group, values["text"], removes_duplicates)


def _normalize_cell(cell: Any) -> str:
    return unicodedata.normalize("NFKC", str(cell)).strip().casefold()


def _unescape_cell(text: str) -> str:
    """Reverse `escape_cell`."""
    return text[1:] if text and escape_cell(text[1:]) == text else text


def _parse_integer(text: str, column: str, location: str) -> int | None:
    if not text.strip():
        return None
    if match := _INTEGER.fullmatch(_normalize_cell(text)):
        return int(re.sub(r"\D", "", match[1]))
    raise UsageError(f"{location}: column {column!r} must hold a positive integer, not {text!r:.80}.")
