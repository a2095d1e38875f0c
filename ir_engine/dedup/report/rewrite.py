"""Copying selected records of one file in its own format. Rows are numbered as the file's reader numbers them."""

import codecs
import gzip
import io
import logging
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import IO, NamedTuple, cast

from ir_engine.dedup.report.json_spans import select_json_records
from ir_engine.document.batches import Provenance, ReadResult, Skipped
from ir_engine.errors import SourceError, UsageError
from ir_engine.sources import encoding, registry
from ir_engine.sources.files import GZIP_ERRORS, GZIP_SIGNATURE, create_file_tasks
from ir_engine.sources.formats import csv, jsonl, references
from ir_engine.sources.input_file import InputFile
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.source import SourceFile
from ir_engine.util.progress import logger

# In these, each line is valid without the others.
_LINE_ORIENTED_SUFFIXES = ("", ".txt", ".log", ".md", ".rst")
_TEXT_FORMATS = (registry.JSON, registry.JSONL, registry.CSV, references.FORMAT, registry.TEXT)
_REWRITABLE_FORMATS = (registry.JSON, registry.JSONL, registry.CSV, registry.PARQUET, references.FORMAT)


class _DecodedInput(NamedTuple):
    """An open file under the `encoding` option."""

    raw: InputFile  # The bytes to copy.
    parsed: InputFile  # What its reader parsed: a UTF-8 copy if `codec` is set, or else `raw`.
    codec: str | None  # The requested encoding, if it applies to this file.


def verify_unchanged(file: SourceFile) -> None:
    """Raise `SourceError` if the size or modification time of `file` differs from when it was listed."""
    try:
        status = file.path.stat()
        is_unchanged = (status.st_size, status.st_mtime_ns) == (file.size, file.mtime_ns)
    except FileNotFoundError:
        is_unchanged = False
    if not is_unchanged:
        raise SourceError(f"{file.key} has changed since it was read. Search for duplicates again.")


def is_gzipped(file: SourceFile) -> bool:
    with file.path.open("rb") as stream:
        return stream.read(len(GZIP_SIGNATURE)) == GZIP_SIGNATURE


def read_batches(file: SourceFile, options: ReadOptions) -> Iterator[ReadResult]:
    """Read `file` again, lazily and in small batches, without repeating the reader's log messages."""
    tasks = create_file_tasks(file.key.partition("/")[0], file, options, encoding.HEAD_BYTES)
    thread_id = threading.get_ident()

    def is_from_other_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread_id

    logger.addFilter(is_from_other_thread)
    try:
        yield from (task.read() for task in tasks)
    finally:
        logger.removeFilter(is_from_other_thread)


def create_unsupported_format_error(file: SourceFile) -> UsageError:
    return UsageError(
        f"Records cannot be taken out of {file.key}: --clean does not support its format. "
        "Save it as CSV or JSONL, or list its duplicates with --report."
    )


