import csv
import gzip
import json
import os
from pathlib import Path

import pytest
from file_fixtures import make_xlsx
from selectolax.lexbor import LexborHTMLParser
from typer.testing import CliRunner

from ir_engine import IREngineError, find_duplicates
from ir_engine.cli.app import app
from ir_engine.dedup.report.diff import diff_texts
from ir_engine.util import filesystem

OTTERS = "otters sleep on their backs in the kelp and hold hands so that they do not drift apart at night"
HERONS = "a héron waits in the shallows until a fish swims within reach of its bill"
LINES = [
    f'{{"id":"a",   "text": "{OTTERS}", "n": 1.50}}\r\n'.encode(),
    b"\n",
    f'{{"id": "a", "text": "{OTTERS.upper()}!"}}\n'.encode(),
    b'{"id": "broken\xff\n',
    f'{{"id": "c", "text": "{OTTERS} either"}}\n'.encode(),
    f'{{"text": "{HERONS}\\u2028", "n": NaN}}'.encode(),
]


def join_lines(*indexes):
    return b"".join(LINES[index] for index in indexes)


def run_dedup(*arguments, status=0, input=None):
    result = CliRunner().invoke(app, ["dedup", *arguments], input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def clean_file(name, content, *options):
    Path(name).write_bytes(content)
    run_dedup(name, "--clean", f"clean-{name}", *options)
    return Path(f"clean-{name}").read_bytes()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.jsonl").write_bytes(b"".join(LINES))


def test_clean_lines_are_byte_for_byte_and_the_counts_add_up():
    result = run_dedup("in.jsonl", "--clean", "out.jsonl", status=3)
    assert Path("out.jsonl").read_bytes() == join_lines(0, 1, 3, 5)
    assert "5 read = 2 kept + 2 copies + 1 rejected" in result.stdout
    assert "[either]" in result.stdout
    assert "in.jsonl, row 4" in result.stderr
    run_dedup("in.jsonl", "--clean", "out.jsonl.gz", "--drop-rejected", "--keep", "longest", status=3)
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()) == join_lines(1, 4, 5)


def test_json_distinguishes_rows_that_share_an_id():
    report = json.loads(run_dedup("in.jsonl", "--json", "--report", "r.json", status=3).stdout)
    assert report == json.loads(Path("r.json").read_text())
    (group,) = report["groups"]
    assert (group["kept"], group["row"]) == ("a", 1)
    assert [(copy["id"], copy["row"], copy["exact"]) for copy in group["copies"]] == [("a", 3, True), ("c", 5, False)]
    assert [(bin["low"], bin["count"]) for bin in report["histogram"] if bin["count"]] == [(0.94, 1), (1, 1)]
    assert report["read"] == report["kept"] + report["removed"] + len(report["rejected"]) == 5


def test_standard_input_and_against():
    Path("test.jsonl").write_bytes(join_lines(5))
    run_dedup("-", "--against", "test.jsonl", "--clean", "out.jsonl", input=join_lines(0, 2, 5))
    assert Path("out.jsonl").read_bytes() == join_lines(0, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_clean_table_keeps_its_encoding_and_layout(encoding, newline):
    rows = ["Survey of 2021", "", "id;text", f'1;"{OTTERS}"', f'2;"otters{newline}{OTTERS[7:]}"', f"007;{HERONS}", ""]
    expected = newline.join(rows[:4] + rows[5:]).encode(encoding)
    assert clean_file("in.csv", newline.join(rows).encode(encoding)) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_byte_order_mark_is_retained_when_the_first_line_is_removed(encoding):
    texts = [json.dumps({"text": text}) + "\n" for text in (OTTERS, OTTERS + " either")]
    assert clean_file("b.jsonl", "".join(texts).encode(encoding), "--keep", "longest") == texts[1].encode(encoding)


def test_clean_json_parquet_and_lines_of_text():
    import pyarrow.parquet

    records = [{"id": n, "text": text} for n, text in enumerate([OTTERS, OTTERS, HERONS])]
    assert json.loads(clean_file("in.json", json.dumps(records).encode())) == records[::2]
    wrapped = json.dumps({"version": 2, "data": records}).encode()
    assert json.loads(clean_file("w.json", wrapped)) == {"version": 2, "data": records[::2]}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), "in.parquet")
    run_dedup("in.parquet", "--clean", "out.parquet")
    assert pyarrow.parquet.read_table("out.parquet").to_pylist() == records[::2]
    text = f"{OTTERS}\n\n{OTTERS}\n{HERONS}\n"
    assert clean_file("in.txt", text.encode(), "--split", "line") == f"{OTTERS}\n\n{HERONS}\n".encode()


