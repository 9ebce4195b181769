"""Which cables a fault hits."""

from collections.abc import Collection
from fnmatch import fnmatchcase

import numpy as np

from lightloom.base.errors import InputError
from lightloom.model.cabling import HOST, HOST_PORT, SPINE, Cable, Cabling
from lightloom.spec.experiment import Fault, FaultKind, Selector


def select_cables(cabling: Cabling, fault: Fault, seed: int, busy: Collection[int] = ()) -> list[int]:
    """Indices into `cabling.cables`, with the `busy` ones preferred. A power-cycle hits whole switches."""
    if fault.kind == FaultKind.POWER_CYCLE:
        chosen = set(select_switches(cabling, fault, seed, busy))
        return [i for i, cable in enumerate(cabling.cables) if not chosen.isdisjoint(_needs(cable))]
    matching = [i for i, cable in enumerate(cabling.cables) if _matches(cabling, cable, fault.select)]
    example = cabling.cables[-1]
    hint = f"ends: [{example.lower}, {example.upper}]"
    return [matching[i] for i in _choose([i in busy for i in matching], fault, seed, "cables", hint)]


def select_switches(cabling: Cabling, fault: Fault, seed: int, busy: Collection[int] = ()) -> list[str]:
    """Spines, unless the selector names other switches. An optical switch is named by its part's id."""

    def named(name: str) -> bool:
        return any(_like(own, pattern) for own in _names(cabling, name) for pattern in fault.select.ends)

    matching = cabling.devices(SPINE)
    if fault.select.ends:
        switches = {cable.upper for cable in cabling.cables}
        parts = dict.fromkeys(part for cable in cabling.cables for part in cable.parts)
        matching = [name for name in cabling.roles if name in switches and named(name)] or [
            *filter(named, parts)
        ]
    used = {name for cable in busy for name in _needs(cabling.cables[cable])}
    places = _choose([name in used for name in matching], fault, seed, "switches", cabling.cables[-1].upper)
    return [matching[i] for i in places]


def _choose(preferred: list[bool], fault: Fault, seed: int, things: str, hint: str) -> list[int]:
    found = len(preferred)
    wanted = fault.select.count or max(found, 1)
    if found < wanted:
        raise InputError(
            f"faults: {fault.kind} selects {found} {things} and needs {wanted}. Select some like '{hint}'."
        )
    order = np.random.default_rng(seed).permutation(found) if fault.select.random else np.arange(found)
    return sorted(sorted(order.tolist(), key=lambda i: not preferred[i])[:wanted])


def _matches(cabling: Cabling, cable: Cable, selector: Selector) -> bool:
    # Where hosts forward for each other, their cables are uplinks as well as host ports.
    relays = selector.role == HOST_PORT and cabling.roles[cable.lower] == HOST
    if selector.role not in (None, cable.role) and not relays:
        return False
    return not selector.ends or _has_ends(cabling, cable, selector.ends)


def _has_ends(cabling: Cabling, cable: Cable, patterns: Collection[str]) -> bool:
    ends = (cable.lower, cable.lower_port), (cable.upper, cable.upper_port)
    names = [
        name + port for device, own in ends for name in _names(cabling, device) for port in ("", f":{own}")
    ]
    return all(any(_like(name, pattern) for name in (*names, *cable.parts)) for pattern in patterns)


def _needs(cable: Cable) -> tuple[str, ...]:
    """The devices and parts without which it is dead."""
    return cable.lower, cable.upper, *cable.parts


def _names(cabling: Cabling, device: str) -> set[str]:
    return {device, cabling.aliases.get(device, device)}


def _like(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())
