"""Web archives (WARC), through warcio: a document for each successful HTML, text or PDF response."""

import codecs
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email.message import Message
from functools import partial
from typing import Any, cast

from ir_engine.document.batches import ReadResult
from ir_engine.sources.documents import ExtractedText, split_documents
from ir_engine.sources.encoding import check_size, decode_text, is_binary, read_bytes
from ir_engine.sources.format import Format
from ir_engine.sources.formats.html import extract_page
from ir_engine.sources.formats.pdf import extract_pdf
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.records import BINARY_CAUSE, ExtractionError
from ir_engine.sources.worker_batches import Request, map_in_subprocess

MAX_RESPONSE_BYTES = 64 << 20
_MAX_HEADER_BYTES = _BLOCK_BYTES = 1 << 20
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_PDF_TYPE = "application/pdf"
_MEDIA_TYPES = (*_HTML_TYPES, _PDF_TYPE, "text/plain", "text/markdown")
_CONTENT_RECORD_TYPES = ("response", "resource", "conversion", "revisit")
_TRUNCATED_CAUSE = "the archive is truncated"


class _ArchiveStream:
    """The input of warcio, which buffers headers without a limit and takes any EOFError for the archive's end."""

    def __init__(self, file: InputFile) -> None:
        self._stream = cast("io.BufferedIOBase", file.stream)
        self.remaining_bytes: float = _MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        try:
            data = self._stream.read1(size)
        except EOFError:
            raise ExtractionError(_TRUNCATED_CAUSE) from None
        self.remaining_bytes -= len(data)
        if self.remaining_bytes < 0:
            raise ExtractionError(f"a record's headers are over the limit of {_MAX_HEADER_BYTES >> 20} MB")
        return data


def read_warc(file: InputFile) -> Batches:
    omitted_responses: list[str] = []
    yield from split_documents(file, _extract_responses(file, omitted_responses))
    yield ReadResult(unsupported=[f"{file.provenance.file}/{response}" for response in omitted_responses])


def _extract_responses(file: InputFile, omitted_responses: list[str]) -> Iterator[ExtractedText | str]:
    """Yield the content of each response, or the cause for skipping it.

    A response that is neither a document nor a failure is appended to `omitted_responses`, as "URL (reason)".
    """
    for content in filter(None, map_in_subprocess(_read_records(file, omitted_responses))):
        if isinstance(content, ExtractedText) and not (content.text.strip() or content.title or content.problems):
            omitted_responses.append(f"{content.fields['url']} (no text)")
        yield content


def _read_records(file: InputFile, omitted_responses: list[str]) -> Iterator[Request[ExtractedText] | str]:
    """Yield the request for each response, or the cause for skipping it. Damage costs only the records after it."""
    from warcio.archiveiterator import WARCIterator
    from warcio.exceptions import ArchiveLoadFailed

    stream, response_count = _ArchiveStream(file), 0
    try:
        for record in WARCIterator(stream):
            stream.remaining_bytes = math.inf
            if record.length is None:
                raise ExtractionError("a record has no Content-Length")
            request = _create_request(record, file.options.ocr, omitted_responses)
            while record.raw_stream.read(_BLOCK_BYTES):
                pass
            if record.raw_stream.limit:
                raise ExtractionError(_TRUNCATED_CAUSE)
            stream.remaining_bytes = _MAX_HEADER_BYTES
            if request is not None:
                response_count += 1
                yield request
    # warcio raises AttributeError for a response without WARC-Target-URI.
    except (ExtractionError, ArchiveLoadFailed, AttributeError, OSError, zlib.error) as error:
        cause = str(error) if isinstance(error, ExtractionError) else "it is damaged, or not a WARC file"
        if not response_count:
            raise ExtractionError(cause) from None
        yield f"{cause}; the rest of the file was not read"
    if not response_count:
        raise ExtractionError("it contains no successful HTML, text or PDF response")


