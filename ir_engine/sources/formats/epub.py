"""EPUB 2 and 3: the documents of the spine, as one text."""

import io
import posixpath
import zipfile
import zlib
from operator import attrgetter
from typing import Any
from urllib.parse import unquote

import msgspec

from ir_engine.document.field_mapping import Record
from ir_engine.document.structure import Block
from ir_engine.sources.documents import ExtractedText
from ir_engine.sources.encoding import check_size, decode_text
from ir_engine.sources.format import create_document_format
from ir_engine.sources.formats.html import extract_markup
from ir_engine.sources.formats.html_blocks import parse_markup
from ir_engine.sources.records import ExtractionError

_DRM_CAUSE = "it is protected by DRM, so its text is encrypted; use a DRM-free copy"
_ENCRYPTION_PATH = "META-INF/encryption.xml"
_MEMBER_ERRORS = (KeyError, zipfile.BadZipFile, zlib.error)

type _ChapterTitles = dict[tuple[str, str], str]  # By member path and URL fragment.


def extract_epub(data: bytes) -> ExtractedText:
    archive = zipfile.ZipFile(io.BytesIO(data))
    package_path = _parse_member(archive, "META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    package = _parse_member(archive, package_path)
    items = {item.get("id"): item for item in package.iterfind("{*}manifest/{*}item")}
    spine_items = (items.get(reference.get("idref")) for reference in package.iterfind("{*}spine/{*}itemref"))
    paths = dict.fromkeys(
        _resolve_link(package_path, item.get("href", ""))[0]
        for item in spine_items
        if item is not None and not _is_navigation(item) and not item.get("media-type", "").startswith("image/")
    )
    if not _list_encrypted_paths(archive).isdisjoint(paths):  # Books without DRM list their obfuscated fonts too.
        raise ExtractionError(_DRM_CAUSE)
    check_size(sum(member.file_size for member in archive.infolist() if member.filename in paths), "decompressed, it")
    chapter_titles = _read_chapter_titles(archive, package_path, list(items.values()))
    texts, blocks, problems = list[str](), list[Block](), list[str]()
    offset, label = 0, ""
    for path in paths:
        try:
            chapter = extract_markup(_read_text(archive, path))
        except _MEMBER_ERRORS:
            problems.append(f"its chapter {path} is missing or damaged")
            continue
        if not chapter.text:
            continue
        headings = (block for block in chapter.blocks if block.level)
        heading = min(headings, key=attrgetter("level"), default=Block(0)).heading
        # A long chapter continues in files that have no entry in the table of contents and no leading heading.
        continued_label = label if chapter_titles and not chapter.blocks[0].level else ""
        label = chapter_titles.get((path, "")) or continued_label or heading or f"chapter {len(texts) + 1}"
        for block in chapter.blocks:
            label = chapter_titles.get((path, block.anchor), label) if block.anchor else label
            blocks.append(msgspec.structs.replace(block, start=offset + block.start, anchor="", label=label))
        texts.append(chapter.text)
        offset += len(chapter.text) + len("\n\n")
    if not texts:
        raise ExtractionError(problems[0] if problems else "it contains no text")
    authors = _list_metadata(package, "creator")
    fields: Record = {"author": "; ".join(authors)} if authors else {}
    title = next(iter(_list_metadata(package, "title")), "")
    return ExtractedText("\n\n".join(texts), title, fields=fields, blocks=blocks, problems=problems)


def _read_member(archive: zipfile.ZipFile, path: str) -> bytes:
    size = archive.getinfo(path).file_size
    check_size(size, "decompressed, it")
    with archive.open(path) as member:
        return member.read(size + 1)  # An unbounded read would decompress past a false declared size.


def _read_text(archive: zipfile.ZipFile, path: str) -> str:
    data = _read_member(archive, path)
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        return decode_text(data)


def _parse_member(archive: zipfile.ZipFile, path: str) -> Any:
    from lxml import etree

    return etree.fromstring(_read_member(archive, path), etree.XMLParser(resolve_entities=False, recover=True))


def _resolve_link(base_path: str, href: str) -> tuple[str, str]:
    """Return the member path and the fragment of `href`, a link in the member `base_path`."""
    path, _, fragment = href.partition("#")
    return posixpath.normpath(posixpath.join(posixpath.dirname(base_path), unquote(path))), unquote(fragment)


def _is_navigation(item: Any) -> bool:
    return "nav" in item.get("properties", "").split()


def _list_metadata(package: Any, name: str) -> list[str]:
    elements = package.iterfind(f"{{*}}metadata//{{*}}{name}")
    return [value for element in elements if (value := " ".join("".join(element.itertext()).split()))]


def _list_encrypted_paths(archive: zipfile.ZipFile) -> set[str]:
    if _ENCRYPTION_PATH not in archive.namelist():
        return set()
    references = _parse_member(archive, _ENCRYPTION_PATH).iterfind(".//{*}CipherReference")
    return {_resolve_link("", reference.get("URI", ""))[0] for reference in references}


def _read_chapter_titles(archive: zipfile.ZipFile, package_path: str, items: list[Any]) -> _ChapterTitles:
    """Return the entries of the table of contents: EPUB 3's navigation document, or else EPUB 2's NCX."""
    ncx_items = (item for item in items if item.get("media-type") == "application/x-dtbncx+xml")
    item = next(filter(_is_navigation, items), next(ncx_items, None))
    if item is None:
        return {}
    path = _resolve_link(package_path, item.get("href", ""))[0]
    try:
        if _is_navigation(item):
            navigation = parse_markup(_read_text(archive, path), has_lines=False).css_first("nav")
            links = [(link.attrs.sget("href"), link.text()) for link in navigation.css("a[href]")] if navigation else []
        else:
            points = _parse_member(archive, path).iterfind(".//{*}navPoint/{*}content")
            links = [(point.get("src", ""), point.getparent().findtext("{*}navLabel/{*}text", "")) for point in points]
    except (*_MEMBER_ERRORS, SyntaxError, AttributeError):  # The book is readable without its table of contents.
        return {}
    titles: _ChapterTitles = {}
    for href, text in links:
        if title := " ".join(text.split()):
            chapter_path, fragment = _resolve_link(path, href)
            titles.setdefault((chapter_path, ""), title)
            titles.setdefault((chapter_path, fragment), title)
    return titles


FORMAT = create_document_format((".epub",), extract_epub)
