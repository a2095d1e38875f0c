"""The decorators that compile a function with numba. Python calls kernels, and kernels call internal functions."""

from collections.abc import Callable
from typing import Any

from ir_engine.jit.cache import compile_internal, compile_kernel


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call and cache it on disk. It releases the GIL."""
    return compile_kernel(function)


def gil_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that holds the GIL, since reacquiring it from other threads would take longer than the call."""
    return compile_kernel(function, nogil=False)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose floating-point operations may be reassociated and fused, so that its loops vectorize."""
    return compile_kernel(function, fastmath={"reassoc", "contract"})


def internal_function[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It has no reference counting, so it cannot allocate or return an array."""
    return compile_internal(function)


def inline_function[Function: Callable[..., Any]](function: Function) -> Function:
    """An internal function that is inlined at every call site. Python can call one that uses no intrinsic."""
    return compile_internal(function, forceinline=True)
