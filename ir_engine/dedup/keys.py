"""Key fields such as a DOI, whose equal values make two records duplicates whatever their texts."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import numpy as np
from xxhash import xxh3_64_intdigest

from ir_engine.dedup.field_conflicts import is_ignored_field, normalize_field_name
from ir_engine.dedup.settings import Settings
from ir_engine.document.batches import to_external_id
from ir_engine.document.field_mapping import FieldMapping, Record
from ir_engine.document.splitting import SplitRecords
from ir_engine.errors import UsageError
from ir_engine.util.arrays import I64, U64

NO_MATCH = -1
_ALIASES = {"pubmedid": "pmid", "pubmed": "pmid"}
_DOI = re.compile(r"(?:doi:?\s*)?(?:(?:https?://)?(?:www\.|dx\.)?doi\.org/)?(10\.\d+(?:\.\d+)*/\S+?)\.?(?: \[doi])?")
_PMID = re.compile(r"(?:pmid:?\s*|https?://pubmed\.ncbi\.nlm\.nih\.gov/)?0*([1-9]\d*)(?:\.0|/)?")
_MISSING_KEYS = frozenset({"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "[]"})


def get_key_name(field_name: str) -> str:
    """Return the canonical name of a field as a key: "pmid" for "PubMed ID"."""
    name = normalize_field_name(field_name)
    return _ALIASES.get(name, name)


def list_field_names(mappings: Iterable[FieldMapping]) -> list[str]:
    names = (
        name
        for mapping in mappings
        for name in (mapping.id_field, mapping.title_field, *mapping.text_fields, *mapping.other_fields)
    )
    return [name for name in dict.fromkeys(names) if name]


def validate_field_options(settings: Settings, field_names: list[str]) -> None:
    """Raise UsageError for a key or an ignored field that no record has. A misspelling would otherwise do nothing."""
    key_names = set(map(get_key_name, field_names))
    unknown = [f"--key {key!r}" for key in settings.keys or () if get_key_name(key) not in key_names] + [
        f"--ignore-field {ignored!r}"
        for ignored in settings.ignore_fields
        if not any(is_ignored_field(name, (ignored,)) for name in field_names)
    ]
    if unknown and field_names:
        raise UsageError(f"{unknown[0]}: no record has that field. The fields are: {', '.join(field_names):.500}.")


def normalize_key(key_name: str, value: Any, is_explicit: bool) -> str:
    """Return the canonical spelling of a key's value, or "" if it has none. A default key must be well-formed."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    text = " ".join(to_external_id(value).split())
    if doi := _DOI.fullmatch(unquote(text).lower()):
        return doi[1]
    if key_name == "pmid" and (pmid := _PMID.fullmatch(text.lower())):
        return pmid[1]
    if not is_explicit or text.lower() in _MISSING_KEYS:
        return ""
    # A code in mixed case, such as a base 62 id, is case-sensitive.
    is_case_sensitive = text.isalnum() and not text.isalpha() and not text.isupper()
    return text if is_case_sensitive else text.casefold().removesuffix(".0")


def extract_keys(records: list[Record], split: SplitRecords, settings: Settings) -> dict[str, list[str]]:
    """Return each record's normalized value for each key that a field of `records` holds."""
    key_names = list(map(get_key_name, settings.key_fields))
    keys: dict[str, list[str]] = {}
    for field_name in dict.fromkeys([*list_field_names(split.mappings), *split.fields]):
        key_name = get_key_name(field_name)
        if key_name in key_names and not is_ignored_field(field_name, settings.ignore_fields):
            values = split.fields.get(field_name) or [record.get(field_name) for record in records]
            earlier = keys.get(key_name) or [""] * len(records)
            keys[key_name] = [
                known or normalize_key(key_name, value, settings.keys is not None)
                for known, value in zip(earlier, values, strict=True)
            ]
    return keys


def hash_keys(keys: dict[str, list[str]], record_count: int, settings: Settings) -> U64:
    """Return a row for each record and a column for each key: the value's hash, or 0 if there is no value."""
    hashes = np.zeros((record_count, len(settings.key_fields)), np.uint64)
    for column, key_name in enumerate(map(get_key_name, settings.key_fields)):
        if key_name in keys:
            hashes[:, column] = [xxh3_64_intdigest(value.encode()) | 1 if value else 0 for value in keys[key_name]]
    return hashes


def match_keys(hashes: U64, order: I64, against_start: int | None = None) -> I64:
    """Return for each record an earlier one in `order` that has an equal key and no different one, or NO_MATCH.

    With `against_start`, only records before that position match, and only those from it on are matched.
    """
    parents = np.full(len(hashes), NO_MATCH)
    is_repeated = np.zeros(len(hashes), np.bool_)
    for column in hashes.T:
        present = np.flatnonzero(column)
        _, value_ids, counts = np.unique(column[present], return_inverse=True, return_counts=True)
        is_repeated[present[counts[value_ids] > 1]] = True
    table = _KeyTable()
    candidates = order[is_repeated[order]]
    for position, row in zip(candidates.tolist(), hashes[candidates].tolist(), strict=True):
        if against_start is None or position < against_start:
            parents[position] = table.find_match(row)
        if against_start is None or position >= against_start:
            table.add_record(position if parents[position] == NO_MATCH else int(parents[position]), row)
    return parents


class _KeyTable:
    """An inverted index of the key hashes of each distinct record, which inherits those of its duplicates."""

    def __init__(self) -> None:
        self._rows: dict[int, list[int]] = {}
        self._by_value: dict[tuple[int, int], dict[int, None]] = defaultdict(dict)
        self._missing: dict[int, dict[int, None]] = defaultdict(dict)  # By column: the records without a value.

    def add_record(self, position: int, row: list[int]) -> None:
        known = self._rows.get(position, row)
        self._rows[position] = [old or new for old, new in zip(known, row, strict=True)]
        for column, value in enumerate(self._rows[position]):
            if value:
                self._by_value[column, value][position] = None
                self._missing[column].pop(position, None)
            else:
                self._missing[column][position] = None

    def find_match(self, row: list[int]) -> int:
        """Return a record that shares a key with `row` and differs in none, or NO_MATCH."""
        # For each key, a match has the value or none. Scan the shortest list: a key such as `year` is not selective.
        postings = [
            (self._by_value.get((column, value), {}), self._missing[column])
            for column, value in enumerate(row)
            if value
        ]
        scans = [[equal for equal, _ in postings], *map(list, postings)]
        for positions in min(scans, key=lambda scan: sum(map(len, scan))):
            for position in positions:
                is_equal = [old == new for old, new in zip(self._rows[position], row, strict=True) if old and new]
                if is_equal and all(is_equal):
                    return position
        return NO_MATCH
