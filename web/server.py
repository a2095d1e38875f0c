"""Runs the app on the waitress WSGI server."""

import errno
import gc
import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import urlencode

import waitress
from flask import Flask

from ir_engine import Index, NoIndexError, UsageError
from ir_engine.util.progress import logger
from ir_engine.util.validation import validate_integer

from .access import is_loopback
from .app import create_app
from .connections import Channel, close_inactive_channels, get_connection_limit
from .jobs import MAX_WAITING_REQUESTS
from .parameters import MAX_BODY_BYTES

_DEFAULT_PORTS = range(8000, 8020)


def serve(
    index_path: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: str | None = None,
    public: bool = False,
    cors: Iterable[str] = (),
    serve_originals: bool = False,
    trusted_proxies: Iterable[str] = (),
    open_browser: bool = False,
    announce: Callable[[str], None] | None = None,
) -> None:
    """Serve an index until Ctrl-C.

    Args:
        index_path: The index directory. The index need not exist yet.
        host: The address to listen on.
        port: The port. The default is the first free one from 8000.
        token: The token that clients must send. One is generated if `host` is not loopback and `public` is false.
        public: Accept any client, without a token.
        cors: The origins, such as "https://docs.example.org", whose scripts may call the API.
        serve_originals: Let every accepted client get original files. By default only a local one does.
        trusted_proxies: The IP addresses or networks, besides loopback, of proxies that may report HTTPS.
        open_browser: Whether to open the site in a browser.
        announce: Called with the URL once the server listens.
    """
    try:
        Index.open(index_path)
    except NoIndexError as error:
        logger.warning("%s", error)  # The pages show this too, until the index exists.
    with _open_listener(host, port) as listener:
        address, port = listener.getsockname()[:2]
        is_token_generated = token is None and not public and not is_loopback(address)
        token = secrets.token_urlsafe(24) if is_token_generated else token
        app = create_app(
            index_path,
            token=token,
            public=public,
            cors=cors,
            serve_originals=serve_originals,
            trusted_proxies=trusted_proxies,
        )
        _warm_up(app, token)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Queued requests are normal under load.
        logging.getLogger("waitress").addFilter(lambda record: "connection limit" not in record.getMessage())
        server = waitress.create_server(
            app,
            sockets=[listener],
            threads=2 * MAX_WAITING_REQUESTS,  # Slow jobs can block only half of them.
            ident="ir-engine",
            max_request_body_size=8 * MAX_BODY_BYTES,  # Below this, the app sends a 413 that states its limit.
            connection_limit=get_connection_limit(),
            cleanup_interval=0,  # Call `maintenance` in each iteration of the loop.
            asyncore_use_poll=True,  # select() rejects file descriptors from 1024.
            clear_untrusted_proxy_headers=False,  # `AccessPolicy` detects a proxy by them.
        )
        server.channel_class = Channel
        server.maintenance = partial(close_inactive_channels, server)
        url_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        url = f"http://{f'[{url_host}]' if ':' in url_host else url_host}:{port}/"
        login_url = f"{url}?{urlencode({'token': token})}" if token else url
        printed_url = login_url if is_token_generated else url
        scope = "" if url_host == address else " and on every other address of this machine"
        print(f"Serving on {printed_url}{scope} (Ctrl-C stops it)", file=sys.stderr, flush=True)
        if announce:
            announce(printed_url)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(login_url,), daemon=True).start()
        gc.freeze()  # The objects loaded so far are permanent, so the collector can skip them.
        gc.set_threshold(2000)  # Python's default, which the command line had raised.
        server.run()


def _open_listener(host: str, port: int | None) -> socket.socket:
    ports = _DEFAULT_PORTS if port is None else [validate_integer("port", port, 0, 65535)]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            return socket.create_server((host.strip("[]"), port), family=family)
        except (OSError, TypeError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
                raise UsageError(
                    f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
                ) from None
    raise UsageError(f"Port {ports[0]} is in use. Stop the process that uses it, or choose another with --port.")


def _warm_up(app: Flask, token: str | None) -> None:
    """Load the kernels, templates and vocabulary of the main pages, so that the first request is fast."""
    client = app.test_client()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    for hit in client.get("/api/search?q=*&k=1", headers=headers).get_json().get("hits", ()):
        # The unknown word loads the spelling corrector.
        parameters = {"id": hit["id"], "q": " ".join([*hit["snippet"].split()[:6], "misspeltt"])}
        for path in ("/", "/document"):
            client.get(path, query_string=parameters, headers=headers)
