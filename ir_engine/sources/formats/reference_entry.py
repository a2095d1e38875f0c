"""An entry of a bibliography, and the record that it becomes in every reference format."""

import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from ir_engine.document.field_mapping import Record
from ir_engine.sources.records import ExtractionError, to_plain_json

type Values = Mapping[str, Sequence[str]]  # The values of each tag or field.

_LIST_FIELDS = ("authors", "editors", "keywords")
_DOI = re.compile(r"10\.\d{4,9}(?:\.\d+)*/\S+")
DOI_URL = re.compile(r"https?://(?:dx\.|www\.)?doi\.org/(10\.\S+)", re.IGNORECASE)
_PUBMED_URL = re.compile(
    r"https?://(?:pubmed\.ncbi\.nlm\.nih\.gov|(?:www\.)?ncbi\.nlm\.nih\.gov/pubmed)/(\d+)(?:[/?].*)?"
)
_PMID = re.compile(r"(?:(?:pmid|pubmed|medline):? ?)?(\d{1,9})(?: \[.*)?", re.IGNORECASE)
# The whole line must match: notes such as "Comment in: ...; PMID: 1" identify another article.
_PMID_NOTE = re.compile(r"PMID: ?(\d{1,9})", re.IGNORECASE)
_YEAR = re.compile(r"(?<!\d)[12]\d{3}(?=(?:\d{4})?(?!\d))")
_DASH = re.compile(r" ?[-\u2010-\u2015\u2212]+ ?")
# Databases write placeholders such as "No Pagination Specified", "N.PAG" and "n/a".
_PAGE_NUMBER = re.compile(r"\d|^[ivxlc]+(?:-[ivxlc]+)?$", re.IGNORECASE)
# Crossref, Scopus and Zotero keep the publisher's HTML or JATS formatting. Other text in angle brackets is content.
_INLINE_TAG = re.compile(
    r"</?(?:jats:)?(?:i|b|em|strong|italic|bold|su[bp]|inf|scp?|span(?: [^<>]{0,100})?)>", re.IGNORECASE
)
_BLOCK_TAG = re.compile(r"</?(?:p|br ?/?|h[1-6]|jats:[a-z-]+(?: [^<>]{0,100})?)>", re.IGNORECASE)
_CHARACTER_REFERENCE = re.compile(r"&#?\w+;")  # `html.unescape` alone would also decode "&not" in "R&notes".
_IDENTIFIER_FIELDS = ("doi", "pmid", "url", "citation_key")
# EBSCO appends these to abstracts. They would make unrelated references similar, and equal ones dissimilar.
_VENDOR_NOTICE = re.compile(
    r"\[ABSTRACT FROM [A-Z]+\]"
    r"|Copyright of (?>.{1,300}? is the property of ).{1,800}?\(Copyright applies to all Abstracts\.\)"
)


@dataclass(frozen=True)
class Entry:
    """One reference in the text of a file.

    Attributes:
        start: The offset of its first character.
        end: The offset after it and its trailing blank lines.
        parse: Returns its record, or raises `ExtractionError`.
        is_referenced: Whether another entry inherits fields from it.
    """

    start: int
    end: int
    parse: Callable[[], Record]
    is_referenced: bool = False


def get_first_values(values: Values, *names: str) -> list[str]:
    """Return the non-empty values of the first of `names` that has any."""
    return next((found for name in names if (found := list(filter(None, values.get(name, ()))))), [])


def create_record(values: Values, notes: Sequence[str] = ()) -> Record:
    """Return the record for `values`, whose keys are field names. A line of `notes` may supply the PMID."""
    fields: dict[str, list[str]] = {}
    for name, items in values.items():
        texts = items if name in _IDENTIFIER_FIELDS else map(_remove_markup, items)
        fields[name] = [text for item in texts if (text := " ".join(item.split()))]
    urls = fields.get("url", [])
    dois = [match[0] for text in fields.get("doi", ()) if (match := _DOI.search(unquote(text)))]
    fields["doi"] = dois or list(map(unquote, _extract_matches(DOI_URL, urls)))
    fields["pmid"] = (
        _extract_matches(_PMID, fields.get("pmid", ()))
        or _extract_matches(_PUBMED_URL, urls)
        or _extract_matches(_PMID_NOTE, notes)
    )
    fields["pages"] = list(filter(_PAGE_NUMBER.search, (_DASH.sub("-", text) for text in fields.get("pages", ()))))
    fields["abstract"] = [_VENDOR_NOTICE.sub("", " ".join(fields.get("abstract", ()))).strip()]
    years = _YEAR.findall(" ".join(fields.pop("year", ())))
    # Both are always present, so that field detection never takes another field for the text.
    record: Record = {name: " ".join(fields.pop(name, ())) for name in ("title", "abstract")}
    record |= {"year": int(years[0])} if years else {}
    record |= {name: items if name in _LIST_FIELDS else items[0] for name, items in fields.items() if items}
    if not any(record.values()):
        raise ExtractionError("it has no title, abstract or other bibliographic field")
    plain_record: Record = to_plain_json(record)
    return plain_record


def _remove_markup(text: str) -> str:
    if "&" in text:
        text = _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), text)
    return _BLOCK_TAG.sub(" ", _INLINE_TAG.sub("", text)) if "<" in text else text


def _extract_matches(pattern: re.Pattern[str], texts: Iterable[str]) -> list[str]:
    return [match[1] for text in texts if (match := pattern.fullmatch(text.strip()))]
