import pytest

from ir_engine import Index

TEXTS = ["The heat shield held. Crème brûlée followed.", "A heat pump hums, heating the hearth."] * 30


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    texts = [*TEXTS, "heart of the university"]
    records = [{"id": str(row), "text": text, "year": 2020, "shelf": "amber"} for row, text in enumerate(texts)]
    return Index.build(tmp_path_factory.mktemp("suggest") / "index", records, themes=0)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Heat sheild?", "Heat shield?"),
        ('  "haet shield"~2 AND NOT shelf:ambr^2 year:>2019', '  "heat shield"~2 AND NOT shelf:amber^2 year:>2019'),
        ("shelf:(ambr) id:pumq pumq* pumq~", "shelf:(amber) id:pumq pumq* pumq~"),
        ("unversty", "university"),
        ("brule", "brûlée"),
        ("heat shield", None),
        ("shields", None),
        ("there", None),
        ("zzzzzz", None),
        ("", None),
    ],
)
def test_suggest_corrects_only_unknown_words(index, query, expected):
    assert index.suggest(query) == expected


def test_complete_extends_last_words(index):
    assert index.complete("hea", 1) == ["heat"]
    assert {"heat shield", "heat pump", "hearth", "heating", "heart"} <= set(index.complete("Hea"))
    assert index.complete("big heat s") == ["big heat shield"]
    assert set(index.complete("heat ")) == {"heat shield", "heat pump"}
    assert index.complete("pump h", 1) == ["pump hums"]
    assert index.complete("pump -shi") == ["pump -shield"]
    assert index.complete("shelf:am") == ["shelf:amber"]
    assert "crème" in index.complete("cre")
    assert index.complete("year:h") == index.complete("") == index.complete("heat?") == index.complete("th") == []


def test_deleted_documents_are_not_suggested(build):
    index = build(["an otter holt was seen."] * 10 + [f"heron number {row}" for row in range(90)], themes=0)
    assert (index.suggest("oter"), index.complete("ott")) == ("otter", ["otter holt", "otter"])
    index.delete(list("abcdefghij"))
    assert (index.suggest("oter"), index.complete("ott"), index.search("ott*").ids) == (None, [], [])
