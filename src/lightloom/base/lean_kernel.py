"""Kernels for inner loops."""

from typing import Any, cast

from lightloom.base.kernel import Function, kernel


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates no array. Inlined and without reference counts, its tuples cost nothing."""
    compiled = kernel(function)
    cast(Any, compiled).targetoptions.update(_nrt=False, forceinline=True)
    return compiled
