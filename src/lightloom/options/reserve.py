"""The options of `reserve`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from lightloom.options.declare import ClusterHardware, Flag


@dataclass(frozen=True)
class ReserveOptions:
    lasers: Annotated[int | None, Flag("Working lasers that share the pool.")] = None
    _: KW_ONLY
    cluster: ClusterHardware = None
    p_laser: Annotated[float | None, Flag("The chance that a laser is down: failure rate x repair time.")] = (
        None
    )
    enclosure: Annotated[int | None, Flag("Lasers that one enclosure holds.")] = None
    p_enclosure: Annotated[float | None, Flag("The chance that a whole enclosure is down.  [default: 0]")] = (
        None
    )
    enclosures: Annotated[int | None, Flag("Enclosures to spread over. Without it, each is filled.")] = None
    cooling_paths: Annotated[int | None, Flag("Cooling paths to spread over.  [default: 1]")] = None
    p_cooling: Annotated[float | None, Flag("The chance that a cooling path is down.  [default: 0]")] = None
    power_feeds: Annotated[int | None, Flag("Power feeds to spread over.  [default: 1]")] = None
    p_power: Annotated[float | None, Flag("The chance that a power feed is down.  [default: 0]")] = None
    coverage: Annotated[
        float, Flag("The target chance that no more lasers are dark than there are spares.")
    ] = 0.9999
    spares: Annotated[int | None, Flag("Rate a pool with this many spares instead.")] = None
