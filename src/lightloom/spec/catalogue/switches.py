"""Hardware that a cluster file can name. Every value gives its source, or says that it is an assumption."""

from collections.abc import Mapping
from dataclasses import dataclass

ASSUMPTION = "assumption"
_MIXNET = "MixNet (SIGCOMM 2025)"
COMMODITY_RELOCK_S = 5.67
COMMODITY_RELOCK = f"{_MIXNET}, mean for a commodity transceiver and NIC on one testbed"
_BURST_MODE = "assumption: burst-mode receivers"
_PRICES = f"{_MIXNET}, Table 4"
_COMMERCIAL = {"ports": _MIXNET, "move_s": _MIXNET, "relock_s": COMMODITY_RELOCK, "port_price_usd": _PRICES}


@dataclass(frozen=True, slots=True, kw_only=True)
class Switch:
    """A circuit switch technology. It passes light, so a port costs the same at any line rate."""

    name: str
    description: str
    ports: int
    move_s: float
    relock_s: float  # until the link carries data again, with the optics that usually go with it
    port_price_usd: float
    port_power_w: float
    loss_db: float | None = None  # None if no figure is published
    duplex: bool = False  # its usual optics come up only with a return path; burst-mode receivers need none
    sources: Mapping[str, str]  # by field; a field that is absent is an assumption

    @property
    def reconfig_s(self) -> float:
        return self.move_s + self.relock_s

    def source(self, field: str) -> str:
        return self.sources.get(field, ASSUMPTION)


_SWITCHES = (
    Switch(
        name="tunable-laser",
        description="Tunable lasers and a passive grating, as in Sirius",
        ports=100,
        move_s=3.84e-9,
        relock_s=0.0,
        port_price_usd=600,
        port_power_w=4.0,
        sources=dict.fromkeys(("move_s", "relock_s"), "Sirius (SIGCOMM 2020), end to end, second-hand"),
    ),
    Switch(
        name="plzt",
        description="Electro-optic PLZT waveguides",
        ports=16,
        move_s=10e-9,
        relock_s=100e-9,
        port_price_usd=1000,
        port_power_w=2.0,
        sources={"ports": _MIXNET, "move_s": _MIXNET, "relock_s": _BURST_MODE},
    ),
    Switch(
        name="silicon-photonic",
        description="Interferometers on a silicon chip, as from Lightmatter",
        ports=32,
        move_s=7e-6,
        relock_s=3e-6,
        port_price_usd=300,
        port_power_w=1.0,
        sources={"ports": _MIXNET, "move_s": _MIXNET, "relock_s": _BURST_MODE},
    ),
    Switch(
        name="mems",
        description="Free-space 3D MEMS mirrors, as in Google's Palomar",
        ports=128,
        move_s=25e-3,
        relock_s=COMMODITY_RELOCK_S,
        port_price_usd=520,
        port_power_w=0.8,
        loss_db=2.0,
        duplex=True,
        sources={
            **dict.fromkeys(("ports", "loss_db"), "Mission Apollo (arXiv:2208.10041), second-hand"),
            "move_s": "assumption: published only as milliseconds",
            "relock_s": COMMODITY_RELOCK,
            "port_price_usd": _PRICES,
        },
    ),
    Switch(
        name="mems-320",
        description="Free-space 3D MEMS mirrors, as from Calient",
        ports=320,
        move_s=15e-3,
        relock_s=COMMODITY_RELOCK_S,
        port_price_usd=520,
        port_power_w=0.15,
        loss_db=1.5,
        duplex=True,
        sources=_COMMERCIAL,
    ),
    Switch(
        name="piezo",
        description="Piezoelectric beam steering, as from Polatis",
        ports=576,
        move_s=25e-3,
        relock_s=COMMODITY_RELOCK_S,
        port_price_usd=520,
        port_power_w=0.3,
        loss_db=1.5,
        duplex=True,
        sources=_COMMERCIAL,
    ),
    Switch(
        name="robotic",
        description="A robotic patch panel, as from Telescent",
        ports=1008,
        move_s=180.0,
        relock_s=COMMODITY_RELOCK_S,
        port_price_usd=100,
        port_power_w=0.05,
        loss_db=0.5,
        duplex=True,
        sources=_COMMERCIAL | {"move_s": f"assumption: {_MIXNET} says several minutes"},
    ),
)
SWITCHES: Mapping[str, Switch] = {switch.name: switch for switch in _SWITCHES}
