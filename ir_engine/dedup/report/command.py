"""The shell command that repeats a report's search and writes its clean copy, from any working directory."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ir_engine.dedup.settings import Settings
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.source import Source, escape_file_name


class CleanCommand(NamedTuple):
    """The parts of the `dedup` command that applies a decisions file.

    Attributes:
        prefix: The command without `--decisions` and `--clean`, quoted for a POSIX shell.
        output_path: An unused path for `--clean`, not quoted.
    """

    prefix: str
    output_path: str


def format_options(values: Mapping[str, str | Iterable[str] | None]) -> list[str]:
    """Return `--NAME VALUE` for each value of each option. None omits the option."""
    return [
        argument
        for name, value in values.items()
        for item in ([value] if isinstance(value, str) else value or ())
        for argument in (f"--{name}", item)
    ]


def list_match_arguments(settings: Settings) -> list[str]:
    """Return the options that select `settings`."""
    defaults = Settings()
    return format_options(
        {
            "threshold": repr(settings.threshold),
            "method": None if settings.method == defaults.method else settings.method,
            "keep": None if settings.keep == defaults.keep else settings.keep,
            "key": None if settings.keys is None else settings.keys or "",
            "ignore-field": settings.ignore_fields,
        }
    )


def list_read_arguments(sources: Sequence[Source], options: ReadOptions) -> list[str]:
    """Return the options that give `sources` their names, and read them with `options`."""
    is_renamed = any(source.path and source.name != escape_file_name(source.path.name) for source in sources)
    values = {
        "name": [source.name for source in sources] if is_renamed else None,
        "id-field": options.columns.id_field,
        "title-field": options.columns.title_field,
        "text-field": options.columns.text_fields,
        "split": options.split,
        "encoding": options.encoding,
    }
    return format_options(values) + ["--no-header"] * (not options.header) + ["--ocr"] * options.ocr


def format_command(arguments: Iterable[str]) -> str:
    """Return the `dedup` command with `arguments`."""
    return " ".join(map(_quote_argument, ["ir-engine", "dedup", *arguments]))


def _quote_argument(argument: str) -> str:
    if argument.isprintable():
        return shlex.quote(argument)
    # A page cannot hold control characters or undecodable bytes, so they become octal escapes.
    return "$'" + "".join(f"\\{byte:03o}" for byte in os.fsencode(argument)) + "'"


def choose_output_path(source_paths: Sequence[Path]) -> str:
    """Return a path beside the first source that does not exist. One file keeps its suffixes."""
    first = source_paths[0]
    is_single_file = len(source_paths) == 1 and not first.is_dir()
    suffix = "".join(first.suffixes[-2 if first.suffix.lower() == ".gz" else -1 :]) if is_single_file else ""
    stem = str(first).removesuffix(suffix)
    stem = stem if stem.isprintable() else "~/documents"
    paths = (f"{stem}-clean{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1))
    return next(path for path in paths if not os.path.lexists(Path(path).expanduser()))
