"""Read tasks for files: opening, decompressing, calling the format's reader, and reporting its errors."""

import codecs
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import IO, cast

from ir_engine.document.batches import Provenance, ReadResult, ReadTask
from ir_engine.errors import IREngineError, SourceError
from ir_engine.sources.encoding import (
    HEAD_BYTES,
    count_invalid_utf8,
    detect_encoding,
    is_binary,
    is_wide,
    read_encoding_sample,
    select_encoding,
    transcode_stream,
)
from ir_engine.sources.format import Format
from ir_engine.sources.input_file import InputFile
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.records import ExtractionError
from ir_engine.sources.registry import (
    JSONL,
    PARQUET,
    PDF,
    TEXT,
    WHOOSH,
    WORKBOOK,
    detect_format,
    get_format,
    get_suffix,
)
from ir_engine.sources.source import SourceFile
from ir_engine.util.executor import get_core_count

GZIP_SIGNATURE = b"\x1f\x8b"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
_TYPICAL_GZIP_RATIO = 8
_MAX_SPOOLED_BYTES = 16 << 20
_ZIP_SIGNATURE = b"PK\x03\x04"
_CHARSET_DECLARATION = re.compile(rb"<meta[^<>]{0,200}charset\s*=|<\?xml[^<>]{0,200}encoding\s*=", re.IGNORECASE)
_MULTIPART_SUFFIXES = frozenset({".eml", ".mbox", ".warc"})


@dataclass(frozen=True)
class CompletedTask:
    """A task whose result exists already, because its input had to be read sequentially."""

    result: ReadResult

    @property
    def size(self) -> int:
        return sum(sum(map(len, batch.encoded_records)) for batch in self.result.batches)

    def read(self) -> ReadResult:
        return self.result


@dataclass(frozen=True)
class _GuardedTask:
    """Reports an exception of `task`, which parses a part of one file, as a failure of that file."""

    file_key: str
    task: ReadTask

    @property
    def size(self) -> int:
        return self.task.size

    def read(self) -> ReadResult:
        try:
            return self.task.read()
        except IREngineError:
            raise
        except Exception as error:
            return ReadResult.from_failure(self.file_key, _describe_error(error))


@dataclass(frozen=True)
class FileGroupTask:
    """A task that reads several whole files, each given with the name of its source."""

    files: list[tuple[str, SourceFile]]
    options: ReadOptions
    size: int

    def read(self) -> ReadResult:
        result = ReadResult()
        pool = ThreadPoolExecutor(get_core_count())  # Its threads only wait for worker processes.
        try:
            futures = {
                file.key: pool.submit(self._read_file, source_name, file)
                for source_name, file in self.files
                if get_format(get_suffix(file.location)).uses_worker_process
            }
            for source_name, file in self.files:
                result.extend(futures[file.key].result() if file.key in futures else self._read_file(source_name, file))
        finally:
            pool.shutdown(cancel_futures=True)
        return result

    def _read_file(self, source_name: str, file: SourceFile) -> ReadResult:
        result = ReadResult()
        batch_bytes = 2 * file.size + HEAD_BYTES  # Large enough to make the file one batch.
        try:
            for task in _read_path(source_name, file, self.options, batch_bytes):
                result.extend(task.read())
        except IREngineError:  # It concerns the options, not this file.
            raise
        except Exception as error:
            return ReadResult.from_failure(file.key, _describe_error(error))
        return result


def is_streamed(file: SourceFile, batch_bytes: int) -> bool:
    """Return whether `file` gets a task for each batch, rather than sharing one task with other files."""
    if file.location.lower().endswith(".gz"):
        return _TYPICAL_GZIP_RATIO * file.size > batch_bytes or _read_decompressed_size(file) > batch_bytes
    streaming = get_format(get_suffix(file.location)).streaming
    is_pipe_or_directory = "/" not in file.key and not file.path.is_file()
    return is_pipe_or_directory or streaming == "always" or (streaming == "if_large" and file.size > batch_bytes)


def _read_decompressed_size(file: SourceFile) -> int:
    """Return the ISIZE field that ends a gzip file, or 0 on an error, which the file's reader will report."""
    with suppress(OSError), file.path.open("rb") as stream:
        stream.seek(-4, io.SEEK_END)
        return int.from_bytes(stream.read(), "little")
    return 0


def create_file_tasks(
    source_name: str, file: SourceFile, options: ReadOptions, batch_bytes: int, allow_partial: bool = False
) -> Iterator[ReadTask]:
    """Yield a task for each batch of `file`."""
    return _report_errors(file.key, _read_path(source_name, file, options, batch_bytes), allow_partial)


