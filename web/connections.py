"""Connection handling for waitress, so that inactive clients cannot exhaust the connection limit."""

import os
import sys
from operator import attrgetter

from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer

# Each iteration of waitress's loop visits every connection, and select() on Windows takes at most 512 sockets.
_MAX_CONNECTIONS = 500


def get_connection_limit() -> int:
    """Return a limit that fits RLIMIT_NOFILE, given that large requests and responses each take a temporary file."""
    descriptor_limit = -1 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")
    return _MAX_CONNECTIONS if descriptor_limit < 0 else min(_MAX_CONNECTIONS, descriptor_limit // 4)


def close_inactive_channels(server: BaseWSGIServer, now: float) -> None:
    """Close the channels that timed out and, at `connection_limit`, the least recently active ones.

    Channels that wait to receive and those that wait to send each keep a third of the limit. The quotas are separate so
    that a burst of idle connections cannot truncate a slow download. A channel with a running request stays open.
    """
    BaseWSGIServer.maintenance(server, now)
    if len(server._map) < server.adj.connection_limit:
        return
    quota = max(1, server.adj.connection_limit // 3)
    receiving: list[Channel] = []
    sending: list[Channel] = []
    for channel in list(server.active_channels.values())[:-1]:  # The newest one's request may still be unread.
        if not channel.requests:
            (sending if channel.total_outbufs_len else receiving).append(channel)
    for channels in (receiving, sending):
        for channel in sorted(channels, key=attrgetter("last_activity"))[:-quota]:
            channel.will_close = True
            channel.handle_close()


class Channel(HTTPChannel):  # type: ignore[misc]
    def writable(self) -> bool:
        """False while a worker is sending. Otherwise waitress's loop spins on the socket and contends for the GIL.

        The worker wakes the loop if it leaves data unsent.
        """
        if 0 < self.total_outbufs_len <= self.adj.outbuf_high_watermark:
            if not self.outbuf_lock.acquire(blocking=False):
                return False
            self.outbuf_lock.release()
        return bool(super().writable())
