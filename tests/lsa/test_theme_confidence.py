"""Similarities account for how much of each text the themes explain."""

import json
import random

import pytest
from typer.testing import CliRunner

from ir_engine.cli.app import app

COMMON_WORDS = [f"common{number}" for number in range(20)]


def generate_text(generator, subject):
    """Words of one subject, and two that every subject uses."""
    words = [f"{subject}w{generator.randrange(40)}" for _ in range(25)]
    return " ".join(words + generator.sample(COMMON_WORDS, 2))


def generate_records(count, subjects, prefix="old"):
    generator = random.Random(prefix)
    return [
        {"id": f"{prefix}{number}", "text": generate_text(generator, subjects[number % len(subjects)])}
        for number in range(count)
    ]


def test_one_shared_word_does_not_make_texts_similar(build):
    pasta = "Simmer the tomato sauce in olive oil for twenty minutes and add the pasta."
    index = build([pasta, "The satellite reached its orbit after the rocket engine burned.", "The bank raised rates."])
    violin = "My daughter is twenty and plays the violin in an orchestra in Vienna"
    comparison = index.compare(violin, index.get("a"))
    assert comparison.similarity < 0.3 and comparison.theme_similarity < 0.2
    assert comparison.linking == () and all(abs(pair.first) < 0.2 for pair in comparison.themes)
    identical = index.compare(violin, violin)
    assert identical.similarity == 1 and identical.theme_similarity == pytest.approx(1, abs=1e-5)
    assert index.compare("zebra", "zebra").similarity == 1
    assert max(index.search(violin, mode="theme").scores) < 0.35


@pytest.mark.parametrize("document_count", [12, 40, 1200])
def test_related_text_without_shared_word_scores_above_unrelated_text(build, document_count):
    index = build(generate_records(document_count, "abc"), themes=8, phrases=False)
    first, second = (" ".join(f"aw{number}" for number in range(start, 40, 2)) for start in (0, 1))
    related = index.compare(first, second)
    assert related.shared == () and related.similarity > 0.6 and related.linking
    unrelated = generate_text(random.Random(0), "z") + " aw1"
    for other in (first, index.get("old0")):
        comparison = index.compare(unrelated, other)
        assert comparison.similarity < 0.25 and comparison.theme_similarity < 0.2


@pytest.mark.parametrize("document_count", [40, 1200])
def test_new_subject_scores_low_against_old_documents(build, document_count):
    index = build(generate_records(document_count, "abc"), themes=8, phrases=False)
    records = generate_records(3, "z", "new")
    assert not index.add([record | {"text": record["text"] + " aw1"} for record in records]).refitted
    assert index.compare(index.get("new0"), index.get("old0")).similarity < 0.3
    assert all(hit.score < 0.3 for hit in index.similar("new0", 50, "theme") if hit.id.startswith("old"))
    assert all(hit.score < 0.3 for hit in index.search("aw2 aw3", 2000, "theme") if hit.id.startswith("new"))
    similar = index.similar("new0", 50)
    assert set(similar.ids[:2]) == {"new1", "new2"} and not any(hit.by_theme for hit in similar)
    assert not any(id.startswith("new") for id in index.search("aw2", 2000).ids)


def test_info_reports_unexplained_documents_until_refit_or_delete(build):
    index = build(generate_records(200, "abc"), themes=8, phrases=False)

    def run_info(*options):
        return CliRunner().invoke(app, ["info", "-i", str(index.path), *options]).stdout

    index.add(generate_records(20, "abc", "same"))
    assert not index.info().themes_out_of_date and "out of date" not in run_info()
    for record in generate_records(8, "z", "new"):  # One commit each, so that segments merge.
        assert not index.add([record]).refitted
    assert "out of date" in run_info() and "8 new documents" in run_info()
    assert json.loads(run_info("--json"))["themes_out_of_date"] is True
    index.delete(["new0", "new1"])
    assert index.info().unexplained == 6
    index.refit()
    assert (index.info().unexplained, index.info().themes_out_of_date) == (0, False)


def test_unexplained_documents_trigger_early_refit(build):
    index = build(generate_records(1000, "abc"), themes=8, phrases=False)
    assert not index.add(generate_records(100, "abc", "same")).refitted
    assert not index.add(generate_records(15, "z", "first")).refitted
    assert index.add(generate_records(15, "z", "second")).refitted
    assert index.compare("zw1 zw2 zw3", "zw4 zw5 zw6").similarity > 0.6
