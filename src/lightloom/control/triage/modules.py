"""Which ports share one module, and each module's newest readings."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.formats.operator.capture import numbered
from lightloom.model.fleet.port import NO_PORT, Port, host_of, natural_key

_MOST_LEGS = 16
_SHORTEST_SERIAL = 4
_NO_LIGHT_DBM = -40.0  # JSON has no infinity.


def group_ports(names: Iterable[str], ports: Mapping[str, Port]) -> list[list[str]]:
    """The ports of each module, in order. The device counts too, since a cable's ends share a serial."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        port = ports.get(name, NO_PORT)
        if _is_serial(port.serial):
            key: tuple[str, ...] = (host_of(name), port.part, port.serial)
        else:
            key = (host_of(name), port.cage) if port.cage else (name,)
        groups.setdefault(key, []).append(name)
    found = []
    for legs in groups.values():
        if 1 < len(legs) <= _MOST_LEGS:
            found.append(sorted(legs, key=natural_key))
        else:
            found += [[leg] for leg in legs]
    return found


def _is_serial(text: str) -> bool:
    """Unprogrammed modules and redacted dumps show a placeholder, such as 0000000 or XXXX."""
    return len(text) >= _SHORTEST_SERIAL and any(digit in text for digit in "123456789")


def lane_slots(module: Ints, lanes: Sequence[str]) -> Ints:
    """Numbers each module's lanes. Each leg of a breakout may repeat them all, and a lane counts once."""
    names, lane = numbered(lanes) if lanes else ([""], np.zeros_like(module))
    return module * len(names) + lane


class LaneReadings(Mapping[str, Mapping[str, float]]):
    """One module's readings by lane and channel. They stay in arrays, since a fleet has millions."""

    __slots__ = ("_channels", "_lanes", "_series", "_values")

    def __init__(self, channels: Sequence[str], values: Floats, lanes: Sequence[str], series: Sequence[int]):
        self._channels, self._values, self._lanes, self._series = channels, values, lanes, series

    @staticmethod
    def table(latest: Sequence[Floats]) -> Floats:
        """The `values` that all modules share, from each channel's newest readings."""
        values = np.column_stack(latest) if latest else np.empty((0, 0))
        return np.where(np.isneginf(values), _NO_LIGHT_DBM, values)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Where legs of a breakout repeat a lane, the first counts."""
        found: dict[str, dict[str, float]] = {}
        for i in self._series:
            lane = found.setdefault(self._lanes[i] if self._lanes else "", {})
            for channel, value in zip(self._channels, self._values[i].tolist(), strict=True):
                if value == value and channel not in lane:  # NaN is not equal to itself.
                    lane[channel] = value
        return found

    def items(self) -> ItemsView[str, dict[str, float]]:
        return self.to_dict().items()

    def __getitem__(self, lane: str) -> dict[str, float]:
        return self.to_dict()[lane]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())