def _create_request(record: Any, ocr: bool, omitted_responses: list[str]) -> Request[ExtractedText] | str | None:
    """Return the request that extracts `record`, the cause for skipping it, or None if it is not a document."""
    from warcio.bufferedreaders import ChunkedDataReader

    url, headers = record.rec_headers.get_header("WARC-Target-URI", ""), record.http_headers
    if record.rec_type not in _CONTENT_RECORD_TYPES or not url.startswith(("http:", "https:")):
        return None
    if record.rec_type == "revisit":
        omitted_responses.append(f"{url} (revisit)")
        return None
    if headers and (status_code := headers.get_statuscode()) not in ("200", "203"):
        omitted_responses.append(f"{url} (HTTP {status_code:.20})")
        return None
    headers = headers or record.rec_headers
    content_type = Message()
    content_type["Content-Type"] = headers.get_header("Content-Type", "text/html")
    if (media_type := content_type.get_content_type()) not in _MEDIA_TYPES:
        omitted_responses.append(f"{url} ({media_type:.100})")
        return None
    is_chunked = "chunked" in headers.get_header("Transfer-Encoding", "").lower()
    content_encoding = headers.get_header("Content-Encoding", "").strip().lower()
    try:
        check_size(record.length, max_bytes=MAX_RESPONSE_BYTES)
        body = read_bytes(ChunkedDataReader(record.raw_stream) if is_chunked else record.raw_stream)
    except ExtractionError as error:
        return f"{url}: {error}"
    extract = partial(_extract_response, url, media_type, content_type.get_content_charset(), content_encoding, ocr)
    return Request(extract, body, f"{url}: ")


def _extract_response(
    url: str, media_type: str, charset: str | None, content_encoding: str, ocr: bool, body: bytes
) -> ExtractedText:
    content = _extract_body(_decompress_body(body, content_encoding), media_type, charset, ocr)
    problems = [f"{url}: {problem}" for problem in content.problems]
    return replace(content, fields=content.fields | {"url": url}, problems=problems)


def _extract_body(body: bytes, media_type: str, charset: str | None, ocr: bool) -> ExtractedText:
    check_size(len(body), "decompressed, it", MAX_RESPONSE_BYTES)
    if media_type == _PDF_TYPE or body.startswith(b"%PDF-"):
        return extract_pdf(body, ocr)
    text = _decode_body(body, charset)
    if is_binary(text, has_text_suffix=True):
        raise ExtractionError(BINARY_CAUSE)
    return extract_page(text, has_lines=False) if media_type in _HTML_TYPES else ExtractedText(text)


def _decompress_body(body: bytes, content_encoding: str) -> bytes:
    """Decompress `body`, stopping once it exceeds MAX_RESPONSE_BYTES.

    Some crawlers store the decompressed body with the original header, so a body that fails is returned unchanged.
    """
    from compression import zstd

    import brotli

    limit = MAX_RESPONSE_BYTES + 1
    with suppress(brotli.error, zstd.ZstdError):
        if content_encoding == "br":
            return bytes(brotli.Decompressor().process(body, output_buffer_limit=limit)) or body
        if content_encoding == "zstd":
            return zstd.ZstdDecompressor().decompress(body, limit)
    if content_encoding in ("gzip", "x-gzip", "deflate"):
        for window_bits in (32 + zlib.MAX_WBITS, -zlib.MAX_WBITS):  # With a gzip or zlib header, then without one.
            with suppress(zlib.error):
                return zlib.decompressobj(window_bits).decompress(body, limit) or body
    return body


def _decode_body(body: bytes, charset: str | None) -> str:
    """Decode `body` as UTF-8 if it is valid, since servers declare wrong defaults, or else in `charset`."""
    if not body.isascii():  # ISO-2022 and UTF-16 can be ASCII bytes.
        with suppress(UnicodeError):
            return body.decode("utf-8-sig").replace("\r\n", "\n")
    with suppress(ValueError, LookupError):
        # Latin-1 is the default of many servers, whatever the page's encoding is.
        if charset and codecs.lookup(charset).name != "iso8859-1":
            return body.decode(charset).replace("\r\n", "\n")
    return decode_text(body)


FORMAT = Format((".warc",), read_warc, uses_worker_process=True, signature=b"WARC/1.")
