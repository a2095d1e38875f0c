"""The totals of a duplicate report in JSON. `DuplicateReport.to_dict` and the OpenAPI document both read this type."""

from typing import TypedDict


class ReportTotals(TypedDict):
    """The settings and counts of a report. Each key is the attribute of `DuplicateReport` with that name."""

    threshold: float
    method: str
    compared: tuple[str, ...]
    ignored: tuple[str, ...]
    read: int
    kept: int
    removed: int
    variant_count: int
    exact: int
    wordless: int
    against: int | None
