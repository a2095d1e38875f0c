"""The result of a search for duplicates."""

import json
import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ir_engine.dedup.classification import Verdicts
from ir_engine.dedup.conflicts import Conflict
from ir_engine.dedup.field_conflicts import is_ignored_field, is_provenance_field, normalize_field_name
from ir_engine.dedup.keys import NO_MATCH
from ir_engine.dedup.members import Entry, Members
from ir_engine.dedup.report.actions import select_removed, validate_decisions_path
from ir_engine.dedup.report.clean import CleanSummary, write_clean
from ir_engine.dedup.report.diff import diff_texts
from ir_engine.dedup.report.inputs import REPORT_SUFFIXES, Inputs
from ir_engine.dedup.report.json_types import ReportTotals
from ir_engine.dedup.report.results import Copy, CopyComparison, Group, HistogramBin, Pair, VariantCause
from ir_engine.dedup.report.review import Review
from ir_engine.dedup.report.writers import render_csv, render_html
from ir_engine.dedup.verification import Verifier
from ir_engine.document.batches import Skipped
from ir_engine.errors import SourceError, UsageError
from ir_engine.util.arrays import I64, Bools, compute_offsets
from ir_engine.util.atomic_write import PathLike, write_output
from ir_engine.util.validation import validate_choice

_MAX_ADVISED_FIELDS = 12
_MAX_HISTOGRAM_BINS = 12
_ROUNDING_TOLERANCE = 1e-9  # Keeps a value that equals a bin's lower bound in that bin.
_MEASURES = {"minhash": "a Jaccard similarity", "simhash": "a cosine", "containment": "a containment"}


class Findings(NamedTuple):
    """The output of the pipeline, in terms of positions."""

    verdicts: Verdicts
    is_exact: Bools  # Parallel to the arrays of `verdicts`.
    exact_pairs: I64  # Rows of a representative and an exact copy. Only the representative is in a verifier.
    verifiers: list[Verifier]
    members: Members


