"""A network's scale-out tier in a few figures, and in a phrase."""

from typing import NamedTuple, Self

from lightloom.model.cluster import SCALE_OUT
from lightloom.network.network import Network


class Outline(NamedTuple):
    topology: str
    pod_gpus: int | None  # in the fullest; None if there are no pods
    oversubscription: float | None  # a pod's GPUs for each of its uplinks
    packet_switches: int
    optical_switches: int
    cables: int  # with the NICs' own. A split cable counts once, and so does a fibre to an optical switch.

    @classmethod
    def of(cls, network: Network) -> Self:
        levels = [level for level in network.levels if level.tier.name == SCALE_OUT and level.block_nodes]
        core = next((level for level in levels if level.below), None)

        def count(kind: str, optical: bool | None = None) -> int:
            return sum(
                -(-count // (level.breakout if kind == "link" else 1))
                for level in levels
                for part, count in level.parts[0].items()
                if part.kind == kind and optical in (None, bool(level.switch_ports))
            )

        tier = (core or levels[0]).tier
        return cls(
            tier.topology or ("direct-connect" if core and core.switch else "clos"),
            core.node_gpus if core else None,
            core.node_gpus / core.ports if core else None,
            count("switch", optical=False),
            count("switch", optical=True),
            count("link"),
        )

    def __str__(self) -> str:
        if self.pod_gpus is None:
            return f"{self.topology}, with no pods"
        return f"{self.topology}, in pods of {self.pod_gpus:,} GPUs at {self.oversubscription:.3g}:1"
