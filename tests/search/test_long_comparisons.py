"""`compare` and `similar` on long documents."""

import random

import pytest

from ir_engine import Index

SUBJECTS = {
    "Sailing": "anchor mast rudder keel harbour tide sail deck rope crew bay wind",
    "Cooking": "onion garlic butter oven flour sauce pepper dough roast simmer broth salt",
    "Space": "orbit rocket planet comet launch satellite gravity lunar probe thrust solar capsule",
    "Music": "violin chord melody tempo piano sonata rhythm choir octave flute scale opera",
}
NOTE = "The beekeeper smoked the hive before lifting frames of honey, wax and brood from the apiary."


def make_paragraphs(subject, count, seed=0):
    generator, words = random.Random(seed), SUBJECTS[subject].split()
    return "\n\n".join(f"The {' and the '.join(generator.choices(words, k=40))}." for _ in range(count))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("library")
    (source := directory / "source").mkdir()
    book = f"# Almanac\n\n## Sailing\n\n{make_paragraphs('Sailing', 1900)}\n\n"
    assert len(book) > 1_000_000
    book += f"## Bees\n\n{NOTE}\n\n{make_paragraphs('Sailing', 1, 1)}\n\n## Space\n\n{make_paragraphs('Space', 300)}\n"
    (source / "book.md").write_text(book)
    (source / "note.txt").write_text(NOTE)
    (source / "cookbook.txt").write_text(make_paragraphs("Cooking", 60))
    for subject in SUBJECTS:
        (source / f"{subject.lower()}.txt").write_text(make_paragraphs(subject, 1, 2))
    return Index.build(directory / "index", source, phrases=False)


def test_note_is_similar_to_the_book_that_contains_it(index):
    book = index.get("source/book.md")
    comparison = index.compare(NOTE, book)
    note, passage = comparison.passages
    assert comparison.similarity > 0.7 > 0.1 > index.compare(NOTE, index.get("source/cookbook.txt")).similarity
    assert "beekeeper" in comparison.shared
    assert (note.start, note.end, note.text, note.heading_path, note.location) == (0, len(NOTE), NOTE, (), "")
    assert NOTE in passage.text == book.text[passage.start : passage.end]
    assert passage.heading_path[-1] == "Bees"
    assert passage.location == book.format_location(book.text.index("Bees"))


def test_argument_order_only_swaps_the_passages(index):
    forward, backward = (
        index.compare(NOTE, index.get("source/book.md")),
        index.compare(index.get("source/book.md"), NOTE),
    )
    assert (forward.similarity, forward.passages) == (backward.similarity, backward.passages[::-1])


def test_long_strings_that_share_one_passage_are_not_similar(index):
    shared = f"{NOTE} " * 8
    first, second = (f"{make_paragraphs(subject, 30)}\n\n{shared}" for subject in ("Music", "Cooking"))
    comparison = index.compare(first, second)
    assert comparison.similarity < 0.8
    assert all(NOTE in passage.text and len(passage.text) < 2000 for passage in comparison.passages)


@pytest.mark.parametrize("text", ["", "the " * 400, "caf\udce9 " * 400], ids=["empty", "stopwords", "surrogates"])
def test_text_without_known_terms_has_no_similarity(index, text):
    assert index.compare(text, index.get("source/cookbook.txt")).similarity == 0


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "theme"])
def test_similar_uses_the_whole_book(index, mode):
    assert {"source/sailing.txt", "source/space.txt"} <= set(index.similar("source/book.md", k=3, mode=mode).ids)


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "theme"])
def test_note_finds_the_book_that_contains_it(index, mode):
    assert index.similar("source/note.txt", mode=mode).ids[0] == "source/book.md"


def test_theme_shares_count_passages(index):
    shares = {
        subject: sum(theme.share for theme in index.themes() if theme.terms[0] in words.split())
        for subject, words in SUBJECTS.items()
    }
    assert shares["Sailing"] > 3 * shares["Space"] > 9 * shares["Cooking"]
