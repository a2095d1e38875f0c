"""Which fields of a record are its id, title and text. The field names of these classes are stored in segments."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Record = dict[str, Any]


@dataclass(frozen=True)
class FieldMapping:
    """The role of each field. A field that was only guessed to be title or text is in `other_fields` too.

    Attributes:
        id_field: The field that holds the id, or None.
        title_field: The field that holds the title, or None.
        text_fields: The fields that are joined into the text.
        other_fields: The fields that can be filtered.
    """

    id_field: str | None
    title_field: str | None
    text_fields: tuple[str, ...]
    other_fields: tuple[str, ...]

    @property
    def field_names(self) -> frozenset[str]:
        """The name of every field."""
        names = (self.id_field, self.title_field, *self.text_fields, *self.other_fields)
        return frozenset(name for name in names if name is not None)


@dataclass(frozen=True)
class SchemaMappings:
    """The field mapping of each schema (set of field names) in a batch. It is stored with the documents."""

    layouts: tuple[FieldMapping, ...]
    string_fields: frozenset[str] = frozenset()  # Text fields of unknown type, of which only strings are text.

    @cached_property
    def _by_schema(self) -> dict[frozenset[str], FieldMapping]:
        return {mapping.field_names: mapping for mapping in self.layouts}

    def get_mapping(self, field_names: Iterable[str]) -> FieldMapping:
        """Return a schema's mapping. A schema that a caller has edited takes the roles of the most similar schema."""
        names = frozenset(field_names)
        if mapping := self._by_schema.get(names):
            return mapping
        mapping = max(self.layouts, key=lambda other: len(other.field_names & names))
        return FieldMapping(
            mapping.id_field if mapping.id_field in names else None,
            mapping.title_field if mapping.title_field in names else None,
            tuple(name for name in mapping.text_fields if name in names),
            (*(name for name in mapping.other_fields if name in names), *sorted(names - mapping.field_names)),
        )


@dataclass(frozen=True)
class ColumnProfile:
    """The content of a file's columns, from a sample of its records. Names are normalized."""

    names: frozenset[str] = frozenset()
    schemas: tuple[frozenset[str], ...] = ()  # The most frequent ones.
    word_columns: tuple[str, ...] = ()  # At least half of the values are words. In the file's order.
    prose_columns: tuple[str, ...] = ()
    fallback_columns: tuple[str, ...] = ()  # A minority of the values are words, or the sample has no value.


@dataclass(frozen=True)
class FieldOptions:
    """The user's choice of id, title and text columns. `None` selects detection."""

    id_field: str | None = None
    title_field: str | None = None
    text_fields: tuple[str, ...] | None = None
    profile: ColumnProfile | None = None  # Set while a file is read, so that all its batches resolve alike.
    mapping: SchemaMappings | None = None  # Set in the provenance of every batch, except in segments of format 1.

    @property
    def chosen_names(self) -> list[str]:
        """The field names that the user gave."""
        return [name for name in (self.id_field, self.title_field, *(self.text_fields or ())) if name]
