"""Integers beyond 2**53, which a float would round to their neighbours."""

import decimal
import json
import shutil
from pathlib import Path

import pytest
from file_fixtures import write_files

from ir_engine import Index

LARGE_INTEGER = 1234567890123456789


def make_source(values, format_name, directory):
    records = [{"id": row, "text": "x", "user": value} for row, value in enumerate(values)]
    if format_name == "jsonl":
        return write_files(directory, {"a.jsonl": "".join(json.dumps(record) + "\n" for record in records)})
    if format_name == "csv":
        return write_files(
            directory, {"a.csv": "id,text,user\n" + "".join(f"{row},x,{value}\n" for row, value in enumerate(values))}
        )
    if format_name == "decimal":
        return [record | {"user": decimal.Decimal(record["user"])} for record in records]
    parquet, arrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    parquet.write_table(arrow.Table.from_pylist(records), directory / "a.parquet")
    return directory / "a.parquet"


@pytest.mark.parametrize("format_name", ["jsonl", "csv", "parquet", "decimal"])
@pytest.mark.parametrize("other_values", [[], [10, 9, 8, 7, -LARGE_INTEGER]], ids=["large", "mixed"])
def test_filter_facet_and_sort_are_exact(build, tmp_path, format_name, other_values):
    values = [LARGE_INTEGER + 1, LARGE_INTEGER, LARGE_INTEGER - 1, 2**53 + 1, *other_values]
    index = build(make_source(values, format_name, tmp_path), themes=0, phrases=False)
    for row, value in enumerate(values):
        assert index.search(f"user:{value}").ids == index.search("x", where={"user": value}).ids == [str(row)]
    assert index.search(f"user:{LARGE_INTEGER + 2}").ids == index.search(f"user:{2**53}").ids == []
    assert index.search(f"user:>{LARGE_INTEGER}").ids == ["0"]
    assert index.search("x").facets("user") == dict.fromkeys(values, 1)
    assert [values[int(id)] for id in index.search("x", sort="user").ids] == sorted(values)


def test_large_integer_differs_from_the_float_that_it_rounds_to(build):
    index = build([{"id": 1, "text": "x", "user": float(LARGE_INTEGER)}], themes=0, phrases=False)
    assert index.search(f"user:{LARGE_INTEGER}").ids == []
    index.add([{"id": 2, "text": "x", "user": LARGE_INTEGER}, {"id": 3, "text": "x", "user": "unknown"}])
    assert index.search(f"user:{LARGE_INTEGER}").ids == ["2"]


def test_large_integers_are_exact_in_format_1_index(tmp_path):
    index = Index.open(
        shutil.copytree(Path(__file__).parents[1].joinpath("format1_records") / "recognized", tmp_path / "index")
    )
    assert index.search(f"large:{LARGE_INTEGER + 2}").ids == index.search(f"mixed:{2**53 + 2}").ids == ["n2"]
    assert index.search("large:>100", sort="-large").ids == ["n3", "n2", "n1"]
    assert index.search("mixed:*", sort="mixed").ids == ["n0", "n1", "n4", "n2", "n3"]
