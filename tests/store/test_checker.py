"""`check` must find a segment whose checksums hold but whose structure is wrong, as a faulty writer would leave it."""

from dataclasses import replace

import numpy as np
import pytest
from file_fixtures import write_files

from ir_engine import DamagedIndexError, Index
from ir_engine.store import segment_writer
from ir_engine.store.commit import commit_manifest

RECORDS = [{"id": n, "text": f"red kite number{n}", "shelf": f"s{n % 2}"} for n in range(6)]


def build_index(directory):
    return Index.build(directory / "index", RECORDS, themes=0, phrases=False)


def corrupt_section(monkeypatch, section, change):
    write_container = segment_writer.write_container

    def write_changed(directory, suffix, meta, sections, compressed):
        return write_container(directory, suffix, meta, sections | {section: change(sections[section])}, compressed)

    monkeypatch.setattr(segment_writer, "write_container", write_changed)


def set_element(index, value):
    def change(array):
        array = array.copy()
        array[index] = value
        return array

    return change


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("places", np.flip, "'places' agrees"),
        ("frequencies", set_element(0, 9), "'frequencies' agrees"),
        ("term_counts", set_element(0, 99), "'term_counts' agrees"),
        ("term_starts", set_element(1, 0), "'term_starts' agrees"),
        ("lengths", set_element(0, 99), "'lengths' agrees"),
        ("term_keys", np.flip, "hashes are ascending"),
        ("word_terms", set_element(-1, 10**6), "each word has a term"),
        ("stream_starts", set_element(2, 10**6), "token offsets"),
        ("stream", set_element(2, 126), "word of the vocabulary"),
        ("row_steps", lambda array: array[1:], "provenance"),
        ("block_starts", set_element(1, 3), "readable"),
        ("0.places", np.flip, "field 'shelf'"),
        ("0.codes", set_element(0, 7), "has a value"),
    ],
)
def test_check_finds_a_broken_section(tmp_path, monkeypatch, section, change, message):
    corrupt_section(monkeypatch, section, change)
    index = build_index(tmp_path)
    with pytest.raises(DamagedIndexError, match=message):
        index.check()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ref: [replace(ref, deleted=np.array([3, 3], "<u2").tobytes())], "deleted doc ids"),
        (lambda ref: [replace(ref, deleted=np.array([6], "<u2").tobytes())], "deleted doc ids"),
        (lambda ref: [replace(ref, documents=5)], "has an id"),
        (lambda ref: [ref, ref], "same id"),
    ],
)
def test_check_finds_a_broken_manifest(tmp_path, change, message):
    index = build_index(tmp_path)
    assert index.check().documents == 6
    manifest = index.reader.manifest
    commit_manifest(index.path, replace(manifest, segments=change(*manifest.segments)), {})
    with pytest.raises(DamagedIndexError, match=message):
        index.check()


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("passage_offsets", set_element(-1, 99), "passage_offsets cover"),
        ("passage_docs", np.flip, "passage_docs agree"),
        ("passage_lengths", set_element(0, 7), "passage_lengths agree"),
        ("passage_term_starts", set_element(-1, 10**6), "cover the postings"),
        ("passage_postings", set_element(0, 99 << 8), "in range"),
        ("passage_postings", np.flip, "ascending within a term"),
        ("passage_freqs", set_element(0, 99), "passage_freqs agree"),
        ("passage_bounds", set_element((1, 0), 3), "tile the text"),
        ("passage_bounds", set_element((1, 2), 3), "tile the record"),
        ("passage_bounds", set_element((0, 4), 10**6), "starts within its document"),
        ("passage_blocks_block_starts", set_element(1, 3), "readable"),
        ("name_postings", set_element(0, 99 << 8), "in range"),
        ("name_passages", np.flip, "passage of its document"),
        ("name_kinds", lambda array: array[1:], "has a kind"),
    ],
)
def test_check_finds_a_broken_passage_section(tmp_path, monkeypatch, section, change, message):
    corrupt_section(monkeypatch, section, change)
    files = dict.fromkeys(["a.md", "b.md"], "# Kites\n\n" + "red kite " * 200 + "\n\n# Herons\n\ngrey heron")
    index = Index.build(tmp_path / "index", write_files(tmp_path / "files", files).parent, themes=0, phrases=False)
    with pytest.raises(DamagedIndexError, match=message):
        index.check()
