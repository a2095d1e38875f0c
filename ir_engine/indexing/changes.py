"""The result of a write."""

from dataclasses import dataclass, field

from ir_engine.document.batches import Omitted, Skipped
from ir_engine.document.field_mapping import FieldMapping


@dataclass(frozen=True)
class TypeMismatch:
    """The values of one field that do not match its type. They are stored, but filters and sorting ignore them.

    Attributes:
        field: The name of the field.
        type: The type of the field: "number" or "date".
        count: The number of mismatched values.
        id: The id of the first document that has one.
        value: The value in that document.
    """

    field: str
    type: str
    count: int
    id: str
    value: str

    def __str__(self) -> str:
        others = f" and {self.count - 1:,} more" if self.count > 1 else ""
        return (
            f"The field {self.field!r} holds {self.type}s, but not in document {self.id!r} ({self.value!r}){others}. "
            "Such values are stored; filters and sorting ignore them."
        )


@dataclass(frozen=True)
class Changes:
    """The result of a build, update, add, delete or refit.

    Attributes:
        documents: The number of documents in the index after the write.
        added: The number of documents with a new id.
        replaced: The number of documents that replaced one with the same id.
        deleted: The number of documents that were removed and not replaced.
        unchanged_files: The number of files that an update did not parse, because they had not changed.
        refitted: Whether the phrases and themes were fitted again.
        skipped: The files and records that were not indexed, each with its cause.
        misfits: For each field, the new values that do not match its type.
        layouts: The fields that were used as id, title and text, for each schema that was read.
        unknown_ids: The ids that were passed to `delete` but are not in the index.
        omitted: The files and directories of the sources that are not indexed, without that being an error.
        encodings: The guessed encoding of each file that was read and is not valid Unicode.
    """

    documents: int
    added: int = 0
    replaced: int = 0
    deleted: int = 0
    unchanged_files: int = 0
    refitted: bool = False
    skipped: tuple[Skipped, ...] = ()
    misfits: tuple[TypeMismatch, ...] = ()
    layouts: tuple[FieldMapping, ...] = ()
    unknown_ids: tuple[str, ...] = ()
    omitted: tuple[Omitted, ...] = ()
    encodings: dict[str, str] = field(default_factory=dict, hash=False)
