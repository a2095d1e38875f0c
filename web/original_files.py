"""Serves a document's original file, and builds the links to it. `Index.open_original` decides which file."""

import codecs
import mimetypes
import os
from pathlib import PurePath
from urllib.parse import quote

from flask import Blueprint, request, send_file
from werkzeug.exceptions import Forbidden
from werkzeug.wrappers import Response

from ir_engine import Index

from .parameters import DocumentId
from .site import site
from .templating import is_http_url

original_files = Blueprint("original", __name__)

_HEAD_BYTES = 65_536
_PDF_TYPE = "application/pdf"
_MARKUP_TYPES = {".html": "text/html", ".htm": "text/html", ".xhtml": "text/html", ".svg": "image/svg+xml"}
_ARCHIVE_SIGNATURES = (b"PK\x03\x04", b"\x1f\x8b")  # ZIP, which office documents and EPUB use, and gzip.
_DOWNLOAD_SUFFIXES = (".eml", ".ipynb")
# The sandbox gives the file an opaque origin and no scripts or forms. It loads nothing from any server.
_SANDBOX_POLICY = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; frame-ancestors 'none'"
)
_PDF_POLICY = "frame-ancestors 'none'"  # Browsers do not run their PDF viewer in a sandbox.


def _may_read_originals() -> bool:
    return site.serves_originals or site.access.is_local_request


@original_files.app_template_global()
def build_original_url(index: Index, id: str, url: str | None) -> str | None:
    """Return `url` if it is http(s), or else the /original URL with its fragment, or None if the client gets none."""
    if is_http_url(url):
        return url
    if not (_may_read_originals() and index.has_original(id)):
        return None
    _, separator, fragment = (url or "").partition("#")
    return f"{request.script_root}/original?id={quote(id)}{separator}{fragment}"


@original_files.get("/original")
def send_original() -> Response:
    if not _may_read_originals():
        raise Forbidden("Only a local client gets original files, unless the server runs with --serve-originals.")
    stream = site.open_index().open_original(DocumentId.parse_request().id)
    status, head = os.fstat(stream.fileno()), stream.read(_HEAD_BYTES)
    stream.seek(0)
    name = " ".join(os.fsencode(PurePath(stream.name).name).decode(errors="replace").split())
    content_type = _select_inline_type(name, head)
    response = send_file(
        stream,
        mimetypes.guess_file_type(name)[0] if not name.lower().endswith(".gz") else "application/gzip",
        as_attachment=content_type is None,
        download_name="".join(filter(str.isprintable, name)),
        conditional=False,
        etag=f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}",
    )
    if content_type:
        response.content_type = content_type
    response.content_length = status.st_size
    response.headers["Cache-Control"] = "private, no-cache"
    response.headers["Content-Security-Policy"] = _PDF_POLICY if content_type == _PDF_TYPE else _SANDBOX_POLICY
    try:  # With ranges, a PDF viewer shows a page before it has the whole file.
        return response.make_conditional(request, accept_ranges=True, complete_length=status.st_size)
    except Exception:
        stream.close()
        raise


def _select_inline_type(name: str, head: bytes) -> str | None:
    """Return the Content-Type with which a browser shows a file that starts with `head`, or None to download it."""
    suffix = PurePath(name).suffix.lower()
    if head.startswith(_ARCHIVE_SIGNATURES) or suffix in _DOWNLOAD_SUFFIXES:
        return None
    if suffix == ".pdf" or head.startswith(b"%PDF-"):
        return _PDF_TYPE
    media_type = _MARKUP_TYPES.get(suffix, "text/plain")
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return media_type  # The browser detects the encoding.
    may_declare_encoding = suffix in _MARKUP_TYPES and head.isascii() and b"charset" in head.lower()
    return media_type if may_declare_encoding else f"{media_type}; charset=utf-8"
