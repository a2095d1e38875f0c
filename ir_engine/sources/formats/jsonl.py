"""JSON Lines. Its tasks are lazy, so that workers parse the lines in parallel."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from ir_engine.document.batches import Provenance, ReadResult, Skipped, decode_record
from ir_engine.document.field_mapping import ColumnProfile, Record
from ir_engine.sources.column_types import normalize_dates
from ir_engine.sources.encoding import HEAD_BYTES, is_wide, open_text, read_line
from ir_engine.sources.field_detection import add_profile
from ir_engine.sources.format import Format
from ir_engine.sources.formats.json import decode_json_head, parse_values
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.records import MAX_NESTING, ExtractionError, make_record_batch, to_plain_json
from ir_engine.sources.source import SourceFile

SUFFIXES = (".jsonl", ".ndjson", ".ldjson", ".jsonlines")

_SCAN_BYTES = 1 << 20
_TWO_RECORDS = re.compile(r"\{.*\}[^\S\n]*\n\s*\{")
_LINE_CONTENT = re.compile(rb"[^ \t\r\x1a\n][^\n]*")
# Below this mean length in bytes, lines are mostly blank and a list of them all would be larger than the data.
_MIN_MEAN_LINE_BYTES = 16


def sniff_jsonl(file: InputFile) -> bool:
    """Return whether `file` is named and starts with an object."""
    return file.is_named and bool(re.match(r'\s*\{\s*"', decode_json_head(file)))


def is_line_delimited(file: InputFile, *, is_expected: bool) -> bool:
    """Return whether a JSON file has a record on each line. `is_expected` decides where its head shows neither."""
    head = decode_json_head(file).strip()
    first_line, _, rest = head.partition("\n")
    if is_expected:
        return not (first_line.strip() == "{" or (first_line.startswith("[") and not rest.startswith("{")))
    # `rest` is tried because the first line may be invalid.
    return head.startswith("{") and bool(_TWO_RECORDS.match(head) or _TWO_RECORDS.match(rest))


def is_splittable(file: InputFile) -> bool:
    """Return whether the lines of `file` end in the byte 0x0A. They are then parsed as UTF-8, without transcoding."""
    return not is_wide(file.head_encoding) and (b"\n" in file.head or b"\r" not in file.head)


def read_jsonl(file: InputFile) -> Batches:
    is_single_batch = file.source_file and file.source_file.size <= file.batch_bytes
    provenance = file.provenance if is_single_batch else _profile_file(file)  # A single batch is its own sample.
    if file.source_file and not is_single_batch and is_splittable(file):
        return _create_range_tasks(file, file.source_file, provenance)
    return _create_line_tasks(file, provenance, file.options, file.batch_bytes)


def _profile_file(file: InputFile) -> Provenance:
    """Return the provenance of `file` with the column profile of its first records, and rewind the stream."""
    unprofiled = replace(file.provenance, columns=replace(file.provenance.columns, profile=ColumnProfile()))
    pairs = (
        pair
        for task in _create_line_tasks(file, unprofiled, replace(file.options, typed=False), HEAD_BYTES)
        for batch in task.read().batches
        for pair in zip(batch.records, batch.encoded_records, strict=True)
    )
    field_options = add_profile(file.provenance.columns, pairs)
    file.stream.seek(0)
    return replace(file.provenance, columns=field_options)


@dataclass(frozen=True)
class _LinesTask:
    """Parses whole lines that are already in memory."""

    provenance: Provenance
    options: ReadOptions
    first_row: int
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self) -> ReadResult:
        lines, rows = _split_lines(self.data.removeprefix(codecs.BOM_UTF8), self.first_row)
        try:
            records = list(map(decode_record, lines))
            _check_nesting(records, lines)
        except ValueError, RecursionError, ExtractionError:
            return self._parse_separately(lines, rows)
        return self._create_result(records, rows, lines, [])

    def _parse_separately(self, lines: list[bytes], rows: list[int]) -> ReadResult:
        """The slow path, in which an invalid line is skipped and the others are kept."""
        records, valid_rows, encoded_records, skipped = [], [], [], []
        for row, line in zip(rows, lines, strict=True):
            try:
                if line.strip(b" \t\r\x1a"):
                    record, encoded_record = _parse_line(line)
                    records.append(record)
                    valid_rows.append(row)
                    encoded_records.append(encoded_record)
            except ExtractionError as error:
                skipped.append(Skipped(self.provenance.file, row, str(error)))
        return self._create_result(records, valid_rows, encoded_records, skipped)

    def _create_result(
        self, records: list[Record], rows: list[int], lines: list[bytes], skipped: list[Skipped]
    ) -> ReadResult:
        batch = make_record_batch(self.provenance, records, rows, lines) if records else None
        return ReadResult([normalize_dates(batch, self.options)] if batch else [], skipped)


@dataclass(frozen=True)
class _ByteRangeTask:
    """Reads and parses whole lines of a file, so that only their offsets are sent to a worker."""

    provenance: Provenance
    options: ReadOptions
    first_row: int
    path: Path
    start: int
    size: int

    def read(self) -> ReadResult:
        try:
            with self.path.open("rb") as stream:
                stream.seek(self.start)
                data = stream.read(self.size)
        except OSError as error:
            return ReadResult.from_failure(self.provenance.file, error.strerror or str(error))
        return _LinesTask(self.provenance, self.options, self.first_row, data).read()


def _create_line_tasks(
    file: InputFile, provenance: Provenance, options: ReadOptions, batch_bytes: int
) -> Iterator[_LinesTask]:
    """Read the stream sequentially, in chunks that end at a line end."""
    stream: IO[Any] = file.stream if is_splittable(file) else open_text(file.stream)
    row = 1
    while chunk := stream.read(batch_bytes) + read_line(stream):
        data = chunk.encode() if isinstance(chunk, str) else chunk
        yield _LinesTask(provenance, options, row, data)
        row += data.count(b"\n")


def _create_range_tasks(file: InputFile, source_file: SourceFile, provenance: Provenance) -> Iterator[_ByteRangeTask]:
    """Split a file on disk at line ends, into ranges of about equal size."""
    import numpy as np  # It counts line feeds at several times the speed of `bytes.count`, without the GIL.

    stream, range_count = file.stream, -(-source_file.size // file.batch_bytes)
    start, row = 0, 1
    for range_number in range(1, range_count + 1):
        stream.seek(max(start, source_file.size * range_number // range_count - 1))
        read_line(stream)
        end = stream.tell()
        if end > start:
            yield _ByteRangeTask(provenance, file.options, row, source_file.path, start, end - start)
        stream.seek(start)
        for offset in range(start, end, _SCAN_BYTES) if range_number < range_count else ():
            block = np.frombuffer(stream.read(min(_SCAN_BYTES, end - offset)), np.uint8)
            row += int(np.count_nonzero(block == ord("\n")))
        start = end


def _split_lines(data: bytes, first_row: int) -> tuple[list[bytes], list[int]]:
    """Return lines and their row numbers. Blank lines may be omitted."""
    max_splits = len(data) // _MIN_MEAN_LINE_BYTES
    lines = data.split(b"\n", max_splits)
    if len(lines) <= max_splits:
        if not lines[-1]:
            lines.pop()
        return lines, list(range(first_row, first_row + len(lines)))
    lines, rows = [], []
    row, offset = first_row, 0
    for match in _LINE_CONTENT.finditer(data):
        row += data.count(b"\n", offset, match.start())
        lines.append(data[data.rfind(b"\n", offset, match.start()) + 1 : match.end()])
        rows.append(row)
        offset = match.end()
    return lines, rows


def _parse_line(line: bytes) -> tuple[Record, bytes]:
    """Return the record of `line` and its standard JSON, which is `line` unless only the lenient parser accepts it."""
    try:
        record = decode_record(line)
        _check_nesting([record], [line])
        return record, line
    except ValueError, RecursionError:
        values = parse_values(line)
    if len(values) != 1 or not isinstance(values[0], dict):
        raise ExtractionError('it is not one JSON object such as {"text": "..."}')
    record = to_plain_json(values[0])
    return record, msgspec.json.encode(record)


def _check_nesting(records: list[Record], lines: list[bytes]) -> None:
    """Raise `ExtractionError` if a record is deeper than MAX_NESTING."""
    if {dict, list}.isdisjoint(map(type, chain.from_iterable(map(dict.values, records)))):
        return
    for record, line in zip(records, lines, strict=True):
        # The length and a quick search exclude most lines before the slower count.
        may_nest = len(line) > 2 * MAX_NESTING and (line.find(b"[") > 0 or line.find(b"{", 1) > 0)
        if may_nest and line.count(b"[") + line.count(b"{") > MAX_NESTING:
            to_plain_json(record)


FORMAT = Format(SUFFIXES, read_jsonl, has_records=True, verifies_gzip=True, sniff=sniff_jsonl)
