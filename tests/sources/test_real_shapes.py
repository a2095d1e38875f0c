"""Realistic input: instruction data sets, reference exports, PDFs and repositories."""

import io
import json

import pytest
from file_fixtures import make_pdf, read_source, write_files

from ir_engine import IREngineError, find_duplicates

KEYWORD_ONLY = {"themes": 0, "phrases": False}
PROSE = "The kite rose over the hill and stayed there for most of the day while the wind held and the line was let out."
LONG_TEXT = " ".join(f"word{number}" for number in range(200))


def make_chat(question):
    return {"messages": [{"role": "system", "content": LONG_TEXT}, {"role": "user", "content": question}]}


@pytest.mark.parametrize(
    "make_row",
    [
        lambda text: {"instruction": text, "context": "", "response": "Yes, that is quite right, I think."},
        lambda text: {"prompt": "Go on with the story from here:", "completion": text},
        lambda text: {"title": "A title that has six words", "instruction": "Explain.", "output": text},
        lambda text: {"text": "One passage that has six words", "question": text},
        lambda text: {"prompt": "Go on with the story from here:", "reference_solution": f"{text} " * 4},
        make_chat,
    ],
)
def test_rows_that_differ_in_any_dialogue_field_are_not_duplicates(make_row):
    one, other = "how do I reset the password of my account", "which river runs through the capital city of Peru"
    report = find_duplicates([make_row(one), make_row(other), dict(reversed(make_row(one).items()))])
    assert [(group.kept, [(copy.id, copy.exact) for copy in group.copies]) for group in report.groups] == [
        ("0", [("2", True)])
    ]


def test_symbols_distinguish_short_texts(build):
    rows = [
        {"id": index, "text": text} for index, text in enumerate(["x = 1", "x != 1", "fine 😀", "fine 😡", "Fine! 😀"])
    ]
    for report in (find_duplicates(rows), build(rows, **KEYWORD_ONLY).duplicates()):
        assert [sorted(pair[:2]) for pair in report.pairs()] == [["2", "4"]]


def test_a_file_cannot_be_on_both_sides(tmp_path):
    file = write_files(tmp_path, {"a.jsonl": '{"text": "kite"}\n'})
    with pytest.raises(IREngineError, match="both sides"):
        find_duplicates(file, against=file)


def test_an_invalid_line_skips_one_row(tmp_path, monkeypatch):
    lines = b'{"text": "kite"}\n{"text": "heron"}\n'
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbf" + lines + b'{"text": "\xff"}\n')))
    for source in ("-", write_files(tmp_path, {"a.json": b'{"text": "ki\n' + lines})):
        result = read_source(source)
        assert (result.texts, len(result.skipped)) == (["kite", "heron"], 1)


@pytest.mark.parametrize("names", ["Title,Abstract Note", "Article Title,Abstract", "Title,Kurzfassung"])
def test_exports_of_reference_managers(build, tmp_path, names):
    rows = f'Kites,{PROSE},"Lee, A.",2019,2019 Mar 5,2101.10000\nHerons,,"Roe, B.",2012,2012 Mar-Apr,1706.03762\n'
    index = build(
        write_files(tmp_path, {"a.csv": f"{names},Authors,Publication Year,Date,arXiv\n{rows}"}), **KEYWORD_ONLY
    )
    first = index.get("a.csv#1")
    assert (first.title, first.text, first.fields["arXiv"]) == ("Kites", PROSE, "2101.10000")
    for query in ("author:lee", "year:>2015", "date:2019-03"):
        assert index.search(query).ids == ["a.csv#1"]


def test_an_ambiguous_table_is_read_by_an_update_with_date_order(build, tmp_path):
    write_files(tmp_path, {"all/a.txt": "kite", "all/b.csv": "text,seen\nheron,01/02/2024\n"})
    index = build(tmp_path / "all", **KEYWORD_ONLY)
    assert len(index.skipped) == 1
    index.update(tmp_path / "all", date_order="dmy")
    assert index.search("seen:2024-02-01").ids == ["all/b.csv#1"]


def test_a_hyphen_at_a_line_end_stays_in_a_compound(tmp_path):
    page = make_pdf("self-renewal and self-\nrenewal of a para-\nglider")
    assert read_source(write_files(tmp_path, {"a.pdf": page})).texts == [
        "self-renewal and self-renewal of a paraglider"
    ]


def test_a_pdf_is_titled_by_its_heading(tmp_path):
    page = make_pdf(f"Red kites\n{PROSE[:60]}").replace(b"(Red kites) ' ", b"/F 20 Tf (Red kites) ' /F 12 Tf ")
    assert read_source(write_files(tmp_path, {"a.pdf": page})).documents[0].title == "Red kites"


def test_a_repository(build, tmp_path):
    package = {"name": "app", "description": "tiny", "dependencies": {"leftpad": "1"}}
    files = {"package.json": json.dumps(package), "src/tsconfig.json": '{\n  // why\n  "strict": true\n}'}
    files |= {"a.json": '{"id": "prod", "port": 1}', "b.json": '{"id": "prod", "port": 2}'}
    write_files(tmp_path / "repo", files | {".git/info/exclude": "secret.txt", "secret.txt": "hush"})
    index = build(tmp_path / "repo", **KEYWORD_ONLY)
    assert (len(index), index.skipped) == (4, ())
    assert index.search("leftpad").ids == ["repo/package.json"]
    for query in ("strict", "path:src/", "path:*config.json"):
        assert index.search(query).ids == ["repo/src/tsconfig.json"]
    (tmp_path / "link").symlink_to(tmp_path / "repo")
    with pytest.raises(IREngineError, match="in the index already"):
        index.update(tmp_path / "link")


@pytest.mark.parametrize("identifier", ["before_request", "--no-request", "app.request.url"])
def test_documents_with_an_identifier_come_first(build, identifier):
    others = [f"request url, request app, request {number} no sooner than before" for number in range(60)]
    index = build([f"{LONG_TEXT} then call {identifier} once", *others])
    hit = index.search(identifier)[0]
    assert hit.id == "a"
    assert sum(part.value for part in hit.explain().parts) == pytest.approx(hit.score)
    assert index.search(identifier, 100).ids[:10] == index.search(identifier).ids


def test_a_query_that_may_be_misread_gets_a_note(build):
    index = build([{"text": "run git push -f, see https://example.org", "shelf": "x"}], **KEYWORD_ONLY)
    assert "no field 'owner'" in index.search("git owner:lee").note
    assert "excluded" in index.search("git push -f").note
    assert [index.search(query).note for query in ("git shelf:x", "https://example.org", '"a:b"')] == [None] * 3


def test_a_row_of_units_is_not_a_record(tmp_path):
    assert read_source(write_files(tmp_path, {"a.csv": "text,weight\n,kg\nkite,1\nheron,2\n"})).texts == [
        "kite",
        "heron",
    ]
    assert read_source(write_files(tmp_path, {"a.csv": "text,weight\nwren,low\nkite,1\n"})).texts == ["wren", "kite"]
