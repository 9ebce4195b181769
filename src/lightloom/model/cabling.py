"""Named devices and the cables between them: what a fault is aimed at, on the twin or on real devices."""

from dataclasses import dataclass
from itertools import product

HOST, STORAGE, LEAF, SPINE = "host", "storage", "leaf", "spine"
HOST_PORT, UPLINK, STORAGE_PORT = CABLE_ROLES = ("host-port", "uplink", "storage-port")


@dataclass(frozen=True, slots=True)
class Cable:
    lower: str  # the device nearer the hosts
    lower_port: str
    upper: str
    upper_port: str
    role: str

    @property
    def name(self) -> str:
        return f"{self.lower}:{self.lower_port}-{self.upper}:{self.upper_port}"


@dataclass(frozen=True, slots=True)
class Cabling:
    roles: dict[str, str]  # of each device; hosts come first, then storage servers, then switches
    cables: tuple[Cable, ...]

    def devices(self, role: str) -> list[str]:
        return [name for name, own in self.roles.items() if own == role]


@dataclass(frozen=True, slots=True, kw_only=True)
class LeafSpine:
    hosts: int = 64
    leaves: int = 8
    spines: int = 8
    lag: int = 1  # cables between a leaf and a spine
    bytes_per_s: float = 50e9
    hop_s: float = 1e-6

    def cabling(self, nic_ports: int = 1, *, storage: bool = True) -> Cabling:
        """Host h is on leaf h mod `leaves`, so a ring crosses the spines. Each leaf has a storage server."""
        counts = {HOST: self.hosts, STORAGE: self.leaves * storage, LEAF: self.leaves, SPINE: self.spines}
        roles = {f"{role}{i}": role for role, count in counts.items() for i in range(count)}
        pairs = [
            *((f"host{h}", f"leaf{h % self.leaves}", HOST_PORT, nic_ports) for h in range(self.hosts)),
            *((f"storage{s}", f"leaf{s}", STORAGE_PORT, 1) for s in range(counts[STORAGE])),
            *(
                (f"leaf{leaf}", f"spine{spine}", UPLINK, self.lag)
                for leaf, spine in product(range(self.leaves), range(self.spines))
            ),
        ]
        used = dict.fromkeys(roles, 0)

        def port(device: str) -> str:
            used[device] += 1
            return f"eth{used[device] - 1}"

        cables = (Cable(a, port(a), b, port(b), role) for a, b, role, width in pairs for _ in range(width))
        return Cabling(roles, tuple(cables))
