"""Batches of records, as readers produce them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Literal, Protocol

import msgspec

from ir_engine.document.field_mapping import FieldOptions, Record


@dataclass(frozen=True)
class Skipped:
    """Input that was skipped, and why.

    Attributes:
        file: The file, as `SOURCE_NAME/relative/path`.
        row: The row, counted from 1, or None for the whole file.
        cause: The reason, and what to change.
    """

    file: str
    row: int | None
    cause: str

    def __str__(self) -> str:
        return f"{self.file}{'' if self.row is None else f', row {self.row}'}: {self.cause}"


OmissionCause = Literal["ignored", "hidden", "link", "unsupported", "empty", "excluded"]


@dataclass(frozen=True)
class Omitted:
    """A file or directory that is not indexed, without that being an error.

    Attributes:
        file: Its path, as `SOURCE_NAME/relative/path`. That of a directory ends in a slash.
        cause: "ignored" (by Git's rules), "hidden", "link", "unsupported", "empty" or "excluded" (by a glob).
    """

    file: str
    cause: OmissionCause


@dataclass(frozen=True)
class Provenance:
    """Where consecutive documents came from.

    Attributes:
        source: The source's name. Empty for mappings.
        file: `SOURCE_NAME/relative/path`, or the name alone if the source is one file. Empty for mappings.
        columns: The fields that are the id, title and text.
        unit: What a document's `row` counts: "row" in a table, "line" or "page" in a text.
        mtime_ns: The file's modification time when it was read, or None if it is unknown or the file is a pipe.
        title: Under `--split`, the title of the text that the documents are parts of. Otherwise empty.
    """

    source: str
    file: str
    columns: FieldOptions
    unit: str
    mtime_ns: int | None = None
    title: str = ""


@dataclass
class RecordBatch:
    """Consecutive documents of one provenance, as parallel lists."""

    provenance: Provenance
    external_ids: list[str]
    rows: list[int]  # The row, line or page on which each starts, from 1.
    records: list[Record]
    encoded_records: list[bytes]  # Each record as UTF-8 JSON; for JSONL, the line as it was read.
    structures: list[bytes] = field(default_factory=list)  # Each one's blocks as JSON, or empty if none has blocks.

    def select(self, select_items: Callable[[list[Any]], list[Any]]) -> RecordBatch:
        """Return the batch that results from applying `select_items` to each list."""
        lists: list[list[Any]] = [self.external_ids, self.rows, self.records, self.encoded_records, self.structures]
        return RecordBatch(self.provenance, *map(select_items, lists))


@dataclass
class ReadResult:
    batches: list[RecordBatch] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # `Provenance.file` of files that failed as a whole.
    unsupported: list[str] = field(default_factory=list)  # The same, of binary files, images and archive entries.
    encodings: dict[str, str] = field(default_factory=dict)  # By file, the guessed encoding of non-Unicode text.

    @classmethod
    def from_failure(cls, file: str, cause: str) -> ReadResult:
        return cls(skipped=[Skipped(file, None, cause)], unreadable=[file])

    def extend(self, other: ReadResult) -> None:
        self.batches += other.batches
        self.skipped += other.skipped
        self.unreadable += other.unreadable
        self.unsupported += other.unsupported
        self.encodings |= other.encodings


class ReadTask(Protocol):
    """A picklable part of the input, which any worker can read."""

    @property
    def size(self) -> int:
        """About how many bytes of input this covers."""

    def read(self) -> ReadResult: ...


decode_record: Callable[[bytes], Record] = msgspec.json.Decoder(dict).decode


def to_external_id(value: Any) -> str:
    """Return `value` as an external id. 7, 7.0 and "7" are the same id."""
    if isinstance(value, dict) and len(value) == 1:  # As MongoDB exports it: {"$oid": "..."}
        (value,) = value.values()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).replace("\0", "\ufffd")


def skip_records(
    batch: RecordBatch, predicate: Callable[[bytes], bool], cause: str, skipped: list[Skipped]
) -> RecordBatch:
    """Return `batch` without the records whose JSON satisfies `predicate`, and append those to `skipped`."""
    is_kept = [not predicate(encoded) for encoded in batch.encoded_records]
    file_key = batch.provenance.file or "records"
    skipped += [Skipped(file_key, row, cause) for row, flag in zip(batch.rows, is_kept, strict=True) if not flag]
    return batch.select(lambda items: list(compress(items, is_kept)))
