"""The `words` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import ir_engine
from ir_engine.cli import options
from ir_engine.cli.output import print_json, print_line, print_note, print_table, style_text
from ir_engine.util.plurals import format_count

# The arguments that each mode of the command rejects.
_INCOMPATIBLE_ARGUMENTS = {
    "--content": ("WORD", "--space", "--dimensions", "--hash", "--trace", "--export"),
    "--export": ("WORD", "--hash", "--trace"),
    "--trace": ("--hash",),
}


def list_words(
    words: Annotated[list[str] | None, Argument(metavar="WORD", help="A word or a phrase.")] = None,
    *,
    index_name: options.IndexName = None,
    k: options.Count = 10,
    space: Annotated[
        Literal["ppmi", "random", "lsa"] | None,
        Option(help="Window counts reduced by SVD (the default), random indexing, or the themes."),
    ] = None,
    dimensions: Annotated[int | None, Option(metavar="N", help="The length of a vector.")] = None,
    hash: Annotated[Literal["fly", "lsh"] | None, Option(help="Compare hashes, not vectors.")] = None,
    content: Annotated[bool, Option("--content", help="Rank words from content words to stopwords.")] = False,
    trace: Annotated[int | None, Option(metavar="N", help="List the context words of this random dimension.")] = None,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write the space in word2vec's text format.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the words and phrases that are used most like a word.

    Example: ir-engine words orbit --space random
    """
    word = None if words is None else " ".join(words)
    _validate_combination(
        {
            "WORD": word,
            "--space": space,
            "--dimensions": dimensions,
            "--hash": hash,
            "--content": content or None,
            "--trace": trace,
            "--export": export,
        }
    )
    if content:
        _print_content_ranking(options.open_index(index_name), k, as_json)
    elif export is not None:
        word_space = options.open_index(index_name).word_space(space or "ppmi", dimensions)
        word_space.export(export)
        if as_json:
            return print_json({"path": export, "words": len(word_space), "dimensions": word_space.dimensions})
        print_line(f"Wrote {format_count(len(word_space), 'vector')} of {word_space.dimensions} dimensions to {export}")
    elif trace is not None:
        contexts = options.open_index(index_name).word_space(space or "random", dimensions).trace(trace, word, k)
        if as_json:
            return print_json({"dimension": trace, "word": word, "contexts": contexts})
        _print_words(["Context word", "Weight"], [(context.text, context.weight) for context in contexts])
    elif word is not None:
        neighbours = options.open_index(index_name).words(word, k, space or "ppmi", hash, dimensions)
        if as_json:
            return print_json({"word": word, "space": space or "ppmi", "hash": hash, "neighbours": neighbours})
        _print_words(["Word", "Similarity", "Uses"], [(each.text, each.similarity, each.count) for each in neighbours])
    else:
        raise ir_engine.UsageError("Give a word, as in `ir-engine words orbit`, or --content, --trace or --export.")


def _validate_combination(arguments: dict[str, object]) -> None:
    for mode, incompatible in _INCOMPATIBLE_ARGUMENTS.items():
        for name in incompatible:
            if arguments[mode] is not None and arguments[name] is not None:
                raise ir_engine.UsageError(f"{mode} does not go with {name}. Omit one of them.")


def _print_words(headings: list[str], rows: list[tuple[object, ...]]) -> None:
    print_table(headings, rows) if rows else print_note("No word is related.")


def _print_content_ranking(index: ir_engine.Index, k: int, as_json: bool) -> None:
    """Print up to `k` words from each end of the ranking. The two ends never overlap."""
    ranking = index.content_words(None)
    top_count = min(k, (len(ranking) + 1) // 2)
    top, bottom = ranking[:top_count], ranking[top_count:][-k:]
    if as_json:
        return print_json({"content": top, "function": bottom})
    rows: list[tuple[object, ...]] = [
        (word.text, word.burstiness, word.rarity, word.documents, word.count) for word in top + bottom
    ]
    if omitted_count := len(ranking) - len(rows):
        rows.insert(top_count, (style_text(f"({omitted_count:,} more)", "dim"), None, None, None, None))
    print_table(["Word", "Burstiness", "Rarity", "Documents", "Uses"], rows)
