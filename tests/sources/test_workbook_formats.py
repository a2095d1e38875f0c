"""Each workbook format, and merged cells."""

import io
import struct
import zipfile
from pathlib import Path

import pytest
from file_fixtures import RELATIONSHIPS_NAMESPACE, make_xlsx, make_zip, read_source, write_files

from ir_engine.sources import encoding
from ir_engine.sources.formats.workbook import extract_sheets
from ir_engine.sources.records import ExtractionError

# data/merged.xls has the same cells, written by xlwt. A2:A3 is merged.
ROWS = [
    ["shelf", "title", "count"],
    ["Upper", "Brass hinges", 12],
    ["", "Copper nails", 7],
    ["Lower", "Crème paint", 3],
]


def make_merged_xlsx(rows, *ranges):
    archive = zipfile.ZipFile(io.BytesIO(make_xlsx(Stock=rows)))
    merges = "".join(f'<mergeCell ref="{reference}"/>' for reference in ranges)
    suffix = f"</sheetData><mergeCells>{merges}</mergeCells>".encode()
    return make_zip({name: archive.read(name).replace(b"</sheetData>", suffix) for name in archive.namelist()})


def make_ods(rows_xml):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = f'<table:table table:name="Stock">{rows_xml}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    return make_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {namespaces}>{body}</office:document-content>",
        }
    )


def make_ods_rows(prefix=""):
    def make_cell(value):
        if isinstance(value, int):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        span = ' table:number-rows-spanned="2"' if value == "Upper" else ""
        cell = f'<table:table-cell office:value-type="string"{span}><text:p>{value}</text:p></table:table-cell>'
        return cell if value else "<table:covered-table-cell/>"

    return "".join(f"<table:table-row>{prefix}{''.join(map(make_cell, row))}</table:table-row>" for row in ROWS)


def make_xlsb():
    """Encode ROWS as BIFF12 records, beside a chart sheet. The comments give their names in [MS-XLSB]."""

    def encode_record(record_type, payload=b""):
        header = [record_type] if record_type < 128 else [record_type & 127 | 128, record_type >> 7]
        return bytes([*header, len(payload)]) + payload

    def encode_string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = encode_record(129) + encode_record(148, struct.pack("<4I", 0, 3, 0, 2))  # BrtBeginSheet, BrtWsDim
    sheet += encode_record(145)  # BrtBeginSheetData
    for row_index, row in enumerate(ROWS):
        sheet += encode_record(0, struct.pack("<I13x", row_index))  # BrtRowHdr
        for column, value in enumerate(row):
            cell = struct.pack("<II", column, 0)
            if isinstance(value, int):
                sheet += encode_record(5, cell + struct.pack("<d", value))  # BrtCellReal
            elif value:
                sheet += encode_record(6, cell + encode_string(value))  # BrtCellSt
    sheet += encode_record(146) + encode_record(177, struct.pack("<I", 1))  # BrtEndSheetData, BrtBeginMergeCells
    sheet += encode_record(176, struct.pack("<4I", 1, 2, 0, 0))  # BrtMergeCell
    sheet += encode_record(178) + encode_record(130)  # BrtEndMergeCells, BrtEndSheet
    book = encode_record(156, struct.pack("<II", 0, 1) + encode_string("s") + encode_string("Stock"))  # BrtBundleSh
    book += encode_record(156, struct.pack("<II", 0, 2) + encode_string("c") + encode_string("Chart"))
    book += encode_record(144) + encode_record(132)  # BrtEndBundleShs, BrtEndBook
    link = f'<Relationship Id="{{}}" Type="{RELATIONSHIPS_NAMESPACE}/{{}}" Target="{{}}"/>'
    book_link = link.format("b", "officeDocument", "xl/workbook.bin")
    sheet_links = link.format("s", "worksheet", "worksheets/sheet1.bin")
    sheet_links += link.format("c", "chartsheet", "chartsheets/sheet1.bin")
    return make_zip(
        {
            "_rels/.rels": f"<Relationships>{book_link}</Relationships>",
            "xl/workbook.bin": book,
            "xl/_rels/workbook.bin.rels": f"<Relationships>{sheet_links}</Relationships>",
            "xl/chartsheets/sheet1.bin": encode_record(129) + encode_record(130),
            "xl/worksheets/sheet1.bin": sheet,
        }
    )


WORKBOOKS = {
    "a.xlsx": make_merged_xlsx(ROWS, "A2:A3"),
    "a.xls": (Path(__file__).parent / "data" / "merged.xls").read_bytes(),
    "a.xlsb": make_xlsb(),
    "a.ods": make_ods(make_ods_rows()),
}


@pytest.mark.parametrize("name", WORKBOOKS)
def test_each_format_gives_the_same_records_with_merged_values_in_each_row(tmp_path, name):
    result = read_source(write_files(tmp_path, {name: WORKBOOKS[name]}))
    assert result.skipped == []
    assert [document.fields for document in result.documents] == [
        {"shelf": "Upper", "title": "Brass hinges", "count": 12},
        {"shelf": "Upper", "title": "Copper nails", "count": 7},
        {"shelf": "Lower", "title": "Crème paint", "count": 3},
    ]


def make_encrypted_xls():
    """Replace the type of the record after BOF with FILEPASS, whose first field selects RC4."""
    data = WORKBOOKS["a.xls"]
    offset = data.index(b"\x09\x08\x10\x00") + 20
    return data[:offset] + struct.pack("<3H", 0x2F, 2, 1) + data[offset + 6 :]


@pytest.mark.parametrize(
    "data",
    [
        make_encrypted_xls(),
        WORKBOOKS["a.xls"].replace(
            "Workbook".ljust(16, "\0").encode("utf-16-le"), "EncryptedPackage".encode("utf-16-le")
        ),
        make_zip({"META-INF/manifest.xml": "<manifest><encryption-data/></manifest>", "content.xml": "?"}),
    ],
    ids=["xls", "xlsx", "ods"],
)
def test_an_encrypted_workbook_is_reported_as_encrypted(data):
    with pytest.raises(ExtractionError, match="it is encrypted"):
        extract_sheets(data)


def test_ods_merged_ranges_account_for_repeated_rows_and_columns():
    blank_rows = '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>'
    sheets, _ = extract_sheets(
        make_ods(blank_rows + make_ods_rows('<table:table-cell table:number-columns-repeated="2"/>'))
    )
    assert sheets["Stock"][5] == ["", "", "Upper", "Copper nails", 7]


def test_a_merged_range_adds_no_row_and_fills_only_its_first_column():
    rows = [["Stock", "", ""], ["", "", ""], ["Upper", "", "hinges"], ["", "", "nails"]]
    sheets, _ = extract_sheets(make_merged_xlsx(rows, "A1:C2", "A3:B900000", "H7:H9"))
    assert sheets["Stock"] == [*rows[:3], ["Upper", "", "nails"]]


def test_repeated_merged_values_count_toward_the_size_limit(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_BYTES", 50_000)
    with pytest.raises(ExtractionError, match="merged cells"):
        extract_sheets(make_merged_xlsx([["oak " * 1000, 1], *[["", 1]] * 20], "A1:A21"))
