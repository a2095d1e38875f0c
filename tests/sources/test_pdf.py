"""PDF extraction: words, forms, running lines, bookmarks, damaged pages and OCR."""

import os
import shutil
import time
from unittest import mock

import pypdfium2
import pytest
from file_fixtures import read_source, write_files

from ir_engine import find_duplicates
from ir_engine.document.structure import list_headings
from ir_engine.sources import worker_process
from ir_engine.sources.formats import pdf, pdf_ocr
from ir_engine.sources.formats.pdf import extract_pdf
from ir_engine.sources.records import ExtractionError

requires_tesseract = pytest.mark.skipif(
    not shutil.which("tesseract") and "CI" not in os.environ, reason="tesseract is not installed"
)
BIRDS = ["kite", "heron", "plover", "swift"]


def build_pdf(*contents, catalog="", page_entries="", objects=()):
    """Page i is object 100 + i, and `objects` are numbered from 10. A content of None is a missing page."""
    references = " ".join(f"{100 + index} 0 R" for index in range(len(contents)))
    bodies = {
        1: f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        2: f"<</Type/Pages/Kids[{references}]/Count {len(contents)}>>",
        3: "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        **dict(enumerate(objects, 10)),
    }
    for index, content in enumerate(contents):
        if content is not None:
            resources = "/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            bodies[100 + index] = f"<</Type/Page/Parent 2 0 R{resources}/Contents {200 + index} 0 R{page_entries}>>"
            bodies[200 + index] = f"<</Length {len(content)}>>\nstream\n{content}\nendstream"
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in bodies.items())
    return f"%PDF-1.7\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode("latin-1")


def draw_lines(*lines, y=600, font_size=12):
    return f"BT /F {font_size} Tf 14 TL 72 {y} Td " + " T* ".join(f"({line}) Tj" for line in lines) + " ET "


def draw_scan(*lines):
    """Return a content stream that shows `lines` as an inline image which fills the page."""
    bitmap = pypdfium2.PdfDocument(build_pdf(draw_lines(*lines, font_size=14)))[0].render(scale=2, grayscale=True)
    header = f"/W {bitmap.width} /H {bitmap.height} /BPC 8 /CS /G /F /AHx"
    return f"q 612 0 0 792 0 0 cm BI {header} ID {bitmap.to_numpy().tobytes().hex()}> EI Q "


def extract_words(operators, page_entries=""):
    return extract_pdf(build_pdf(f"BT /F 12 Tf 72 600 Td {operators} ET", page_entries=page_entries)).text.split()


def space_letters(text, offset):
    return "[" + f" -{offset} ".join(f"({character})" for character in text) + "] TJ"


