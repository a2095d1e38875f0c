"""The tools. Each returns JSON values of a bounded size, without the keys that have no value."""

import json
from collections.abc import Callable
from itertools import islice
from typing import Any

import ir_engine
from ir_engine.errors import NotFoundError, UsageError
from ir_engine.mcp.arguments import (
    Arguments,
    DescribeIndexArguments,
    FindSimilarArguments,
    GetDocumentArguments,
    SearchArguments,
)
from ir_engine.util.plurals import format_count
from ir_engine.util.serialization import to_json_value

type Result = dict[str, Any]

_MIN_RELEVANT_CONFIDENCE = 0.5
_MAX_VALUE_LENGTH, _MAX_URL_LENGTH = 300, 2000
# A word budget alone does not bound text without whitespace, such as base64 or minified code.
_MAX_CHARACTERS_PER_WORD, _MIN_CHARACTER_BUDGET = 20, 2000
_MAX_FIELD_COUNT, _MAX_SOURCE_COUNT, _SUBJECT_COUNT, _COMMON_VALUE_COUNT, _EXAMPLE_COUNT = 40, 20, 15, 10, 3


def truncate_text(text: str, max_length: int = _MAX_VALUE_LENGTH) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _truncate_value(value: object) -> Any:
    value = to_json_value(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _MAX_VALUE_LENGTH else truncate_text(text)


def _drop_empty_values(**values: Any) -> Result:
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}


def _make_citation(id: str, title: str, heading: str = "", url: str | None = None, **location: Any) -> Result:
    url = url if url and len(url) <= _MAX_URL_LENGTH else None  # A truncated URL would be a wrong one.
    return _drop_empty_values(id=id, title=truncate_text(title), heading=truncate_text(heading), **location, url=url)


def _validate_id(index: ir_engine.Index, id: str) -> None:
    if id not in index:
        raise NotFoundError(
            f"The index has no document with the id {truncate_text(id)!r}. Pass the exact `id` of a search result. "
            "To find a file by its name, search for path:NAME."
        )


