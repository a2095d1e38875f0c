"""Mailboxes in the mbox format, streamed, with a document for each message.

The standard `mailbox` module needs a path, so it cannot read gzip or a pipe, and splits at any line that starts
with "From ", which not every mail program escapes.
"""

import codecs
import re
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from ir_engine.sources.documents import ExtractedText, split_documents
from ir_engine.sources.encoding import MAX_BYTES, check_size, read_line
from ir_engine.sources.format import Format
from ir_engine.sources.formats.mail import read_message
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.records import ExtractionError
from ir_engine.sources.worker_batches import Request, map_in_subprocess

if TYPE_CHECKING:
    from ir_engine.sources.mime import ParsedMessage

# A separator has a sender and a timestamp, which Thunderbird may omit. A header follows it.
_SEPARATOR = re.compile(
    rb"From (?:-|.{0,300} (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? .{1,20}\d:\d\d.{0,60})? ?\r?\n>?(?:[!-9;-~]+:|From )"
)
_ESCAPED_LINE = re.compile(rb">+From ")
# Thunderbird keeps a deleted message in the file, with bit 0x0008 of this header set, until it compacts the folder.
_DELETED_MESSAGE = re.compile(rb"(?:[^\r\n]+\r?\n){0,8}?X-Mozilla-Status: [0-9a-f]{3}[89a-f]\s", re.IGNORECASE)


def is_mbox(file: InputFile) -> bool:
    return bool(_SEPARATOR.match(file.head.removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n")))


def read_mbox(file: InputFile) -> Batches:
    if file.head.strip() and not is_mbox(file):
        raise ExtractionError('it is not an mbox file: it does not start with a "From " line and a header')
    return split_documents(file, _read_messages(file))


def _read_messages(file: InputFile) -> Iterator[ExtractedText | str]:
    for message in map_in_subprocess(map(_create_request, _split_messages(file.stream))):
        if message is None:
            yield ExtractedText("")  # A deleted message keeps its row number.
        else:
            yield message if isinstance(message, str) else read_message(file, message)


def _create_request(data: bytes) -> Request[ParsedMessage] | str | None:
    """Return the request that parses the message `data`, the cause for skipping it, or None if it is deleted."""
    from ir_engine.sources.mime import parse_message

    try:
        check_size(len(data), "the message", MAX_BYTES)
    except ExtractionError as error:
        return str(error)
    return None if _DELETED_MESSAGE.match(data) else Request(parse_message, data)


def _split_messages(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each message without its separator. One of over MAX_BYTES is truncated just past that size."""
    message, line = bytearray(), read_line(stream).removeprefix(codecs.BOM_UTF8)
    while line:
        next_line = read_line(stream)
        if line.startswith(b"From ") and _SEPARATOR.match(line + next_line):
            if message.strip():
                yield bytes(message)
            message.clear()
        elif len(message) <= MAX_BYTES:
            message += line[1:] if _ESCAPED_LINE.match(line) else line
        line = next_line
    if message.strip():
        yield bytes(message)


FORMAT = Format((".mbox", ".mbx"), read_mbox, uses_worker_process=True, sniff=is_mbox)
