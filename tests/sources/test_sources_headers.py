"""Which rows of a table are records."""

import io

import pytest
from file_fixtures import make_xlsx, read_source, write_files

from ir_engine.document.field_mapping import FieldOptions

CITIES = ["Berlin", "Bonn", "Ulm"]


def read_table(directory, text, **options):
    return read_source(write_files(directory, {"t.csv": text}), **options).documents


@pytest.mark.parametrize(
    "text",
    [
        "0,question,How tall is the tower\n1,statement,The tower is tall\n2,statement,It rains\n",
        "statement,The tower is tall\nquestion,How tall is the tower\nstatement,It rains all day\n",
        "question,How tall is the tower\nstatement,The tower is tall\n",
        "question,Why\nanswer,Because\nquestion,When\nanswer,Now\n",
        "title,Alice Smith\nfooter,Bob Jones\nmargin,Carol White\n",
        "How tall is the tower?\nThe tower is tall.\nIt rains\n",
        "Great phone\nThe battery died in a week\nWorks fine\n",
        "Alice Smith,London\nBob Jones,Paris\nCarol White,Rome\n",
        "Madonna\nBob Jones\nCarol White\n",
        "kite\nheron\ntitle\nwren\n",
        "ann@example.org,Ann\nbob@example.org,Bob\n",
        "Kite,n/a\nHeron,3\nWren,4\n",
        "ham,Go until the next point\nspam,Free entry in a weekly draw\nham,See you\n",
        "Dune,1965,novel\nEmma,1815,story\nUbik,1969,review\n",
        "a1;kite\na2;heron, title, wren\na3;swift\na4;crow\n",
    ],
)
def test_every_row_of_a_headerless_table_is_a_record(tmp_path, text):
    documents = read_table(tmp_path, text)
    assert [document.row for document in documents] == list(range(1, text.count("\n") + 1))
    assert "column1" in documents[0].fields


@pytest.mark.parametrize(
    "text",
    [
        ",category,sentence\n0,question,How tall is the tower\n1,statement,The tower is tall\n",
        "kind,value\ntitle,Dune\ntext,Sand\n",
        "Verein,Tore\nBayern,3\nquestion,4\n",
        "team,city\nArsenal,London\nRoma,Rome\n",
        "First Name,Last Name\nAnn,Lee\nBob,Roe\n",
        "Titel,Inhalt\nMilan,Der Milan fliegt über den Berg\nReiher,Der Reiher steht im Wasser\n",
        "Kunde,Ort\n" + "".join(f"Anna Meier{'x' * row},{CITIES[row % 3]}\n" for row in range(12)),
        "title,2019,2020\nKites,15,16\nHerons,3,4\n",
        "What did you like?,What would you change?\nThe food was very good,The rooms were too cold\n",
        "question,answer\nWhy,Because\n",
        "text\nkite\ntext\n",
    ],
)
def test_first_row_is_the_header(tmp_path, text):
    assert [document.row for document in read_table(tmp_path, text)] == list(range(2, text.count("\n") + 1))


@pytest.mark.parametrize("preamble", ["Sales report,", "Exported,2024-01-01", "Title,Quarterly report"])
def test_row_above_the_header_is_reported(tmp_path, caplog, preamble):
    assert [document.id for document in read_table(tmp_path, f"{preamble}\nid,text\n1,kite\n2,heron\n")] == ["1", "2"]
    assert "t.csv, row 1:" in caplog.text


def test_rows_above_a_header_in_the_middle_are_records(tmp_path):
    assert len(read_table(tmp_path, "1,kite\n2,heron\n3,crow\nid,text\n4,wren\n5,swift\n6,owl\n")) == 7


def test_repeated_and_uncertain_headers_are_reported(tmp_path, caplog):
    assert len(read_table(tmp_path, "id,text\n1,kite\nid,text\n2,heron\n")) == 2
    assert "row 3: 'id text' repeats the header" in caplog.text
    assert len(read_table(tmp_path, "text\nkite\nheron\n")) == 2
    assert "--no-header" in caplog.text


def test_chosen_column_name_identifies_the_header(tmp_path):
    documents = read_table(tmp_path, "Verein,Stadt\nBayern,Ulm\n", columns=FieldOptions(text_fields=("stadt",)))
    assert [document.text for document in documents] == ["Ulm"]


@pytest.mark.parametrize(("revenue", "record_count"), [(200, 3), (30, 2)])
def test_total_is_a_record_unless_it_is_the_sum(tmp_path, revenue, record_count):
    assert len(read_table(tmp_path, f"title,revenue\nShell,10\nEni,20\nTotal,{revenue}\n")) == record_count


def test_no_header_reads_every_row(tmp_path, monkeypatch):
    rows = [["title", "text"], ["title", "text"], ["Kite", 1], ["Total", 1]]
    text = "".join(f"{first},{second}\n" for first, second in rows)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    for source in (
        "-",
        write_files(tmp_path, {"t.csv": text}),
        write_files(tmp_path, {"t.xlsx": make_xlsx(Sheet=rows)}),
    ):
        documents = read_source(source, header=False).documents
        assert [document.fields["column1"] for document in documents] == ["title", "title", "Kite", "Total"]
