"""The exceptions that ir-engine raises. Each message names the cause and, where there is one, the remedy."""


class IREngineError(Exception):
    """The base class of every exception that ir-engine raises deliberately."""


class UsageError(IREngineError, ValueError):
    """An argument is invalid, or the index does not support the requested operation."""


class SourceError(IREngineError):
    """A source is missing, unreadable, ambiguous or empty."""


class QueryError(IREngineError, ValueError):
    """A query cannot be parsed, or exceeds a limit."""


class NotFoundError(IREngineError, LookupError):
    """The index has no such document, word or field."""


class StoreError(IREngineError):
    """An index cannot be opened or written."""


class NoIndexError(StoreError):
    """There is no index at the path."""


class DamagedIndexError(StoreError):
    """A file of the index is missing or corrupt."""
