"""Parsing numbers and dates in their usual notations."""

import math
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any

_NUMBER = re.compile(r"\s*[-+]?(?:(?:0|[1-9]\d*)(\.\d*)?|(\.\d+))([eE][-+]?\d+)?\s*", re.ASCII)
# A float cannot tell a larger integer from its neighbours.
_MAX_EXACT_INTEGER = 2**53
_LARGE_INTEGER = re.compile(r"[-+]?[1-9]\d{15,99}", re.ASCII)
_MISSING = frozenset({"", "-", "--", "—", "–", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_FORMATTED = re.compile(r"(\(?)([-+−]?)[$€£¥]?\s?([-−]?)([\d.,][\d.,'’\s]*?)([eE][-+]?\d+)?\s?[$€£¥%]?(-?)(\)?)")
_PLAIN_NUMBER = {mark: re.compile(rf"-?\d+(?:[{mark}]\d+)?", re.ASCII) for mark in ".,"}
_DIGITS = {
    mark: re.compile(rf"(\d+|[1-9]\d{{0,2}}(?:[{other}'’\s]\d\d)*(?:[{other}'’\s]\d{{3}})+)?(?:[{mark}](\d+))?")
    for mark, other in (".,", ",.")
}

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, None)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY, _MONTH_NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4})"
_TIME = (
    r"(?:(?:T|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
)
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?){_TIME}",
        rf"{_YEAR}(?:[-/](?P<month>\d\d))?",
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark)(?P<year>\d{{4}}|\d\d){_TIME}",
        rf"{_WEEKDAY}{_DAY}[- ]{_MONTH_NAME}(?:-|,? )(?P<year>\d{{4}}|\d\d){_TIME}",
        rf"{_WEEKDAY}{_MONTH_NAME} +(?:{_DAY},? )?{_YEAR}{_TIME}",
        rf"{_YEAR} {_MONTH_NAME}(?: {_DAY}|-[a-z]{{3}})?",  # As PubMed writes them.
    )
]
_DIGIT = re.compile(r"\d")
_TWO_DIGITS = re.compile(r"\d\d")
_MAX_NUMBER_LENGTH, _MAX_DATE_LENGTH = 40, 48


def to_number(value: Any) -> float | None:
    """Return `value` as a finite number. Codes such as 00123 and booleans are not numbers."""
    if isinstance(value, str):
        match = _NUMBER.fullmatch(value) if len(value) < _MAX_NUMBER_LENGTH else None
        if not match:
            return None
        value = float(value) if match.lastindex else int(value)
    if type(value) is int:
        return float(value) if abs(value) <= _MAX_EXACT_INTEGER else None
    return value if isinstance(value, float) and math.isfinite(value) else None


def to_large_integer(value: Any) -> int | None:
    """Return `value` as an integer beyond 2**53, for which `as_number` gives None."""
    if type(value) is str and _LARGE_INTEGER.fullmatch(value):
        value = int(value)
    return value if type(value) is int and abs(value) > _MAX_EXACT_INTEGER else None


def to_exact_number(value: Any) -> int | float | None:
    """Return `value` as a number of any magnitude, without rounding an integer."""
    return to_large_integer(value) or to_number(value)


def parse_number(text: str, decimal: str) -> int | float | None:
    """Parse a formatted number such as "$1,234.50", whose decimal mark is `decimal`."""
    if not _PLAIN_NUMBER[decimal].fullmatch(text):
        text = _strip_formatting(text, decimal)
    number = to_number(text.replace(",", "."))
    return int(number) if number is not None and number.is_integer() else number


def _strip_formatting(text: str, decimal: str) -> str:
    """Return a number without its grouping, currency and brackets; "" if `text` is none."""
    formatted = _FORMATTED.fullmatch(unicodedata.normalize("NFKC", text)) if len(text) < _MAX_NUMBER_LENGTH else None
    digits = _DIGITS[decimal].fullmatch(formatted[4]) if formatted else None
    if not formatted or not digits or bool(formatted[1]) != bool(formatted[7]):
        return ""
    sign = "-" if formatted[1] or formatted[2] in ("-", "−") or formatted[3] or formatted[6] else ""
    integer_part, fraction = re.sub(r"\D", "", digits[1] or "0"), f".{digits[2]}" if digits[2] else ""
    return f"{sign}{integer_part}{fraction}{formatted[5] or ''}"


