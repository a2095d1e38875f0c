"""Cross-origin resource sharing: which other sites' scripts may read the API's responses."""

import re
from collections.abc import Iterable

from flask import request
from werkzeug.wrappers import Response

from ir_engine.errors import UsageError

ANY_ORIGIN = "*"
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?/?")
_DEFAULT_PORTS = {"http": 80, "https": 443}
# Access-Control-Allow-Credentials is never sent, so another site cannot use a visitor's token cookie.
_PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "600",
}


def parse_origins(origins: str | Iterable[str]) -> frozenset[str]:
    """Return the origins in the form in which browsers send them."""
    return frozenset(map(_normalize_origin, [origins] if isinstance(origins, str) else origins))


def _normalize_origin(origin: str) -> str:
    if origin == ANY_ORIGIN:
        return origin
    if not (match := _ORIGIN.fullmatch(origin.strip().lower())):
        raise UsageError(
            "Each cors origin must be a scheme and an ASCII host name, with an optional port and no path or wildcard, "
            f"such as https://docs.example.org, not {origin!r}."
        )
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" + (f":{int(port)}" if port and int(port) != _DEFAULT_PORTS.get(scheme) else "")


def has_allowed_origin(origins: frozenset[str]) -> bool:
    origin = request.environ.get("HTTP_ORIGIN")
    return origin is not None and (origin in origins or ANY_ORIGIN in origins)


def is_preflight_request() -> bool:
    return request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers


def add_cors_headers(response: Response, origins: frozenset[str]) -> None:
    response.vary.add("Origin")
    if has_allowed_origin(origins):
        response.access_control_allow_origin = ANY_ORIGIN if ANY_ORIGIN in origins else request.origin
        response.headers["Access-Control-Expose-Headers"] = "Content-Disposition, Retry-After"
        if is_preflight_request():
            response.headers.update(_PREFLIGHT_HEADERS)
