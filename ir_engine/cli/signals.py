"""Termination signals as exceptions, so that a command removes its scratch files and partial outputs."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_SIGNALS = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]


class Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so code that handles KeyboardInterrupt, such as the web server, stops cleanly."""

    def __init__(self, signal_number: int) -> None:
        self.signal = signal.Signals(signal_number)


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM or SIGHUP. A signal that is ignored, as under nohup, stays ignored."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in _SIGNALS:
                if signal.getsignal(signal_number) == signal.SIG_DFL:
                    stack.callback(signal.signal, signal_number, signal.signal(signal_number, _raise_terminated))
        yield


def _raise_terminated(signal_number: int, _frame: FrameType | None) -> None:
    # A second signal must not abort the cleanup that the first one started.
    error = sys.exception()
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            return
        error = error.__context__
    raise Terminated(signal_number)
