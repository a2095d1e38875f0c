"""The commands that write, describe and verify an index."""

import re
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from rich.filesize import decimal as format_size
from typer import Argument, BadParameter, Exit, Option

import ir_engine
from ir_engine.cli import options
from ir_engine.cli.output import (
    SKIPPED_EXIT_STATUS,
    exit_if_skipped,
    print_json,
    print_line,
    print_note,
    print_table,
    style_text,
)
from ir_engine.util.cause_counts import format_cause_counts
from ir_engine.util.plurals import format_count

_MAX_LISTED_MAPPINGS = 4
_MAX_LISTED_SKIPPED = 10
_WHOLE_FILE_ROLES = ((None, None, "text"), (None, "title", "text"))  # The id, title and text of a file without columns.


def _parse_size(size: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT])(?:I?B)?", size.upper())):
        raise BadParameter("expected a size with a unit, such as 2GB or 1500MB")
    return int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2])))


Memory = Annotated[int | None, Option(parser=_parse_size, metavar="SIZE", help="A memory budget, such as 2GB.")]
Watch = Annotated[bool, Option("--watch", help="Keep the index up to date as its sources change.")]
ThemeCount = Annotated[
    int | None, Option(min=0, metavar="N", help="How many themes: 0 for none; a new index gets 128.")
]


