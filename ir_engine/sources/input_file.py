"""The argument and the result of every format's reader."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from ir_engine.document.batches import Provenance, ReadResult, ReadTask
from ir_engine.sources.encoding import HEAD_BYTES, decode_text, detect_encoding
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.source import SourceFile

type Batches = Iterable[ReadResult | ReadTask]  # In file order. A task defers the parsing of its batch to a worker.


@dataclass(frozen=True)
class InputFile:
    """An open file, with the options for reading it.

    Attributes:
        provenance: The source name, the file key and the user's field options.
        options: The read options of the source.
        batch_bytes: The target size of a batch.
        stream: The content: seekable, decompressed, and at offset 0.
        suffix: The lower-case suffix of the file name, without `.gz`.
        source_file: The file on disk, if `stream` is its bytes. None for gzip, a pipe or standard input.
    """

    provenance: Provenance
    options: ReadOptions
    batch_bytes: int
    stream: IO[bytes]
    suffix: str = ""
    source_file: SourceFile | None = None

    @property
    def is_named(self) -> bool:
        """Whether the user named this file, rather than a directory that contains it."""
        return self.provenance.file == self.provenance.source

    @cached_property
    def head(self) -> bytes:
        """The first HEAD_BYTES of the content. `detect_format` reads it, before a reader moves `stream`."""
        head = self.stream.read(HEAD_BYTES)
        self.stream.seek(0)
        return head

    @cached_property
    def head_encoding(self) -> str:
        """The encoding of `head`, which may differ from that of the whole file if `head` is ASCII."""
        return detect_encoding(self.head)

    @cached_property
    def head_text(self) -> str:
        """`head`, decoded."""
        return decode_text(self.head, self.head_encoding)
