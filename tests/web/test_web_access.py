"""Access control, redaction of server paths, and server startup."""

import socket
from types import SimpleNamespace

import pytest
from file_fixtures import write_files
from typer.testing import CliRunner
from web_site import PAGES, get_papers_index

from ir_engine import DamagedIndexError, UsageError
from ir_engine.cli.app import app
from ir_engine.web import create_app, serve, server

REMOTE = {"base_url": "http://search.example/", "environ_base": {"REMOTE_ADDR": "192.0.2.7"}}  # Never connected to.
PROXY_HEADERS = ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via", "CF-Connecting-IP"]
ALL_PATHS = [*PAGES, "/api/search?q=a", "/api/info", "/api/openapi.json", "/opensearch.xml", "/static/app.js", "/x"]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000")),
        *((host, 400) for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80", "[::2]")),
    ],
)
def test_by_default_only_loopback_host_headers_are_accepted(host, status):
    client = create_app(get_papers_index()).test_client()
    for path in ("/?q=orbit", "/api/search?q=orbit", "/static/app.js"):
        with client.get(path, headers={"Host": host}) as response:
            assert response.status_code == status


def test_by_default_the_app_rejects_remote_clients():
    client = create_app(get_papers_index()).test_client()
    assert client.get("/api/search?q=orbit", environ_base=REMOTE["environ_base"]).status_code == 403


@pytest.mark.parametrize(
    "options",
    [
        *({"headers": {name: "192.0.2.7"}} for name in PROXY_HEADERS),
        {"environ_overrides": {"SERVER_PROTOCOL": "HTTP/1.0"}},
    ],
)
def test_a_local_proxy_needs_a_token_or_public(options):
    def request_search(**settings):
        return (
            create_app(get_papers_index(), **settings).test_client().get("/api/search?q=orbit&token=sesame", **options)
        )

    response = request_search()
    assert response.status_code == 403
    assert "proxy" in response.json["error"]["message"]
    assert request_search(token="sesame").json["hits"]
    assert request_search(public=True).json["hits"]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wröng"}, {"Cookie": "ir-engine-80=sesame"}])
def test_every_request_needs_the_token(headers):
    client = create_app(get_papers_index(), token="sesame").test_client(use_cookies=False)
    for path in [*ALL_PATHS, "/?token=sesam", "/api/info?token="]:
        assert client.get(path, headers=headers).status_code == 401, path


def test_the_token_is_accepted_in_a_header_or_once_in_the_url():
    client = create_app(get_papers_index(), token="sesame").test_client()
    assert client.get("/api/search?q=orbit", headers={"Authorization": "Bearer sesame"}, **REMOTE).json["hits"]
    login_response = client.get("/?q=orbit&token=sesame", **REMOTE)
    assert login_response.location == "/?q=orbit"
    assert "HttpOnly" in login_response.headers["Set-Cookie"]
    assert "sesame" not in login_response.headers["Set-Cookie"]
    assert client.get("/?q=orbit", **REMOTE).status_code == 200


@pytest.mark.parametrize("options", [{"token": ""}, {"token": "two words"}, {"token": "sesame", "public": True}])
def test_an_invalid_or_redundant_token_is_rejected(options):
    with pytest.raises(UsageError, match="token"):
        create_app(get_papers_index(), **options)


def test_a_remote_client_never_sees_a_server_path(build, tmp_path):
    write_files(tmp_path / "shelf", {"a.txt": "heat shield", "b.txt": "heat shield", "broken.pdf": b"%PDF-1.4 no more"})
    index = build(tmp_path / "shelf")
    local_client = create_app(index).test_client()
    assert str(tmp_path) in local_client.get("/about").text
    assert str(tmp_path) not in local_client.get("/about", headers={"X-Forwarded-For": "192.0.2.7"}).text
    write_files(tmp_path / "damaged", {"manifest.ire": b"not a manifest"})
    reports = [f"/api/duplicates/report?format={format}" for format in ("html", "csv", "json")]
    for directory, status in ((index.path, 200), (tmp_path / "missing", 404), (tmp_path / "damaged", 503)):
        client = create_app(directory, public=True).test_client()
        assert client.get("/api/info", **REMOTE).status_code == status
        for path in [*ALL_PATHS, *reports, "/api/duplicates", "/api/export?q=heat", "/document?id=shelf/a.txt"]:
            with client.get(path, **REMOTE) as response:
                assert str(tmp_path) not in response.text, path


def test_every_response_forbids_inline_and_foreign_content():
    client = create_app(get_papers_index()).test_client()
    for path in ALL_PATHS:
        with client.get(path) as response:
            policy = response.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'")
            assert "unsafe" not in policy
            assert response.headers["X-Content-Type-Options"] == "nosniff"


@pytest.fixture
def served_apps(monkeypatch):
    """The apps that `serve` would have run."""
    apps = []
    monkeypatch.setattr(
        server.waitress, "create_server", lambda app, **_: SimpleNamespace(run=lambda: apps.append(app))
    )
    return apps


def test_serve_accepts_a_missing_index_and_rejects_a_damaged_one(served_apps, tmp_path):
    serve(tmp_path / "missing", port=0)
    write_files(tmp_path / "damaged", {"manifest.ire": b"not a manifest"})
    with pytest.raises(DamagedIndexError):
        serve(tmp_path / "damaged", port=0)
    assert len(served_apps) == 1


@pytest.mark.parametrize("token", ["", " ", "\t\n"])
def test_an_empty_token_is_refused_from_the_option_and_the_environment(served_apps, token):
    command = ["serve", "-i", str(get_papers_index().path), "--port", "0"]
    for arguments, variable in (([], token), (["--public"], token), (["--token", token], "sesame")):
        result = CliRunner().invoke(app, command + arguments, env={"IR_ENGINE_TOKEN": variable})
        assert result.exit_code == 2
        assert "IR_ENGINE_TOKEN is empty" in result.stderr
    assert not served_apps
    assert CliRunner().invoke(app, [*command, "--token", "sesame"], env={"IR_ENGINE_TOKEN": token}).exit_code == 0
    assert served_apps[0].test_client().get("/").status_code == 401


def test_a_port_in_use_is_an_error_unless_none_was_named(served_apps, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(UsageError, match=f"Port {port} is in use"):
            serve(get_papers_index().path, port=port)
        monkeypatch.setattr(server, "_DEFAULT_PORTS", [port, 0])
        serve(get_papers_index().path)
    stderr = capsys.readouterr().err
    assert "Serving on http://127.0.0.1:" in stderr
    assert f":{port}/" not in stderr
    assert len(served_apps) == 1


@pytest.mark.parametrize("public", [False, True])
def test_a_token_is_generated_for_a_non_loopback_host_unless_public(served_apps, monkeypatch, public):
    monkeypatch.setattr(server, "is_loopback", lambda _: False)  # So that the test listens on nothing else.
    urls = []
    serve(get_papers_index().path, port=0, public=public, announce=urls.append)
    client = served_apps[0].test_client()
    assert client.get("/", **REMOTE).status_code == (200 if public else 401)
    assert client.get(urls[0], follow_redirects=True).status_code == 200
