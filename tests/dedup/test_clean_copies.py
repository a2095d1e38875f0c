import codecs
import gzip
import json
import os
import stat
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_engine import Index, IREngineError, find_duplicates
from ir_engine.dedup.report.clean import validate_outputs
from ir_engine.util import filesystem

KITE = "a red kite circles above the valley in the morning"
HERON = "the grey heron waits in the shallows for a fish"
KITE_RECORD, HERON_RECORD = (json.dumps({"text": text}) for text in (KITE, HERON))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def read_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file() and not path.is_symlink())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def write_outputs(source, path="clean", removed_path="removed", drop_rejected=False, **options):
    return find_duplicates(source, **options).write_clean(path, removed_path=removed_path, drop_rejected=drop_rejected)


def split_file(name, content, **options):
    """Return the bytes of the clean copy and of the removed records."""
    write_files({name: content})
    write_outputs(name, f"clean-{name}", f"removed-{name}", **options)
    return Path(f"clean-{name}").read_bytes(), Path(f"removed-{name}").read_bytes()


def expand_template(template):
    return template.replace("<k>", KITE_RECORD).replace("<h>", HERON_RECORD)


@pytest.mark.parametrize(
    ("source", "clean", "removed"),
    [
        ('["red kite", "red kite", "heron"]', '["red kite", "heron"]', '["red kite"]'),
        ("[1.10, null, 1.10, 12345678901234567890.5]", "[1.10, null, 12345678901234567890.5]", "[1.10]"),
        ('[["a", "b"], ["a", "b"], ["c"]]', '[["a", "b"], ["c"]]', '[["a", "b"]]'),
        ("[\r\n\t<k>,\r\n\t<k>\r\n]\r\n", "[\r\n\t<k>\r\n]\r\n", "[\r\n\t<k>\r\n]\r\n"),
        ('{"a": <k>, "b": <k>, "c": <h>}', '{"a": <k>, "c": <h>}', '{"b": <k>}'),
        ('{"b": <h>, "a": <k>, "b": <k>, "c": <k>}', '{"b": <h>, "b": <k>}', '{"a": <k>, "c": <k>}'),
        ("<k><k> <h>", "<k><h>", "<k>"),
        (
            '{"pages": [{"n": 1e2, "n": 2, "items": [<k>, null, <k>], "next": "]"}]}',
            '{"pages": [{"n": 1e2, "n": 2, "items": [<k>, null], "next": "]"}]}',
            '{"pages": [{"n": 1e2, "n": 2, "items": [<k>], "next": "]"}]}',
        ),
        (
            '[{"text": "\\u00e9 \\ud800", "x": NaN, "x": -0.0}, <k>, <k>]',
            '[{"text": "\\u00e9 \\ud800", "x": NaN, "x": -0.0}, <k>]',
            "[<k>]",
        ),
        ('{"count": 2, "items": [<k>, <h>]}', '{"count": 2, "items": [<k>, <h>]}', '{"count": 2, "items": []}'),
    ],
)
def test_json_keeps_its_source_text(source, clean, removed):
    expected = (expand_template(clean).encode(), expand_template(removed).encode())
    assert split_file("in.json", expand_template(source)) == expected


@given(
    st.lists(st.sampled_from([KITE, HERON, {"text": "]}, é"}, None]), min_size=1, max_size=8).filter(any),
    st.sampled_from([None, 0, 2]),
)
@settings(max_examples=25)
def test_json_outputs_partition_the_items(items, indent):
    clean, removed = map(json.loads, split_file("in.json", json.dumps(items, indent=indent)))
    repeats = [index for index, item in enumerate(items) if item and item in items[:index]]
    assert removed == [items[index] for index in repeats]
    assert clean == [item for index, item in enumerate(items) if index not in repeats]


@pytest.mark.parametrize(
    ("bom", "encoding"),
    [
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (b"", "utf-16-le"),
        (b"", "cp932"),
    ],
)
@pytest.mark.parametrize(
    ("name", "template"),
    [("in.json", '[\n"{}"]'), ("in.csv", 'text\r\n"{}"\r\n')],
)
def test_encoding_and_bom_are_preserved(bom, encoding, name, template):
    text = f"{KITE} 表示の予定は、東京の図書館で来週の月曜日に発表されます"
    separator = '",\n"' if name == "in.json" else '"\r\n"'

    def encode_file(*texts):
        return bom + template.format(separator.join(texts)).encode(encoding)

    assert split_file(name, encode_file(text, text, HERON)) == (encode_file(text, HERON), encode_file(text))


