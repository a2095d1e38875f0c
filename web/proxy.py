"""Detection of HTTPS behind a reverse proxy that terminates TLS."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.http import parse_options_header

from ir_engine.errors import UsageError

from .access import is_loopback


class ForwardedSchemeMiddleware:
    """Sets the URL scheme to https if a peer on loopback or in `trusted_proxies` reports that its client used it.

    No other forwarded value is used. A proxy passes on the headers that it does not set, so a client could forge them.
    """

    def __init__(self, app: WSGIApplication, trusted_proxies: str | Iterable[str]) -> None:
        self._app = app
        addresses = [trusted_proxies] if isinstance(trusted_proxies, str) else trusted_proxies
        self._networks = [_parse_network(address) for address in addresses]

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if _get_forwarded_scheme(environ) == "https" and self._is_trusted(environ.get("REMOTE_ADDR") or "localhost"):
            environ["wsgi.url_scheme"] = "https"
        return self._app(environ, start_response)

    def _is_trusted(self, peer: str) -> bool:
        if is_loopback(peer):
            return True
        try:
            address = ip_address(peer)
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._networks)


def _parse_network(address: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(address.strip(), strict=False)
    except ValueError:
        raise UsageError(
            f"Each trusted proxy must be an IP address or a network, such as 10.0.0.5 or 10.0.0.0/24, not {address!r}."
        ) from None


def _get_forwarded_scheme(environ: WSGIEnvironment) -> str:
    """Return the scheme of the first hop, which is the browser's, or "" if no header has one."""
    scheme: str = environ.get("HTTP_X_FORWARDED_PROTO", "").partition(",")[0]
    if not scheme and (forwarded := environ.get("HTTP_FORWARDED")):
        scheme = parse_options_header(f"hop;{forwarded.partition(',')[0]}")[1].get("proto", "")
    return scheme.strip().lower()
