"""Resolving the field names of queries, facets and sort orders."""

import re
from collections import defaultdict
from typing import NamedTuple

import msgspec

from ir_engine.analysis.normalization import normalize_text
from ir_engine.document.field_mapping import FieldMapping
from ir_engine.document.values import to_exact_number
from ir_engine.errors import NotFoundError
from ir_engine.store.doc_values import Value
from ir_engine.store.reader import IndexReader
from ir_engine.util.cache import cached_on_owner

_PUNCTUATION = re.compile(r"[\W_]+")


class Field(NamedTuple):
    """A field that a query can name.

    Attributes:
        name: The name in the index.
        kind: "text", "number" or "date"; or "id", "title" or "body" for the built-in fields.
    """

    name: str
    kind: str

    @property
    def query_name(self) -> str:
        """The name as it is written in a query."""
        return re.sub(r"[^\w.-]+", "_", self.name).lstrip(".-")

    @property
    def is_numeric(self) -> bool:
        """Whether the values are numbers or dates, and so support ranges."""
        return self.kind in ("number", "date")

    @property
    def is_tokenized(self) -> bool:
        """Whether the field is searched by words."""
        return self.kind in ("text", "title", "body")


ID, TITLE, BODY = Field("id", "id"), Field("title", "title"), Field("text", "body")
PATH = Field("path", "id")  # Matches a substring of the external id.
SCORED_FIELDS = None, TITLE, BODY  # A clause on another field only filters. None is a clause without a field.


def _normalize_name(name: str) -> str:
    return _PUNCTUATION.sub("_", normalize_text(name)).strip("_")


def list_field_mappings(reader: IndexReader) -> list[FieldMapping]:
    """Return the distinct field mappings of all segments."""
    stored = [mapping for segment in reader.segments for mapping in segment.container.meta["layouts"]]
    return list(dict.fromkeys(msgspec.convert(stored, list[FieldMapping])))


def _make_short_names(fields: dict[str, Field]) -> dict[str, Field]:
    """Map the singular and plural of each name's last word to its field, where that is unambiguous."""
    candidates = defaultdict(set)
    for name, field in fields.items():
        singular = _normalize_name(name).rpartition("_")[2].removesuffix("s")
        for short_name in (singular, f"{singular}s") if len(singular) > 2 and "." not in name else ():
            candidates[short_name].add(field)
    return {short_name: matches.pop() for short_name, matches in candidates.items() if len(matches) == 1}


@cached_on_owner
def _get_fields_by_name(reader: IndexReader) -> dict[str, Field]:
    """Map every accepted name to its field. In the final union, later names take precedence."""
    built_in: dict[str, Field] = {}
    for mapping in list_field_mappings(reader):
        built_in |= {mapping.id_field or "id": ID, mapping.title_field or "title": TITLE}
        built_in |= dict.fromkeys(mapping.text_fields, BODY)
    built_in |= {field.name: field for field in (ID, TITLE, BODY)}
    custom = {name: Field(name, kind) for name, kind in reader.fields.items()}
    return (
        _make_short_names(custom)
        | {PATH.name: PATH}
        | {_normalize_name(name): field for name, field in [*built_in.items(), *custom.items()]}
        | {field.query_name: field for field in custom.values()}
        | built_in
        | custom
    )


def find_field(reader: IndexReader, name: str) -> Field | None:
    """Return the field called `name`, or None. Case and punctuation are ignored: `unit_price` finds "Unit Price"."""
    fields = _get_fields_by_name(reader)
    field = fields.get(name) or fields.get(_normalize_name(name))
    return _correct_kind(reader, field) if field and field.kind == "text" else field


@cached_on_owner
def _correct_kind(reader: IndexReader, field: Field) -> Field:
    """Return a text field as a number field if it has integers beyond 2**53, which format 1 recorded as text."""
    has_large_integers = False
    for segment in reader.segments:
        if column := segment.get_doc_values(field.name):
            if to_exact_number(column.values[0]) is None or not column.is_number.all():
                return field
            has_large_integers |= bool(column.large_integers)
    return Field(field.name, "number") if has_large_integers else field


def get_sortable_field(reader: IndexReader, name: str) -> Field:
    """Return the field called `name` for facets, sorting or `where`, or raise NotFoundError."""
    field = find_field(reader, name) if isinstance(name, str) else None
    if field is None or field is BODY:
        names = ", ".join(dict.fromkeys(["id", "title", *reader.fields]))
        raise NotFoundError(f"The index has no field {name!r} to filter, count or sort by. Choose one of: {names}.")
    return ID if field is PATH else field


def normalize_number(value: Value) -> Value:
    """Convert an integral float to an int, so that 7.0 is displayed as 7. Return any other value unchanged."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
