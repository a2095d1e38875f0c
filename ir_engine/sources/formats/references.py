"""Bibliographies in RIS, BibTeX and PubMed format: a record for each reference. A row is an entry's ordinal."""

import re
from collections.abc import Iterator
from operator import itemgetter

from ir_engine.document.batches import ReadResult, Skipped
from ir_engine.document.field_mapping import Record
from ir_engine.sources.encoding import decode_text, read_bytes
from ir_engine.sources.format import Format
from ir_engine.sources.formats.bibtex import find_bibtex_entries
from ir_engine.sources.formats.reference_entry import Entry
from ir_engine.sources.formats.ris import find_medline_entries, find_ris_entries
from ir_engine.sources.input_file import InputFile
from ir_engine.sources.profiling import group_by_size
from ir_engine.sources.records import ExtractionError, make_record_batch

_FINDER_BY_SUFFIX = {
    ".ris": find_ris_entries,
    ".bib": find_bibtex_entries,
    ".bibtex": find_bibtex_entries,
    ".nbib": find_medline_entries,
}
# How each format starts. Only a header may precede the first entry, so that prose which quotes one stays text.
_START_BY_SUFFIX = {
    ".ris": re.compile(r"\s*+(?:(?:[A-Z][\w ]{0,20}:.*+|<?\d+\.? ?>? *+|Record #.*+)\n\s*+){0,8}TY {1,2}- "),
    ".nbib": re.compile(r"\s*+PMID- *\d+\s*\n[A-Z][A-Z ]{3}- "),
    ".bib": re.compile(
        r"(?:\s*+Scopus\s++EXPORT DATE:.*+)?"
        r"(?:\s*+%.*+)*+\s*+@(?:[a-z]+ *[{(]\s*+[^\n,{}]*+,\s*[\w-]+\s*=|string|preamble)",
        re.IGNORECASE,
    ),
}
# A file that is blank, or has only comments and macros, is valid without entries.
_VALID_WITHOUT_ENTRIES = re.compile(r"(?:\s*+%.*+)*+\s*+(?:@|\Z)")
_CARRIAGE_RETURN = re.compile(r"\r(?!\n)")
_TAG_WITH_EN_DASH = re.compile(r"^([A-Z][A-Z\d][A-Z ]{2})–(?=\s|\Z)", re.MULTILINE)
_MIN_SNIFFED_ENTRY_RATIO = 0.5


def _detect_suffix(text: str) -> str | None:
    return next((suffix for suffix, pattern in _START_BY_SUFFIX.items() if pattern.match(text)), None)


def _normalize_syntax(text: str) -> str:
    """Return `text` with LF line ends, and without the characters that a word processor substitutes.

    Offsets are unchanged.
    """
    text = _CARRIAGE_RETURN.sub("\n", text).replace("\r\n", " \n") if "\r" in text else text
    text = text.replace("\xa0", " ")
    return _TAG_WITH_EN_DASH.sub(r"\1-", text) if "–" in text else text


def find_entries(text: str, suffix: str) -> Iterator[Entry]:
    """Yield the entries of `text`, which may have any line ends. Its content takes precedence over `suffix`."""
    text = _normalize_syntax(text)
    return _FINDER_BY_SUFFIX[_detect_suffix(text) or suffix](text)


def sniff_references(file: InputFile) -> bool:
    """Return whether `file` starts like a bibliography, and entries make up most of its head."""
    text = _normalize_syntax(file.head_text)
    if (suffix := _detect_suffix(text)) is None:
        return False
    try:
        entry_length = sum(entry.end - entry.start for entry in find_entries(text, suffix))
    except ExtractionError:
        return False
    return entry_length >= _MIN_SNIFFED_ENTRY_RATIO * len(text)


def read_references(file: InputFile) -> Iterator[ReadResult]:
    text = decode_text(read_bytes(file.stream))
    skipped: list[Skipped] = []

    def generate_rows() -> Iterator[tuple[int, Record, int]]:
        row, line_number, offset = 0, 1, 0
        for row, entry in enumerate(find_entries(text, file.suffix), 1):
            try:
                yield row, entry.parse(), entry.end - entry.start
            except ExtractionError as error:
                line_number, offset = line_number + text.count("\n", offset, entry.start), entry.start
                skipped.append(Skipped(file.provenance.file, row, f"{error}; the entry starts on line {line_number}"))
        if not row and not _VALID_WITHOUT_ENTRIES.match(text):
            raise ExtractionError("it has no RIS, BibTeX or PubMed entry; rename it to .txt to read it as text")

    for group in group_by_size(generate_rows(), itemgetter(2), file.batch_bytes):
        rows, records, _ = map(list, zip(*group, strict=True))
        yield ReadResult([make_record_batch(file.provenance, records, rows)])
    if skipped:
        yield ReadResult([], skipped)


FORMAT = Format(tuple(_FINDER_BY_SUFFIX), read_references, has_records=True, verifies_gzip=True, sniff=sniff_references)
