"""The table of formats, and format detection."""

import codecs
import io
import subprocess
import sys

import pytest
from file_fixtures import read_source, write_files

from ir_engine import find_duplicates
from ir_engine.document.batches import Provenance
from ir_engine.sources import registry
from ir_engine.sources.encoding import HEAD_BYTES
from ir_engine.sources.input_file import InputFile
from ir_engine.sources.options import ReadOptions

LINES = b'{"text": "kite"}\n{"text": "heron"}\n'


@pytest.mark.parametrize(
    ("file_key", "content", "expected"),
    [
        ("source", LINES, registry.JSONL),
        ("source", codecs.BOM_UTF8 + LINES + b"\xff", registry.JSONL),
        ("source", b'[{"text": "kite"}]', registry.JSON),
        ("source", b"id,text\n1,kite\n", registry.CSV),
        ("source/a", LINES, registry.TEXT),
        ("source/a.txt", b"id,text\n1,kite\n", registry.TEXT),
        ("source/a.txt", b"id\ttext\n1\tkite\n", registry.CSV),
        ("source/a.json", LINES, registry.JSONL),
        ("source/a.jsonl", b'[{"text": "kite"}]', registry.JSON),
        ("source/a.csv", b"%PDF-1.4", registry.PDF),
        ("source/a.html", b"%PDF-1.4", registry.get_format(".html")),
        ("source/a.doc", b"%PDF-1.4", registry.UNSUPPORTED),
    ],
)
def test_format_is_detected_from_suffix_and_content(file_key, content, expected):
    options = ReadOptions()
    provenance = Provenance("source", file_key, options.columns, "row")
    file = InputFile(provenance, options, HEAD_BYTES, io.BytesIO(content), registry.get_suffix(file_key))
    assert registry.detect_format(file) is expected


def test_no_suffix_has_two_formats():
    suffixes = [suffix for format in registry.FORMATS for suffix in format.suffixes]
    assert len(suffixes) == len(set(suffixes))


def test_format_modules_import_no_heavy_library():
    code = "import sys, ir_engine.sources.registry; print({'numba', 'numpy', 'pyarrow', 'lxml'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("batch_bytes", [1000, 1 << 20])
@pytest.mark.parametrize("nul_count", [30, 4096, 100_000])
def test_jsonl_with_a_block_of_nul_bytes_is_still_utf8(tmp_path, nul_count, batch_bytes):
    result = read_source(write_files(tmp_path, {"a.jsonl": LINES + b"\0" * nul_count + b"\n" + LINES}), batch_bytes)
    assert (result.texts, len(result.skipped)) == (["kite", "heron"] * 2, 1)


def test_rewriter_detects_the_same_format_as_the_reader(tmp_path):
    path = write_files(tmp_path, {"export": codecs.BOM_UTF8 + LINES * 2 + b'{"text": "\xff"}\n'})
    find_duplicates(path).write_clean(tmp_path / "clean")
    assert (tmp_path / "clean").read_bytes() == codecs.BOM_UTF8 + LINES + b'{"text": "\xff"}\n'
