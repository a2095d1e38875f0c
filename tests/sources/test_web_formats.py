"""HTML pages, EPUB books and web archives."""

import gzip
import zlib
from compression import zstd

import brotli
import pytest
from file_fixtures import make_pdf, make_zip, read_source, write_files

from ir_engine import Index, find_duplicates
from ir_engine.sources.formats.epub import extract_epub
from ir_engine.sources.formats.html import extract_html, extract_markup
from ir_engine.sources.formats.warc import MAX_RESPONSE_BYTES
from ir_engine.sources.records import ExtractionError

PROSE = "The lighthouse keeper trims the wick at dusk and records the weather."
LINKS = '<a href="/">Home</a> <a href="/about">About us</a>'


@pytest.mark.parametrize(
    "template",
    [
        "<header>Site</header><nav>{links}</nav><main>{prose}</main><aside>Subscribe</aside><footer>Legal</footer>",
        '<div role="navigation">Menu</div><div role="main">{prose}</div><div class="footer">Legal</div>',
        '<div id="sidebar">{links}</div><p>{prose}</p><div class="navfooter">Next chapter</div>',
        '<header><h1><a href="/">Site</a></h1></header><article>{prose}</article>',
        '<div class="has-sidebar"><main><ol class="breadcrumb">{links}</ol>{prose}</main></div>',
        "<main></main><p>{prose}</p><footer>Legal</footer>",
        "<nav>{links}</nav><header><p>{prose}",
        "<nav>{prose}</nav>",
        '<div id="app"></div><noscript>{prose}</noscript>',
    ],
)
def test_page_text_is_its_main_content(template):
    assert extract_html(template.format(links=LINKS, prose=PROSE).encode()).text == PROSE


@pytest.mark.parametrize(
    "template",
    [
        "<main>{prose}</main><section>Beacon</section>",
        "<main>{prose}<aside>Beacon</aside></main>",
        "<article><header>Beacon</header>{prose}</article>",
        "<header><h1>Beacon</h1></header><main>{prose}</main>",
        '<p>{prose}</p><div class="sidebar">Beacon</div>',
        '<p>{prose}</p><div id="menu">Beacon</div>',
        "<blockquote>{prose}<footer>Beacon</footer></blockquote>",
    ],
)
def test_content_is_not_removed_as_boilerplate(template):
    text = extract_html(template.format(prose=PROSE).encode()).text
    assert PROSE in text
    assert "Beacon" in text


def test_fragment_keeps_all_text_and_has_no_lines():
    content = extract_markup(f"<nav>Agenda</nav>\n<main>{PROSE}</main><footer>Regards</footer>")
    assert content.text == f"Agenda\n\n{PROSE}\n\nRegards"
    assert [block.line for block in content.blocks] == [0, 0, 0]


def test_blocks_have_kind_line_level_and_anchor():
    content = extract_html(
        """<script>
let tag = '<p><script src="a"/>';</script>
<section id="lamps"><span id="old"></span><h1>Lamps<a href="#lamps">¶</a></h1>
<p>
Oil<br>or gas</p>
<a name="usage"></a><h2>Usage</h2>
<pre>
if dusk:
    <b>light</b>()
</pre>
<table><tr><td><p>wick</p></td><td>2</td></tr>
<tr><td>lens</td><td>1</td></tr></table>
End</section>""".encode()
    )
    assert content.text == "Lamps\n\nOil\nor gas\n\nUsage\n\nif dusk:\n    light()\n\nwick 2\nlens 1\n\nEnd"
    assert [(content.text[b.start :][:3], b.kind, b.line, b.level, b.anchor) for b in content.blocks] == [
        ("Lam", "heading", 3, 1, "lamps"),
        ("Oil", "paragraph", 5, 0, ""),
        ("or ", "paragraph", 5, 0, ""),
        ("Usa", "heading", 6, 2, "usage"),
        ("if ", "code", 8, 0, ""),
        ("wic", "row", 11, 0, ""),
        ("len", "row", 12, 0, ""),
        ("End", "paragraph", 13, 0, ""),
    ]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<ruby>灯<rp>(</rp><rt>とう</rt><rp>)</rp>台<rt>だい</rt></ruby>", "灯台"),
        ('paraffin<sup><a href="#n">3</a></sup>, tallow<sup>4</sup>burns', "paraffin 3, tallow 4 burns"),
        ("the 21<sup>st</sup>, 5 km<sup>2</sup>, 10<sup>3</sup>", "the 21st, 5 km2, 10 3"),
        ('<head><title/><script src="a.js"/><style /></head><p>wick</p>', "wick"),
        ("<pre><![CDATA[a <b> c]]></pre>", "a <b> c"),
        ("<textarea><p>wick</textarea>", "<p>wick"),
        ("<pre><div>one</div><div>two</div>three<br><br>four</pre>", "one\ntwo\nthree\n\nfour"),
        ("<table><tr><td><h2>Lamps</h2><p>Oil</p></td></tr></table>", "Lamps\n\nOil"),
        ("<h1>Lamps<p>Oil", "Lamps\n\nOil"),
        ("wi\0ck&#0;", "wick\ufffd"),
    ],
)
def test_markup_is_converted_to_visible_text(markup, expected):
    assert extract_markup(markup).text == expected
    assert extract_html(markup.encode("utf-8-sig")).text == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [("<title>A</title><h1>B</h1>", "A"), ("<svg><title>A</title></svg><h1>B</h1>", "B"), ("<h2>B</h2>", "")],
)
def test_title_is_never_a_subheading(markup, expected):
    assert extract_html(markup.encode()).title == expected


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ('<link rel="canonical" href="https://example.org/a">', {"url": "https://example.org/a"}),
        ('<base href="https://example.org/"><link rel="Canonical" href="b">', {"url": "https://example.org/b"}),
        ('<link rel="canonical" href="/a">', {}),
        ('<link rel="canonical" href="javascript:void(0)">', {}),
        ('<link rel="canonical" href>', {}),
    ],
)
def test_absolute_canonical_link_is_the_url_field(head, expected):
    assert extract_html(f"{head}<p>wick</p>".encode()).fields == expected


