"""A command's options, from the dataclass that also gives its Python function's keywords."""

import os
from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, get_args

import typer

from lightloom.options.declare import Argument, Flag

Command = Callable[..., None]


def with_options(record: type) -> Callable[[Command], Command]:
    """The command takes the fields of `record` that carry a `Flag`, and gets those given as `**options`."""
    flags = {field.name: flag for field in fields(record) for flag in getattr(field.type, "__metadata__", ())}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(**typed: Any) -> None:
            for name, flag in flags.items():
                if typed[name] is None:
                    del typed[name]
                elif flag.read:
                    typed[name] = flag.read(typed[name])
            command(**typed)

        own = (p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD)
        listed = [*_parameters(record, flags), *(p.replace(kind=p.KEYWORD_ONLY) for p in own)]
        vars(call)["__signature__"] = Signature(listed)
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in listed}
        return call

    return decorate


def _parameters(record: type, flags: dict[str, Flag]) -> Iterator[Parameter]:
    for field in fields(record):
        if flag := flags.get(field.name):
            declared = (typer.Argument if isinstance(flag, Argument) else typer.Option)(
                *flag.names, **flag.settings
            )
            kind = flag.typed_as or _typed_as(get_args(field.type)[0])
            default = (
                Parameter.empty
                if field.default is MISSING
                else None
                if field.default == ()
                else field.default
            )
            yield Parameter(
                field.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, declared]
            )


def _typed_as(annotation: Any) -> Any:
    kinds = set(get_args(annotation) if isinstance(annotation, UnionType) else [annotation]) - {type(None)}
    if kinds == {str, os.PathLike[str]}:
        return Path
    return kinds.pop() if kinds in ({int}, {float}, {bool}) else str
