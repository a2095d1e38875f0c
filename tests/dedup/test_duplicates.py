import math
import random
import tempfile
from itertools import combinations, islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_engine import IREngineError, find_duplicates
from ir_engine.analysis.tokenizer import tokenize_documents
from ir_engine.dedup import job, signatures
from ir_engine.dedup.collapse import collapse_duplicates
from ir_engine.dedup.hash_stream import hash_document_words
from ir_engine.hashing.minhash import compute_signatures

KEYWORD_ONLY = {"themes": 0, "phrases": False}


def make_text(start, end, prefix="w"):
    return " ".join(f"{prefix}{n}" for n in range(start, end))


def make_records(*texts):
    return [{"id": chr(97 + position), "text": text} for position, text in enumerate(texts)]


def get_group_ids(report):
    return {group.kept: [copy.id for copy in group.copies] for group in report.groups}


def compute_similarity(first, second, method="minhash"):
    sets = [text.split() for text in (first, second)]
    if method != "simhash":
        sets = [list(zip(words, words[1:], words[2:], strict=False)) or [tuple(words)] for words in sets]
    a, b = map(set, sets)
    scale = {"minhash": len(a | b), "simhash": math.sqrt(len(a) * len(b)), "containment": min(len(a), len(b))}
    return len(a & b) / scale[method]


def make_edited_texts(count, seed=0):
    """Return chains of edited texts. The vocabulary is small, so that unrelated texts overlap too."""
    rng, texts = random.Random(seed), []
    for _ in range(count):
        if texts and rng.random() < 0.7:
            words = rng.choice(texts).split()
            for _ in range(rng.choice([0, 1, 1, 2, 4])):
                words.insert(rng.randrange(len(words)), f"w{rng.randrange(90)}")
            words = words[rng.choice([0, 0, 1, 9]) * (len(words) > 20) :]
        else:
            words = [f"w{rng.randrange(90)}" for _ in range(rng.randrange(6, 60))]
        texts.append(" ".join(words))
    return texts


def test_short_texts_are_copies_but_wordless_ones_are_not():
    report = find_duplicates(make_records("thanks", "see above", "thanks", "", "🙂", "!!!"))
    assert get_group_ids(report) == {"a": ["c"]}
    assert (report.read, report.kept, report.removed, report.exact, report.wordless) == (6, 5, 1, 1, 3)


def test_copies_do_not_chain():
    report = find_duplicates(make_records(make_text(0, 100), make_text(8, 108), make_text(16, 116)), 0.8)
    assert get_group_ids(report) == {"a": ["b"]}
    assert sorted(report.pairs()) == [("a", "b", 90 / 106), ("b", "c", 90 / 106)]


def test_pairs_just_above_the_threshold_are_found_and_none_below():
    shifts = [8] * 200 + [16] * 200  # Similarities of 0.85 and 0.72.
    texts = [make_text(start, start + 100, f"p{n}x") for n, shift in enumerate(shifts) for start in (0, shift)]
    kept = [int(id) for id in get_group_ids(find_duplicates([{"text": text} for text in texts], 0.8))]
    assert len(kept) >= 198
    assert max(kept) < 400


def test_short_texts_need_equal_fields():
    authors = ["Ames", "Bird", "Ames"]
    editorials = [{"id": id, "title": "Editorial", "author": author} for id, author in zip("abc", authors, strict=True)]
    assert get_group_ids(find_duplicates(editorials)) == {"a": ["c"]}
    assert get_group_ids(find_duplicates([record | {"text": make_text(0, 5)} for record in editorials])) == {
        "a": ["b", "c"]
    }


def test_one_line_twice_and_two_unrelated_lines():
    assert get_group_ids(find_duplicates(make_records(make_text(0, 9), make_text(0, 9)), 1.0)) == {"a": ["b"]}
    report = find_duplicates(make_records(make_text(0, 9), make_text(20, 29)), 1.0)
    assert (report.groups, list(report.pairs()), report.list_weakest(), report.kept) == ([], [], [], 2)