@pytest.mark.parametrize(
    "repeated_header",
    ["", "text;count\n"],
)
def test_csv_rows_that_are_not_records_stay_in_the_clean_copy(repeated_header):
    header = "sep=;\nSurvey of 2021\n\ntext;count\n"
    kite, multiline_kite = f"{KITE};1\n", f'"a red\n{KITE[6:]}";1\n'
    tail = f"{repeated_header}\n{HERON};2\nTotal;4"
    clean, removed = split_file("in.csv", header + kite + multiline_kite + tail)
    assert (clean.decode(), removed.decode()) == (header + kite + tail, header + multiline_kite)


def test_writing_does_not_repeat_the_log_messages_of_reading(caplog):
    write_files({"in.csv": f"text,count\n{KITE},1\n{KITE},1\nTotal,2\n"})
    with caplog.at_level("INFO", "ir_engine"):
        write_outputs("in.csv")
        find_duplicates("in.csv")
    assert caplog.text.count("row of totals") == 2


def test_a_closing_code_fence_stays_when_the_last_row_is_removed():
    clean, _ = split_file("in.csv", f"```csv\nid,text\n1,{KITE}\n2,{KITE}\n```\n")
    assert clean.decode() == f"```csv\nid,text\n1,{KITE}\n```\n"


def test_a_table_whose_header_starts_with_a_bracket_is_not_json():
    header, row = "[n]\ttext\n", f"1\t{KITE}\n"
    assert split_file("in.txt", header + row + row) == ((header + row).encode(),) * 2


@pytest.mark.parametrize(
    ("name", "header", "row", "rejected"),
    [("in.csv", "id,text\n", f"1,{KITE}\n", "2,a,b,c\n"), ("in.jsonl", "", f"{KITE_RECORD}\n", "{broken\n")],
)
def test_dropped_rejected_rows_are_in_the_removed_file(name, header, row, rejected):
    clean, removed = split_file(name, header + rejected + row * 3, drop_rejected=True)
    assert (clean.decode(), removed.decode()) == (header + row, header + rejected + row * 2)


@pytest.mark.parametrize(
    ("name", "content", "removed"),
    [("in.csv.gz", f"id,text\n1,{KITE}", b"id,text\n"), ("in.txt.gz", KITE, b""), ("in.json.gz", KITE_RECORD, b"")],
)
def test_a_source_without_copies_is_copied_byte_for_byte(name, content, removed):
    compressed = gzip.compress(content.encode(), 1, mtime=1234)
    outputs = split_file(name, compressed)
    assert (outputs[0], gzip.decompress(outputs[1])) == (compressed, removed)


@pytest.mark.parametrize("texts", [[KITE, HERON, KITE], [KITE, HERON]])
def test_parquet_outputs_keep_schema_and_compression(texts):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({"text": texts, "count": arrow.array([1] * len(texts), "int8")}, metadata={"owner": "survey"})
    parquet.write_table(table, "in.parquet", compression="zstd", row_group_size=2)
    write_outputs("in.parquet", "clean.parquet", "removed.parquet")
    assert parquet.read_table("clean.parquet").equals(table[:2], check_metadata=True)
    assert parquet.read_table("removed.parquet").equals(table[2:], check_metadata=True)
    assert parquet.read_metadata("clean.parquet").row_group(0).column(0).compression == "ZSTD"


def test_a_renamed_source_keeps_its_format():
    write_files({"page.html": f"<p>{KITE}</p><p>{KITE}</p>\n<p>{HERON}</p>\n"})
    with pytest.raises(IREngineError, match="cannot be taken out"):
        write_outputs("page.html", name="page", split="line")


def test_a_directory_is_partitioned_into_two_directories():
    grid, lines = "a,b\n1,2\n3,4\n5,6\n7,8\n", f"{HERON_RECORD}\n"
    files = {"a.txt": KITE, "b.csv": grid, "old/a.json": KITE_RECORD, "old/b.csv": grid}
    write_files({f"source/{name}": content for name, content in files.items()})
    write_files({"source/rows.jsonl": gzip.compress(lines.encode() * 2)})
    Path("source/old").chmod(0o700)
    write_outputs("source")
    clean, removed = read_files("clean"), read_files("removed")
    assert gzip.decompress(clean.pop("rows.jsonl")) == gzip.decompress(removed.pop("rows.jsonl")) == lines.encode()
    assert (sorted(clean), sorted(removed)) == (["a.txt", "b.csv"], ["old/a.json", "old/b.csv"])
    assert clean | removed == {name: content.encode() for name, content in files.items()}
    assert stat.S_IMODE(Path("removed/old").stat().st_mode) == 0o700


