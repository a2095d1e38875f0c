"""The table of file formats, and format detection.

To add a format, write its module in `sources.formats` and add its `Format` to FORMATS:

- One document for each file: write `extract_x(data: bytes) -> ExtractedText` and pass it to
  `create_document_format`. It runs in a worker process.
- Anything else: write `read_x(file: InputFile) -> Batches`. `read_mappings` makes batches of an iterable of dicts,
  and `split_document` of a text.

Either function raises `ExtractionError` to skip the file.
"""

from pathlib import PurePosixPath
from typing import NoReturn

from ir_engine.sources.format import Format
from ir_engine.sources.formats import (
    csv,
    docx,
    epub,
    html,
    json,
    jsonl,
    mail,
    mbox,
    notebook,
    odt,
    parquet,
    pdf,
    pptx,
    references,
    text,
    warc,
    whoosh,
    workbook,
)
from ir_engine.sources.input_file import InputFile
from ir_engine.sources.records import ExtractionError


def _reject_unsupported(file: InputFile) -> NoReturn:
    raise ExtractionError(f"{file.suffix} files are not read; save it as PDF, DOCX or text")


JSON, JSONL, CSV, WORKBOOK, PDF = json.FORMAT, jsonl.FORMAT, csv.FORMAT, workbook.FORMAT, pdf.FORMAT
PARQUET, WHOOSH, TEXT = parquet.FORMAT, whoosh.FORMAT, text.FORMAT
# Users expect these documents to be indexed, so they are reported as errors, unlike other binary files.
UNSUPPORTED = Format((".doc", ".rtf", ".ppt", ".msg", ".pages"), _reject_unsupported)
# Signatures and `sniff` functions are tried in this order.
FORMATS = (
    UNSUPPORTED,
    PDF,
    *(module.FORMAT for module in (docx, epub, html, mail, mbox, notebook, odt, pptx, references, warc)),
    *(JSON, JSONL, CSV, WORKBOOK, PARQUET, WHOOSH, TEXT),
)
_FORMAT_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}
RECORD_SUFFIXES = tuple(suffix for suffix, format in _FORMAT_BY_SUFFIX.items() if format.has_records)


def get_suffix(location: str) -> str:
    """Return the lower-case suffix of a path, ignoring a final `.gz`."""
    return PurePosixPath(location.lower().removesuffix(".gz")).suffix


def get_format(suffix: str) -> Format:
    """Return the format that `suffix` implies, for a caller that has not opened the file."""
    return _FORMAT_BY_SUFFIX.get(suffix, TEXT)


def detect_format(file: InputFile) -> Format:
    """Return the format of `file`, from its suffix and its first bytes."""
    if file.is_named and file.source_file and file.source_file.path.is_dir():
        return WHOOSH
    format, head = get_format(file.suffix), file.head
    # A document's suffix is trusted. Text and records are often downloaded under a wrong one.
    if format is not UNSUPPORTED and (format.has_records or not format.uses_worker_process):
        format = next((other for other in FORMATS if other.signature and head.startswith(other.signature)), format)
    if format is TEXT and (file.suffix == ".txt" or (file.is_named and not file.suffix)):
        format = next((other for other in FORMATS if other.sniff and other.sniff(file)), TEXT)
    if format in (JSON, JSONL):  # Each is often saved under the other's suffix.
        return JSONL if jsonl.is_line_delimited(file, is_expected=format is JSONL) else JSON
    return format
