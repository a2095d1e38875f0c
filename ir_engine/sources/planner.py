"""Partitioning sources into read tasks of about equal size."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ir_engine.document.batches import Provenance, ReadResult, ReadTask, Skipped
from ir_engine.document.splitting import group_by_mapping
from ir_engine.errors import SourceError
from ir_engine.sources.credentials import CREDENTIAL_CAUSE, ScreenedTask, has_credential_name, is_key_text
from ir_engine.sources.field_detection import find_field_name
from ir_engine.sources.files import CompletedTask, FileGroupTask, create_file_tasks, create_stdin_tasks, is_streamed
from ir_engine.sources.mappings import read_mappings
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.registry import RECORD_SUFFIXES, get_suffix
from ir_engine.sources.source import RecordSource, Source, SourceFile, StreamSource


def create_tasks(
    sources: list[Source],
    options: ReadOptions,
    batch_bytes: int,
    *,
    require_columns: bool = True,
    allow_partial_files: bool = False,
) -> Iterator[ReadTask]:
    """Return the tasks that read `sources` in order, without the credential files that a walk found.

    With `require_columns`, they raise SourceError if no record has a field that `options.columns` names. A file
    that fails after its first batch raises SourceError too, unless `allow_partial_files` is set: then it is reported
    as unreadable, and the caller must discard its batches.
    """
    if missing_paths := [source.path for source in sources if source.is_missing]:
        may_be_texts = len(missing_paths) > 1 or any(len(source.name.split()) > 1 for source in sources)
        hint = ' To index texts from Python, pass records: [{"text": text} for text in texts].' if may_be_texts else ""
        raise SourceError(f"There is no file or directory at {missing_paths[0]!s:.300}. Check the path.{hint}")
    tasks = _generate_tasks(sources, options, max(batch_bytes, 1), allow_partial_files)
    if any(file.is_walked for source in sources for file in source.files):
        named_keys = frozenset(file.key for source in sources for file in source.files if not file.is_walked)
        tasks = (ScreenedTask(task, named_keys) for task in tasks)
    return _check_columns(tasks, options, sources) if require_columns else tasks


def _generate_tasks(
    sources: list[Source], options: ReadOptions, batch_bytes: int, allow_partial_files: bool
) -> Iterator[ReadTask]:
    small_files: list[tuple[str, SourceFile]] = []  # Consecutive files that share tasks, with their source names.
    for source in sources:
        if source.listing_errors:
            yield CompletedTask(
                ReadResult([], list(source.listing_errors), [entry.file for entry in source.listing_errors])
            )
        if isinstance(source, RecordSource):
            provenance = Provenance("", "", options.columns, "row")
            yield from map(CompletedTask, read_mappings(provenance, source.records, options, batch_bytes))
        elif isinstance(source, StreamSource) and not source.path:
            yield from _flush_files(small_files, options, batch_bytes)
            yield from create_stdin_tasks(source.name, options, batch_bytes)
        credential_keys = {
            file.key: None for file in source.files if _is_credential_file(source, file, options, batch_bytes)
        }
        if credential_keys:
            yield CompletedTask(ReadResult([], [Skipped(key, None, CREDENTIAL_CAUSE) for key in credential_keys]))
        for file in (file for file in source.files if file.key not in credential_keys):
            if is_streamed(file, batch_bytes):
                yield from _flush_files(small_files, options, batch_bytes)
                yield from create_file_tasks(source.name, file, options, batch_bytes, allow_partial_files)
            else:
                small_files.append((source.name, file))
    yield from _flush_files(small_files, options, batch_bytes)


def _is_credential_file(source: Source, file: SourceFile, options: ReadOptions, batch_bytes: int) -> bool:
    """Return whether to skip `file` by its name, or by content that `ScreenedTask` would see only in pieces."""
    if not file.is_walked:
        return False
    if has_credential_name(file):
        return True
    if not options.split or get_suffix(file.location) in RECORD_SUFFIXES or not is_streamed(file, batch_bytes):
        return False
    unsplit_tasks = create_file_tasks(source.name, file, replace(options, split=None), batch_bytes, allow_partial=True)
    return any(is_key_text(task.read().batches) for task in unsplit_tasks)


def _flush_files(files: list[tuple[str, SourceFile]], options: ReadOptions, batch_bytes: int) -> Iterator[ReadTask]:
    """Yield tasks of about equal size that read `files`, then clear `files`."""
    total_bytes = sum(file.size for _, file in files)
    target_bytes = total_bytes / max(1, math.ceil(total_bytes / batch_bytes))
    start = task_bytes = 0
    for stop, (_, file) in enumerate(files, 1):
        task_bytes += file.size
        if stop == len(files) or task_bytes >= target_bytes > 0:
            yield FileGroupTask(files[start:stop], options, task_bytes)
            start, task_bytes = stop, 0
    files.clear()


def _check_columns(tasks: Iterable[ReadTask], options: ReadOptions, sources: list[Source]) -> Iterator[ReadTask]:
    """Yield `tasks`, reading them eagerly until every field that `options.columns` names has occurred."""
    missing_fields = options.columns.chosen_names
    seen_fields: dict[str, None] = {}
    for task in tasks:
        if missing_fields:
            task = CompletedTask(task.read())
            for batch in task.read().batches:
                for _, _, records in group_by_mapping(batch.records, options.columns):
                    seen_fields |= dict.fromkeys(records[0])
            missing_fields = [name for name in missing_fields if not find_field_name(seen_fields, name)]
        yield task
    if missing_fields and seen_fields:
        names = ", ".join(source.name or "the source" for source in sources)
        raise SourceError(
            f"No record of {names:.200} has a field called {missing_fields[0]!r}. "
            f"The fields are: {', '.join(seen_fields):.500}. "
            "Name one of them with --id-field, --title-field or --text-field."
        )
