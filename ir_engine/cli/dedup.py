"""The `dedup` command."""

import json
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ir_engine
from ir_engine.cli import options
from ir_engine.cli.output import exit_if_skipped, print_line, print_note, print_table, style_text
from ir_engine.util.plurals import format_count

_EXCERPT_LENGTH = 60
_CONTEXT_LENGTH = 30  # Characters on each side of a difference.
_MAX_LISTED_CAUSES = 12
_MAX_LISTED_PATHS = 5
_MAX_LISTED_COPIES = 2
_MAX_WEAKEST_MATCHES = 3


def deduplicate_documents(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="Files, directories, or - for stdin. By default, the index.")
    ] = None,
    *,
    index_name: options.IndexName = None,
    threshold: Annotated[
        float, Option("--threshold", "-t", metavar="T", help="The minimum similarity of a copy, up to 1.")
    ] = 0.8,
    method: Annotated[
        Literal["minhash", "simhash", "containment"],
        Option(help="Find the same wording, the same words in any order, or a text inside another."),
    ] = "minhash",
    keep: Annotated[Literal["first", "longest"], Option(help="Which document of a group to keep.")] = "first",
    against: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="Find only copies of this source's documents; repeatable.")
    ] = None,
    report_paths: Annotated[
        list[str] | None, Option("--report", metavar="FILE", help="Write a .html, .csv or .json report; repeatable.")
    ] = None,
    clean_path: Annotated[
        str | None, Option("--clean", metavar="OUT", help="Write the source without its duplicates.")
    ] = None,
    removed_path: Annotated[
        str | None, Option("--removed", metavar="FILE", help="Write the records that --clean removes.")
    ] = None,
    decisions: Annotated[
        str | None, Option(metavar="FILE", help="Apply the action column of this edited CSV report.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        Option("--key", metavar="FIELD", help="A field that identifies a record, instead of DOI and PMID; repeatable."),
    ] = None,
    ignore_fields: Annotated[
        list[str] | None, Option("--ignore-field", metavar="FIELD", help="A field that makes no variant; repeatable.")
    ] = None,
    drop_variants: Annotated[bool, Option("--drop-variants", help="Omit variants from OUT too.")] = False,
    drop_rejected: Annotated[bool, Option("--drop-rejected", help="Omit unreadable rows from OUT too.")] = False,
    k: options.Count = 10,
    name: options.SourceNames = None,
    id_field: options.IdField = None,
    title_field: options.TitleField = None,
    text_fields: options.TextFields = None,
    split: options.Split = None,
    no_header: Annotated[bool, Option("--no-header", help="Read the first row of a table as data.")] = False,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Compare only the matching files of a directory; repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Do not compare the matching paths; repeatable.")
    ] = None,
    encoding: options.Encoding = None,
    ocr: Annotated[bool, Option("--ocr", help="Read scanned PDF pages with Tesseract.")] = False,
    language: Annotated[str | None, Option(metavar="NAME", help="Selects the stemmer for simhash.")] = None,
    scheduler: options.Scheduler = None,
    scratch: Annotated[
        str | None, Option(metavar="DIRECTORY", help="For temporary files; on a cluster, a shared directory.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the documents that are copies of others, and write a file without them.

    Example: ir-engine dedup papers.jsonl --report copies.html --clean clean.jsonl
    """
    read_options: dict[str, Any] = {
        "id_field": id_field,
        "title_field": title_field,
        "text_fields": text_fields,
        "name": name,
        "split": split,
        "language": language,
        "header": False if no_header else None,
        "include": include,
        "exclude": exclude,
        "encoding": encoding,
        "ocr": ocr or None,
    }
    read_options = {option: value for option, value in read_options.items() if value not in (None, [])}
    if sources and index_name:
        raise ir_engine.UsageError("Name either sources or an index. To compare two corpora, use --against.")
    if not sources and read_options:
        raise ir_engine.UsageError("The read options apply to a source. Name the files.")
    if clean_path and not sources and not index_name:
        raise ir_engine.UsageError("--clean needs a source. Name the files, or an index with -i.")
    if not clean_path and (drop_rejected or removed_path):
        option = "--drop-rejected" if drop_rejected else "--removed"
        raise ir_engine.UsageError(f"{option} applies to the file that --clean writes. Add --clean OUT.")
    removal_options: dict[str, Any] = {"drop_variants": drop_variants, "decisions": decisions}
    match_options: dict[str, Any] = {
        "method": method,
        "keep": keep,
        "against": against,
        "keys": keys or None,
        "ignore_fields": ignore_fields,
        "scheduler": scheduler,
        "scratch": scratch,
    }
    with _spool_stdin(sources or [], is_read_twice=bool(clean_path)) as paths:
        ir_engine.validate_duplicate_outputs(
            paths,
            name=name,
            against=against,
            include=include,
            exclude=exclude,
            report_paths=report_paths,
            clean_path=clean_path,
            removed_path=removed_path,
            decisions=decisions,
        )
        if paths:
            report = ir_engine.find_duplicates(paths, threshold, **match_options, **read_options)
        else:
            report = options.open_index(index_name).duplicates(threshold, **match_options)
        removed_count = len(report.list_removed(**removal_options))  # This validates the decisions before any write.
        clean_notes = (
            _write_clean(
                report, removed_count, clean_path, removed_path, drop_rejected=drop_rejected, **removal_options
            )
            if clean_path
            else []
        )
    for path in report_paths or []:
        report.write(path, **removal_options)
    print(json.dumps(report.to_dict())) if as_json else _print_summary(report, k, drop_variants)
    for note in [*(f"Wrote the report {path}." for path in report_paths or []), *clean_notes]:
        print_note(note)
    exit_if_skipped((report.rejected if sources else []) + report.against_rejected)


@contextmanager
def _spool_stdin(sources: list[str], is_read_twice: bool) -> Iterator[list[str]]:
    """Yield `sources`, with "-" replaced by a temporary copy of standard input if it `is_read_twice`."""
    if not is_read_twice or "-" not in sources:
        yield sources
        return
    with tempfile.TemporaryDirectory(prefix="ir-engine-") as directory:
        spool_path = Path(directory, "stdin")
        with spool_path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield [str(spool_path) if source == "-" else source for source in sources]


def _write_clean(
    report: ir_engine.DuplicateReport, removed_count: int, path: str, removed_path: str | None, **clean_options: Any
) -> list[str]:
    """Write the clean copy, and return the notes that describe it."""
    summary = report.write_clean(path, removed_path=removed_path, **clean_options)
    removed_count -= len(summary.not_removed)
    notes = [f"Wrote {path} with {format_count(report.document_count - removed_count, 'document')}."]
    if removed_path:
        notes.append(f"Wrote {removed_path} with {format_count(removed_count, 'removed document')}.")
    if summary.copied_unread:
        names = _join_first(summary.copied_unread, _MAX_LISTED_PATHS)
        count = len(summary.copied_unread)
        notes.append(f"Copied {count:,} without reading, as hidden, ignored, excluded or not text: {names}")
    notes += [f"Not copied: {entry}" for entry in summary.not_copied]
    rows_by_cause = defaultdict(list)
    for entry in summary.not_removed:
        rows_by_cause[entry.file, entry.cause].append(str(entry.row))
    for (file_key, cause), rows in rows_by_cause.items():
        label = "row" if len(rows) == 1 else f"{len(rows):,} duplicates in rows"
        notes.append(f"Not removed: {file_key}, {label} {_join_first(rows, _MAX_LISTED_PATHS)}: {cause}")
    return notes


def _print_summary(report: ir_engine.DuplicateReport, k: int, drop_variants: bool) -> None:
    copies = format_count(report.removed, "copy", "copies")
    totals = f"{report.read:,} read = {report.kept:,} kept + {copies} + {len(report.rejected):,} rejected"
    print_line(style_text(totals, "bold"), "\n", style_text(report.rule, "dim"))
    if report.wordless:
        print_line(f"Kept without comparing, for want of words: {report.wordless:,}. --text-field names the text.")
    if not report.groups:
        return print_line("No copies were found.")
    if report.variant_count:
        _print_variants(report, drop_variants)
    print_line()
    for name, count in report.key_counts.items():
        print_line(
            f"An equal {name} decided {format_count(count, 'duplicate')}. To go by the text alone, pass --key ''."
        )
    near_count, groups = report.removed - report.exact, report.groups[:k]
    variants = f", and {format_count(report.variant_count, 'variant')}," if report.variant_count else ""
    print_line(
        f"{report.exact:,} exact and {near_count:,} near{variants} in {format_count(len(report.groups), 'group')}",
        ". The largest:" if len(report.groups) > k else ":",
    )
    print_table(
        ["Copies", "Weakest", "Kept", "Its copies", "Text"],
        [
            (
                len(group.copies),
                min(copy.similarity for copy in group.copies),
                group.kept,
                _join_first([copy.id for copy in group.copies], _MAX_LISTED_COPIES),
                _format_excerpt(entry.body),
            )
            for group, entry in zip(groups, report.read_entries([group.position for group in groups]), strict=True)
        ],
    )
    if near_count:
        _print_weakest_matches(report, min(near_count, k, _MAX_WEAKEST_MATCHES))


def _print_variants(report: ir_engine.DuplicateReport, drop_variants: bool) -> None:
    heading = f"{format_count(report.variant_count, 'variant')} {'dropped as asked' if drop_variants else 'kept'}."
    print_line("\n", style_text(heading, "bold"), " They differ:")
    for count, example in report.variant_causes[:_MAX_LISTED_CAUSES]:
        cause = f"{count:,} in {example.field or example.kind}, such as {example.describe(_EXCERPT_LENGTH // 2)}"
        print_line(style_text(cause), indent=2)
    if not drop_variants:
        print_line(style_text(report.variant_advice))


def _print_weakest_matches(report: ir_engine.DuplicateReport, count: int) -> None:
    print_line("\nThe weakest matches:")
    for group, copy in report.list_weakest(count):
        pair = report.compare_copy(group, copy)
        key_note = style_text(f"  same {copy.key}" if copy.key else "")
        print_line(style_text(f"{copy.similarity:.3f}", "bold"), key_note, indent=2)
        for role, entry, spans in (("kept", pair.kept, pair.left), ("copy", pair.copy, pair.right)):
            first_difference = next((index for index, span in enumerate(spans) if span.differs), None)
            before, difference, after = _excerpt_difference([span.text for span in spans], first_difference)
            excerpt = style_text(before + difference + after, spans=[(len(before), len(before + difference))])
            print_line(f"{role} ", style_text(entry.id, "bold"), "  ", excerpt, indent=4)


def _excerpt_difference(spans: list[str], index: int | None) -> tuple[str, str, str]:
    """Return the context before `spans[index]`, that span in brackets, and the context after it."""
    if index is None:
        return _format_excerpt("".join(spans[:1])), "", ""
    before = spans[0] if index else ""
    before = before if len(before) <= _CONTEXT_LENGTH else "…" + before[1 - _CONTEXT_LENGTH :]
    return before, f"[{_format_excerpt(spans[index])}]", _truncate_text("".join(spans[index + 1 :]), _CONTEXT_LENGTH)


def _format_excerpt(text: str) -> str:
    return _truncate_text(" ".join(text[: 4 * _EXCERPT_LENGTH].split()), _EXCERPT_LENGTH)


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _join_first(items: Sequence[str], max_count: int) -> str:
    return ", ".join(items[:max_count]) + ", …" * (len(items) > max_count)
