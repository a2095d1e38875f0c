"""Directories, document formats, and unreadable files."""

import os
import subprocess
import sys
import time
import warnings

import pytest
from file_fixtures import make_docx, make_paragraph_xml, make_pdf, make_zip, read_source, write_files

from ir_engine.errors import SourceError
from ir_engine.sources import registry, worker_process
from ir_engine.sources.discovery import find_sources
from ir_engine.sources.format import create_document_format
from ir_engine.sources.stdlib import read_stdlib_documents

HTML = """<html><head><title>Kites &amp; wind</title><style>p {color: red}</style></head><body>
<h1>Flying</h1><p>A k<b>it</b>e
needs wind.</p><script>hidden()</script><h2>Parts</h2><table><tr><td>spar</td><td>tail</td></tr></table>"""
MAIL = (
    "From: Ann <ann@example.org>\nSubject: =?utf-8?q?Caf=C3=A9?=\nDate: Wed, 21 Dec 2022 10:28:53 -0600\n"
    "Content-Type: text/html; charset=latin-1\nContent-Transfer-Encoding: quoted-printable\n\n<p>cr=E8me</p>"
)
DOCX = make_docx(
    make_paragraph_xml("Flying", style="Heading1")
    + make_paragraph_xml("A ki", "te")
    + f"<w:tbl><w:tc>{make_paragraph_xml('spar')}</w:tc></w:tbl>"
)
MARKDOWN = "---\ntitle: Kites\n---\n# Wind\nsteady\n\n```\n# not a heading\n```\n\nParts\n-----\nspar\n"


@pytest.mark.parametrize(
    ("name", "content", "title", "text"),
    [
        (
            "a.txt",
            "Un café et une crème brûlée, s’il vous plaît\r\n".encode("cp1252"),
            "",
            "Un café et une crème brûlée, s’il vous plaît\n",
        ),
        ("a.txt", "明日は 🙂".encode("utf-16"), "", "明日は 🙂"),
        ("a.txt", "plain " * 50_000 + "crème 🙂", "", "plain " * 50_000 + "crème 🙂"),
        ("a.log", "\x1b[31mfailed\x1b[0m\n", "", "failed\n"),
        ("a.txt", "MEASUREMENT OF LIQUIDS\fBY MICROWAVES", "", "MEASUREMENT OF LIQUIDS\fBY MICROWAVES"),
        ("a.py", "# A comment\n", "", "# A comment\n"),
        ("a.rst", "=====\nKites\n=====\n", "Kites", "=====\nKites\n=====\n"),
        ("a.md", MARKDOWN, "Kites", MARKDOWN.removeprefix("---\ntitle: Kites\n---\n")),
        ("a.HTML", HTML, "Kites & wind", "Flying\n\nA kite needs wind.\n\nParts\n\nspar tail"),
        ("a.eml", MAIL, "Café", "crème"),
        ("a.docx", DOCX, "Flying", "Flying\n\nA kite\n\nspar"),
        ("a.pdf", make_pdf("a para-\nglider", "lands"), "", "a paraglider\flands"),
    ],
    ids=range(12),
)
def test_each_format_gives_its_title_and_text(tmp_path, name, content, title, text):
    (document,) = read_source(write_files(tmp_path, {name: content})).documents
    assert (document.id, document.title, document.text) == (name, title, text)


@pytest.mark.parametrize(
    ("name", "content", "split", "parts"),
    [
        ("a.pdf", make_pdf("one", "", "three"), "page", [(1, "", "page 1"), (3, "", "page 3")]),
        ("a.md", MARKDOWN, "section", [(1, "Kites", "line 2"), (2, "Wind", "line 4"), (3, "Parts", "line 11")]),
        ("a.html", HTML, "section", [(1, "Flying", "line 2"), (2, "Parts", "line 3")]),
        ("a.txt", "\n\none\nmore\n \n\n\ntwo", "paragraph", [(1, "", "line 3"), (2, "", "line 8")]),
        ("a.txt", "one\n\ntwo\n", "line", [(1, "", "line 1"), (3, "", "line 3")]),
    ],
    ids=range(5),
)
def test_split_parts_have_their_location(tmp_path, name, content, split, parts):
    result = read_source(write_files(tmp_path, {name: content}), split=split).documents
    locations = [
        (part.id, part.title, part.format_location(len(part.text) - len(part.text.lstrip()))) for part in result
    ]
    assert locations == [(f"{name}#p{part_number}", title, location) for part_number, title, location in parts]


