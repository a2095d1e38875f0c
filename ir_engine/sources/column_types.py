"""Converting columns of numbers and dates in any notation to JSON numbers and ISO dates."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import msgspec

from ir_engine.document.batches import RecordBatch
from ir_engine.document.splitting import group_by_mapping
from ir_engine.document.values import is_missing, parse_number, to_date_range, to_iso_date
from ir_engine.sources.options import ReadOptions
from ir_engine.util.progress import logger

type _Conversions = dict[str, dict[str, Any]]  # For each notation, the parsed value of each string.

_DATE_WORDS = "date|datum|fecha|published|created|modified|updated|posted|deadline|birthday|birthdate|dob"
_DATE_NAME = re.compile(rf"(?i:(^|[\W_])({_DATE_WORDS})([\W_]|$)|ed[ _](at|on)$)|[a-z]Date$|^date[A-Z]|ed(At|On)$")
_DIGIT = re.compile(r"\d")
_CODE = re.compile(r"0\d+|\+\d{7,}")
_CODE_NAME = re.compile(r"arxiv|(^|[\W_])(id|code|version|eprint)([\W_]|$)", re.IGNORECASE)
_DOTTED_CODE = re.compile(rf"{_CODE.pattern}|\d+\.\d+0")  # 3.10 is not 3.1.
_YEAR_LAST_DATE = re.compile(r"\d\d?([-/])\d\d?\1\d{4}\b")
# A column is converted if this ratio of its distinct values with a digit parse. The others stay as written.
_MIN_PARSED_RATIO = 0.9
_SAMPLE_SIZE = 50
_SERIAL_EPOCH = datetime(1899, 12, 30)
_MIN_SERIAL, _MAX_SERIAL = 20_000, 60_000  # The years 1954 and 2064.


@dataclass(frozen=True)
class _ValueType:
    parse: Callable[[str, str], Any]  # From a string and a notation; None if they do not match.
    notations: tuple[str, str]
    option_name: str  # The field of `ReadOptions` that chooses a notation.

    def parse_all(self, strings: list[str], notation: str) -> dict[str, Any]:
        return {text: value for text in strings if (value := self.parse(text.strip(), notation)) is not None}


_NUMBER = _ValueType(parse_number, (".", ","), "decimal")
_DATE = _ValueType(to_iso_date, ("dmy", "mdy"), "date_order")


class AmbiguousValueError(Exception):
    """A column parses in two notations, with different results.

    Attributes:
        name: The name of the column.
        value: The first value whose results differ.
    """

    def __init__(self, name: str, value: str, value_type: _ValueType) -> None:
        results = " or ".join(str(value_type.parse(value.strip(), notation)) for notation in value_type.notations)
        flag = "--" + value_type.option_name.replace("_", "-")
        hint = " or ".join(f"{flag} {notation}" for notation in value_type.notations)
        super().__init__(f"{value!r} in column {name!r} could be {results}; give {hint}")
        self.name, self.value = name, value


@dataclass
class ColumnConverter:
    """Converts the columns of one table batch by batch, and remembers the notations that their values prove.

    Attributes:
        options: Gives `decimal` and `date_order` for ambiguous columns.
        separator: The separator of a CSV file, which is evidence for the decimal mark; otherwise "".
    """

    options: ReadOptions
    separator: str = ""
    _proven_notations: dict[tuple[str, str], str] = field(default_factory=dict)  # By option name and column name.

    def convert_columns(self, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """Return the converted values of those `columns` that contain numbers or dates."""
        # All columns are parsed first, because any of them may prove the notation of another.
        parsed = {name: self._parse_column(name, values) for name, values in columns.items()}
        converted = {}
        for name, (value_type, conversions) in parsed.items():
            if conversions:
                chosen = self._choose_conversion(name, value_type, conversions)
                converted[name] = [chosen.get(value, value) if type(value) is str else value for value in columns[name]]
            if _DATE_NAME.search(name) and (dates := _convert_serial_dates(converted.get(name, columns[name]))):
                converted[name] = dates
        return converted

    def _parse_column(self, name: str, values: list[Any]) -> tuple[_ValueType, _Conversions]:
        """Return the type of a column, and its conversions in the notations that parse most values; none for text."""
        distinct = [value for value in dict.fromkeys(values) if type(value) is str]
        sample = list(islice(filter(_DIGIT.search, distinct), _SAMPLE_SIZE))
        for value_type in (_NUMBER, _DATE):
            counts = {notation: len(value_type.parse_all(sample, notation)) for notation in value_type.notations}
            # A notation that fails on the sample is not tried on the other values.
            notations = [notation for notation, count in counts.items() if 2 * count > max(counts.values())]
            if not notations:
                continue
            code_pattern = _DOTTED_CODE if _CODE_NAME.search(name) else _CODE
            if value_type is _NUMBER and any(map(code_pattern.fullmatch, distinct)):
                break
            candidates = list(filter(_DIGIT.search, distinct))
            is_digits_only = all(map(str.isdigit, candidates))  # Then both notations give the same result.
            results = {
                notation: value_type.parse_all(candidates, notation)
                for notation in (notations[:1] if is_digits_only else notations)
            }
            max_count = max(map(len, results.values()))
            if max_count >= _MIN_PARSED_RATIO * len(candidates):
                missing = dict.fromkeys(filter(is_missing, distinct))
                best = {notation: result | missing for notation, result in results.items() if len(result) == max_count}
                if len(best) == 1 and not is_digits_only:
                    self._proven_notations[value_type.option_name, name] = next(iter(best))
                return value_type, best
        return _NUMBER, {}

    def _choose_conversion(self, name: str, value_type: _ValueType, conversions: _Conversions) -> dict[str, Any]:
        """Choose by the column's earlier batches, then the option, then the other columns, then the separator."""
        first, *others = conversions.values()
        if not others or others[0] == first:
            return first
        ambiguous_value = next(value for value in first if others[0].get(value) != first[value])
        option_name = value_type.option_name
        table_notations = {proven for (option, _), proven in self._proven_notations.items() if option == option_name}
        notation = self._proven_notations.get((option_name, name)) or getattr(self.options, option_name)
        if not notation and len(table_notations) == 1:
            notation = table_notations.pop()
        # Where the decimal mark is a comma, the separator is a semicolon.
        suggests_point = self.separator == "," or (self.separator != ";" and "." in ambiguous_value)
        if not notation and value_type is _NUMBER and suggests_point:
            notation = "."
        if not notation or first.keys() != others[0].keys():
            raise AmbiguousValueError(name, ambiguous_value, value_type)
        return conversions[notation]


