"""The application factory."""

import os
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from flask import Flask
from flask.json.provider import DefaultJSONProvider
from flask_openapi.openapi import OpenAPI
from pydantic_core import from_json

from ir_engine import Index

from .access import AccessPolicy, add_security_headers
from .api import api
from .compare_page import compare_page
from .cors import parse_origins
from .document_pages import document_pages
from .duplicate_pages import duplicate_pages
from .error_handlers import ERROR_HANDLERS, handle_validation_error
from .index_pages import index_pages
from .original_files import original_files
from .parameters import MAX_BODY_BYTES, reject_unknown_parameters
from .proxy import ForwardedSchemeMiddleware
from .responses import ErrorResponse, make_json_response
from .search_pages import search_pages
from .site import Site
from .templating import configure_templates


class _JsonProvider(DefaultJSONProvider):
    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        """Pydantic's parser limits nesting. The standard one would overflow the stack."""
        return from_json(s)


def create_app(
    index: Index | str | os.PathLike[str],
    *,
    token: str | None = None,
    public: bool = False,
    cors: Iterable[str] = (),
    serve_originals: bool = False,
    trusted_proxies: Iterable[str] = (),
) -> Flask:
    """Return a read-only WSGI app for the latest commit of an index. By default it accepts only local clients.

    Args:
        index: An `Index`, or the path of one. It need not exist yet.
        token: Accept any client that sends this token.
        public: Accept any client.
        cors: The origins, such as "https://docs.example.org", whose scripts may call the API.
        serve_originals: Let every accepted client get original files. By default only a local one does.
        trusted_proxies: The IP addresses or networks, besides loopback, of proxies that may report HTTPS.
    """
    access = AccessPolicy(token, public, parse_origins(cors))
    app = OpenAPI(
        __package__ or __name__,
        info={"title": "ir-engine", "version": version("ir-engine")},
        security_schemes={"token": {"type": "http", "scheme": "bearer"}},
        openapi_extensions={
            "openapi": "3.1.0",  # The document uses nothing from 3.2, which fewer clients read.
            "security": [{"token": []}] if token else [],
        },
        validation_error_status=400,
        validation_error_model=ErrorResponse,
        validation_error_callback=handle_validation_error,
        doc_ui=False,
    )
    app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES, MAX_FORM_MEMORY_SIZE=MAX_BODY_BYTES)
    app.wsgi_app = ForwardedSchemeMiddleware(app.wsgi_app, trusted_proxies)  # type: ignore[method-assign]
    app.json = _JsonProvider(app)
    app.extensions["ir_engine"] = Site(index, access, serve_originals)
    app.before_request(access.authorize_request)
    app.before_request(reject_unknown_parameters)
    app.after_request(access.add_cors_headers)
    app.after_request(add_security_headers)
    for error_class, handler in ERROR_HANDLERS.items():
        app.register_error_handler(error_class, handler)
    configure_templates(app.jinja_env)
    for blueprint in (search_pages, document_pages, original_files, duplicate_pages, compare_page, index_pages):
        app.register_blueprint(blueprint)
    app.register_api(api)
    app.add_url_rule("/api/openapi.json", "openapi", lambda: make_json_response(app.api_doc))
    return app