@dataclass(frozen=True)
class Rewriter:
    """Writes a selection of a file's records, byte for byte where the format allows it.

    Attributes:
        file: The input file.
        options: The options with which it was read.
        rows: The row numbers of the selected records.
        invert: Whether to write everything except `rows`.
    """

    file: SourceFile
    options: ReadOptions
    rows: Set[int]
    invert: bool

    def copy_content(self, output: IO[bytes]) -> None:
        """Write the whole file, decompressed."""
        with self._open_input() as file:
            shutil.copyfileobj(file.stream, output)

    def can_write_records(self) -> bool:
        """Return whether `write_records` supports the file's format."""
        if self.file.path.is_dir():
            return False
        with self._open_decoded() as decoded:
            return registry.detect_format(decoded.parsed) in _REWRITABLE_FORMATS

    def write_records(self, output: IO[bytes]) -> list[Skipped]:
        """Write from a file of records. Return the selected rows that are part of its structure, and so remain."""
        with self._open_decoded() as decoded:
            file = decoded.raw
            match registry.detect_format(decoded.parsed):
                case registry.JSON:
                    return self._write_selected_text(decoded, output, self._select_json)
                case references.FORMAT:
                    return self._write_selected_text(decoded, output, partial(self._select_references, file.suffix))
                case registry.JSONL:
                    newline = "\n" if jsonl.is_splittable(decoded.parsed) else ""
                    self._write_lines(file, output, self.rows, decoded.codec or file.head_encoding, newline)
                case registry.CSV:
                    self._write_csv(decoded, output)
                case registry.PARQUET:
                    self._write_parquet(file, output)
                case _:
                    raise create_unsupported_format_error(self.file)
        return []

    def append_json_lines(self, output: IO[bytes]) -> None:
        """Write to a JSON Lines file that joins several: without a BOM, and with a final line feed."""
        with self._open_input() as file:
            is_splittable = registry.detect_format(file) is registry.JSONL and jsonl.is_splittable(file)
            if not is_splittable or not self._decodes_as_utf8(file):
                raise UsageError(
                    f"{self.file.key} is not UTF-8 with one record per line, so it cannot be joined. Name a directory."
                )
            file.stream.seek(len(encoding.split_bom(file.head, "utf-8")[0]))
            for line_number, line in enumerate(file.stream, 1):
                if (line_number in self.rows) != self.invert:
                    output.write(line if line.endswith(b"\n") else line + b"\n")

    def write_text_lines(self, output: IO[bytes]) -> None:
        """Write from a text file that was split into lines."""
        with self._open_decoded() as (file, parsed, codec):
            is_text = registry.detect_format(parsed) is registry.TEXT
            is_line_oriented = is_text and file.suffix in _LINE_ORIENTED_SUFFIXES
            if self.options.split != "line" or not is_line_oriented:
                raise create_unsupported_format_error(self.file)
            data = file.stream.read()
            codec = codec or encoding.detect_encoding(data)
            if "\f" in encoding.decode_text(data, codec):  # A form feed ends a document without ending its line.
                raise create_unsupported_format_error(self.file)
            self._write_lines(file, output, self.rows, codec)

    @contextmanager
    def _open_input(self) -> Iterator[InputFile]:
        provenance = Provenance(self.file.key.partition("/")[0], self.file.key, self.options.columns, "row")
        suffix = registry.get_suffix(self.file.location)
        try:
            with (gzip.open if is_gzipped(self.file) else open)(self.file.path, "rb") as stream:
                yield InputFile(provenance, self.options, encoding.HEAD_BYTES, cast("IO[bytes]", stream), suffix)
        except (*GZIP_ERRORS, UnicodeError) as error:
            raise SourceError(f"{self.file.key} is damaged, so its records cannot be copied: {error}.") from None

    @contextmanager
    def _open_decoded(self) -> Iterator[_DecodedInput]:
        with self._open_input() as file:
            is_text = registry.detect_format(file) in _TEXT_FORMATS
            if not (codec := self._select_codec(file) if is_text else None):
                yield _DecodedInput(file, file, None)
                return
            with tempfile.TemporaryFile() as copy:
                encoding.transcode_stream(file.stream, codec, copy)
                file.stream.seek(0)
                yield _DecodedInput(file, replace(file, stream=copy), codec)

    def _select_codec(self, file: InputFile) -> str | None:
        """Return the codec in which the `encoding` option makes the reader decode `file`, or None for detection."""
        if (requested := self.options.encoding or "auto") == "auto":
            return None
        codec = encoding.select_encoding(encoding.read_encoding_sample(file.stream), requested)
        return codec and encoding.split_bom(codecs.BOM_LE, codec)[1]

    def _decodes_as_utf8(self, file: InputFile) -> bool:
        """Return whether the `encoding` option leaves the text of `file` as it is in UTF-8."""
        if not (codec := self._select_codec(file)):
            return True
        sample = encoding.read_encoding_sample(file.stream)
        return sample.decode(codec, "replace") == sample.decode(errors="replace")

    def _write_lines(
        self, file: InputFile, output: IO[bytes], line_numbers: Set[int], codec: str, newline: str = ""
    ) -> None:
        bom, codec = encoding.split_bom(file.head, codec)
        # Latin-1 round-trips any bytes, and finds the line ends of every encoding that extends ASCII.
        codec = "latin-1" if "\r\n".encode(codec) == b"\r\n" else codec
        output.write(bom)
        file.stream.seek(len(bom))
        with io.TextIOWrapper(file.stream, codec, "surrogatepass", newline) as text:
            for line_number, line in enumerate(text, 1):
                if (line_number in line_numbers) != self.invert:
                    output.write(line.encode(codec, "surrogatepass"))

    def _write_csv(self, decoded: _DecodedInput, output: IO[bytes]) -> None:
        # Both outputs get what precedes the first record: a title, the header, a row of units.
        line_numbers = set() if self.invert else set(range(1, self._find_first_row()))
        text = encoding.open_text(decoded.parsed.stream)
        # A row ends where the next starts, so a blank line is appended to end the last one.
        lines = (line.removesuffix("\n") + "\n" for line in chain(encoding.read_lines(text), [""]))
        for (start, _), (end, _) in pairwise(csv.parse_rows(lines, csv.detect_separator(decoded.parsed))):
            if start in self.rows:
                line_numbers.update(range(start, end))
        self._write_lines(decoded.raw, output, line_numbers, decoded.codec or text.encoding)

    def _find_first_row(self) -> int:
        for result in read_batches(self.file, self.options):
            rows = [batch.rows[0] for batch in result.batches] + [entry.row for entry in result.skipped if entry.row]
            if rows:
                return min(rows)
        return 1

    def _select_json(self, text: str) -> tuple[str, list[Skipped]]:
        text, wrapper_rows = select_json_records(text, self.rows, invert=self.invert)
        return text, [Skipped(self.file.key, row, "it is the text around a JSON array") for row in wrapper_rows]

    def _select_references(self, suffix: str, text: str) -> tuple[str, list[Skipped]]:
        """Both outputs get the text between entries: a header, comments and the macros that entries use."""
        parts, not_removed, offset = [], [], 0
        for row, entry in enumerate(references.find_entries(text, suffix), 1):
            if row in self.rows and entry.is_referenced:
                not_removed.append(Skipped(self.file.key, row, "another entry names it in a crossref field"))
            if (row in self.rows and not entry.is_referenced) == self.invert:
                parts.append(text[offset : entry.start])
                offset = entry.end
        return "".join([*parts, text[offset:]]), not_removed

    def _write_selected_text(
        self, decoded: _DecodedInput, output: IO[bytes], select: Callable[[str], tuple[str, list[Skipped]]]
    ) -> list[Skipped]:
        data = decoded.raw.stream.read()
        bom, codec = encoding.split_bom(data, decoded.codec or encoding.detect_encoding(data))
        errors = "surrogatepass" if encoding.is_wide(codec) else "surrogateescape"
        text = data[len(bom) :].decode(codec, errors)
        if bom + text.encode(codec, errors) != data:
            raise SourceError(f"{self.file.key} cannot be rewritten unchanged in {codec}. Save it as UTF-8.")
        text, not_removed = select(text)
        if text:
            output.writelines([bom, text.encode(codec, errors)])
        return not_removed

    def _write_parquet(self, file: InputFile, output: IO[bytes]) -> None:
        import pyarrow.parquet

        try:
            table, first_row = pyarrow.parquet.ParquetFile(file.stream), 1
            compression = table.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
            with pyarrow.parquet.ParquetWriter(output, table.schema_arrow, compression=compression) as writer:
                for batch in table.iter_batches():
                    rows = range(first_row, first_row + len(batch))
                    writer.write_batch(batch.filter([(row in self.rows) != self.invert for row in rows]))
                    first_row = rows.stop
        except pyarrow.ArrowException as error:
            raise SourceError(f"{self.file.key} cannot be rewritten as Parquet: {error}.") from None