def _convert_serial_dates(values: list[Any]) -> list[str | None]:
    """Return ISO dates if every value is None or a spreadsheet's serial day number, or else []."""
    if not all(
        value is None or (type(value) in (int, float) and _MIN_SERIAL < value < _MAX_SERIAL) for value in values
    ):
        return []
    timestamps = [value and _SERIAL_EPOCH + timedelta(seconds=round(value * 86_400)) for value in values]
    return [timestamp.isoformat().removesuffix("T00:00:00") if timestamp else None for timestamp in timestamps]


def normalize_dates(batch: RecordBatch, options: ReadOptions) -> RecordBatch:
    """Rewrite JSON fields with dates such as 01/02/2024 as ISO dates, since only a whole column shows the order."""
    sample = batch.records[:: len(batch.records) // _SAMPLE_SIZE + 1] if options.typed else []
    names = {
        name: None
        for record in sample
        for name, value in record.items()
        if type(value) is str and _YEAR_LAST_DATE.match(value)
        if name in next(group_by_mapping([record], batch.provenance.columns))[0].other_fields
    }
    for name in names:
        values = [value if type(value := record.get(name)) is str else None for record in batch.records]
        if all(to_date_range(value) for value in set(values) if value):
            continue
        try:
            converted = ColumnConverter(options).convert_columns({name: values}).get(name, values)
        except AmbiguousValueError as error:
            logger.warning("%s: %s. Until then it is text.", batch.provenance.file or "records", error)
            continue
        for index, value in enumerate(converted):
            if value != values[index]:
                batch.records[index][name] = value
                batch.encoded_records[index] = msgspec.json.encode(batch.records[index])
    return batch
