"""The options that several commands share, and the index that `-i` selects."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import ir_engine

INDEX_VARIABLE = "IR_ENGINE_INDEX"
_MAX_LISTED_INDEXES = 20
_MANIFEST_PATTERN = "*/manifest.ire"  # Indexes are not opened to be listed: that would convert an older format.

IndexName = Annotated[
    str | None,
    Option(
        "--index",
        "-i",
        metavar="INDEX",
        help=f"A path, or a bare name for indexes/NAME. The default is ${INDEX_VARIABLE}, or else indexes/default.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Count = Annotated[int, Option("-k", min=1, metavar="N", help="How many to list.")]
Scheduler = Annotated[str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")]
EmbeddingModel = Annotated[
    str | None,
    Option("--embedding-model", metavar="MODEL", help="Embed passages with this Hugging Face model or directory."),
]
SourceNames = Annotated[
    list[str] | None, Option("--name", metavar="NAME", help="A source's name in ids; one for each source.")
]
IdField = Annotated[str | None, Option("--id-field", metavar="NAME", help="The column of ids.")]
TitleField = Annotated[str | None, Option("--title-field", metavar="NAME", help="The column of titles.")]
TextFields = Annotated[list[str] | None, Option("--text-field", metavar="NAME", help="A column of text; repeatable.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text files that are not Unicode, such as cp1252.")
]
Split = Annotated[
    Literal["page", "section", "paragraph", "line"] | None,
    Option("--split", help="Make each such part of a file a document."),
]


def resolve_index_path(name: str | None, default: str = "default") -> Path:
    """Return the index directory for the value of `-i`. The environment overrides only the `default` "default"."""
    name = name or (default == "default" and os.environ.get(INDEX_VARIABLE)) or default
    is_bare_name = Path(name).name == name and name not in ("..", "~")
    return Path("indexes", name) if is_bare_name else Path(name).expanduser()


def open_index(name: str | None) -> ir_engine.Index:
    """Open the index that `-i` selects. If it is missing, the error lists the indexes that exist."""
    path = resolve_index_path(name)
    try:
        return ir_engine.Index.open(path)
    except ir_engine.NoIndexError as error:
        lines = [str(error)]
        if not name and os.environ.get(INDEX_VARIABLE):
            lines.append(f"{INDEX_VARIABLE} selects this path.")
        if names := _list_index_names(path):
            unlisted_count = len(names) - _MAX_LISTED_INDEXES
            suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
            lines.append(f"Existing indexes, for -i: {', '.join(names[:_MAX_LISTED_INDEXES])}{suffix}")
        raise ir_engine.NoIndexError("\n".join(lines)) from None


def _list_index_names(missing_path: Path) -> list[str]:
    """Return the value of `-i` for each index in indexes/, in the working directory, and beside or in the path."""
    names: dict[Path, str] = {}
    for directory in (Path("indexes"), Path(), missing_path.parent, missing_path):
        for path in sorted(manifest.parent for manifest in directory.glob(_MANIFEST_PATTERN)):
            name = path.name if directory == Path("indexes") else f"{directory}/{path.name}"
            names.setdefault(path.resolve(), name)
    return list(names.values())
