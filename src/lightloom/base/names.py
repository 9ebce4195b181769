"""The user's names for pods, nodes and switches, and the one rule by which files are matched to them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError, letters, printable

# Words that say only what kind of thing is numbered, so `pod3`, `p3` and `3` are the same pod.
_GENERIC = {
    "pod": ("pod", "p", "block"),
    "switch": ("switch", "sw", "ocs", "plane", "port", "uplink", "up", "u"),
    "node": ("node", "rank"),
}

Key = tuple[str | int, ...]


def name_key(name: str) -> Key:
    """Words and numbers in turn, without case, separators or leading zeros. It sorts gpu2 before gpu10."""
    parts = re.split(r"([0-9]{1,18})", unicodedata.normalize("NFKC", name).casefold())
    return tuple(int(part) if place % 2 else letters(part) for place, part in enumerate(parts))


@dataclass(frozen=True)
class Names:
    """Things in order. `noun` says what they are, and `where` which file named them."""

    labels: tuple[str, ...]
    noun: str
    where: str

    @classmethod
    def counted(cls, count: int, noun: str, where: str) -> Self:
        return cls(tuple(map(str, range(count))), noun, where)

    @classmethod
    def listed(cls, labels: Sequence[str], noun: str, where: str) -> Self:
        """From labels that each stand for a different thing."""
        first: dict[Key, int] = {}
        for place, label in enumerate(labels):
            if not letters(label) or label.startswith("#"):
                raise InputError(f"{where}: {label[:60]!r} is no name for a {noun}. Rename or remove it.")
            if (other := first.setdefault(name_key(label), place)) != place:
                raise InputError(
                    f"{where}: {labels[other][:60]!r} and {label[:60]!r} may be one {noun} or two. "
                    "Give each one spelling, and no two the same."
                )
        return cls(tuple(map(printable, labels)), noun, where)

    @classmethod
    def mentioned(cls, names: Iterable[str], noun: str, where: str) -> Self:
        """From names that repeat in any letter case: the commonest spelling of each, in natural order."""
        spellings: dict[str, str] = {}
        for name, _ in Counter(names).most_common():
            spellings.setdefault(name.casefold(), name)
        return cls.listed(list(spellings.values()), noun, where).sorted()

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def numbers(self) -> tuple[int, ...] | None:
        """The number that ends each label, if the labels differ in nothing else."""
        if len({key[:-2] for key in self._places}) != 1 or any(key[-1] for key in self._places):
            return None
        return tuple(int(key[-2]) for key in self._places)

    @cached_property
    def are_positions(self) -> bool:
        """Whether the labels are just 0, 1, 2 and so on."""
        return self.labels == tuple(map(str, range(len(self))))

    def shown(self, place: int) -> int | str:
        """For JSON, where a label that is a plain number stays a number."""
        return self._shown[place]

    def find(self, name: str) -> int | None:
        """A name matches its own spelling, or the label with its number. It never matches a position."""
        if name.startswith(("-", "#")) and name not in self.labels:  # a negative number, or a comment
            return None
        key = name_key(name)
        if key in self._places or self.numbers is None or len(key) != 3 or key[-1]:
            return self._places.get(key)
        stem, generic = next(iter(self._places))[:-2], ("", *_GENERIC[self.noun])
        if not key[0] or (key[0] in generic and len(stem) == 1 and stem[0] in generic):
            return self._places.get((*stem, *key[1:]))
        return None

    def places(self, names: Sequence[str], where: str) -> Ints:
        """The place of each name. The first that has none stops the command."""
        found = {name: self.find(name) for name in dict.fromkeys(names)}
        for name, place in found.items():
            if place is None:
                raise InputError(
                    f"{where}: names the {self.noun} {name[:60]!r}, but {self.where} has {self.summary()}. "
                    "Use the same names in both."
                )
        return np.array([found[name] for name in names], np.int64)

    def distinct_places(self, others: "Names") -> Ints:
        """The place of each of another file's names, of which no two may be the same thing."""
        places = self.places(others.labels, others.where)
        if len(set(places.tolist())) < len(places):
            raise InputError(
                f"{others.where}: has two names for one {self.noun} of {self.where}. Give each one spelling."
            )
        return places

    def sorted(self) -> Self:
        return replace(self, labels=tuple(sorted(self.labels, key=name_key)))

    def numbered(self, numbers: Iterable[int]) -> Self:
        """Labels for these numbers. Those that are new are spelled like the first."""
        known, stem = (
            dict(zip(self.numbers or (), self.labels, strict=False)),
            self.labels[0].rstrip("0123456789"),
        )
        return replace(self, labels=tuple(known.get(number, f"{stem}{number}") for number in numbers))

    def summary(self) -> str:
        labels = self.labels if len(self) <= 6 else (*self.labels[:3], "...", self.labels[-1])
        return ", ".join(label[:60] for label in labels)

    @cached_property
    def _shown(self) -> list[int | str]:
        return [int(label) if re.fullmatch(r"0|[1-9][0-9]{0,8}", label) else label for label in self.labels]

    @cached_property
    def _places(self) -> dict[Key, int]:
        return {name_key(label): place for place, label in enumerate(self.labels)}


def stored_names(document: Mapping[str, object], noun: str, count: int, where: str) -> Names | None:
    """The names that one of our JSON files keeps under `pod_names` or the like, if it has any."""
    labels = document.get(f"{noun}_names")
    if labels is None:
        return None
    if not isinstance(labels, list) or len(labels) != count:
        raise InputError(f'{where}: "{noun}_names" is not a list of {count} names. Repair or remove it.')
    return Names.listed(list(map(str, labels)), noun, where)
