"""The web pages and the JSON API: a read-only Flask app over one index."""

from .app import create_app
from .server import serve

__all__ = ["create_app", "serve"]
