"""`--clean` for bibliographies, and for formats that have no rewriter."""

import gzip
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ir_engine import find_duplicates
from ir_engine.cli.app import app
from ir_engine.sources import registry
from ir_engine.sources.documents import ExtractedText, split_document, split_documents
from ir_engine.sources.format import Format

KITE = "A red kite circles above the café in the morning"
HERON = "The grey heron waits in the shallows for a fish"
# The header, an entry template and a bad entry.
PARTS_BY_SUFFIX = {
    ".ris": (
        "Provider: A library\n\n",
        "TY  - JOUR\nID  - {key}\nTI  - {title}\nER  - \n\n",
        "TY  - JOUR\nTI  - Cut\n",
    ),
    ".bib": (
        '% Birds\n@preamble{"\\relax"}\n@string{j = "Ibis"}\n@comment{reviewed}\n',
        "@article{{{key},\n  title = {{{title}}},  journal=j\n}}\n\n",
        "@article{bad,\n  title {Cut},\n  year = 2020\n}\n",
    ),
    ".nbib": ("\n", "OWN - NLM\nTI  - {title}\n\n", "An error occurred.\n\n"),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", PARTS_BY_SUFFIX)
@pytest.mark.parametrize(("codec", "newline"), [("utf-8-sig", "\n"), ("cp1252", "\r\n"), ("utf-16", "\r")])
@pytest.mark.parametrize("drop_rejected", [False, True])
def test_kept_entries_are_copied_byte_for_byte(suffix, codec, newline, drop_rejected):
    def encode_parts(*parts):
        return "".join(parts).replace("\n", newline).encode(codec)

    header, template, bad_entry = PARTS_BY_SUFFIX[suffix]
    kite, copy, heron = (template.format(key=f"k{row}", title=text) for row, text in enumerate([KITE, KITE, HERON]))
    Path(f"in{suffix}").write_bytes(encode_parts(header, kite, bad_entry, copy, heron))
    report = find_duplicates(f"in{suffix}")
    report.write_clean(f"out{suffix}", removed_path=f"removed{suffix}", drop_rejected=drop_rejected)
    assert Path(f"out{suffix}").read_bytes() == encode_parts(header, kite, bad_entry * (not drop_rejected), heron)
    assert Path(f"removed{suffix}").read_bytes() == encode_parts(header, bad_entry * drop_rejected, copy)


def test_a_crossref_target_is_not_removed():
    content = "".join(f"@proceedings{{{key}, title = {{{KITE}}}}}\n" for key in "ab")
    content += f"@inproceedings{{c, title = {{{HERON}}}, crossref = {{B}}}}\n"
    Path("in.bib").write_text(content, "utf-8")
    summary = find_duplicates("in.bib").write_clean("out.bib")
    assert [(skipped.row, "crossref" in skipped.cause) for skipped in summary.not_removed] == [(2, True)]
    assert Path("out.bib").read_text("utf-8") == content


@pytest.fixture
def archive_format(monkeypatch):
    """Register a format that has a document on each line, and no rewriter."""

    def read_archive(file):
        lines = file.stream.read().decode().splitlines()
        return split_documents(file, (ExtractedText(line) if line else "it is damaged" for line in lines))

    monkeypatch.setitem(registry._FORMAT_BY_SUFFIX, ".archive", Format((".archive",), read_archive))


@pytest.mark.usefixtures("archive_format")
@pytest.mark.parametrize("options", [[], ["--split", "paragraph"], ["--drop-rejected"]])
def test_a_file_without_a_rewriter_is_kept_whole(options):
    Path("in").mkdir()
    content = f"{KITE}\n{KITE}\n\n{HERON}\n{KITE}\n".encode()
    Path("in/a.archive").write_bytes(content)
    Path("in/b.txt").write_text(HERON)
    result = CliRunner().invoke(app, ["dedup", "in", "--clean", "out", "--removed", "removed", *options])
    output = " ".join(result.output.split())
    assert "Wrote out with 4 documents" in output
    assert "in/a.archive, 2 duplicates in rows 2, 5: --clean cannot rewrite this format" in output
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == {"a.archive": content}
    assert [path.name for path in Path("removed").iterdir()] == ["b.txt"]


@pytest.mark.usefixtures("archive_format")
@pytest.mark.parametrize("second_text", [KITE, HERON])
def test_a_single_file_without_a_rewriter_is_copied(second_text):
    content = f"{KITE}\n{second_text}\n".encode()
    Path("in.archive").write_bytes(content)
    summary = find_duplicates("in.archive").write_clean("out.archive", removed_path="removed.archive")
    assert len(summary.not_removed) == (second_text == KITE)
    assert (Path("out.archive").read_bytes(), Path("removed.archive").read_bytes()) == (content, b"")


def test_drop_rejected_keeps_a_file_that_was_partly_read(monkeypatch):
    def read_damaged(file):
        return split_document(file, ExtractedText(HERON, problems=["page 2 is damaged"]))

    monkeypatch.setitem(registry._FORMAT_BY_SUFFIX, ".damaged", Format((".damaged",), read_damaged))
    Path("in.damaged").write_text("content")
    report = find_duplicates("in.damaged")
    assert len(report.rejected) == 1
    report.write_clean("out.damaged", drop_rejected=True)
    assert Path("out.damaged").read_text() == "content"


def test_a_web_archive_with_a_duplicate_is_kept_whole():
    def create_member(page_number, text):
        response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n<p>{text}</p>".encode()
        header = (
            f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: https://example.org/{page_number}\r\n"
            f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(response)}\r\n\r\n"
        )
        return gzip.compress(header.encode() + response + b"\r\n\r\n")

    content = b"".join(create_member(*page) for page in enumerate([HERON, HERON, KITE]))
    Path("in.warc.gz").write_bytes(content)
    summary = find_duplicates("in.warc.gz").write_clean("out.warc.gz")
    assert [skipped.row for skipped in summary.not_removed] == [2]
    assert Path("out.warc.gz").read_bytes() == content


def test_a_partly_read_duplicate_is_removed_only_if_its_bytes_are_kept(monkeypatch):
    def read_damaged(file):
        return split_document(file, ExtractedText(HERON, problems=["page 2 is scanned"]))

    monkeypatch.setitem(registry._FORMAT_BY_SUFFIX, ".damaged", Format((".damaged",), read_damaged))
    Path("in").mkdir()
    for name, content in {"a": "first scan", "b": "other scan", "c": "first scan"}.items():
        Path(f"in/{name}.damaged").write_text(content)
    summary = find_duplicates("in").write_clean("out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.damaged", "b.damaged"]
    assert [skipped.file for skipped in summary.not_removed] == ["in/b.damaged"]
