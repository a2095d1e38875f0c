"""The commands that retrieve and compare documents."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ir_engine
from ir_engine.cli import options
from ir_engine.cli.output import print_json, print_line, print_note, print_table, print_text, style_text
from ir_engine.util.plurals import format_count

_MAX_FACET_VALUES = 10
_MAX_LISTED_COPIES = 5
_MAX_TITLE_LENGTH = 200
_MAX_PASSAGE_LENGTH = 2000
_LINE_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?")
_QUERY_ARGUMENT = Argument(metavar="QUERY", help="Put -- before a query that starts with a minus.")

Mode = Annotated[Literal["hybrid", "keyword", "theme"], Option(help="How to rank.")]
Query = Annotated[list[str], _QUERY_ARGUMENT]
Syntax = Annotated[bool | None, Option("--syntax/--plain", help="Always, or never, parse operators.")]
Explain = Annotated[bool, Option("--explain", help="Show the components of each score.")]


def search_index(
    words: Annotated[list[str] | None, _QUERY_ARGUMENT] = None,
    *,
    index_name: options.IndexName = None,
    k: options.Count = 10,
    mode: Mode = "hybrid",
    explain: Explain = False,
    fold: Annotated[bool, Option("--fold", help="Show copies as one hit.")] = False,
    sort: Annotated[str | None, Option(metavar="FIELD", help="Order by a field; -FIELD for descending.")] = None,
    facet_fields: Annotated[
        list[str] | None, Option("--facet", metavar="FIELD", help="Count the matches by a field; repeatable.")
    ] = None,
    cluster: Annotated[int | None, Option(min=0, metavar="N", help="Search only this cluster, or list it.")] = None,
    theme: Annotated[int | None, Option(min=0, metavar="N", help="Search only this theme, or list it.")] = None,
    offset: Annotated[int, Option(min=0, metavar="N", help="Skip the first N hits.")] = 0,
    syntax: Syntax = None,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write all matches to a .jsonl or .csv file.")] = None,
    as_json: options.Json = False,
) -> None:
    """Find documents by words and themes.

    Example: ir-engine search '"heat shield" year:>2020' --explain
    """
    if not words and cluster is None and theme is None:
        raise ir_engine.UsageError("Missing argument 'QUERY'. Give a query, --cluster N or --theme N.")
    index, query = options.open_index(index_name), " ".join(words or ())
    selection: dict[str, Any] = {"sort": sort, "fold": fold, "syntax": syntax, "cluster": cluster, "theme": theme}
    results = index.search(query, k, mode, offset=offset, **selection)
    facets = {field: results.facets(field) for field in facet_fields or ()}
    if export:
        hit_count = index.export(query, export, mode=mode, **selection)
        print_note(f"Wrote {format_count(hit_count, 'hit')} to {export}.")
    suggestion = results.suggest_query()
    if as_json:
        return print_json({**results.to_dict(explain), "suggestion": suggestion, "facets": facets})
    if results.note:
        print_note(results.note)
    theme_hit_count = sum(hit.by_theme for hit in results)
    print_line(
        format_count(results.total, "match", "matches") if results.total else "No matches",
        f", and {theme_hit_count} here by theme alone" if theme_hit_count else "",
        style_text(f"  read as: {results.understood:.200}" if results.understood else "", "dim"),
    )
    if suggestion:
        print_line("Did you mean: ", style_text(suggestion, "bold"))
    _print_hits(results, explain, (sort or "").lstrip("-"))
    for field, counts in facets.items():
        print_line()
        print_table((field, "Matches"), [(str(value), count) for value, count in counts.items()][:_MAX_FACET_VALUES])
        if len(counts) > _MAX_FACET_VALUES:
            print_line(style_text(f"and {len(counts) - _MAX_FACET_VALUES:,} more", "dim"))
    if results.has_more:
        print_line("\n", style_text(f"More with --offset {offset + k}", "dim"))


def _print_hits(results: ir_engine.Results, explain: bool, sort_field: str = "") -> None:
    indent = len(str(results.offset + len(results))) + 2
    for rank, hit in enumerate(results, results.offset + 1):
        print_line(f"\n{rank:>{indent - 2}}. ", style_text(hit.title[:_MAX_TITLE_LENGTH] or hit.id, "bold"))
        print_line(style_text(_format_metadata(hit, sort_field), "dim"), indent=indent)
        if hit.snippet.text:
            print_line(style_text(hit.snippet.text, spans=hit.snippet.spans), indent=indent)
        if hit.copies:
            listed, unlisted = hit.copies[:_MAX_LISTED_COPIES], hit.copies[_MAX_LISTED_COPIES:]
            suffix = f" and {len(unlisted):,} more" if unlisted else ""
            print_line(style_text(f"Copies: {', '.join(listed)}{suffix}", "cyan"), indent=indent)
        if explain:
            explanation = hit.explain()
            for component in explanation.parts:
                print_line(
                    style_text(f"{component.value:+7.3f}  ", "green"),
                    style_text(f"{component.kind:<12}", "dim"),
                    style_text(component.label),
                    indent=indent,
                )
            if explanation.linking:
                linking_terms = ", ".join(explanation.linking)
                print_line(style_text(f"Linked to the query by: {linking_terms}", "cyan"), indent=indent)


def _format_metadata(hit: ir_engine.Hit, sort_field: str) -> str:
    sort_value = next((value for name, value in hit.extras.items() if name.lower() == sort_field.lower()), None)
    parts = [
        hit.id if hit.title else "",
        hit.heading[-_MAX_TITLE_LENGTH:],
        hit.snippet.location if hit.id.startswith(hit.file) else f"{hit.file}, {hit.snippet.location}",
        "" if sort_value is None else f"{sort_field} {sort_value}",
        f"score {hit.score:.3f}",
        "by theme, shares no word" if hit.by_theme else "",
    ]
    return " · ".join(filter(None, parts))


def retrieve_passages(
    words: Query,
    *,
    index_name: options.IndexName = None,
    k: options.Count = 10,
    max_words: Annotated[int | None, Option(min=1, metavar="N", help="Trim the passages to N words in total.")] = None,
    min_confidence: Annotated[float, Option(metavar="X", help="Omit passages with a confidence below X.")] = 0,
    syntax: Syntax = None,
    as_json: options.Json = False,
) -> None:
    """Print the passages that best answer a query.

    Example: ir-engine retrieve "why does a heat shield fail" --max-words 300
    """
    query = " ".join(words)
    passages = options.open_index(index_name).retrieve(query, k, max_words, None, syntax, min_confidence)
    if as_json:
        return print_json({"query": query, "passages": passages})
    print_line(format_count(len(passages), "passage") if passages else "No passages")
    indent = len(str(len(passages))) + 2
    for rank, passage in enumerate(passages, 1):
        title = passage.title[:_MAX_TITLE_LENGTH] or passage.document_id
        print_line(f"\n{rank:>{indent - 2}}. ", style_text(title, "bold"))
        metadata = [
            passage.document_id if passage.title else "",
            passage.heading[-_MAX_TITLE_LENGTH:],
            f"page {passage.page}" if passage.page else f"line {passage.line}" if passage.line else "",
            f"confidence {passage.confidence:.2f}",
        ]
        print_line(style_text(" · ".join(filter(None, metadata)), "dim"), indent=indent)
        if passage.url:
            print_line(" " * indent, style_text(passage.url, "cyan"))  # Not wrapped, so that it stays clickable.
        for line in passage.text.splitlines():
            print_line(line.expandtabs(4), indent=indent)


def print_document(
    id: Annotated[str, Argument(metavar="ID", help="A document's id.")],
    *,
    index_name: options.IndexName = None,
    page: Annotated[int | None, Option(min=1, metavar="N", help="Print only this page.")] = None,
    lines: Annotated[str | None, Option(metavar="A-B", help="Print only these lines of the original file.")] = None,
    as_json: options.Json = False,
) -> None:
    """Print the text of a document, or one page or some lines of it.

    Example: ir-engine get manual.pdf --page 12
    """
    if page is not None and lines is not None:
        raise ir_engine.UsageError("Give either --page or --lines, not both.")
    line_range = None if lines is None else _parse_line_range(lines)
    document = options.open_index(index_name).get(id)
    text = document.get_page(page) if page else document.get_lines(*line_range) if line_range else document.text
    print_json(document.to_dict() | {"text": text}) if as_json else print_text(text)


def _parse_line_range(value: str) -> tuple[int, int]:
    if not (match := _LINE_RANGE.fullmatch(value)):
        raise ir_engine.UsageError(f"--lines must be a range such as 10-40, or one line number, not {value!r}.")
    return int(match[1]), int(match[2] or match[1])


def find_similar(
    id: Annotated[str, Argument(metavar="ID", help="A document's id.")],
    index_name: options.IndexName = None,
    k: options.Count = 10,
    mode: Mode = "hybrid",
    explain: Explain = False,
    as_json: options.Json = False,
) -> None:
    """Find the documents most similar to a document.

    Example: ir-engine similar p17
    """
    results = options.open_index(index_name).similar(id, k, mode)
    if as_json:
        return print_json(results.to_dict(explain))
    print_line(f"Like {id}:" if results else f"No document is like {id}.")
    _print_hits(results, explain)


def compare_texts(
    texts: Annotated[list[str] | None, Argument(metavar="TEXT", help="A word, or text in quotes.")] = None,
    ids: Annotated[list[str] | None, Option("--id", metavar="ID", help="A document to compare.")] = None,
    index_name: options.IndexName = None,
    as_json: options.Json = False,
) -> None:
    """Compare two texts, words or documents, theme by theme, and show their closest passages.

    Example: ir-engine compare "heat shield" --id p17
    """
    texts, ids = texts or [], ids or []
    if len(texts) + len(ids) != 2:
        raise ir_engine.UsageError("compare takes two sides, each a text in quotes or --id ID.")
    index = options.open_index(index_name)
    for text in filter(index.__contains__, texts):
        print_note(f"{text!r} is compared as text. For the document with that id, write --id before it.")
    documents = list(map(index.get, ids))
    comparison = index.compare(*texts, *documents)
    if as_json:
        return print_json(comparison)
    detail = f"  themes {comparison.theme_similarity:.3f}, terms {comparison.term_similarity:.3f}"
    print_line(style_text(f"Similarity {comparison.similarity:.3f}", "bold"), style_text(detail, "dim"))
    if comparison.shared:
        print_line("Shared: ", ", ".join(comparison.shared))
    if comparison.linking:
        print_line("Linked: ", ", ".join(f"{link.first} ~ {link.second}" for link in comparison.linking))
    full_texts = texts + [document.text for document in documents]
    if any(
        passage.start or passage.end < len(text) for passage, text in zip(comparison.passages, full_texts, strict=True)
    ):
        for side, passage in zip(("First", "Second"), comparison.passages, strict=True):
            position = passage.location or f"characters {passage.start:,} to {passage.end:,}"
            print_line()
            print_line(
                style_text(f"{side}: ", "bold"),
                ", ".join(filter(None, [" \u203a ".join(passage.heading_path), position])),
            )
            print_line(" ".join(passage.text.split())[:_MAX_PASSAGE_LENGTH], indent=2)
    if comparison.themes:
        print_line()
        print_table(("Theme", "First", "Second"), [(pair.label, pair.first, pair.second) for pair in comparison.themes])
