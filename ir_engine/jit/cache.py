"""How numba compiles and caches kernels. Besides `intrinsics`, this is the only user of numba's internals.

The fingerprint and the checksums keep stale or corrupt machine code from being loaded. Everything marked
"Optimization" only saves time and can be deleted by itself; `benchmarks/compilation.py` measures each by that name.
"""

import gc
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from ir_engine.jit.fingerprint import compute_fingerprint
from ir_engine.util.progress import logger

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # Optimization no_cfunc_wrapper: no function is passed as a value.
}
_INTERNAL_OPTIONS = {
    "no_cpython_wrapper": True,  # Optimization no_cpython_wrapper: Python never calls the machine code.
    "_nrt": False,  # Optimization no_nrt: no reference counting of array arguments.
}
_LIBRARY_VERSIONS = (numba.__version__, llvmlite.__version__, np.__version__)
_CHECKSUM_BYTES = 8


class _VerifiedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """numba's index (.nbi) and data (.nbc) files with checksums. Whatever fails verification is a cache miss."""

    def load(self, key: Any) -> Any:
        data_name = self._load_index().get(key)
        entry = data_name and self._read_verified(self._data_path(data_name))
        return entry[1] if entry and entry[0] == key else None

    def save(self, key: Any, data: Any) -> None:
        # The key has the signature and the CPU. numba numbers the files, so two machines could claim one name.
        data_name = f"{self._index_name.removesuffix('.nbi')}.{xxh3_64_hexdigest(repr(key).encode())}.nbc"
        self._write_verified(self._data_path(data_name), (key, data))
        self._write_verified(self._index_path, self._load_index() | {key: data_name})

    def _load_index(self) -> dict[Any, str]:
        return self._read_verified(self._index_path) or {}

    def _compute_checksum(self, payload: bytes) -> bytes:
        """Cover the context too, so that a file of another kernel or version is never unpickled."""
        return xxh3_64_digest(repr((self._index_name, self._source_stamp, _LIBRARY_VERSIONS)).encode() + payload)

    def _read_verified(self, path: str) -> Any:
        # Unpickling fails if a signature names a class that has since been moved.
        with suppress(OSError, ImportError, AttributeError):
            content = Path(path).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            return pickle.loads(payload) if checksum == self._compute_checksum(payload) else None
        return None

    def _write_verified(self, path: str, value: Any) -> None:
        payload = self._dump(value)
        with self._open_for_write(path) as file:
            file.write(self._compute_checksum(payload) + payload)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    has_logged_failure = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Optimization light_load: initialize only the runtime. numba imports the whole compiler and scipy.linalg."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            self._save_overload(signature, result)
        except OSError as error:
            if not _KernelCache.has_logged_failure:
                _KernelCache.has_logged_failure = True
                logger.warning(
                    f"The kernel cache {self.cache_path} cannot be written ({error.strerror}), so the next run "
                    "compiles again. Set NUMBA_CACHE_DIR to a writable directory."
                )


@cache
def _log_first_compilation() -> None:
    logger.warning("Compiling kernels for this machine. This happens once for each feature.")


@contextmanager
def _pause_gc() -> Iterator[None]:
    """Optimization pause_gc: the compiler allocates many objects, which each collection would traverse."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _KernelCompiler(Compiler):  # type: ignore[misc]
    """Runs after a cache miss, under numba's global compiler lock. Runs nest when one kernel calls another."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        _log_first_compilation()
        with _pause_gc():
            return super().compile_extra(function)


def compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Wrap `function` for calls from Python. It is compiled on the first call, and cached on disk."""
    # numba names its cache files after the function. The fingerprint covers this module too, through the imports.
    function.__qualname__ += f"_{compute_fingerprint(function.__module__)}"
    dispatcher = numba.jit(pipeline_class=_KernelCompiler, **_OPTIONS | options)(function)
    with suppress(RuntimeError):  # No cache directory is writable.
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Do nothing: the kernel that links this library optimizes it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    """Optimization link_only: stop at LLVM IR. numba would optimize and emit the code again at each call level."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx
        self.state.library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        # Callers find the code by its entry point, which has only to be unique and a built-in method.
        result = super().compile_extra(function)._replace(entry_point=object().__sizeof__)
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class _InternalDispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Optimization unliteral: compile once for all integers. numba would specialize on each constant argument."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)

    def __call__(self, *args: Any) -> Any:
        """Run the Python source, which unlike the compiled code may accept whole arrays."""
        return self.py_func(*args)


def compile_internal[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Wrap `function` for calls from compiled code. It is linked into each kernel that calls it, and cached there."""
    return cast(
        Function,
        _InternalDispatcher(function, {}, options | _OPTIONS | _INTERNAL_OPTIONS, pipeline_class=_LinkOnlyCompiler),
    )
