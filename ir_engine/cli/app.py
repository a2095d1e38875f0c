"""The command table, the format of --help, and the mapping of errors to exit statuses."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Annotated, Any

import typer

from ir_engine.cli import dedup, evaluation, explore, indexing, mcp, search, serve, words
from ir_engine.cli.output import ProgressBars, print_line, print_note, style_text
from ir_engine.cli.signals import Terminated, interrupt_on_termination
from ir_engine.errors import IREngineError, UsageError
from ir_engine.util.progress import logger, watch_progress

COMMANDS: dict[str, Callable[..., None]] = {
    "index": indexing.index_sources,
    "search": search.search_index,
    "retrieve": search.retrieve_passages,
    "get": search.print_document,
    "dedup": dedup.deduplicate_documents,
    "serve": serve.serve_index,
    "mcp": mcp.serve_mcp,
    "similar": search.find_similar,
    "compare": search.compare_texts,
    "phrases": explore.list_phrases,
    "themes": explore.list_themes,
    "clusters": explore.list_clusters,
    "categorize": explore.categorize_documents,
    "senses": explore.list_senses,
    "words": words.list_words,
    "eval": evaluation.evaluate_ranking,
    "tune": evaluation.tune_themes,
    "info": indexing.describe_index,
    "delete": indexing.delete_documents,
    "refit": indexing.refit_index,
    "check": indexing.check_index,
}
# Typer's notation for an option's range: "[x>=1]", "[0<=x<=9]", or the end of "[default: 10; x>=1]".
_RANGE_NOTATION = re.compile(r"\s*\[(?:\d+<=)?x[<>]=\d+\]|; (?:\d+<=)?x[<>]=\d+")

app = typer.Typer(
    name="ir-engine",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


class _Command(typer.core.TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Reject a repeated `-i`, of which the parser would keep only the last value."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        if sum(parameter.name == "index_name" for parameter in occurrences) > 1:
            ctx.fail("-i/--index is repeated, but a command uses one index. Give it once.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the parameters without Python types, such as `<list[str]>`, and without range notation."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                kind = parameter.param_type_name
                label = record[0].partition(" ")[0] if kind == "argument" else record[0]
                sections.setdefault(f"{kind.title()}s", []).append((label, _RANGE_NOTATION.sub("", record[1])))
        for title, rows in sorted(sections.items()):
            with formatter.section(title):
                formatter.write_dl(rows)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"ir-engine {version('ir-engine')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Search your own documents by words and themes, see why each hit is there, and find the copies.

    Start with: ir-engine serve --demo
    """


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "listed", False):  # That marks skipped input, which the command lists in full.
            print_note(record.getMessage())


@contextmanager
def _report_progress() -> Iterator[None]:
    """Print the library's log messages on stderr, and its progress bars if stderr is a terminal."""
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler := _NoteHandler())
        stack.callback(logger.removeHandler, handler)
        if sys.stderr.isatty():
            stack.enter_context(watch_progress(ProgressBars()))
        yield


def _handle_errors(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run_command(**arguments: Any) -> None:
        try:
            with interrupt_on_termination(), _report_progress():
                command(**arguments)
                sys.stdout.flush()
        except BrokenPipeError:  # The reading process, such as `head`, has exited.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except Terminated as termination:
            with suppress(OSError):  # After SIGHUP, the terminal is closed.
                print_note(f"Terminated by {termination.signal.name}.")
            raise typer.Exit(128 + termination.signal) from None
        except KeyboardInterrupt:
            print_note("Interrupted.")
            raise typer.Exit(130) from None
        except (IREngineError, OSError, MemoryError) as error:
            print_line(style_text("Error: ", "bold red"), str(error) or "Out of memory.", stderr=True)
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None

    return run_command


for _name, _command in COMMANDS.items():
    app.command(_name, cls=_Command, short_help=(_command.__doc__ or "").partition("\n")[0])(_handle_errors(_command))
