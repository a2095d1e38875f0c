"""Which file `Index.open_original` opens, and which it refuses."""

import os
import shutil

import pytest
from file_fixtures import make_pdf, make_xlsx, write_files

from ir_engine import NotFoundError

KEYWORD_ONLY = {"themes": 0, "phrases": False}
TEXT = b"red kite\n\nblue heron\n"
DOCUMENT_ID = "shelf/birds/a.txt"
MESSAGE = "From a@example.org Mon Jan  1 10:00:00 2024\nFrom: a@example.org\nSubject: {0}\n\nabout the {0}\n\n"


def read_original(index, id):
    with index.open_original(id) as stream:
        return stream.read()


def assert_refused(index, id, cause):
    with pytest.raises(NotFoundError, match=cause) as error:
        index.open_original(id)
    assert str(index.path.parent) not in str(error.value)


@pytest.fixture
def path(tmp_path):
    return write_files(tmp_path / "shelf", {"b.txt": "green finch", "birds/a.txt": TEXT})


@pytest.fixture
def index(build, path):
    return build(path.parent.parent, **KEYWORD_ONLY)


def test_an_indexed_file_opens_even_after_touch(index, path):
    assert index.has_original(DOCUMENT_ID)
    assert read_original(index, DOCUMENT_ID) == TEXT
    os.utime(path, (1, 1))
    assert read_original(index, DOCUMENT_ID) == TEXT


def test_a_source_may_be_one_file_or_a_link_that_the_user_named(build, path, tmp_path):
    (tmp_path / "alias").symlink_to(path.parent)
    assert read_original(build(path, **KEYWORD_ONLY), "a.txt") == TEXT
    index = build(tmp_path / "alias", **KEYWORD_ONLY)
    assert read_original(index, next(iter(index)).id) == TEXT


def test_a_file_name_need_not_be_utf8(build, tmp_path):
    write_files(tmp_path / "shelf", {os.fsdecode(b"caf\xe9/\xff.txt"): TEXT})
    index = build(tmp_path / "shelf", **KEYWORD_ONLY)
    assert read_original(index, next(iter(index)).id) == TEXT


@pytest.mark.parametrize("depth", [0, 1, 2], ids=["file", "directory", "source"])
def test_a_link_in_the_path_is_refused(index, path, tmp_path, depth):
    replaced = [path, *path.parents][depth]
    replaced.symlink_to(replaced.rename(tmp_path / "outside"))
    assert path.read_bytes() == TEXT
    assert_refused(index, DOCUMENT_ID, "symbolic link")


def test_a_replaced_file_is_refused_until_it_is_indexed(index, path):
    status = path.stat()
    path.write_bytes(TEXT.upper())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_refused(index, DOCUMENT_ID, "has changed")
    index.sync()
    assert read_original(index, DOCUMENT_ID) == TEXT.upper()


@pytest.mark.parametrize("create", [os.mkfifo, os.mkdir])
def test_only_a_regular_file_is_opened(index, path, create):
    path.unlink()
    create(path)
    assert_refused(index, DOCUMENT_ID, "birds/a.txt")


def test_a_file_that_failed_to_be_read_again_is_refused(build, tmp_path):
    path = write_files(tmp_path / "shelf", {"b.txt": TEXT, "a.pdf": make_pdf("red kite")})
    index = build(path.parent, **KEYWORD_ONLY)
    path.write_bytes(b"%PDF-1.4 never indexed")
    index.sync()
    assert_refused(index, "shelf/a.pdf", "a.pdf")


def test_a_moved_source_opens_after_an_update(index, tmp_path):
    (tmp_path / "new").mkdir()
    moved = shutil.move(tmp_path / "shelf", tmp_path / "new")
    assert_refused(index, DOCUMENT_ID, "cannot be opened")
    index.update(moved)
    assert read_original(index, DOCUMENT_ID) == TEXT


def test_a_file_opens_after_it_is_added_again(index, path):
    index.add(path.parent.parent)
    assert read_original(index, DOCUMENT_ID) == TEXT


def test_an_id_does_not_name_a_file(index):
    index.add([{"id": DOCUMENT_ID, "text": "a correction", "file": "birds/a.txt"}])
    index.delete("shelf/b.txt")
    assert_refused(index, DOCUMENT_ID, "not read from a file")
    for id in ("shelf/b.txt", "shelf/birds/../b.txt"):
        assert not index.has_original(id)
        assert_refused(index, id, "b.txt")


@pytest.mark.parametrize("split", [None, "paragraph"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text\nshelf/a.csv,red kite\n2,blue heron\n"),
        ("a.jsonl", '{"text": "red kite"}\n{"text": "blue heron"}\n'),
        ("a.mbox", MESSAGE.format("kite") + MESSAGE.format("heron")),
        ("Inbox", MESSAGE.format("kite") + MESSAGE.format("heron")),
        ("a.xlsx", make_xlsx(Notes=[["Budget"], ["total", "12"]], Birds=[["text"], ["red kite"], ["blue heron"]])),
        ("b.xlsx", make_xlsx({"Pay": "veryHidden"}, Notes=[["Budget"], ["total", "12"]], Pay=[["salary"], ["9"]])),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_a_record_has_no_original(build, tmp_path, name, content, split):
    index = build(write_files(tmp_path / "shelf", {name: content}).parent, split=split, **KEYWORD_ONLY)
    assert len(index)
    for document in index:
        assert not index.has_original(document.id)
        assert_refused(index, document.id, "one record")


def test_a_split_part_opens_its_file_unless_another_part_was_deleted(build, path):
    index = build(path.parent.parent, split="paragraph", **KEYWORD_ONLY)
    assert read_original(index, f"{DOCUMENT_ID}#p2") == TEXT
    index.delete(f"{DOCUMENT_ID}#p1")
    assert_refused(index, f"{DOCUMENT_ID}#p2", "deleted")
    assert read_original(index, "shelf/b.txt#p1") == b"green finch"
