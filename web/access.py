"""Authentication, and the security headers of every response."""

import hmac
import ipaddress
import re
import secrets
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, urlencode

from flask import redirect, render_template, request
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized
from werkzeug.wrappers import Response

from ir_engine.errors import UsageError

from . import cors

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
]
_HOST_HEADER = re.compile(r"(?:\[(.*)\]|([^:]*))(?::\d*)?")
_PROXY_HEADER = re.compile(
    r"HTTP_(VIA|CDN_LOOP|(X_)?(ORIGINAL_)?FORWARDED(_.*)?|X_ENVOY_.*|(.*_)?(REAL|CLIENT|CONNECTING)_IP)"
)


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@lru_cache(64)
def _is_loopback_host_header(header: str) -> bool:
    # Flask's TRUSTED_HOSTS cannot match "[::1]".
    match = _HOST_HEADER.fullmatch(header)
    return bool(match and is_loopback(match[1] or match[2] or ""))


@dataclass(frozen=True)
class AccessPolicy:
    """With neither `token` nor `public`, only direct requests from and to a loopback address are accepted."""

    token: str | None
    public: bool
    cors_origins: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.token is not None and self.public:
            raise UsageError("A public site has no token. Give either token or public, not both.")
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise UsageError("token must be one or more printable ASCII characters, without spaces.")
        if cors.ANY_ORIGIN in self.cors_origins and self.token is None and not self.public:
            raise UsageError(
                "The cors origin * would let every site that you visit read the index. "
                "Name the origin, or also give a token or public."
            )

    @property
    def is_local_request(self) -> bool:
        """Whether the current request is known to come from the server's machine, not a proxy or another site."""
        return self.token is None and not (self.public or _is_proxied() or self._is_allowed_cross_origin_request())

    def _is_allowed_cross_origin_request(self) -> bool:
        return cors.has_allowed_origin(self.cors_origins) and is_api_request()

    def add_cors_headers(self, response: Response) -> Response:
        if self.cors_origins and is_api_request():
            cors.add_cors_headers(response, self.cors_origins)
        return response

    def authorize_request(self) -> Response | None:
        """Return None if the current request may proceed. Otherwise return or raise the response to send."""
        if self.token is not None:
            if cors.is_preflight_request() and self._is_allowed_cross_origin_request():
                return Response(status=204)  # A browser sends no Authorization header in a preflight.
            return _authorize_by_token(self.token)
        if not self.public:
            # DNS rebinding: another site can resolve its name to 127.0.0.1, but cannot change the Host header.
            if not _is_loopback_host_header(request.environ.get("HTTP_HOST", "localhost")):
                raise BadRequest("The Host header must name localhost. Other hosts need a token or public.")
            if not is_loopback(request.environ.get("REMOTE_ADDR") or "localhost"):
                raise Forbidden("This server accepts only local clients. Remote clients need a token or public.")
            if _is_proxied():
                raise Forbidden(
                    "This request came through a proxy: it has a forwarding header or uses HTTP/1.0. "
                    "Start the server with a token, or as public if the proxy authenticates visitors."
                )
        return None


def _authorize_by_token(token: str) -> Response | None:
    # Cookies are shared between ports, so the name includes the port.
    cookie_name = f"ir-engine-{request.environ.get('SERVER_PORT', '')}"
    cookie_value = hmac.new(token.encode(), b"cookie", "sha256").hexdigest()
    scheme, _, bearer_token = request.headers.get("Authorization", "").partition(" ")
    has_cookie = _matches_secret(request.cookies.get(cookie_name, ""), cookie_value) and "token" not in request.args
    if has_cookie or (scheme.lower() == "bearer" and _matches_secret(bearer_token.strip(), token)):
        return None
    if not _matches_secret(request.args.get("token", "").strip(), token):
        return _request_token()
    if is_api_request():
        return None
    # Exchange the token for a cookie, so that it does not stay in the address bar.
    query_string = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
    path = quote(request.root_path + request.path)  # A proxy would have to rewrite an absolute URL.
    response = redirect(f"{path}?{query_string}" if query_string else path, 303)
    response.set_cookie(cookie_name, cookie_value, httponly=True, samesite="Lax", secure=request.is_secure)
    return response


def _is_proxied() -> bool:
    # nginx adds no header unless configured to, but many versions default to HTTP/1.0, which no browser uses.
    return request.environ.get("SERVER_PROTOCOL") == "HTTP/1.0" or any(map(_PROXY_HEADER.fullmatch, request.environ))


def is_api_request() -> bool:
    return request.path.startswith("/api/")


def _matches_secret(value: str, secret: str) -> bool:
    return hmac.compare_digest(value.encode(errors="replace"), secret.encode())


def _request_token() -> Response:
    if is_api_request():
        raise Unauthorized("This server requires a token. Send the header `Authorization: Bearer TOKEN`.")
    nonce = secrets.token_urlsafe()  # The stylesheet requires the token too, so this page has an inline style.
    policy = _CONTENT_SECURITY_POLICY.replace("style-src 'self'", f"style-src 'nonce-{nonce}'")
    return Response(
        render_template("token.html", nonce=nonce), 401, {"Content-Security-Policy": policy}, mimetype="text/html"
    )


def add_security_headers(response: Response) -> Response:
    response.headers.extend(_SECURITY_HEADERS)
    response.headers.setdefault("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
    response.headers.setdefault("Cache-Control", "private, no-cache")
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
