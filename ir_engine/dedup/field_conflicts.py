"""Which fields count when two records are compared, and when two values of a field agree."""

import re
from bisect import bisect_left
from functools import lru_cache
from typing import Any

from ir_engine.dedup.text_conflicts import NEGATIONS, is_subsequence, tokenize_with_signs
from ir_engine.document.values import to_date_range, to_number

# Lists of digests that readers add. They must be equal, and an absent one differs from any other.
DIGEST_FIELDS = ("attachments", "formdigest")

_METADATA_PREFIX = re.compile(r"^(meta|metadata|ids|externalids|identifiers)\.")
_URL_NAMES = r"(page|source|target|warctarget|canonical)?(url|uri|link)"
_URL_FIELD = re.compile(_URL_NAMES)
_PROVENANCE_FIELD = re.compile(
    rf"{_URL_NAMES}|(doc|document|record|warcrecord)?id|uuid|guid|citationkey|source|(source|nameof)?database(name|provider)?"
    r"|(source)?file(name|path)?|path|dump|crawl(id)?|shard|warc(date|file|filename)"
    r"|(date|time)?(last)?(crawl|fetch|scrape|download|retrieve|retrieval|access|harvest)(e?d)?"
    r"(at|on|date|time|timestamp|datetime|ts)?"
)
_TIME_FIELDS = ("timestamp", "time", "date", "datetime")
_DATA_SPLITS = ("train", "test", "validation", "valid", "val", "dev")
# Databases abbreviate and order these in their own ways, so half of the words suffice.
_CITATION_FIELD = re.compile(
    r"author|editor|journal|venue|booktitle|sourcetitle|publicationtitle|secondarytitle|conference|publisher"
    r"|affiliation|keywords|^pages$|^volume$|^issue$"
)
_MISSING_NUMBERS = frozenset({"-", "--", "—", "–", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_ADDRESS = re.compile(r"[^\s<>,;\"]*[@/\\][^\s<>,;\"]+")
_PAGE_RANGE = re.compile(r"(\d+)\s*[-–]+\s*[a-z]?(\d+)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def normalize_field_name(name: str) -> str:
    """Return `name` without letter case, separators or a prefix such as `metadata.`."""
    return re.sub(r"[^\w.]|_", "", _METADATA_PREFIX.sub("", name.strip().casefold()))


@lru_cache(maxsize=4096)
def is_provenance_field(name: str) -> bool:
    """Return whether the normalized `name` says where a record came from, rather than what it states."""
    return bool(_PROVENANCE_FIELD.fullmatch(name))


@lru_cache(maxsize=4096)
def is_ignored_field(name: str, ignore_fields: tuple[str, ...]) -> bool:
    """Return whether `ignore_fields` names this field, or an object around it."""
    return any(
        f"{normalize_field_name(name)}.".startswith(f"{normalize_field_name(ignored)}.")
        or name.casefold().startswith(f"{ignored.casefold()}.")
        for ignored in ignore_fields
    )


def select_counted_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields`, whose names are normalized, without those that describe the record's provenance."""
    counted = {name: value for name, value in fields.items() if not is_provenance_field(name)}
    if counted.get("split") in _DATA_SPLITS:
        del counted["split"]
    # Beside a URL, a time of day is when the page was crawled. A plain date is part of the record.
    times = [name for name in _TIME_FIELDS if name in counted]
    if times and any(map(_URL_FIELD.fullmatch, fields)):
        for name in times:
            if name == "timestamp" or ":" in str(counted[name]):
                del counted[name]
    return counted


def is_empty(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def values_agree(name: str, first: Any, second: Any) -> bool:
    """Return whether two values of the field with the normalized `name` state the same. Neither is empty."""
    if first == second:
        return True
    if name in DIGEST_FIELDS:
        return isinstance(first, list) and isinstance(second, list) and sorted(first) == sorted(second)
    first_text, second_text = _format_value(first), _format_value(second)
    for parse in (to_number, to_date_range):
        parsed = parse(first_text), parse(second_text)
        if None not in parsed:
            return parsed[0] == parsed[1]
        if parsed != (None, None) and not _MISSING_NUMBERS.isdisjoint((first_text.lower(), second_text.lower())):
            return True
    if _CITATION_FIELD.search(name):
        return _citation_values_agree(first_text, second_text)
    return _ADDRESS.findall(first_text.lower()) == _ADDRESS.findall(second_text.lower()) and _text_values_agree(
        first_text, second_text
    )


def _format_value(value: Any) -> str:
    """A list of strings, such as tags, has no order. A list of numbers has."""
    if not isinstance(value, list):
        return str(value).strip()
    return "; ".join(sorted(value) if all(type(item) is str for item in value) else map(str, value))


def _text_values_agree(first: str, second: str) -> bool:
    """Return whether one value abbreviates the other word by word, with equal numbers, signs and negations."""
    first_tokens, second_tokens = tokenize_with_signs(first), tokenize_with_signs(second)
    if first_tokens == second_tokens:
        return bool(first_tokens)
    if _list_exact_tokens(first_tokens) != _list_exact_tokens(second_tokens):
        return False
    shorter, longer = sorted(
        ([token for token in tokens if token.isalpha()] for tokens in (first_tokens, second_tokens)), key=len
    )
    if len(shorter) < 2:  # Niger is not Nigeria, and "paid" is not "partly paid".
        return shorter == longer
    # In order, or `from A to B` would agree with `from B to A`.
    remaining = iter(longer)
    return all(any(word.startswith(full) or full.startswith(word) for full in remaining) for word in shorter)


def _list_exact_tokens(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token in NEGATIONS or not token.isalpha()]


def _citation_values_agree(first: str, second: str) -> bool:
    """Return whether no number is replaced, and words are prefixes of each other for half of the shorter value."""
    texts = [_PAGE_RANGE.sub(_expand_page_range, text) for text in (first, second)]
    if not is_subsequence(*sorted((re.findall(r"\d+", text) for text in texts), key=len)):
        return False
    words = [[token for token in tokenize_with_signs(text) if token.isalpha()] for text in texts]
    return any(_count_abbreviations(*pair) >= min(map(len, words)) / 2 for pair in (words, words[::-1]))


def _expand_page_range(match: re.Match[str]) -> str:
    """Expand 221-8 to 221-228."""
    first, last = match.groups()
    return f"{first}-{first[: max(0, len(first) - len(last))]}{last}"


def _count_abbreviations(words: list[str], other: list[str]) -> int:
    """Return how many of `words` begin a word of `other`."""
    ordered = [*sorted(other), ""]
    return sum(ordered[bisect_left(ordered, word, hi=len(other))].startswith(word) for word in words)
