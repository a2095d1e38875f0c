"""Selecting records of a JSON document by slicing its source text, so that no value is encoded again."""

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from ir_engine.sources.formats.json import LENIENT_DECODER, locate_records, parse_values

_SEPARATORS = re.compile(r"[\s,:\x1a]*")


class _Member(NamedTuple):
    key: int | str
    start: int  # In an object, the offset of the key.
    value_start: int
    end: int


def select_json_records(text: str, rows: Set[int], *, invert: bool) -> tuple[str, list[int]]:
    """Return `text` with only the records numbered `rows`, or with everything else if `invert`.

    Also returns the rows that are not members of the container: the wrapper's text, which always stays.
    """
    container = locate_records(parse_values(text))
    start, is_object = 0, False
    for step in container.path:
        if isinstance(step, int):  # The only element of its array.
            value_start = _skip_separators(text, start)
        else:  # The parser takes the last of duplicate keys.
            value_start = {member.key: member.value_start for member in _scan_members(text, start, True)}[step]
        start, is_object = value_start + 1, text[value_start] == "{"
    members = list(_scan_members(text, start, is_object))
    index_by_key = {member.key: index for index, member in enumerate(members)}
    selected = {index_by_key[key] for row, key in enumerate(container.keys, 1) if row in rows}
    indexes = [index for index in range(len(members)) if (index in selected) != invert]
    wrapper_rows = sorted(row for row in rows if row > len(container.keys))
    if len(indexes) == len(members):
        return text, wrapper_rows
    if not indexes and not container.path:
        return "", wrapper_rows
    # Each member but the last keeps the separator that followed it.
    fragments = [text[members[index].start : members[index + 1].start] for index in indexes[:-1]]
    fragments += [text[members[index].start : members[index].end] for index in indexes[-1:]]
    return "".join([text[: members[0].start], *fragments, text[members[-1].end :]]), wrapper_rows


def _scan_members(text: str, offset: int, is_object: bool) -> Iterator[_Member]:
    """Yield the members of the container whose content starts at `offset`. `text` is valid JSON."""
    index = 0
    while (start := _skip_separators(text, offset)) < len(text) and text[start] not in "]}":
        key, value_start = index, start
        if is_object:
            key, offset = LENIENT_DECODER.raw_decode(text, start)
            value_start = _skip_separators(text, offset)
        _, offset = LENIENT_DECODER.raw_decode(text, value_start)
        yield _Member(key, start, value_start, offset)
        index += 1


def _skip_separators(text: str, offset: int) -> int:
    match = _SEPARATORS.match(text, offset)
    return match.end() if match else offset
