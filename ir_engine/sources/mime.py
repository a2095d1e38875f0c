"""Parsing a MIME message into its text, its fields and its attachments."""

import codecs
import email
import email.policy
import mimetypes
import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.utils import parsedate_to_datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ir_engine.document.field_mapping import Record
from ir_engine.sources.documents import ExtractedText
from ir_engine.sources.embedded_data import create_attachments_field, describe_attachment, strip_data_uris
from ir_engine.sources.encoding import decode_text
from ir_engine.sources.formats.html import extract_markup
from ir_engine.sources.text_blocks import create_blocks

# Mail programs declare these charsets for text in a superset.
_SUPERSET_BY_CODEC = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
}
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff]{4,}")
_ASCII_BYTES = bytes(range(128))
_ENCODED_WORD = r"=\?[^?\s]++\?[bBqQ]\?[^?]*+\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*+{_ENCODED_WORD}){{0,100}}")
_NON_TEXT_TYPE = re.compile(r"(?:image|audio|video)/|application/(?:x-)?(?:pgp|pkcs7)-")


class Attachment(NamedTuple):
    """A MIME part that may be a document. `suffix` selects its format."""

    name: str
    suffix: str
    data: bytes


class ParsedMessage(NamedTuple):
    subject: str
    fields: Record
    inline_parts: list[ExtractedText]
    attachments: list[Attachment]


class _LenientPolicy(email.policy.Compat32):
    """Unfolds each header and decodes its 8-bit bytes. Unlike the default policy, it never fails on bad syntax."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        value = value.replace("\r", "").replace("\n", "")
        return value if value.isascii() else decode_labeled(value.encode("utf-8", "surrogateescape"), None)


def parse_message(data: bytes) -> ParsedMessage:
    message = email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8), policy=_LenientPolicy())
    fields: Record = {name: _decode_words(message[name]) for name in ("from", "to", "cc") if message[name]}
    with suppress(ValueError, OverflowError):  # The date is missing or invalid.
        fields["date"] = parsedate_to_datetime(message["date"] or "").isoformat()
    attachments, descriptions = list[Attachment](), list[str]()
    inline_parts = _collect_parts(message, attachments, descriptions)
    fields |= create_attachments_field(descriptions)
    return ParsedMessage(_decode_words(message["subject"] or ""), fields, inline_parts, attachments)


def decode_labeled(data: bytes, label: str | None) -> str:
    """Decode `data` in the charset `label`, unless that is missing, unknown or contradicted by the bytes."""
    if not data.isascii() and b"\0" not in data:
        with suppress(UnicodeDecodeError):  # Other encodings are almost never valid UTF-8.
            data.decode()
            return decode_text(data, "utf-8-sig")
    with suppress(LookupError, ValueError):
        codec = codecs.lookup(label or "ascii").name
        codec = _SUPERSET_BY_CODEC.get(codec, codec)
        text, non_ascii_count = decode_text(data, codec), len(data.translate(None, _ASCII_BYTES))
        # cp1252 decodes nearly any bytes, but its languages have no long runs of accented letters.
        is_other_script = codec == "cp1252" and 2 * sum(map(len, _NON_ASCII_RUN.findall(data))) > non_ascii_count
        is_mislabeled_ascii = codec.startswith(("utf-16", "utf-32")) and data.isascii() and b"\0" not in data
        has_charset_escapes = b"\x1b$" in data and not codec.startswith("iso2022")
        is_damaged = text.count("\ufffd") > non_ascii_count // 10
        if not (is_other_script or is_mislabeled_ascii or has_charset_escapes or is_damaged):
            return text
    return decode_text(data)


def _decode_words(header: str) -> str:
    """Decode the RFC 2047 encoded words of `header`."""

    def decode_match(match: re.Match[str]) -> str:
        with suppress(HeaderParseError):
            words = decode_header(match[0])
            return "".join(decode_labeled(word, label) if isinstance(word, bytes) else word for word, label in words)
        return match[0]

    return " ".join(_ENCODED_WORDS.sub(decode_match, header).split())


def _collect_parts(part: Any, attachments: list[Attachment], descriptions: list[str]) -> list[ExtractedText]:
    """Return the inline texts under `part`, and append its other parts to `attachments` and `descriptions`."""
    content_type, is_container = part.get_content_type(), part.get_content_maintype() == "multipart"
    if is_container and part.is_multipart():
        children = part.get_payload()
        if content_type != "multipart/alternative":
            return [text for child in children for text in _collect_parts(child, attachments, descriptions)]
        children = sorted(children, key=lambda child: child.get_content_type() != "text/plain")
        renderings = [_collect_parts(child, attachments, descriptions) for child in children]
        return next(filter(None, renderings), [])
    name, data, charset = _decode_words(part.get_filename() or ""), _get_content(part), part.get_content_charset()
    is_inline = not name and part.get_content_disposition() != "attachment"
    if is_container or (is_inline and content_type in ("text/plain", "text/html")):  # A container lacks its boundary.
        text = decode_labeled(data, charset)
        if content_type == "text/html":
            content = extract_markup(text)
        else:
            text = strip_data_uris(text, descriptions)
            content = ExtractedText(text, blocks=create_blocks(text))
        return [content] if content.text.strip() else []
    if name or data.strip():
        # The line endings of text depend on the program that saved the mail.
        is_text = content_type.startswith(("text/", "message/"))
        descriptions.append(
            describe_attachment(name or content_type, data.replace(b"\r\n", b"\n") if is_text else data)
        )
        if not _NON_TEXT_TYPE.match(content_type):
            if charset and content_type.startswith("text/") and b"\0" not in data:
                data = decode_labeled(data, charset).encode("utf-8-sig", "replace")
            suffix = PurePosixPath(name.lower()).suffix or mimetypes.guess_extension(content_type) or ""
            attachments.append(
                Attachment(name or content_type, ".eml" if content_type == "message/rfc822" else suffix, data)
            )
    return []


def _get_content(part: Any) -> bytes:
    payload = part.get_payload(decode=not part.is_multipart())
    if part.is_multipart():  # An attached message.
        return b"".join(
            message.as_bytes(policy=email.policy.default.clone(refold_source="none")) for message in payload
        )
    return payload or b""
