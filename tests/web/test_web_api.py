"""The JSON API: the same responses as the commands, one error shape, and an accurate OpenAPI document."""

import json
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from typer.testing import CliRunner
from web_site import PAGES, get_page, get_papers_index

from ir_engine import Index
from ir_engine.cli.app import app as cli_app
from ir_engine.web import create_app, jobs

VALID_VALUES = {"id": "p1", "word": "stock", "where": [], "facet": ["year"]}
CHECKS = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]


@pytest.fixture(scope="module")
def app():
    return create_app(get_papers_index())


@pytest.fixture(scope="module")
def schema(app):
    return schemathesis.openapi.from_wsgi("/api/openapi.json", app)


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("search?q=heat+sheild", "search 'heat sheild'"),
        ("search?q=skipper&k=90&mode=theme&explain=1", "search skipper -k 90 --mode theme --explain"),
        (
            "search?q=crew&sort=-year&offset=3&fold=true&facet=year&facet=topic",
            "search crew --sort -year --offset 3 --fold --facet year --facet topic",
        ),
        ("retrieve?q=heat+shield&k=4&max_words=50", "retrieve heat shield -k 4 --max-words 50"),
        ("similar?id=p3&k=4", "similar p3 -k 4"),
        ("compare?q=orbit&id=p3", "compare orbit --id p3"),
        ("themes", "themes"),
        ("clusters", "clusters"),
        ("phrases?k=5&sort=pmi", "phrases -k 5 --sort pmi"),
        ("words?word=orbit", "words orbit"),
        ("senses?word=stock", "senses stock"),
        ("duplicates?threshold=0.9", "dedup --threshold 0.9"),
        ("info", "info"),
    ],
)
def test_a_response_equals_the_json_of_the_command(app, schema, path, command):
    result = CliRunner().invoke(cli_app, [*shlex.split(command), "-i", str(get_papers_index().path), "--json"])
    assert result.exit_code == 0, result.output
    response = app.test_client().get(f"/api/{path}")
    assert response.json == json.loads(result.stdout)
    schema[f"/api/{path.partition('?')[0]}"]["GET"].validate_response(response)


@pytest.mark.parametrize(
    ("path", "schema_name"),
    [
        ("search?q=orbit&explain=1", "SearchResults"),
        ("search?q=orbit&explain=1", "HitDict"),
        ("documents?id=p1", "Document"),
        ("phrases?k=1", "Phrase"),
        ("senses?word=stock", "Senses"),
    ],
)
def test_a_schema_lists_exactly_the_keys_of_its_response(app, path, schema_name):
    client = app.test_client()
    body = client.get(f"/api/{path}").json
    instance = body["hits"][0] if schema_name == "HitDict" else body[0] if isinstance(body, list) else body
    schemas = client.get("/api/openapi.json").json["components"]["schemas"]
    assert schemas[schema_name]["properties"].keys() == instance.keys()


def test_the_openapi_version_and_operation_ids_are_stable(app):
    document = app.test_client().get("/api/openapi.json").json
    operations = [*document["paths"]["/api/search"].values(), document["paths"]["/api/duplicates/report"]["get"]]
    assert document["openapi"] == "3.1.0"
    assert [operation["operationId"] for operation in operations] == ["search", "search_long", "report"]


def test_long_texts_can_be_posted(app):
    client, index, text = app.test_client(), get_papers_index(), "olive oil\n" * 5000
    found = client.post("/api/search", json={"q": text, "k": 3, "where": ["year:2016"]}).json
    assert [hit["id"] for hit in found["hits"]] == index.search(text, 3, where={"year": 2016}).ids
    compared = client.post("/api/compare", json={"q": text, "id": "p1"}).json
    assert compared["similarity"] == index.compare(text, index.get("p1")).similarity


