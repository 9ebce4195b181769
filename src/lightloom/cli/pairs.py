"""Options that are repeated, each as NAME=VALUE."""

from lightloom.base.errors import InputError


def pairs(options: list[str] | None, where: str) -> dict[str, object]:
    for option in options or ():
        if "=" not in option:
            raise InputError(f"{where}: {option!r} has no value. Write it like NAME=VALUE.")
    return {name: value for name, _, value in (option.partition("=") for option in options or ())}
