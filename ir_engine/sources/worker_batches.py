"""Running many small extractions with few round trips to a worker process."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ir_engine.sources.records import ExtractionError
from ir_engine.sources.worker_process import call_extractor, run_in_subprocess

_MAX_BATCH_BYTES, _MAX_BATCH_LENGTH = 1 << 20, 128
# A worker returns a partial batch after this long. That bounds the size of its results, and leaves each request
# almost its whole timeout.
_MAX_BATCH_SECONDS = 0.1


@dataclass(frozen=True)
class Request[Result]:
    """The call `extract(data)`. `error_prefix` precedes the cause of its failure."""

    extract: Callable[[bytes], Result]
    data: bytes
    error_prefix: str = ""


def map_in_subprocess[Result](items: Iterable[Request[Result] | str | None]) -> Iterator[Result | str | None]:
    """Yield `items`, with each request replaced by its result or the cause of its failure.

    A crash or a timeout fails only the request that caused it. No worker is held while the caller runs.
    """
    for batch in _group_items(items):
        responses = _run_batch([item for item in batch if isinstance(item, Request)])
        for item in batch:
            if isinstance(item, Request):
                response = next(responses)
                yield f"{item.error_prefix}{response}" if isinstance(response, ExtractionError) else response
            else:
                yield item


def _group_items[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    """Yield consecutive batches. A request of over _MAX_BATCH_BYTES is alone in its batch."""
    batch, batch_bytes = list[Item](), 0
    for item in items:
        size = len(item.data) if isinstance(item, Request) else 0
        if batch_bytes + size > _MAX_BATCH_BYTES or len(batch) == _MAX_BATCH_LENGTH:
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += size
    yield batch


def _run_batch[Result](requests: list[Request[Result]]) -> Iterator[Result | ExtractionError]:
    while len(requests) > 1:
        try:
            responses = run_in_subprocess(partial(_serve_batch, _MAX_BATCH_SECONDS), pickle.dumps(requests))
        except ExtractionError:
            break  # The worker died. Separate calls identify the request that caused it.
        yield from responses
        requests = requests[len(responses) :]
    for request in requests:
        try:
            yield run_in_subprocess(request.extract, request.data)
        except ExtractionError as error:
            yield error


def _serve_batch(max_seconds: float, pickled_requests: bytes) -> list[Any]:
    """In a worker process, return the responses to the first requests: at least one."""
    responses, deadline = [], time.monotonic() + max_seconds
    for request in pickle.loads(pickled_requests):
        responses.append(call_extractor(request.extract, request.data))
        if time.monotonic() >= deadline:
            break
    return responses