def test_a_split_file_whose_parts_are_all_copies_is_removed_whole():
    write_files({"source/a.txt": f"{KITE}\n\n{HERON}", "source/b.txt": f"{HERON}\n\n{KITE}"})
    write_outputs("source", split="paragraph")
    assert (list(read_files("clean")), list(read_files("removed"))) == (["a.txt"], ["b.txt"])


def test_a_directory_copy_includes_unread_entries_with_their_metadata():
    unread = {".gitignore": "private/", ".git/HEAD": "x", "private/a.txt": KITE, "image.bin": bytes(99), "zero.txt": ""}
    write_files({f"source/{name}": content for name, content in (unread | {"a.txt": KITE, "a.py": HERON}).items()})
    Path("source/empty").mkdir()
    links = {"dangling": "./missing/", "loop": ".", "link.txt": "a.txt"}
    for name, target in links.items():
        Path("source", name).symlink_to(target)
    for name, mode in {"a.py": 0o755, "private/a.txt": 0o400, "private": 0o500, "": 0o555}.items():
        Path("source", name).chmod(mode)
    summary = write_outputs("source")

    def read_metadata(root):
        paths = (Path(root), *Path(root).rglob("*"))
        return {path.relative_to(root): (path.lstat().st_mode, path.lstat().st_mtime_ns) for path in paths}

    assert read_files("clean") == read_files("source")
    assert read_metadata("clean") == read_metadata("source")
    assert {name: os.readlink(f"clean/{name}") for name in links} == links  # noqa: PTH115
    assert summary.copied_unread == tuple(sorted(f"source/{name}" for name in [*unread, *links, "empty"]))
    assert not summary.not_copied
    assert not list(Path("removed").iterdir())


def test_a_file_name_that_is_not_utf8_is_preserved():
    name = os.fsdecode(b"caf\xe9.txt")
    write_files({f"source/{name}": KITE, "source/d.txt": KITE})
    assert not write_outputs("source").copied_unread
    assert (list(read_files("clean")), list(read_files("removed"))) == ([name], ["d.txt"])


def test_entries_that_are_not_copied_are_listed(monkeypatch):
    write_files({"source/a.txt": KITE, "source/.locked": "x", "source/.closed/b.txt": "y"})
    os.mkfifo("source/pipe")
    Path("source/clean").mkdir()

    def deny_access(method_name, denied_name):
        method = getattr(Path, method_name)

        def call_method(path, *arguments, **options):
            if path.name == denied_name:  # File modes do not bind a test that runs as root.
                raise PermissionError(13, "Permission denied")
            return method(path, *arguments, **options)

        monkeypatch.setattr(Path, method_name, call_method)

    deny_access("open", ".locked")
    deny_access("iterdir", ".closed")
    summary = write_outputs("source", "source/clean", "source/removed")
    assert sorted(map(str, summary.not_copied)) == [
        "source/.closed: Permission denied",
        "source/.locked: Permission denied",
        "source/clean: it is an output of this command",
        "source/pipe: it is a pipe, socket or device",
        "source/removed: it is an output of this command",
    ]
    assert not summary.copied_unread
    assert [path.name for path in Path("source/clean").iterdir()] == ["a.txt"]


def test_a_joined_output_lists_the_files_that_it_omits():
    write_files({"source/a.jsonl": KITE_RECORD, "source/b.jsonl": f"\ufeff{KITE_RECORD}\n{HERON_RECORD}"})
    write_files({"source/.c.jsonl": HERON_RECORD})
    summary = write_outputs("source", "clean.jsonl", "removed.jsonl")
    assert Path("clean.jsonl").read_text() == f"{KITE_RECORD}\n{HERON_RECORD}\n"
    assert Path("removed.jsonl").read_text() == f"{KITE_RECORD}\n"
    assert [skipped.file for skipped in summary.not_copied] == ["source/.c.jsonl"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.txt", HERON, "Only JSON Lines"),
        ("b.jsonl", f"[{HERON_RECORD}]", "cannot be joined"),
        ("b.jsonl.gz", gzip.compress(HERON_RECORD.encode())[:-12], "b.jsonl.gz is damaged"),
    ],
)
def test_files_that_cannot_be_joined_are_refused(name, content, message):
    write_files({"source/a.jsonl": KITE_RECORD, f"source/{name}": content})
    with pytest.raises(IREngineError, match=message):
        write_outputs("source", "clean.jsonl", "removed.jsonl")
    assert [path.name for path in Path().iterdir()] == ["source"]


