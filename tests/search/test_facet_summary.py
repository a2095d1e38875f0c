"""Lists in one string, histograms, ranges in `where`, and the diagnosis of an empty result."""

import random

import pytest

RECORDS = [
    {"id": "a", "text": "kite sign", "author": "Lee, Ann; Okafor, Bo", "year": 2001, "note": "cheap; but slow"},
    {"id": "b", "text": "kite sign", "author": "Okafor, Bo", "year": 2005, "note": "fast; yet loud"},
    {"id": "c", "text": "kite", "author": "Singh, Raj;Lee, Ann;", "year": 2010, "note": "new; and red"},
    {"id": "d", "text": "heron", "author": "Müller, Jo", "year": 2020},
]


@pytest.fixture
def index(build):
    return build(RECORDS, themes=0, phrases=False)


def get_facet(index, field, query="", **options):
    return next(facet for facet in index.summarize_facets(query, **options) if facet.field == field)


def test_each_item_of_a_list_is_a_value(index):
    assert index.search("kite").facets("author") == {"Lee, Ann": 2, "Okafor, Bo": 2, "Singh, Raj": 1}
    assert index.search("", where={"author": "Lee, Ann"}).ids == ["a", "c"]
    assert index.search("", where={"author": "Lee, Ann; Okafor, Bo"}).ids == ["a"]
    assert index.search("*", sort="author").ids == ["a", "d", "b", "c"]
    assert "cheap; but slow" in index.search("kite").facets("note")


def test_long_lists_and_lists_in_any_field_are_split(build):
    names = [f"Surname{number}, Given" for number in range(40)]
    colours = ["red; green", "green; blue", "blue; red (dark; matt)", "red; R&amp;D"]
    records = [{"text": "kite", "Authors": "; ".join(names[row:]), "farbe": colours[row]} for row in range(4)]
    results = build(records, themes=0, phrases=False).search("kite")
    assert results.facets("Authors") == {name: min(4, number + 1) for number, name in enumerate(names)}
    assert results.facets("farbe") == {"red": 2, "green": 2, "blue": 2, "red (dark; matt)": 1, "R&amp;D": 1}


def test_values_are_searched_without_regard_to_case_accents_and_order(index):
    assert get_facet(index, "author", containing={"author": "jo MULL"}).counts == {"Müller, Jo": 1}
    facet = get_facet(index, "author", k=1, where={"author": ["Singh, Raj"]})
    assert (facet.counts, facet.value_count) == ({"Lee, Ann": 2, "Singh, Raj": 1}, 4)


@pytest.mark.parametrize(
    "make_value",
    [
        lambda rng: rng.randint(1990, 2025),
        lambda rng: rng.randint(-30, 30) / 10,
        lambda rng: rng.random() * 1e-7,
        lambda rng: 2**60 + rng.randint(0, 9),
        lambda rng: [rng.randint(0, 99), rng.randint(0, 99)],
        lambda rng: f"2021-03-{rng.randint(1, 28):02}T{rng.randint(0, 23):02}:30:00",
        lambda rng: f"2021-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        lambda rng: f"{rng.randint(1850, 2025)}-06-15",
    ],
)
def test_a_bin_counts_the_documents_that_its_range_selects(build, make_value):
    rng = random.Random(0)
    index = build([{"text": "kite", "value": make_value(rng)} for _ in range(60)], themes=0, phrases=False)
    bins = get_facet(index, "value").bins
    assert len(bins) <= 31
    selected_ids = set()
    for item in filter(lambda item: item.count, bins):
        where = {"value": [f"[{item.low} TO {item.high}]"]}
        results, facet = index.search("kite", 60, where=where), get_facet(index, "value", where=where)
        assert results.total == item.count
        assert facet.bounds == (item.low, item.high)
        assert facet.bins[bins.index(item)].selected_count == item.count
        selected_ids.update(results.ids)
    assert len(selected_ids) == 60


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("author:Sing", "author:Singh"),
        ("author:sign", None),
        ('kitte author:"Okafr, Bo"', 'kite author:"Okafor, Bo"'),
        ("author:(Oka OR Lee)", "author:(Okafor OR Lee)"),
        ("author:muller", None),
    ],
)
def test_a_field_is_corrected_from_its_own_values(index, query, expected):
    assert index.suggest(query) == expected


def test_a_deleted_value_is_not_suggested(index):
    index.delete("c")
    assert index.suggest("author:Sing") is None


@pytest.mark.parametrize("query", ["kite author:Sing", "author:Sing AND kite", 'kite AND author:"Sing"'])
def test_a_blocking_clause_is_found_with_similar_values(index, query):
    (blocking,) = index.find_blocking_filters(query, where={"year": [">2000"]})
    assert (blocking.parameter, blocking.field, blocking.query) == ("query", "author", "kite")
    assert (blocking.match_count, blocking.values) == (3, {"Singh, Raj": 1})


def test_filters_that_block_only_together_are_all_returned(index):
    blocking_filters = index.find_blocking_filters("kite year:1900", where={"author": ["Nobody"]}, within=["d"])
    assert [(item.parameter, item.match_count) for item in blocking_filters] == [
        ("query", 0),
        ("where", 0),
        ("within", 0),
    ]
    assert index.find_blocking_filters("zebra year:2001") == index.find_blocking_filters("kite year:2001") == []
