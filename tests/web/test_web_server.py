"""`ir-engine serve` as a process: inactive connections, a TLS proxy, and `--watch`."""

import json
import re
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from file_fixtures import write_files
from playwright.sync_api import expect
from typer.testing import CliRunner
from web_browser import require_program
from web_site import get_papers_index

from benchmarks.watch import wait_until
from ir_engine import UsageError
from ir_engine.cli.app import app
from ir_engine.web import create_app

resource = pytest.importorskip("resource")

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 60  # Below waitress's `channel_timeout`, which would close idle connections itself.
HTTPS_HEADER = {"X-Forwarded-Proto": "https"}
# The program's arguments follow the soft RLIMIT_NOFILE and the number of file descriptors to occupy.
SERVE_SCRIPT = """
import os, resource, runpy, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv.pop(1)), resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
for _ in range(int(sys.argv.pop(1))):
    os.open(os.devnull, os.O_RDONLY)
runpy.run_module("ir_engine", run_name="__main__")
"""


@contextmanager
def run_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def run_serve_command(*arguments, descriptor_limit=1024, occupied_descriptor_count=0):
    """Yield the port of a new server."""
    arguments = [descriptor_limit, occupied_descriptor_count, "serve", *arguments, "--port", 0, "--json"]
    with run_process([sys.executable, "-c", SERVE_SCRIPT, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        yield urlsplit(json.loads(process.stdout.readline())["url"]).port
    assert process.returncode == 0


def fetch_json(port, path):
    with closing(HTTPConnection(HOST, port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", path)
        return json.load(connection.getresponse())


@pytest.fixture
def connect():
    """Return a function that opens a connection, sends `data`, and reads nothing."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 4096), limits[1]))
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)

        def connect(port, data=b""):
            connection = stack.enter_context(socket.create_connection((HOST, port), TIMEOUT_SECONDS))
            connection.sendall(data)
            return connection

        yield connect


@pytest.mark.parametrize(
    "options",
    [{"descriptor_limit": 128}, {"descriptor_limit": 4096, "occupied_descriptor_count": 1100}],
    ids=["few descriptors", "descriptors beyond select"],
)
def test_thousands_of_idle_connections_do_not_block_other_clients(connect, options):
    index = get_papers_index()
    incomplete_requests = [
        b"",
        b"GET / HTTP/1.1\r\nHost: loc",
        b"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
    ]
    with run_serve_command("-i", index.path, **options) as port:
        for data in incomplete_requests:
            for _ in range(1000):
                connect(port, data)
            assert fetch_json(port, "/api/search?q=orbit")["total"] == index.search("orbit").total


def test_more_simultaneous_requests_than_the_connection_limit_all_succeed(connect):
    request = b"GET /api/search?q=orbit HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with run_serve_command("-i", get_papers_index().path, descriptor_limit=128) as port:
        for connection in [connect(port, request) for _ in range(300)]:
            with HTTPResponse(connection) as response:
                response.begin()
                assert json.load(response)["hits"]


def test_unread_responses_do_not_block_other_clients_and_outlast_idle_connections(build, connect):
    text = "kite " + "-" * 6_000_000  # More than the socket buffers hold.
    index = build([text], themes=0, phrases=False)
    request = b"GET /api/documents?id=a HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with run_serve_command("-i", index.path, descriptor_limit=64) as port:
        for _ in range(40):
            download = connect(port, request)
            assert download.recv(1, socket.MSG_PEEK)
        for _ in range(100):
            connect(port)
        assert fetch_json(port, "/api/search?q=*&k=0")["total"] == 1
        with HTTPResponse(download) as response:
            response.begin()
            assert json.load(response)["text"] == text


def test_watch_serves_added_changed_and_deleted_files(tmp_path):
    def wait_for_hits(query, expected_ids):
        path = f"/api/search?q={query}"
        wait_until(lambda: {hit["id"] for hit in fetch_json(port, path)["hits"]} == expected_ids)

    notes = tmp_path / "notes"
    write_files(notes, {"a.txt": "red kite", "b.txt": "grey heron"})
    with run_serve_command(notes, "-i", tmp_path / "index", "--watch") as port:
        wait_for_hits("kite", {"notes/a.txt"})
        write_files(notes, {"c.txt": "black kite"})
        wait_for_hits("kite", {"notes/a.txt", "notes/c.txt"})
        write_files(notes, {"a.txt": "purple heron"})
        wait_for_hits("heron", {"notes/a.txt", "notes/b.txt"})
        (notes / "b.txt").unlink()
        wait_for_hits("*", {"notes/a.txt", "notes/c.txt"})


@pytest.mark.parametrize(
    ("peer", "headers", "expected_scheme"),
    [
        ("127.0.0.1", HTTPS_HEADER, "https"),
        ("::1", {"X-Forwarded-Proto": "HTTPS, http"}, "https"),
        ("127.0.0.1", {"Forwarded": 'for="[2001:db8::1]:80";Proto="https", for=192.0.2.1;proto=http'}, "https"),
        ("192.0.2.7", HTTPS_HEADER, "https"),
        ("::ffff:192.0.2.7", {"Forwarded": "proto=https"}, "https"),
        ("127.0.0.1", {}, "http"),
        ("127.0.0.1", {"X-Forwarded-Proto": "javascript"}, "http"),
        ("127.0.0.1", {"X-Forwarded-Proto": "http", "Forwarded": "proto=https"}, "http"),
        ("198.51.100.7", {**HTTPS_HEADER, "X-Forwarded-For": "127.0.0.1"}, "http"),
        ("2001:db8::1", {"Forwarded": "for=127.0.0.1;proto=https"}, "http"),
        ("unknown", HTTPS_HEADER, "http"),
    ],
)
def test_only_a_trusted_proxy_sets_the_scheme(peer, headers, expected_scheme):
    client = create_app(get_papers_index(), token="sesame", trusted_proxies=["192.0.2.0/24"]).test_client()
    options = {"headers": {**headers, "X-Forwarded-Host": "other.example"}, "environ_base": {"REMOTE_ADDR": peer}}
    assert client.get("/opensearch.xml", **options).status_code == 401
    assert ("Secure" in client.get("/?token=sesame", **options).headers["Set-Cookie"]) == (expected_scheme == "https")
    assert f'template="{expected_scheme}://localhost/?q=' in client.get("/opensearch.xml", **options).text


@pytest.mark.parametrize("address", ["proxy.example", "*", "", "192.0.2.7:443"])
def test_a_trusted_proxy_must_be_an_address_or_network(address):
    with pytest.raises(UsageError, match=f"trusted proxy .* not {re.escape(repr(address))}"):
        create_app(get_papers_index(), trusted_proxies=address)


def test_the_trusted_proxy_option_reaches_the_app(monkeypatch):
    apps = []
    monkeypatch.setattr(
        "waitress.server.BaseWSGIServer.run", lambda server: (apps.append(server.application), server.close())
    )
    arguments = ["serve", "-i", str(get_papers_index().path), "--port", "0", "--public", "--trusted-proxy", "192.0.2.7"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    response = (
        apps[0].test_client().get("/opensearch.xml", headers=HTTPS_HEADER, environ_base={"REMOTE_ADDR": "192.0.2.7"})
    )
    assert "https://localhost/" in response.text


@pytest.fixture(scope="module")
def certificate_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("nginx")
    arguments = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out certificate.pem "
        f"-subj /CN={HOST} -addext subjectAltName=IP:{HOST}"
    )
    subprocess.run([require_program("openssl"), *arguments.split()], cwd=directory, check=True, capture_output=True)
    return directory


@pytest.fixture(scope="module")
def proxy_port(certificate_directory):
    """The port of an nginx that has the documented configuration, in front of a server with the token `sesame`."""
    nginx, directory = require_program("nginx"), certificate_directory
    manual = (Path(__file__).parents[2] / "docs/web.md").read_text("utf-8")
    with (
        run_serve_command("-i", get_papers_index().path, "--token", "sesame") as server_port,
        socket.create_server((HOST, 0)) as listener,
    ):
        port = listener.getsockname()[1]
        site = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
        for old, new in (
            ("listen 443", f"listen {HOST}:{port}"),
            (":8000;", f":{server_port};"),
            ("/etc/ssl/search", directory),
        ):
            assert old in site
            site = site.replace(old, str(new))
        temporary_paths = "".join(
            f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (directory / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {temporary_paths}\n{site}}}"
        )
        listener.close()
        with run_process([nginx, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
            # nginx writes its pid file after it starts to listen.
            wait_until(lambda: (directory / "nginx.pid").exists() or process.poll() is not None)
            yield port


def test_token_sign_in_behind_nginx(proxy_port, certificate_directory):
    context = ssl.create_default_context(cafile=certificate_directory / "certificate.pem")

    def send_request(path, headers, body=None):
        with closing(HTTPSConnection(HOST, proxy_port, timeout=TIMEOUT_SECONDS, context=context)) as connection:
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            return response, response.read().decode()

    forged_headers = {"X-Forwarded-Proto": "http", "X-Forwarded-Host": "other.example", "X-Forwarded-For": HOST}
    assert send_request("/?q=orbit&token=wrong", forged_headers)[0].status == 401
    response, _ = send_request("/?q=orbit&token=sesame", forged_headers)
    assert (response.status, response.headers["Location"]) == (303, "/?q=orbit")
    cookie, *attributes = response.headers["Set-Cookie"].split("; ")
    assert {"Secure", "HttpOnly"} <= set(attributes)
    _, description = send_request("/opensearch.xml", {**forged_headers, "Cookie": cookie})
    assert set(re.findall(r'template="(\w+://[^/]+)', description)) == {f"https://{HOST}:{proxy_port}"}
    body = '{"q": "orbit"}' + " " * 1_500_000  # Over nginx's default `client_max_body_size`.
    _, results = send_request("/api/search", {"Cookie": cookie, "Content-Type": "application/json"}, body)
    assert json.loads(results)["total"] == get_papers_index().search("orbit").total


def test_the_token_form_signs_in_a_browser_behind_nginx(browser, proxy_port):
    url = f"https://{HOST}:{proxy_port}/?q=orbit"
    with browser.new_page(ignore_https_errors=True) as page:
        page.goto(url)
        page.get_by_label("Token").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator(".hit")).to_have_count(10)
        expect(page).to_have_url(url)
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
