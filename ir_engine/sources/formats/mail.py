"""Mail messages: .eml files and the files of a Maildir, with the text of their attachments."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ir_engine.document.batches import ReadResult
from ir_engine.document.field_mapping import FieldOptions
from ir_engine.document.structure import decode_blocks
from ir_engine.sources.documents import ExtractedText, append_content, split_document
from ir_engine.sources.encoding import check_size, read_bytes
from ir_engine.sources.format import Format
from ir_engine.sources.input_file import Batches, InputFile
from ir_engine.sources.records import ExtractionError
from ir_engine.sources.text_builder import TextBuilder
from ir_engine.sources.worker_process import run_in_subprocess

if TYPE_CHECKING:
    from ir_engine.sources.mime import Attachment, ParsedMessage

MAX_ATTACHMENT_DEPTH = 5
_HEADERS = re.compile(rb"(?:[!-9;-~]++:.*\n(?:[ \t].*\n)*+)++")
_MAIL_HEADER = re.compile(rb"^(?:from|received|message-id|return-path|mime-version):", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class _AttachedFile(InputFile):
    depth: int = 0  # The number of messages that contain it.


def is_maildir_message(file: InputFile) -> bool:
    """Return whether `file` is in a directory named cur or new, and starts with mail headers."""
    path = file.source_file.path if file.source_file else PurePosixPath(file.provenance.file)
    headers = path.parent.name in ("cur", "new") and _HEADERS.match(file.head.removeprefix(codecs.BOM_UTF8))
    return bool(headers and _MAIL_HEADER.search(headers[0]))


def read_mail(file: InputFile) -> Batches:
    from ir_engine.sources.mime import parse_message

    return split_document(file, read_message(file, run_in_subprocess(parse_message, read_bytes(file.stream))))


def extract_mail(data: bytes) -> ExtractedText:
    """Return the inline text of a message, parsed in this process. Its attachments are only listed."""
    from ir_engine.sources.mime import parse_message

    message = parse_message(data)
    builder = _join_inline_parts(message)
    return ExtractedText(builder.build_text(), message.subject, fields=message.fields, blocks=builder.blocks)


def read_message(file: InputFile, message: ParsedMessage) -> ExtractedText:
    """Return the text of `message`, which is in `file`, followed by that of its attachments.

    Each attachment is a separate request to a worker process, so that its crash or timeout does not lose the message.
    """
    builder, problems, length = _join_inline_parts(message), list[str](), 0
    for attachment in message.attachments:
        label = f"attachment {attachment.name}"
        try:
            for content in _read_attachment(file, attachment):
                length += len(content.text)
                check_size(length, "the text of the attachments", file.options.max_document_bytes)
                append_content(builder, content, label)
                problems += (f"attachment {attachment.name!r}: {cause}" for cause in content.problems)
        except Exception as error:  # Whatever a reader raises, the message and its other attachments are kept.
            problems.append(f"attachment {attachment.name!r}: {error}")
    text = builder.build_text()
    return ExtractedText(text, message.subject, fields=message.fields, blocks=builder.blocks, problems=problems)


def _join_inline_parts(message: ParsedMessage) -> TextBuilder:
    builder = TextBuilder()
    for content in message.inline_parts:
        append_content(builder, content)
    return builder


def _read_attachment(parent: InputFile, attachment: Attachment) -> Iterator[ExtractedText]:
    """Yield the texts that the reader of its format finds in `attachment`, and none if it has no reader."""
    from ir_engine.sources.registry import UNSUPPORTED, detect_format  # The registry imports this module.

    depth = parent.depth + 1 if isinstance(parent, _AttachedFile) else 1
    if depth > MAX_ATTACHMENT_DEPTH:
        raise ExtractionError(f"it is nested in more than {MAX_ATTACHMENT_DEPTH} messages")
    provenance = replace(parent.provenance, file=f"{parent.provenance.file}/attachment", columns=FieldOptions())
    options = replace(parent.options, columns=FieldOptions(), split=None, typed=False)
    stream = io.BytesIO(attachment.data)
    file = _AttachedFile(provenance, options, parent.batch_bytes, stream, attachment.suffix, depth=depth)
    if (format := detect_format(file)) is UNSUPPORTED:
        return
    for item in format.read(file):
        result = item if isinstance(item, ReadResult) else item.read()
        yield ExtractedText("", problems=[skipped.cause for skipped in result.skipped])
        for batch in result.batches:
            if not batch.structures:  # Rows of a table.
                rows = ("\t".join(_list_values(record)) for record in batch.records)
                yield ExtractedText("\n".join(rows))
                continue
            for record, structure in zip(batch.records, batch.structures, strict=True):
                if (title := record.get("title", "")) not in record["text"]:
                    yield ExtractedText(title)
                yield ExtractedText(record["text"], blocks=decode_blocks(structure))


def _list_values(value: object) -> Iterator[str]:
    """Yield each scalar in a JSON value as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _list_values(item)
    elif value is not None:
        yield str(value)


FORMAT = Format((".eml",), read_mail, uses_worker_process=True, streaming="never")
