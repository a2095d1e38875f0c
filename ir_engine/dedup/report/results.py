"""The immutable values that a duplicate report returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ir_engine.dedup.conflicts import Conflict
from ir_engine.dedup.members import Entry
from ir_engine.dedup.report.diff import DiffSpan


@dataclass(frozen=True, slots=True)
class Copy:
    """A document that matches the kept document of its group: a duplicate, or a variant if it has conflicts.

    Attributes:
        id: The document's id.
        similarity: Its similarity to the kept document.
        exact: Whether it is a duplicate with the same words in the same order, ignoring case, accents and punctuation.
        position: Its index among the documents read, from 0. Unlike an id in a file, it is unique.
        conflicts: Why it is a variant. Empty for a duplicate.
        duplicate_of: The id of the kept document or of an earlier variant. None for a variant.
        key: The field, such as "doi", whose equal value made it a duplicate, or None.
    """

    id: str
    similarity: float
    exact: bool
    position: int
    conflicts: tuple[Conflict, ...]
    duplicate_of: str | None
    key: str | None

    @property
    def role(self) -> str:
        """One of "variant", "same key", "exact copy" and "near copy"."""
        return "variant" if self.conflicts else "same key" if self.key else "exact copy" if self.exact else "near copy"


@dataclass(frozen=True, slots=True)
class Group:
    """A kept document and its copies.

    Attributes:
        kept: The id of the kept document.
        position: Its index among the documents read, from 0.
        copies: Its copies, in the order read.
    """

    kept: str
    position: int
    copies: tuple[Copy, ...]

    @property
    def positions(self) -> list[int]:
        """The position of the kept document, and then those of its copies."""
        return [self.position, *(copy.position for copy in self.copies)]

    @property
    def variants(self) -> list[Copy]:
        """The copies that have conflicts."""
        return [copy for copy in self.copies if copy.conflicts]


class VariantCause(NamedTuple):
    """A field, or a kind of change in the text, that made variants.

    Attributes:
        variant_count: The number of variants with such a conflict.
        example: The first such conflict.
    """

    variant_count: int
    example: Conflict


class Pair(NamedTuple):
    """Two documents whose texts reach the threshold.

    Attributes:
        first: The id of one document.
        second: The id of the other.
        similarity: Their exact similarity.
    """

    first: str
    second: str
    similarity: float


@dataclass(frozen=True)
class HistogramBin:
    """The copies, variants included, in one range of similarity. The bin from 1 to 1 counts the exact copies.

    Attributes:
        low: The lower bound, inclusive.
        high: The upper bound, exclusive unless it is 1.
        count: The number of copies.
    """

    low: float
    high: float
    count: int


@dataclass(frozen=True)
class CopyComparison:
    """A copy and the document that is kept for it, with their differences.

    Attributes:
        kept: The document of which the copy is a duplicate; for a variant, the kept document of its group.
        copy: The copy.
        similarity: As in `Copy`.
        exact: As in `Copy`.
        conflicts: As in `Copy`.
        key: As in `Copy`.
        left: The title and text of `kept`, with the differing words marked.
        right: The same for `copy`.
        fields: The other fields that differ, each with its value in `kept` and in `copy`.
    """

    kept: Entry
    copy: Entry
    similarity: float
    exact: bool
    conflicts: tuple[Conflict, ...]
    key: str | None
    left: tuple[DiffSpan, ...]
    right: tuple[DiffSpan, ...]
    fields: dict[str, tuple[Any, Any]]
