"""The two ways in which Lightloom says no."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line: where, what, and how to repair it. Exit status 2."""


class CheckError(Exception):
    """Well-formed input that failed a check. Exit status 1."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The repair for a name that is not one of `known`."""
    names = list(known)
    close = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Use one of: {', '.join(names)}."


def choose(where: str, word: str, known: Iterable[str]) -> str:
    """The member of `known` that `word` spells, in any letter case and with any separators."""
    names = list(known)
    for name in names:
        if letters(name) == letters(str(word)):
            return name
    raise InputError(f"{where}: {word!r} is not known. {suggestion(str(word), names)}")


def printable(text: str) -> str:
    """One line, with nothing that a terminal would act on or that XML cannot hold."""
    return "".join(c if c.isprintable() else " " for c in text)


def letters(word: str) -> str:
    """What is left of a name without its letter case and separators."""
    return "".join(filter(str.isalnum, word.lower()))
