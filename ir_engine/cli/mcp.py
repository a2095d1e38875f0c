"""The `mcp` command."""

import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import ir_engine
from ir_engine.cli import options
from ir_engine.cli.indexing import format_changes, print_file_notes
from ir_engine.cli.output import exit_if_skipped, print_note


def serve_mcp(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="Files or directories to index first.")
    ] = None,
    *,
    index_name: options.IndexName = None,
    watch: Annotated[bool, Option("--watch", help="Update the index whenever a source changes.")] = False,
) -> None:
    """Let an assistant search an index, by the Model Context Protocol over stdio.

    Example: ir-engine mcp ~/notes -i ~/indexes/notes --watch
    """
    if not find_spec("mcp"):
        raise ir_engine.UsageError("The MCP server needs the `mcp` package: install ir-engine with its `mcp` extra.")
    if sources and "-" in sources:
        raise ir_engine.UsageError("Standard input carries the protocol, so SOURCE cannot be -. Name a file instead.")
    from ir_engine.mcp.server import serve_stdio

    path = options.resolve_index_path(index_name)
    with suppress(KeyboardInterrupt):
        serve_stdio(path, (lambda: _update_index(path, sources)) if sources else None, watch)
    # A normal exit would wait for the threads of a running build. Commits are atomic, so abandoning one is safe.
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(0)


def _update_index(path: Path, sources: list[str]) -> None:
    if changes := ir_engine.Index.build_or_update(path, sources).changes:
        print_note(format_changes(path, changes))
        print_file_notes(changes)
        with suppress(Exit):  # The documents that could be read are served regardless.
            exit_if_skipped(changes.skipped)
