"""CSV files and workbooks."""

import gzip
import io

import pytest
from file_fixtures import make_xlsx, read_source, write_files

from ir_engine.dedup.report.rewrite import Rewriter
from ir_engine.errors import SourceError
from ir_engine.sources.discovery import find_sources
from ir_engine.sources.options import ReadOptions

CLEAN = (
    "Title,Text,Price,Date,Zip\n"
    'Crème brûlée,"Sugar, cream and a ""torch""",1234.5,2024-02-01,00123\n'
    "Café,Two lines of text,-7,2024-02-13,10789\n"
)
EUROPEAN = (
    "Title;Text;Price;Date;Zip\n"
    'Crème brûlée;"Sugar, cream and a ""torch""";1.234,50 €;01/02/2024;00123\n'
    "Café;Two lines of text;−7;13/02/2024;10789\n"
)
ROWS = [
    ["Title", "Text", "Price", "Date", "Zip"],
    ["Crème brûlée", 'Sugar, cream and a "torch"', 1234.5, "1 Feb 2024", "00123"],
    ["Café", "Two lines of text", -7.0, "13 Feb 2024", "10789"],
]
CONTENT_BY_NAME = {
    "clean.csv": CLEAN,
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": "\ufeff" + CLEAN.replace("\n", "\r"),
    "european.csv": EUROPEAN,
    "hinted.csv": "sep=;\n" + EUROPEAN,
    "unicode.txt": EUROPEAN.replace(";", "\t").encode("utf-16"),
    "titled.csv": "Menu,,,,\nPrinted by,me,,,\n\n" + CLEAN.replace("\nCafé", "\n,,,,\nCafé") + "Total,,1227.5,,\n",
    "padded.csv": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "american.csv": CLEAN.replace("1234.5", '"$1,234.50"')
    .replace("-7", "(7)")
    .replace("2024-02-01", "2/1/24")
    .replace("2024-02-13", "2/13/24"),
    "serials.csv": CLEAN.replace("2024-02-01", "45323").replace("2024-02-13", "45335"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "book.xlsx": make_xlsx(Menu=[["Our menu"], [], *ROWS], Empty=[]),
}


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
def test_table_variants_give_the_same_records(tmp_path, name):
    result = read_source(write_files(tmp_path, {name: CONTENT_BY_NAME[name]}), name="t")
    assert (result.ids, result.skipped) == (["t#1", "t#2"], [])
    assert [list(document.fields.values()) for document in result.documents] == [
        ["Crème brûlée", 'Sugar, cream and a "torch"', 1234.5, "2024-02-01", "00123"],
        ["Café", "Two lines of text", -7, "2024-02-13", "10789"],
    ]


@pytest.mark.parametrize(
    ("value", "option", "expected"),
    [("01/02/2024", {"date_order": "mdy"}, "2024-01-02"), ("1.234", {"decimal": ","}, 1234)],
)
def test_an_ambiguous_column_is_rejected_until_an_option_resolves_it(tmp_path, value, option, expected):
    path = write_files(tmp_path, {"t.csv": f"text;x\na;\nb;{value}\n"})
    rejected = read_source(path)
    assert (rejected.ids, rejected.unreadable) == ([], ["t.csv"])
    assert f"row 3: '{value}' in column 'x' could be" in rejected.skipped[0]
    assert read_source(path, **option).get_column("x") == [None, expected]
    assert read_source(path, typed=False).get_column("x") == [None, value]


def test_other_columns_resolve_an_ambiguous_column(tmp_path):
    result = read_source(write_files(tmp_path, {"t.csv": "text;a;b;c;d\nx;1.234;2,5;01/02/2024;12/31/2024\n"}))
    assert result.documents[0].extras == {"a": 1234, "b": 2.5, "c": "2024-01-02", "d": "2024-12-31"}


def test_date_order_of_the_first_batch_applies_to_later_batches(tmp_path):
    rows = "text,day\nx,13/02/2024\n" + "x,01/02/2024\n" * 2500
    assert set(read_source(write_files(tmp_path, {"t.csv": rows}), 1000).get_column("day")[1:]) == {"2024-02-01"}
    with pytest.raises(SourceError, match=r"t\.csv cannot be read to its end: row 2502"):
        read_source(write_files(tmp_path, {"t.csv": "text,day\n" + "x,\n" * 2500 + "x,01/02/2024\n"}), 1000)


def test_an_invalid_row_does_not_affect_other_rows(tmp_path):
    rows = 'id,text\n1,"two\nlines"\n2,a comma, unquoted\n3,"never closed\n4,' + "long " * 40_000 + "\n5\n"
    result = read_source(write_files(tmp_path, {"t.csv": rows}))
    assert [(document.id, document.row) for document in result.documents] == [("1", 2), ("3", 5), ("4", 6), ("5", 7)]
    assert result.skipped == ["t.csv, row 4: it has 3 cells under 2 names; quote text that contains the separator"]


def test_one_column_keeps_its_commas_and_a_table_may_have_no_header(tmp_path):
    assert read_source(write_files(tmp_path, {"t.csv": "text\nred, or blue\ngreen tea\n"})).texts == [
        "red, or blue",
        "green tea",
    ]
    assert read_source(write_files(tmp_path, {"t.csv": "Review\nred, or blue\ntea, milk\n"})).texts == [
        "red, or blue",
        "tea, milk",
    ]
    assert read_source(write_files(tmp_path, {"t.tsv": '0\t"Hi" she said\n1\tbye\n'})).texts == ['"Hi" she said', "bye"]


def test_a_numeric_sheet_is_one_document_and_rows_name_their_sheet(tmp_path):
    workbook = make_xlsx(Squares=[["Some squares"], ["n", "square"], [2, 4]], Notes=[["id", "text"], [7.0, "kite"]])
    result = read_source(write_files(tmp_path, {"b.xlsx": workbook}))
    assert (result.ids, result.texts) == (["b.xlsx#1", "7"], ["Some squares\nn square\n2 4", "kite"])
    assert result.get_column("sheet") == [None, "Notes"]


@pytest.mark.parametrize("row", [3, 6])
def test_rewriter_numbers_rows_as_the_reader_does(tmp_path, row):
    text_by_row = {1: "Menu\r\n", 2: "id,text\r\n", 3: '1,"crème\r\nbrûlée"\r\n', 5: "\r\n", 6: "2,café"}
    path = write_files(tmp_path, {"t.csv": "".join(text_by_row.values()).encode("utf-16")})
    assert [document.row for document in read_source(path).documents] == [3, 6]
    output = io.BytesIO()
    Rewriter(find_sources(path)[0].files[0], ReadOptions(), {row}, invert=True).write_records(output)
    assert output.getvalue() == "".join(text for start, text in text_by_row.items() if start != row).encode("utf-16")


def test_nul_in_a_cell_does_not_prevent_separator_detection(tmp_path):
    path = write_files(tmp_path, {"t.csv": "Place;Visitors\nRed Lion\0;12\nBlue Boar;35\n"})
    assert read_source(path).get_column("Visitors") == [12, 35]
