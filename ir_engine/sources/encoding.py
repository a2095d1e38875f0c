"""Decoding bytes to text, and the size limits on what is read into memory."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from ir_engine.sources.records import ExtractionError

# The limit on what is read whole: a document, a workbook or a JSON file, decompressed, or one line of a stream.
MAX_BYTES = 256 << 20
HEAD_BYTES = 1 << 16  # The prefix of a file from which its format is detected.
_BLOCK_BYTES = 1 << 20
_NON_ASCII_BYTES = bytes(range(128, 256))
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_BINARY_SAMPLE_LENGTH = 8000
_NON_TEXT_CHARACTER = re.compile("[\x00-\x06\x0e-\x19\ufffd]")
_ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*[mK]")


def detect_encoding(data: bytes) -> str:
    """Return the name of the codec of `data`. Every reader and the rewriter detect encodings with this call."""
    is_plain_ascii = data.isascii() and b"\0" not in data and b"\x1b" not in data  # Not UTF-16 or ISO-2022.
    if is_plain_ascii or _is_utf8(data):
        return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
    import chardet

    result = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME,  # Capitals are misdetected as EBCDIC.
        max_bytes=len(data) + 1,
        prefer_superset=True,
        exclude_encodings=("hz", "utf-7"),  # Plain ASCII is misdetected as these, which files do not use.
    )
    return result["encoding"] or "utf-8"  # None means binary data, which `is_binary` then rejects.


def _is_utf8(data: bytes) -> bool:
    """Return whether `data` has multibyte UTF-8 sequences, and too few invalid bytes to be in another encoding."""
    if data.isascii() or data.startswith(_WIDE_BOMS):
        return False
    if not (invalid_count := count_invalid_utf8(data)):
        # Only the last 3 bytes can be a truncated sequence.
        return not data[:-3].isascii() or not data.decode(errors="ignore").isascii()
    ascii_count = len(data.translate(None, _NON_ASCII_BYTES))
    valid_count = len(data.decode(errors="ignore")) - ascii_count
    # East Asian encodings form some valid sequences by chance. Text that is mostly ASCII seldom does.
    min_valid_count = invalid_count if 2 * ascii_count > len(data) else 3 * invalid_count
    return valid_count >= min_valid_count and 10 * data.count(0) < len(data)


def count_invalid_utf8(data: bytes) -> int:
    """Return the number of invalid sequences in `data`, which may end within a character."""
    text, _ = codecs.utf_8_decode(data, "replace", False)
    return text.count("\ufffd") - data.count("\ufffd".encode()) if "\ufffd" in text else 0


def select_encoding(sample: bytes, requested: str) -> str | None:
    """Return `requested`, or None if `sample` is recognizably Unicode, so that one directory may mix both."""
    is_valid_utf8 = not is_wide(requested) and _is_utf8(sample) and not count_invalid_utf8(sample)
    return None if is_valid_utf8 or sample.startswith((codecs.BOM_UTF8, *_WIDE_BOMS)) else requested


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Decode `data` with universal newlines, in `encoding` if the caller knows it."""
    text = data.decode(encoding or detect_encoding(data), "replace")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def is_wide(encoding: str) -> bool:
    """Return whether `encoding` is UTF-16 or UTF-32, in which a line feed is several bytes."""
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def split_bom(head: bytes, encoding: str) -> tuple[bytes, str]:
    """Return the BOM of `head`, or b"", and the variant of `encoding` that neither expects nor writes a BOM."""
    codec = codecs.lookup(encoding).name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        codec += "-le" if head.startswith(codecs.BOM_LE) else "-be"
    bom = "\ufeff".encode(codec if is_wide(codec) else "utf-8")
    return bom if head.startswith(bom) else b"", codec


def is_binary(head_text: str, *, has_text_suffix: bool) -> bool:
    """Return whether over 1% of `head_text` is control characters, or it has a NUL without `has_text_suffix`."""
    sample = head_text[:_BINARY_SAMPLE_LENGTH]
    non_text = _NON_TEXT_CHARACTER.findall(sample)
    return len(non_text) > 1 + len(sample) // 100 or ("\0" in non_text and not has_text_suffix)


def strip_ansi_escapes(text: str) -> str:
    """Remove terminal color codes, as in logs. Their final letter would become part of the next token."""
    return _ANSI_ESCAPE.sub("", text) if "\x1b" in text else text


class _NonClosingTextWrapper(io.TextIOWrapper):
    """Leaves the byte stream open, so that its owner can read it again."""

    def close(self) -> None:
        pass


def read_encoding_sample(stream: IO[bytes]) -> bytes:
    """Return the first block of `stream` that is not plain ASCII, or else its last block, and rewind it."""
    sample = b""
    while sample.isascii() and b"\0" not in sample and (block := stream.read(_BLOCK_BYTES)):
        sample = block + stream.readline(_BLOCK_BYTES)
    stream.seek(0)
    return sample


def open_text(stream: IO[bytes], encoding: str | None = None) -> io.TextIOWrapper:
    """Wrap a long stream as text, in `encoding` if the caller knows it."""
    return _NonClosingTextWrapper(stream, encoding or detect_encoding(read_encoding_sample(stream)), "replace")


def transcode_stream(stream: IO[bytes], encoding: str, output: IO[bytes]) -> None:
    """Copy `stream` to `output` as UTF-8 with a BOM, which overrides a declared charset, and rewind `output`."""
    text = open_text(stream, split_bom(codecs.BOM_LE, encoding)[1])
    text.reconfigure(newline="")
    output.write(codecs.BOM_UTF8)
    while block := text.read(_BLOCK_BYTES):
        output.write(block.encode(errors="replace"))
    output.seek(0)


def check_size(size: int, subject: str = "it", max_bytes: int | None = None) -> None:
    """Raise `ExtractionError` if `size` exceeds `max_bytes`, by default MAX_BYTES."""
    if size > (limit := max_bytes or MAX_BYTES):
        raise ExtractionError(f"{subject} is over the limit of {limit >> 20} MB; split it into smaller ones")


def describe_budget_excess(limit: int) -> str:
    """Return the cause for skipping a document of over `limit` bytes. Updates compare stored causes with it."""
    return f"it is over the limit of {limit >> 20} MB that the memory budget allows; raise --memory or divide it"


def read_line[AnyStr: (bytes, str)](stream: IO[AnyStr]) -> AnyStr:
    line = stream.readline(MAX_BYTES + 1)
    check_size(len(line), "one of its lines")
    return line


def read_lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_BYTES + 1):  # `read_line`, inlined: this runs for each row of a table.
        if len(line) > MAX_BYTES:
            check_size(len(line), "one of its lines")
        yield line


def read_text(stream: IO[bytes], max_document_bytes: int | None) -> str:
    """Decode the whole of `stream`. `max_document_bytes` is the limit that the memory budget sets."""
    if max_document_bytes is None or max_document_bytes >= MAX_BYTES:
        return decode_text(read_bytes(stream))
    data = stream.read(max_document_bytes + 1)
    if len(data) > max_document_bytes:
        raise ExtractionError(describe_budget_excess(max_document_bytes))
    return decode_text(data)


def read_bytes(stream: IO[bytes], max_bytes: int | None = None) -> bytes:
    buffer = io.BytesIO()  # Unlike a join of blocks, `getvalue` makes no second copy.
    while block := stream.read(_BLOCK_BYTES):
        buffer.write(block)
        check_size(buffer.tell(), max_bytes=max_bytes)
    return buffer.getvalue()
