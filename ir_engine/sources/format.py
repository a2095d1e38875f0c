"""What a module in `sources.formats` declares about its file format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ir_engine.sources.documents import ExtractedText, split_document
from ir_engine.sources.encoding import read_bytes
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.worker_process import run_in_subprocess


@dataclass(frozen=True, eq=False)
class Format:
    """A file format.

    Attributes:
        suffixes: The lower-case file name suffixes that select it.
        read: Yields the batches of a file, in order.
        uses_worker_process: Whether `read` waits for a worker process, so that files are best read concurrently.
        has_records: Whether a file has a record in each row, rather than one text.
        streaming: When a file gets a task for each batch, rather than sharing one task with other files.
        verifies_gzip: Whether a gzipped file is decompressed once before reading, so that corruption is
            reported before any row is indexed.
        signature: The leading bytes that select the format under another suffix.
        sniff: Returns whether a `.txt` file, or a named file without a suffix, is in this format.
    """

    suffixes: tuple[str, ...]
    read: Callable[[InputFile], Batches]
    uses_worker_process: bool = False
    has_records: bool = False
    streaming: Literal["never", "if_large", "always"] = "if_large"
    verifies_gzip: bool = False
    signature: bytes = b""
    sniff: Callable[[InputFile], bool] | None = None


def create_document_format(
    suffixes: tuple[str, ...],
    extract: Callable[[bytes], ExtractedText],
    max_bytes: int | None = None,
    signature: bytes = b"",
) -> Format:
    """Return a format whose files are each one text, which `extract` produces in a worker process."""

    def read_document(file: InputFile) -> Batches:
        return split_document(file, run_in_subprocess(extract, read_bytes(file.stream, max_bytes)))

    return Format(suffixes, read_document, uses_worker_process=True, streaming="never", signature=signature)
