from collections import Counter
from itertools import islice

import pytest

from benchmarks.generated_queries import generate_queries, run_query
from ir_engine import Index, IREngineError
from ir_engine.errors import QueryError
from ir_engine.search.matching import interpreter
from ir_engine.search.query.parser import parse_query

RECORDS = [
    {
        "_id": "a",
        "headline": "Solar panel",
        "body": "on the roof, covid-19 year",
        "Unit Price": 5,
        "shelf": "x",
        "new": True,
    },
    {
        "_id": "b",
        "headline": "Wind",
        "body": "a solar. Panel and a kite",
        "Unit Price": -2.5,
        "shelf": "y",
        "new": False,
    },
    {"_id": "c/1", "headline": "Cheap solar", "body": "panel for 19 covid wards", "shelf": "x y", "code": "2021-06-30"},
    {
        "_id": "c/2",
        "headline": "Roof",
        "body": 'kite 5" nails',
        "shelf": ["z", "y"],
        "code": "none",
        "by": {"name": "Ann Lee"},
    },
    {
        "_id": "e",
        "body": "heron",
        "shelf": "???",
        "code": "other",
        "seen": "2021-06-30T18:00:00+02:00",
        "Unit Price": "n/a",
    },
    {"_id": "f", "body": "heron heron", "code": 7, "seen": "1 July 2021"},
    {"_id": "g", "body": "moss", "code": "more"},
]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return Index.build(tmp_path_factory.mktemp("language") / "index", RECORDS, phrases=False)


def search_ids(index, query, **options):
    return " ".join(sorted(index.search(query, mode="keyword", **options).ids))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('"solar panel"', "a b"),  # Over punctuation, but not from the title into the text.
        ('"solar panels" roof', "a b"),
        ('"panel solar"~5', ""),
        ('"solar kite"~4', "b"),
        ('"solar kite"~3', ""),
        ("+roof kite", "a c/2"),
        ("kite shelf:y", "b c/2"),
        ("solar roof AND shelf:y", "c/2"),
        ("solar kite ANDNOT roof", "b c/1"),
        ("kite (shelf:x OR shelf:z)", "c/2"),
        ("the kite -wind", "c/2"),
        ("the -wind", "a"),
        ("(the of) kite", "b c/2"),
        ("covid-19 -wind", "a c/1"),
        ("+covid-19", "a"),
        ("panel -covid-19", "b c/1"),
        ("covid-1*", "a c/1"),
        ("shelf:(x z)", "a c/1 c/2"),
        ('shelf:"x y"', "c/1"),
        ("shelf:'x y'", "c/1"),
        ('shelf:"z y"', ""),
        ("shelf:???", "e"),
        ("SHELF:Z", "c/2"),
        ("title:solar", "a c/1"),
        ("headline:(wind roof)", "b c/2"),
        ("text:solar", "b"),
        ("body:roo*", "a"),
        ("-title:*", "e f g"),
        ("by.name:lee", "c/2"),
        ("id:c/1", "c/1"),
        ("_id:(a b nobody)", "a b"),
        ("id:c/*", "c/1 c/2"),
        ("id:*/2", "c/2"),
        ("new:true", "a"),
        ("new:False", "b"),
        ("code:2021-06-30", "c/1"),
        ("code:7", "f"),
        ("unit_price:<0", "b"),
        ("unit_price:(-2.5 OR 9)", "b"),
        ("unit_price:[* to 5]", "a b"),
        ("unit_price:{-2.5 TO]", "a"),
        ("unit_price:*", "a b"),
        ("seen:2021", "e f"),
        ("seen:20210630", "e"),
        ("seen:>2021-06", "f"),
        ("seen:2021-06-30T16:00", "e"),
        ('seen:>="1 July 2021"', "f"),
        ("seen:['30 June 2021' TO '30 June 2021']", "e"),
        ("hreon~", "e f"),
        ("meron~1/1", ""),
        ("*", "a b c/1 c/2 e f g"),
        ("moss * 3", "g"),
        ("colour:moss", "g"),
        ("shelf: moss", "g"),
        ("text::moss", "g"),
        ("[moss]", "g"),
        ('"moss', "g"),
        ('5" heron 3"', "c/2 e f"),
        ("((moss", "g"),
        ("moss) AND", "g"),
        ("AND", "b"),
        ('""', ""),
        ("", ""),
    ],
)
def test_query_matches_expected_ids(index, query, expected):
    assert search_ids(index, query) == expected


@pytest.mark.parametrize(
    ("query", "understood"),
    [
        ("The heat shields?", "heat OR shields"),
        ("kite roof shelf:y -wind", "(kite OR roof) AND shelf:y AND NOT wind"),
        ("“solar panel”~2 roof^3", '"solar panel"~2 ANDMAYBE roof^3'),
        ("UNIT_PRICE:>3 OR Sol*", "Unit_Price:>3 OR sol*"),
    ],
)
def test_understood_formats_parsed_query(index, query, understood):
    assert index.search(query).understood == understood


def test_pasted_text_is_plain_unless_syntax_is_true(index):
    long_query = "kite -wind " + "filler " * 50
    assert (
        search_ids(index, long_query)
        == search_ids(index, "kite\n-wind")
        == search_ids(index, "kite -wind", syntax=False)
        == "b c/2"
    )
    assert search_ids(index, long_query, syntax=True) == search_ids(index, "kite\n-wind", syntax=True) == "c/2"
    assert search_ids(index, long_query + "OR zebra") == search_ids(index, "kite -wind\n") == "c/2"


