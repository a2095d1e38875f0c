"""Edge cases of tokenization, query syntax and highlighting."""

import time

import pytest

from ir_engine import IREngineError

TOKENIZATION_CASES = [
    (["notes on C++ templates", "notes on C# delegates", "notes on C pointers"], {"C++": "a", "C#": "b", "C": "c"}),
    (["a for loop repeats", "the loop ends"], {"for": "a", '"for loop"': "a"}),
    (["call set_retry_limit first", "use pool:drain()"], {"retry_limit": "a", "drain": "b", "pool:drain()": "b"}),
    (["crème fraîche", "cre\u0300me anglaise", "Łódź trams"], {"creme": "ab", "lodz": "c", "crè*": "ab"}),
    (["किताब मेज़ पर है", "कातिब आया"], {"किताब": "a", "किता*": "a"}),
    (["明日は図書館で働きます", "館", "書と図"], {"図書館": "a", "館": "ab", "図書*": "a", "館 -図書館": "b"}),
    (["an e\ufb03cient work\ufb02ow"], {"efficient": "a"}),
    (["the university library"], {"university"[:end] + "*": "a" for end in range(4, 11)}),
]
URL = "https://example.org/kb?id=7"
EXCLUSION_QUERIES = {"NOT oak": "a", "elm -oak": "a", "elm NOT oak": "a", "elm ANDNOT oak": "a"}
SYNTAX_CASES = [
    ([f"warning: fan stalled, see {URL}"], {"warning: fan": "a", URL: "a", "fan stalled?": "a"}),
    (["elm", "elm oak", "oak"], EXCLUSION_QUERIES | {"elm OR NOT oak": "ab", "NOT NOT elm": "ab", "NOT OR elm": "ab"}),
    (["oak", "elm oak", "elm"], dict.fromkeys(EXCLUSION_QUERIES, "c")),
    (["elm", "elm oak"], {"Trees of the park:\nelm -oak\nand others": "ab"}),
    (["covid-19 cases", "use --dry-run"], {"covid-19": "a", "--dry-run": "b"}),
    (["bread and butter", "bread or butter", "bread butter"], {'"bread and butter"': "a", "“bread and butter”": "a"}),
]


@pytest.mark.parametrize(("documents", "expected"), TOKENIZATION_CASES + SYNTAX_CASES)
def test_query_matches_expected_ids(build, documents, expected):
    index = build(documents, phrases=False)
    for query, ids in expected.items():
        results = index.search(query, mode="keyword")
        assert ("".join(sorted(results.ids)), results.total) == (ids, len(ids)), query
        assert "".join(sorted(hit.id for hit in index.search(query) if not hit.by_theme)) == ids, query


def test_spans_are_character_offsets(build):
    hit = build(["Größe 🙂 İzmir harbour"], phrases=False).search("harbour")[0]
    assert (hit.snippet.text, hit.snippet.spans) == ("Größe 🙂 İzmir harbour", ((14, 21),))


@pytest.fixture(params=["UTC", "Pacific/Auckland", "America/Los_Angeles"])
def time_zone(request):
    if not hasattr(time, "tzset"):
        pytest.skip("The time zone cannot be changed here.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_date_range_includes_its_whole_last_day(build, time_zone):
    dates = {"a": "2021-06-30", "b": "2021-07-01", "c": "2021-06-30T18:00:00"}
    index = build([{"id": id, "text": "entry", "date": date} for id, date in dates.items()], phrases=False)
    assert index.search("date:[2021-06-01 TO 2021-06-30]").ids == ["a", "c"]


def test_non_numeric_value_error_names_field_and_type(build):
    with pytest.raises(IREngineError, match=r"'year' holds numbers"):
        build([{"text": "kite", "year": 2020}], phrases=False).search("year:abc")


def test_phrase_highlights_only_its_occurrences(build):
    hit = build(["solar panel beside a wooden panel"], phrases=False).search('"solar panel"')[0]
    assert hit.snippet.spans == ((0, 5), (6, 11))


def test_markup_is_not_interpreted(build):
    text = "wrap it in <select> & pick a colour"
    hit = build([{"title": text, "text": text}], phrases=False).search("colour")[0]
    assert hit.title == hit.snippet.text == text
    assert hit.snippet.spans == hit.snippet.title_spans == ((29, 35),)


def test_suggestion_is_unstemmed(build):
    assert build(["libraries and batteries"], phrases=False).suggest("libraris") == "libraries"


@pytest.mark.parametrize("mode", ["keyword", "theme", "hybrid"])
def test_filter_applies_before_top_k_selection(build, mode):
    records = [{"id": f"x{row}", "text": "kite kite kite", "shelf": "x"} for row in range(200)]
    index = build([*records, {"id": "y", "text": "a kite among many other birds", "shelf": "y"}], phrases=False)
    assert index.search("kite shelf:y", k=3, mode=mode).ids == ["y"]