def search_passages(index: ir_engine.Index, arguments: SearchArguments) -> Result:
    if not arguments.query.strip() and not arguments.where:
        raise UsageError("`query` is empty. Pass a question or keywords, or * for any document.")
    for name, value in (arguments.where or {}).items():
        if any(isinstance(item, dict | list | None) for item in (value if isinstance(value, list) else [value])):
            raise UsageError(
                f"`where` takes a value or a list of values for {name!r}. Put a range in `query`, as in year:>=2020."
            )
    passages = index.retrieve(
        arguments.query, arguments.k, arguments.max_words, arguments.where, arguments.syntax, arguments.min_confidence
    )
    remaining_length = max(_MAX_CHARACTERS_PER_WORD * arguments.max_words, _MIN_CHARACTER_BUDGET)
    entries = []
    for rank, passage in enumerate(passages):
        # At least half of an equal share is reserved for each later passage.
        text = passage.text[: remaining_length - (len(passages) - rank - 1) * remaining_length // (2 * len(passages))]
        remaining_length -= len(text)
        citation = _make_citation(
            passage.document_id, passage.title, passage.heading, passage.url, page=passage.page, line=passage.line
        )
        bounds = {"start": passage.start, "end": passage.start + len(text)}
        entries.append(citation | bounds | {"confidence": round(passage.confidence, 2), "text": text})
    return {"note": _explain_passages(index, arguments, passages), "passages": entries}


def _explain_passages(index: ir_engine.Index, arguments: SearchArguments, passages: list[ir_engine.Passage]) -> str:
    """Return a note if nothing is relevant, or if the query may have been misread."""
    is_relevant = any(passage.confidence >= _MIN_RELEVANT_CONFIDENCE for passage in passages)
    if is_relevant and ":" not in arguments.query:  # Only an unknown field name needs a note then.
        return ""
    results = index.search(arguments.query, _EXAMPLE_COUNT, "keyword", syntax=arguments.syntax, where=arguments.where)
    notes = [results.note]
    if not is_relevant:
        if passages:
            notes.append("The documents probably have nothing on this query: every passage has a low confidence.")
        elif results and arguments.min_confidence:
            notes.append(f"No passage has a confidence of at least {arguments.min_confidence:g}.")
        elif results:
            notes.append(f"The documents that match, such as {results.ids}, have only a title or headings.")
        else:
            notes.append("Nothing in the documents matches this query.")
        suggestion = results.suggest_query()
        notes.append("Try other words, or fewer filters.")
        notes.append(suggestion and f"If a word is misspelled, try {suggestion!r}.")
    return " ".join(filter(None, notes))


def get_document(index: ir_engine.Index, arguments: GetDocumentArguments) -> Result:
    _validate_id(index, arguments.id)
    document = index.get(arguments.id)
    text, start = _select_text(document, arguments)
    if arguments.offset and arguments.offset >= len(text):
        raise UsageError(f"`offset` must be below {len(text)}, the length of the selected text.")
    end = arguments.offset + arguments.max_characters
    if start is None:
        citation = _make_citation(
            document.id, document.title, url=document.url, page=arguments.page, lines=arguments.lines
        )
    else:
        start += arguments.offset
        heading, location = " › ".join(document.get_heading_path(start)), document.format_location(start)
        citation = _make_citation(document.id, document.title, heading, document.url, location=location, start=start)
    extras = () if arguments.offset else islice(document.extras.items(), _MAX_FIELD_COUNT)
    details = _drop_empty_values(
        fields={truncate_text(name): _truncate_value(value) for name, value in extras},
        document_length=len(document.text),
        next=arguments.model_dump(exclude_unset=True) | {"offset": end} if end < len(text) else None,
    )
    return citation | details | {"text": text[arguments.offset : end]}


def _select_text(document: ir_engine.Document, arguments: GetDocumentArguments) -> tuple[str, int | None]:
    """Return the text that the arguments select, and its start unless it was selected by page or lines."""
    has_bounds = arguments.start is not None or arguments.end is not None
    if has_bounds + (arguments.page is not None) + (arguments.lines is not None) > 1:
        raise UsageError("Pass only one of: `start` and `end`; `page`; `lines`.")
    if arguments.page:
        return document.get_page(arguments.page), None
    if arguments.lines:
        first, _, last = arguments.lines.partition("-")
        return document.get_lines(int(first), int(last or first)), None
    start = arguments.start or 0
    if start and start >= len(document.text):
        raise UsageError(f"`start` must be below {len(document.text)}, the length of this document's text.")
    if arguments.end is not None and arguments.end <= start:
        raise UsageError(f"`end` must be above `start`, which is {start}.")
    return document.text[start : arguments.end], start


def find_similar(index: ir_engine.Index, arguments: FindSimilarArguments) -> Result:
    _validate_id(index, arguments.id)
    results = index.similar(arguments.id, arguments.k, offset=arguments.offset)
    documents = [
        _make_citation(hit.id, hit.title, hit.heading, hit.url) | {"snippet": truncate_text(hit.snippet.text)}
        for hit in results
    ]
    next_arguments = arguments.model_dump() | {"offset": arguments.offset + arguments.k}
    return {"documents": documents} | _drop_empty_values(
        note=None if documents else "No further document is similar to this one.",
        next=next_arguments if results.has_more else None,
    )


def describe_index(index: ir_engine.Index, _arguments: DescribeIndexArguments) -> Result:
    info, common_values = index.info(), index.count_facets("*", _COMMON_VALUE_COUNT)
    sources = sorted(info.sources, key=lambda source: -source.documents)
    notes = [
        f"Only {limit} of {len(items):,} {name} are listed."
        for name, items, limit in (("sources", sources, _MAX_SOURCE_COUNT), ("fields", info.fields, _MAX_FIELD_COUNT))
        if len(items) > limit
    ]
    if info.skipped:
        notes.append(f"{format_count(len(info.skipped), 'input')} could not be indexed, such as {info.skipped[0]}")
    return _drop_empty_values(
        note=" ".join(notes),
        documents=info.documents,
        language=index.language,
        sources=[
            _drop_empty_values(name=source.name, documents=source.documents) for source in sources[:_MAX_SOURCE_COUNT]
        ],
        subjects=[theme.label for theme in index.themes()[:_SUBJECT_COUNT]] if index.has_themes else None,
        fields={
            truncate_text(name): _describe_field(index, name, field_type, common_values.get(name))
            for name, field_type in islice(info.fields.items(), _MAX_FIELD_COUNT)
        },
        examples=[_make_citation(document.id, document.title) for document in index.sample_documents(_EXAMPLE_COUNT)],
    )


def _describe_field(index: ir_engine.Index, name: str, field_type: str, counts: dict[str, int] | None) -> Result:
    description = _drop_empty_values(
        type=field_type, common_values={truncate_text(value): count for value, count in (counts or {}).items()}
    )
    if field_type != "text":
        for key, sort in (("min", name), ("max", f"-{name}")):
            for hit in index.search("*", 1, sort=sort):
                if isinstance(value := hit.extras.get(name), str | int | float):  # A list has several values.
                    description[key] = _truncate_value(value)
    return description


TOOLS: dict[str, tuple[type[Arguments], Callable[[ir_engine.Index, Any], Result]]] = {
    "search": (SearchArguments, search_passages),
    "get_document": (GetDocumentArguments, get_document),
    "find_similar": (FindSimilarArguments, find_similar),
    "describe_index": (DescribeIndexArguments, describe_index),
}
