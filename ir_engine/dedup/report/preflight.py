"""Validates the output paths of a deduplication before it starts."""

from ir_engine.dedup.report.actions import validate_decisions_path
from ir_engine.dedup.report.clean import validate_outputs


def validate_duplicate_outputs(
    paths: list[str],
    *,
    name: list[str] | None = None,
    against: list[str] | None = None,
    include: list[str] | None = None,
    exclude: list[str] | None = None,
    report_paths: list[str] | None = None,
    clean_path: str | None = None,
    removed_path: str | None = None,
    decisions: str | None = None,
) -> None:
    """Raise, before `find_duplicates` runs, the errors that writing its outputs would raise afterwards.

    Args:
        paths: The source paths. Empty for the duplicates of an index.
        name: As in `find_duplicates`.
        against: As in `find_duplicates`.
        include: As in `find_duplicates`.
        exclude: As in `find_duplicates`.
        report_paths: The paths for `DuplicateReport.write`.
        clean_path: The path for `DuplicateReport.write_clean`.
        removed_path: As in `DuplicateReport.write_clean`.
        decisions: As in `DuplicateReport.write_clean`. No output may overwrite this file.
    """
    validate_decisions_path(decisions, clean_path, removed_path, *report_paths or [])
    if report_paths or clean_path:
        validate_outputs(paths, name, against, report_paths or [], clean_path, removed_path, include, exclude)
