"""Kernels as other kernels call them, which takes far less compiling than a call from Python.

Numba gives every function a wrapper for Python and emits its machine code. It then links the function into
each caller, and emits it again. Here a callee has neither. A kernel cannot call itself.
"""

from typing import Any

import numba
from numba.core import codegen, compiler, types


def link_into_callers(compiled: Any) -> None:
    """Kernels that call `compiled` get a twin of it. Calls from Python are as before."""
    twin: Any = None

    def call_template(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        nonlocal twin
        try:
            if twin is None:
                options = compiled.targetoptions | {"no_cpython_wrapper": True}
                twin = numba.jit(pipeline_class=_CalleeCompiler, **options)(compiled.py_func)
            template = twin.get_call_template(tuple(map(_any_value, arguments)), keywords)
        except (AttributeError, TypeError):  # Numba has changed, so compile as it usually does
            return type(compiled).get_call_template(compiled, arguments, keywords)
        compiled.get_overload = twin.get_overload
        return template

    compiled.get_call_template = call_template


def _any_value(kind: Any) -> Any:
    """Numba would compile a callee anew for each constant that it is given."""
    return kind.literal_type if isinstance(kind, types.IntegerLiteral | types.BooleanLiteral) else kind


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        library = _InlinedLibrary if self.state.flags.forceinline else _LinkedLibrary
        self.state.library = library(self.state.targetctx.codegen(), "callee")
        self.state.targetctx.get_executable = _entry_point


def _entry_point(library: Any, *_: object) -> object:
    """Numba knows a callee by its entry point, which must be a built-in method. Nothing calls it."""
    library.finalize()
    return library.__sizeof__


class _LinkedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _finalize_final_module(self) -> None:
        """No machine code is emitted."""
        self._finalized = True


class _InlinedLibrary(_LinkedLibrary):
    def _optimize_final_module(self) -> None:
        """It is optimised as a part of its caller."""
