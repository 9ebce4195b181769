"""The keys that say how a tier's links are built."""

import math
import re
from typing import Self

from lightloom.base.errors import InputError
from lightloom.spec.catalogue.links import OPTICS, USUAL_OPTICS
from lightloom.spec.catalogue.parts import Gpu
from lightloom.spec.section import Section, key
from lightloom.spec.values import ON_OFF, Value, length, number, one_of, or_off, rate, time

_DECIBELS = number(0, 100, "dB", "{:g} dB")
_RELAY_RATE = or_off(rate(1e9 / 8, 1e17 / 8), math.inf)


def _sides(value: object, where: str) -> tuple[int, ...]:
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    sides = re.split(r"\s*[x×*,]\s*", text.strip().lower())
    if len(sides) > 3 or not all(re.fullmatch("[1-9][0-9]{0,5}", side) for side in sides):
        raise InputError(f"{where}: {value!r:.60} is not a shape. Give up to three sides, like 4x4x8.")
    return tuple(int(side) for side in sides if side != "1")


SIDES = Value(_sides, {"type": ["string", "array", "integer"]})


class LinkKeys(Section):
    """A study lists what it assumed for these with each level's loss budget."""

    length_m: float | None = key(
        length(0.01, 1e6), None, "Of the longest cable. Else from the racks that it spans.", name="length"
    )
    optics: str = key(one_of(OPTICS), USUAL_OPTICS, "Sets an optical link's reach and budget.", source=None)
    budget_db: float | None = key(_DECIBELS, None, "The loss that a link can bear, in dB.", name="budget")
    loss_db: float | None = key(_DECIBELS, None, "What the optical switch loses, in dB.", name="loss")
    circulators: bool = key(ON_OFF, False, "Both directions share a fibre to the switch.", source=None)
    duplex: bool | None = key(ON_OFF, None, "Every circuit has its reverse. Else where that is needed.")
    forward_s: float = key(time(0, 1), None, "Paid at each GPU that relays. Else 1 us.", source=None)
    forward_bytes_per_s: float = key(
        _RELAY_RATE,
        None,
        "Of a GPU that relays. Else half its memory's.",
        name="forward_bandwidth",
        source=None,
    )

    def with_forwarding(self, gpu: Gpu) -> Self:
        """A GPU writes what it relays to memory, and reads it back. A TPU has a router for that."""
        if gpu.name.startswith("tpu"):
            return self.filled(forward_s=0.0, forward_bytes_per_s=math.inf)
        return self.filled(forward_s=1e-6, forward_bytes_per_s=gpu.memory_bytes_per_s / 2)
