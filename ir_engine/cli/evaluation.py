"""The commands that measure the ranking."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import ir_engine
from ir_engine.cli import options
from ir_engine.cli.output import print_json, print_line, print_table
from ir_engine.util.plurals import format_count

_BAR_WIDTH = 30


def evaluate_ranking(
    directory: Annotated[
        Path, Argument(metavar="DIRECTORY", help="Contains queries.jsonl, qrels, and corpus.jsonl or a subdirectory.")
    ],
    mode: Annotated[Literal["hybrid", "keyword", "theme"] | None, Option(help="Evaluate only this mode.")] = None,
    run_file: Annotated[
        Path | None, Option(metavar="FILE", help="Write the hits of that mode, or of hybrid, as a TREC run.")
    ] = None,
    themes: Annotated[int, Option(min=1, metavar="N", help="How many themes to fit.")] = 128,
    language: Annotated[str, Option(metavar="NAME", help="The language of the collection.")] = "auto",
    embedding_model: options.EmbeddingModel = None,
    as_json: options.Json = False,
) -> None:
    """Evaluate the ranking on a judged collection.

    Example: ir-engine eval scifact --mode hybrid --run-file scifact.run
    """
    result = ir_engine.evaluate(
        directory, mode, run_file, themes=themes, language=language, embedding_model=embedding_model
    )
    if as_json:
        return print_json(result)
    print_line(f"{format_count(result.documents, 'document')}, {format_count(result.queries, 'query', 'queries')}")
    measure_names = next(iter(result.scores.values()))
    print_table(("Mode", *measure_names), [(name, *scores.values()) for name, scores in result.scores.items()])


def tune_themes(
    index_name: options.IndexName = None,
    judged: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Contains your queries.jsonl and qrels for this index.")
    ] = None,
    themes: Annotated[list[int] | None, Option(metavar="N", help="A theme count to evaluate; repeatable.")] = None,
    apply: Annotated[bool, Option("--apply", help="Refit the index with the best count.")] = False,
    as_json: options.Json = False,
) -> None:
    """Choose the number of themes by results on held-out queries.

    Example: ir-engine tune --apply
    """
    tuning = options.open_index(index_name).tune(judged, themes=themes, apply=apply)
    if as_json:
        return print_json(tuning)
    queries = format_count(tuning.queries, "query", "queries")
    print_line(f"nDCG@10 on {queries}, {'judged by you' if tuning.judged else 'held out of the documents'}")
    print_table(
        ("Themes", "Theme mode", "Hybrid", ""),
        [(point.themes, point.theme, point.hybrid, "█" * round(_BAR_WIDTH * point.hybrid)) for point in tuning.points],
    )
    if tuning.best == tuning.present:
        print_line(f"Keep {tuning.best}: no other number is clearly better.")
    else:
        print_line(
            f"Best: {tuning.best}. ", "The index now has that many." if tuning.applied else "Use it with --apply."
        )
