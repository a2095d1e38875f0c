"""Values that are computed once for an immutable owner, such as a commit or a file, and released with it."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, Protocol, cast

from cachetools import LRUCache, cached


class OwnerCache:
    """A thread-safe cache without eviction, in which each value is computed once."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Only callers that request the same `key` wait for `compute`."""
        if key not in self.values:
            with self._locks.setdefault(key, threading.RLock()):
                if key not in self.values:
                    self.values[key] = compute()
        return cast("Value", self.values[key])


class CacheOwner(Protocol):
    @property
    def cache(self) -> OwnerCache: ...


def cached_on_owner[Owner: CacheOwner, **Arguments, Value](
    function: Callable[Concatenate[Owner, Arguments], Value],
) -> Callable[Concatenate[Owner, Arguments], Value]:
    """Cache `function(owner, *arguments)` in `owner.cache`. The arguments must be positional and hashable."""

    @wraps(function)
    def get_value(owner: Any, *arguments: Any) -> Any:
        try:
            return owner.cache.values[function, arguments]
        except KeyError:
            pass
        return owner.cache.get_or_compute((function, arguments), lambda: function(owner, *arguments))  # type: ignore[call-arg]

    return get_value  # type: ignore[return-value]


def lru_cached_on_owner[Function: Callable[..., Any]](
    max_size: int, get_size: Callable[[Any], int] | None = None
) -> Callable[[Function], Function]:
    """Like `cached_on_owner`, with least-recently-used eviction. A value has size 1, unless `get_size` is given."""

    def decorate(function: Function) -> Function:
        @cached_on_owner
        def get_cached_function(_: CacheOwner) -> Callable[..., Any]:
            # The keys omit the owner: a reference cycle would keep its files open.
            cache: LRUCache[Hashable, Any] = LRUCache(max_size, get_size)
            return cached(cache, key=lambda _, *arguments: arguments, lock=threading.Lock())(function)

        @wraps(function)
        def get_value(owner: CacheOwner, *arguments: Any) -> Any:
            return get_cached_function(owner)(owner, *arguments)

        return cast("Function", get_value)

    return decorate
