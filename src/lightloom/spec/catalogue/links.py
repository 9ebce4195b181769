"""What a link can be made of, how far it reaches, and how much light it may lose on the way."""

from collections.abc import Mapping
from typing import NamedTuple

from lightloom.spec.catalogue.parts import ACTIVE_COPPER, CO_PACKAGED, COPPER, LINEAR, PLUGGABLE
from lightloom.spec.catalogue.switches import COMMODITY_RELOCK_S

FIBRE_DB_PER_M, CONNECTOR_DB, CIRCULATOR_DB = 0.4e-3, 0.25, 0.7  # assumptions


class Medium(NamedTuple):
    optical: bool
    reach_m: float  # optics may reach less
    source: str
    relock_s: float = COMMODITY_RELOCK_S  # the least, whichever switch it is behind
    penalty_db: float = 0.0  # of the optics' budget, what it cannot use


class Optics(NamedTuple):
    reach_m: float
    budget_db: float
    pairs: int  # of fibres; each takes a port of an optical switch
    source: str
    single_mode: bool = True  # as the catalogue's switches need


MEDIA: Mapping[str, Medium] = {
    COPPER: Medium(False, 2, "NVIDIA's LinkX guide, for 100 Gb/s lanes"),
    ACTIVE_COPPER: Medium(False, 7, "assumption: a retimed cable"),
    LINEAR: Medium(True, 500, "assumption: with no retimer it gives up 1 dB", penalty_db=1.0),
    PLUGGABLE: Medium(True, float("inf"), "its optics"),
    # Its receivers are taken to be made for the switch that they are behind.
    CO_PACKAGED: Medium(True, float("inf"), "its optics", relock_s=0.0),
}
_TIA, _RECALLED = "TIA's application overviews", "assumption: as in IEEE 802.3"
OPTICS: Mapping[str, Optics] = {
    "sr4": Optics(100, 1.8, 4, _TIA, single_mode=False),
    "dr4": Optics(500, 3.0, 4, _RECALLED),
    "fr4": Optics(2_000, 4.0, 1, _RECALLED),
    "lr8": Optics(10_000, 6.3, 1, _TIA),
}
USUAL_OPTICS = "fr4"