def index_sources(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE", help="Files, directories, or - for stdin; by default, all recorded."),
    ] = None,
    *,
    index_name: options.IndexName = None,
    watch: Watch = False,
    replace: Annotated[bool, Option("--replace", help="Discard the existing index and build a new one.")] = False,
    prune: Annotated[bool, Option("--prune", help="Delete the documents of a missing or empty source.")] = False,
    name: options.SourceNames = None,
    id_field: options.IdField = None,
    title_field: options.TitleField = None,
    text_fields: options.TextFields = None,
    split: options.Split = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="How to read an ambiguous 01/02/2024.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark in an ambiguous 1.234.")] = None,
    header: Annotated[bool | None, Option(help="Detect a table's header, or read its first row as data.")] = None,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Read only the matching files of a directory; repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Omit the matching files and directories; repeatable.")
    ] = None,
    encoding: options.Encoding = None,
    ocr: Annotated[bool | None, Option(help="Read scanned PDF pages with Tesseract.")] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="The URL at which the files are published.")] = None,
    from_whoosh: Annotated[
        bool, Option("--from-whoosh", help="Import a Whoosh index that you trust: it can run code.")
    ] = False,
    themes: ThemeCount = None,
    phrases: Annotated[bool | None, Option(help="Extract collocations.")] = None,
    language: Annotated[
        str | None, Option(metavar="NAME", help="Selects the stemmer and stopwords; a new index detects it.")
    ] = None,
    spacy_model: Annotated[str | None, Option(metavar="MODEL", help="The tagger: a package or a directory.")] = None,
    embedding_model: options.EmbeddingModel = None,
    memory: Memory = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Create an index, or update it.

    Without a SOURCE, every recorded source is updated. Example: ir-engine index papers.csv notes/ -i work
    """
    start_time, path = time.perf_counter(), options.resolve_index_path(index_name)
    source_options: dict[str, Any] = {
        "replace": replace or None,
        "name": name,
        "id_field": id_field,
        "title_field": title_field,
        "text_fields": text_fields,
        "split": split,
        "date_order": date_order,
        "decimal": decimal,
        "header": header,
        "include": include,
        "exclude": exclude,
        "encoding": encoding,
        "ocr": ocr,
        "base_url": base_url,
        "from_whoosh": from_whoosh or None,
        "themes": themes,
        "phrases": phrases,
        "language": language,
        "spacy_model": spacy_model,
    }
    source_options = {option: value for option, value in source_options.items() if value is not None}
    if watch and "-" in (sources or ()):
        raise ir_engine.UsageError("--watch cannot follow standard input. Name a file or a directory.")
    write_options: dict[str, Any] = {
        "prune": prune,
        "embedding_model": embedding_model,
        "memory": memory,
        "scheduler": scheduler,
    }
    if sources:
        index = ir_engine.Index.build_or_update(path, sources, **write_options, **source_options)
    elif source_options:
        raise ir_engine.UsageError(
            f"The option {next(iter(source_options)).replace('_', '-')!r} needs a SOURCE. "
            "Without one, every recorded source is updated with its stored options."
        )
    else:
        index = options.open_index(index_name)
        index.sync(**write_options)
    changes = index.changes
    assert changes
    # Whole files have a field mapping too, which is not worth printing.
    has_columns = any(mapping.id_field or mapping.text_fields != ("text",) for mapping in changes.layouts)
    if as_json or has_columns or any(map(ir_engine.is_record_source, sources or ())):
        _print_field_mappings(changes.layouts, stderr=as_json)
    if as_json:
        print_json(changes)
    else:
        print_line(format_changes(path, changes), style_text(f" ({time.perf_counter() - start_time:.1f} s)", "dim"))
    if changes.added == changes.documents:
        print_line(style_text(f"Language  {index.language}", "dim"), stderr=as_json)
    print_file_notes(changes, counts_to_stderr=as_json)
    with suppress(Exit) if watch else nullcontext():
        exit_if_skipped(changes.skipped)
    if watch:
        _watch_sources(path, memory, as_json)


def _watch_sources(path: Path, memory: int | None, as_json: bool) -> None:
    """Follow changes until the process is interrupted. With `as_json`, print the `Changes` of each commit."""
    with ir_engine.Watcher(path, memory=memory, on_commit=print_json if as_json else None) as watcher:
        watcher.wait_until_synced()
        print_note("Watching for changes. Press Ctrl-C to stop.")
        while True:
            time.sleep(3600)  # Unlike a wait on a lock, this is interruptible on Windows.


def print_file_notes(result: ir_engine.Changes | ir_engine.Info, counts_to_stderr: bool = True) -> None:
    """Print the counts of omitted files, and on stderr the files whose encoding was guessed."""
    if result.omitted:
        counts = format_cause_counts(entry.cause for entry in result.omitted)
        print_line(f"Omitted: {counts}. To list them: ir-engine info --omitted", stderr=counts_to_stderr)
    if result.encodings:
        files = format_count(len(result.encodings), "file")
        print_note(f"Guessed the encoding of {files}. If that is wrong, pass --encoding NAME:")
        for file, encoding in islice(result.encodings.items(), _MAX_LISTED_SKIPPED):
            print_line(style_text(f"{file}: {encoding}"), indent=2, stderr=True)
        if (unlisted_count := len(result.encodings) - _MAX_LISTED_SKIPPED) > 0:
            print_line(f"and {unlisted_count:,} more; ir-engine info --json lists them all", indent=2, stderr=True)


def _print_field_mappings(mappings: Sequence[ir_engine.FieldMapping], stderr: bool = False) -> None:
    """Print the columns that were used as id, title and text. Whole files are listed only if there is no table."""
    rows = list(dict.fromkeys((each.id_field, each.title_field, ", ".join(each.text_fields)) for each in mappings))
    rows = [row for row in rows if row not in _WHOLE_FILE_ROLES] or rows
    for row in rows[:_MAX_LISTED_MAPPINGS]:
        roles = (f"{role}: {name or '(none)'}" for role, name in zip(("id", "title", "text"), row, strict=True))
        print_line(style_text("Columns  " + "; ".join(roles), "dim"), stderr=stderr)
    if len(rows) > _MAX_LISTED_MAPPINGS:
        print_line(style_text(f"and {len(rows) - _MAX_LISTED_MAPPINGS:,} more sets of columns", "dim"), stderr=stderr)


def format_changes(path: Path, changes: ir_engine.Changes) -> str:
    counts = {"added": changes.added, "replaced": changes.replaced, "deleted": changes.deleted}
    events = [f"{count:,} {verb}" for verb, count in counts.items() if count]
    if changes.unchanged_files:
        events.append(f"{format_count(changes.unchanged_files, 'file')} unchanged")
    if changes.refitted and changes.added != changes.documents:
        events.append("refitted")
    return f"{path} holds {format_count(changes.documents, 'document')}: {', '.join(events) or 'nothing changed'}."


def delete_documents(
    ids: Annotated[list[str], Argument(metavar="ID", help="The documents' ids.")],
    index_name: options.IndexName = None,
    as_json: options.Json = False,
) -> None:
    """Delete documents by id.

    Their text stays on disk until refit. Example: ir-engine delete notes/draft.md
    """
    changes = options.open_index(index_name).delete(ids)
    unknown_message = f"The index has no document {', '.join(map(repr, changes.unknown_ids))}."
    if not changes.deleted:
        raise ir_engine.NotFoundError(f"{unknown_message} A search shows each hit's id.")
    print_json(changes) if as_json else print_line(format_changes(options.resolve_index_path(index_name), changes))
    if changes.unknown_ids:
        print_note(unknown_message)
        raise Exit(SKIPPED_EXIT_STATUS)


def refit_index(
    index_name: options.IndexName = None,
    themes: ThemeCount = None,
    memory: Memory = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Fit themes and phrases again, and erase deleted text.

    Example: ir-engine refit --themes 64
    """
    changes = options.open_index(index_name).refit(themes, memory=memory, scheduler=scheduler)
    print_json(changes) if as_json else print_line(format_changes(options.resolve_index_path(index_name), changes))