def test_filters_boosts_and_optional_clauses_score_correctly(index):
    def get_scores(query):
        results = index.search(query, mode="keyword")
        return dict(zip(results.ids, results.scores, strict=True))

    assert get_scores("kite shelf:y") == pytest.approx(get_scores("kite"))
    assert get_scores("kite^3") == pytest.approx({id: 3 * score for id, score in get_scores("kite").items()})
    assert get_scores("kite -(wind AND heron)") == pytest.approx(get_scores("kite"))
    assert next(iter(get_scores("kite ANDMAYBE wind"))) == "b" != next(iter(get_scores("kite ANDMAYBE nails")))
    assert list(get_scores("moss OR shelf:y").items())[1:] == [("b", 0), ("c/1", 0), ("c/2", 0)]


@pytest.mark.parametrize("mode", ["theme", "hybrid"])
@pytest.mark.parametrize(
    ("query", "allowed_ids"),
    [
        ("solar -wind -cheap", "a c/2 e f g"),
        ('"solar panel" kite', "a b"),
        ("+roof solar", "a c/2"),
        ("solar shelf:y", "b c/1 c/2"),
    ],
)
def test_phrases_filters_and_exclusions_restrict_theme_hits(index, mode, query, allowed_ids):
    ids = set(index.search(query, mode=mode).ids)
    assert ids
    assert ids <= set(allowed_ids.split())


def test_where_matches_facet_counts(index):
    for field in ("shelf", "Unit Price", "seen", "new", "code", "title", "id"):
        for value, count in index.search("*").facets(field).items():
            assert index.search("", where={field: value}).total == count
            assert index.search("", where={field: str(value)}).total == count
    assert search_ids(index, "solar\n-wind", where={"shelf": "y"}) == "b"
    assert search_ids(index, "solar", where={"shelf": ["x", "y"], "new": True}) == "a"
    assert search_ids(index, "?!", where={"shelf": "y"}) == search_ids(index, "", where={"shelf": "absent"}) == ""


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("seen:soon", {}, "'seen' holds dates"),
        ("unit_price:[1 TO many]", {}, "'many' is not a number"),
        ("shelf:>5", {}, "'shelf' holds text"),
        ("kite", {"sort": "cost"}, "no field 'cost'.*Unit Price"),
        ("kite", {"where": {"cost": 1}}, "no field 'cost'"),
        ("kite", {"where": "shelf"}, "where maps fields"),
    ],
)
def test_invalid_query_error_names_cause(index, query, options, message):
    with pytest.raises(IREngineError, match=message):
        index.search(query, **options)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("kite " * 20_001, "limit is 100,000"),
        ("(" * 33 + "kite AND wind", "32 deep"),
        ("NOT " * 33 + "kite", "32 deep"),
        (" OR ".join(["kite"] * 1025), "2,048"),
        ("k* " * 33, "32 wildcards"),
        ("k" * 64 + "*", "64 characters"),
        ("kite~4", "3 edits"),
    ],
    ids=lambda value: value[:12],
)
def test_query_beyond_limit_is_rejected(index, query, message):
    with pytest.raises(QueryError, match=message):
        index.search(query)


def test_query_at_limit_is_accepted(index):
    assert search_ids(index, "kite " * 20_000) == "b c/2"
    assert search_ids(index, "kite" + " ANDNOT wind" * 1000) == "c/2"
    assert search_ids(index, "moss ANDMAYBE x ANDNOT y OR z AND (" * 32 + "kite") == "g"
    assert search_ids(index, "(kite ANDMAYBE x AND y OR " * 32 + "kite") == "b c/2"


def test_wildcard_expansion_is_limited(build):
    index = build([" ".join(f"w{suffix}" for suffix in range(100_001))], themes=0, phrases=False)
    assert index.search("w1*").ids == ["a"]
    with pytest.raises(QueryError, match="100,000 words"):
        index.search("w*")


@pytest.mark.parametrize("mode", ["keyword", "theme", "hybrid"])
def test_search_call_enforces_work_limit(build, mode):
    index = build(["ha " * 200_000 + "ho", *(f"ha ho kite w{row % 5}" for row in range(20)), "moss"], phrases=False)
    assert index.search('"ha ha ha ho"~2', mode=mode).ids == ["a"]
    expensive_phrase = '"' + "ha " * 5000 + 'ho ho"~2'
    for query in (expensive_phrase, f"ho -{expensive_phrase}", f"kite OR {expensive_phrase}"):
        with pytest.raises(QueryError, match="too much work"):
            index.search(query, mode=mode, syntax=True)


def test_parsing_returns_data_without_matching(index, monkeypatch):
    monkeypatch.delattr(interpreter, "run_program")
    parsed = parse_query(index.reader, '"solar panel" roof^2 -wind', use_syntax=True)
    assert str(parsed.clause) == '"solar panel" AND NOT wind ANDMAYBE roof^2'
    assert parsed.term_hashes.tolist() == index.reader.analyzer.hash_text("solar panel roof").tolist()
    assert parsed.boosts.tolist() == [1, 1, 2]


def test_generated_queries_raise_only_engine_errors(index):
    words = [word for record in RECORDS for word in record["body"].split()]
    outcomes = Counter(run_query(index, query) for query in islice(generate_queries(words), 1500))
    assert set(outcomes) == {"Hits", "No hits", "IREngineError"}


def test_every_query_type_runs_on_emptied_index(build):
    index = build([{"id": "a", "text": "kite", "year": 2020, "shelf": "x"}], themes=0, phrases=False)
    index.delete("a")
    for query in ("ki*", "*e", "kitte~", '"red kite"', "NOT kite", "year:>1", "shelf:x", "id:a*", "title:*"):
        results = index.search(query, sort="title")
        assert (results.ids, results.total, results.facets("id")) == ([], 0, {})
    assert (index.suggest("kitte"), index.complete("ki")) == (None, [])