def test_a_hit_names_its_page_or_line(tmp_path, build):
    write_files(tmp_path, {"s/a.pdf": make_pdf("one", "two", "an otter"), "s/b.txt": "filler\n" * 400 + "a heron"})
    index = build(tmp_path / "s", themes=0, phrases=False)
    assert [index.search(word)[0].snippet.location for word in ("otter", "heron")] == ["page 3", "line 401"]


def test_a_file_that_cannot_be_read_is_listed_with_its_cause(tmp_path):
    causes = {
        "bomb.docx": (make_zip({"word/document.xml": b" " * (257 << 20)}), "over the limit of 256 MB"),
        "broken.docx": (b"PK nothing", "damaged"),
        "broken.json": ("[{", "not valid JSON"),
        "broken.pdf": (b"%PDF-1.4 nothing", "damaged"),
        "broken.xlsx": (b"nothing", "damaged"),
        "locked.docx": (b"\xd0\xcf\x11\xe0", "encrypted"),
        "locked.pdf": (make_pdf("secret", encrypted=True), "encrypted"),
        "old.doc": (b"\xd0\xcf\x11\xe0", "save it as"),
        "scan.pdf": (make_pdf(""), "OCR"),
    }
    write_files(tmp_path, {name: content for name, (content, _) in causes.items()} | {"good.pdf": make_pdf("kite")})
    result = read_source(tmp_path, name="s")
    assert (result.texts, result.unreadable) == (["kite"], [f"s/{name}" for name in causes])
    for line, (_, cause) in zip(result.skipped, causes.values(), strict=True):
        assert cause in line


def test_docx_external_entities_are_not_resolved(tmp_path):
    secret = write_files(tmp_path, {"secret": "hunter"})
    prologue = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'
    assert read_source(write_files(tmp_path, {"a.docx": make_docx(make_paragraph_xml("open&e;"), prologue)})).texts == [
        "open"
    ]


def abort_process(data):
    os.abort()


def sleep_past_timeout(data):
    time.sleep(60)


@pytest.mark.parametrize(("extractor", "timeout_seconds"), [(abort_process, 60), (sleep_past_timeout, 0.5)])
def test_an_extractor_crash_or_timeout_fails_one_file(tmp_path, monkeypatch, extractor, timeout_seconds):
    write_files(tmp_path, {"a.eml": "x", "b.pdf": make_pdf("kite")})
    with monkeypatch.context() as patch:
        patch.setitem(registry._FORMAT_BY_SUFFIX, ".eml", create_document_format((".eml",), extractor))
        patch.setattr(worker_process, "MIN_TIMEOUT_SECONDS", timeout_seconds)
        assert "its reader crashed, or took over" in read_source(tmp_path / "a.eml").skipped[0]
    assert read_source(tmp_path / "b.pdf").texts == ["kite"]


def test_documents_are_read_from_an_unguarded_script_in_a_daemon(tmp_path):
    script = (
        "import multiprocessing; multiprocessing.current_process().daemon = True\n"
        "from ir_engine.sources.planner import create_tasks\n"
        "from ir_engine.sources.discovery import find_sources\n"
        "from ir_engine.sources.options import ReadOptions\n"
        "print([task.read().batches[0].records for task in "
        "create_tasks(find_sources('a.pdf'), ReadOptions(), 9999)])"
    )
    write_files(tmp_path, {"a.pdf": make_pdf("kite"), "script.py": script})
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("[[{'text': 'kite'}]]\n", "")


