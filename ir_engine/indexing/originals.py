"""Opening the file that a document was read from, without disclosing anything else on the disk."""

import hashlib
import os
import re
import stat
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import xxhash

from ir_engine.document.batches import Provenance
from ir_engine.errors import NotFoundError
from ir_engine.indexing.fingerprints import UNREAD
from ir_engine.sources.source import escape_file_name
from ir_engine.store.manifest import Catalog, SourceState
from ir_engine.store.reader import IndexReader
from ir_engine.util.cache import cached_on_owner

_UPDATE_HINT = "Update the index with `ir-engine index`."
_TEXT_ID_SUFFIX = re.compile(r"(#p\d+)?")
_EXTRA_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)  # Opening a FIFO must not block.


@cached_on_owner
def _get_catalog(reader: IndexReader) -> Catalog:
    return reader.read_catalog()


def _is_text_file(external_id: str, provenance: Provenance) -> bool:
    """Return whether the document is a file's text, or a part of it. A short sheet counts lines, but has a row's id."""
    return provenance.unit != "row" and bool(_TEXT_ID_SUFFIX.fullmatch(external_id.removeprefix(provenance.file)))


def _find_source(reader: IndexReader, external_id: str) -> tuple[Provenance, SourceState]:
    """Return a document's provenance and catalog entry. Raises NotFoundError unless its whole file is indexed."""
    segment, local_doc_id = reader.locate_doc(reader.find_doc_id(external_id))
    provenance = segment.get_provenance(local_doc_id)
    if provenance.file and not _is_text_file(external_id, provenance):
        cause = "it is one record of a file that may contain others"
    elif not (state := _get_catalog(reader).get(provenance.source)) or provenance.file not in state.files:
        cause = "it was not read from a file"
    elif state.tombstones.get(provenance.file):
        cause = "a part of its file was deleted from the index"
    else:
        return provenance, state
    raise NotFoundError(f"Document {external_id!r} has no original: {cause}.")


def has_original(reader: IndexReader, external_id: str) -> bool:
    try:
        _find_source(reader, external_id)
    except NotFoundError:
        return False
    return True


def _resolve_path(source_path: str, file_key: str) -> Path:
    path = Path(source_path)
    for name in file_key.split("/")[1:]:
        if "\\x" in name:  # The key may have escapes for undecodable bytes.
            name = next((entry.name for entry in path.iterdir() if escape_file_name(entry.name) == name), name)
        path /= name
    return path


def _has_indexed_content(stream: BinaryIO, provenance: Provenance, state: SourceState) -> bool:
    """Check the open file rather than its path, so that replacing the path after the check has no effect."""
    status = os.fstat(stream.fileno())
    version, fingerprint = state.files[provenance.file], state.fingerprints.get(provenance.file)
    # After a failed read, the fingerprint is that of the new content and the documents are those of the old.
    if not stat.S_ISREG(status.st_mode) or (version == UNREAD and status.st_mtime_ns != provenance.mtime_ns):
        return False
    has_same_version = version == (status.st_size, status.st_mtime_ns)
    if not (fingerprint and fingerprint.digest):  # Release 0.1.0 recorded only the version.
        return has_same_version
    if has_same_version and (fingerprint.inode, fingerprint.ctime_ns) == (status.st_ino, status.st_ctime_ns):
        return True
    digest = hashlib.file_digest(stream, xxhash.xxh3_64).digest()  # type: ignore[call-overload]
    stream.seek(0)
    return int.from_bytes(digest) == fingerprint.digest


def open_original(reader: IndexReader, external_id: str) -> BinaryIO:
    """Implement `Index.open_original`. Error messages name the file key, never the path."""
    provenance, state = _find_source(reader, external_id)
    with ExitStack() as stack:
        try:
            path = _resolve_path(state.path or "", provenance.file)
            if Path(os.path.realpath(path)) != path:  # The source's path was resolved when it was recorded.
                raise NotFoundError(f"The path of {provenance.file} now has a symbolic link. {_UPDATE_HINT}")
            stream = stack.enter_context(
                open(path, "rb", opener=lambda name, flags: os.open(name, flags | _EXTRA_OPEN_FLAGS))
            )
            if not _has_indexed_content(stream, provenance, state):
                raise NotFoundError(f"{provenance.file} has changed since it was indexed. {_UPDATE_HINT}")
        except OSError as error:
            raise NotFoundError(f"{provenance.file} cannot be opened: {error.strerror}. {_UPDATE_HINT}") from None
        stack.pop_all()
    return stream
