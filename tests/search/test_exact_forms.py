"""Versions, addresses and identifiers rank their exact form first."""

import pytest

FILLER = "The server reads its settings at startup and reports each value in the log."


@pytest.mark.parametrize("themes", [0, 4])
@pytest.mark.parametrize(
    ("identifier", "other_form"),
    [
        ("3.1.2", "1.2.3"),
        ("3.1.2", "3, 1, 2"),
        ("3.1.2", "3.1.2.7"),
        ("3.9", "9.3"),
        ("10.0.0.1", "10.0.1.0"),
        ("sort_mem", "maintenance_sort_mem"),
        ("sort_mem", "sort_mem_limit"),
        ("sort_mem", "sort mem"),
        ("kim@example.org", "lee.kim@example.org"),
        ("--no-cache", "--no-cache-dir"),
    ],
)
def test_exact_form_ranks_first(build, identifier, other_form, themes):
    others = [f"{other_form} and {other_form} on host{number}" for number in range(50)]
    texts = [f"{FILLER} Then set {identifier}.", *others, FILLER]
    index = build(texts, themes=themes, phrases=False)
    results = index.search(identifier)
    assert results.ids[0] == "a"
    assert "has the exact form" in [part.label for part in results[0].explain().parts]
    assert index.search(identifier, 100).ids[:10] == results.ids
    assert index.search(identifier, where={"id": "a"}).scores == pytest.approx(results.scores[:1], rel=1e-3)


def test_keyword_mode_is_bm25_alone(build):
    index = build([f"{FILLER} sort_mem", "sort mem"], themes=0, phrases=False)
    results = index.search("sort_mem", mode="keyword")
    assert results.ids == ["b", "a"]
    assert {part.kind for part in results[1].explain().parts} == {"term"}
