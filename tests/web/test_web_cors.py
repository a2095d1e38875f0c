"""Cross-origin calls to the API."""

import pytest
from typer.testing import CliRunner
from web_site import get_papers_index

from ir_engine import UsageError, web
from ir_engine.cli.app import app

ORIGIN = "https://docs.example.org"
ALLOW_ORIGIN = "Access-Control-Allow-Origin"
PREFLIGHT = {"Origin": ORIGIN, "Access-Control-Request-Method": "POST"}


def create_client(**options):
    return web.create_app(get_papers_index(), **options).test_client()


@pytest.mark.parametrize("options", [{}, {"public": True}, {"token": "secret"}])
def test_no_origin_is_allowed_by_default(options):
    client = create_client(**options)
    assert ALLOW_ORIGIN not in client.get("/api/info?token=secret", headers={"Origin": ORIGIN}).headers
    assert ALLOW_ORIGIN not in client.options("/api/search", headers=PREFLIGHT).headers


def test_only_listed_origins_are_allowed_and_only_on_the_api():
    client = create_client(cors=["HTTPS://Docs.example.org:443/", "http://localhost:3000"])
    for origin in (ORIGIN, "http://localhost:3000"):
        for path in ("/api/search?q=orbit", "/api/search?k=x", "/api/missing"):
            assert client.get(path, headers={"Origin": origin}).headers[ALLOW_ORIGIN] == origin
    for origin in ("http://docs.example.org", f"{ORIGIN}.example", "http://localhost:3001", "null"):
        response = client.get("/api/search?q=orbit", headers={"Origin": origin})
        assert ALLOW_ORIGIN not in response.headers
        assert "Origin" in response.vary
    assert ALLOW_ORIGIN not in client.get("/?q=orbit", headers={"Origin": ORIGIN}).headers


@pytest.mark.parametrize("options", [{}, {"public": True}, {"token": "secret"}])
def test_a_preflight_needs_no_token(options):
    response = create_client(cors=[ORIGIN], **options).options("/api/search?q=orbit", headers=PREFLIGHT)
    assert response.status_code in (200, 204)
    assert (response.headers[ALLOW_ORIGIN], response.data) == (ORIGIN, b"")
    assert "POST" in response.access_control_allow_methods
    assert set(response.access_control_allow_headers) == {"Authorization", "Content-Type"}
    assert not response.access_control_allow_credentials


def test_an_allowed_origin_is_subject_to_the_access_rules():
    client = create_client(cors=[ORIGIN], token="secret")
    assert client.get("/api/info", headers=PREFLIGHT).status_code == 401
    response = client.get("/api/info", headers={"Origin": ORIGIN, "Authorization": "Bearer secret"})
    assert (response.status_code, response.headers[ALLOW_ORIGIN]) == (200, ORIGIN)
    client = create_client(cors=ORIGIN)
    assert client.get("/api/info", headers={"Origin": ORIGIN, "Host": "other.example"}).status_code == 400
    assert client.get("/api/info").json["path"]
    assert not client.get("/api/info", headers={"Origin": ORIGIN}).json["path"]


def test_the_wildcard_needs_a_token_or_public():
    with pytest.raises(UsageError, match="every site"):
        create_client(cors=["*"])
    assert create_client(cors=["*"], public=True).get("/api/info", headers=PREFLIGHT).headers[ALLOW_ORIGIN] == "*"


@pytest.mark.parametrize("origin", ["", "null", "docs.example.org", f"{ORIGIN}/guide", "https://*.example.org"])
def test_an_invalid_origin_is_a_usage_error(origin):
    with pytest.raises(UsageError, match="such as https"):
        create_client(cors=[origin])


def test_serve_passes_every_origin(monkeypatch):
    calls = []
    monkeypatch.setattr(web, "serve", lambda path, **options: calls.append(options["cors"]))
    arguments = ["serve", "-i", str(get_papers_index().path), "--cors", ORIGIN, "--cors", "http://localhost:3000"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert calls == [[ORIGIN, "http://localhost:3000"]]
