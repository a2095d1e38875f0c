"""Recognition of the id, title and text columns of new input.

A field mapping depends only on a record's field names and on its file's `ColumnProfile`, never on the record's values.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ir_engine.document.field_mapping import ColumnProfile, FieldMapping, FieldOptions, Record, SchemaMappings
from ir_engine.document.nesting import flatten_if_chosen
from ir_engine.document.splitting import have_same_keys
from ir_engine.sources.profiling import normalize_name, profile_columns, take_sample

ID_NAMES = ("id", "_id")
_TITLE_NAMES = ("title", "headline", "heading", "article title", "document title")
# Several are joined in this order, whatever their order in the record.
_TEXT_NAMES = ("abstract", "description", "text", "body", "content", "contents", "full_text", "fulltext")
# These name the text only where none of the above does.
_FALLBACK_TEXT_NAMES = (
    *("summary", "abstract note", "instruction", "question", "prompt", "message", "messages", "conversations"),
    *("review", "comment", "passage", "document", "article", "page_content"),
    *("answer", "response", "completion", "chosen", "transcript", "story"),
)
# The other parts of a prompt and its response. They join the fallback text and also stay fields.
# Without them, different rows would be reported as duplicates.
_COMPANION_NAMES = ("context", "input", "choices", "options", "answers", "output", "solution", "rejected")
_DIALOGUE_NAMES = ("instruction", "question", "prompt", "answer", "answers", "completion")  # These join any text.


def add_profile(field_options: FieldOptions, records: Iterable[tuple[Record, bytes]]) -> FieldOptions:
    """Return `field_options` with the profile of a file that starts with `records`, each paired with its JSON."""
    if field_options.text_fields:
        return replace(field_options, profile=ColumnProfile())
    sample = [record for record, _ in take_sample(records, lambda pair: len(pair[1]))]
    known_names = [
        *_TEXT_NAMES,
        *ID_NAMES * (field_options.id_field is None),
        *_TITLE_NAMES[:1] * (field_options.title_field is None),
    ]
    return replace(field_options, profile=profile_columns(flatten_if_chosen(sample, field_options), known_names))


def resolve_mapping(field_options: FieldOptions, records: list[Record], encoded_records: list[bytes]) -> FieldOptions:
    """Return `field_options` with the field mapping of `records`. If it has no profile, they are the sample."""
    flat_records = flatten_if_chosen(records, field_options)
    if have_same_keys(flat_records):
        schemas = [tuple(flat_records[0])]
    else:
        schemas = list({frozenset(keys): keys for keys in dict.fromkeys(map(tuple, flat_records))}.values())
    if field_options.profile is None and not all(find_field_name(keys, *_TEXT_NAMES) for keys in schemas):
        field_options = add_profile(field_options, zip(records, encoded_records, strict=True))
    resolved = [resolve_schema(keys, field_options) for keys in schemas]
    string_fields = frozenset(name for _, names in resolved for name in names)
    return replace(
        field_options, profile=None, mapping=SchemaMappings(tuple(mapping for mapping, _ in resolved), string_fields)
    )


def resolve_schema(keys: tuple[str, ...], field_options: FieldOptions) -> tuple[FieldMapping, list[str]]:
    """Return the mapping of records with the field names `keys`, and its text fields whose type is unknown."""
    if field_options.text_fields:
        return _make_mapping(keys, field_options, _find_keys(keys, field_options.text_fields)), []
    if text_keys := _find_keys(keys, _TEXT_NAMES):
        return _make_mapping(keys, field_options, text_keys, _find_keys(keys, _DIALOGUE_NAMES)), []
    profile = field_options.profile or ColumnProfile()
    id_field, title = (
        _find_role_key(keys, field_options.id_field, ID_NAMES),
        _find_role_key(keys, field_options.title_field, _TITLE_NAMES),
    )
    candidates: dict[str, list[str]] = {}
    for key in sorted(key for key in keys if key not in (id_field, title)):
        candidates.setdefault(normalize_name(key), []).append(key)

    def select_keys(names: Iterable[str]) -> list[str]:
        return [key for name in names if name in candidates for key in candidates[name]]

    if text_keys := _find_keys(keys, _FALLBACK_TEXT_NAMES):
        inferred_keys = _find_keys(keys, _COMPANION_NAMES) + select_keys(sorted(profile.prose_columns))
        return _make_mapping(keys, field_options, text_keys, inferred_keys), []
    is_titled = title is not None and field_options.title_field is None
    text_keys = select_keys(sorted(profile.prose_columns) if is_titled else profile.word_columns)
    has_body = bool(text_keys) or is_titled
    names = set(map(normalize_name, keys))
    # An optional field beside a sampled schema is metadata. In another schema, any new field may be the text.
    if has_body and any(schema <= names for schema in profile.schemas):
        untyped_keys = []
    else:
        untyped_keys = select_keys(name for name in candidates if name not in profile.names)
    if not has_body:
        untyped_keys = select_keys(profile.fallback_columns) + untyped_keys
    if len(text_keys) == 1 and not is_titled and not untyped_keys:
        return _make_mapping(keys, field_options, text_keys), []
    return _make_mapping(keys, field_options, [], text_keys + untyped_keys), untyped_keys


def has_known_column(names: Iterable[str], field_options: FieldOptions) -> bool:
    """Return whether any of `names` is one that an id, title or text column would have."""
    return (
        find_field_name(
            names, *field_options.chosen_names, *ID_NAMES, *_TITLE_NAMES, *_TEXT_NAMES, *_FALLBACK_TEXT_NAMES
        )
        is not None
    )


def has_text(record: Record) -> bool:
    """Return whether a record has a string under a name that a text or title would have."""
    key = find_field_name(record, *_TEXT_NAMES, *_FALLBACK_TEXT_NAMES, *_TITLE_NAMES)
    return key is not None and isinstance(record[key], str)


def find_field_name(keys: Iterable[str], *names: str) -> str | None:
    """Return the key for the first of `names` that is among `keys`, ignoring case."""
    key_by_name = {normalize_name(key): key for key in keys} | {key: key for key in keys}
    return next((key for name in names if (key := key_by_name.get(name) or key_by_name.get(name.casefold()))), None)


def _find_role_key(keys: tuple[str, ...], chosen_name: str | None, default_names: tuple[str, ...]) -> str | None:
    return find_field_name(keys, *(default_names if chosen_name is None else [chosen_name]))


def _find_keys(keys: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    return [key for name in names if (key := find_field_name(keys, name))]


def _make_mapping(
    keys: tuple[str, ...], field_options: FieldOptions, text_keys: Sequence[str], inferred_keys: Sequence[str] = ()
) -> FieldMapping:
    id_field = _find_role_key(keys, field_options.id_field, ID_NAMES)
    title = _find_role_key(keys, field_options.title_field, _TITLE_NAMES)
    assigned_keys = {id_field, title, *text_keys}
    if title is None and field_options.title_field is None and not field_options.text_fields:
        # Beside a body, a subject is the title of a message; elsewhere it is a category.
        title = find_field_name(keys, "name", *(["subject"] if find_field_name(keys, "body", "message") else []))
    text_fields = tuple(key for key in dict.fromkeys([*text_keys, *inferred_keys]) if key != title)
    return FieldMapping(id_field, title, text_fields, tuple(key for key in keys if key not in assigned_keys))