def test_several_fields_are_compared_together():
    papers = [{"title": make_text(0, 8), "author": author, "year": 2020} for author in ("Ames", "Bird", "Ames")]
    assert get_group_ids(find_duplicates(papers)) == {"0": ["1", "2"]}
    assert find_duplicates(papers).ignored == ("author", "year")
    assert get_group_ids(find_duplicates(papers, text_fields=["title", "author", "year"])) == {"0": ["2"]}


def test_case_accents_and_unspaced_scripts():
    japanese = "明日は図書館で働きますが午後には駅の近くの喫茶店で友達と会う予定です"
    report = find_duplicates(make_records("Crème fraîche, ŁÓDŹ!", "creme fraiche lodz", japanese, japanese + "よ"))
    assert [(copy.id, copy.exact) for group in report.groups for copy in group.copies] == [("b", True), ("d", False)]


def test_the_longest_can_be_kept():
    texts = make_records(make_text(0, 50), make_text(0, 50), make_text(0, 53), make_text(0, 53))
    assert get_group_ids(find_duplicates(texts)) == {"a": ["b", "c", "d"]}
    (group,) = find_duplicates(texts, keep="longest").groups
    assert group.kept == "c"
    assert [(copy.id, copy.similarity, copy.exact) for copy in group.copies] == [
        ("a", 48 / 51, False),
        ("b", 48 / 51, False),
        ("d", 1, True),
    ]


@pytest.mark.parametrize("method", ["minhash", "simhash", "containment"])
@pytest.mark.parametrize("threshold", [0.1, 0.45, 0.5, 0.8, 0.9, 1])
def test_pairs_equal_brute_force(method, threshold):
    texts = make_edited_texts(120)
    report = find_duplicates([{"text": text} for text in texts], threshold, method=method)
    actual = [(frozenset(map(int, pair[:2])), pair.similarity) for pair in report.pairs()]
    all_pairs = {
        frozenset((a, b)): compute_similarity(texts[a], texts[b], method) for a, b in combinations(range(120), 2)
    }
    expected = {(pair, value) for pair, value in all_pairs.items() if value >= threshold}
    assert len(actual) == len(set(actual)) >= 0.99 * len(expected) > 0
    assert set(actual) <= expected


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from(["x1", "x2", "x3"]), min_size=1, max_size=12).map(" ".join), min_size=1),
    st.sampled_from([0.2, 0.4, 0.6, 0.8]),
    st.sampled_from(["first", "longest"]),
)
def test_each_copy_matches_its_kept_document_and_no_two_kept_match(texts, threshold, keep):
    report = find_duplicates([{"text": text} for text in texts], threshold, keep=keep)
    copies = {copy.position for group in report.groups for copy in group.copies}
    assert len(copies) == report.removed + report.variant_count == len(texts) - report.kept + report.variant_count
    for group in report.groups:
        assert group.position not in copies
        for copy in group.copies:
            assert threshold <= copy.similarity == compute_similarity(texts[group.position], texts[copy.position])
            assert copy.exact == (not copy.conflicts and texts[int(copy.duplicate_of)] == texts[copy.position])
    kept = [text for position, text in enumerate(texts) if position not in copies]
    assert all(compute_similarity(*pair) < threshold for pair in combinations(kept, 2))


@pytest.mark.parametrize("method", ["minhash", "simhash", "containment"])
def test_groups_do_not_depend_on_the_batches(method, monkeypatch):
    source = [{"text": text} for text in make_edited_texts(300)]
    single_batch = find_duplicates(source, 0.7, method=method)
    monkeypatch.setattr(job, "MIN_BATCH_BYTES", 3000)
    many_batches = find_duplicates(iter(source), 0.7, method=method)
    assert many_batches.groups == single_batch.groups != []
    assert sorted(many_batches.pairs()) == sorted(single_batch.pairs())
    assert many_batches.compare_group(many_batches.groups[0]) == single_batch.compare_group(single_batch.groups[0])


def test_equal_hashes_alone_make_no_copy(monkeypatch):
    monkeypatch.setattr(signatures, "hash_texts", lambda stream: np.zeros(len(stream.offsets) - 1, np.uint64))
    assert get_group_ids(
        find_duplicates(make_records(make_text(0, 9), make_text(10, 19), make_text(10, 19), make_text(0, 9)))
    ) == {"a": ["d"], "b": ["c"]}


