"""The options of `plan`, `moe` and `calibrate`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.options.declare import Argument, ClusterHardware, Flag, Seed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lightloom.model.plan import Plan
    from lightloom.model.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class SizeOptions:
    size: Annotated[str | float | None, Flag("As nccl-tests counts it, such as 64MiB.")] = None
    nodes: Annotated[int | None, Flag("Up to 4,096.  [default: all that the fabric has, if it says]")] = None


@dataclass(frozen=True, kw_only=True)
class PortOptions:
    ports: Annotated[int | None, Flag("Ports a node, on circuits.  [default: 2]")] = None
    bandwidth: Annotated[str | None, Flag("Of one port.  [default: 800Gb/s]")] = None
    startup: Annotated[str | None, Flag("Paid by each step.  [default: 500ns]")] = None
    hop: Annotated[str | None, Flag("Paid by each hop of a route.  [default: 500ns]")] = None
    reconfig: Annotated[str | None, Flag("To move a circuit and lock it again.  [default: 10us]")] = None


@dataclass(frozen=True, kw_only=True)
class CircuitOptions(PortOptions):
    switch: Annotated[str | None, Flag("Take the delay from the catalogue: mems, silicon-photonic...")] = None


_FABRICS = "circuits, fat-tree[:8x8x16], rail[:8], rail-only, torus[:8x8], mesh[:6x10], ring, one-way-ring"


@dataclass(frozen=True, kw_only=True)
class ShapeOptions:
    fabric: Annotated[
        PathLike | None,
        Flag(f"{_FABRICS}, switch, or an edge list's path.  [default: circuits]", typed_as=str),
    ] = None
    radix: Annotated[int | None, Flag("Ports a switch, for fat trees and rails.  [default: 64]")] = None
    oversubscription: Annotated[float | None, Flag("Of the leaves.  [default: 1]")] = None
    server_bandwidth: Annotated[str | None, Flag("Of a GPU inside a rail server.  [default: 450GB/s]")] = None
    ranks: Annotated[str | None, Flag("Which nodes of an edge list are ranks, such as 'gpu*'.")] = None


def _words(values: list[str], form: str, option: str, example: str) -> list[str]:
    words = " ".join(values).replace(",", " ").split()
    for word in words:
        if not re.fullmatch(form, word):
            raise InputError(f"{option}: cannot read {word!r}. Write it like {example}.")
    return words


def _nodes(values: list[str]) -> list[int]:
    return [int(word) for word in _words(values, r"\d{1,9}", "--failed-nodes", "3,17")]


def _ports(values: list[str]) -> list[int | tuple[int, int]]:
    words = _words(values, r"(\d{1,9}:)?\d{1,9}", "--failed-ports", "3:0,5:1")
    return [
        (int(node), int(port)) if node else int(port) for node, _, port in (w.rpartition(":") for w in words)
    ]


@dataclass(frozen=True)
class PlanOptions(ShapeOptions, CircuitOptions, SizeOptions):
    collective: Annotated[
        "str | Schedule | None",
        Argument("all-reduce, reduce-scatter, all-gather, all-to-all, broadcast or send-receive."),
    ] = None
    _: KW_ONLY
    call: Annotated[str | None, Flag("Paid once by the collective.  [default: 0s]")] = None
    message: Annotated[str | None, Flag("Paid in a step for each peer after the first.  [default: 0s]")] = (
        None
    )
    duplex: Annotated[
        bool | None,
        Flag("Give every link its reverse.  [default: where the switch needs it]", show_default=False),
    ] = None
    cluster: ClusterHardware = None
    tier: Annotated[
        str | None, Flag("The cluster's scale-up or scale-out.  [default: the first with circuits]")
    ] = None
    calibration: Annotated[PathLike | None, Flag("Take ports, rate and latency from `calibrate --out`.")] = (
        None
    )
    algorithm: Annotated[str, Flag("Such as ring, swing or bruck:4. A named one keeps its steps.")] = "auto"
    method: Annotated[str, Flag("best, harvest, exact, best-static, static or every-step.")] = "best"
    steps: Annotated[
        PathLike | None, Flag("In place of a collective: MSCCL XML, Chakra, pattern JSON or a demand matrix.")
    ] = None
    holding: Annotated[
        "Plan | PathLike | Sequence[Any] | None",
        Flag("Start from the circuits that this plan file leaves.", typed_as=Path),
    ] = None
    failed_nodes: Annotated[Iterable[int], Flag("Such as 3,17.", typed_as=list[str], read=_nodes)] = ()
    failed_ports: Annotated[
        Iterable[int | tuple[int, int]],
        Flag("NODE:PORT, or PORT for its plane: 3:0,5:1.", typed_as=list[str], read=_ports),
    ] = ()
    time_limit: Annotated[str, Flag("For the exact method.")] = "60s"
    cache: Annotated[bool, Flag("Keep slow plans on disk.")] = True


@dataclass(frozen=True)
class MoeOptions(CircuitOptions):
    counts: Annotated[
        "ArrayLike | PathLike",
        Argument("A .npz or .npy array, or a table of iteration,rank,expert,tokens.", typed_as=Path),
    ]
    _: KW_ONLY
    token_size: Annotated[str | float, Flag("The hidden size times the bytes of a value.")] = "8KiB"
    baselines: Annotated[bool, Flag("Time the other policies too, which takes longer.")] = True
    seed: Seed = 0


@dataclass(frozen=True)
class CalibrateOptions:
    logs: Annotated[
        PathLike | Iterable[PathLike], Argument("Output of nccl-tests, as text or JSON.", typed_as=list[Path])
    ]
    _: KW_ONLY
    algorithm: Annotated[str | None, Flag("The one that ran.  [default: ring; pairwise for all-to-all]")] = (
        None
    )
    tier: Annotated[str | None, Flag("scale-up or scale-out.  [default: scale-up on one server]")] = None
    ports: Annotated[int, Flag("Ports of one GPU on that tier.")] = 1
    hop: Annotated[str, Flag("The part of a step's latency that is its hop.")] = "500ns"
    collective: Annotated[str | None, Flag("For old logs that do not name it.")] = None
    ranks: Annotated[int | None, Flag("For logs without their whole list of ranks.")] = None
    servers: Annotated[int | None, Flag("For logs without their whole list of ranks.")] = None
