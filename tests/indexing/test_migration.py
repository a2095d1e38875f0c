"""The migration of format 1: atomic, complete without the sources, and possible on a read-only index."""

import errno
import gc
import shutil
import tempfile
from pathlib import Path

import pytest
from indexing_helpers import KEYWORD_ONLY, downgrade_catalog

from ir_engine import Index, StoreError
from ir_engine.store.container import is_older_format
from ir_engine.util import filesystem

TESTS_DIRECTORY = Path(__file__).parents[1]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(TESTS_DIRECTORY / "formats" / "1", tmp_path / "index")


def read_data_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.suffix != ".lock"}


def deny_writes(monkeypatch, directory):
    create_file = filesystem.create_file

    def create_file_elsewhere(path, chunks):
        if path.parent == directory:
            raise OSError(errno.EROFS, "Read-only file system")
        create_file(path, chunks)

    monkeypatch.setattr(filesystem, "create_file", create_file_elsewhere)


def test_opening_migrates_once_and_keeps_the_settings(stored):
    from ir_engine.store.reader import IndexReader

    original = IndexReader.open(stored)
    index = Index.open(stored)
    assert not any(is_older_format(path) for path in stored.iterdir())
    assert index.reader.settings == original.settings
    assert list(index) == original.read_documents(original.list_doc_ids())
    assert Index.open(stored).commit_id == index.commit_id


@pytest.mark.parametrize("operation", ["create_file", "rename_path"])
def test_an_interrupted_migration_leaves_the_old_index(stored, monkeypatch, operation):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    original = read_data_files(stored)
    with monkeypatch.context() as patch:
        patch.setattr(filesystem, operation, interrupt)
        with pytest.raises(KeyboardInterrupt):
            Index.open(stored)
    assert read_data_files(stored) == original
    assert len(Index.open(stored)) == 30


def test_a_read_only_index_opens_unchanged(stored, tmp_path, monkeypatch):
    original, temporary_directory = read_data_files(stored), tmp_path / "temporary"
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    with monkeypatch.context() as patch:
        deny_writes(patch, stored)
        index = Index.open(stored)
        assert (index.path, len(index), index.refresh()) == (stored, 30, False)
        assert {hit.fields["shelf"] for hit in index.search("garlic", 5, "theme")} == {"kitchen"}
        with pytest.raises(StoreError, match="Read-only"):
            index.delete("p0")
        assert read_data_files(stored) == original
    index.delete("p0")  # It has become writable.
    assert index.check().documents == 29
    del index
    gc.collect()
    assert not list(temporary_directory.iterdir())


def test_the_next_update_rereads_texts_but_restores_no_deletion(tmp_path):
    notes = tmp_path / "notes"
    notes.mkdir()
    for name in ("kept", "deleted"):
        (notes / f"{name}.txt").write_text(f"The {name} note.")
    (notes / "rows.csv").write_text("id,text\n1,heron\n2,egret\n")
    index = Index.build(tmp_path / "index", notes, **KEYWORD_ONLY)
    index.delete(["notes/deleted.txt", "2"])
    index.refit()  # Purges the deleted documents.
    downgrade_catalog(index)
    index = Index.open(index.path)
    assert index.update(notes).unchanged_files == 2
    assert sorted(document.id for document in index) == ["1", "notes/kept.txt"]
    assert index.update(notes).unchanged_files == 3