def raise_text(text, rise=4):
    return f" /F 8 Tf {rise} Ts ({text}) Tj /F 12 Tf 0 Ts "


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        (r"[(zwei B) -111 (\310) 444 (ucher)] TJ", "zwei Bücher"),
        (r"[(un) -400 (\302) 444 (et) -111 (\302) 444 (e) -300 (sec)] TJ", "un été sec"),
        (r"[(garc) 416 (\313) -83 (on)] TJ", "garçon"),
        (r"[(na) 27 (\310) 305 (\365ve)] TJ", "naïve"),
        (r"[(h) -44 (^) 512 (otel)] TJ", "hôtel"),
        (r"(Sch) Tj 22.01 0 Td (\310) Tj -1.33 0 Td (on hier) Tj", "Schön hier"),
        (r"(x^2 in ~/bin or \301ls\301) Tj", "x^2 in ~/bin or `ls`"),
    ],
)
def test_an_accent_joins_only_the_letter_under_it(operators, expected):
    assert extract_words(operators) == expected.split()


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        (space_letters("ANNUAL REPORT 2024", 160), "ANNUAL REPORT 2024"),
        (space_letters("Terms of sale", 300), "Terms of sale"),
        (space_letters("abcdef", 330), "a b c d e f"),
        (space_letters("31415", 400), "3 1 4 1 5"),
        (space_letters("YNYXN", 2000), "Y N Y X N"),
        ("[" + " -330 ".join(f"({word})" for word in ["keys", *"qwerty", "work"]) + "] TJ", "keys q w e r t y work"),
    ],
)
@pytest.mark.parametrize("is_rotated", [False, True])
def test_letter_spacing_is_distinguished_from_word_spacing(operators, expected, is_rotated):
    matrix, page_entries = ("0 1 -1 0 300 72 Tm ", "/Rotate 90") if is_rotated else ("", "")
    assert extract_words(matrix + operators, page_entries) == expected.split()


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ("(took aspirin) Tj" + raise_text("3,4") + "( daily) Tj", "took aspirin 3,4 daily"),
        ("(in 2019) Tj" + raise_text("7"), "in 2019 7"),
        ("(Median) Tj" + raise_text("b"), "Median b"),
        (raise_text("2") + "(Measured twice) Tj", "2 Measured twice"),
        ("(the 21) Tj" + raise_text("st"), "the 21st"),
        ("(40 km) Tj" + raise_text("2"), "40 km2"),
        ("(H) Tj" + raise_text("2", rise=-3) + "(O) Tj", "H2O"),
        ("(sha) Tj (256) Tj", "sha256"),
    ],
)
def test_a_footnote_mark_is_not_part_of_its_word(operators, expected):
    assert extract_words(operators) == expected.split()


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([["a para- ", "glider lands"]], "a paraglider lands"),
        ([["the state-of-", "the-art"]], "the state-of-the-art"),
        ([["with COVID-", "19"]], "with COVID-19"),
        ([["a para-"], ["glider lands"]], "a paraglider\flands"),
        ([["one -", "two"]], "one -\ntwo"),
    ],
)
def test_line_end_hyphens(pages, expected):
    assert extract_pdf(build_pdf(*(draw_lines(*lines) for lines in pages))).text == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("/FT/Tx/T(a)/V(sextant)", "Item: sextant"),
        ("/FT/Tx/T(a)/V<FEFF041C04380440>", "Item: Мир"),
        ("/Parent 11 0 R", "Item: inherited"),
        ("/FT/Ch/Ff 131072/T(a)/Opt[[(1)(Oslo)][(2)(Lima)]]/V(2)", "Item: Lima"),
        ("/FT/Btn/T(a)/V/Rented/AS/Rented/AP<</N<</Rented 200 0 R>>>>", "Item: ☒ Rented"),
        ("/FT/Btn/T(a)/V/Off/AS/Off/AP<</N<</Rented 200 0 R>>>>", "Item:"),
        ("/FT/Tx/T(a)/V(hidden)/F 2", "Item:"),
        ("/FT/Tx/T(a)/V(password)/Ff 8192", "Item:"),
    ],
)
def test_a_visible_form_value_follows_its_label(entries, expected):
    data = build_pdf(
        draw_lines("Item:", "Signature"),
        catalog=f"/AcroForm<</Fields[{11 if 'Parent' in entries else 10} 0 R]>>",
        page_entries="/Annots[10 0 R]",
        objects=[f"<</Subtype/Widget/Rect[120 597 300 611]{entries}>>", "<</FT/Tx/T(b)/V(inherited)/Kids[10 0 R]>>"],
    )
    assert extract_pdf(data).text == f"{expected}\nSignature"


@pytest.mark.parametrize("entries", ["/Subtype/FreeText/Contents(sextant)", "/Subtype/Widget/FT/Tx/V(sextant)"])
def test_an_annotation_is_read_without_a_form_or_a_label(entries):
    data = build_pdf("", page_entries=f"/Annots[<<{entries}/Rect[120 597 300 611]>>]")
    assert extract_pdf(data).text == "sextant"


