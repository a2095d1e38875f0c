"""Writing a source without its duplicates, and those separately. Files are read again, so no record is altered."""

import filecmp
import gzip
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from ir_engine.dedup.report.directory_tree import Tree, TreeEntry, copy_mode, copy_times, list_tree
from ir_engine.dedup.report.inputs import Inputs
from ir_engine.dedup.report.rewrite import (
    Rewriter,
    create_unsupported_format_error,
    is_gzipped,
    read_batches,
    verify_unchanged,
)
from ir_engine.document.batches import Provenance, Skipped
from ir_engine.errors import UsageError
from ir_engine.sources.discovery import find_filtered_sources
from ir_engine.sources.options import Globs, ReadOptions
from ir_engine.sources.registry import JSONL, RECORD_SUFFIXES, TEXT, WORKBOOK, get_format, get_suffix
from ir_engine.sources.source import SourceFile
from ir_engine.util.atomic_write import PathLike, write_atomically

_TABLES = frozenset(RECORD_SUFFIXES).difference(WORKBOOK.suffixes)
# Files of these formats were read or rejected. Any other may have been skipped as binary.
_PROSE_SUFFIXES = (".md", ".txt", ".rst")


@dataclass(frozen=True)
class CleanSummary:
    """What `write_clean` did besides removing records. Paths are `SOURCE_NAME/relative/path`.

    Attributes:
        copied_unread: Entries copied without comparison: hidden, ignored, excluded, binary and empty files, links and
            empty directories.
        not_copied: Entries of the source that are in no output, each with its cause.
        not_removed: Duplicates that remain, each with its cause: its file's format cannot be rewritten, it is the text
            around a JSON array, or it is the target of a BibTeX crossref.
    """

    copied_unread: tuple[str, ...] = ()
    not_copied: tuple[Skipped, ...] = ()
    not_removed: tuple[Skipped, ...] = ()


@dataclass(frozen=True)
class _Output:
    path: Path
    is_directory: bool
    is_gzipped: bool


@dataclass
class _Removals:
    """The files and rows to remove, by file key."""

    whole_files: set[str] = field(default_factory=set)
    rows: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    text_files: set[str] = field(default_factory=set)  # Their rows are lines or pages of a text.
    not_removed: list[Skipped] = field(default_factory=list)  # Duplicates in files that are kept whole.


def validate_outputs(
    paths: list[str],
    name: list[str] | None,
    against: list[str] | None,
    reports: list[str],
    clean: str | None,
    removed: str | None = None,
    include: Globs = None,
    exclude: Globs = None,
) -> None:
    """Raise, before the pipeline runs, the UsageError that writing these outputs would raise afterwards."""
    if removed is not None and not clean:
        raise UsageError("--removed receives the records that --clean removes. Add --clean OUT.")
    sources = find_filtered_sources(paths, name, include, exclude) if paths else []
    inputs = Inputs(sources, find_filtered_sources(against, None, include, exclude) if against else [], ReadOptions())
    targets = [inputs.resolve_report_path(path) for path in reports]
    if clean and paths:
        targets += [output.path for output in _resolve_outputs(inputs, clean, removed)]
    else:  # The sources of an index are not known yet.
        targets += [Path(path).expanduser().resolve() for path in (clean, removed) if path]
    if len(set(targets)) < len(targets):
        raise UsageError("Two outputs have the same name. Give each a different path.")


