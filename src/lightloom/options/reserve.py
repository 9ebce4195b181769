"""The options of `reserve`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from lightloom.options.declare import Flag


@dataclass(frozen=True)
class ReserveOptions:
    lasers: Annotated[int, Flag("Working lasers that share the pool.")]
    _: KW_ONLY
    p_laser: Annotated[float, Flag("The chance that a laser is down: failure rate x repair time.")]
    enclosure: Annotated[int | None, Flag("Lasers that one enclosure holds.")] = None
    p_enclosure: Annotated[float, Flag("The chance that a whole enclosure is down.")] = 0.0
    enclosures: Annotated[int | None, Flag("Enclosures to spread over. Without it, each is filled.")] = None
    cooling_paths: Annotated[int, Flag("Cooling paths to spread over.")] = 1
    p_cooling: Annotated[float, Flag("The chance that a cooling path is down.")] = 0.0
    power_feeds: Annotated[int, Flag("Power feeds to spread over.")] = 1
    p_power: Annotated[float, Flag("The chance that a power feed is down.")] = 0.0
    coverage: Annotated[
        float, Flag("The target chance that no more lasers are dark than there are spares.")
    ] = 0.9999
    spares: Annotated[int | None, Flag("Rate a pool with this many spares instead.")] = None
