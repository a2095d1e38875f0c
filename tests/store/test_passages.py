"""Stored passages, against the whole documents and plain counts."""

import json
import random
from collections import Counter

import msgspec
import numpy as np
import pytest
from file_fixtures import write_files

from ir_engine import Index
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.document.structure import Block, find_anchor, locate_blocks, partition_blocks
from ir_engine.store import passage_writer, unit_postings
from ir_engine.store.commit import commit_manifest
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.stored_fields import BLOCK_BYTES, compress_records, read_record_range, read_records

KEYWORD_ONLY = {"themes": 0, "phrases": False}
WORDS = [
    "kite",
    "herons",
    "the",
    "é",
    "😀",
    "東京。",
    "a/b",
    '"quoted"',
    "back\\slash",
    "\\u0041",
    "\t",
    "getName",
    "end.",
]


def generate_prose(rng, word_count):
    return " ".join(rng.choices([*WORDS, "\n", f"rare{rng.randrange(50)}"], k=word_count))


def generate_files(seed):
    rng = random.Random(seed)
    sections = [(rng.randint(1, 4), generate_prose(rng, rng.choice([0, 5, 90, 700]))) for _ in range(25)]
    return {
        "a.md": "Preface\n\n" + "".join(f"{'#' * level} Part {level}\n\n{text}\n\n" for level, text in sections),
        "b.html": generate_prose(rng, 500)
        + "".join(
            f"<h{level}{f' id=s{index}' * (index % 3 == 0)}>Part {index}</h{level}>\n<p id=p{index}>{text}</p>\n"
            for index, (level, text) in enumerate(sections)
        ),
        "c.txt": "\n\n" + "\f".join(text for _, text in sections),
        "d.py": "".join(f"def run{index}():\n    {text}\n\n" for index, (_, text) in enumerate(sections)),
        "e.md": "# Short\n\nkite",
    }


def iterate_passages(index):
    """Yield each long document with its segment and its excerpts by passage id."""
    reader = index.reader
    for segment_index, segment in enumerate(reader.segments):
        for local_doc_id in segment.live_doc_ids.tolist():
            doc_id = make_doc_id(segment_index, local_doc_id)
            if passage_ids := segment.get_passage_ids(local_doc_id):
                excerpts = {passage_id: reader.read_excerpt(doc_id, passage_id) for passage_id in passage_ids}
                yield reader.read_document(doc_id), segment, excerpts


def describe_offset(document, offset):
    location = document.format_location(offset), document.get_heading_path(offset), find_anchor(document.blocks, offset)
    return document.id, document.title, document.extras, document.url, location