def write_clean(
    inputs: Inputs,
    path: PathLike,
    removed: list[tuple[Provenance, int]],
    dropped: list[Skipped],
    removed_path: PathLike | None = None,
) -> CleanSummary:
    """Write `inputs` to `path` without the `removed` records (provenance, row) and the `dropped` rows and files.

    Those go to `removed_path`, if given. Both outputs are written, or neither is.
    """
    outputs = _resolve_outputs(inputs, path, removed_path)
    targets = [output.path for output in outputs]
    tree = list_tree(inputs.sources, targets)  # Before the temporary files exist, which may be inside a source.
    _verify_inputs(inputs)
    removals = _collect_removals(inputs, removed, dropped)
    writers = [_Writer(inputs, tree, removals, is_clean=index == 0) for index in range(len(outputs))]
    with write_atomically(targets, inputs.source_paths) as temporary_paths:
        for writer, output, temporary_path in zip(writers, outputs, temporary_paths, strict=True):
            writer.write(output, temporary_path)
        _verify_inputs(inputs)
    not_copied = dict.fromkeys([*tree.excluded, *(skipped for writer in writers for skipped in writer.not_copied)])
    not_removed = (*removals.not_removed, *writers[0].not_removed)
    return CleanSummary(tuple(sorted(writers[0].copied_unread)), tuple(not_copied), not_removed)


def _verify_inputs(inputs: Inputs) -> None:
    # Removed files too: one that was edited is no longer a copy.
    for file in inputs.files:
        verify_unchanged(file)


def _resolve_outputs(inputs: Inputs, path: PathLike, removed_path: PathLike | None) -> list[_Output]:
    if not inputs.sources or not all(source.path for source in inputs.sources):
        raise UsageError("A clean copy is made from files. Name them as the source, or filter by the report's groups.")
    for source in inputs.sources:
        if source.path and not (source.is_missing or source.path.is_file() or source.path.is_dir()):
            raise UsageError(f"{source.path} is a pipe, which cannot be read twice. Save it to a file first.")
        if len(inputs.sources) > 1 and source.name in (os.curdir, os.pardir):
            raise UsageError(f"--name {source.name!r} cannot name an entry of the output directory. Choose another.")
    clean = _resolve_output(inputs, path)
    if removed_path is None:
        return [clean]
    removed = _resolve_output(inputs, removed_path)
    if clean.path.is_relative_to(removed.path) or removed.path.is_relative_to(clean.path):
        raise UsageError(f"The outputs {path} and {removed_path} have the same name, or one is inside the other.")
    return [clean, removed]


def _resolve_output(inputs: Inputs, path: PathLike) -> _Output:
    name = os.fspath(path)
    output_suffix = get_suffix(name)
    is_joinable = all(
        get_suffix(location) in JSONL.suffixes for location in (name, *(file.location for file in inputs.files))
    )
    has_directory = any(source.path and source.path.is_dir() for source in inputs.sources)
    is_directory = not is_joinable and (len(inputs.sources) > 1 or has_directory)
    if is_directory and output_suffix in _TABLES:
        raise UsageError(
            f"Only JSON Lines files are joined. The output is a directory, so {path} must not end in {output_suffix}."
        )
    for file in [] if is_directory else inputs.files:
        suffixes = {input_suffix := get_suffix(file.location), output_suffix}
        if input_suffix in WORKBOOK.suffixes:
            raise create_unsupported_format_error(file)
        if len(suffixes) > 1 and suffixes <= _TABLES and not suffixes <= set(JSONL.suffixes):
            raise UsageError(f"{path} keeps the format of {file.key}. Give it a name that ends in {input_suffix}.")
    return _Output(inputs.resolve_output_path(path, is_directory), is_directory, name.lower().endswith(".gz"))


