"""Numba compilation: decorators, the kernel cache, intrinsics and threads."""