def is_missing(value: Any) -> bool:
    """Return whether `value` is empty or a placeholder such as "n/a"."""
    if type(value) is str:
        return len(value) < _MAX_NUMBER_LENGTH and value.strip().lower() in _MISSING
    return value is None or value in ([], {})


def is_number_or_date(text: str) -> bool:
    """Return whether `text` is a number or a date under any `decimal` and `date_order`."""
    if len(text) > _MAX_DATE_LENGTH or not _DIGIT.search(text):
        return to_large_integer(text) is not None
    text = text.strip()
    if to_exact_number(text) is not None or any(parse_number(text, mark) is not None for mark in ".,"):
        return True
    return any(to_iso_date(text, order) for order in ("dmy", "mdy"))


def to_date_range(value: Any) -> tuple[float, float] | None:
    """Return the year, month, day, minute or second that `value` spells: UTC epoch seconds, the end excluded.

    "2021" is a year, so try `as_number` first. 01/02/2024 could be either of two days, and gives None.
    """
    parts = _match_date(value)
    if parts is None or ("first" in parts and len(parts["year"]) == 2):  # 1.2.10 is more likely a version.
        return None
    intervals = {_compute_interval(parts, order) for order in (["dmy", "mdy"] if "first" in parts else ["dmy"])} - {
        None
    }
    if len(intervals) != 1 or (interval := intervals.pop()) is None:
        return None
    return interval[0].timestamp(), interval[0].timestamp() + interval[1].total_seconds()


def to_iso_date(value: str, order: str) -> str | None:
    """Return a date of a month or less in ISO notation, reading 01/02/2024 in `order`: "dmy" or "mdy"."""
    parts = _match_date(value)
    if (
        parts is None
        or ("month" not in parts and "first" not in parts)
        or not (interval := _compute_interval(parts, order))
    ):
        return None
    if parts.get("mark") == "." and len(parts["year"]) == 2 and len(parts["first"] + parts["next"]) < 4:
        return None
    iso_text = interval[0].isoformat()
    if "hour" in parts:
        return iso_text if "zone" in parts else iso_text.removesuffix("+00:00")
    return iso_text[:10] if "day" in parts or "first" in parts else iso_text[:7]


def _match_date(value: Any) -> dict[str, str] | None:
    if isinstance(value, str) and len(value) <= _MAX_DATE_LENGTH and _TWO_DIGITS.search(value):
        for pattern in _DATES:
            if match := pattern.fullmatch(value.strip()):
                return {name: part for name, part in match.groupdict().items() if part}
    return None


def _compute_interval(parts: dict[str, str], order: str) -> tuple[datetime, timedelta] | None:
    day, month = parts.get("day"), parts.get("month")
    if "first" in parts:
        day, month = parts["first"], parts["next"]
        if order == "mdy" and parts["mark"] != ".":  # Nobody writes the month first with dots.
            day, month = month, day
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900  # As POSIX reads it.
    try:
        number = _MONTHS.get(month.lower()) or int(month) if month else 1
        start = datetime(year, number, int(day or 1), tzinfo=UTC)
        if "hour" in parts:
            return _add_time_of_day(start, parts), timedelta(seconds=1 if "second" in parts else 60)
        if day:
            return start, timedelta(days=1)
        return start, (start + timedelta(days=31 if month else 366)).replace(day=1) - start
    except ValueError, OverflowError:
        return None


def _add_time_of_day(day: datetime, parts: dict[str, str]) -> datetime:
    hour = int(parts["hour"])
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    zone = datetime.fromisoformat(f"2000-01-01T00:00{parts['zone']}").tzinfo if "zone" in parts else UTC
    seconds = timedelta(seconds=float(parts.get("second", "0").replace(",", ".")))
    return day.replace(hour=hour, minute=int(parts["minute"]), tzinfo=zone) + seconds