def test_suggest_returns_a_correction_and_completions(app):
    assert app.test_client().get("/api/suggest?q=telescpoe+orb").json == {
        "suggestion": "telescope orb",
        "completions": ["telescpoe orbit"],
    }


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "search?q=a&k=1001", None, 400, "k: Input should be less than or equal to 1000"),
        ("GET", "search?q=a&k=ten", None, 400, "k:"),
        ("GET", "search?q=a&offset=10001", None, 400, "offset:"),
        ("GET", "search?q=a&mode=best", None, 400, "'hybrid', 'keyword' or 'theme'"),
        ("GET", "search?q=year:abc", None, 400, "year"),
        ("GET", "search?q=a&where=colour:red", None, 404, "topic"),
        ("GET", "search?query=a", None, 400, "Unknown parameter 'query'. Valid parameters: q, where, syntax,"),
        ("GET", "documents?ID=p1", None, 400, "Unknown parameter 'ID'. Valid parameters: id."),
        ("GET", "info?k=1", None, 400, "Unknown parameter 'k'. Valid parameters: none."),
        ("POST", "search", '{"q": "a", "limit": 3}', 400, "Unknown parameter 'limit'. Valid parameters: q,"),
        ("POST", "search?k=3", '{"q": "a"}', 400, "the URL has 'k'"),
        ("GET", "documents", None, 400, "id:"),
        ("GET", "documents?id=/etc/passwd", None, 404, "no document"),
        ("GET", "compare?id=p1", None, 400, "either"),
        ("GET", "duplicates?threshold=nan", None, 400, "threshold:"),
        ("GET", "nothing", None, 404, "nothing at this address"),
        ("DELETE", "documents?id=p1", None, 405, "not allowed"),
        ("POST", "search", "q=kite", 400, "JSON"),
        ("POST", "search", '"{"', 400, "JSON"),
        ("POST", "search", '{"q": "\\ud800"}', 400, "JSON"),
        pytest.param("POST", "search", "[" * 100_000, 400, "JSON", id="nested"),
        pytest.param("POST", "search", json.dumps({"q": "a " * 60_000}), 400, "100000", id="long"),
        pytest.param("POST", "search", json.dumps({"q": "a " * 1_100_000}), 413, "2,000,000 bytes", id="large"),
    ],
)
def test_every_error_has_one_shape_and_names_its_cause(app, method, path, body, status, cause):
    response = app.test_client().open(f"/api/{path}", method=method, data=body, content_type="application/json")
    assert response.status_code == status
    assert response.json == {"error": {"status": status, "message": response.json["error"]["message"]}}
    assert cause in response.json["error"]["message"]


def test_pages_ignore_unknown_parameters(app):
    assert app.test_client().get("/?q=orbit&utm_source=mail").status_code == 200


@pytest.mark.parametrize("path", PAGES)
def test_links_to_the_api_have_only_valid_parameters(app, path):
    client = app.test_client()
    for link in get_page(client, path).css("a[href^='/api/']"):
        with client.get(link.attributes["href"]) as response:
            assert response.status_code == 200, response.text


def test_a_slow_job_runs_once_and_leaves_threads_for_searches(monkeypatch):
    app, release, calls = create_app(get_papers_index()), threading.Event(), []
    duplicates = Index.duplicates

    def find_duplicates_blocking(index, threshold):
        calls.append(threshold)
        release.wait(60)
        return duplicates(index, threshold)

    monkeypatch.setattr(Index, "duplicates", find_duplicates_blocking)
    with ThreadPoolExecutor(jobs.MAX_WAITING_REQUESTS + 3) as pool:
        futures = [pool.submit(app.test_client().get, "/api/duplicates") for _ in range(jobs.MAX_WAITING_REQUESTS + 3)]
        try:
            rejected = [done.result() for done in islice(as_completed(futures, 60), 3)]
            assert {(each.status_code, each.headers["Retry-After"]) for each in rejected} == {(429, "1")}
            waiting = app.test_client().get("/duplicates", headers={"Accept": "text/html"})
            assert (waiting.status_code, waiting.headers["Refresh"]) == (202, "1")
            assert app.test_client().get("/api/search?q=orbit").json["hits"]
        finally:
            release.set()
    assert [each.result().status_code for each in futures].count(200) == jobs.MAX_WAITING_REQUESTS
    assert app.test_client().get("/duplicates").status_code == 200
    assert calls == [0.8]


def test_downloads_release_their_waiting_slot(app):
    for query in ["year:abc", "orbit"] * (jobs.MAX_WAITING_REQUESTS + 1):
        with app.test_client().get(f"/api/export?q={query}") as response:
            assert response.status_code == (200 if query == "orbit" else 400)


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_generated_requests_get_documented_responses(schema, mode):
    for found in schema.get_all_operations():
        operation = found.ok()
        if mode.is_negative and not (operation.query or operation.body):
            continue

        @settings(max_examples=8)
        @given(operation.as_strategy(generation_mode=mode), st.booleans())
        def check_case(case, use_valid_values):
            for values in (case.query, case.body):
                if use_valid_values and isinstance(
                    values, dict
                ):  # Generated values would never name a document or a word.
                    values.update({name: VALID_VALUES[name] for name in VALID_VALUES.keys() & values.keys()})
            case.call_and_validate(checks=CHECKS)

        check_case()
