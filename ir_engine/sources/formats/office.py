"""The ZIP container that Office Open XML and OpenDocument files share."""

import io
import posixpath
import zipfile
from typing import Any, NamedTuple
from urllib.parse import unquote

from ir_engine.sources.documents import clean_metadata_title
from ir_engine.sources.encoding import check_size
from ir_engine.sources.records import ENCRYPTED_CAUSE, ExtractionError

type Element = Any  # An lxml element. lxml is imported on first use.

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # The container of encrypted files, and of the formats before Office 2007.
_OPENDOCUMENT_MANIFEST = "META-INF/manifest.xml"


def open_office_archive(data: bytes) -> zipfile.ZipFile:
    """Open `data` as a ZIP archive, refusing an encrypted file and a decompression bomb."""
    if data.startswith(_OLE_SIGNATURE):
        raise ExtractionError(f"{ENCRYPTED_CAUSE}, or in the newer format")
    archive = zipfile.ZipFile(io.BytesIO(data))
    markup_members = (member for member in archive.infolist() if member.filename.endswith((".xml", ".bin", ".rels")))
    check_size(sum(member.file_size for member in markup_members), "decompressed, it")
    # The manifest is not parsed, because LibreOffice ships files in which it is not well-formed.
    if _OPENDOCUMENT_MANIFEST in archive.namelist() and b"encryption-data" in archive.read(_OPENDOCUMENT_MANIFEST):
        raise ExtractionError(ENCRYPTED_CAUSE)
    return archive


def get_local_name(element: Element) -> str:
    """Return the tag without its namespace, which differs between Strict and Transitional files."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def get_attribute(element: Element, local_name: str, default: str = "") -> str:
    """Return the attribute `local_name` in any namespace, or `default` if it is missing or `element` is None."""
    attributes, suffix = () if element is None else element.items(), "}" + local_name
    return next((value for name, value in attributes if name.endswith(suffix)), default)


class Relationship(NamedTuple):
    """A link to the member `target`. `kind` is the last segment of its type URI, such as "notesSlide"."""

    kind: str
    target: str


class Package:
    """The members of an archive. Every read counts toward the size limit of the outermost `parent`."""

    def __init__(self, data: bytes, parent: Package | None = None) -> None:
        self._archive = open_office_archive(data)
        self._root: Package = parent._root if parent else self
        self._read_byte_count = 0
        self.members = {member.filename.lower(): member for member in self._archive.infolist()}

    def read_member(self, name: str) -> bytes:
        """Return the member `name`, which is case-insensitive. Raises `KeyError` if it is missing."""
        member = self.members[name.lower()]
        self._root._read_byte_count += member.file_size
        check_size(self._root._read_byte_count, "decompressed, it")
        with self._archive.open(member) as stream:
            return stream.read(member.file_size)

    def parse_member(self, name: str, *ignored_tags: str) -> Element:
        """Return the root of member `name` without `ignored_tags`, or an empty element if the member is missing."""
        from lxml import etree

        if name.lower() not in self.members:
            return etree.Element("missing")
        root = etree.fromstring(self.read_member(name), etree.XMLParser(resolve_entities=False))
        etree.strip_elements(root, *(f"{{*}}{tag}" for tag in ignored_tags), with_tail=False)
        return root

    def read_relationships(self, name: str) -> dict[str, Relationship]:
        """Return the links from member `name` to other members, by relationship id."""
        directory, file_name = posixpath.split(name)
        relationships = {}
        for link in self.parse_member(posixpath.join(directory, "_rels", f"{file_name}.rels")).iter("{*}Relationship"):
            if link.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", directory, link.get("Target", ""))).lstrip("/")
                target = target if target.lower() in self.members else unquote(target)
                relationships[link.get("Id")] = Relationship(link.get("Type", "").rpartition("/")[2], target)
        return relationships

    def read_title(self, name: str = "docProps/core.xml") -> str:
        """Return the title in the metadata member `name`, or "" if there is none or the member is damaged."""
        try:
            return clean_metadata_title(self.parse_member(name).findtext(".//{*}title") or "")
        except SyntaxError:  # The base class of lxml's parse errors.
            return ""
