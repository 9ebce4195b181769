"""One dataclass gives a function its typed keywords, and a command its options.

A field that carries a `Flag` or an `Argument` is offered on the command line. The others are for Python only.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike

Fields = ParamSpec("Fields")
Options = TypeVar("Options")
Result = TypeVar("Result")


class Flag:
    """How a field is given on the command line. `names` and `settings` are those of `typer.Option`.

    A field is typed there as its own number, truth value or path, and otherwise as text, unless `typed_as`
    says how. `read` turns what was typed into the field's value.
    """

    def __init__(
        self,
        help: str,
        *names: str,
        typed_as: Any = None,
        read: Callable[[Any], Any] | None = None,
        **settings: Any,
    ) -> None:
        self.names, self.typed_as, self.read = names, typed_as, read
        self.settings = {"help": help, **settings}


class Argument(Flag):
    """A field that is given by its position."""


def takes(
    options: Callable[Fields, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Fields, Result]]:
    """Callers give the fields of `options` as arguments, and the function receives them as one record."""

    def decorate(function: Callable[[Options], Result]) -> Callable[Fields, Result]:
        @wraps(function)
        def call(*arguments: Fields.args, **keywords: Fields.kwargs) -> Result:
            return function(options(*arguments, **keywords))

        vars(call)["__signature__"] = signature(options).replace(
            return_annotation=function.__annotations__["return"]
        )
        return call

    return decorate


def pairs(options: list[str] | None, where: str) -> dict[str, object]:
    """Read an option that is repeated, each time as NAME=VALUE."""
    for option in options or ():
        if "=" not in option:
            raise InputError(f"{where}: {option!r} has no value. Write it like NAME=VALUE.")
    return {name: value for name, _, value in (option.partition("=") for option in options or ())}


def pairs_flag(help: str, name: str, metavar: str = "KEY=VALUE") -> Flag:
    return Flag(help, name, typed_as=list[str], read=lambda typed: pairs(typed, name), metavar=metavar)


ClusterSource = PathLike | Mapping[str, object]
ClusterHardware = Annotated[
    ClusterSource | None,
    Flag("Take the hardware from a cluster file. Options given beside it win.", typed_as=Path),
]
Seed = Annotated[int, Flag("The same inputs and seed give the same result.", min=0)]
