"""The numba decorators, intrinsics and kernel cache."""
