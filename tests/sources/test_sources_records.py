"""Mappings, JSON and JSONL; ids, field mappings, and the notation of values."""

import datetime
import decimal
import gzip
import io
import json
import pickle

import numpy as np
import pytest
from file_fixtures import read_source, write_files
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_engine.document.field_mapping import FieldOptions
from ir_engine.document.splitting import split_records
from ir_engine.document.values import to_date_range, to_number
from ir_engine.errors import SourceError
from ir_engine.sources import encoding
from ir_engine.sources.discovery import find_sources
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks

RECORDS = [{"id": str(n), "text": f"crème {n}", "year": 2000 + n} for n in range(40)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2),
    max_leaves=4,
)
MAPPINGS = st.lists(st.dictionaries(st.sampled_from(["id", "Title", "text", "BODY", "x", "y"]), VALUES), max_size=6)


def test_id_is_the_id_field_or_a_content_hash():
    result = read_source(
        [{"id": 7}, {"_id": 8.0}, {"ID": "a\0b"}, {"_id": {"$oid": "f0"}}, {"a": "x", "b": "y"}, {"b": "y", "a": "x"}]
    )
    assert result.ids[:4] == ["7", "8", "a\ufffdb", "f0"]
    assert result.ids[5] == result.ids[4] + "-2"
    assert read_source([{"text": "x"}, {"id": "k"}, {"text": "x"}], ids_by_position=True).ids == ["0", "k", "2"]


@pytest.mark.parametrize(
    ("record", "columns", "title", "text", "other_fields"),
    [
        ({"TITLE": "T", "Abstract": "A", "body": ["B", "C"], "by": "me"}, {}, "T", "A\n\nB\nC", ["by"]),
        ({"text": "A", "summary": "S", "subject": "law"}, {}, "", "A", ["summary", "subject"]),
        ({"subject": "Hi", "body": "A"}, {}, "Hi", "A", ["subject"]),
        ({"id": "i", "sentence": "A", "n": 1, "day": "2020-01-02"}, {}, "", "A", ["n", "day"]),
        ({"team": "A", "city": "B"}, {}, "", "A\n\nB", ["team", "city"]),
        ({"title": "T", "text": "A", "by": "me"}, {"text_fields": ("Title", "by")}, "T", "me", ["text"]),
        ({"m": {"note": "A", "tags": [{"n": 1}]}}, {"text_fields": ("m.note",)}, "", "A", ["m.tags.n"]),
    ],
)
def test_title_and_text_are_recognised_or_chosen(record, columns, title, text, other_fields):
    (document,) = read_source([record], columns=FieldOptions(**columns)).documents
    assert (document.title, document.text, list(document.extras)) == (title, text, other_fields)


@settings(max_examples=150)
@given(MAPPINGS)
def test_a_batch_splits_as_its_records_do_alone(mappings):
    documents = read_source(mappings).documents
    columns = documents[0].origin.columns if documents else FieldOptions()
    parts = split_records([document.fields for document in documents], columns)
    assert len(documents) == len(mappings)
    for index, document in enumerate(documents):
        extras = {name: values[index] for name, values in parts.fields.items() if values[index] is not None}
        assert (parts.titles[index], parts.texts[index], extras) == (document.title, document.text, document.extras)


def test_python_values_become_plain_json():
    record = {"text": "a\ud800", 5: np.float32(1.5), "nan": float("nan"), "v": np.arange(2), "raw": b"hi"}
    record |= {"day": datetime.date(2020, 1, 2), "at": np.datetime64("2020-01-02"), "sum": decimal.Decimal("2.5")}
    assert read_source([record | {"big": 10**30}]).documents[0].fields == {
        **{"text": "a\ufffd", "5": 1.5, "nan": None, "v": [0, 1], "raw": "hi"},
        **{"day": "2020-01-02", "at": "2020-01-02", "sum": 2.5, "big": 10**30},
    }


def test_a_mapping_may_be_reused_and_a_circular_one_is_skipped():
    def yield_same_dict():
        record = {}
        for word in ("one", "two"):
            record["text"] = word
            yield record
        record["self"] = record
        yield record

    result = read_source(yield_same_dict())
    assert result.texts == ["one", "two"]
    assert result.skipped == ["records, row 3: it is nested more than 100 levels deep"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES.rstrip()),
        ("a.NDJSON", "\ufeff" + LINES.replace("\n", "\r\n\r\n")),
        ("a.jsonl", LINES.replace("\n", "\r")),
        ("a.jsonl", LINES.encode("utf-16")),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
        ("a.json", LINES),
        ("export", LINES),
        ("a.jsonl", json.dumps(RECORDS)),
        ("a.jsonl", "".join(json.dumps(record, indent=1) for record in RECORDS)),
        ("a.json", json.dumps({"count": 40, "data": RECORDS}, indent=1)),
        ("a.json", json.dumps({r["id"]: {"text": r["text"], "year": r["year"]} for r in RECORDS})),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("batch_bytes", [200, 1 << 20])
def test_json_variants_give_the_same_records(tmp_path, name, content, batch_bytes):
    result = read_source(write_files(tmp_path, {name: content}), batch_bytes)
    assert ([document.fields for document in result.documents], result.skipped) == (RECORDS, [])


@given(st.integers(1, 400))
@settings(max_examples=40)
def test_line_numbers_do_not_depend_on_batch_size(tmp_path, batch_bytes):
    lines = ['{"text": "a"}', "", "{broken", '{"text": NaN, "x": "\\ud800"}', "[1]", '{"text": "%s"}' % ("b" * 300)]
    result = read_source(
        write_files(tmp_path, {"f.jsonl": "\n".join([*lines, '{"a":' * 500 + "1" + "}" * 500, lines[0]])}), batch_bytes
    )
    assert result.ids == ["f.jsonl#1", "f.jsonl#4", "f.jsonl#6", "f.jsonl#8"]
    assert [line.partition(":")[0] for line in result.skipped] == [f"f.jsonl, row {n}" for n in (3, 5, 7)]


