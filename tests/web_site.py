"""An index for the web tests, and helpers that parse pages."""

import functools
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from selectolax.lexbor import LexborHTMLParser
from test_docs import papers

from ir_engine import Index

MARKUP = '<img src=x onerror="alert(1)"><select>'
SPECIAL_ID = "../a b/./ü#1?x=%2F&y+z/"
SPECIAL_RECORDS = [
    {"id": SPECIAL_ID, "title": f"Colour {MARKUP}", "text": f"wrap it in {MARKUP} & pick a colour for the rudder"},
    {"id": MARKUP, "title": "", "text": f"Colour {MARKUP} wrap it in {MARKUP} & pick a colour for the rudder"},
]

PAGES = [
    "/",
    "/?q=heat+shield",
    "/?q=skipper&mode=theme&where=topic:sailing&hit_cluster=0",
    "/?q=zzzz",
    "/?q=crew+author:Teem&where=year:[2016+TO+2018]",
    "/?q=colour",
    "/document?id=p56&q=anchor",
    f"/document?{urlencode({'id': SPECIAL_ID, 'q': 'colour'})}",
    "/compare",
    "/compare?q=orbit+of+a+satellite&id=p0",
    "/compare?other=p1",
    "/themes",
    "/themes?cluster=1",
    "/themes/list",
    "/phrases",
    "/words",
    "/words?word=stock",
    "/duplicates",
    "/duplicates?threshold=0.5&show=weakest",
    "/about",
]


@functools.cache
def _build_index():
    directory = tempfile.TemporaryDirectory()
    special_records = [record | {MARKUP: MARKUP, "author": MARKUP} for record in SPECIAL_RECORDS]
    return directory, Index.build(Path(directory.name, "index"), papers() + special_records, themes=12)


def get_papers_index():
    """Built once for all the web tests, which only read it."""
    return _build_index()[1]


def get_page(client, path, status=200, **options):
    response = client.get(path, **options)
    assert response.status_code == status, response.text
    return LexborHTMLParser(response.text)


def select_texts(page, selector):
    return [" ".join(node.text().split()) for node in page.css(selector)]


def find_link(page, selector, text=""):
    return next(node.attributes["href"] for node in page.css(selector) if text in node.text())
