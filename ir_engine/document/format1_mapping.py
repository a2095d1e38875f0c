"""The column recognition of release 0.1.0, for stored documents whose provenance has no field mapping.

It defines the title and text of every document in a format 1 index. Do not change it or use it for new input.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from ir_engine.document.field_mapping import FieldMapping, FieldOptions, Record
from ir_engine.document.nesting import list_leaves
from ir_engine.document.values import to_date_range, to_number

_IDS = ("id", "_id")
_TITLES = ("title", "headline", "heading", "article title", "document title")
# Several are joined in this order, whatever their order in the record.
_TEXTS = ("abstract", "description", "text", "body", "content", "contents", "full_text", "fulltext")
# These name the text only where none of the above does.
_SECONDARY_TEXTS = (
    *("summary", "abstract note", "instruction", "question", "prompt", "message", "messages", "conversations"),
    *("review", "comment", "passage", "document", "article", "page_content"),
    *("answer", "response", "completion", "chosen", "transcript", "story"),
)
# These are appended to a secondary text, and remain fields too.
_AUXILIARY_TEXTS = ("context", "input", "choices", "options", "answers", "output", "solution", "rejected")
_DIALOGUE_TEXTS = ("instruction", "question", "prompt", "answer", "answers", "completion")  # Appended to any text.
_MIN_PROSE_SPACES, _MAX_LABEL_LENGTH = 20, 80


def resolve_format1_mapping(record: Record, options: FieldOptions) -> FieldMapping:
    field_names = tuple(record)
    if mapping := _resolve_by_name(field_names, options):
        return mapping
    is_text = _is_prose if _is_named(field_names, options) else _is_worded
    return _resolve_by_content(
        field_names, tuple(field_name for field_name, value in record.items() if is_text(value)), options
    )


def _find_field(field_names: Iterable[str], *names: str) -> str | None:
    """Return the field that has the first of `names` that any has, in any letter case."""
    by_spelling = {field_name.strip().casefold(): field_name for field_name in field_names} | {
        field_name: field_name for field_name in field_names
    }
    return next(
        (field_name for name in names if (field_name := by_spelling.get(name) or by_spelling.get(name.casefold()))),
        None,
    )


def _find_one(field_names: tuple[str, ...], choice: str | None, default_names: tuple[str, ...]) -> str | None:
    return _find_field(field_names, *(default_names if choice is None else [choice]))


def _find_all(field_names: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    return [field_name for name in names if (field_name := _find_field(field_names, name))]


@lru_cache(maxsize=4096)
def _resolve_by_name(field_names: tuple[str, ...], options: FieldOptions) -> FieldMapping | None:
    """Return the mapping if the field names alone determine it."""
    if options.text_fields:
        return _make_mapping(field_names, options, _find_all(field_names, options.text_fields))
    if texts := _find_all(field_names, _TEXTS):
        return _make_mapping(field_names, options, texts, _find_all(field_names, _DIALOGUE_TEXTS))
    mapping = _resolve_by_content(field_names, (), options)
    return mapping if _is_named(field_names, options) and not mapping.other_fields else None


@lru_cache(maxsize=4096)
def _is_named(field_names: tuple[str, ...], options: FieldOptions) -> bool:
    """Return whether a field is title or text by its name. Then only prose fields are added to the text."""
    return bool(_find_field(field_names, *_SECONDARY_TEXTS, *(_TITLES if options.title_field is None else ())))


@lru_cache(maxsize=4096)
def _resolve_by_content(
    field_names: tuple[str, ...], worded_fields: tuple[str, ...], options: FieldOptions
) -> FieldMapping:
    texts = [field_name for field_name in worded_fields if field_name != _find_one(field_names, options.id_field, _IDS)]
    if _is_named(field_names, options):
        named = _find_all(field_names, _SECONDARY_TEXTS)
        return _make_mapping(
            field_names, options, named, _find_all(field_names, _AUXILIARY_TEXTS) * bool(named) + sorted(texts)
        )
    return (
        _make_mapping(field_names, options, [], texts) if len(texts) > 1 else _make_mapping(field_names, options, texts)
    )


def _make_mapping(
    field_names: tuple[str, ...], options: FieldOptions, texts: Sequence[str], guessed: Sequence[str] = ()
) -> FieldMapping:
    id_field = _find_one(field_names, options.id_field, _IDS)
    title = _find_one(field_names, options.title_field, _TITLES)
    assigned = {id_field, title, *texts}
    if title is None and options.title_field is None and not options.text_fields:
        # Beside a body, a subject heads a message; elsewhere it is a category.
        title = _find_field(field_names, "name", *(["subject"] if _find_field(field_names, "body", "message") else []))
    text_fields = tuple(field_name for field_name in dict.fromkeys([*texts, *guessed]) if field_name != title)
    return FieldMapping(
        id_field, title, text_fields, tuple(field_name for field_name in field_names if field_name not in assigned)
    )


def _is_prose(value: Any) -> bool:
    if type(value) is not str or len(value) <= _MAX_LABEL_LENGTH:
        return False
    return value.count(" ") >= max(_MIN_PROSE_SPACES, 4 * (value.count(",") + value.count(";")))


def _is_worded(value: Any) -> bool:
    """Return whether `value` holds text, rather than a number or a date."""
    if isinstance(value, str):
        return to_number(value) is None and to_date_range(value) is None
    return isinstance(value, list | dict) and any(isinstance(leaf, str) for leaf in list_leaves(value))
