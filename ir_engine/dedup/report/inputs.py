"""The sources of a report, which its outputs must never overwrite."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ir_engine.errors import UsageError
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.source import Source, SourceFile
from ir_engine.util.atomic_write import PathLike, resolve_output_path

REPORT_SUFFIXES = (".html", ".htm", ".csv", ".json")


@dataclass(frozen=True)
class IndexOrigin:
    """The index of a report. Its sources are scanned only when an output is written."""

    directory: Path
    source_paths: list[Path | None]  # None for records and pipes.
    scan_inputs: Callable[[], Inputs]


@dataclass(frozen=True)
class Inputs:
    sources: list[Source]  # Empty for an index, until `IndexOrigin.scan_inputs` runs.
    against: list[Source]
    options: ReadOptions
    partly_read_keys: frozenset[str] = frozenset()  # Files with documents and an error without a row: a damaged page.
    arguments: tuple[str, ...] = ()  # The options of `dedup` that repeat the search, without any path.
    index: IndexOrigin | None = None
    get_indexed_options: Callable[[str], ReadOptions] | None = None  # By file key. They override `options`.
    clean_error: str = ""  # Why the rows of an index cannot be removed from its files.

    @property
    def files(self) -> list[SourceFile]:
        return [file for source in self.sources for file in source.files]

    @property
    def source_paths(self) -> list[Path]:
        """The paths of `sources` and `against`. An output gets no wider read permissions than these have."""
        return [source.path for source in self.sources + self.against if source.path]

    def get_options(self, file: SourceFile) -> ReadOptions:
        return self.get_indexed_options(file.key) if self.get_indexed_options else self.options

    def resolve_output_path(self, path: PathLike, is_directory: bool = False) -> Path:
        files = (file.path for source in self.sources + self.against for file in source.files)
        return resolve_output_path(path, files, is_directory)

    def resolve_report_path(self, path: PathLike) -> Path:
        if Path(path).suffix.lower() not in REPORT_SUFFIXES:
            raise UsageError(f"The report path {path} must end in .html, .csv or .json.")
        return self.resolve_output_path(path)