def test_tasks_have_similar_sizes_and_can_be_pickled(tmp_path):
    write_files(tmp_path, {"big.jsonl": LINES * 10} | {f"n/{n}.txt": "x" * 500 for n in range(18)})
    tasks = pickle.loads(pickle.dumps(list(create_tasks(find_sources(tmp_path), ReadOptions(), 4000))))
    assert all(2900 < task.size < 4100 for task in tasks)
    assert sum(len(batch.external_ids) for task in tasks for batch in task.read().batches) == 418


def test_a_damaged_archive_gives_none_of_its_rows(tmp_path):
    result = read_source(write_files(tmp_path, {"a.jsonl.gz": gzip.compress(LINES.encode() * 200)[:-20]}), 200)
    assert (result.ids, result.unreadable) == ([], ["a.jsonl.gz"])
    assert "compression is damaged" in result.skipped[0]


def test_jsonl_has_no_size_limit_but_other_files_do(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_BYTES", 100_000)
    long_text = b"word " * 30_000
    write_files(tmp_path, {"a.jsonl": LINES * 100, "b.txt": long_text, "c.txt.gz": gzip.compress(long_text)})
    result = read_source(tmp_path, name="s")
    assert (len(result.ids), result.unreadable) == (4000, ["s/b.txt", "s/c.txt.gz"])
    assert all("over the limit" in line for line in result.skipped)


@pytest.mark.parametrize(
    ("data", "ids"), [(LINES, [r["id"] for r in RECORDS]), ("id;text\nk;v\n", ["k"]), ("Well, hello.", ["stdin"])]
)
def test_standard_input(monkeypatch, data, ids):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data.encode())))
    assert read_source("-", 300).ids == ids


def test_parquet(tmp_path):
    parquet, arrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    parquet.write_table(arrow.table({"text": ["a"], "day": [datetime.date(2020, 1, 2)]}), tmp_path / "a.parquet")
    write_files(tmp_path, {"b.parquet": "not one"})
    result = read_source(tmp_path, name="s")
    assert (result.ids, result.get_column("day"), result.unreadable) == (
        ["s/a.parquet#1"],
        ["2020-01-02"],
        ["s/b.parquet"],
    )


def test_a_chosen_column_must_exist_in_some_record():
    records = [{"a": "x"}] * 50 + [{"late": "y"}]
    assert read_source(records, 50, columns=FieldOptions(text_fields=("late",))).texts[-1] == "y"
    with pytest.raises(SourceError, match=r"has a field called 'key'. The fields are: a, late"):
        read_source(records, 50, columns=FieldOptions(id_field="key"))


def test_json_date_order_is_resolved_by_the_column_or_an_option(caplog):
    assert read_source([{"d": "01/02/2024"}, {"d": "13/02/2024"}]).get_column("d") == ["2024-02-01", "2024-02-13"]
    assert read_source([{"text": "a", "d": "01/02/2024"}], date_order="mdy").get_column("d") == ["2024-01-02"]
    assert read_source([{"text": "a", "d": "01/02/2024"}]).get_column("d") == ["01/02/2024"]
    assert "--date-order dmy" in caplog.text


@pytest.mark.parametrize(
    ("text", "start", "seconds"),
    [
        ("2020", "2020-01-01", 366 * 86400),
        ("2021-02", "2021-02-01", 28 * 86400),
        ("December 2021", "2021-12-01", 31 * 86400),
        ("2021/6/30", "2021-06-30", 86400),
        ("01.02.2021", "2021-02-01", 86400),
        ("6/30/2021 6:05 PM", "2021-06-30T18:05", 60),
        ("June 3rd, 2021", "2021-06-03", 86400),
        ("2021-06-30T18:00:00.5Z", "2021-06-30T18:00:00.5", 1),
        ("Wed, 21 Dec 2022 10:28:53 -0600", "2022-12-21T16:28:53", 1),
    ],
)
def test_a_date_is_an_interval_of_its_precision(text, start, seconds):
    timestamp = datetime.datetime.fromisoformat(start).replace(tzinfo=datetime.UTC).timestamp()
    assert to_date_range(text) == (timestamp, timestamp + seconds)


def test_invalid_dates_and_numbers_are_rejected():
    assert not any(map(to_date_range, ["01/02/2024", "2021-02-30", "1.2.10", "Room 2021", "0000", 2021, None]))
    assert {to_number(value) for value in ["00123", "nan", "1e999", "1_0", "", True, 2**53 + 1, [1]]} == {None}
    assert list(map(to_number, ["-1.5", "1e3", " 7 ", 0, ".5"])) == [-1.5, 1000, 7, 0, 0.5]


def test_a_json_configuration_is_plain_text(tmp_path):
    settings = '{\n "retries": 3,\n "proxy": {"host": "otter"}\n}'
    write_files(tmp_path, {"a.json": settings, "b.json": '{"id": "k", "text": "kite"}'})
    result = read_source(tmp_path, name="s")
    assert (result.ids, result.texts) == (["s/a.json", "k"], [settings, "kite"])


@pytest.mark.parametrize("nested", [False, True])
def test_keys_that_are_data_do_not_each_become_a_field(nested):
    extras = [{f"a{n}": f"x{n}", f"b{n}": f"y{n}"} for n in range(3000)]
    records = [{"text": ""} | ({"m": extra} if nested else extra) for extra in extras]
    fields = split_records(records, read_source(records).documents[0].origin.columns).fields
    assert (len(fields), fields["_other"][-1]) == (501, ["x2999", "y2999"])
