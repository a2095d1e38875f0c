"""Terminal output. Rich is imported on first use, so that --help does not load it."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import typer

from ir_engine.util.progress import AdvanceCallback
from ir_engine.util.serialization import to_json_value

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress
    from rich.text import Text

SKIPPED_EXIT_STATUS = 3
_MAX_LISTED_SKIPPED = 20
_PIPE_WIDTH = 10_000  # Wide enough that a table row stays on one line.
# Control characters, bidirectional formatting characters and surrogates.
_UNSAFE_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def print_json(result: Any) -> None:
    print(json.dumps(to_json_value(result), indent=2 if sys.stdout.isatty() else None), flush=True)


def _sanitize_text(value: object) -> str:
    """Replace each character that could control a terminal by a space, so that offsets stay valid."""
    return _UNSAFE_CHARACTER.sub(" ", str(value))


def style_text(value: object, style: str = "", spans: Iterable[Sequence[int]] = ()) -> Text:
    """Return sanitized text on one line, in a Rich `style`, with the character ranges in `spans` highlighted."""
    from rich.text import Text

    text = Text(re.sub("[\n\t]", " ", _sanitize_text(value)), style)
    for start, end in spans:
        text.stylize("bold yellow", start, end)
    return text


@cache
def _create_console(stderr: bool, stream: object) -> Console:
    from rich.console import Console

    class PipeConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # Rich would exit with status 1.

    return PipeConsole(stderr=stderr, markup=False, emoji=False, highlight=False)


def get_console(stderr: bool = False) -> Console:
    """Return the console of the current `sys.stdout` or `sys.stderr`, which a caller may have replaced."""
    return _create_console(stderr, sys.stderr if stderr else sys.stdout)


def print_line(*parts: object, indent: int = 0, stderr: bool = False) -> None:
    """Print plain values and styled text as one line. An indented line is wrapped on a terminal."""
    from rich.text import Text

    console = get_console(stderr)
    text = Text.assemble(*(part if isinstance(part, Text) else _sanitize_text(part) for part in parts))
    for line in text.wrap(console, console.width - indent) if console.is_terminal and indent else [text]:
        console.print(Text.assemble(" " * indent, line), soft_wrap=True)


def print_text(text: str) -> None:
    """Print a document's text unwrapped, with its tabs and form feeds. Other control characters become spaces."""
    print("\f".join(map(_sanitize_text, text.replace("\r\n", "\n").removesuffix("\n").split("\f"))))


def print_note(message: object) -> None:
    """Print a message that is not part of the result, on stderr."""
    print_line(message, stderr=True)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table of numbers, plain values and styled text. Numeric columns are right-aligned."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column, heading in enumerate(headings):
        is_numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(style_text(heading), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else style_text(_format_cell(cell)) for cell in row))
    console = get_console()
    options = console.options if console.is_terminal else console.options.update_width(_PIPE_WIDTH)
    for line in console.render_lines(table, options, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def _format_cell(cell: object) -> object:
    if isinstance(cell, float):
        return f"{cell:,.3f}" if abs(cell) < 100 else f"{cell:,.1f}"
    return f"{cell:,}" if isinstance(cell, int) else "" if cell is None else cell


def exit_if_skipped(skipped: Sequence[object]) -> None:
    """If any input was skipped, list it and exit with `SKIPPED_EXIT_STATUS`."""
    if skipped:
        print_line(style_text(f"Skipped {len(skipped):,}:", "yellow"), stderr=True)
        for item in skipped[:_MAX_LISTED_SKIPPED]:
            print_line(style_text(item), indent=2, stderr=True)
        if len(skipped) > _MAX_LISTED_SKIPPED:
            print_line(f"and {len(skipped) - _MAX_LISTED_SKIPPED:,} more; --json lists them all", indent=2, stderr=True)
        raise typer.Exit(SKIPPED_EXIT_STATUS)


class ProgressBars:
    """A `ProgressListener` that draws the running steps on stderr, and clears them when the last one ends."""

    _display: Progress | None = None

    @contextmanager
    def __call__(self, label: str, total: float | None) -> Iterator[AdvanceCallback]:
        from rich import progress

        display = self._display = self._display or progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[remaining_label]}"),
            progress.TimeRemainingColumn(),
            console=get_console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = display.add_task(_sanitize_text(label), total=total, remaining_label="left:" if total else "")
        display.start()
        try:
            yield lambda amount: display.advance(task, amount)
        finally:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
