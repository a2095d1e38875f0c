"""`Index.find_by_title`."""

import pytest

TITLES = ["Heat shields of capsules", "Heat shield", "Café crème", "図書館の歴史", "setRetryLimit", "C++ AND (you)", ""]


@pytest.fixture
def index(build):
    records = [{"id": f"dir/n{row}", "title": title, "text": f"body word{row}"} for row, title in enumerate(TITLES)]
    return build(records, themes=0, phrases=False)


def find_ids(index, text, k=10):
    return [document.id for document in index.find_by_title(text, k)]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("heat sh", [1, 0]),
        (" HEAT  shield ", [1, 0]),
        ("cafe cr", [2]),
        ("図書", [3]),
        ("setRet", [4]),
        ("C++ AND (", [5]),
        ("dir/n6", [6]),
        ("ir/n3", [3]),
        ("heat shield word0", [0]),
        ("", []),
        ('"*', []),
        ("missing", []),
    ],
)
def test_typed_text_finds_its_documents(index, text, rows):
    assert find_ids(index, text) == [f"dir/n{row}" for row in rows]


def test_a_deleted_document_is_not_found(index):
    index.delete("dir/n1")
    assert find_ids(index, "heat") == ["dir/n0"]


def test_an_equal_title_precedes_many_better_keyword_matches(build):
    records = [{"id": f"n{row}", "title": f"Index {row} of the index", "text": "index"} for row in range(100)]
    index = build([*records, {"id": "equal", "title": "Index", "text": "other words " * 50}], themes=0, phrases=False)
    assert find_ids(index, "index", 3)[0] == "equal"
    assert len(find_ids(index, "index", 3)) == 3
