"""HTML, through selectolax."""

from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from ir_engine.document.field_mapping import Record
from ir_engine.sources.documents import ExtractedText
from ir_engine.sources.encoding import decode_text
from ir_engine.sources.format import create_document_format
from ir_engine.sources.formats.html_blocks import extract_blocks, parse_markup
from ir_engine.sources.formats.html_boilerplate import remove_boilerplate

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

_INVISIBLE_TAGS = ["script", "style", "template", "svg", "title", "iframe", "noembed", "noframes"]


def extract_html(data: bytes) -> ExtractedText:
    return extract_page(decode_text(data))


def extract_page(markup: str, *, has_lines: bool = True) -> ExtractedText:
    """Return the main content of a whole page. With `has_lines`, each block has its line in `markup`."""
    tree = parse_markup(markup, has_lines=has_lines)
    fields: Record = {"url": url} if (url := _find_canonical_url(tree)) else {}
    title = _find_title(tree)
    tree.strip_tags([*_INVISIBLE_TAGS, "noscript"])
    remove_boilerplate(tree)
    content = _extract_content(tree, title, fields)
    if content.text:
        return content
    # The page is a table of contents, or its content is in <noscript>.
    tree = parse_markup(markup, has_lines=has_lines)
    tree.strip_tags(_INVISIBLE_TAGS)
    return _extract_content(tree, title, fields)


def extract_markup(markup: str) -> ExtractedText:
    """Return all the visible text of a fragment, such as a mail body. Its blocks have no line numbers."""
    tree = parse_markup(markup, has_lines=False)
    title = _find_title(tree)
    tree.strip_tags([*_INVISIBLE_TAGS, "noscript"])
    return _extract_content(tree, title, {})


def _extract_content(tree: LexborHTMLParser, title: str, fields: Record) -> ExtractedText:
    text, blocks = extract_blocks(tree)
    first_heading = next((block for block in blocks if block.level), None)
    if not title and first_heading and first_heading.level == 1:
        title = first_heading.heading
    return ExtractedText(text, title, fields=fields, blocks=blocks)


def _find_title(tree: LexborHTMLParser) -> str:
    node = tree.css_first("title:not(svg title)")  # Stray content in <head> moves the title into <body>.
    return " ".join(node.text().split()) if node else ""


def _find_canonical_url(tree: LexborHTMLParser) -> str:
    """Return the canonical link if it resolves to an absolute HTTP URL, or else ""."""
    if link := tree.css_first("link[rel~=canonical i][href]"):
        base = tree.css_first("base[href]")
        with suppress(ValueError):
            url = urljoin(base.attrs.sget("href") if base else "", link.attrs.sget("href").strip())
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.netloc:
                return url
    return ""


FORMAT = create_document_format((".html", ".htm", ".xhtml"), extract_html)
