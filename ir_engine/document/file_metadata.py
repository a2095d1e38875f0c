"""The fields, title and URL that a document derives from its file.

They are computed from the provenance and are not in the stored record, so duplicate detection does not see them.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from ir_engine.document.batches import Provenance
from ir_engine.document.field_mapping import Record

FILE_FIELD, EXTENSION_FIELD, MODIFIED_FIELD = "file", "extension", "modified"
FILE_TITLE_FIELD = "file_title"

# An extension has a letter, so "python3.12" has none.
_EXTENSION = re.compile(r"(?<=[^/])\.((?=\d*[a-z])[a-z\d]{1,10})(?:\.gz)?\Z", re.IGNORECASE)
_PROSE_EXTENSIONS = re.compile(
    r"txt|text|md|markdown|mdx|qmd|rmd|rst|adoc|asciidoc|org|tex|x?html?|pdf|doc[xm]|pptx|odt|epub|ipynb|eml"
    r"|xls[xmb]?|ods|[ct]sv"
)
_LATER_PART_SUFFIX = re.compile(r"#p(?!1\Z)\d+\Z")
_EPOCH = datetime(1970, 1, 1)


def has_file_metadata(provenance: Provenance) -> bool:
    """Return whether `provenance` is a regular file that is one text, rather than a table or a pipe."""
    return provenance.unit != "row" and provenance.mtime_ns is not None


def is_first_part(external_id: str) -> bool:
    """Return whether `external_id` is that of a whole file, or of its first part under `--split`."""
    return not _LATER_PART_SUFFIX.search(external_id)


def get_relative_path(provenance: Provenance) -> str:
    """Return the path relative to the source, or the file name if the source is that file."""
    return provenance.file.partition("/")[2] or provenance.file


def get_file_name(provenance: Provenance) -> str:
    return provenance.file.rpartition("/")[2]


def split_extension(path: str) -> tuple[str, str]:
    """Return `path` without its extension, and the lower-case extension or "". A final `.gz` is ignored."""
    match = _EXTENSION.search(path)
    return (path[: match.start()], match[1].lower()) if match else (path, "")


def derive_title(provenance: Provenance) -> str:
    """Return the title of an untitled document: its file's title, or its file name without a prose extension, or ""."""
    if provenance.title or not has_file_metadata(provenance):
        return provenance.title
    name = get_file_name(provenance)
    stem, extension = split_extension(name)
    return stem if _PROSE_EXTENSIONS.fullmatch(extension) else name


def derive_fields(provenance: Provenance) -> dict[str, str]:
    """Return the fields `file_title` of a part, and `file`, `extension` and `modified` (UTC) if `has_file_metadata`."""
    fields = {FILE_TITLE_FIELD: provenance.title} if provenance.title else {}
    if not has_file_metadata(provenance):
        return fields
    fields[FILE_FIELD] = path = get_relative_path(provenance)
    if extension := split_extension(path)[1]:
        fields[EXTENSION_FIELD] = extension
    with suppress(OverflowError):  # `datetime` ends with the year 9999.
        modified = _EPOCH + timedelta(seconds=(provenance.mtime_ns or 0) // 10**9)
        fields[MODIFIED_FIELD] = f"{modified.isoformat()}Z"
    return fields


class UrlResolver:
    """Computes the URLs of one commit's documents. `read_source_paths` is called only for the first file URI."""

    def __init__(
        self, base_url: str | None = None, read_source_paths: Callable[[], dict[str, str | None]] = dict
    ) -> None:
        self._base_url = base_url.rstrip("/") + "/" if base_url else None
        self._read_source_paths = read_source_paths

    def __reduce__(self) -> tuple[Any, ...]:
        return UrlResolver, (self._base_url,), {"_source_paths": self._source_paths}

    @cached_property
    def _source_paths(self) -> dict[str, str | None]:
        return self._read_source_paths()

    def resolve_url(self, record: Record, provenance: Provenance) -> str | None:
        """Return the `url` field of `record`, or else the URL of its file, or else None."""
        values = (value for name, value in record.items() if name.lower() == "url" and isinstance(value, str))
        if own_url := next(values, "").strip():
            with suppress(ValueError):  # A malformed URL is ignored.
                if urlsplit(own_url).scheme or not provenance.file:
                    return own_url
                if self._base_url:
                    return urljoin(self._base_url + quote(get_relative_path(provenance)), own_url)
        if not provenance.file:
            return None
        if self._base_url:
            return self._base_url + quote(get_relative_path(provenance))
        source_path = self._source_paths.get(provenance.source)
        return Path(source_path, provenance.file.partition("/")[2]).absolute().as_uri() if source_path else None
