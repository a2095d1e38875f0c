"""Binary content inside a document. It is not text, but its digest distinguishes otherwise equal documents."""

import re

from xxhash import xxh3_64_hexdigest

from ir_engine.document.field_mapping import Record

_DATA_URI = re.compile(
    r"data:(?P<media_type>[\w.+/-]*+)(?:;[\w-]++=[\w.-]++)*+;base64,(?P<data>[\w+/=%-]*+"
    r"(?:\n[ \t]*+[\w+/=]{60,}+)*+(?:\n[ \t]*+[\w+/=]++(?=[)\"']))?)",
    re.ASCII,
)


def describe_attachment(name: str, content: bytes) -> str:
    """Return an entry of the `attachments` field."""
    return f"{name} {xxh3_64_hexdigest(content)}"


def create_attachments_field(descriptions: list[str]) -> Record:
    return {"attachments": descriptions} if descriptions else {}


def strip_data_uris(text: str, descriptions: list[str]) -> str:
    """Remove base64 data URIs except for their line feeds, and append a description of each to `descriptions`."""

    def replace_uri(match: re.Match[str]) -> str:
        if not match["data"]:  # Source code that builds a URI.
            return match[0]
        descriptions.append(describe_attachment(match["media_type"] or "data", match["data"].encode()))
        return "\n" * match["data"].count("\n")

    return _DATA_URI.sub(replace_uri, text) if ";base64," in text else text
