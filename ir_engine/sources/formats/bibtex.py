"""BibTeX and BibLaTeX."""

import logging
import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Any, NoReturn

from ir_engine.document.field_mapping import Record
from ir_engine.sources.formats.reference_entry import Entry, create_record, get_first_values
from ir_engine.sources.formats.ris import skip_blank_lines
from ir_engine.sources.records import ExtractionError

_FIELDS = {
    "abstract": ("abstract", "abstractnote"),
    "year": ("year", "date"),
    "journal": ("journal", "journaltitle", "booktitle"),
    "volume": ("volume",),
    "issue": ("number", "issue"),
    "pages": ("pages",),
    "edition": ("edition",),
    "chapter": ("chapter",),
    "publisher": ("publisher", "school", "institution"),
}
_KEYWORD_FIELDS = ("keywords", "keyword", "author_keywords", "keywords-plus")
_INHERITED_FIELDS = ("booktitle", "journal", "journaltitle", "year", "date", "volume", "number", "publisher", "editor")
# Macros can expand exponentially, so the values of a file are limited to a multiple of its length.
_MAX_EXPANSION_RATIO = 20
_MIN_EXPANSION_LIMIT = 1 << 20
_VALUE_DELIMITER = re.compile(r'\\.|[{}"#]')
_DIRECTIVE = re.compile(r"@(?:comment|preamble|string)", re.IGNORECASE)
_ESCAPE_OR_BRACE = re.compile(r"\\([%&_$#{}])|[{}]")
_COMMAND = re.compile(r"\\[^%&_$#{}]")
_UNESCAPED_SIGN = re.compile(r"(?<!\\)[%&#]")
_LOGO = re.compile(r"\\((?:La|Bib)?TeX)\b")
_SIGN_COMMAND = re.compile(r"\\text(less|greater|bar|underscore)(?![a-zA-Z]) *")
_SIGN_BY_NAME = {"less": "<", "greater": ">", "bar": "|", "underscore": r"\_"}
_TEXT_COMMAND = re.compile(r"\\(?:text(?:tt|sf|up|md|normal)|[mh]box|url|mkbibquote|enquote)\b")

# Syntax errors are reported as skipped rows. Without a handler, the library would print them too.
logging.getLogger("bibtexparser").addHandler(logging.NullHandler())


class _Expander:
    """Expands the `@string` macros and `#` concatenations of one file."""

    def __init__(self, text_length: int) -> None:
        self.macros: dict[str, str] = {}
        self._remaining_length = _MIN_EXPANSION_LIMIT + _MAX_EXPANSION_RATIO * text_length

    def expand_value(self, value: str) -> str:
        parts = [
            part[1:-1] if part.startswith(("{", '"')) else self.macros.get(part.lower(), part)
            for part in map(str.strip, _split_concatenation(value))
        ]
        self.reserve_length(sum(map(len, parts)))
        return "".join(parts)

    def reserve_length(self, length: int) -> None:
        self._remaining_length -= length
        if self._remaining_length < 0:
            raise ExtractionError(
                f"its macros and crossref fields expand to over {_MAX_EXPANSION_RATIO} times its size"
            )


def _split_concatenation(value: str) -> Iterator[str]:
    start, depth, is_quoted = 0, 0, False
    for match in _VALUE_DELIMITER.finditer(value) if "#" in value else ():
        depth += (match[0] == "{") - (match[0] == "}")
        is_quoted ^= match[0] == '"' and not depth
        if match[0] == "#" and not depth and not is_quoted:
            yield value[start : match.start()]
            start = match.end()
    yield value[start:]


def _locate_blocks(text: str) -> Iterator[tuple[int, int, Any]]:
    """Yield the start offset, the end offset and the parsed block of each `@` block that is not commented out."""
    from bibtexparser import model
    from bibtexparser.entrypoint import parse_string

    blocks: list[Any] = parse_string(text, parse_stack=[]).blocks
    end, is_commented = 0, False
    for index, block in enumerate(blocks):
        start = text.index(block.raw, end)
        is_commented &= text.find("\n", end, start) < 0
        end = start + len(block.raw)
        if isinstance(block, model.ImplicitComment):
            is_commented = str(block.raw).rpartition("\n")[2].lstrip().startswith("%")
        elif not is_commented:
            # The library wraps a block that has a repeated key or field, which is common in merged exports.
            while isinstance(block, model.ParsingFailedBlock) and block.ignore_error_block:
                block = block.ignore_error_block
            following = blocks[index + 1] if index + 1 < len(blocks) else None
            if isinstance(block, model.ParsingFailedBlock) and isinstance(following, model.ImplicitComment):
                # What follows a syntax error is parsed as a comment, but belongs to the entry.
                remainder = str(following.raw)
                yield start, text.index(remainder, end) + remainder.rfind("}") + 1, block
            else:
                yield start, end, block


