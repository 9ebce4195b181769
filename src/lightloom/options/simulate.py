"""The options of `simulate`."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from lightloom.base.files import PathLike
from lightloom.options.declare import Argument, Flag, Seed, pairs_flag
from lightloom.options.planning import PortOptions, ShapeOptions, SizeOptions

if TYPE_CHECKING:
    from lightloom.model.plan import Plan
    from lightloom.model.schedule import Schedule

_BY_ROCE = "[default: by the RoCE settings]"


@dataclass(frozen=True, kw_only=True)
class SceneOptions(ShapeOptions, PortOptions, SizeOptions):
    """What is played, and where. Each applies to some work or fabrics only, so none has a default here."""

    algorithm: Annotated[str | None, Flag("Such as ring, swing or pairwise.")] = None
    connections: Annotated[int | None, Flag("Flows a transfer, hashed separately.  [default: 1]")] = None


@dataclass(frozen=True)
class SimulateOptions(SceneOptions):
    work: Annotated[
        "PathLike | Plan | Schedule | dict[str, Any]",
        Argument("A plan file, a collective's name, a file of steps, or a cluster file."),
    ]
    _: KW_ONLY
    routing: Annotated[str | None, Flag("ecmp, spray or destination.  [default: ecmp; spray on tori]")] = None
    sync: Annotated[str, Flag("rank: each waits for its own peers. barrier: for all.")] = "rank"
    sharing: Annotated[str, Flag("fair: equal shares of a link. bytes: by each flow's size.")] = "fair"
    events: Iterable[str | Path] | str | Path = ()
    reroute: Annotated[str | None, Flag(f"Until routing learns that a link has changed.  {_BY_ROCE}")] = None
    timeout: Annotated[str | None, Flag(f"How long a flow may have no path.  {_BY_ROCE}")] = None
    tolerance: Annotated[float, Flag("Of each rate, against exact max-min. Larger is quicker.")] = 1e-4
    timeline: bool = False
    engine: Annotated[str, Flag("flow: fair rates. packet: queues, PFC and DCQCN.")] = "flow"
    roce: Annotated[
        Mapping[str, object] | None,
        pairs_flag("A RoCE setting, such as nccl.timeout=18 or ecn.enabled=off.", "--set"),
    ] = None
    seed: Seed = 0
