"""Splitting records into title, text and fields by their stored field mapping."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from ir_engine.document.field_mapping import FieldMapping, FieldOptions, Record, SchemaMappings
from ir_engine.document.format1_mapping import resolve_format1_mapping
from ir_engine.document.nesting import flatten_if_chosen, flatten_record, list_leaves

# Where keys are data, such as counts by word, nearly every record brings new fields. Past this many in a
# batch, their values share one field, so that memory does not grow with the square of the records.
_MAX_FIELDS = 500
_OVERFLOW_FIELD = "_other"


@dataclass(frozen=True)
class SplitRecords:
    """Records as columns, with one entry for each record."""

    titles: list[str]
    texts: list[str]
    fields: dict[str, list[Any]]
    mappings: list[FieldMapping]


def split_records(records: list[Record], options: FieldOptions) -> SplitRecords:
    """Return the title, text and other fields of each record."""
    groups = [
        (rows, _split_by_mapping(group, mapping, options.mapping))
        for mapping, rows, group in group_by_mapping(records, options)
    ]
    if len(groups) == 1:
        return groups[0][1]
    titles, texts = [""] * len(records), [""] * len(records)
    fields: dict[str, list[Any]] = {}
    for rows, split in groups:
        scatter_values(split.titles, rows, titles)
        scatter_values(split.texts, rows, texts)
        for name, values in split.fields.items():
            for row, value in zip(rows, values, strict=True):
                _set_field_value(fields, len(records), name, row, value)
    return SplitRecords(titles, texts, fields, list(dict.fromkeys(split.mappings[0] for _, split in groups)))


def _set_field_value(fields: dict[str, list[Any]], record_count: int, name: str, row: int, value: Any) -> None:
    if name not in fields and len(fields) >= _MAX_FIELDS:
        name = _OVERFLOW_FIELD
    if name not in fields:
        fields[name] = [None] * record_count
    if name != _OVERFLOW_FIELD or fields[name][row] is None:
        fields[name][row] = list_leaves(value) if name == _OVERFLOW_FIELD else value
    else:
        fields[name][row] += list_leaves(value)


def scatter_values(values: list[Any], rows: Iterable[int], target: list[Any]) -> None:
    for row, value in zip(rows, values, strict=True):
        target[row] = value


def group_by_mapping(
    records: list[Record], options: FieldOptions
) -> Iterator[tuple[FieldMapping, Iterable[int], list[Record]]]:
    """Yield each mapping with the indexes of its records, and those records. `options` are their provenance's."""
    records, schemas = flatten_if_chosen(records, options), options.mapping
    # `schemas` covers the whole batch, so with one schema the records need no scan.
    if schemas and records and (len(schemas.layouts) == 1 or have_same_keys(records)):
        yield schemas.get_mapping(records[0]), range(len(records)), records
        return
    groups: dict[FieldMapping, list[int]] = defaultdict(list)
    for row, record in enumerate(records):
        groups[schemas.get_mapping(record) if schemas else resolve_format1_mapping(record, options)].append(row)
    for mapping, rows in groups.items():
        yield mapping, rows, [records[row] for row in rows]


def have_same_keys(records: list[Record]) -> bool:
    return bool(records) and len(set().union(*records)) == min(map(len, records))


def _split_by_mapping(records: list[Record], mapping: FieldMapping, schemas: SchemaMappings | None) -> SplitRecords:
    string_fields = schemas.string_fields if schemas else frozenset()
    blank = [""] * len(records)
    titles = read_text_field(records, mapping.title_field) if mapping.title_field else blank
    texts = [read_text_field(records, name, name in string_fields) for name in mapping.text_fields] or [list(blank)]
    if len(texts) > 1:
        texts = [["\n\n".join(filter(None, field_texts)) for field_texts in zip(*texts, strict=True)]]
    fields: dict[str, list[Any]] = {}
    for name in mapping.other_fields:
        values = list(map(itemgetter(name), records))
        if {dict, list}.isdisjoint(map(type, values)):
            fields[name] = values
            continue
        for row, value in enumerate(values):
            for dotted_name, leaf in flatten_record({name: value}):
                _set_field_value(fields, len(records), dotted_name, row, leaf)
    for name in mapping.text_fields if schemas else ():  # Format 1 kept no field for them.
        values = list(map(itemgetter(name), records))
        if list in map(type, values) and any(prompts := list(map(_get_system_prompt, values))):
            fields[f"{name}.system"] = prompts
    return SplitRecords(titles, texts[0], fields, [mapping])


def read_text_field(records: list[Record], name: str, strings_only: bool = False) -> list[str]:
    values = list(map(itemgetter(name), records))
    if set(map(type, values)) == {str}:
        return values
    if strings_only:
        return ["\n".join(leaf for leaf in list_leaves(value) if type(leaf) is str) for value in values]
    return [
        value if type(value) is str else "\n".join(map(str, list_leaves(_drop_system_turns(value)))) for value in values
    ]


def _drop_system_turns(value: Any) -> Any:
    """Return a chat without its system prompt, which many unrelated ones share."""
    if not isinstance(value, list):
        return value
    return [turn for turn in value if not _is_system_turn(turn)] or value


def _is_system_turn(turn: Any) -> bool:
    return type(turn) is dict and turn.get("role", turn.get("from")) == "system"


def _get_system_prompt(value: Any) -> str | None:
    turns = filter(_is_system_turn, value if type(value) is list else ())
    return "\n".join(str(leaf) for turn in turns for leaf in list_leaves(turn) if leaf != "system") or None