@pytest.mark.parametrize(
    ("make_record", "sizes"),
    [
        (lambda n: {"text": make_text(0, 30)}, [29_999]),
        (lambda n: {"text": f"{make_text(0, 30)} n{n}"}, [29_999]),
        (
            lambda n: {"text": f"{make_text(0, 12)} n{n} {make_text(12, 24)}"},
            [],
        ),  # A template, at a similarity of 0.77.
        (lambda n: {"title": "Editorial", "author": f"n{n}"}, []),
    ],
)
def test_many_similar_rows(make_record, sizes):
    report = find_duplicates(map(make_record, range(30_000)))
    assert [len(group.copies) for group in report.groups] == sizes
    assert len(list(islice(report.pairs(), 5))) == 5 * len(sizes)


def test_simhash_finds_reworded_copies():
    texts = make_records(
        "The committee approved the new budget for public libraries on Monday",
        "On Monday a new public library budget was approved by committees",
        "The harbour froze over during the long winter",
    )
    assert get_group_ids(find_duplicates(texts)) == {}
    assert get_group_ids(find_duplicates(texts, method="simhash")) == {"a": ["b"]}


def test_containment_keeps_the_text_that_contains_the_others():
    texts = make_records(
        make_text(40, 60), make_text(0, 500), make_text(300, 330), make_text(490, 530), make_text(7, 10)
    )
    assert get_group_ids(find_duplicates(texts)) == {}
    assert get_group_ids(find_duplicates(texts, method="containment")) == {"b": ["a", "c"]}


@pytest.mark.parametrize("threshold", [0.3, 0.8])
def test_against_reports_only_the_overlap(threshold):
    train = make_records(
        make_text(0, 50), make_text(100, 150), make_text(100, 150), make_text(0, 50), make_text(200, 251)
    )
    test = [
        {"id": f"t{position}", "text": text}
        for position, text in enumerate([make_text(0, 50), make_text(0, 50), make_text(200, 250)])
    ]
    report = find_duplicates(train, threshold, against=test)
    assert get_group_ids(report) == {"t0": ["a", "d"], "t2": ["e"]}
    assert (report.read, report.kept, report.exact, report.against) == (5, 2, 2, 3)
    assert sorted(pair[:2] for pair in report.pairs()) == [
        ("a", "t0"),
        ("a", "t1"),
        ("d", "t0"),
        ("d", "t1"),
        ("e", "t2"),
    ]


@pytest.mark.parametrize("options", [KEYWORD_ONLY, {"themes": 4, "phrases": False}])
def test_an_index_of_many_segments_with_deletions_agrees_with_its_source(build, options):
    source = [{"id": f"d{n}", "text": text, "shelf": f"s{n % 2}"} for n, text in enumerate(make_edited_texts(150))]
    source += [{"id": f"e{n}", "title": "Editorial", "shelf": f"s{n % 2}"} for n in range(5)]
    index = build(source[:100], **options)
    index.add(source[100:140])
    index.add(source[140:])
    index.delete([record["id"] for record in source[::11]])
    live = [record for position, record in enumerate(source) if position % 11]
    assert len(index.reader.segments) > 1
    for method in ("minhash", "simhash", "containment"):
        from_index, from_source = index.duplicates(method=method), find_duplicates(live, method=method)
        assert from_index.groups == from_source.groups != []
        assert (
            from_index.compare_group(from_index.groups[0])[0].right
            == from_source.compare_group(from_source.groups[0])[0].right
        )
    assert get_group_ids(index.duplicates())["e0"] == ["e2"]
    assert index.duplicates(against=[{"text": live[0]["text"]}]).groups[0].copies[0].id == live[0]["id"]
    index.delete([record["id"] for record in live])
    assert index.duplicates().groups == []


