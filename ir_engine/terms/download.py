"""Fetching the English tagging model, once, into the user's cache."""

import asyncio
import hashlib
import tempfile
import time
from pathlib import Path

import platformdirs

from ir_engine.util.executor import run_in_daemon_thread
from ir_engine.util.progress import logger

MODEL = "en_core_web_sm"
VERSION = "3.8.0"
CHANNEL = "conda-forge"
ARCHIVE_NAME = f"spacy-model-{MODEL}-{VERSION}-pyhd8ed1ab_0.conda"
SHA256 = "27649bd0e680285e186c71d8e3e7ac393a6ead2b857b5fb45e391579280e4121"

# Both limit the time without data. The transfer as a whole has no timeout.
FIRST_BYTE_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 30.0


def fetch_model() -> Path:
    """Return the model's cache directory, downloading it if it is missing. Two processes may do so concurrently."""
    directory = platformdirs.user_cache_path("ir-engine", appauthor=False) / f"{MODEL}-{VERSION}"
    if directory.is_dir():
        return directory
    from rattler import package_streaming

    directory.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=directory.parent).close()  # A read-only cache fails before the transfer.
    # The caller's thread may have an event loop of its own.
    archive = run_in_daemon_thread(lambda: asyncio.run(_download_archive())).result()
    if hashlib.sha256(archive).hexdigest() != SHA256:
        raise ValueError("the download fails its checksum")
    with tempfile.TemporaryDirectory(dir=directory.parent, ignore_cleanup_errors=True) as staging:
        Path(staging, ARCHIVE_NAME).write_bytes(archive)
        package_streaming.extract(Path(staging, ARCHIVE_NAME), Path(staging, "package"))
        try:
            Path(staging, "package", "site-packages", MODEL, directory.name).rename(directory)
        except OSError:
            if not directory.is_dir():  # Otherwise another process was first.
                raise
    return directory


class _ResponseBuffer:
    """Collects a response body, and the time of its latest chunk."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.last_activity_time = time.monotonic()

    def write(self, chunk: bytes) -> int:
        if not self.content:
            logger.warning(f"Fetching the spaCy model {MODEL} (13 MB) from {CHANNEL}. This happens once.")
        self.last_activity_time = time.monotonic()
        self.content += chunk
        return len(chunk)


async def _download_archive() -> bytearray:
    from rattler import Channel, Client, package_streaming

    client, url = Client(), f"{Channel(CHANNEL).base_url}noarch/{ARCHIVE_NAME}"
    buffer = _ResponseBuffer()
    transfer = asyncio.create_task(package_streaming.download_to_writer(client, url, buffer))
    while not transfer.done():
        timeout_seconds = READ_TIMEOUT_SECONDS if buffer.content else FIRST_BYTE_TIMEOUT_SECONDS
        remaining_seconds = buffer.last_activity_time + timeout_seconds - time.monotonic()
        if remaining_seconds <= 0:  # `asyncio.run` cancels the transfer.
            raise TimeoutError(f"{CHANNEL} sent no data for {timeout_seconds:g} seconds")
        await asyncio.wait([transfer], timeout=min(remaining_seconds, READ_TIMEOUT_SECONDS))
    transfer.result()
    return buffer.content