def _collect_removals(inputs: Inputs, removed: list[tuple[Provenance, int]], dropped: list[Skipped]) -> _Removals:
    removals = _Removals()
    text_counts = Counter(provenance.file for provenance, _ in removed if provenance.unit != "row")
    for provenance, row in removed:
        removals.rows[provenance.file].add(row)
    for skipped in dropped:
        if skipped.row is None:
            removals.whole_files.add(skipped.file)
        else:
            removals.rows[skipped.file].add(skipped.row)
    removals.whole_files -= inputs.partly_read_keys
    causes = {}
    for file in inputs.files:
        if file.key in text_counts and _has_unique_unread_part(file, inputs, text_counts):
            removals.rows.pop(file.key)
            causes[file.key] = "a part of it could not be read and may differ, so the file is kept whole"
        elif file.key in text_counts:
            options = inputs.get_options(file)
            # A workbook may hold sheets that were not read, so it is never removed whole.
            is_whole = get_suffix(file.location) not in WORKBOOK.suffixes and (
                not options.split or text_counts[file.key] == _count_documents(file, options)
            )
            (removals.whole_files if is_whole else removals.text_files).add(file.key)
        elif file.key in removals.rows and _must_stay_whole(file, inputs.get_options(file)):
            del removals.rows[file.key]
            causes[file.key] = "--clean cannot rewrite this format, so the file is kept whole"
    removals.not_removed = [
        Skipped(provenance.file, row, causes[provenance.file])
        for provenance, row in removed
        if provenance.file in causes
    ]
    return removals


def _must_stay_whole(file: SourceFile, options: ReadOptions) -> bool:
    """Return whether `file` has rows that no rewriter can remove. A workbook is refused instead: CSV can replace it."""
    is_workbook = get_suffix(file.location) in WORKBOOK.suffixes
    return not is_workbook and not Rewriter(file, options, frozenset(), invert=True).can_write_records()


def _has_unique_unread_part(file: SourceFile, inputs: Inputs, removed_keys: Container[str]) -> bool:
    """Return whether `file` was read only in part, and no kept file has the same bytes."""
    if file.key not in inputs.partly_read_keys:
        return False
    kept_files = (other for other in inputs.files if other.size == file.size and other.key not in removed_keys)
    return not any(filecmp.cmp(file.location, other.location, shallow=False) for other in kept_files)


def _count_documents(file: SourceFile, options: ReadOptions) -> int:
    return sum(len(batch.rows) for result in read_batches(file, options) for batch in result.batches)


def _find_unit(file: SourceFile, options: ReadOptions) -> str | None:
    """Return what the rows of `file` count ("row", "line" or "page"), or None if it has no documents."""
    return next((batch.provenance.unit for result in read_batches(file, options) for batch in result.batches), None)


def _open_output(path: Path, compress: bool) -> IO[bytes]:
    return cast("IO[bytes]", gzip.GzipFile(path, "wb", 6, mtime=0)) if compress else path.open("wb")


