"""Sampling and batching records by size, and classifying the columns of a file from its first records."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from ir_engine.document.field_mapping import ColumnProfile, Record
from ir_engine.document.nesting import list_leaves
from ir_engine.document.values import is_missing, is_number_or_date

SAMPLE_RECORDS = 1000
SAMPLE_BYTES = 16 << 20
_MAX_SCHEMAS = 32
_MAX_PROFILED_COLUMNS = 2000  # More occur only where keys are data.
_MAX_VALUE_LENGTH = 1000
_MIN_PROSE_WORDS = 21
_LIST_SEPARATOR = re.compile(r"[,;]| and ", re.IGNORECASE)


def normalize_name(name: str) -> str:
    return name.strip().casefold()


def group_by_size[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], min_bytes: int, min_count: int = 1
) -> Iterator[list[Item]]:
    """Yield consecutive groups, each as soon as it has `min_bytes`, and either `min_count` items or SAMPLE_BYTES."""
    group, size = [], 0
    for item in items:
        group.append(item)
        size += get_size(item)
        if size >= min_bytes and (len(group) >= min_count or size >= SAMPLE_BYTES):
            yield group
            group, size = [], 0
    if group:
        yield group


def take_sample[Item](items: Iterable[Item], get_size: Callable[[Item], int]) -> list[Item]:
    """Return the first items, up to SAMPLE_RECORDS or SAMPLE_BYTES. No further item is consumed."""
    return next(group_by_size(items, get_size, 0, SAMPLE_RECORDS), [])


def profile_columns(sample: list[Record], known_names: Collection[str] = ()) -> ColumnProfile:
    """Classify the columns of `sample`, except `known_names`, whose name determines their role."""
    values_by_key = defaultdict(list)
    for record in sample:
        for key, value in record.items():
            values_by_key[key].append(value)
    values_by_name: dict[str, list[Any]] = defaultdict(list)
    for key, values in values_by_key.items():
        values_by_name[normalize_name(key)] += values
    if len(values_by_name) > _MAX_PROFILED_COLUMNS:
        values_by_name = dict(sorted(values_by_name.items(), key=lambda item: -len(item[1]))[:_MAX_PROFILED_COLUMNS])
    word_columns, prose_columns, fallback_columns = [], [], []
    for name, values in values_by_name.items():
        if name in known_names:
            continue
        values = [value for value in values if not is_missing(value)]
        text_count = sum(map(is_textual, values))
        if text_count and 2 * text_count >= len(values):
            word_columns.append(name)
        elif text_count or not values:
            fallback_columns.append(name)
        strings = [value[:_MAX_VALUE_LENGTH] for value in values if type(value) is str]
        if 2 * sum(map(len, filter(_is_prose, strings))) > sum(map(len, strings)):
            prose_columns.append(name)
    schemas = Counter(map(tuple, sample)).most_common(_MAX_SCHEMAS)
    return ColumnProfile(
        frozenset(values_by_name),
        tuple(frozenset(map(normalize_name, keys)) for keys, _ in schemas),
        tuple(word_columns),
        tuple(prose_columns),
        tuple(fallback_columns),
    )


def is_textual(value: Any) -> bool:
    """Return whether `value` contains text, rather than a number or a date in any notation."""
    if isinstance(value, str):
        return not is_number_or_date(value)
    return isinstance(value, list | dict) and any(isinstance(leaf, str) for leaf in list_leaves(value))


def _is_prose(text: str) -> bool:
    """Return whether `text` is sentences, rather than a list of names or keywords.

    Sentences have over 4 words for each list separator, and under 2 capitalized words in 3.
    """
    words = text.split()
    if len(words) < _MIN_PROSE_WORDS or len(words) <= 4 * len(_LIST_SEPARATOR.findall(text)):
        return False
    return text.isupper() or 3 * sum(word[0].isupper() for word in words) < 2 * len(words)
