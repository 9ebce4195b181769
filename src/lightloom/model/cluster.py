"""Everything that a cluster file says, with its defaults filled in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from lightloom.model.calibration import Calibration
from lightloom.model.edges import Edges
from lightloom.model.job import MAX_GPUS as MAX_GPUS
from lightloom.model.job import Job, TracedJob
from lightloom.spec.catalogue.gpu_prices import gpu_price
from lightloom.spec.catalogue.links import USUAL_OPTICS
from lightloom.spec.catalogue.parts import (
    COPPER,
    COPPER_REACH_GPUS,
    GPU_SOURCE,
    GPUS,
    HOST_POWER_SOURCE,
    HOST_POWER_W,
    PLUGGABLE,
    Gpu,
    PartCost,
)
from lightloom.spec.catalogue.switches import COMMODITY_RELOCK_S, Switch
from lightloom.spec.costs import CostTerms
from lightloom.spec.faults import FaultSettings
from lightloom.spec.recovery import Checkpoint, RecoverySettings
from lightloom.spec.section import Assumption, Section, key, required
from lightloom.spec.values import count, entry_of, number, size

SCHEMA = "lightloom.cluster/1"
SCALE_UP, SCALE_OUT, SCALE_ACROSS = "scale-up", "scale-out", "scale-across"
_SPARES, _SERVER, _WATTS = count(0, MAX_GPUS), count(1, 1024), number(10, 1e5, "W", "{:g} W")


class Gpus(Section):
    count: int = required(count(1, MAX_GPUS), "2048", "The number of working GPUs.")
    kind: Gpu = key(entry_of(GPUS), GPUS["h100"], "A GPU of the catalogue.")
    tflops: float = key(number(1, 1e6), None, "Peak, for dense 16-bit matrices.", source=GPU_SOURCE)
    memory_bytes: float = key(size(2**30, 2**46), None, "Of one GPU, such as 80 GiB.", source=GPU_SOURCE)
    spare_servers: int | None = key(
        _SPARES, None, "Servers that stand by.", absent="enough", source="what the repair times require"
    )
    per_server: int = key(_SERVER, 8, "GPUs that fail together.")
    power_w: float = key(_WATTS, None, "Of one GPU, with its share of the server.", source=HOST_POWER_SOURCE)
    price_usd: float = key(
        number(0, 1e7, "$", "${:,.0f}"),
        None,
        "Dollars for one GPU, with its share of the server.",
        name="price",
    )

    def checked(self) -> Self:
        """The file's figures override the catalogue's, in `kind` too."""
        kind, power_w = self.kind, self.kind.power_w + HOST_POWER_W
        gpus = self.filled(tflops=kind.flops / 1e12, memory_bytes=kind.memory_bytes, power_w=power_w)
        gpus = gpus if "price" in self.given else replace(gpus, price_usd=gpu_price(kind.name)[0])
        return replace(gpus, kind=replace(kind, flops=1e12 * gpus.tflops, memory_bytes=gpus.memory_bytes))

    @property
    def servers(self) -> int:
        return -(-self.count // self.per_server)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tier:
    """Scale-up joins the GPUs of a domain. Scale-out joins a pod's NICs electrically, and pods by uplinks."""

    name: str
    size: int  # GPUs in a domain or a pod
    ports: int  # of a GPU, or the uplinks of a pod
    bytes_per_s: float  # of a port, a NIC or an uplink
    startup_s: float
    hop_s: float
    switch: Switch | None  # None is electrical
    radix: int  # of the electrical switches
    oversubscription: float
    link: str  # one of catalogue_parts.LINKS
    costs: Mapping[str, PartCost]  # by link, and of "nic", "electrical_port" and "optical_port"
    efficiency: float = 1.0  # the share of the rate that a job's collectives reach
    reduction: bool = False  # its packet switches add up an all-reduce
    topology: str | None = None  # as the file spells it; None lets the switch decide
    rails: int = 1  # GPUs of a domain whose NICs are on different leaves
    planes: int = 1  # separate fabrics, all of which each NIC is on
    nic_ports: int = 1  # which share the NIC's rate; a multiple of the planes
    length_m: float | None = None  # of the longest cable; None leaves it to the size of each level
    optics: str = USUAL_OPTICS
    budget_db: float | None = None  # None leaves it to the optics
    loss_db: float | None = None  # None leaves it to the switch
    circulators: bool = False
    duplex: bool | None = None  # as the file says; `two_way` has the outcome
    forward_s: float = 0.0  # at each GPU that relays
    forward_bytes_per_s: float = math.inf
    shape: tuple[int, ...] = ()  # of a torus; none lets the job choose
    cube: int = 64  # the nodes of a torus that copper joins
    bypass: int = 2  # how many servers away a ring's transceivers reach
    optical_nics: int = 0  # of a domain's NICs, those on circuits in a hybrid
    wiring: Edges | None = None  # the user's own, of a domain or a site
    calibration_path: Path | None = None
    calibration: Calibration | None = None  # once that file has been read

    @property
    def key(self) -> str:
        """In the cluster file."""
        return self.name.replace("-", "_")

    @property
    def needs_duplex(self) -> str:
        """What rules out one-way circuits, as the start of a sentence. Empty if nothing does."""
        if self.circulators:
            return "circulators need"
        commodity = self.switch and self.switch.relock_s >= COMMODITY_RELOCK_S
        return "commodity optics need" if commodity else ""

    @property
    def two_way(self) -> bool:
        """Whether every circuit has its reverse."""
        usual = self.switch is None or self.switch.duplex or self.needs_duplex
        return bool(usual) if self.duplex is None else self.duplex

    def electrical(self) -> "Tier":
        """The same ports on packet switches, over copper where it reaches."""
        if self.switch is None:
            return self
        link = self.link if self.name == SCALE_OUT else electrical_link(self.size)
        return replace(self, switch=None, link=link)


def electrical_link(domain: int) -> str:
    return COPPER if domain <= COPPER_REACH_GPUS else PLUGGABLE


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster:
    job: Job | TracedJob
    compute_s: float | None  # measured, for one iteration on the busiest GPU
    checkpoint: Checkpoint
    recovery: RecoverySettings
    gpus: Gpus
    scale_up: Tier
    scale_out: Tier
    scale_across: Tier | None = None  # its size is a site's GPUs, and its ports are a site's long links
    faults: FaultSettings
    costs: CostTerms
    tokens: float | None  # to train on in all
    days: float  # of one simulated campaign
    runs: int
    defaults: tuple[Assumption, ...]
    measured: "Measured | None" = None
    compute_scale: float = 1.0  # of all compute times, once `measured` has been worked out


class Measured(NamedTuple):
    """A run of the user's own, which calibrates the predictions."""

    cluster: Cluster
    step_s: float