@dataclass
class _Writer:
    """Writes the clean copy or, unless `is_clean`, its complement."""

    inputs: Inputs
    tree: Tree
    removals: _Removals
    is_clean: bool
    copied_unread: list[str] = field(default_factory=list)
    not_copied: list[Skipped] = field(default_factory=list)
    not_removed: list[Skipped] = field(default_factory=list)

    def write(self, output: _Output, temporary_path: Path) -> None:
        if output.is_directory:
            self._write_directory(temporary_path)
        elif self.tree.directories or len(self.inputs.sources) > 1:
            self._write_joined(temporary_path, output.is_gzipped)
        else:
            self._write_single_file(self.inputs.files[0], temporary_path, output.is_gzipped)

    def _is_partial(self, key: str) -> bool:
        return key in self.removals.rows and key not in self.removals.whole_files

    def _is_included(self, key: str) -> bool:
        return self._is_partial(key) or (key in self.removals.whole_files) != self.is_clean

    def _create_rewriter(self, file: SourceFile) -> Rewriter:
        if file.key in self.removals.whole_files:
            return Rewriter(file, self.inputs.get_options(file), frozenset(), invert=not self.is_clean)
        return Rewriter(
            file, self.inputs.get_options(file), self.removals.rows.get(file.key, frozenset()), self.is_clean
        )

    def _check_readable(self, key: str, path: Path) -> bool:
        try:
            path.open("rb").close()
        except OSError as error:
            if self._is_partial(key):
                raise
            self.not_copied.append(Skipped(key, None, error.strerror or str(error)))
            return False
        return True

    def _write_single_file(self, file: SourceFile, target: Path, compress: bool) -> None:
        is_excluded = not self._is_included(file.key)
        # An excluded table still gives its header or schema.
        options = self.inputs.get_options(file)
        if self._is_partial(file.key) or (
            is_excluded and _find_unit(file, options) == "row" and not _must_stay_whole(file, options)
        ):
            self._write_selection(file, target, compress)
        elif is_excluded:
            _open_output(target, compress).close()
        elif compress == is_gzipped(file):
            shutil.copyfile(file.path, target)
        else:
            with _open_output(target, compress) as output:
                self._create_rewriter(file).copy_content(output)

    def _write_selection(self, file: SourceFile, target: Path, compress: bool) -> bool:
        """Return whether any content was written."""
        rewriter = self._create_rewriter(file)
        with _open_output(target, compress) as output:
            if file.key in self.removals.text_files:
                rewriter.write_text_lines(output)
            else:
                self.not_removed += rewriter.write_records(output)
            return output.tell() > 0

    def _write_joined(self, target: Path, compress: bool) -> None:
        with _open_output(target, compress) as output:
            for file in self.inputs.files:
                if self._is_included(file.key) and self._check_readable(file.key, file.path):
                    self._create_rewriter(file).append_json_lines(output)
        if self.is_clean:
            read_keys = {file.key for file in self.inputs.files}
            unread_keys = [entry.key for entry in self.tree.files + self.tree.links if entry.key not in read_keys]
            cause = "it was not read, and the output is one JSON Lines file"
            self.not_copied += [Skipped(key, None, cause) for key in unread_keys]

    def _write_directory(self, root: Path) -> None:
        root.mkdir()
        files = {file.key: file for file in self.inputs.files}
        if self.is_clean:
            self._copy_directories_and_links(root)
        for entry in self.tree.files:
            file = files.get(entry.key)
            if (self._is_included(file.key) if file else self.is_clean) and self._check_readable(entry.key, entry.path):
                self._write_entry(entry, file, root / entry.relative_path)
        # Children first: writing in a directory needs permission and changes its modification time.
        for entry in reversed(self.tree.directories):
            if (target := root / entry.relative_path).exists():
                copy_times(entry, target)
                copy_mode(entry, target)

    def _copy_directories_and_links(self, root: Path) -> None:
        tree = self.tree
        keys = [entry.key for entry in tree.directories + tree.files + tree.links] + [
            skipped.file for skipped in tree.excluded
        ]
        parent_keys = {key.rpartition("/")[0] for key in keys}
        for entry in tree.directories:
            (root / entry.relative_path).mkdir(exist_ok=True)
            if entry.key not in parent_keys:
                self.copied_unread.append(entry.key)
        for entry in tree.links:
            try:
                # Path.readlink would normalize the link's text.
                (root / entry.relative_path).symlink_to(os.readlink(entry.path))  # noqa: PTH115
            except OSError as error:  # Some file systems have no links.
                self.not_copied.append(Skipped(entry.key, None, error.strerror or str(error)))
            else:
                copy_times(entry, root / entry.relative_path)
                self.copied_unread.append(entry.key)

    def _write_entry(self, entry: TreeEntry, file: SourceFile | None, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if file and self._is_partial(file.key):
            if not self._write_selection(file, target, is_gzipped(file)) and get_suffix(file.location) == ".json":
                target.unlink()  # The file was its records, and an empty file is not valid JSON.
                return
        else:
            shutil.copyfile(entry.path, target)
            copy_times(entry, target)
            if self.is_clean and not (file and self._was_read(file)):
                self.copied_unread.append(entry.key)
        copy_mode(entry, target)

    def _was_read(self, file: SourceFile) -> bool:
        suffix = get_suffix(file.location)
        is_document = get_format(suffix) is not TEXT or suffix in _PROSE_SUFFIXES
        return file.size > 0 and (is_document or _find_unit(file, self.inputs.get_options(file)) is not None)