def test_a_directory_is_mirrored_and_shards_can_be_joined():
    Path("notes/old").mkdir(parents=True)
    files = {"a.txt": OTTERS.encode(), "old/a.md": OTTERS.encode(), "old/rows.jsonl": join_lines(4, 5)}
    for name, content in files.items():
        Path("notes", name).write_bytes(content)
    run_dedup("notes", "--clean", "clean")
    written = {path.as_posix(): path.read_bytes() for path in Path("clean").rglob("*.*")}
    assert written == {"clean/a.txt": OTTERS.encode(), "clean/old/rows.jsonl": join_lines(5)}
    assert "new or empty directory" in run_dedup("notes", "--clean", "clean", status=2).stderr
    Path("more.jsonl").write_bytes(join_lines(0, 2))
    run_dedup("notes/old/rows.jsonl", "more.jsonl", "--clean", "all.jsonl")
    assert Path("all.jsonl").read_bytes() == join_lines(4, 5) + b"\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.jsonl --clean ./in.jsonl", "is an input"),
        ("in.jsonl --clean soft.jsonl", "is an input"),
        ("in.jsonl --clean hard.jsonl", "is an input"),
        ("in.jsonl --against other.json --report other.json", "is an input"),
        ("other.json --clean same.json --report same.json", "same name"),
        ("in.jsonl --clean out.csv", "ends in .jsonl"),
        ("in.jsonl --clean missing/out.jsonl", "is missing"),
        ("in.jsonl --clean .", "is a directory"),
        ("in.jsonl --report report.txt", ".html, .csv or .json"),
        ("in.jsonl -i papers", "either sources or an index"),
        ("in.jsonl --drop-rejected", "Add --clean"),
        ("--clean out.jsonl", "Name the files"),
        ("in.xlsx --clean out.xlsx", "Save it as CSV"),
        ("in.txt --split paragraph --clean out.txt", "cannot be taken out"),
    ],
)
def test_a_refusal_changes_nothing(arguments, message):
    Path("soft.jsonl").symlink_to("in.jsonl")
    os.link("in.jsonl", "hard.jsonl")
    Path("other.json").write_bytes(join_lines(0))
    Path("in.txt").write_text(f"{OTTERS}\n\n{OTTERS}\n")
    Path("in.xlsx").write_bytes(make_xlsx(Sheet=[["text"], [OTTERS], [OTTERS]]))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run_dedup(*arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_write_or_a_changed_source_leaves_the_old_file(monkeypatch):
    def raise_disk_full(path):
        raise OSError(28, "No space left on device")

    report = find_duplicates("in.jsonl")
    Path("out.jsonl").write_text("old")
    with monkeypatch.context() as patch, pytest.raises(IREngineError, match="No space"):
        patch.setattr(filesystem, "sync_path", raise_disk_full)
        report.write_clean("out.jsonl")
    Path("in.jsonl").write_bytes(join_lines(5))
    with pytest.raises(IREngineError, match="has changed"):
        report.write_clean("out.jsonl")
    assert Path("out.jsonl").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "out.jsonl"]


def test_outputs_of_a_private_file_are_private():
    Path("in.jsonl").chmod(0o600)
    run_dedup("in.jsonl", "--clean", "out.jsonl", "--report", "r.html", status=3)
    assert [Path(name).stat().st_mode & 0o777 for name in ("out.jsonl", "r.html")] == [0o600, 0o600]


def test_text_stays_text_in_every_report():
    text = f"=1+1 <script>alert(1)</script> \x1b[2J {OTTERS}"
    records = [{"id": "@<b>", "text": text, "<i>": "<u>"}, {"id": "+SUM(A1)", "text": text + " <img src=x>"}]
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert "\x1b" not in run_dedup("odd.jsonl", "--report", "r.csv", "--report", "r.html").stdout
    with Path("r.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["role"], row["id"], row["text"][:3]) for row in rows] == [
        ("kept", "'@<b>", "'=1"),
        ("near copy", "'+SUM(A1)", "'=1"),
    ]
    page = LexborHTMLParser(Path("r.html").read_text("utf-8"))
    assert not page.css("main script, img, i, u, link, [style], [src]")
    assert page.css_first(".dup-copy mark").text() == "img src=x"


def test_the_page_does_not_grow_with_the_groups():
    records = [{"text": f"group {n // 2}"} for n in range(6000)]
    report = find_duplicates(records)
    page = "".join(report.render_chunks(".html"))
    assert "500 of 3,000" in page
    assert len(page) < 1_200_000
    assert "".join(report.render_chunks(".csv")).count("\n") == 6001
    assert [group["kept"] for group in report.to_dict(limit=2, offset=1)["groups"]] == ["2", "4"]


def test_differences_mark_words_and_truncate_long_texts():
    def list_differing_spans(*texts):
        return [[span.text for span in side if span.differs] for side in diff_texts(*texts)]

    assert list_differing_spans(OTTERS, OTTERS.upper()) == [[], []]
    assert list_differing_spans(OTTERS, "Sea " + OTTERS.replace("hold hands", "link paws")) == [
        ["hold hands"],
        ["Sea", "link paws"],
    ]
    assert list_differing_spans("one", "two") == [["one"], ["two"]]
    book = " ".join(f"w{n}" for n in range(50_000))
    assert list_differing_spans(book, book.replace(" w25000 ", " changed ")) == [["w25000"], ["changed"]]
    assert all(sum(len(span.text) for span in side) < 1000 for side in diff_texts(book, "x " + book))


def test_an_index_is_the_default_source(build):
    index = build([OTTERS, HERONS, OTTERS], themes=0, phrases=False)
    assert "3 read = 2 kept + 1 copy" in run_dedup("-i", str(index.reader.directory), "--report", "r.html").stdout
    assert "Duplicates in the index" in Path("r.html").read_text("utf-8")
