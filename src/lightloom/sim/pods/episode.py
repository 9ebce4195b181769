"""An episode's traffic and failures. No action changes them, so all policies meet the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.control.steering.past import Past
from lightloom.control.steering.topology import match_circuits, mesh
from lightloom.health.faults import Stream
from lightloom.health.port_faults import port_faults
from lightloom.model.pods import PodFabric, PortStates
from lightloom.sim.pods.traffic import LOAD, at_load, expert_traffic, job_traffic, replayed_traffic

JOBS, EXPERTS = TRAFFIC = ("jobs", "experts")
WARM_UP = 24  # intervals that are watched before the first decision


@dataclass(frozen=True, eq=False)
class Episode:
    fabric: PodFabric
    demand: Floats  # [interval, sender, receiver], in circuits' worth
    faults: PortStates
    jobs: Ints  # [interval, pod]

    @property
    def intervals(self) -> range:
        """Those that are played."""
        return range(WARM_UP, len(self.demand))

    @cached_property
    def pasts(self) -> list[Past]:
        """What is known as each interval starts, and after the last."""
        pasts = [Past.empty(self.fabric)]
        for demand, down, failed in zip(self.demand, self.faults.down, self.faults.failed, strict=True):
            pasts.append(pasts[-1].with_ports(down, failed).with_traffic(demand))
        return pasts

    @cached_property
    def first_circuits(self) -> Ints:
        """Matched to the traffic of the warm-up."""
        fabric, down = self.fabric, self.faults.down[WARM_UP - 1]
        circuits = mesh(fabric.pods, fabric.uplinks, duplex=fabric.duplex)
        usual = self.pasts[WARM_UP].traffic[..., -2]
        return match_circuits(
            circuits,
            usual,
            down,
            np.zeros(down.shape),
            risk_penalty=0.0,
            change_price=0.0,
            duplex=fabric.duplex,
        )


def draw_episode(
    fabric: PodFabric,
    traffic: str | Floats,
    failures: Sequence[str] | PortStates,
    intervals: int,
    stream: Stream,
    *,
    load: float = LOAD,
) -> Episode:
    """`traffic` is one of TRAFFIC or a recorded series, and `failures` names families or is a record.

    With any traffic but JOBS, one job holds all the pods.
    """
    rng, length = stream.rng("traffic"), WARM_UP + intervals
    jobs = np.zeros((length, fabric.pods), np.int64)
    if not isinstance(traffic, str):
        series = replayed_traffic(rng, length, fabric.pods, traffic)
    elif traffic == JOBS:
        series, jobs = job_traffic(rng, length, fabric.pods)
    else:
        series = expert_traffic(rng, length, fabric.pods)
    if isinstance(failures, PortStates):
        faults = _replayed_faults(stream.rng("failures"), failures, length, fabric)
    else:
        faults = port_faults(stream, failures, length, fabric.pods, fabric.uplinks)
    return Episode(fabric, at_load(series, fabric.uplinks, load), faults, jobs)


def _replayed_faults(
    rng: np.random.Generator, record: PortStates, length: int, fabric: PodFabric
) -> PortStates:
    """A stretch of the record and a block of its ports, from a random start, as a loop."""
    wanted = (length, fabric.uplinks, fabric.pods)
    block = np.ix_(
        *(
            (rng.integers(have) + np.arange(want)) % have
            for have, want in zip(record.down.shape, wanted, strict=True)
        )
    )
    return PortStates(record.down[block], record.failed[block])
