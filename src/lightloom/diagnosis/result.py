"""The result of `diagnose`, and what each kind of evidence adds to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lightloom.model.fleet.port import natural_key

SuspectKind = Literal["rank", "host", "nic", "link", "switch", "uplinks", "fabric"]
NetworkVerdict = Literal["at fault", "not to blame", "no fault found", "unknown"]
# Weights order the suspects. They are assumptions, and no probabilities.
STRONG, LIKELY, POSSIBLE, WEAK, STRAY = 0.9, 0.7, 0.4, 0.2, 0.1
_MOST_NAMED = 6


@dataclass(frozen=True)
class Suspect:
    name: str
    kind: SuspectKind
    weight: float
    evidence: tuple[str, ...]
    devices: tuple[str, ...] = ()  # These are the hosts and switches that it is part of.
    in_network: bool = True

    @property
    def confidence(self) -> Literal["strong", "likely", "possible"]:
        return "strong" if self.weight >= STRONG else "likely" if self.weight >= LIKELY else "possible"


@dataclass
class Clues:
    """What one kind of evidence says on its own."""

    suspects: list[Suspect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    waiting: set[int] = field(default_factory=set)  # These ranks only waited for another.
    groups: list[list[str]] = field(default_factory=list)
    undecided: set[str] = field(default_factory=set)  # A test could tell these hosts apart.
    retests: list[tuple[str, str]] = field(default_factory=list)
    sound: set[str] = field(default_factory=set)  # These hosts ran a test at full speed.
    unexplained: bool = False  # Something went wrong, and the cause may be in the network.


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    suspects: Sequence[Suspect]  # The likeliest comes first.
    network: NetworkVerdict
    waiting: Sequence[int]
    groups: Sequence[Sequence[str]]  # Hosts that are fast only among themselves.
    next_tests: Sequence[tuple[str, str]]
    notes: Sequence[str]
    unknown: Sequence[str]
    files_read: Mapping[str, str]  # The format of each.
    files_not_read: Mapping[str, str]  # The reason for each.

    def to_dict(self) -> dict[str, Any]:
        return {
            "suspects": [
                {"name": s.name, "kind": s.kind, "confidence": s.confidence, "evidence": list(s.evidence)}
                for s in self.suspects
            ],
            "network": self.network,
            "waiting_ranks": list(self.waiting),
            "groups": [list(group) for group in self.groups],
            "next_tests": [list(pair) for pair in self.next_tests],
            "notes": list(self.notes),
            "unknown": list(self.unknown),
            "files_read": dict(self.files_read),
            "files_not_read": dict(self.files_not_read),
        }


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names, key=natural_key)
    more = len(ordered) - _MOST_NAMED
    return ", ".join(ordered[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def listed_ranks(ranks: Iterable[int]) -> str:
    """Such as "ranks 0-2, 5"."""
    own = set(ranks)
    firsts, lasts = (sorted(rank for rank in own if rank + step not in own) for step in (-1, 1))
    runs = (str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return f"rank{'s' * (len(own) > 1)} {listed(runs)}"