def describe_index(
    index_name: options.IndexName = None,
    omitted: Annotated[bool, Option("--omitted", help="List only the files that are not indexed, by cause.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show an index's size, settings, sources and fields.

    Example: ir-engine info -i work
    """
    info = options.open_index(index_name).info()
    if as_json:
        return print_json(info.omitted if omitted else info)
    if omitted:
        return print_table(("Cause", "Path"), sorted((entry.cause, entry.file) for entry in info.omitted))
    print_line(style_text(info.path, "bold"))
    print_line(
        f"{format_count(info.documents, 'document')} and {format_count(info.tokens, 'word')} in "
        f"{info.settings.language.title()}; {format_size(info.bytes)} in {format_count(info.segments, 'segment')}"
    )
    if info.updated:
        print_line(f"Last updated {info.updated}")
    drift = f"; {format_count(info.changed, 'change')} since they were fitted" if info.changed else ""
    model = f"{format_count(info.themes, 'theme')} and {format_count(info.phrases, 'phrase')}{drift}"
    print_line("Keywords only" if info.settings.keyword_only and not info.embedding_model else model)
    if info.embedding_model:
        print_line(style_text(f"Embeddings of {info.embedding_dimension:,} dimensions from {info.embedding_model}"))
    if info.themes_out_of_date:
        cause = f"they explain {format_count(info.unexplained, 'new document')} poorly"
        print_line(style_text(f"The themes are out of date: {cause}. Update them with: ir-engine refit", "yellow"))
    if info.deleted:
        print_line(f"{format_count(info.deleted, 'deleted document')} still on disk, until refit")
    _print_field_mappings(info.layouts)
    print_line()
    print_table(
        ("Source", "Documents", "Files", "Path"),
        [(source.name or "(records)", source.documents, source.files, source.path) for source in info.sources],
    )
    if info.fields:
        print_line()
        print_table(("Field", "Type"), list(info.fields.items()))
    if info.omitted or info.encodings:
        print_line()
        print_file_notes(info, counts_to_stderr=False)
    if info.skipped:
        print_line("\n", style_text(f"Skipped {len(info.skipped):,} (--json lists them all):", "yellow"))
        for skipped in info.skipped[:_MAX_LISTED_SKIPPED]:
            print_line(style_text(skipped), indent=2)


def check_index(index_name: options.IndexName = None, as_json: options.Json = False) -> None:
    """Verify the files of an index.

    Example: ir-engine check -i work
    """
    report = options.open_index(index_name).check()
    if as_json:
        return print_json(report)
    sizes = f"{format_count(report.files, 'file')}, {format_size(report.bytes)}"
    print_line(f"The index is whole: {sizes}, {format_count(report.documents, 'document')}.")