def test_forms_are_duplicates_only_with_equal_values(tmp_path):
    content = draw_lines(
        "Please write the name of the bird that you saw on the coast", *BIRDS, "in the box below this line"
    )
    for name, value in {"a": "", "b": "egret", "c": "tern", "d": "tern"}.items():
        annotations = f"/Annots[<</Subtype/Widget/FT/Tx/V({value})/Rect[120 97 300 111]>>]"
        write_files(tmp_path / "forms", {f"{name}.pdf": build_pdf(content, page_entries=annotations)})
    report = find_duplicates(tmp_path / "forms")
    assert ([len(group.copies) for group in report.groups], report.removed) == ([3], 1)


def test_running_lines_appear_once_and_page_numbers_never():
    pages = [
        draw_lines(f"Field guide {number}" if number % 2 else "Coastal birds", y=760)
        + draw_lines(bird, "Seen in May")
        + draw_lines(f"- {number} -", y=40)
        for number, bird in enumerate(BIRDS, 1)
    ]
    assert extract_pdf(build_pdf(*pages)).text.split("\f") == [
        "Field guide 1\nkite\nSeen in May",
        "Coastal birds\nheron\nSeen in May",
        "plover\nSeen in May",
        "swift\nSeen in May",
    ]


def test_data_and_headings_in_the_margins_are_kept():
    pages = [
        draw_lines(f"Question {index + 1}", y=750, font_size=24)
        + draw_lines(bird, "Seen in May")
        + draw_lines(f"Invoice {7001 + index}", f"Total {17 * index}", y=60)
        for index, bird in enumerate(BIRDS)
    ]
    last_page = extract_pdf(build_pdf(*pages)).text.split("\f")[-1]
    assert last_page == "Question 4\nswift\nSeen in May\n7004\nTotal 51"


def test_bookmarks_are_heading_blocks_and_sections(tmp_path):
    data = build_pdf(
        draw_lines("Preface", "1 Raptors", "They hunt.", "1.1 Kites", "They soar."),
        "",
        draw_lines("They glide.", "They wade."),
        catalog="/Outlines<</First 10 0 R>>",
        objects=[
            "<</Title(Raptors)/Dest[100 0 R/Fit]/First 11 0 R/Next 12 0 R>>",
            "<</Title(Kites)/A<</S/GoTo/D[100 0 R/XYZ 0 570 0]>>>>",
            "<</Title(Waders)/Dest[102 0 R/FitH 594]>>",
        ],
    )
    content = extract_pdf(data)
    paths = {
        word: [(block.heading, block.level, block.page) for block in list_headings(content.blocks, offset)]
        for word in ("Preface", "hunt", "glide", "wade")
        for offset in [content.text.index(word)]
    }
    assert paths == {
        "Preface": [],
        "hunt": [("Raptors", 1, 1)],
        "glide": [("Raptors", 1, 1), ("Kites", 2, 1)],
        "wade": [("Waders", 1, 3)],
    }
    assert all(block.page == 1 + content.text.count("\f", 0, block.start) for block in content.blocks)
    sections = read_source(write_files(tmp_path, {"a.pdf": data}), split="section").documents
    assert [section.title for section in sections[1:]] == ["Raptors", "Kites", "Waders"]


def test_a_damaged_page_costs_only_that_page():
    content = extract_pdf(build_pdf(draw_lines("kite"), None, draw_lines("heron")))
    assert (content.text, content.problems) == ("kite\f\fheron", ["page 2: damaged"])


def extract_with_faults(data, **options):
    """Like `extract_pdf`, but the process aborts on a page whose text is "abort"."""

    def inject_fault(layer, lines):
        if layer.text == "abort":
            os.abort()

    with mock.patch.object(pdf, "repair_words", inject_fault):
        return extract_pdf(data, **options)