def test_a_copy_that_was_edited_after_reading_is_not_removed():
    write_files({"source/a.txt": KITE, "source/b.txt": KITE})
    report = find_duplicates("source")
    write_files({"source/b.txt": HERON})
    with pytest.raises(IREngineError, match=r"b\.txt has changed"):
        report.write_clean("clean")


@pytest.mark.parametrize(
    ("source", "clean", "removed", "message"),
    [
        ("source/a.jsonl", "out.jsonl", "source/a.jsonl", "is an input"),
        ("source/a.jsonl", "out.jsonl", "./out.jsonl", "same name"),
        ("source/a.jsonl", "out.jsonl", "out.csv", "ends in .jsonl"),
        ("source/a.jsonl", None, "out.jsonl", "Add --clean"),
        ("source", "empty", "empty/removed", "inside the other"),
        ("source", "empty/clean.jsonl", "empty", "inside the other"),
    ],
)
def test_conflicting_outputs_are_refused(source, clean, removed, message):
    write_files({"source/a.jsonl": KITE_RECORD})
    Path("empty").mkdir()
    with pytest.raises(IREngineError, match=message):
        validate_outputs([source], None, None, [], clean, removed)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(("existing_names", "failing_call"), [("", 1), ("", 2), ("ab", 1), ("ab", 2), ("ab", 3)])
def test_a_failed_rename_changes_neither_output(monkeypatch, error, existing_names, failing_call):
    write_files({"in.jsonl": f"{KITE_RECORD}\n" * 2} | {f"{name}.jsonl": name for name in existing_names})
    report, files_before = find_duplicates("in.jsonl"), read_files(".")
    rename, calls = filesystem.rename_path, []

    def rename_or_fail(source, target):
        calls.append(target)
        if len(calls) == failing_call:
            raise error
        rename(source, target)

    monkeypatch.setattr(filesystem, "rename_path", rename_or_fail)
    with pytest.raises((IREngineError, KeyboardInterrupt)):
        report.write_clean("a.jsonl", removed_path="b.jsonl")
    assert read_files(".") == files_before


def test_the_wrapper_stays_when_its_text_is_a_copy():
    pages = {f"{n}.json": json.dumps({"notice": KITE, "items": [{"text": f"item {n}"}]}) for n in (1, 2)}
    write_files({f"source/{name}": content for name, content in pages.items()})
    summary = write_outputs("source")
    assert read_files("clean") == read_files("source")
    assert [(skipped.file, skipped.row) for skipped in summary.not_removed] == [("source/2.json", 2)]


@pytest.mark.parametrize("field", ["text", "body", "question", "quote"])
@pytest.mark.parametrize(
    "wrapper", [{"notice": "zebra crossing closed"}, {"label": "zebra"}, {"meta": {"count": 2, "notes": ["a zebra"]}}]
)
def test_wrapper_text_is_indexed_after_the_items(field, wrapper):
    document = {"pages": [{"items": [{field: KITE, "title": "a"}, {field: HERON, "title": "b"}], **wrapper}]}
    write_files({"feed.json": json.dumps(document)})
    options = {"text_fields": [field]} if field == "quote" else {}
    index = Index.build("index", "feed.json", themes=0, phrases=False, **options)
    hit_ids = [list(index.search(word, mode="keyword").ids) for word in ("kite", "heron", "zebra")]
    assert hit_ids == [["feed.json#1"], ["feed.json#2"], ["feed.json#3"]]


def test_paging_metadata_is_not_a_document():
    metadata = {"count": 2, "next": None, "previous": "https://example.com/?page=1", "nextPageToken": "CAUQAA"}
    metadata |= {"status": "ok", "generated": "2024-01-02T10:00:00Z", "meta": {"request": "7f3a9c", "has_more": False}}
    write_files({"feed.json": json.dumps(metadata | {"items": [{"text": KITE}, {"text": HERON}]})})
    assert find_duplicates("feed.json").read == 2
