"""The title and text columns are chosen once for a file, and the choice is stored."""

import csv
import gzip
import io
import json

import pytest
from file_fixtures import make_xlsx, read_source, write_files

from ir_engine import Index, find_duplicates
from ir_engine.document.splitting import split_records
from ir_engine.sources import field_detection, profiling

KEYWORD_ONLY = {"themes": 0, "phrases": False}
PROSE = "The kite rose over the hill and stayed there for most of the day while the wind held and the line was let out."
AUTHORS = " and ".join(f"Name{number}, A B C" for number in range(9))
FORMATS = ["csv", "json", "jsonl", "jsonl.gz", "utf16.jsonl", "parquet", "xlsx", "stdin", "mappings"]
RECORD_COUNT = 1100  # More than the sample.


def make_source(records, format_name, directory, monkeypatch):
    lines = "".join(json.dumps(record) + "\n" for record in records)
    if format_name == "mappings":
        return iter(records)
    if format_name == "stdin":
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
        return "-"
    if format_name == "parquet":
        parquet, arrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
        parquet.write_table(arrow.Table.from_pylist(records), directory / "a.parquet")
        return directory / "a.parquet"
    rows, table = [list(records[0]), *(list(record.values()) for record in records)], io.StringIO()
    csv.writer(table).writerows(rows)
    contents = {"csv": table.getvalue(), "json": json.dumps(records), "jsonl": lines, "xlsx": make_xlsx(Sheet=rows)}
    contents |= {"jsonl.gz": gzip.compress(lines.encode()), "utf16.jsonl": lines.encode("utf-16")}
    return write_files(directory, {f"a.{format_name}": contents[format_name]})


@pytest.mark.parametrize("batch_bytes", [3000, 1 << 20])
@pytest.mark.parametrize("format_name", FORMATS)
def test_text_columns_are_the_same_in_every_row(tmp_path, monkeypatch, format_name, batch_bytes):
    records = [
        {
            "Title": f"Paper {row}",
            "Author": AUTHORS if row % 3 else "Lee, A",
            "Kurzfassung": PROSE if row < 900 and row % 2 else "Kurz",
            "Journal": PROSE if row > 1050 else "Nature",
        }
        for row in range(RECORD_COUNT)
    ]
    source = make_source(records, format_name, tmp_path, monkeypatch)
    assert read_source(source, batch_bytes).texts == [record["Kurzfassung"] for record in records]


def test_index_and_dedup_read_the_same_text(tmp_path):
    rows = 'Place,Paid,Day\nRed Lion,"$1,200.50",01/02/2024\nBlue Boar,n/a,13/02/2024\n'
    path = write_files(tmp_path, {"a.csv": rows})
    assert read_source(path).texts == read_source(path, typed=False).texts == ["Red Lion", "Blue Boar"]


def test_long_author_list_does_not_hide_a_duplicate(tmp_path):
    title = "Wind speed and the flight of red kites over hills"
    rows = f'Title,Author,Year\n{title},"{AUTHORS}",2001\n{title},"Name0, A B C",2001\n'
    assert len(list(find_duplicates(write_files(tmp_path, {"a.csv": rows})).pairs())) == 1


def test_each_sheet_has_its_own_mapping(tmp_path):
    workbook = make_xlsx(One=[["label", "count"], ["kite", 1]], Two=[["label", "place"], [7, "hill"]])
    assert read_source(write_files(tmp_path, {"a.xlsx": workbook})).texts == ["kite", "hill"]


@pytest.mark.parametrize("batch_bytes", [500, 1 << 20])
@pytest.mark.parametrize(
    ("sampled_record", "late_record", "title", "text"),
    [
        ({"text": "a", "lang": "en"}, {"TEXT": "otter", "Title": "T"}, "T", "otter"),
        ({"text": "a"}, {"sentence": "otter", "count": 3}, "", "otter"),
        ({"text": "a"}, {"headline": "T", "Kurzfassung": "otter"}, "T", "otter"),
        ({"title": "T", "text": "a", "author": "b"}, {"title": "T", "author": "otter"}, "T", ""),
        ({"title": "T", "author": "b"}, {"title": "T", "author": "b", "doi": "otter"}, "T", ""),
        ({"sentence": "a", "count": 1}, {"Sentence": "otter", "count": 2}, "", "otter"),
        ({"sentence": "a", "count": 1}, {"sentence": "a", "count": "otter"}, "", "a"),
        ({"sentence": None, "count": 1}, {"sentence": "otter", "count": 2}, "", "otter"),
    ],
)
def test_record_unlike_the_sample(tmp_path, monkeypatch, sampled_record, late_record, title, text, batch_bytes):
    path = make_source([sampled_record] * RECORD_COUNT + [late_record], "jsonl", tmp_path, monkeypatch)
    document = read_source(path, batch_bytes).documents[-1]
    assert (document.title, document.text) == (title, text)
    assert Index.build(tmp_path / "index", path, **KEYWORD_ONLY).search("otter").ids == [document.id]


def test_stored_documents_do_not_depend_on_the_heuristics(tmp_path, monkeypatch):
    records = [{"id": 1, "title": "T", "author": AUTHORS}, {"id": 2, "sentence": "kite", "count": 1}, {"id": 3}]
    Index.build(tmp_path / "index", records, **KEYWORD_ONLY)
    monkeypatch.setattr(field_detection, "resolve_schema", None)
    monkeypatch.setattr(profiling, "profile_columns", None)
    index = Index.open(tmp_path / "index")
    index.delete("3")
    index.refit()
    assert [(document.title, document.text) for document in index] == [("T", ""), ("", "kite")]


def test_mapping_applies_to_a_record_with_a_field_removed():
    (document,) = read_source([{"title": "T", "text": "A", "url": "u"}]).documents
    parts = split_records([{"text": "A", "year": 1}], document.origin.columns)
    assert (parts.titles, parts.texts, parts.fields) == ([""], ["A"], {"year": [1]})


def test_system_prompt_is_a_field():
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    (document,) = read_source([{"messages": turns}]).documents
    assert (document.text, document.extras) == ("user\nHello", {"messages.system": "Be brief."})
