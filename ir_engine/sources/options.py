"""The options with which sources are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ir_engine.document.field_mapping import FieldOptions
from ir_engine.errors import UsageError

Globs = str | Sequence[str] | None

_CHOICES = {
    "split": ("page", "section", "paragraph", "line"),
    "date_order": ("dmy", "mdy"),
    "decimal": (".", ","),
}


@dataclass(frozen=True)
class ReadOptions:
    """The options of the file readers. An index stores them as JSON under these field names.

    Attributes:
        columns: The id, title and text fields that the user named.
        split: The unit into which a text file is split, or None for one document per file.
        from_whoosh: Whether a Whoosh index may be opened, which unpickles its files.
        date_order: "dmy" or "mdy", for a column in which every date is ambiguous.
        decimal: The decimal mark, for a column in which every number is ambiguous.
        typed: False leaves the cells of a table as strings.
        ids_by_position: True gives a mapping without an id its zero-based position, not a content hash.
        header: False reads every row of a table as data, in the fields column1, column2...
        max_document_bytes: The size limit, from the memory budget, of a file that is read whole.
        ocr: Whether Tesseract reads the pages of a PDF that have no text.
        encoding: The codec of the text files that are not recognizably Unicode. None or "auto" detects it.
        include: Globs of the only files that a directory walk reads. Empty for all files.
        exclude: Globs of the files and directories that a directory walk omits.
    """

    columns: FieldOptions = field(default_factory=FieldOptions)
    split: str | None = None
    from_whoosh: bool = False
    date_order: str | None = None
    decimal: str | None = None
    typed: bool = True
    ids_by_position: bool = False
    header: bool = True
    max_document_bytes: int | None = None
    ocr: bool = False
    encoding: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UsageError(f"{name} must be {' or '.join(map(repr, choices))}, not {getattr(self, name)!r}.")
        if self.encoding not in (None, "auto"):
            try:
                b"\xff".decode(self.encoding or "", "replace")
            except LookupError, TypeError, ValueError:
                raise UsageError(
                    f"encoding must be 'auto' or a text encoding such as 'utf-8' or 'cp1252', not {self.encoding!r}."
                ) from None


def normalize_globs(name: str, globs: Globs) -> tuple[str, ...] | None:
    """Return the non-empty patterns of the argument `name`, or None if it is None."""
    if globs is None:
        return None
    patterns = tuple(globs) if isinstance(globs, Iterable) and not isinstance(globs, str) else (globs,)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise UsageError(f"{name} must be a glob such as '*.md', or a list of globs, not {globs!r}.")
    return tuple(filter(None, patterns))
