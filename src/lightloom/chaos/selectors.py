"""Which cables a fault hits."""

from fnmatch import fnmatchcase

import numpy as np

from lightloom.base.errors import InputError
from lightloom.model.cabling import SPINE, Cable, Cabling
from lightloom.spec.experiment import Fault, FaultKind, Selector


def select_cables(cabling: Cabling, fault: Fault, seed: int) -> list[int]:
    """Indices into `cabling.cables`. A power-cycle hits every cable of the chosen switches."""
    if fault.kind == FaultKind.POWER_CYCLE:
        chosen = select_switches(cabling, fault, seed)
        return [i for i, cable in enumerate(cabling.cables) if cable.lower in chosen or cable.upper in chosen]
    matching = [i for i, cable in enumerate(cabling.cables) if _matches(cable, fault.select)]
    example = cabling.cables[-1]
    hint = f"ends: [{example.lower}, {example.upper}]"
    return [matching[i] for i in _choose(len(matching), fault, seed, "cables", hint)]


def select_switches(cabling: Cabling, fault: Fault, seed: int) -> list[str]:
    """Spines, unless the selector names other switches."""
    patterns = fault.select.ends
    switches = {cable.upper for cable in cabling.cables}
    named = [name for name in cabling.roles if name in switches and any(_like(name, p) for p in patterns)]
    matching = named if patterns else cabling.devices(SPINE)
    return [matching[i] for i in _choose(len(matching), fault, seed, "switches", cabling.cables[-1].upper)]


def _choose(found: int, fault: Fault, seed: int, things: str, hint: str) -> list[int]:
    wanted = fault.select.count or max(found, 1)
    if found < wanted:
        raise InputError(
            f"faults: {fault.kind} selects {found} {things} and needs {wanted}. Select some like '{hint}'."
        )
    order = np.random.default_rng(seed).permutation(found) if fault.select.random else np.arange(found)
    return sorted(order[:wanted].tolist())


def _matches(cable: Cable, selector: Selector) -> bool:
    names = cable.lower, cable.upper, f"{cable.lower}:{cable.lower_port}", f"{cable.upper}:{cable.upper_port}"
    at_ends = all(any(_like(name, pattern) for name in names) for pattern in selector.ends)
    return at_ends and selector.role in (None, cable.role)


def _like(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())