def create_stdin_tasks(source_name: str, options: ReadOptions, batch_bytes: int) -> Iterator[ReadTask]:
    """Yield a task for each batch of standard input."""
    provenance = Provenance(source_name, source_name, options.columns, "row")
    return _report_errors(source_name, _read_pipe(InputFile(provenance, options, batch_bytes, sys.stdin.buffer)))


def _report_errors(file_key: str, tasks: Iterator[ReadTask], allow_partial: bool = False) -> Iterator[ReadTask]:
    """Turn an exception into a skipped file. Without `allow_partial`, one after the first task raises `SourceError`."""
    has_yielded = False
    try:
        for task in tasks:
            yield task if isinstance(task, CompletedTask) else _GuardedTask(file_key, task)
            has_yielded = True
    except IREngineError:
        raise
    except Exception as error:
        if has_yielded and not allow_partial:
            raise SourceError(f"{file_key} cannot be read to its end: {_describe_error(error)}.") from None
        yield CompletedTask(ReadResult.from_failure(file_key, _describe_error(error)))


def _describe_error(error: Exception) -> str:
    if isinstance(error, GZIP_ERRORS):
        return f"its compression is damaged ({error})"
    if not isinstance(error, ExtractionError | OSError):
        return f"its reader failed ({type(error).__name__}: {error!s:.200})"
    return getattr(error, "strerror", None) or str(error)


def _read_path(source_name: str, file: SourceFile, options: ReadOptions, batch_bytes: int) -> Iterator[ReadTask]:
    provenance = Provenance(
        source_name, file.key, options.columns, "row", file.mtime_ns if file.path.is_file() else None
    )
    is_directory = source_name == file.key and file.path.is_dir()
    with io.BytesIO() if is_directory else file.path.open("rb") as stream:
        input_file = InputFile(provenance, options, batch_bytes, stream, get_suffix(file.location), file)
        yield from _read_seekable(input_file) if stream.seekable() else _read_pipe(input_file)


def _read_pipe(file: InputFile) -> Iterator[ReadTask]:
    """Read from a temporary copy, because readers seek."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file.stream, copy)
        copy.seek(0)
        yield from _read_seekable(replace(file, stream=copy, source_file=None))


def _read_seekable(file: InputFile) -> Iterator[ReadTask]:
    if file.head.startswith(GZIP_SIGNATURE):
        file = replace(file, stream=cast("IO[bytes]", gzip.GzipFile(fileobj=file.stream, mode="rb")), source_file=None)
        if get_format(file.suffix).verifies_gzip:
            file.stream.seek(0, io.SEEK_END)
            file.stream.seek(0)
    format, requested, report = detect_format(file), file.options.encoding or "auto", ReadResult()
    with ExitStack() as stack:
        if requested == "auto":
            if encoding := _guess_legacy_encoding(file, format):
                report.encodings[file.provenance.file] = encoding
        elif _is_text(file, format, requested) and select_encoding(read_encoding_sample(file.stream), requested):
            copy = stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_SPOOLED_BYTES))
            transcode_stream(file.stream, requested, copy)
            file = replace(file, stream=copy, source_file=None)
            format = detect_format(file)
        item = None
        for item in format.read(file):
            yield CompletedTask(item) if isinstance(item, ReadResult) else item
    # The fallback format yields nothing for binary content and images, and for text that is blank or only front matter.
    if item is None and format is TEXT and file.head_text.strip() and not file.head_text.startswith(("---", "+++")):
        report.unsupported.append(file.provenance.file)
    if report.encodings or report.unsupported:
        yield CompletedTask(report)


def _guess_legacy_encoding(file: InputFile, format: Format) -> str | None:
    """Return the detected encoding of a text file that is neither valid Unicode nor declares its charset."""
    is_short = len(file.head) < HEAD_BYTES
    if (
        format is JSONL
        or (is_short and not count_invalid_utf8(file.head + b"\n"))
        or not _is_text(file, format, "latin-1")
    ):
        return None
    sample = file.head + b"\n" if is_short else read_encoding_sample(file.stream)
    if not count_invalid_utf8(sample) or (format.uses_worker_process and _CHARSET_DECLARATION.search(file.head)):
        return None
    encoding = codecs.lookup(file.head_encoding if is_short else detect_encoding(sample)).name
    if is_wide(encoding):
        return None
    return "utf-8 with invalid bytes" if encoding.startswith("utf-8") else encoding


def _is_text(file: InputFile, format: Format, encoding: str) -> bool:
    """Return whether all of `file` is text in one encoding. Mail and web archives declare one for each part."""
    if format in (PDF, WHOOSH, WORKBOOK, PARQUET) or not _MULTIPART_SUFFIXES.isdisjoint(format.suffixes):
        return False
    is_archive = file.head.startswith(_ZIP_SIGNATURE)
    return not is_archive and not is_binary(file.head.decode(encoding, "ignore"), has_text_suffix=True)
