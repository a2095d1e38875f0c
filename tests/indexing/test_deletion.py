"""A deleted or corrected record stays so until it changes in its file or is added again."""

import io
import random

import pytest
from file_fixtures import write_files
from indexing_helpers import KEYWORD_ONLY, downgrade_catalog, encode_jsonl, get_texts, list_texts


def write_rows(directory, *records):
    return write_files(directory, {"rows.jsonl": encode_jsonl(*records)})


def test_a_deleted_row_returns_only_when_it_changes_or_is_added(build, tmp_path):
    rows = [{"id": row, "text": f"word{row}"} for row in range(8)] + [{"id": "s", "text": "zebrafish"}]
    index = build(write_rows(tmp_path, *rows), **KEYWORD_ONLY)
    index.delete("s")
    index.refit()
    changes = index.update(write_rows(tmp_path, *rows, {"id": 9, "text": "kite"}))
    assert (changes.added, changes.deleted, "s" in index, index.info().deleted) == (1, 0, False, 0)
    assert not any("zebrafish" in segment.vocabulary.words for segment in index.reader.segments)
    assert "zebrafish" not in repr(index.reader.read_catalog())
    path = write_rows(tmp_path, *rows[:-1], {"id": "s", "text": "changed"})
    assert index.update(path).added == 1
    index.delete("s")
    index.add(path)
    index.update(path)
    assert index.get("s").text == "changed"


def test_a_deleted_row_is_tracked_when_lines_shift(build, tmp_path):
    index = build(write_rows(tmp_path, "copy", "secret", "copy"), **KEYWORD_ONLY)
    index.delete(["rows.jsonl#2", "rows.jsonl#3"])
    index.update(write_rows(tmp_path, "new", "copy", "secret", "copy"))
    assert get_texts(index) == {"rows.jsonl#1": "new", "rows.jsonl#2": "copy"}
    index.update(write_rows(tmp_path, "secret", "copy"))
    assert list_texts(index) == ["copy"]


def test_a_deleted_id_is_not_taken_by_its_repeat(build, tmp_path):
    rows = [{"id": 1, "text": "kite"}, {"id": 7, "text": "first"}, {"id": 7, "text": "second"}]
    index = build(write_rows(tmp_path, *rows), **KEYWORD_ONLY)
    index.delete("7")
    assert len(index.update(write_rows(tmp_path, *rows, "new")).skipped) == 1
    assert list_texts(index) == ["kite", "new"]


def test_a_deleted_row_stays_deleted_when_its_columns_change_type(build, tmp_path):
    table = "text,amount,day\nkite,12,13/02/2024\nsecret,15,01/02/2024\nsecret,16,01/02/2024\n"
    index = build(write_files(tmp_path, {"a.csv": table}), **KEYWORD_ONLY)
    index.delete("a.csv#2")
    index.update(write_files(tmp_path, {"a.csv": table + "wren,007,week 3\n"}))
    assert sorted(get_texts(index)) == ["a.csv#1", "a.csv#3", "a.csv#4"]


@pytest.mark.parametrize("split", ["paragraph", "line", "section"])
def test_a_deleted_part_stays_deleted(build, tmp_path, split):
    index = build(write_files(tmp_path, {"a.md": "# Secret\n\n# Kite\n"}), split=split, **KEYWORD_ONLY)
    index.delete("a.md#p1")
    index.update(write_files(tmp_path, {"a.md": "# New\n\n# Kite\n\n# Secret"}))
    assert [text.strip() for text in list_texts(index)] == ["# Kite", "# New"]


def test_a_deleted_file_stays_deleted_when_renamed(build, tmp_path):
    write_files(tmp_path, {"notes/a.txt": "secret", "notes/b.txt": "kite"})
    index = build(tmp_path / "notes", **KEYWORD_ONLY)
    index.delete("notes/a.txt")
    (tmp_path / "notes/a.txt").rename(tmp_path / "notes/c.txt")
    index.update(tmp_path / "notes")
    assert list_texts(index) == ["kite"]
    index.update(write_files(tmp_path, {"notes/c.txt": "public"}))
    assert list_texts(index) == ["kite", "public"]


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_a_correction_lasts_until_its_row_changes(build, tmp_path, caplog, is_deleted_first):
    rows = [{"id": 1, "text": "one"}, {"id": 2, "text": "two"}]
    index = build(write_rows(tmp_path, *rows), **KEYWORD_ONLY)
    index.delete(["1"] * is_deleted_first)
    index.add([{"id": 1, "text": "corrected"}])
    index.update(write_rows(tmp_path, *rows, {"id": 3, "text": "three"}))
    assert get_texts(index) == {"1": "corrected", "2": "two", "3": "three"}
    index.update(write_rows(tmp_path, {"id": 1, "text": "edited"}))
    assert get_texts(index) == {"1": "edited"}
    assert "record that it corrected has changed" in caplog.text


