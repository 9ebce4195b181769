"""The families that a search enumerates, with typed parameters in place of a name."""

from collections.abc import Sequence

from lightloom.collectives.library import build
from lightloom.collectives.parameters import spell
from lightloom.model.schedule import Schedule


def mixed_radix(
    collective: str, nodes: int, size_bytes: float, radices: Sequence[int], exchange: Sequence[int] = ()
) -> Schedule:
    """A step of radix r sends to u + j * stride for 0 < j < r. Only an all-reduce takes `exchange`."""
    return build(collective, f"mixed-radix:{spell(radices)}/{spell(exchange)}", nodes, size_bytes)


def whole_vector(nodes: int, size_bytes: float, radix: int) -> Schedule:
    """The all-reduce with the fewest steps in which each node sends to radix - 1 others."""
    return build("all-reduce", f"whole-vector:{radix}", nodes, size_bytes)


def breadth_first(collective: str, nodes: int, size_bytes: float, strides: Sequence[int]) -> Schedule:
    """Send only along `strides`, one a port, in as many steps as their graph's diameter."""
    return build(collective, f"breadth-first:{spell(strides, ',')}", nodes, size_bytes)


def relayed(nodes: int, size_bytes: float, stages: Sequence[Sequence[int]]) -> Schedule:
    """The all-to-all in which each block takes the fewest hops over all strides, a step for each stage."""
    name = "/".join(spell(strides, ",") for strides in stages)
    return build("all-to-all", f"relayed:{name}", nodes, size_bytes)


def scatter_gather(nodes: int, size_bytes: float, radix: int = 2, gather: str = "ring") -> Schedule:
    """The broadcast that scatters down a tree of `radix`, then runs the all-gather named `gather`."""
    return build("broadcast", f"scatter-gather:{radix}/{gather}", nodes, size_bytes)


def pipelined(
    collective: str, tree: str, nodes: int, size_bytes: float, pieces: int, lanes: int = 1
) -> Schedule:
    """`pieces` follow each other down `lanes` copies of a "binary-tree" or, for a broadcast, a "ring"."""
    name = f"{tree}-multiport:{lanes}/{pieces}" if lanes > 1 else f"{tree}:{pieces}"
    return build(collective, name, nodes, size_bytes)