@dataclass(frozen=True, eq=False)
class DuplicateReport:
    """The groups of copies in a source or an index.

    A copy is a duplicate, which counts as removed, or a variant, which counts as kept. `read` equals
    `kept + removed + len(rejected)`, and none of these counts the documents of `against`.

    Attributes:
        threshold: The minimum similarity of a copy.
        method: "minhash", "simhash" or "containment".
        compared: The fields that made up the title and the text.
        ignored: The other fields. They do not affect the similarity, but a difference in one makes a variant.
        ignore_fields: The fields in which, at the caller's request, a difference makes no variant.
        document_count: The number of documents in the source.
        wordless: How many of them have no word, and so match no text.
        rejected: The rows and files of the source that could not be read, or that the index skipped.
        against: The number of documents in `against`, or None if it was not given.
        against_rejected: The rows and files of `against` that could not be read.
    """

    threshold: float
    method: str
    compared: tuple[str, ...]
    ignored: tuple[str, ...]
    ignore_fields: tuple[str, ...]
    document_count: int
    wordless: int
    rejected: list[Skipped] = field(repr=False)
    against: int | None
    against_rejected: list[Skipped] = field(repr=False)
    _findings: Findings = field(repr=False)
    _inputs: Inputs = field(repr=False)
    _includes_paths: bool = field(default=True, repr=False)

    @property
    def read(self) -> int:
        """The number of documents and of rejected rows and files."""
        return self.document_count + len(self.rejected)

    @property
    def kept(self) -> int:
        """The number of documents that are not duplicates."""
        return self.document_count - self.removed

    @property
    def removed(self) -> int:
        """The number of duplicates."""
        return len(self._findings.verdicts.positions) - self.variant_count

    @property
    def exact(self) -> int:
        """The number of duplicates that are exact copies."""
        return int(self._findings.is_exact.sum())

    @property
    def variant_count(self) -> int:
        """The number of copies that have conflicts."""
        return len(self._findings.verdicts.conflicts)

    @property
    def key_counts(self) -> dict[str, int]:
        """The number of duplicates that each key field decided."""
        return dict(Counter(self._findings.verdicts.key_names.values()))

    @cached_property
    def variant_causes(self) -> list[VariantCause]:
        """The fields, and the kinds of change in the text, that made variants, the most frequent first."""
        counts: Counter[tuple[str, str]] = Counter()
        examples: dict[tuple[str, str], Conflict] = {}
        for conflicts in self._findings.verdicts.conflicts.values():
            causes = {(conflict.field, "" if conflict.field else conflict.kind): conflict for conflict in conflicts}
            counts.update(causes.keys())
            examples = causes | examples
        return [VariantCause(count, examples[cause]) for cause, count in counts.most_common()]

    @property
    def variant_advice(self) -> str:
        """A sentence or two with the command-line options that drop the variants."""
        fields = [cause.example.field for cause in self.variant_causes if cause.example.field][:_MAX_ADVISED_FIELDS]
        options = " ".join(f"--ignore-field {shlex.quote(name)}" for name in [*self.ignore_fields, *fields])
        advice = f"To drop those that differ only in these fields, pass {options}. " if fields else ""
        return f"{advice}To drop them all, pass --drop-variants."

    @property
    def rule(self) -> str:
        """A description of what counted as a copy, and of the fields that were compared."""
        target = "the document kept for it" if self.against is None else f"one in a corpus of {self.against:,}"
        keys = f", or the same {' or '.join(self.key_counts)}" if self.key_counts else ""
        checked = ", ".join(
            name
            for name in self.ignored
            if not is_ignored_field(name, self.ignore_fields) and not is_provenance_field(normalize_field_name(name))
        )
        return (
            f"A copy has {_MEASURES[self.method]} of {self.threshold:g} or more with {target}{keys}. "
            f"Compared: {', '.join(self.compared) or 'nothing':.300}."
        ) + (f" Checked for conflicts: {checked:.300}." if checked else "")

    @cached_property
    def groups(self) -> list[Group]:
        """The groups, the largest first."""
        verdicts, get_ids = self._findings.verdicts, self._findings.members.get_external_ids
        roots, group_indexes, sizes = np.unique(verdicts.roots, return_inverse=True, return_counts=True)
        copies = self._create_copies(np.lexsort((verdicts.positions, group_indexes, -sizes[group_indexes])))
        order = np.argsort(-sizes, kind="stable")
        group_copies = (copies[start:end] for start, end in pairwise(compute_offsets(sizes[order]).tolist()))
        return list(map(Group, get_ids(roots[order]), roots[order].tolist(), group_copies, strict=True))

    def _create_copies(self, rows: I64) -> tuple[Copy, ...]:
        """Return a `Copy` for each of these rows of the verdicts."""
        verdicts, get_ids = self._findings.verdicts, self._findings.members.get_external_ids
        positions = verdicts.positions[rows].tolist()
        conflicts = [verdicts.conflicts.get(position, ()) for position in positions]
        original_ids = get_ids(np.where(verdicts.duplicate_of == NO_MATCH, verdicts.roots, verdicts.duplicate_of)[rows])
        columns = (
            get_ids(verdicts.positions[rows]),
            verdicts.similarities[rows].tolist(),
            self._findings.is_exact[rows].tolist(),
            positions,
            conflicts,
            (None if is_variant else id for is_variant, id in zip(conflicts, original_ids, strict=True)),
            map(verdicts.key_names.get, positions),
        )
        return tuple(map(Copy, *columns, strict=True))

    @cached_property
    def review_groups(self) -> list[Group]:
        """The groups in the order of the CSV and JSON reports: those with variants first."""
        return sorted(self.groups, key=lambda group: not group.variants)

    @cached_property
    def review(self) -> Review:
        """The filtered groups and the command that the duplicates page and the HTML report show."""
        return Review(
            self.groups,
            self.compare_copy,
            self._findings.members,
            self._inputs,
            self.document_count,
            self._includes_paths,
        )

    @cached_property
    def redacted(self) -> DuplicateReport:
        """This report without absolute paths in its command and its rejected rows, for use on another machine."""
        index = self._inputs.index
        paths = [*self._inputs.source_paths, *([index.directory, *index.source_paths] if index else [])]
        prefixes = sorted(map(str, filter(None, paths)), key=len, reverse=True)

        def redact_cause(entry: Skipped) -> Skipped:
            cause = entry.cause
            for prefix in prefixes:
                cause = cause.replace(prefix, "…")
            return replace(entry, cause=cause)

        return replace(
            self,
            rejected=list(map(redact_cause, self.rejected)),
            against_rejected=list(map(redact_cause, self.against_rejected)),
            _includes_paths=False,
        )

    def pairs(self) -> Iterator[Pair]:
        """Yield every pair of texts that reaches the threshold, before grouping. They are computed lazily."""
        exact_pairs, get_ids = self._findings.exact_pairs, self._findings.members.get_external_ids
        exact_copy_ids: dict[int, list[str]] = defaultdict(list)
        for representative, id in zip(exact_pairs[:, 0].tolist(), get_ids(exact_pairs[:, 1]), strict=True):
            exact_copy_ids[representative].append(id)

        def expand_representatives(positions: I64) -> Iterator[list[str]]:
            identified = zip(positions.tolist(), get_ids(positions), strict=True)
            return ([id, *exact_copy_ids.get(position, ())] for position, id in identified)

        if self.against is None:
            for ids in expand_representatives(np.unique(exact_pairs[:, 0])):
                yield from (Pair(first, second, 1.0) for first, second in combinations(ids, 2))
        for verifier in self._findings.verifiers:
            for documents, parents, similarities in verifier.find_matches(all_pairs=True):
                earlier, later = map(expand_representatives, np.sort([documents, parents], axis=0))
                for first_ids, second_ids, similarity in zip(earlier, later, similarities.tolist(), strict=True):
                    yield from (Pair(first, second, similarity) for first, second in product(first_ids, second_ids))

    def compute_histogram(self) -> list[HistogramBin]:
        """Count the copies by similarity. Those that only a key matched may add a bin below the threshold."""
        scale = next(scale for scale in (100, 50, 20, 10) if scale * (1 - self.threshold) <= _MAX_HISTOGRAM_BINS)
        first = min(math.floor(self.threshold * scale + _ROUNDING_TOLERANCE), scale - 1)
        similarities = self._findings.verdicts.similarities[~self._findings.is_exact]
        bin_indexes = np.floor(similarities * scale + _ROUNDING_TOLERANCE).astype(np.int64)
        counts = np.bincount(np.minimum(bin_indexes, scale - 1), minlength=scale).tolist()
        return [
            *([HistogramBin(0, first / scale, sum(counts[:first]))] if any(counts[:first]) else []),
            *(HistogramBin(index / scale, (index + 1) / scale, counts[index]) for index in range(first, scale)),
            HistogramBin(1, 1, self.exact),
        ]

    def list_weakest(self, k: int = 10) -> list[tuple[Group, Copy]]:
        """Return the `k` least similar duplicates, each with its group. They show whether the threshold is too low."""
        verdicts = self._findings.verdicts
        rows = np.lexsort((verdicts.positions, verdicts.similarities, self._findings.is_exact))
        rows = rows[verdicts.duplicate_of[rows] != NO_MATCH][: max(k, 0)]
        roots = set(verdicts.roots[rows].tolist())
        groups = {group.position: group for group in self.groups if group.position in roots}
        return list(zip(map(groups.__getitem__, verdicts.roots[rows].tolist()), self._create_copies(rows), strict=True))

    def read_entries(self, positions: list[int]) -> list[Entry]:
        """Return the documents at `positions`. Raises NotFoundError for one that is in no group."""
        return list(self._findings.members.read_entries(positions))

    def compare_copy(self, group: Group, copy: Copy) -> CopyComparison:
        """Return the differences between `copy`, which is in `group`, and the document that is kept for it."""
        verdicts = self._findings.verdicts
        original = int(verdicts.duplicate_of[verdicts.positions.searchsorted(copy.position)])
        kept, other = self.read_entries([group.position if original == NO_MATCH else original, copy.position])
        values = {name: (kept.fields.get(name), other.fields.get(name)) for name in kept.fields | other.fields}
        fields = {conflict.field: (conflict.kept, conflict.copy) for conflict in copy.conflicts if conflict.field}
        fields |= {name: pair for name, pair in values.items() if pair[0] != pair[1]}
        left, right = diff_texts(kept.body, other.body)
        return CopyComparison(kept, other, copy.similarity, copy.exact, copy.conflicts, copy.key, left, right, fields)

    def compare_group(self, group: Group, limit: int = 5) -> list[CopyComparison]:
        """Compare up to `limit` copies of `group`: its variants, and then its least similar duplicates."""
        copies = sorted(group.copies, key=lambda copy: (not copy.conflicts, copy.exact, copy.similarity))
        return [self.compare_copy(group, copy) for copy in copies[:limit]]

    def to_dict(self, limit: int | None = None, offset: int = 0) -> dict[str, Any]:
        """Return the JSON report: the totals, and `limit` of `review_groups` from `offset` on."""
        groups = self.review_groups[offset:][:limit]
        positions = [position for group in groups for position in group.positions]
        locations = {
            position: {"position": position, "file": provenance.file, "row": row}
            for position, (provenance, row) in zip(
                positions, self._findings.members.get_locations(positions), strict=True
            )
        }

        def serialize_copy(copy: Copy) -> dict[str, Any]:
            return {
                "id": copy.id,
                "similarity": copy.similarity,
                "exact": copy.exact,
                "conflicts": list(map(asdict, copy.conflicts)),
                "duplicate_of": copy.duplicate_of,
                "key": copy.key,
                **locations[copy.position],
            }

        return {name: getattr(self, name) for name in ReportTotals.__annotations__} | {
            "rejected": list(map(vars, self.rejected)),
            "against_rejected": list(map(vars, self.against_rejected)),
            "histogram": list(map(vars, self.compute_histogram())),
            "group_count": len(self.groups),
            "groups": [
                {"kept": group.kept, **locations[group.position], "copies": list(map(serialize_copy, group.copies))}
                for group in groups
            ],
        }

    def list_removed(self, *, drop_variants: bool = False, decisions: PathLike | None = None) -> list[int]:
        """Return the positions of the documents that `write_clean` removes with these options."""
        removed = select_removed(self._findings.verdicts, self._findings.members, drop_variants, decisions)
        if removed and removed[-1] >= self.document_count:
            (entry,) = self.read_entries(removed[-1:])
            raise SourceError(f"{decisions}: the record {entry.id!r} is in --against, from which nothing is removed.")
        return removed

    def render_chunks(self, suffix: str, removed: list[int] | None = None) -> Iterator[str]:
        """Return the text of the ".html", ".csv" or ".json" report, in chunks.

        `removed` has the positions whose action is "remove" in the CSV report; by default, the duplicates.
        """
        if validate_choice("suffix", suffix, REPORT_SUFFIXES) == ".json":
            return iter([json.dumps(self.to_dict())])
        if suffix == ".csv":
            positions = set(self.list_removed() if removed is None else removed)
            return render_csv(
                self.review_groups, self._findings.members, positions, self.rejected + self.against_rejected
            )
        source = ", ".join(source.name or "the records" for source in self._inputs.sources) or "the index"
        return render_html(self.review, self.groups, report=self, source=source)

    def _scan_inputs(self) -> Inputs:
        """Return the inputs. For an index, they are the files from which it was built."""
        index = self._inputs.index
        return replace(index.scan_inputs(), against=self._inputs.against) if index else self._inputs

    def write(self, path: PathLike, *, drop_variants: bool = False, decisions: PathLike | None = None) -> None:
        """Save the report in the format that the suffix of `path` names.

        `drop_variants` and `decisions` are as for `write_clean`, and set the `action` column of a CSV report.
        """
        validate_decisions_path(decisions, path)
        removed = self.list_removed(drop_variants=drop_variants, decisions=decisions)
        inputs = self._scan_inputs()
        with (
            write_output(inputs.resolve_report_path(path), inputs.source_paths) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            file.writelines(map(str.encode, self.render_chunks(Path(path).suffix.lower(), removed)))

    def write_clean(
        self,
        path: PathLike,
        drop_variants: bool = False,
        removed_path: PathLike | None = None,
        decisions: PathLike | None = None,
        *,
        drop_rejected: bool = False,
    ) -> CleanSummary:
        """Save the source without its duplicates, in its own order and format.

        The source of an index is its files, which must not have changed since they were indexed.

        Args:
            path: The output file or directory.
            drop_variants: Whether to remove the variants too.
            removed_path: An output for the records that are removed.
            decisions: A CSV report with an edited `action` column, which takes precedence over `drop_variants`.
            drop_rejected: Whether to remove the rows and files that could not be read. Not for an index.
        """
        validate_decisions_path(decisions, path, removed_path)
        if drop_rejected and self._inputs.index:
            raise UsageError("--drop-rejected needs files as the source: an index also skips rows that can be read.")
        inputs = self._scan_inputs()
        if inputs.clean_error:
            raise SourceError(inputs.clean_error)
        positions = self.list_removed(drop_variants=drop_variants, decisions=decisions)
        removed = self._findings.members.get_locations(positions)
        return write_clean(inputs, path, removed, self.rejected if drop_rejected else [], removed_path)