def test_duplicates_depend_on_neither_navigation_nor_canonical_link(tmp_path):
    texts = {"a": PROSE, "b": PROSE, "c": "Ferries leave the north pier twice a day in summer."}
    pages = {
        f"{name}.html": f'<link rel="canonical" href="https://example.org/{name}"><nav>{LINKS * 200}</nav><p>{text}'
        for name, text in texts.items()
    }
    write_files(tmp_path, pages)
    assert find_duplicates(tmp_path).removed == 1


def make_epub(overrides=None):
    members = {
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/p.opf"/></rootfiles></container>',
        "book/p.opf": """<package xmlns="http://www.idpf.org/2007/opf" xmlns:dc="http://purl.org/dc/elements/1.1/">
            <metadata><dc:title>Lights</dc:title><dc:creator>Harbour Board</dc:creator></metadata>
            <manifest><item id="a" href="a.xhtml"/><item id="z" href="z%201.xhtml"/>
            <item id="nav" href="nav.xhtml" properties="nav"/></manifest>
            <spine><itemref idref="nav"/><itemref idref="z"/><itemref idref="a"/></spine></package>""",
        "book/nav.xhtml": '<nav><a href="z%201.xhtml">Dusk</a><a href="a.xhtml#dawn">Dawn</a></nav>',
        "book/a.xhtml": '<h1 id="dawn">II</h1><footer>Sleep.</footer>',
        "book/z 1.xhtml": "<title/><h1>I</h1><p>Light.</p>",
    } | (overrides or {})
    return make_zip({path: content for path, content in members.items() if content is not None})


def make_encryption_manifest(path):
    return {"META-INF/encryption.xml": f'<encryption><CipherReference URI="{path}"/></encryption>'}


def test_epub_is_one_document_in_spine_order(tmp_path, build):
    path = write_files(tmp_path, {"a.epub": make_epub(make_encryption_manifest("book/font.otf"))})
    document = build(path, themes=0, phrases=False).get("a.epub")
    assert (document.title, document.text) == ("Lights", "I\n\nLight.\n\nII\n\nSleep.")
    assert document.fields["author"] == "Harbour Board"
    assert [document.format_location(document.text.index(word)) for word in ("Light", "Sleep")] == ["Dusk", "Dawn"]


def test_missing_epub_members_cost_only_their_content():
    content = extract_epub(make_epub({"book/z 1.xhtml": None, "book/nav.xhtml": None}))
    assert (content.text, content.blocks[1].label) == ("II\n\nSleep.", "II")
    assert content.problems == ["its chapter book/z 1.xhtml is missing or damaged"]


def test_epub_with_drm_is_refused():
    with pytest.raises(ExtractionError, match="DRM"):
        extract_epub(make_epub(make_encryption_manifest("book/a.xhtml")))


def test_epub_over_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr("ir_engine.sources.encoding.MAX_BYTES", 1 << 20)
    with pytest.raises(ExtractionError, match="over the limit of 1 MB"):
        extract_epub(make_epub(dict.fromkeys(("book/a.xhtml", "book/z 1.xhtml"), " " * 600_000)))


def make_warc_record(name, body, content_type="text/html", status="200 OK", headers="", record_type="response"):
    payload = f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n{headers}\r\n".encode() + body
    header = f"WARC/1.0\r\nWARC-Type: {record_type}\r\nWARC-Target-URI: https://example.org/{name}\r\n"
    return f"{header}Content-Length: {len(payload)}\r\n\r\n".encode() + payload + b"\r\n\r\n"