def test_directory_walk_skips_ignored_hidden_binary_and_index_files(tmp_path):
    kept = ["a.txt", "build.txt", "sub/b.txt", "sub/keep.log"]
    excluded = [
        "x.log",
        "build/y.txt",
        "sub/local.txt",
        ".env",
        ".git/config",
        "~$a.docx",
        "old/manifest.ire",
        "old/z.txt",
    ]
    rules = {".gitignore": "*.log\nbuild/\n\\\n", "sub/.gitignore": "!keep.log\n/local.txt\n"}
    binary = {"a.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "b.bin": b"word\0more", "empty.txt": ""}
    write_files(tmp_path / "s", dict.fromkeys(kept + excluded, "words") | rules | binary)
    outside = write_files(tmp_path, {"outside/secret.txt": "words"})
    (tmp_path / "s/link.txt").symlink_to(outside)
    (tmp_path / "s/linked").symlink_to(outside.parent)
    os.mkfifo(tmp_path / "s/pipe")
    result = read_source(tmp_path / "s")
    assert (result.ids, result.skipped) == ([f"s/{name}" for name in kept], [])


def test_parent_gitignore_applies_unless_it_ignores_the_source(tmp_path):
    write_files(tmp_path, dict.fromkeys([".git/HEAD", "docs/a.txt", "docs/b.log", "data/c.txt", "raw/d.txt"], "words"))
    write_files(tmp_path, {".gitignore": "*.log\ndata/\nraw/*\n"})
    assert read_source([tmp_path / name for name in ("docs", "data", "raw")]).ids == [
        "docs/a.txt",
        "data/c.txt",
        "raw/d.txt",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_a_file_name_need_not_be_utf8(tmp_path):
    write_files(tmp_path, {os.fsdecode(b"caf\xe9.txt"): "words"})
    assert read_source(tmp_path, name="s").ids == ["s/caf\\xe9.txt"]


def test_missing_sources_and_conflicting_names_are_rejected(tmp_path):
    write_files(tmp_path, {"a/notes/x.txt": "one", "b/notes/x.txt": "two"})
    directories = [tmp_path / "a/notes", tmp_path / "b/notes"]
    with pytest.raises(SourceError, match=r"a/notes and .*b/notes would both be called 'notes'.*--name"):
        find_sources(directories)
    assert read_source(directories, name=["a", "b"]).ids == ["a/x.txt", "b/x.txt"]
    with pytest.raises(SourceError, match=r"no file or directory at .*gone"):
        read_source(tmp_path / "gone")
    for source in (5, [directories[0], {"text": "x"}], [{"text": "x"}, "y"]):
        with pytest.raises(SourceError, match="mapping"):
            read_source(source)


def test_a_whoosh_index_requires_from_whoosh(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import whoosh.codec.whoosh3  # noqa: F401
        from whoosh import fields, index

    schema = fields.Schema(path=fields.ID(stored=True, unique=True), content=fields.TEXT(stored=True))
    whoosh_index = index.create_in(str(tmp_path), schema)
    with whoosh_index.writer() as writer:
        writer.add_document(path="/a", content="red kite")
        writer.add_document(path="/b", content="deleted")
    whoosh_index.delete_by_term("path", "/b")
    with pytest.raises(SourceError, match="--from-whoosh"):
        read_source(tmp_path)
    result = read_source(tmp_path, from_whoosh=True)
    assert (result.ids, result.texts) == (["/a"], ["red kite"])


def test_the_standard_library_is_read_without_importing_it():
    documents = {record["id"]: record for record in read_stdlib_documents()}
    assert len(documents) > 3000 and "antigravity" not in sys.modules
    assert [documents["json.dumps"][key] for key in ("title", "module", "kind")] == ["json.dumps()", "json", "function"]
    assert documents["help:assert"]["title"] == 'The "assert" statement'