def test_a_page_that_crashes_the_worker_costs_only_that_page(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "extract_pdf", extract_with_faults)
    result = read_source(write_files(tmp_path, {"a.pdf": build_pdf(*map(draw_lines, ["kite", "abort", "heron"]))}))
    assert result.texts == ["kite\f\fheron"]
    assert len(result.skipped) == 1 and "page 2: damaged" in result.skipped[0]


def sleep_with_extension(data):
    worker_process.extend_timeout(60)
    time.sleep(float(data))
    return "finished"


def test_an_extractor_can_extend_its_timeout(monkeypatch):
    worker_process.run_in_subprocess(sleep_with_extension, b"0")  # Starts the worker and imports this module.
    monkeypatch.setattr(worker_process, "MIN_TIMEOUT_SECONDS", 1.0)
    assert worker_process.run_in_subprocess(sleep_with_extension, b"1.5") == "finished"


def test_scanned_pages_are_reported_and_blank_ones_are_not():
    scan = draw_scan("Harbour survey")
    content = extract_pdf(build_pdf(draw_lines("kite"), scan, scan + draw_lines("Copy 3", y=30), ""))
    assert content.problems == ["pages 2-3: no text, as with a scan; use --ocr to run OCR"]
    with pytest.raises(ExtractionError, match="--ocr"):
        extract_pdf(build_pdf(scan))


@requires_tesseract
def test_ocr_reads_the_scanned_pages(tmp_path):
    data = build_pdf(draw_lines("kite"), draw_scan("The harbour survey counted seven", "herons near the lighthouse."))
    result = read_source(write_files(tmp_path, {"a.pdf": data}), ocr=True)
    assert (result.texts, result.skipped) == (
        ["kite\fThe harbour survey counted seven\nherons near the lighthouse."],
        [],
    )


@requires_tesseract
def test_an_ocr_timeout_costs_only_that_page(monkeypatch):
    monkeypatch.setattr(pdf_ocr, "PAGE_TIMEOUT_SECONDS", 0)
    content = extract_pdf(build_pdf(draw_lines("kite"), draw_scan("Harbour survey")), ocr=True)
    assert (content.text, content.problems) == ("kite\f", ["page 2: tesseract took over 0 seconds"])


def test_ocr_without_tesseract_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ExtractionError, match="tesseract, which is not on PATH"):
        extract_pdf(build_pdf(draw_scan("Harbour survey")), ocr=True)


@requires_tesseract
def test_ocr_reads_a_scan_in_a_web_archive(tmp_path):
    body = build_pdf(draw_scan("The harbour survey counted seven"))
    header = "WARC/1.0\r\nWARC-Type: resource\r\nWARC-Target-URI: https://example.org/a\r\n"
    header += f"Content-Type: application/pdf\r\nContent-Length: {len(body)}\r\n\r\n"
    path = write_files(tmp_path, {"a.warc": header.encode() + body + b"\r\n\r\n"})
    assert "--ocr" in read_source(path).skipped[0]
    assert read_source(path, ocr=True).texts == ["The harbour survey counted seven"]


@requires_tesseract
def test_ocr_finds_the_duplicate_of_a_scan(tmp_path):
    text = "The harbour survey counted seven"
    write_files(tmp_path, {"a.txt": text, "b.pdf": build_pdf(draw_scan(text))})
    assert [find_duplicates(tmp_path, ocr=ocr).removed for ocr in (False, True)] == [0, 1]


def test_a_bookmark_below_the_last_line_starts_on_the_next_page():
    data = build_pdf(
        draw_lines("Kites hunt.", "They glide."),
        draw_lines("2 Waders", "They wade."),
        catalog="/Outlines<</First 10 0 R>>",
        objects=["<</Title(Waders)/Dest[100 0 R/XYZ 0 80 0]>>"],
    )
    content = extract_pdf(data)
    assert [(block.start, block.page) for block in content.blocks if block.level] == [(content.text.index("2 W"), 2)]