@pytest.mark.parametrize("options", [KEYWORD_ONLY, {"themes": 4, "phrases": False}])
def test_collapsing_is_grouping_in_the_order_of_the_ranking(build, options):
    texts = make_edited_texts(90)
    index = build(texts[:50], **options)
    index.add([{"text": text} for text in texts[50:]])
    order = np.random.default_rng(0).permutation(90)
    doc_ids = index.reader.list_doc_ids()[order]
    collapsed = collapse_duplicates(index.reader, doc_ids)
    report = find_duplicates([{"text": texts[position]} for position in order])
    assert {copy: hit for hit, copies in collapsed for copy in copies} == {
        copy.position: int(copy.duplicate_of) for group in report.groups for copy in group.copies if not copy.conflicts
    }
    assert len(collapsed) == report.kept < 90
    for size in (0, 1, 30):
        assert [hit for hit, _ in collapse_duplicates(index.reader, doc_ids[:size])] == [
            hit for hit, _ in collapsed if hit < size
        ]


def test_search_collapses_copies_after_filters(build):
    text = f"kite {make_text(0, 40)}"
    source = [
        {"id": "a", "text": text + " kite"},
        {"id": "b", "text": text, "shelf": "y"},
        {"id": "c", "title": "Kite", "shelf": "x"},
        {"id": "d", "title": "Kite", "shelf": "y"},
    ]
    index = build(source, **KEYWORD_ONLY)
    assert sorted(index.search("kite", fold=True).ids) == ["a", "c", "d"]
    assert sorted(index.search("kite shelf:y", fold=True).ids) == ["b", "d"]


def test_signatures_estimate_similarity_in_any_batch():
    texts = [make_text(start, start + 102, f"p{n}x") for n in range(200) for start in (0, 25)]
    rows = compute_signatures(tokenize_documents(texts))
    agreement = (rows[::2] == rows[1::2]).mean(axis=1)
    assert agreement.mean() == pytest.approx(75 / 125, abs=0.01)
    assert agreement.std() == pytest.approx(math.sqrt(0.6 * 0.4 / 128), rel=0.2)  # The hashes are independent.
    assert (compute_signatures(tokenize_documents(["other words", texts[7]]))[1] == rows[7]).all()


def test_the_scratch_directory_is_private_and_deleted_even_after_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def generate_records():
        yield from make_records("one", "two")
        assert [directory.stat().st_mode & 0o777 for directory in tmp_path.iterdir()] == [0o700]
        raise ConnectionError("raised by the caller")

    with pytest.raises(ConnectionError):
        find_duplicates(generate_records())
    report = find_duplicates(make_records(make_text(0, 50), make_text(0, 51)))
    assert not list(tmp_path.iterdir())
    assert len(list(report.pairs())) == 1
    assert report.read_entries([1])[0].text == make_text(0, 51)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"threshold": value}, "above 0 and at most 1") for value in (0, 80, math.nan, "0.8", None)),
        ({"method": "lsh"}, "minhash, simhash, containment"),
        ({"keep": "last"}, "first, longest"),
        ({"text_fields": "abstract"}, "abstract"),
        ({"against": []}, "no documents"),
        ({"against": "missing.jsonl"}, "missing.jsonl"),
        ({"scratch": "no/such/directory"}, "--scratch"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(IREngineError, match=message):
        find_duplicates(make_records("one", "two"), **options)


@given(st.lists(st.tuples(*[st.text("aZ9 -+#\n.éß\u0301\u00adİ図ー🙂ﬃ", max_size=20) | st.text(max_size=20)] * 2)))
def test_the_stream_has_the_words_of_the_tokenizer(documents):
    titles, texts = [title for title, _ in documents], [text for _, text in documents]
    (hashes, offsets), tokens = (
        hash_document_words(titles, texts),
        tokenize_documents(titles, texts, split_compounds=False),
    )
    assert offsets.tolist() == tokens.offsets.tolist()
    assert hashes.tolist() == tokens.vocabulary.word_hashes[tokens.codes >> 1].tolist()


def test_a_wordless_record_can_be_compared_with_its_duplicate_by_key():
    report = find_duplicates([{"text": text, "doi": "10.1000/1"} for text in ("red kite", "")])
    (comparison,) = report.compare_group(report.groups[0])
    assert ([(span.text, span.differs) for span in comparison.left], comparison.right) == ([("red kite", True)], ())
