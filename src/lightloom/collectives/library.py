"""Built-in algorithms by name."""

import math
import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.units import parse_count
from lightloom.collectives.recipe import Recipe, rooted
from lightloom.collectives.registry import MAKERS, make
from lightloom.model.fabric import MAX_PORTS
from lightloom.model.schedule import MAX_NODES, Schedule, collective_name
from lightloom.model.step import Step

__all__ = ["USUAL_ALGORITHMS", "algorithm_names", "build", "collective_name", "form_names", "rebuild"]

_PLAIN = ("ring", "recursive-doubling", "swing", "bruck", "pairwise", "direct", "binomial", "binary-tree")
# What a collective runs as where nothing chooses for it.
USUAL_ALGORITHMS = {
    "all-reduce": "ring",
    "all-gather": "ring",
    "reduce-scatter": "ring",
    "all-to-all": "direct",
    "broadcast": "scatter-gather",
    "send-receive": "direct",
}


def algorithm_names(collective: str) -> tuple[str, ...]:
    """The plain algorithms, whose steps do not depend on the number of ports."""
    return tuple(name for name in _PLAIN if name in MAKERS[collective_name(collective)])


def form_names(collective: str) -> tuple[str, ...]:
    """The other names that need no parameters: multi-port and torus forms, and families with defaults."""
    return tuple(name for name in MAKERS[collective_name(collective)] if name not in _PLAIN)


def build(
    collective: str, algorithm: str, nodes: int, size_bytes: float, *, ports: int = 1, root: int = 0
) -> Schedule:
    """The steps of a named algorithm. The result's `algorithm` spells out what `ports` and `root` chose."""
    collective = collective_name(collective)
    nodes = parse_count(nodes, "nodes", 1, MAX_NODES)
    if not 0 <= size_bytes < math.inf:
        raise InputError(f"size: {size_bytes!r} is negative or infinite. Give a number of bytes.")
    name, recipe = _recipe(collective, str(algorithm), nodes, parse_count(ports, "ports", 1, MAX_PORTS), root)
    return recipe.schedule(collective, name, float(size_bytes))


@lru_cache(maxsize=256)
def _recipe(collective: str, algorithm: str, nodes: int, ports: int, root: int) -> tuple[str, Recipe]:
    if suffix := re.fullmatch(r"(.*)@\s*([0-9]{1,9})\s*", algorithm):
        algorithm, root = suffix[1], int(suffix[2])
    name, recipe = make(collective, algorithm, nodes, ports)
    if not root:
        return name, recipe
    if collective != "broadcast":
        raise InputError(f"root: {collective} has no root. Leave it out.")
    return f"{name}@{root}", rooted(recipe, parse_count(root, "root", 0, nodes - 1))


def rebuild(schedule: Schedule) -> Schedule:
    """Bare steps, such as a plan file's, with the chunk program of the built-in algorithm that they name."""
    if schedule.make_program is not None:
        return schedule
    problem = InputError(
        f"algorithm {schedule.algorithm!r}: these steps give bytes, but not which chunks move. "
        "Use a built-in algorithm or an MSCCL file."
    )
    try:
        ranked = schedule.among_members()
        built = build(schedule.collective, schedule.algorithm, ranked.nodes, schedule.size_bytes)
    except InputError:
        raise problem from None
    if len(built.steps) != len(schedule.steps) or not all(map(_same, built.steps, ranked.steps)):
        raise problem
    return replace(schedule, make_program=built.make_program)


def _same(first: Step, second: Step) -> bool:
    period = math.lcm(first.period, second.period)
    (*pairs, sizes), (*other_pairs, other_sizes) = first.transfers(period), second.transfers(period)
    return np.array_equal(pairs, other_pairs) and np.allclose(sizes, other_sizes, rtol=1e-9, atol=0)
