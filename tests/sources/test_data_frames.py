"""Tables as Python sources, and the messages for values that are not sources."""

from datetime import datetime

import numpy as np
import pytest

from ir_engine import Index, SourceError, find_duplicates

KEYWORD_ONLY = {"themes": 0, "phrases": False}
COLUMNS = {
    "id": np.array([7, 8]),
    "text": ["red kite", "blue heron"],
    "weight": np.array([1.5, np.nan], np.float32),
    "seen": np.array([datetime(2024, 3, 1, 12), "NaT"], "datetime64[ns]"),
}


@pytest.mark.parametrize(
    ("library", "create_table"),
    [
        ("pandas", lambda pandas: pandas.DataFrame(COLUMNS)),
        ("pandas", lambda pandas: pandas.DataFrame(COLUMNS).convert_dtypes().set_index("id")),
        ("polars", lambda polars: polars.DataFrame(COLUMNS)),
        ("polars", lambda polars: polars.LazyFrame(COLUMNS)),
        ("pyarrow", lambda pyarrow: pyarrow.table(COLUMNS)),
        ("pyarrow", lambda pyarrow: pyarrow.record_batch(COLUMNS)),
        ("pyarrow", lambda pyarrow: pyarrow.table(COLUMNS).to_reader()),
    ],
)
def test_each_row_of_a_table_is_a_record(tmp_path, library, create_table):
    module = pytest.importorskip(library)
    index = Index.build(tmp_path / "index", create_table(module), **KEYWORD_ONLY)
    assert [(document.id, document.text) for document in index] == [("7", "red kite"), ("8", "blue heron")]
    assert (index.fields["weight"], index.fields["seen"], index.changes.misfits) == ("number", "date", ())
    assert (index.get("7").fields["weight"], index.get("7").fields["seen"]) == (1.5, "2024-03-01T12:00:00")
    assert (index.get("8").fields["weight"], index.get("8").fields["seen"]) == (None, None)
    assert index.add(create_table(module)).replaced == 2


def test_duplicates_are_found_in_a_table():
    table = pytest.importorskip("pyarrow").table({"text": ["the red kite soars"] * 2 + ["a blue heron waits"]})
    assert find_duplicates(table).removed == 1


def test_repeated_column_names_are_rejected(tmp_path):
    table = pytest.importorskip("pyarrow").table([["kite"], ["heron"]], ["text", "text"])
    with pytest.raises(SourceError, match="several columns called 'text'"):
        Index.build(tmp_path / "index", table)


@pytest.mark.parametrize("texts", [["A red kite."], ["kite", "heron"], ["red and/or blue\n" * 500, "A heron."]])
def test_a_list_of_texts_is_rejected_with_a_hint(tmp_path, texts):
    with pytest.raises(SourceError, match="for text in texts"):
        Index.build(tmp_path / "index", texts)


def test_a_url_is_rejected_with_a_hint(tmp_path):
    with pytest.raises(SourceError, match=r"is a URL.*Download it"):
        Index.build(tmp_path / "index", "http://127.0.0.1:8650/docs/")
