"""Filters, boosts, theme-only hits and plain mode."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from ir_engine import Index
from ir_engine.cli.app import app
from ir_engine.vectors import ivf
from ir_engine.web import create_app

MODES = ("hybrid", "keyword", "theme")
TOPICS = [
    ["engine", "wheel", "brake", "driver", "fuel", "tyre", "garage", "traffic"],
    ["butter", "flour", "oven", "sugar", "dough", "yeast", "salt", "crust"],
    ["anchor", "mast", "harbour", "tide", "keel", "sailor", "rope", "deck"],
]
QUERY_PARTS = [*TOPICS[0][:4], *TOPICS[1][:2], "car", "van", "the", "unseen", "brake_fuel", "tyre-wheel"]
QUERY_PARTS += ["oven^3", "gar*", "+fuel", '"engine wheel"', "title:brake", "driver OR salt"]
FILTERS = {
    "shelf:1": lambda document: document.fields["shelf"] == 1,
    "shelf:[1 TO 2]": lambda document: document.fields["shelf"] in (1, 2),
    "-shelf:0": lambda document: document.fields["shelf"] != 0,
    "label:traffic": lambda document: document.fields["label"] == "traffic",
    "path:engine.wheel": lambda document: "engine.wheel" in document.id,
    "id:fuel_tyre/*": lambda document: document.id.startswith("fuel_tyre/"),
    "-traffic": lambda document: "traffic" not in f"{document.title} {document.text} {document.fields['label']}",
    'NOT text:"fuel tyre"': lambda document: "fuel tyre" not in document.text,
}


def generate_records(count=300):
    """In the first topic, "car" is in 5 documents, "van" in 45 and "automobile" in the others."""
    generator = random.Random(2)
    for number in range(count):
        topic = TOPICS[number % 3]
        words = generator.choices([*topic, "the"], k=generator.randint(6, 30))
        if number % 3 == 0:
            words.insert(2, "car" if number < 15 else "van" if number < 150 else "automobile")
        yield {
            "id": f"{generator.choice(['engine.wheel', 'fuel_tyre'])}/{number}",
            "title": " ".join(generator.sample(topic, 2)),
            "text": " ".join(words),
            "shelf": number % 4,
            "label": generator.choice(["traffic", "other"]),
        }


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    records = list(generate_records())
    index = Index.build(tmp_path_factory.mktemp("invariants") / "index", records[:280], themes=3, phrases=False)
    index.add(records[280:])
    index.delete([records[20]["id"], records[21]["id"]])
    return index


def list_scored_ids(hits):
    return [(hit.id, hit.score) for hit in hits]


queries = st.lists(st.sampled_from(QUERY_PARTS), min_size=1, max_size=3).map(" ".join)


@settings(max_examples=300)
@given(queries, st.sampled_from(list(FILTERS)), st.sampled_from(MODES), st.integers(1, 40))
def test_filter_only_removes_hits(index, query, filter_text, mode, k):
    expected = list_scored_ids(hit for hit in index.search(query, 1000, mode) if FILTERS[filter_text](hit.document))
    assert list_scored_ids(index.search(f"{query} {filter_text}", 1000, mode)) == expected
    assert list_scored_ids(index.search(f"{filter_text} {query}", k, mode, offset=k)) == expected[k : 2 * k]


@settings(max_examples=100)
@given(queries, st.sampled_from(MODES))
def test_where_only_removes_hits(index, query, mode):
    expected = list_scored_ids(hit for hit in index.search(query, 1000, mode) if hit.fields["shelf"] == 1)
    assert list_scored_ids(index.search(query, 1000, mode, where={"shelf": 1})) == expected


@pytest.mark.parametrize("query", ["car", "van brake", "gar*", "tyre-wheel", '"engine wheel" fuel'])
def test_filter_joined_by_and_keeps_order_of_matches(index, query):
    expected = [hit for hit in index.search(query, 1000) if hit.fields["shelf"] == 1 and not hit.by_theme]
    assert list_scored_ids(index.search(f"({query}) AND shelf:1", 1000)) == list_scored_ids(expected)


def test_filter_keeps_order_with_ivf_cells(build, monkeypatch):
    monkeypatch.setattr(ivf, "MIN_IVF_VECTORS", 100)
    index = build(list(generate_records(900)), themes=12, phrases=False)
    for query in ("car", "van", "brake oven"):
        expected = [hit.id for hit in index.search(query, 1000) if hit.fields["shelf"] == 1]
        assert expected and index.search(f"{query} shelf:1", 1000).ids == expected


def test_path_filter_is_not_an_identifier(build):
    texts = {"x/app.py": "timeout timeout timeout", "y/app.py": "see app.py for the retry count and the timeout value"}
    index = build([{"id": id, "text": text} for id, text in texts.items()])
    assert index.search("timeout path:app.py").ids == index.search("timeout").ids == list(texts)


@pytest.mark.parametrize("query", ["car", "van", "van -shelf:1", "van unseen", "van*"])
def test_theme_only_hits_follow_every_full_match(index, query):
    hits = index.search(query, 1000)
    flags = [hit.by_theme for hit in hits]
    assert flags == sorted(flags) and any(flags) and flags.count(False) == hits.total
    assert hits.scores == sorted(hits.scores, reverse=True)
    assert sum(part.value for part in hits[-1].explain().parts) == pytest.approx(hits[-1].score, abs=1e-6)
    assert [id for offset in range(0, len(hits), 7) for id in index.search(query, 7, offset=offset).ids] == hits.ids


@pytest.mark.parametrize("phrases", [False, True])
def test_theme_mode_applies_boosts(build, phrases):
    index = build(list(generate_records()), themes=3, phrases=phrases)
    for query, topic in {"engine^9 oven": 0, "engine oven^9": 1, "(engine wheel)^0.1 oven": 1}.items():
        assert {int(id.partition("/")[2]) % 3 for id in index.search(query, 10, "theme").ids} == {topic}
    expected = index.search("engine oven", 10, "theme").scores
    assert index.search("(engine oven)^2", 10, "theme").scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_similar_accepts_document_with_very_long_token(build, mode):
    index = build(["x" * 300_000 + " heron pond", "heron pond reeds", "red kite"], phrases=False)
    results = index.similar("a", mode=mode)
    assert results.ids == ["b"] and results.query == "heron pond"
    assert sum(part.value for part in results[0].explain().parts) == pytest.approx(results[0].score, abs=1e-5)


@pytest.mark.parametrize(
    ("query", "expected"),
    [("(" * 40 + '"enginee', "(" * 40 + '"engine'), ("shelf:enginee", "shelf:engine"), ("enginee*", "engine*")],
)
def test_plain_mode_does_not_parse_suggestions(build, query, expected):
    index = build([{"text": "engine shelf", "shelf": 1}, {"text": "oven", "shelf": 2}], phrases=False)
    result = CliRunner().invoke(app, ["search", query, "--plain", "--json", "-i", str(index.path)])
    assert json.loads(result.stdout)["suggestion"] == expected
    client, parameters = create_app(index.path).test_client(), {"q": query, "syntax": "false"}
    for route in ("/api/search", "/api/suggest"):
        assert client.get(route, query_string=parameters).json["suggestion"] == expected
    assert client.get("/", query_string=parameters).status_code == 200


def test_plain_mode_has_no_fields_in_notes_or_completions(index):
    assert index.search("colour:engine", syntax=False, where={"shelf": 1}).note is None
    client = create_app(index.path).test_client()
    assert client.get("/api/suggest?q=shelf:eng&syntax=false").json["completions"] == ["shelf:engine"]
    assert "other" in client.get("/?where=label:traffic&syntax=false").text  # The facet's other value.