@pytest.mark.parametrize(("name", "compress"), [("a.warc", bytes), ("a.warc.gz", gzip.compress)])
def test_warc_has_a_document_for_each_successful_response(tmp_path, name, compress):
    records = [
        make_warc_record("page", f"<nav>{LINKS}</nav><main>wick</main>".encode()),
        make_warc_record("page", b"", record_type="revisit"),
        make_warc_record("absent", b"Not found", status="404 Not Found"),
        make_warc_record("style", b"p {}", "text/css"),
        make_warc_record("text", "маяк".encode("koi8-r"), "text/plain; charset=KOI8-R"),
        make_warc_record("paper", make_pdf("lens"), "application/pdf"),
        make_warc_record("chunks", b"2\r\nla\r\n2\r\nmp\r\n0\r\n\r\n", headers="Transfer-Encoding: chunked\r\n"),
    ]
    result = read_source(write_files(tmp_path, {name: b"".join(map(compress, records))}))
    expected = {"page": "wick", "text": "маяк", "paper": "lens", "chunks": "lamp"}
    assert [(document.fields["url"], document.text) for document in result.documents] == [
        (f"https://example.org/{path}", text) for path, text in expected.items()
    ]
    assert not result.skipped


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress), ("zstd", zstd.compress)],
)
def test_warc_content_encoding_is_decoded(tmp_path, encoding, compress):
    body, headers = f"<p>{PROSE}</p>".encode(), f"Content-Encoding: {encoding}\r\n"
    archive = make_warc_record("a", compress(body), headers=headers) + make_warc_record("b", body, headers=headers)
    assert read_source(write_files(tmp_path, {"a.warc": archive})).texts == [PROSE, PROSE]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_bad_warc_records_cost_only_their_content(tmp_path, compress):
    oversized_body = gzip.compress(b" " * (MAX_RESPONSE_BYTES + 1), 1)
    records = [
        make_warc_record("large", oversized_body, headers="Content-Encoding: gzip\r\n"),
        make_warc_record("good", b"wick"),
        make_warc_record("last", PROSE.encode()),
    ]
    result = read_source(write_files(tmp_path, {"a.warc": b"".join(map(compress, records))[:-30]}))
    assert result.texts == ["wick"]
    assert "example.org/large: decompressed, it is over the limit of 64 MB" in result.skipped[0]
    assert "truncated" in result.skipped[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"plain text\n", "not a WARC file"),
        (b"WARC/1.0\r\nName: " + b"x" * (2 << 20), "headers are over the limit"),
        (make_warc_record("a", b"", status="301 Moved"), "no successful"),
    ],
    ids=range(3),
)
def test_unusable_warc_is_listed_with_its_cause(tmp_path, content, cause):
    (message,) = read_source(write_files(tmp_path, {"a.warc": content})).skipped
    assert cause in message


def test_encoding_option_does_not_corrupt_warc_records(tmp_path):
    records = [make_warc_record(name, "маяк".encode("koi8-r"), "text/plain; charset=koi8-r") for name in "ab"]
    path = write_files(tmp_path, {"a.warc": b"".join(records)})
    assert read_source(path, encoding="koi8-r").texts == ["маяк", "маяк"]


@pytest.mark.parametrize("source_name", ["crawl", "crawl/a.warc"])
def test_warc_responses_without_a_document_are_listed_as_omitted(tmp_path, source_name):
    page = make_warc_record("page", PROSE.encode())
    records = {
        "old/ (HTTP 301)": make_warc_record("old/", b"", status="301 Moved"),
        "absent (HTTP 404)": make_warc_record("absent", b"Not found", status="404 Not Found"),
        "logo (image/png)": make_warc_record("logo", b"pixels", "image/png"),
        "page (revisit)": make_warc_record("page", b"", record_type="revisit"),
        "blank (no text)": make_warc_record("blank", b"<p></p>"),
    }
    write_files(tmp_path, {"crawl/a.warc": page + b"".join(records.values())})
    source = tmp_path / source_name
    file_key = "crawl/a.warc" if source.is_dir() else "a.warc"
    expected = {(f"{file_key}/https://example.org/{name}", "unsupported") for name in records}
    index = Index.build(tmp_path / "index", source, themes=0, phrases=False)
    assert {(entry.file, entry.cause) for entry in index.changes.omitted} == expected
    assert not index.skipped
    assert index.update(source).unchanged_files == 1
    assert {(entry.file, entry.cause) for entry in index.info().omitted} == expected
    write_files(tmp_path, {"crawl/a.warc": page})
    index.update(source)
    assert not index.info().omitted
