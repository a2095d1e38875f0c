"""A stored document."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote

from ir_engine.document.batches import Provenance, decode_record
from ir_engine.document.field_mapping import Record
from ir_engine.document.file_metadata import UrlResolver, derive_fields, derive_title
from ir_engine.document.ranges import select_text
from ir_engine.document.splitting import split_records
from ir_engine.document.structure import NO_STRUCTURE, Block, decode_blocks, find_anchor, find_block, list_headings
from ir_engine.util.validation import validate_integer

NO_SOURCES = UrlResolver()
_FRAGMENT_SAFE_CHARACTERS = "!$&'()*+,;=:@/?"


@dataclass(frozen=True)
class Document:
    """A stored document.

    Attributes:
        id: The id that is unique in its index.
        title: The title, which may be empty. A text file without one is titled by its name.
        text: The text. Pages are separated by form feeds.
        fields: The whole record, as it was read. A text file also has `file`, `extension` and `modified`.
        origin: The source and file that it came from.
        row: The row, line or page (see `origin.unit`) of that file on which it starts.
        extras: The fields other than the id, title and text.
    """

    id: str
    title: str
    text: str
    fields: Record
    origin: Provenance = field(repr=False, compare=False)
    row: int = field(repr=False, compare=False)
    extras: Record = field(repr=False, compare=False)
    _structure: bytes = field(default=NO_STRUCTURE, repr=False, compare=False)
    _url_resolver: UrlResolver = field(default=NO_SOURCES, repr=False, compare=False)
    _has_derived_title: bool = field(default=False, repr=False, compare=False)

    @classmethod
    def from_stored(
        cls,
        id: str,
        encoded_record: bytes,
        provenance: Provenance,
        row: int,
        structure: bytes = NO_STRUCTURE,
        url_resolver: UrlResolver = NO_SOURCES,
    ) -> Document:
        """Decode a stored record with the field mapping of its provenance."""
        record = decode_record(encoded_record)
        split = split_records([record], provenance.columns)
        extras = {name: values[0] for name, values in split.fields.items() if values[0] is not None}
        if file_fields := derive_fields(provenance):
            file_fields = {name: value for name, value in file_fields.items() if name not in record}
            record, extras = record | file_fields, extras | file_fields
        derived_title = "" if split.titles[0] else derive_title(provenance)
        title, text = split.titles[0] or derived_title, split.texts[0]
        return cls(id, title, text, record, provenance, row, extras, structure, url_resolver, bool(derived_title))

    @property
    def content_title(self) -> str:
        """The title, or "" if it is only the file's name or title. Duplicates, phrases and themes use this one."""
        return "" if self._has_derived_title else self.title

    @property
    def url(self) -> str | None:
        """The `url` field; or else the index's `base_url` plus the file's path; or else a file URI; or else None."""
        return self._url_resolver.resolve_url(self.fields, self.origin)

    @cached_property
    def blocks(self) -> list[Block]:
        """The headings, paragraphs, code and table rows of the text, in order. A table's record has none."""
        return decode_blocks(self._structure)

    def get_heading_path(self, offset: int = 0) -> list[str]:
        """Return the headings of the sections that have character `offset` of the text, outermost first."""
        return [block.heading for block in list_headings(self.blocks, offset)]

    def format_location(self, offset: int = 0) -> str:
        """Return where its file has character `offset` of the text, such as "page 3", or "" without a file."""
        if not self.origin.file:
            return ""
        if block := find_block(self.blocks, offset):
            if block.label:
                return block.label
            if block.page:
                return f"page {block.page + self.text.count('\f', block.start, offset)}"
            if block.line:
                return f"line {block.line + self.text.count('\n', block.start, offset)}"
        separator = {"page": "\f", "line": "\n"}.get(self.origin.unit)
        return f"{self.origin.unit} {self.row + (self.text.count(separator, 0, offset) if separator else 0)}"

    def _get_location_number(self, offset: int, unit: str) -> int | None:
        location_unit, _, number = self.format_location(offset).partition(" ")
        return int(number) if location_unit == unit and number.isdecimal() else None

    def get_url(self, offset: int) -> str | None:
        """Return `url` with the fragment of character `offset` of the text: `#page=N`, or the preceding anchor."""
        url = self.url
        if url and "#" not in url:
            if page := self._get_location_number(offset, "page"):
                url += f"#page={page}"
            elif anchor := find_anchor(self.blocks, offset):
                url += "#" + quote(anchor, _FRAGMENT_SAFE_CHARACTERS, errors="replace")
        return url

    def get_page(self, number: int) -> str:
        """Return the text of a page, numbered as in `Passage.page`. Raises UsageError if there is no such page."""
        number = validate_integer("page", number, 1)
        return select_text(self, "page", number, number)

    def get_lines(self, first: int, last: int) -> str:
        """Return the text on the file's lines `first` to `last` inclusive, numbered as in `Passage.line`.

        The range is clipped to the document's lines. Raises UsageError if it contains none of them. Of HTML, it
        returns whole paragraphs without markup, from the last one that starts at or before line `first`.
        """
        first = validate_integer("The first line", first, 1)
        return select_text(self, "line", first, validate_integer("The last line", last, first))

    def to_dict(self) -> dict[str, Any]:
        """Return the document as JSON values. Its `fields` are the extras."""
        return {"id": self.id, "title": self.title, "text": self.text, "fields": self.extras}
