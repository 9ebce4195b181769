"""Which episodes each update trains on."""

from collections.abc import Sequence
from dataclasses import dataclass

from lightloom.base.arrays import Floats
from lightloom.health.faults import Stream
from lightloom.health.port_faults import AGEING, CORRELATED, FLAPPING, INDEPENDENT
from lightloom.model.pods import PodFabric, PortStates
from lightloom.sim.pods.episode import EXPERTS, JOBS, Episode, draw_episode
from lightloom.spec.catalogue.switches import SWITCHES

TRAINED_FAMILIES = (INDEPENDENT, FLAPPING, AGEING, CORRELATED)
SHAPES = ((6, 24), (12, 32))  # pods and uplinks. Each is compiled once.
EPISODES, INTERVALS = 2, 48  # of an update
_SWITCHES = ("mems", "mems", "mems", "silicon-photonic")
_TRAFFIC = (JOBS, JOBS, JOBS, EXPERTS)
_OPENING = 0.4  # the share of the updates by which every family has come in


@dataclass(frozen=True, kw_only=True, eq=False)
class Curriculum:
    updates: int
    seed: int
    families: Sequence[str]  # in the order in which they come in
    progressive: bool
    traces: Sequence[Floats]
    trace_share: float  # of the episodes, if there are traces
    record: PortStates | None  # of failures, which then serves half the episodes

    def stage(self, update: int) -> Sequence[str]:
        """The families in play: none at first, then one more at a time."""
        if not self.progressive:
            return self.families
        return self.families[: int(len(self.families) * update / (_OPENING * self.updates))]

    def episodes(self, update: int) -> list[Episode]:
        pods, uplinks = SHAPES[update % len(SHAPES)]
        streams = [Stream(self.seed, update, f"training/{index}") for index in range(EPISODES)]
        return [self._episode(stream, pods, uplinks, self.stage(update)) for stream in streams]

    def _episode(self, stream: Stream, pods: int, uplinks: int, families: Sequence[str]) -> Episode:
        rng = stream.rng("kind")
        recorded = self.traces and rng.random() < self.trace_share
        sources: Sequence[str | Floats] = self.traces if recorded else _TRAFFIC
        if families and rng.random() < 0.5:
            families = [families[int(rng.integers(len(families)))]]
        failures = self.record if self.record and rng.random() < 0.5 else families
        switch = SWITCHES[rng.choice(_SWITCHES)]
        fabric = PodFabric(pods=pods, uplinks=uplinks, reconfig_s=switch.reconfig_s, duplex=switch.duplex)
        return draw_episode(fabric, sources[int(rng.integers(len(sources)))], failures, INTERVALS, stream)