def assert_excerpts_match(index):
    """Return the start offsets of the passages by document id."""
    starts = {}
    for document, _, excerpts in iterate_passages(index):
        offset = 0
        for excerpt, start, is_last in excerpts.values():
            assert (start, excerpt.text) == (offset, document.text[offset : offset + len(excerpt.text)])
            offset += len(excerpt.text)
            assert is_last == (offset == len(document.text))
            for probe in (0, len(excerpt.text) // 2, len(excerpt.text) - 1):
                assert describe_offset(excerpt, probe) == describe_offset(document, start + probe)
        assert offset == len(document.text)
        starts[document.id] = [excerpt.start for excerpt in excerpts.values()]
    return starts


@pytest.mark.parametrize("seed", range(4))
def test_excerpts_of_files_match_the_whole_document(build, tmp_path, seed):
    index = build(write_files(tmp_path / "files", generate_files(seed)).parent, **KEYWORD_ONLY)
    assert len(assert_excerpts_match(index)) == 4


ENCODERS = {
    "ascii": lambda text: json.dumps({"title": "T", "text": text, "year": 1}),
    "utf8": lambda text: json.dumps({"text": text, "url": "https://example.org/a"}, ensure_ascii=False),
    "slashes": lambda text: json.dumps({"text": text}).replace("/", "\\/").replace("\\ud83d\\ude", "\\uD83D\\uDE"),
    "repeated_key": lambda text: f'{{"text": {json.dumps(text[::-1])} , "te\\u0078t" : {json.dumps(text)} }}',
    "two_text_fields": lambda text: json.dumps({"abstract": text[:900], "text": text}),
    "empty_text_field": lambda text: json.dumps({"abstract": "", "text": text}),
    "title_is_text": lambda text: json.dumps({"title": text, "text": text}),
    "list_and_copy": lambda text: json.dumps({"text": [text], "copy": text}),
    "nested": lambda text: json.dumps({"text": {"value": text}}),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_excerpts_of_json_records_match_the_whole_document(build, tmp_path, name):
    rng = random.Random(0)
    lines = [ENCODERS[name](generate_prose(rng, word_count)) for word_count in (5000, 3, 500, 2000)]
    index = build(write_files(tmp_path, {"a.jsonl": "\n".join(lines)}), **KEYWORD_ONLY)
    assert len(assert_excerpts_match(index)) == 3
    if name in ("ascii", "utf8", "slashes", "repeated_key"):
        assert index.reader.segments[0].container["passage_bounds"][0, 3], "the whole record is decoded"


def test_passage_postings_equal_a_plain_count(build, tmp_path):
    files = generate_files(0) | {"f.txt": "kite " * 900}
    index = build(write_files(tmp_path / "files", files).parent, **KEYWORD_ONLY)
    (segment,) = index.reader.segments
    expected = Counter()

    def list_terms(text):
        return [int(term) for term in index.reader.analyzer.hash_text(text) if not is_stopword(np.uint64(term))]

    for document, _, excerpts in iterate_passages(index):
        for passage_id, (excerpt, _, _) in excerpts.items():
            assert segment.container["passage_lengths"][passage_id] == len(
                index.reader.analyzer.hash_text(excerpt.text)
            )
            for term, count in Counter(list_terms(excerpt.text)).items():
                expected[term, passage_id] = min(count, unit_postings.TERM_FREQ_MASK)
            body_start = next((block.start for block in excerpt.blocks if not block.level), len(excerpt.text))
            *context, heading = excerpt.get_heading_path(body_start) or [""]
            for term in list_terms(" ".join([document.title, *context])):
                expected[term, passage_id] |= unit_postings.IN_CONTEXT_FLAG
            for term in list_terms(heading):
                expected[term, passage_id] |= unit_postings.IN_HEADING_FLAG
    terms = segment.terms.hashes.repeat(np.diff(segment.container["passage_term_starts"])).tolist()
    postings = zip(terms, segment.container["passage_postings"].tolist(), strict=True)
    assert {(term, posting >> 8): posting & 255 for term, posting in postings} == expected


def test_names_point_to_their_passages(build, tmp_path):
    index = build(write_files(tmp_path, {"d.py": generate_files(0)["d.py"]}), **KEYWORD_ONLY)
    ((_, segment, excerpts),) = iterate_passages(index)
    terms = segment.terms.hashes.repeat(np.diff(segment.container["name_term_starts"])).tolist()
    passage_ids = dict(
        zip(terms, segment.container["name_passages"][segment.container["name_postings"] >> 8], strict=True)
    )
    for name in (f"run{index}" for index in range(25)):
        (term,) = index.reader.analyzer.hash_text(name)
        assert f"def {name}(" in excerpts[passage_ids[int(term)]].document.text


@pytest.mark.parametrize("seed", range(10))
def test_split_records_round_trip(seed):
    rng = random.Random(seed)
    sizes = rng.choices([1, 40, *(count * BLOCK_BYTES + delta for count in (1, 2, 3) for delta in (-1, 0, 1))], k=20)
    records = [rng.randbytes(size).replace(b"\n", b" ") for size in sizes]
    sections, order = compress_records(records), rng.sample(range(20), 20)
    assert read_records(sections, [*range(20), *order]) == [*records, *(records[index] for index in order)]
    for index, record in enumerate(records):
        if len(record) > BLOCK_BYTES:
            for start in (0, BLOCK_BYTES - 1, BLOCK_BYTES, rng.randrange(len(record))):
                for end in (None, start + 1, len(record), rng.randint(start + 1, len(record))):
                    assert read_record_range(sections, index, start, end) == record[start:end]


def test_a_merge_keeps_the_passages(build, tmp_path):
    index = build(write_files(tmp_path / "files", generate_files(1)).parent, phrases=False, themes=4)
    index.add([{"id": "late", "text": generate_prose(random.Random(0), 3000)}])
    expected = assert_excerpts_match(index)
    index.delete("files/a.md")
    del expected["files/a.md"]
    index.refit()
    assert not any(segment.ref.deleted for segment in index.reader.segments)
    assert assert_excerpts_match(index) == expected


def test_the_format_1_migration_creates_passages(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(passage_writer, "MAX_UNSPLIT_TOKENS", 10**9)
        patch.setattr("ir_engine.sources.formats.text.create_blocks", lambda *_, **__: [])
        index = Index.build(
            tmp_path / "index", write_files(tmp_path / "files", generate_files(2)).parent, **KEYWORD_ONLY
        )
        assert not assert_excerpts_match(index)
        patch.setattr("ir_engine.store.container.FORMAT_VERSION", 1)
        commit_manifest(index.path, index.reader.manifest, index.reader.read_catalog())
    migrated = Index.open(index.path)
    migrated.check()
    assert len(assert_excerpts_match(migrated)) == 4


def test_units_past_the_limit_are_not_stored(build, tmp_path, monkeypatch):
    monkeypatch.setattr(passage_writer, "MAX_UNITS", 10)
    files = {"a.md": "# Kite\n\nwind\n\n" * 200, "b.txt": "heron " * 900, "c.txt": "plover " * 900}
    index = build(write_files(tmp_path / "files", files).parent, **KEYWORD_ONLY)
    assert list(assert_excerpts_match(index)) == ["files/b.txt"]
    assert len(index.reader.segments[0].container["name_docs"]) == 10
    assert index.search("plover").ids == ["files/c.txt"]


def test_a_huge_heading_is_not_repeated_for_each_passage():
    text = "word " * 20_000
    blocks = locate_blocks([Block(0, "heading", level=1, heading=text, anchor=text)], text, "line", 1)
    parts = partition_blocks(blocks, text, list(range(0, len(text), 1000)))
    assert sum(len(msgspec.json.encode(own_blocks)) for _, own_blocks in parts) < 3 * len(text)
