"""Named devices and the cables between them: what a fault is aimed at, on the twin or on real devices."""

from dataclasses import dataclass, field

HOST, STORAGE, LEAF, SPINE = "host", "storage", "leaf", "spine"
HOST_PORT, UPLINK, STORAGE_PORT = CABLE_ROLES = ("host-port", "uplink", "storage-port")


@dataclass(frozen=True, slots=True)
class Cable:
    lower: str  # the device nearer the hosts
    lower_port: str
    upper: str
    upper_port: str
    role: str
    parts: tuple[str, ...] = ()  # the ids of the cluster's parts that it fails with

    @property
    def name(self) -> str:
        return f"{self.lower}:{self.lower_port}-{self.upper}:{self.upper_port}"


@dataclass(frozen=True, slots=True)
class Cabling:
    roles: dict[str, str]  # of each device; hosts come first, then storage servers, then switches
    cables: tuple[Cable, ...]
    aliases: dict[str, str] = field(default_factory=dict)  # On the twin, pod1.leaf0 may also be called leaf4.

    def devices(self, role: str) -> list[str]:
        return [name for name, own in self.roles.items() if own == role]
