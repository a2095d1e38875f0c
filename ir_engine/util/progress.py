"""Logging and progress reporting. Progress is reported only while a caller has installed a listener."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

AdvanceCallback = Callable[[float], None]
ProgressListener = Callable[[str, float | None], AbstractContextManager[AdvanceCallback]]

# One-line messages for the user. If logging is not configured, Python prints warnings to stderr.
logger = logging.getLogger("ir_engine")

_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


@contextmanager
def watch_progress(listener: ProgressListener) -> Iterator[None]:
    """Send the steps that start inside this block to `listener`."""
    with _listener.set(listener):
        yield


def track_step(label: str, total: float | None = None) -> AbstractContextManager[AdvanceCallback]:
    """Return a context manager for one step of `total` units. It yields a callback that takes each increment."""
    listener = _listener.get()
    return listener(label, total) if listener else nullcontext(lambda amount: None)
