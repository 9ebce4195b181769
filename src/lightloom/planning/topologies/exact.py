"""The best single topology for some steps, as a mixed-integer linear program.

Harvest bounds a link's flow by (congestion x links built), a product that it writes as a cone. With one
binary for each parallel link, that product has an exact linear form. Flows are layered by hop, so that
the longest route is part of the objective.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from lightloom.base.arrays import Ints
from lightloom.model.fabric import Fabric
from lightloom.model.step import Step
from lightloom.network.routing.topology import Topology
from lightloom.planning.topologies.families import split_into_matchings


def solve_topology(
    steps: Sequence[Step], fabric: Fabric, scale_s: float, seconds: float
) -> tuple[Topology | None, float]:
    """The best topology found within `seconds`, and a bound on the steps' phases over any topology.

    `scale_s` is the rough size of the answer.
    """
    nodes, ports = fabric.nodes, fabric.ports
    program = _Milp()
    built = program.variables((nodes, nodes, ports), 1 - np.eye(nodes)[:, :, None], whole=True)
    program.at_most(ports, (1, built.reshape(nodes, -1)))
    program.at_most(ports, (1, built.swapaxes(0, 1).reshape(nodes, -1)))
    program.at_most(0, (1, built[..., 1:, None]), (-1, built[..., :-1, None]))
    distinct = {(step.pattern, step.peak_bytes): step for step in steps if len(step.src)}
    for key, count in Counter((s.pattern, s.peak_bytes) for s in steps if len(s.src)).items():
        _add_step(program, built, distinct[key], fabric, count / scale_s)
    result = program.solve(seconds)
    bound_s = max(result.get("mip_dual_bound") or 0.0, 0.0) * scale_s
    if result.x is None:
        return None, bound_s
    src, dst, _ = np.nonzero(result.x[built] > 0.5)
    return Topology.from_receivers(split_into_matchings(nodes, src, dst, ports)), bound_s


def _add_step(program: "_Milp", built: Ints, step: Step, fabric: Fabric, weight: float) -> None:
    nodes, ports, layers = fabric.nodes, fabric.ports, fabric.nodes - 1
    src, dst, size_bytes = step.transfers()
    sources, of_transfer = np.unique(src, return_inverse=True)
    demand = np.zeros((len(sources), nodes))
    demand[of_transfer, dst] = size_bytes / step.peak_bytes
    sent, is_source = demand.sum(axis=1), sources[:, None] == np.arange(nodes)

    congestion = program.variables((1,), np.inf, cost=weight * step.peak_bytes / fabric.bytes_per_s)
    layer_used = program.variables((layers,), 1, cost=weight * fabric.hop_s, whole=True)
    carried = program.variables(built.shape, np.inf)
    leaves = is_source[:, None, :] == (np.arange(layers) == 0)[:, None]
    possible = leaves[..., None] & ~is_source[:, None, None, :] & ~np.eye(nodes, dtype=bool)
    flow = program.variables(possible.shape, np.where(possible, np.inf, 0))  # [source, hop, from, to]
    arriving = flow.swapaxes(2, 3)

    program.at_most(0, (1, carried[..., None]), (-1, congestion))
    program.at_most(0, (1, carried[..., None]), (-sent.sum(), built[..., None]))
    program.at_most(0, (1, flow.reshape(-1, nodes, nodes).transpose(1, 2, 0)), (-1, carried))
    program.at_most(0, (1, flow[:, 1:]), (-1, arriving[:, :-1]))
    inflow, outflow = (a.swapaxes(1, 2).reshape(len(sources), nodes, -1) for a in (arriving, flow[:, 1:]))
    program.at_most(-demand, (-1, inflow), (1, outflow))
    program.at_most(
        0, (1, flow.reshape(len(sources), layers, -1)), (-sent[:, None, None], layer_used[:, None])
    )
    # The rest follows for whole numbers, but tightens the relaxation.
    program.at_most(0, (1, flow.transpose(0, 2, 3, 1)), (-sent[:, None, None, None], built[..., :1]))
    program.at_most(0, (1, layer_used[1:, None]), (-1, layer_used[:-1, None]))
    for ends in (carried, carried.swapaxes(0, 1)):
        program.at_most(0, (1, ends.reshape(nodes, -1)), (-ports, congestion))


class _Milp:
    """A program built from arrays of variable numbers."""

    def __init__(self) -> None:
        self.columns: list[Any] = []  # of (upper, cost, whole)
        self.entries: list[Any] = []  # of (value, row, column)
        self.limits: list[Any] = []

    def variables(
        self, shape: tuple[int, ...], upper: ArrayLike, cost: float = 0, whole: bool = False
    ) -> Ints:
        first = sum(block.shape[1] for block in self.columns)
        self.columns.append(np.array([np.broadcast_to(a, shape).ravel() for a in (upper, cost, whole)]))
        return first + np.arange(np.prod(shape)).reshape(shape)

    def at_most(self, limit: ArrayLike, *terms: tuple[ArrayLike, Ints]) -> None:
        """Each term is factor x variables, summed over its last axis. The other axes make the rows."""
        shape = terms[0][1].shape[:-1]
        rows = sum(map(len, self.limits)) + np.arange(np.prod(shape)).reshape(*shape, 1)
        self.limits.append(np.broadcast_to(limit, shape).ravel())
        for factor, variables in terms:
            self.entries.append(np.array([a.ravel() for a in np.broadcast_arrays(factor, rows, variables)]))

    def solve(self, seconds: float) -> Any:
        (upper, cost, whole), (value, *where) = np.hstack(self.columns), np.hstack(self.entries)
        limits = np.concatenate(self.limits)
        matrix = coo_array((value, np.array(where, np.int64)), (len(limits), len(cost)))
        return milp(
            cost,
            constraints=LinearConstraint(matrix, ub=limits),
            integrality=whole,
            bounds=Bounds(0, upper),
            options={"time_limit": seconds, "mip_rel_gap": 1e-7},
        )
