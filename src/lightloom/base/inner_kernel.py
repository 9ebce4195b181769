"""Helpers of kernels."""

from typing import Any, cast

from lightloom.base.kernel import Function
from lightloom.base.lean_kernel import lean_kernel


def inner_kernel(function: Function) -> Function:
    """A lean kernel that is inlined into its callers, since a call would copy every array of its tuples."""
    compiled = lean_kernel(function)
    cast(Any, compiled).targetoptions["forceinline"] = True
    return compiled
