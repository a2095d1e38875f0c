"""The commands that explore a corpus: phrases, themes, clusters, categorize and senses."""

from dataclasses import astuple
from typing import Annotated, Literal

from typer import Argument, Option

from ir_engine.cli import options
from ir_engine.cli.output import print_json, print_line, print_note, print_table, style_text
from ir_engine.errors import UsageError
from ir_engine.util.plurals import format_count

_MAX_LISTED_TITLES = 3
_MAX_LISTED_WORDS = 12
_MAX_LISTED_PREDICTIONS = 5

ClusterCount = Annotated[
    int | None, Option("-k", min=1, metavar="N", help="How many to find. By default it is chosen from the data.")
]


def _print_group(label: str, detail: str, ids: tuple[str, ...] = (), titles: tuple[str, ...] = ()) -> None:
    """Print the heading of a theme, cluster or sense, and its first documents."""
    print_line(style_text(label, "bold"), "  ", style_text(detail, "dim"))
    for id, title in zip(ids, titles[:_MAX_LISTED_TITLES], strict=False):
        print_line(style_text(title), "  ", style_text(id, "dim"), indent=2)


def list_phrases(
    query: Annotated[str | None, Argument(metavar="TEXT", help="List only the phrases that contain this.")] = None,
    index_name: options.IndexName = None,
    k: options.Count = 50,
    sort: Annotated[Literal["llr", "pmi", "count"], Option(help="The score to sort by.")] = "llr",
    as_json: options.Json = False,
) -> None:
    """List the collocations of the corpus.

    Example: ir-engine phrases -k 20 --sort pmi
    """
    phrases = options.open_index(index_name).phrases(k, sort, query=query)
    if as_json:
        print_json(phrases)
    elif phrases:
        rows = [(phrase.text, phrase.count, phrase.pattern, phrase.llr, phrase.pmi) for phrase in phrases]
        print_table(("Phrase", "Count", "Pattern", "LLR", "PMI"), rows)
    elif query:
        print_note(f"No phrase contains {query!r}.")
    else:
        print_note("No phrases: the corpus is too small for any to be significant, or was indexed with --no-phrases.")


def list_themes(
    text: Annotated[str | None, Argument(metavar="TEXT", help="A word or text whose themes to list.")] = None,
    id: Annotated[str | None, Option("--id", metavar="ID", help="List the themes of this document.")] = None,
    k: Annotated[int | None, Option("-k", min=1, metavar="N", help="List only the N largest.")] = None,
    documents: Annotated[bool, Option("--documents", help="Show each theme's top documents.")] = False,
    index_name: options.IndexName = None,
    as_json: options.Json = False,
) -> None:
    """List the themes of the corpus, or of a word, text or document.

    Example: ir-engine themes "heat shield"
    """
    if text is not None and id is not None:
        raise UsageError("Give either a text or --id, not both.")
    index = options.open_index(index_name)
    themes = index.themes(text if id is None else index.get(id))[:k]
    if as_json:
        print_json(themes)
    elif not themes:
        print_note("No themes: no word of the input is in the theme model.")
    elif documents:
        for theme in themes:
            _print_group(theme.label, f"theme {theme.number}, {theme.share:.1%}", theme.documents, theme.titles)
    else:
        rows = [(theme.number, f"{theme.share:6.1%}", ", ".join(theme.terms)) for theme in themes]
        print_table(["Theme", " Share", "Terms"], rows)


def list_clusters(
    query: Annotated[str | None, Argument(metavar="QUERY", help="Cluster this query's top hits.")] = None,
    k: ClusterCount = None,
    words: Annotated[bool, Option("--words", help="Cluster the words, not the documents.")] = False,
    index_name: options.IndexName = None,
    as_json: options.Json = False,
) -> None:
    """Group the documents, a query's results or the words into labelled clusters.

    Example: ir-engine clusters -k 20
    """
    index = options.open_index(index_name)
    clusters = index.clusters(k, query=query, words=words)
    if as_json:
        print_json(clusters)
    else:
        for cluster in clusters:
            size = format_count(cluster.size, "word" if words else "document")
            # Only these numbers are valid for `search --cluster`.
            detail = f"cluster {cluster.number}, {size}" if k is None and query is None and not words else size
            _print_group(cluster.label, detail, cluster.members, cluster.titles)
            if words:
                print_line(", ".join(cluster.members[:_MAX_LISTED_WORDS]), indent=2)
    unclustered_count = len(index) - sum(cluster.size for cluster in clusters)
    if not clusters:
        print_note("Nothing to cluster: no document with a theme was found.")
    elif unclustered_count and query is None and not words:
        print_note(f"In no cluster, with no word in the theme model: {format_count(unclustered_count, 'document')}.")


def categorize_documents(
    field: Annotated[str, Argument(metavar="FIELD", help="The field that some documents have.")],
    text: Annotated[str | None, Option("--text", metavar="TEXT", help="Classify this text, not the documents.")] = None,
    k: options.Count = 20,
    index_name: options.IndexName = None,
    as_json: options.Json = False,
) -> None:
    """Learn categories from a field, and assign them to the documents that lack it or to a text.

    The index is not changed. --json lists every assignment.

    Example: ir-engine categorize topic --text "fry the onions in olive oil"
    """
    model = options.open_index(index_name).categorize(field)
    predictions = None if text is None else model.classify(text)
    if as_json:
        result = model.to_dict()
        if predictions is not None:
            del result["assignments"]
            result["guesses"] = predictions
        return print_json(result)
    print_line(
        f"Learned {len(model.categories):,} categories of {model.field}. Right on {model.accuracy:.1%} of "
        f"{format_count(model.tested, 'held-out document')}; the majority baseline is {model.baseline:.1%}."
    )
    if predictions is not None:
        print_table(["Category", "Confidence"], list(map(astuple, predictions[:_MAX_LISTED_PREDICTIONS])))
    elif not model.assignments:
        print_note(f"Every document has {model.field} already. Classify new text with --text.")
    else:
        print_table(["Id", "Category", "Confidence"], list(map(astuple, model.assignments[:k])))
        if len(model.assignments) > k:
            print_note(f"and {len(model.assignments) - k:,} more; --json lists them all")


def list_senses(
    word: Annotated[str, Argument(metavar="WORD", help="A word or short phrase.")],
    k: ClusterCount = None,
    text: Annotated[str | None, Option("--text", metavar="TEXT", help="Show only the sense in this text.")] = None,
    index_name: options.IndexName = None,
    as_json: options.Json = False,
) -> None:
    """Split the uses of a word into senses, with typical words and examples.

    Example: ir-engine senses jordan --text "Jordan scored 40 points"
    """
    senses = options.open_index(index_name).senses(word, k)
    text_sense = None if text is None else senses.which(text)
    if as_json:
        return print_json(senses.to_dict() | ({"which": text_sense.number} if text_sense else {}))
    for sense in [text_sense] if text_sense else senses:
        _print_group(", ".join(sense.terms) or sense.label, f"sense {sense.number}, {sense.share:.0%} of uses")
        for example in sense.examples:
            highlight = (len(example.before), len(example.before) + len(example.word))
            context = style_text(example.before + example.word + example.after, spans=[highlight])
            print_line(context, "  ", style_text(example.id, "dim"), indent=2)
