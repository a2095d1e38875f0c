"""What the web page and the HTML report show of a report: filtered groups, and the command that applies choices."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ir_engine.dedup.members import Entry, Members
from ir_engine.dedup.report.command import CleanCommand, choose_output_path, format_command, format_options
from ir_engine.dedup.report.inputs import Inputs
from ir_engine.dedup.report.results import Copy, CopyComparison, Group
from ir_engine.util.csv_writer import format_csv_rows


class ReviewedDocument(NamedTuple):
    """One side of a comparison, as a decisions file describes it.

    Attributes:
        cells: Its id, file, row and excerpt as a CSV row. Empty for a document of `against`, which has no action.
        action: Its default action: "keep" or "remove".
    """

    cells: str
    action: str


class ReviewedGroup(NamedTuple):
    """A group with some of its comparisons.

    Attributes:
        number: Its index in `DuplicateReport.groups`, from 1.
        key: A hash of its kept document, which an update of other groups does not change.
        group: The group.
        kept_count: How many of its documents are kept by default.
        pairs: Each comparison, with the original and the copy.
    """

    number: int
    key: str
    group: Group
    kept_count: int
    pairs: list[tuple[CopyComparison, ReviewedDocument, ReviewedDocument]]


@dataclass(frozen=True, eq=False, repr=False)
class Review:
    """The data from which the duplicates page and the HTML report are rendered."""

    _groups: list[Group]
    _compare_copy: Callable[[Group, Copy], CopyComparison]
    _members: Members
    _inputs: Inputs
    _source_count: int  # The documents of `against` have the positions from this one on.
    _includes_paths: bool
    _ordered_copies: dict[int, list[Copy]] = field(default_factory=dict)

    @property
    def _has_unique_ids(self) -> bool:
        """If so, a choice omits the file and row, and survives an update of the index that moves its record."""
        return self._inputs.index is not None and not self._inputs.against

    @cached_property
    def filters(self) -> dict[str, list[int]]:
        """The group numbers, in order, for "all", "variants", "weakest" and "largest"."""
        groups = dict(enumerate(self._groups, 1))
        variants = [number for number, group in groups.items() if group.variants]
        similarities = {
            number: min(values)
            for number, group in groups.items()
            if (values := [copy.similarity for copy in group.copies if not copy.conflicts and not copy.exact])
        }
        return {
            "all": list(dict.fromkeys([*variants, *groups])),
            "variants": variants,
            "weakest": sorted(similarities, key=similarities.__getitem__),
            "largest": list(groups),
        }

    @cached_property
    def version(self) -> str:
        """A hash of the groups' records and default actions."""
        groups = self._groups
        records = [(group.kept, [(copy.id, copy.duplicate_of) for copy in group.copies]) for group in groups]
        positions = [] if self._has_unique_ids else [position for group in groups for position in group.positions]
        locations = [(provenance.file, row) for provenance, row in self._members.get_locations(positions)]
        return _hash_value([records, locations])

    @property
    def storage_key(self) -> str:
        """A hash of the inputs and options, under which a browser stores the choices."""
        inputs = self._inputs
        locations = [inputs.index.directory] if inputs.index else [source.path for source in inputs.sources]
        locations += [source.path for source in inputs.against]
        return _hash_value([list(map(str, locations)), inputs.arguments, all(locations) or self.version])

    def build_command(self) -> CleanCommand | None:
        """Return the command that applies a decisions file, or None if an input is not a file or directory."""
        inputs = self._inputs
        candidates = inputs.index.source_paths if inputs.index else [source.path for source in inputs.sources]
        candidates = [*candidates, *(source.path for source in inputs.against)]
        paths = [path for path in candidates if path and (inputs.index or path.is_file() or path.is_dir())]
        if not paths or len(paths) < len(candidates):
            return None
        source_paths, against_paths = (
            paths[: len(paths) - len(inputs.against)],
            paths[len(paths) - len(inputs.against) :],
        )
        output_path = choose_output_path(source_paths)
        locations = ["-i", str(inputs.index.directory)] if inputs.index else list(map(str, source_paths))
        against = list(map(str, against_paths))
        if not self._includes_paths:
            locations = ["-i", "INDEX"] if inputs.index else ["SOURCE"] * len(locations)
            against, output_path = ["AGAINST"] * len(against), "OUT"
        arguments = [*locations, *format_options({"against": against}), *inputs.arguments]
        return CleanCommand(format_command(arguments), output_path)

    def compare_copies(self, number: int, limit: int, offset: int = 0) -> ReviewedGroup:
        """Compare `limit` copies of the group `number`, from `offset` on. A variant and the weakest duplicate lead."""
        group = self._groups[number - 1]
        if number not in self._ordered_copies:
            variants = group.variants
            duplicates = [copy for copy in group.copies if not copy.conflicts]
            duplicates.sort(key=lambda copy: (copy.exact, copy.similarity))
            self._ordered_copies[number] = variants[:1] + duplicates[:1] + variants[1:] + duplicates[1:]
        pairs = []
        for copy in self._ordered_copies[number][offset : offset + limit]:
            comparison = self._compare_copy(group, copy)
            original = ReviewedDocument(
                "" if group.position >= self._source_count else self._format_cells(comparison.kept), "keep"
            )
            action = "keep" if copy.conflicts else "remove"
            pairs.append((comparison, original, ReviewedDocument(self._format_cells(comparison.copy), action)))
        key = _hash_value(self._format_cells(*self._members.read_entries([group.position])))
        return ReviewedGroup(number, key, group, 1 + len(group.variants), pairs)

    def _format_cells(self, entry: Entry) -> str:
        location = ("", "") if self._has_unique_ids else (entry.file, entry.row)
        return format_csv_rows([(entry.id, *location, entry.excerpt)]).removesuffix("\r\n")


def _hash_value(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
