"""What an index needs from the operating system: no descriptor per segment, and no directory fsync."""

import errno
import os
import stat
import sys
from pathlib import Path

import pytest

from ir_engine import Index, IREngineError
from ir_engine.indexing.writer import IndexWriter

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither /dev/fd nor a directory fsync.")


def patch_fsync(monkeypatch, error_number, is_affected):
    real_fsync = os.fsync

    def fsync(descriptor):
        if is_affected(os.fstat(descriptor).st_mode):
            raise OSError(error_number, os.strerror(error_number))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


def test_an_open_index_keeps_no_file_descriptors(build, monkeypatch):
    monkeypatch.setattr(IndexWriter, "batch_bytes", 200)
    path = build([f"red kite number {index}" for index in range(100)], themes=2, phrases=False).path
    descriptor_count = len(list(Path("/dev/fd").iterdir()))
    index = Index.open(path)
    assert index.search("kite").total == 100
    assert index.info().segments > 5
    assert len(list(Path("/dev/fd").iterdir())) <= descriptor_count


@pytest.mark.parametrize("error_number", [errno.EINVAL, errno.ENOTSUP])
def test_an_index_works_without_directory_fsync(build, monkeypatch, error_number):
    patch_fsync(monkeypatch, error_number, stat.S_ISDIR)
    index = build(["red kite"], themes=0, phrases=False)
    index.add([{"id": "b", "text": "black kite"}])
    index.delete("a")
    assert Index.open(index.path).search("kite").ids == ["b"]
    assert len(list(index.path.glob("*.segment"))) == 1


@pytest.mark.parametrize(
    ("error_number", "is_affected"),
    [(errno.EIO, stat.S_ISDIR), (errno.ENOSPC, stat.S_ISDIR), (errno.EINVAL, stat.S_ISREG)],
)
def test_other_fsync_errors_are_reported(build, monkeypatch, error_number, is_affected):
    index = build(["red kite"], themes=0, phrases=False)
    patch_fsync(monkeypatch, error_number, is_affected)
    with pytest.raises(IREngineError, match=os.strerror(error_number)):
        index.add([{"id": "b", "text": "black kite"}])
    assert Index.open(index.path).search("kite").ids == ["a"]
