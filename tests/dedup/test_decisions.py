import csv

import pytest
from file_fixtures import make_xlsx

from ir_engine import IREngineError
from ir_engine.dedup.report.decisions import Decision, read_decisions
from ir_engine.util.csv_writer import escape_cell

HEADER = ["group", "role", "action", "id", "similarity", "kept", "conflicts", "file", "row", "text"]
ROWS = [
    [1, "kept", "keep", "=a", "", "=a", "", "@notes/é.csv", 2, 'one, two; "three"'],
    [1, "exact copy", "remove", "'007 ", 1.0, "=a", "", "@notes/é.csv", 3, "le café est très animé à côté du théâtre"],
    [1, "variant", "", "c", 0.9, "=a", "year", "@notes/é.csv", 4, "text"],
    ["", "rejected", "", "", "", "", "", "@notes/é.csv", 5, "it has 3 cells"],
]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
def test_a_saved_report_is_read_back(tmp_path, encoding, separator, quoting):
    with (tmp_path / "report.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(
            map(escape_cell, row) for row in [HEADER, *ROWS]
        )
    assert read_decisions(tmp_path / "report.csv") == [
        Decision(2, "keep", "=a", "@notes/é.csv", 2, 1),
        Decision(3, "remove", "'007 ", "@notes/é.csv", 3, 1),
    ]


def test_an_edited_report_is_read(tmp_path):
    lines = ["sep=;", "Review, by action;;", "", " Row ;FILE;Action ", "3.0;a.csv; DROP ", ";;", "1,234;a.csv;Delete"]
    (tmp_path / "report.csv").write_text("\r".join([*lines, "row;file;action", "7;a.csv", "8,00;a.csv;Keep;a note"]))
    assert read_decisions(tmp_path / "report.csv") == [
        Decision(5, "remove", "", "a.csv", 3, None),
        Decision(7, "remove", "", "a.csv", 1234, None),
        Decision(10, "keep", "", "a.csv", 8, None),
    ]


def test_a_report_saved_as_a_workbook_is_read(tmp_path):
    (tmp_path / "report.xlsx").write_bytes(make_xlsx(Notes=[["x"]], Report=[["id", "row", "action"], [7, 3, "remove"]]))
    assert read_decisions(tmp_path / "report.xlsx") == [Decision(2, "remove", "7", "", 3, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,action\na,keep\nb,maybe\n", "line 3: unknown action 'maybe'"),
        ("Review\ngroup;id;file;row\n1;a;a.csv;2\n", "line 2: the header has no 'action' column"),
        ("", "line 1: the header has no 'action' column"),
        ("group,action\n1,keep\n", "line 1: the header has no 'id', 'file' or 'row' column"),
        ("id,action,Action\na,keep,remove\n", "line 1: the header has two 'action' columns"),
        ("row,action\n2.5,keep\n", "line 2: column 'row' must hold a positive integer, not '2.5'"),
        ("id,action\n,remove\n", "line 2: action 'remove' applies to no record"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(tmp_path, content, message):
    (tmp_path / "report.csv").write_text(content)
    with pytest.raises(IREngineError, match=f"report.csv, {message}"):
        read_decisions(tmp_path / "report.csv")


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(IREngineError, match=r"missing\.csv cannot be read"):
        read_decisions(tmp_path / "missing.csv")
