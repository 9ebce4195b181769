"""A plan: the circuits, routes and times of every step of a collective."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.model.fabric import Fabric
from lightloom.model.graph import LinkGraph
from lightloom.model.schedule import Schedule

SCHEMA = "lightloom.plan/1"
NO_RECEIVER = -1
MAX_FILE_TRANSFERS = 10_000_000


@dataclass(frozen=True, eq=False)
class Routes:
    """Route r visits `path[start[r]:start[r + 1]]` with `split[r]` of the transfer between its two ends.

    Only routes from senders below `period` are kept; the others are the same, shifted. Where several
    ports join the same two nodes, they share that hop's bytes in proportion to their rates.
    """

    period: int
    start: Ints
    path: Ints
    split: Floats

    def expanded(self, nodes: int) -> "Routes":
        """The routes of all senders."""
        if self.period == nodes:
            return self
        copies = np.arange(nodes // self.period)[:, None]
        path = ((self.path + copies * self.period) % nodes).ravel()
        start = np.append((self.start[:-1] + copies * len(self.path)).ravel(), len(path))
        return Routes(nodes, start, path, np.tile(self.split, len(copies)))

    def to_dict(self) -> dict[str, Any]:
        path = self.path.tolist()
        paths = [path[first:end] for first, end in pairwise(self.start.tolist())]
        return {"period": self.period, "paths": paths, "splits": self.split.tolist()}


@dataclass(frozen=True, eq=False, slots=True)
class Phase:
    """A share of all of a step's transfers, on some of the ports."""

    share: float
    ports: tuple[int | None, ...]  # each port's index into Plan.circuits, or None where it is unused
    routes: Routes
    hops: int  # of the longest route
    busiest_bytes: float  # on one link, with the share applied, as if the link had the fabric's rate
    start_s: float  # the first phase of a step includes the step's startup
    end_s: float


@dataclass(frozen=True, slots=True)
class Retune:
    port: int
    circuit: int
    start_s: float
    end_s: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan:
    fabric: Fabric
    schedule: Schedule
    method: str
    circuits: Ints  # [circuit, sender] -> receiver, or NO_RECEIVER
    phases: tuple[tuple[Phase, ...], ...]  # [step][phase]
    retunes: tuple[Retune, ...]
    holding: tuple[int | None, ...]  # each port's circuit beforehand; None where the first is free
    lower_bound_s: float
    baselines: Mapping[str, float | None] = field(default_factory=dict)  # seconds; None where it cannot run
    gap: float | None = None  # of the exact solver
    failed_nodes: tuple[int, ...] = ()
    failed_ports: tuple[tuple[int, int], ...] = ()  # (node, port)
    network: LinkGraph | None = None  # the working links of a fixed fabric, which has no circuits

    @property
    def time_s(self) -> float:
        return self.phases[-1][-1].end_s if self.phases else 0.0

    @property
    def algorithm(self) -> str:
        return self.schedule.algorithm

    @property
    def reconfigurations(self) -> int:
        """How many times some ports start to retune."""
        return len({retune.start_s for retune in self.retunes})

    def all_phases(self) -> Iterator[Phase]:
        return (phase for phases in self.phases for phase in phases)

    def first_circuits(self) -> list[Ints | None]:
        """What each port needs first; None for a port that is never used."""
        return self._earliest([phase.ports for phase in self.all_phases()])

    def last_circuits(self) -> list[Ints | None]:
        """What each port holds afterwards, in the form that `holding` takes."""
        return self._earliest([self.holding, *(phase.ports for phase in self.all_phases())][::-1])

    def _earliest(self, uses: list[tuple[int | None, ...]]) -> list[Ints | None]:
        return [
            next((self.circuits[use[port]] for use in uses if use[port] is not None), None)
            for port in range(self.fabric.ports)
        ]

    def summary(self) -> dict[str, Any]:
        """The plan file without its circuits and steps."""
        return {
            "schema": SCHEMA,
            "collective": self.schedule.collective,
            "algorithm": self.algorithm,
            "method": self.method,
            "size_bytes": self.schedule.size_bytes,
            "nodes": self.fabric.nodes,
            **({"node_names": list(self.schedule.names.labels)} if self.schedule.names else {}),
            "ports": self.fabric.ports,
            "bandwidth_bytes_per_s": self.fabric.bytes_per_s,
            "startup_s": self.fabric.startup_s,
            "hop_s": self.fabric.hop_s,
            "reconfig_s": self.fabric.reconfig_s,
            "call_s": self.fabric.call_s,
            "message_s": self.fabric.message_s,
            "duplex": self.fabric.duplex,
            "fabric": self.network.description if self.network else "circuits",
            "time_s": self.time_s,
            "lower_bound_s": self.lower_bound_s,
            "gap": self.gap,
            "baselines": {f"{name.replace('-', '_')}_s": time for name, time in self.baselines.items()},
            "reconfigurations": self.reconfigurations,
            "failed_nodes": list(self.failed_nodes),
            "failed_ports": [list(pair) for pair in self.failed_ports],
        }

    def to_dict(self) -> dict[str, Any]:
        """The plan file."""
        transfers = sum(len(step.src) * step.nodes // step.period for step in self.schedule.steps)
        program = self.schedule.program
        transfers += sum(len(moves.src) for moves in program.rounds) if program else 0
        if transfers > MAX_FILE_TRANSFERS:
            raise InputError(
                f"plan file: {transfers:,} transfers are over the limit of {MAX_FILE_TRANSFERS:,}. "
                "Choose an algorithm with fewer steps, or use the plan from Python."
            )
        steps = [
            {
                "transfers": list(map(list, zip(*(a.tolist() for a in step.transfers()), strict=True))),
                "phases": [_phase_dict(phase) for phase in phases],
            }
            for step, phases in zip(self.schedule.steps, self.phases, strict=True)
        ]
        return self.summary() | {
            "holding": list(self.holding),
            "retunes": [asdict(retune) for retune in self.retunes],
            "circuits": [[None if v == NO_RECEIVER else v for v in row] for row in self.circuits.tolist()],
            "steps": steps,
            **({"network": _network_dict(self.network)} if self.network else {}),
            **({"program": program.to_dict()} if program else {}),
        }

    def __repr__(self) -> str:
        return (
            f"Plan({self.schedule.collective}, algorithm={self.algorithm!r}, time_s={self.time_s:.6g}, "
            f"lower_bound_s={self.lower_bound_s:.6g}, reconfigurations={self.reconfigurations})"
        )


def _network_dict(network: LinkGraph) -> dict[str, Any]:
    columns = (network.src, network.dst, network.port, network.bytes_per_s, network.latency_s)
    return {
        "names": list(network.names),
        "ranks": network.ranks,
        "ranks_forward": network.ranks_forward,
        "links": list(map(list, zip(*(column.tolist() for column in columns), strict=True))),
    }


def _phase_dict(phase: Phase) -> dict[str, Any]:
    return {
        "share": phase.share,
        "ports": list(phase.ports),
        "start_s": phase.start_s,
        "end_s": phase.end_s,
        "routes": phase.routes.to_dict(),
    }