def find_bibtex_entries(text: str) -> Iterator[Entry]:
    """Yield each entry, valid or not. `@string`, `@preamble` and comments are not entries."""
    from bibtexparser import model

    expander = _Expander(len(text))
    located: list[tuple[int, int, Any, dict[str, str]]] = []
    fields_by_key: dict[str, dict[str, str]] = {}
    for start, end, block in _locate_blocks(text):
        if isinstance(block, model.String):
            expander.macros[block.key.lower()] = expander.expand_value(block.value)
        elif isinstance(block, model.Entry):
            # A `%` comment line before a field is parsed as part of its name.
            fields = {
                field.key.rpartition("\n")[2].strip().lower(): expander.expand_value(field.value)
                for field in reversed(block.fields)
            }
            fields_by_key.setdefault(block.key.lower(), fields)
            located.append((start, end, block, fields))
        elif not _DIRECTIVE.match(block.raw):
            located.append((start, end, block, {}))
    parent_keys = {fields["crossref"].lower() for *_, fields in located if fields.get("crossref")}
    for *_, fields in located:
        if fields.get("crossref") and (parent := fields_by_key.get(fields["crossref"].lower())):
            inherited = {"booktitle": parent.get("title", "")} | parent
            for name in _INHERITED_FIELDS:
                if name in inherited and name not in fields:
                    expander.reserve_length(len(inherited[name]))
                    fields[name] = inherited[name]
    for start, end, block, fields in located:
        end = skip_blank_lines(text, end)
        if isinstance(block, model.Entry):
            key = block.key.lower()
            is_referenced = key in parent_keys and fields_by_key[key] is fields
            yield Entry(start, end, partial(_create_bibtex_record, block.key, fields), is_referenced)
        else:
            yield Entry(start, end, partial(_reject_entry, block.error))


def _reject_entry(error: Exception) -> NoReturn:
    reason = " ".join(str(getattr(error, "abort_reason", error)).split())
    raise ExtractionError(f"it is not valid BibTeX ({reason:.200})")


def _create_bibtex_record(citation_key: str, fields: dict[str, str]) -> Record:
    from bibtexparser.middlewares.names import split_multiple_persons_names

    raw_values = {name: [value] for name, value in fields.items()}
    values = {name: get_first_values(raw_values, *names) for name, names in _FIELDS.items()}
    values["title"] = [": ".join(filter(None, map(fields.get, ("title", "subtitle"))))]
    for name in ("author", "editor"):
        names = split_multiple_persons_names(" ".join(fields.get(name, "").split()))
        values[f"{name}s"] = [person for person in names if person != "others"]
    values = {name: list(map(_decode_latex, items)) for name, items in values.items()}
    keyword_lists = [_decode_latex(fields.get(name, "")) for name in _KEYWORD_FIELDS]
    values["keywords"] = [keyword for text in keyword_lists for keyword in text.split(";" if ";" in text else ",")]
    values["doi"] = [_remove_escapes(fields.get("doi", "").replace(r"\textunderscore", "_"))]
    values["url"] = [_remove_escapes(fields.get("url", "").removeprefix(r"\url"))]
    is_pubmed_eprint = fields.get("eprinttype", "").lower() in ("pubmed", "pmid")
    values["pmid"] = get_first_values(raw_values, "pmid", "pubmed_id", "pubmed-id", *["eprint"] * is_pubmed_eprint)
    values["citation_key"] = [citation_key]
    return create_record(values, fields.get("note", "").splitlines())


def _remove_escapes(value: str) -> str:
    return _ESCAPE_OR_BRACE.sub(r"\1", value)


def _decode_latex(value: str) -> str:
    """Return `value` as plain text. The LaTeX parser is slow, so only a value with a command reaches it."""
    value = _SIGN_COMMAND.sub(lambda match: _SIGN_BY_NAME[match[1]], value)  # The library drops these.
    if _COMMAND.search(value):
        return _decode_commands(value)
    return _remove_escapes(value).replace("~", " ").replace("---", "—").replace("--", "–")


@lru_cache(maxsize=1024)  # Authors and journals repeat.
def _decode_commands(value: str) -> str:
    # Exports leave signs unescaped, and `%` would start a comment. The library drops logos and some arguments.
    latex = _TEXT_COMMAND.sub("", _LOGO.sub(r"{\1}", _UNESCAPED_SIGN.sub(r"\\\g<0>", value)))
    try:
        return str(_get_latex_decoder().latex_to_text(latex))
    except Exception:  # The library raises arbitrary errors for malformed commands.
        return _remove_escapes(value)


@cache
def _get_latex_decoder() -> Any:
    from pylatexenc.latex2text import LatexNodes2Text

    logging.getLogger("pylatexenc").addHandler(logging.NullHandler())
    return LatexNodes2Text()
