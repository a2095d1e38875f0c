"""Exporting hits as flat records, or as JSONL or CSV one batch at a time."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ir_engine.document.document import Document
from ir_engine.errors import UsageError
from ir_engine.search.rerank.literal_matches import are_in_bitset
from ir_engine.search.results import Results
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64
from ir_engine.util.atomic_write import resolve_output_path, write_output
from ir_engine.util.csv_writer import UTF8_BOM, format_csv_rows
from ir_engine.util.validation import validate_choice

FORMATS = ("jsonl", "csv")
_BUILT_IN_COLUMNS = ("id", "score", "title", "text")
_HIT_COLUMNS = ("id", "score", "confidence", "title", "snippet", "heading", "location", "url", "file", "by_theme")
_BATCH_SIZE = 4096


def _format_cell(value: Any) -> Any:
    """Encode a list, dict or boolean as JSON, and return any other value unchanged."""
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict | bool) else value


def _name_columns(reader: IndexReader, built_in_columns: Collection[str]) -> dict[str, str]:
    """Map each field to its column name. A name that conflicts with a built-in column gets the prefix `field_`."""
    columns = {}
    for name in reader.fields:
        column = name
        while column in built_in_columns or (column != name and column in reader.fields):
            column = f"field_{column}"
        columns[name] = column
    return columns


def _make_row(document: Document, score: float, columns: dict[str, str]) -> dict[str, Any]:
    built_in = dict(zip(_BUILT_IN_COLUMNS, (document.id, score, document.title, document.text), strict=True))
    return built_in | {columns[name]: value for name, value in document.extras.items() if name in columns}


def make_records(reader: IndexReader, results: Results) -> list[dict[str, Any]]:
    """Return a dict for each hit. All have the same keys: `_HIT_COLUMNS`, and a column for each field."""
    columns = _name_columns(reader, _HIT_COLUMNS)
    if all(hit.extras.get("file", hit.file) == hit.file for hit in results):  # The field that every text file has.
        columns.pop("file", None)
    records = []
    for hit in results:
        values = hit.to_dict() | {"url": hit.url}  # JSON output hides a file URI.
        fields = {column: hit.extras.get(name) for name, column in columns.items()}
        records.append({name: values[name] for name in _HIT_COLUMNS} | fields)  # type: ignore[literal-required]
    return records


def _list_rows(
    reader: IndexReader, results: Results, include_copies: bool
) -> tuple[I64, list[float], dict[str, list[Any]]]:
    """Return the doc id and the score of each row, and the columns that mark theme-only hits and copies."""
    doc_ids, scores, copies = results.doc_ids, results.scores, results._copies
    marks: dict[str, list[Any]] = {}
    if copies is not None and include_copies:
        sizes = np.array([1 + len(copy_ids) for copy_ids in copies[: len(results)]], np.int64)
        marks["copy_of"] = [
            id if row else None for id, size in zip(results.ids, sizes, strict=True) for row in range(size)
        ]
        doc_ids, scores = np.repeat(doc_ids, sizes), np.repeat(scores, sizes).tolist()
        is_copy = np.array([id is not None for id in marks["copy_of"]], np.bool_)
        doc_ids[is_copy] = np.concatenate([doc_ids[:0], *copies[: len(results)]])
    elif copies is not None:
        marks["copies"] = [reader.read_external_ids(ids) if len(ids) else [] for ids in copies[: len(results)]]
    if results.mode != "keyword":
        marks["by_theme"] = (~are_in_bitset(results._get_match_set(), doc_ids)).tolist()
    return doc_ids, scores, marks


def format_hits(reader: IndexReader, results: Results, format: str, include_copies: bool) -> Iterator[str]:
    """Return the chunks of an export of `results`. `format` is validated at once, not on the first iteration."""
    validate_choice("format", format, FORMATS)
    doc_ids, scores, marks = _list_rows(reader, results, include_copies)
    columns = _name_columns(reader, [*_BUILT_IN_COLUMNS, *marks])
    header = [*_BUILT_IN_COLUMNS, *columns.values(), *marks]

    def generate_chunks() -> Iterator[str]:
        if format == "csv":
            yield UTF8_BOM + format_csv_rows([header])
        for start in range(0, len(doc_ids), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            hits = zip(reader.read_documents(doc_ids[batch]), scores[batch], strict=True)
            rows = [_make_row(document, score, columns) for document, score in hits]
            for name, values in marks.items():
                for row, value in zip(rows, values[batch], strict=True):
                    row[name] = value
            if format == "csv":
                yield format_csv_rows(map(_format_cell, map(row.get, header)) for row in rows)
            else:
                yield msgspec.json.Encoder().encode_lines(rows).decode()

    return generate_chunks()


def _is_export(path: Path, format: str) -> bool:
    """Return whether the first line of `path` is that of an export in `format`."""
    with path.open("rb") as file:
        line = file.readline()
    if format == "csv":
        return line.startswith((UTF8_BOM + format_csv_rows([_BUILT_IN_COLUMNS]).rstrip()).encode())
    try:  # A JSONL export without hits is empty.
        return not line or tuple(msgspec.json.decode(line, type=dict))[: len(_BUILT_IN_COLUMNS)] == _BUILT_IN_COLUMNS
    except msgspec.DecodeError:
        return False


def export_hits(reader: IndexReader, results: Results, path: str | os.PathLike[str], include_copies: bool) -> int:
    """Write `results` atomically to a .jsonl or .csv file, and return the number of rows."""
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise UsageError(f"Cannot export to {path}: the file name must end in .jsonl or .csv.")
    output_path = resolve_output_path(path)
    source_paths = [Path(source.path).resolve() for source in reader.read_catalog().values() if source.path]
    if output_path.exists() and any(map(output_path.is_relative_to, source_paths)):
        raise UsageError(f"{path} is a source of this index, and is never overwritten. Choose another name.")
    if output_path.exists() and not _is_export(output_path, format):
        raise UsageError(f"{path} exists and is not an export of hits. Choose another name.")
    with write_output(output_path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(format_hits(reader, results, format, include_copies))
    return len(results) + (sum(map(len, results._copies or ())) if include_copies else 0)