def test_a_correction_of_a_row_without_an_id_survives_a_shift(build, tmp_path):
    index = build(write_rows(tmp_path, "one", "two"), **KEYWORD_ONLY)
    index.add([{"id": "rows.jsonl#2", "text": "corrected"}])
    for last in ("three", "four"):
        index.update(write_rows(tmp_path, "zero", "one", "two", last))
        assert list_texts(index) == sorted(["zero", "one", "corrected", last])
        assert index.get("rows.jsonl#2").text == "corrected"


def test_an_old_catalog_keeps_deletions_and_corrections(build, tmp_path):
    rows = [{"id": row, "text": f"word{row}"} for row in range(12)]
    index = build([write_rows(tmp_path, *rows), write_files(tmp_path, {"a.txt": "kite"})], **KEYWORD_ONLY)
    index.delete("0")
    index.add([{"id": 1, "text": "corrected"}])
    downgrade_catalog(index)
    changes = index.update([write_rows(tmp_path, *rows, "new"), tmp_path / "a.txt"])
    assert (changes.added, changes.unchanged_files) == (1, 0)  # a.txt is read again for its structure.
    assert ("0" in index, index.get("1").text) == (False, "corrected")


EDIT_ACTIONS = ["insert"] * 3 + ["edit", "remove", "shuffle", "touch"]


class ReferenceModel:
    """The expected texts of an index. Each text is unique, so it identifies its record."""

    def __init__(self, directory, seed):
        self.directory, self.generator = directory, random.Random(seed)
        self.text_count = 0
        self.files = {"keyed.jsonl": [], "plain.jsonl": [], "lines.csv": []}  # The rows on disk.
        self.indexed = {name: [] for name in self.files}  # The rows as last read.
        self.hidden = set()  # The texts of deleted and corrected rows.
        self.added = {}  # Texts by id.
        self.piped = set()
        self.batches = []
        write_files(directory, {"anchor.txt": "anchor"})

    def make_text(self):
        self.text_count += 1
        return f"text{self.text_count}"

    def edit_file(self):
        name = self.generator.choice(list(self.files))
        rows, text = self.files[name], self.make_text()
        position, action = self.generator.randint(0, len(rows)), self.generator.choice(EDIT_ACTIONS)
        if action == "insert" or position == len(rows):
            rows.insert(position, {"id": f"id-{text}", "text": text} if name == "keyed.jsonl" else {"text": text})
        elif action == "edit":
            rows[position] = rows[position] | {"text": text}
        elif action == "remove":
            del rows[position]
        elif action == "shuffle":
            self.generator.shuffle(rows)
        table = "text,count\n" + "".join(f"{row['text']},1\n" for row in rows)
        write_files(self.directory, {name: table if name == "lines.csv" and rows else encode_jsonl(*rows)})

    def update_files(self, index):
        name = self.generator.choice([None, *(name for name in self.files if (self.directory / name).exists())])
        index.update(self.directory / name if name else self.directory)
        for updated in [name] if name else self.files:
            self.indexed[updated] = list(self.files[updated])
        for row in self.indexed["keyed.jsonl"]:
            if row["text"] not in self.hidden:
                self.added.pop(row["id"], None)

    def add_document(self, index):
        text = self.make_text()
        row = self.generator.choice([*self.indexed["keyed.jsonl"], {"id": f"id-{text}", "text": None}])
        index.add([{"id": row["id"], "text": text}])
        self.hidden.add(row["text"])
        self.added[row["id"]] = text

    def delete_document(self, index):
        if texts := sorted(self.get_expected_texts() - {"anchor"}):
            text = self.generator.choice(texts)
            (document_id,) = [document.id for document in index if document.text == text]
            index.delete(document_id)
            self.hidden.add(text)
            self.added.pop(document_id, None)
            self.piped.discard(text)

    def pipe_batch(self, index, monkeypatch):
        batch = self.generator.choice([*self.batches[-1:], [self.make_text(), self.make_text()]])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(encode_jsonl(*batch).encode())))
        index.update("-")
        self.batches.append(batch)
        self.piped |= set(batch)

    def get_expected_texts(self):
        rows = {row["text"] for rows in self.indexed.values() for row in rows} - self.hidden
        return {"anchor", *rows, *self.added.values(), *self.piped}


@pytest.mark.parametrize("seed", range(6))
def test_random_writes_match_the_model(build, tmp_path, monkeypatch, seed):
    model = ReferenceModel(tmp_path / "data", seed)
    index = build(model.directory, **KEYWORD_ONLY)
    actions = (
        [model.edit_file] * 8 + [lambda: model.update_files(index)] * 5 + [lambda: model.delete_document(index)] * 3
    )
    actions += [lambda: model.add_document(index)] * 2 + [lambda: model.pipe_batch(index, monkeypatch), index.refit]
    for _ in range(120):
        model.generator.choice(actions)()
        assert list_texts(index) == sorted(model.get_expected_texts())
