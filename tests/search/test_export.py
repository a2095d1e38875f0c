import csv
import json

import pytest

from ir_engine import IREngineError

RECORDS = [
    {"id": "=1+1", "title": "@SUM(A1)", "text": " +kite; crème\n=2", "score": -3, "tags": ["x", "y"], "=name": "-2+3"},
    *({"id": f"k{row:02}", "text": "kite", "score": row} for row in range(30)),
    {"id": "other", "text": "heron"},
]


@pytest.fixture
def index(build):
    return build(RECORDS, themes=0, phrases=False)


def test_jsonl_contains_every_hit_in_order(index, tmp_path):
    assert index.export("kite", tmp_path / "hits.jsonl", sort="score") == 31
    rows = [json.loads(line) for line in (tmp_path / "hits.jsonl").read_bytes().splitlines()]
    assert [row["id"] for row in rows] == [record["id"] for record in RECORDS[:31]]
    assert rows[0] == RECORDS[0] | {"score": index.search("kite", k=40).scores[-1], "field_score": -3}


def test_csv_cells_cannot_run_as_formulas(index, tmp_path):
    index.export("tags:x", tmp_path / "hits.CSV")
    with (tmp_path / "hits.CSV").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.DictReader(file)) == [
            {"id": "'=1+1", "score": "0.0", "title": "'@SUM(A1)", "text": "' +kite; crème\n=2"}
            | {"field_score": "-3", "tags": '["x","y"]', "'=name": "'-2+3"}
        ]


def test_source_is_never_overwritten(build, tmp_path):
    source = tmp_path / "birds.jsonl"
    source.write_text('{"text": "kite"}\n{"text": "heron"}\n')
    with pytest.raises(IREngineError, match="is a source"):
        build(source, themes=0, phrases=False).export("kite", source)
    assert "heron" in source.read_text()


@pytest.mark.parametrize(("name", "message"), [("hits.xlsx", r"\.jsonl or \.csv"), ("absent/hits.csv", "missing")])
def test_invalid_output_path_is_rejected(index, tmp_path, name, message):
    with pytest.raises(IREngineError, match=message):
        index.export("kite", tmp_path / name)


@pytest.mark.parametrize("name", ["budget.csv", "notes.jsonl"])
def test_export_replaces_only_an_earlier_export(build, tmp_path, name):
    index, path = build(["red kite"], themes=0, phrases=False), tmp_path / name
    assert index.export("kite", path) == index.export("kite", path) == 1
    path.write_text('{"amount": 7}\n')
    with pytest.raises(IREngineError, match="not an export"):
        index.export("kite", path)
    assert path.read_text() == '{"amount": 7}\n'
