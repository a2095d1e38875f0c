"""Cell values that programs write in unusual ways."""

import pyarrow
import pyarrow.parquet
import pytest

from ir_engine import Index


def index_file(path):
    return Index.build(path.parent / "index", path, themes=0, phrases=False)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Published", "2024-02-13"), ("shipped_on", "2024-02-13"), ("startDate", "2024-02-13"), ("salary", 45335)],
)
def test_serial_numbers_are_dates_under_a_date_name(tmp_path, name, expected):
    (path := tmp_path / "a.csv").write_text(f"id,text,{name}\n1,heron,45335\n2,egret,45000\n")
    assert index_file(path).get("1").fields[name] == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('1\t"Wait, he said\n2\tNothing\n3\tA nail of 3"\n', ['"Wait, he said', "Nothing", 'A nail of 3"']),
        ('1\t"First line\nsecond line"\n2\tNothing\n', ["First line\nsecond line", "Nothing"]),
    ],
)
def test_quotes_in_tsv_join_lines_only_if_those_are_not_rows(tmp_path, rows, expected):
    (path := tmp_path / "a.tsv").write_text("id\ttext\n" + rows)
    assert [document.text for document in index_file(path)] == expected


def test_nanoseconds_are_truncated_at_any_depth(tmp_path):
    timestamp, value = pyarrow.timestamp("ns"), 1_000_000_001
    nested = pyarrow.array([[{"at": value}]], pyarrow.list_(pyarrow.struct([("at", timestamp)])))
    table = pyarrow.table({"id": ["1"], "text": ["heron"], "at": pyarrow.array([value], timestamp), "log": nested})
    pyarrow.parquet.write_table(table, path := tmp_path / "a.parquet")
    fields = index_file(path).get("1").fields
    assert fields["at"] == fields["log"][0]["at"] == "1970-01-01T00:00:01"
