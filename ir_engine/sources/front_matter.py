"""YAML and TOML front matter."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ir_engine.document.field_mapping import Record
from ir_engine.sources.field_detection import ID_NAMES
from ir_engine.sources.profiling import normalize_name
from ir_engine.sources.records import MAX_NESTING, ExtractionError, to_plain_json

_MAX_LENGTH = 100_000  # In characters. It also limits YAML after its aliases are expanded.
_FRONT_MATTER = re.compile(
    r"---[ \t]*\n(?P<yaml>(?:.*\n)*?)(?:---|\.\.\.)[ \t]*$\n?|\+\+\+[ \t]*\n(?P<toml>(?:.*\n)*?)\+\+\+[ \t]*$\n?",
    re.MULTILINE,
)
_RESERVED_NAMES = (*ID_NAMES, "title", "text")
_PROSE_NAMES = ("subtitle", "description", "abstract", "summary", "text")
_TOP_LEVEL_KEY = re.compile(r"[\"']?(\w+)[\"']?[ \t]*[:=]")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})(\.\d{0,14}[1-9])?", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}


class FrontMatter(NamedTuple):
    """The front matter of a text.

    Attributes:
        end: The offset at which the body starts.
        fields: Its values other than the title, or None if it is invalid.
        title: Its title, or "".
        prose: As many lines as the front matter has, blank except for values such as the description.
    """

    end: int = 0
    fields: Record | None = None
    title: str = ""
    prose: str = ""


def parse_front_matter(text: str, is_title_prose: bool = False) -> FrontMatter:
    """Return the front matter that starts `text`. Its `end` is 0 if there is none."""
    if not (match := _FRONT_MATTER.match(text, 0, _MAX_LENGTH)):
        return FrontMatter()
    try:
        values = to_plain_json(tomllib.loads(match["toml"]) if match["yaml"] is None else _load_yaml(match["yaml"]))
    except ValueError, RecursionError, ExtractionError:
        return FrontMatter(match.end())
    if not isinstance(values, dict):  # Prose between two thematic breaks.
        return FrontMatter()
    title, fields, prose_by_key = "", {}, {}
    for key, value in values.items():
        name = normalize_name(key)
        if name == "title" and not title and isinstance(value, str | int | float):
            title = " ".join(str(value).split())
            if is_title_prose:
                prose_by_key[key] = title
        elif name and value is not None:
            fields[f"front_matter_{key.strip()}" if name in _RESERVED_NAMES else key] = value
            if name in _PROSE_NAMES and isinstance(value, str):
                prose_by_key[key] = " ".join(value.split())
    key_matches = map(_TOP_LEVEL_KEY.match, match[0].split("\n"))
    prose = "\n".join(prose_by_key.pop(key_match[1], "") if key_match else "" for key_match in key_matches)
    return FrontMatter(match.end(), fields, title, prose)


def _load_yaml(source: str) -> Any:
    """Return the value of `source`, or raise ValueError.

    It is built from parser events, because `safe_load` limits neither aliases nor nesting, and follows YAML 1.1,
    in which `no` is false, `1.10` is 1.1 and `12:30` is 750.
    """
    import yaml

    events = yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    anchored: dict[str | None, tuple[Any, int]] = {}  # Each anchor's value and expanded size.
    size = 0

    def build_values(depth: int) -> Iterator[Any]:
        """Yield the values up to the end of the current collection."""
        nonlocal size
        for event in events:
            value: Any
            initial_size = size
            if isinstance(event, yaml.CollectionEndEvent):
                return
            if isinstance(event, yaml.AliasEvent):
                value, alias_size = anchored[event.anchor]
                size += alias_size
            elif isinstance(event, yaml.ScalarEvent):
                value = _resolve_scalar(event.value) if event.implicit[0] else event.value
                size += len(event.value) + 1
            elif isinstance(event, yaml.CollectionStartEvent):
                if depth >= MAX_NESTING:
                    raise ValueError(f"nesting exceeds {MAX_NESTING} levels")
                value = list(build_values(depth + 1))
                size += 1
                if isinstance(event, yaml.MappingStartEvent):
                    value = dict(zip(map(str, value[::2]), value[1::2], strict=True))
                    if isinstance(value.get("<<"), dict):
                        value = value.pop("<<") | value
            else:
                continue
            if size > _MAX_LENGTH:
                raise ValueError(f"expanded size exceeds {_MAX_LENGTH} characters")
            anchored[event.anchor] = value, size - initial_size
            yield value

    try:
        values = list(build_values(0))
    except (yaml.YAMLError, KeyError) as error:
        raise ValueError(str(error)) from error
    return values[0] if values else None if source.strip() else {}


def _resolve_scalar(source: str) -> Any:
    """Return the value of an unquoted scalar. It is a number only if that loses no digit, unlike 007 or 1.10."""
    if number := _NUMBER.fullmatch(source):
        value = float(source) if number[1] else int(source)
        return value if str(value) == source else source
    return _CONSTANTS.get(source.lower(), source)
