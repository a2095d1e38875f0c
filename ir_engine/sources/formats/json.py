"""JSON documents: where their records are, and which text surrounds them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ir_engine.document.field_mapping import FieldOptions, Record
from ir_engine.sources.documents import ExtractedText, split_document
from ir_engine.sources.encoding import decode_text, is_wide, read_text
from ir_engine.sources.field_detection import ID_NAMES, find_field_name, has_known_column, has_text
from ir_engine.sources.format import Format
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.mappings import read_mappings
from ir_engine.sources.profiling import is_textual
from ir_engine.sources.records import NESTING_CAUSE, ExtractionError

LENIENT_DECODER = json.JSONDecoder(strict=False)

_COMMENT = re.compile(r"(?:^|[,{\[] )[ \t]*/[/*]", re.MULTILINE)
_VALUE_START = re.compile(r"[^\s,\x1a]")
_KEY_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Under a key with one of these words, a value without whitespace is protocol metadata.
_METADATA_KEY_WORDS = frozenset(
    {
        *("next", "prev", "previous", "before", "after", "cursor", "token", "marker", "continuation"),
        *("page", "paging", "pagination", "offset", "limit", "count", "total", "more", "sort", "order", "direction"),
        *("status", "success", "ok", "code", "object", "kind", "type", "version", "etag", "id", "format", "encoding"),
    }
)
_URL_OR_IDENTIFIER = re.compile(r"\w+://|[/?]|(?=[!-~]*\Z)\D*\d")


@dataclass(frozen=True)
class RecordContainer:
    """The array or object whose members are a document's records.

    Attributes:
        path: The indexes and keys that lead from the list of top-level values to the container.
        keys: Each record's index or key in the container.
        records: The records.
        wrapper_fields: The other members of the objects on `path`.
    """

    path: list[int | str]
    keys: list[int | str]
    records: list[Record]
    wrapper_fields: list[tuple[str, Any]]


def decode_json_head(file: InputFile) -> str:
    """Decode the head as Unicode, which JSON is, so that one invalid byte does not turn a UTF-8 BOM into text."""
    return file.head_text if is_wide(file.head_encoding) else decode_text(file.head, "utf-8-sig")


def sniff_json(file: InputFile) -> bool:
    """Return whether `file` is named and starts with an array of objects."""
    return file.is_named and bool(re.match(r'\s*\[\s*\{\s*"', decode_json_head(file)))


def read_json(file: InputFile) -> Batches:
    """Read the records of a JSON document, or a configuration file as plain text."""
    text = read_text(file.stream, file.options.max_document_bytes)
    records = _parse_records(text, file.provenance.columns)
    if records is None:
        return split_document(file, ExtractedText(text))
    return read_mappings(file.provenance, records, file.options, file.batch_bytes)


def _parse_records(text: str, field_options: FieldOptions) -> list[Record] | None:
    """Return the records, then the text around them as one more record. Return None for a configuration file."""
    try:
        values = parse_values(text)
    except ExtractionError:
        if _COMMENT.search(text):  # Only configuration files have comments.
            return None
        raise
    if len(values) == 1 and isinstance(values[0], dict) and _is_configuration(values[0], field_options):
        return None
    container = locate_records(values)
    wrapper_text = "\n\n".join(_iterate_texts(container.wrapper_fields))
    text_field = field_options.text_fields[0] if field_options.text_fields else "text"
    return [*container.records, {text_field: wrapper_text}] if wrapper_text else container.records


def _is_configuration(root: Record, field_options: FieldOptions) -> bool:
    """Return whether the only top-level object is neither a record nor a wrapper of records."""
    # A configuration may have an id too, or a description beside its nested settings.
    is_nested = any(isinstance(value, dict) for value in root.values())
    ignored_names = (*ID_NAMES, "description") if is_nested else ID_NAMES
    keys = [key for key in root if key.lower() not in ignored_names]
    is_record = has_known_column(keys, field_options) or find_field_name(root, *field_options.chosen_names) is not None
    return bool(root) and not is_record and not _is_keyed_by_id(root) and _find_record_array(root) is None


def parse_values(data: str | bytes) -> list[Any]:
    """Parse consecutive JSON values, accepting the NaN and lone surrogates that Python's `json` writes."""
    values, offset = [], 0
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        while match := _VALUE_START.search(text, offset):
            value, offset = LENIENT_DECODER.raw_decode(text, match.start())
            values.append(value)
    except UnicodeDecodeError:
        raise ExtractionError("it is not UTF-8, as JSON must be; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise ExtractionError(f"it is not valid JSON ({error.msg}: {line}column {error.colno})") from None
    except ValueError:
        raise ExtractionError("it contains a number of thousands of digits; put that in quotes") from None
    except RecursionError:
        raise ExtractionError(NESTING_CAUSE) from None
    return values


def locate_records(values: list[Any]) -> RecordContainer:
    """Descend from a document's top-level `values` while there is one value that only wraps others."""
    path: list[int | str] = []
    wrapper_fields: list[tuple[str, Any]] = []
    while len(values) == 1:
        (value,) = values
        if isinstance(value, list):
            path.append(0)
            values = value
        elif not isinstance(value, dict) or has_text(value):
            break
        elif _is_keyed_by_id(value):
            records = [item if find_field_name(item, *ID_NAMES) else {"id": key, **item} for key, item in value.items()]
            return RecordContainer([*path, 0], list(value), records, wrapper_fields)
        elif (array_key := _find_record_array(value)) is not None:
            path += [0, array_key]
            wrapper_fields += [field for field in value.items() if field[0] != array_key]
            values = value[array_key]
        else:
            break
    keys: list[int | str] = [index for index, value in enumerate(values) if value is not None]
    records = [value if isinstance(value, dict) else {"text": value} for value in values if value is not None]
    return RecordContainer(path, keys, records, wrapper_fields)


def _is_keyed_by_id(value: Record) -> bool:
    return bool(value) and all(isinstance(item, dict) and has_text(item) for item in value.values())


def _find_record_array(value: Record) -> str | None:
    keys = [key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return keys[0] if len(keys) == 1 and (len(value) == 1 or has_text(value[keys[0]][0])) else None


def _iterate_texts(fields: list[tuple[str, Any]]) -> Iterator[str]:
    """Yield the strings in `fields` that are not metadata, in document order."""
    stack = fields[::-1]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack += reversed(value.items())
        elif isinstance(value, list):
            stack += [(key, item) for item in reversed(value)]
        elif isinstance(value, str) and _is_text(key, value.strip()):
            yield value


def _is_text(key: str, value: str) -> bool:
    if not any(map(str.isalpha, value)) or not is_textual(value):
        return False
    has_several_words = len(value.split(maxsplit=1)) > 1
    return has_several_words or (
        _METADATA_KEY_WORDS.isdisjoint(map(str.lower, _KEY_WORD.findall(key))) and not _URL_OR_IDENTIFIER.match(value)
    )


FORMAT = Format((".json",), read_json, has_records=True, sniff=sniff_json)
