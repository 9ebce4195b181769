"""Kernels for inner loops."""

from typing import Any, cast

from lightloom.base.kernel import Function, kernel


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates no array. It is inlined, and counts no references, so tuples of arrays are free."""
    compiled = kernel(function)
    cast(Any, compiled).targetoptions.update(_nrt=False, forceinline=True)
    return compiled
