"""A section of a file that users write, declared as a frozen record with one line for each key.

`validation` builds a Pydantic model from each record when a file is first read. The records themselves are
plain dataclasses, so a command that only needs their defaults never waits for Pydantic to load.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, dataclass_transform

from lightloom.base.errors import InputError, choose
from lightloom.spec.catalogue.switches import ASSUMPTION
from lightloom.spec.values import Value

Record = TypeVar("Record")


@dataclass(frozen=True, slots=True)
class Assumption:
    name: str
    value: str
    source: str


class Each(NamedTuple):
    """A mapping whose values are all of one kind."""

    names: Collection[str] | None  # None allows any
    kind: "Kind"


class Key(NamedTuple):
    kind: "Kind"
    default: Any  # MISSING if the key is required; None if it is optional, or other keys decide it
    about: str
    name: str = ""  # in the file; by default the field's, without its unit
    source: str | None = ASSUMPTION  # of the default; None keeps it off the list of assumed defaults
    absent: str = ""  # the default in words; that list shows it for a value of None
    example: str = ""


def key(kind: "Kind", default: Any, about: str, **more: Any) -> Any:
    """A field that a key of the file sets. `more` are the other fields of `Key`."""
    metadata = {"key": Key(kind, default, about, **more)}
    return field(default_factory=lambda: default, metadata=metadata)


def required(kind: "Kind", example: str, about: str, **more: Any) -> Any:
    """`about` is a noun phrase, since the refusal reads "Give <about>, like <example>"."""
    return field(metadata={"key": Key(kind, MISSING, about, example=example, **more)})


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclass(frozen=True, kw_only=True)
class Section:
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # the keys that were stated

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        dataclass(cls, frozen=True, kw_only=kw_only)

    @classmethod
    @cache
    def declared(cls) -> dict[str, Key]:
        """The keys, by the field that each sets."""
        keys = {each.name: each.metadata["key"] for each in fields(cls) if each.metadata}
        return {
            name: own._replace(name=own.name or re.sub("_(s|w|bytes)$", "", name))
            for name, own in keys.items()
        }

    @classmethod
    @cache
    def groups(cls) -> dict[str, list[str]]:
        """The section's own keys, each with those that are declared within it as `group.key`."""
        names = [own.name.split(".") for own in cls.declared().values()]
        return {group: [name[1] for name in names if name[0] == group and name[1:]] for group, *_ in names}

    @classmethod
    def read(cls, content: object, where: str = "", folder: Path = Path()) -> Self:
        """From what YAML gives. Paths are relative to `folder`, and refusals start with `where`."""
        from lightloom.spec.validation import validated

        return validated(cls, content, where, folder)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """As if a file had stated these fields."""
        return cls(**values, given=frozenset(cls.declared()[name].name for name in values)).checked()

    @classmethod
    def expanded(cls, content: Any) -> object:
        """A section that has a short form spells it out here."""
        return content

    def checked(self) -> Self:
        """A section checks its keys against each other here, raising `refusal`."""
        return self

    def stated(self) -> dict[str, Any]:
        """The fields that the file set."""
        return {name: getattr(self, name) for name, own in self.declared().items() if own.name in self.given}

    def filled(self, **usual: Any) -> Self:
        """With these values for the fields that the file did not set."""
        return replace(self, **usual | self.stated())

    def as_given(self, **values: Any) -> Self:
        """As if the file had stated these fields too."""
        return replace(self, **values, given=self.given | {self.declared()[name].name for name in values})

    def into(self, record: type[Record], **changes: Any) -> Record:
        """Another record, which takes the fields that have the same name here."""
        names = {each.name for each in fields(record)}  # type: ignore[arg-type]
        return record(**{name: value for name, value in vars(self).items() if name in names} | changes)

    def assumed(self, where: str, **sources: str) -> Iterator[Assumption]:
        """The keys that the file left out, with their values here. `sources` replace the declared ones."""
        for name, own in self.declared().items():
            value, place = getattr(self, name), f"{where}.{own.name}".lstrip(".")
            if not own.source:
                continue
            if isinstance(value, Section):
                yield from value.assumed(place)
            elif isinstance(own.kind, Value) and own.name not in self.given:
                shown = own.absent if value is None else own.kind.show(value)
                if shown:
                    yield Assumption(place, shown, sources.get(name, own.source))


Kind = Value[Any] | type[Section] | Each | list[type[Section]]


def refusal(name: str, problem: str) -> InputError:
    """For a key of the section that is being read. The section's own place is put before it."""
    return InputError(f".{name}: {problem}")


def spelled(content: object, names: Collection[str], where: str = "", like: str = "") -> dict[str, Any]:
    """Keys match in any letter case and with any separators. An empty value counts as absent."""
    if not isinstance(content, Mapping | None):
        raise InputError(f"{where}: needs keys and values, like {{{like or f'{next(iter(names))}: ...'}}}.")
    given = content or {}
    if any(isinstance(name, int) and value is None for name, value in given.items()):
        raise InputError(f"{where}: a comma ends a value inside braces. Write numbers like 2048 or 0.5.")
    values = {choose(where, name, names): value for name, value in given.items()}
    if len(values) < len(given):
        raise InputError(f"{where}: one key is given in two spellings. Keep one.")
    return {name: values[name] for name in names if values.get(name) is not None}
