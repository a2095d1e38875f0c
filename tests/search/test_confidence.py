import random

import pytest

from ir_engine.search.confidence import compute_confidence

THRESHOLD = 0.5
TEXTS = [
    "The heat shield protects the capsule during atmospheric entry at orbital speed.",
    "A database index speeds up queries on a large table.",
    "Vacuum reclaims the storage of dead rows in a table.",
    "The DataBase class opens a connection.",
    "Tomatoes need sunlight and regular watering.",
]


def get_confidences(results):
    return {hit.id: hit.confidence for hit in results}


@pytest.fixture(params=[0, 4], ids=["without_themes", "with_themes"])
def index(build, request):
    return build(TEXTS, themes=request.param)


@pytest.mark.parametrize(
    ("query", "expected_id"),
    [
        ("heat shield", "a"),
        ("capsule", "a"),
        ('"heat shield"', "a"),
        ("heat AND capsule -table", "a"),
        ("capsule OR cake OR pastry", "a"),
        ("(capsule OR cake) AND heat", "a"),
        ("s*", "a"),
        ("sh* heat", "a"),
        ("capsul~", "a"),
        ("database index", "b"),
        ("how does the heat shield protect the capsule during atmosferic entry", "a"),
        (TEXTS[2] * 50, "c"),
    ],
    ids=lambda value: value[:30],
)
def test_hit_that_answers_the_query_is_confident(index, query, expected_id):
    assert 0.7 < get_confidences(index.search(query))[expected_id] <= 1


@pytest.mark.parametrize("query", ["chocolate cake recipe for a large party", "heat cake", "heat zz* yy*"])
def test_incidental_match_is_not_confident(index, query):
    assert 0 < max(get_confidences(index.search(query)).values()) < THRESHOLD


def test_each_unknown_word_lowers_confidence(index):
    queries = ["heat shield", "heat shield cake", "heat shield cake recipe", "heat shield cake recipe chocolate"]
    confidences = [index.search(query)[0].confidence for query in queries]
    assert confidences == sorted(set(confidences), reverse=True)


def test_adjacent_words_raise_confidence(build):
    confidences = get_confidences(build(["heat shield test plan", "heat test shield plan"]).search("heat shield"))
    assert confidences["a"] > confidences["b"]


def test_stopword_only_query_is_above_threshold(index):
    assert min(get_confidences(index.search("the")).values()) > THRESHOLD


def test_filter_only_query_has_confidence_one(index):
    assert get_confidences(index.search("id:c")) == {"c": 1.0}


def test_filter_does_not_change_confidence(index):
    assert index.search("dead rows cake id:c")[0].confidence == index.search("dead rows cake")[0].confidence


def test_file_name_has_confidence_one(build, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "roadmap.txt").write_text(TEXTS[0])
    assert build(tmp_path / "site").search("roadmap.txt")[0].confidence == 1


def test_similar_separates_near_duplicate_from_incidental_match(build):
    index = build([*TEXTS, TEXTS[2] + " Run it daily."])
    confidences = get_confidences(index.similar("c"))
    assert confidences["f"] > THRESHOLD > confidences["b"]


def test_confidence_is_that_of_one_passage(build):
    filler = "\n\n".join(f"Paragraph {number} is about gardens. " + TEXTS[4] * 10 for number in range(40))
    index = build([f"{filler}\n\n{TEXTS[0]}", *TEXTS[1:]])
    hit = index.search("heat shield capsule")[0]
    segment, local_doc_id = index.reader.locate_doc(hit._doc_id)
    first_passage_id = segment.get_passage_ids(local_doc_id)[0]
    assert hit.confidence > THRESHOLD > compute_confidence(hit._query, hit._doc_id, first_passage_id)


def test_confidence_is_in_range_and_independent_of_mode(build):
    generator = random.Random(0)
    words = " ".join(TEXTS).lower().replace(".", "").split()
    index = build([" ".join(generator.choices(words, k=generator.randint(3, 600))) for _ in range(30)], themes=4)
    for _ in range(30):
        query = " ".join(generator.choices([*words, "cake", "recipe"], k=generator.randint(1, 80)))
        expected = get_confidences(index.search(query, k=30, mode="keyword"))
        for mode in ("hybrid", "theme"):
            for hit in index.search(query, mode=mode):
                assert 0 <= hit.confidence <= 1
                if mode == "hybrid" or len(hit.document.text.split()) <= 300:  # Theme mode may show another passage.
                    assert hit.to_dict()["confidence"] == expected.get(hit.id, hit.confidence)
