"""Rendering the CSV and HTML reports as chunks of text."""

import base64
import hashlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import batched
from typing import Any

from ir_engine.dedup.members import Members
from ir_engine.dedup.report.results import Group
from ir_engine.dedup.report.review import Review
from ir_engine.document.batches import Skipped
from ir_engine.util.csv_writer import UTF8_BOM, format_csv_rows

_CHUNK_ROWS = 1000
# These bound the HTML report, so that it opens quickly whatever the size of the corpus.
_MAX_FILTER_GROUPS, _MAX_COMPARISONS = 500, 3000


def render_csv(groups: list[Group], members: Members, removed: set[int], rejected: list[Skipped]) -> Iterator[str]:
    """Yield a row for each document of `groups` and each of `rejected`. `removed` has the positions to mark so."""
    yield UTF8_BOM
    yield from map(
        format_csv_rows, batched(_generate_rows(groups, members, removed, rejected), _CHUNK_ROWS, strict=False)
    )


def _generate_rows(
    groups: list[Group], members: Members, removed: set[int], rejected: list[Skipped]
) -> Iterator[tuple[Any, ...]]:
    yield "group", "role", "action", "id", "similarity", "kept", "conflicts", "file", "row", "text"
    positions = sorted(position for group in groups for position in group.positions)
    chunks = batched(positions, _CHUNK_ROWS, strict=False)  # Bounds the decompressed records in memory.
    entries = (entry for chunk in chunks for entry in members.read_entries(list(chunk)))
    sources = dict(zip(positions, ((entry.file, entry.row, entry.excerpt) for entry in entries), strict=True))
    actions = {position: "remove" if position in removed else "keep" for position in positions}
    for group_number, group in enumerate(groups, 1):
        yield group_number, "kept", actions[group.position], group.kept, "", group.kept, "", *sources[group.position]
        for copy in sorted(group.copies, key=lambda copy: not copy.conflicts):
            match = round(copy.similarity, 4), copy.duplicate_of or group.kept, "\n".join(map(str, copy.conflicts))
            yield group_number, copy.role, actions[copy.position], copy.id, *match, *sources[copy.position]
    for skipped in rejected:
        yield "", "rejected", "", "", "", "", "", skipped.file, skipped.row or "", skipped.cause


def render_html(review: Review, groups: list[Group], **context: Any) -> Iterator[str]:
    """Render templates/report.html with the first groups of each filter, and the variables in `context`."""
    import jinja2

    filters = {name: numbers[:_MAX_FILTER_GROUPS] for name, numbers in review.filters.items()}
    sizes = {number: len(groups[number - 1].copies) for numbers in filters.values() for number in numbers}
    # The highest limit for each group at which the total is within _MAX_COMPARISONS.
    copy_limit = bisect_right(
        range(1, _MAX_COMPARISONS + 1),
        _MAX_COMPARISONS,
        key=lambda limit: sum(min(size, limit) for size in sizes.values()),
    )
    loader = jinja2.PackageLoader("ir_engine.dedup")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    script = environment.get_template("duplicates.js").render()
    return environment.get_template("report.html").generate(
        context,
        filters=filters,
        group_count=len(sizes),
        groups=(review.compare_copies(number, copy_limit) for number in sizes),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
