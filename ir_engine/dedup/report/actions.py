"""Which documents a clean copy leaves out: the duplicates, unless an option or a decisions file says otherwise."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from ir_engine.dedup.classification import Verdicts
from ir_engine.dedup.keys import NO_MATCH
from ir_engine.dedup.members import Entry, Members
from ir_engine.dedup.report.decisions import Decision, read_decisions
from ir_engine.errors import SourceError, UsageError
from ir_engine.util.atomic_write import PathLike

_LETTERS = re.compile("[a-df-z]", re.ASCII | re.IGNORECASE)  # Not "e", which a spreadsheet writes in 1.2E+18.


def validate_decisions_path(decisions: PathLike | None, *outputs: PathLike | None) -> None:
    """Raise UsageError if one of `outputs` would overwrite the `decisions` file."""
    for output in filter(None, outputs if decisions else ()):
        if Path(output).expanduser().resolve() == Path(decisions or "").expanduser().resolve():
            raise UsageError(f"{output} is the --decisions file, and is never written over. Choose another path.")


def select_removed(verdicts: Verdicts, members: Members, drop_variants: bool, decisions: PathLike | None) -> list[int]:
    """Return the ascending positions of the documents to remove."""
    is_removed = drop_variants | (verdicts.duplicate_of != NO_MATCH)
    if decisions is None:
        return list(verdicts.positions[is_removed].tolist())
    matched = _match_decisions(decisions, verdicts, members)
    actions = {position: decision.action for position, decision in matched.items()}
    removed = {position for position, action in actions.items() if action == "remove"}
    originals = np.where(drop_variants, verdicts.roots, verdicts.duplicate_of)[is_removed].tolist()
    default_removals = list(zip(verdicts.positions[is_removed].tolist(), originals, strict=True))
    represented = {original for copy, original in default_removals if actions.get(copy) == "keep"}
    represented |= {position for position, decision in matched.items() if decision.removes_duplicates}
    for copy, original in default_removals:
        if copy not in actions:
            # If the user removes an original and has no decision for its duplicates, the first of them is kept.
            if actions.get(original) == "remove" and original not in represented:
                represented.add(original)
            else:
                removed.add(copy)
    return sorted(removed)


def _match_decisions(path: PathLike, verdicts: Verdicts, members: Members) -> dict[int, Decision]:
    """Return the decision for each position. A decision that fits no document, or several, is refused."""
    positions = np.union1d(verdicts.positions, verdicts.roots).tolist()
    by_location: dict[tuple[str, int | None], list[tuple[int, Entry]]] = defaultdict(list)
    by_id: dict[str, list[tuple[int, Entry]]] = defaultdict(list)
    for position, entry in zip(positions, members.read_entries(positions), strict=True):
        by_location[entry.file, entry.row].append((position, entry))
        by_id[entry.id].append((position, entry))
    decisions: dict[int, Decision] = {}
    for decision in read_decisions(path):
        candidates = by_location.get((decision.file_key, decision.row)) or by_id.get(decision.external_id, [])
        candidates = [item for item in candidates if item[1].id == decision.external_id] or candidates
        matches = [position for position, entry in candidates if _describes_entry(decision, entry)]
        location = f"{os.fspath(path)}, line {decision.line_number}"
        if len(matches) > 1:
            raise SourceError(
                f"{location}: several records have the id {decision.external_id!r}. Keep the file and row columns."
            )
        if not matches:
            raise SourceError(
                f"{location}: no group contains the record {decision.external_id!r}, so nothing was written. "
                "Run with the sources and options that made this report, or make a new one if they have changed."
            )
        if decisions.setdefault(matches[0], decision).action != decision.action:
            raise SourceError(f"{location}: the record {decision.external_id!r} is marked both keep and remove.")
    return decisions


def _describes_entry(decision: Decision, entry: Entry) -> bool:
    """Compare only ASCII letters, since a spreadsheet may reformat numbers and dates, and re-encode the rest."""
    pairs = (decision.external_id, entry.id), (decision.excerpt, entry.excerpt)
    return all(not written or _LETTERS.findall(written) == _LETTERS.findall(actual) for written, actual in pairs)
