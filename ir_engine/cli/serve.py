"""The `serve` command."""

import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import ir_engine
from ir_engine.cli import options
from ir_engine.cli.indexing import Watch, format_changes, print_file_notes
from ir_engine.cli.output import exit_if_skipped, print_json, print_note

_TOKEN_VARIABLE = "IR_ENGINE_TOKEN"


def serve_index(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="Files or directories to index first.")
    ] = None,
    *,
    index_name: options.IndexName = None,
    watch: Watch = False,
    demo: Annotated[bool, Option("--demo", help="Search the documentation of Python's standard library.")] = False,
    embedding_model: options.EmbeddingModel = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="The default is the first free port from 8000.")
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar=_TOKEN_VARIABLE, metavar="SECRET", help="The token that each client must send.")
    ] = None,
    public: Annotated[bool, Option("--public", help="Let anyone read, without a token.")] = False,
    cors: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="Let this site's scripts call the API; repeatable.")
    ] = None,
    serve_originals: Annotated[
        bool, Option("--serve-originals", help="Let every client open the original files, not only a local one.")
    ] = False,
    trusted_proxy: Annotated[
        list[str] | None, Option(metavar="ADDRESS", help="A TLS proxy's IP address or network; repeatable.")
    ] = None,
    browser: Annotated[bool | None, Option(help="Open a browser. This is the default on a terminal.")] = None,
    as_json: options.Json = False,
) -> None:
    """Search and explore an index in a browser.

    Example: ir-engine serve --demo
    """
    if token is None:
        token = os.environ.get(_TOKEN_VARIABLE)  # Typer treats an empty variable as unset.
    if token is not None and not token.strip():
        raise ir_engine.UsageError(
            f"The token from --token or {_TOKEN_VARIABLE} is empty. Set it to a secret, or unset it."
        )
    if demo and sources:
        raise ir_engine.UsageError("--demo has its own documents. Give either --demo or sources.")
    path = options.resolve_index_path(index_name, "demo" if demo else "default")
    index = _open_demo_index(path) if demo else None
    if sources:
        index = ir_engine.Index.build_or_update(path, sources, embedding_model=embedding_model)
    elif embedding_model is not None:
        index = options.open_index(index_name) if index is None else index
        index.update([], embedding_model=embedding_model)
    if index is not None and index.changes:
        print_note(format_changes(path, index.changes))
        print_file_notes(index.changes)
        with suppress(Exit):  # The documents that could be read are served regardless.
            exit_if_skipped(index.changes.skipped)

    from ir_engine.web import serve

    with ir_engine.Watcher(path) if watch else nullcontext():
        serve(
            path,
            host=host,
            port=port,
            token=token,
            public=public,
            cors=cors or (),
            serve_originals=serve_originals,
            trusted_proxies=trusted_proxy or (),
            open_browser=sys.stdout.isatty() if browser is None else browser,
            announce=(lambda url: print_json({"index": path, "url": url})) if as_json else None,
        )


def _open_demo_index(path: Path) -> ir_engine.Index:
    with suppress(ir_engine.NoIndexError):
        return ir_engine.Index.open(path)
    print_note("Indexing the docstrings of Python's standard library.")
    return ir_engine.Index.build_or_update(path, ir_engine.read_stdlib_documents())
