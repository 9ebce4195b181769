"""GPUs, and the price and power of the parts of a network."""

from collections.abc import Mapping
from dataclasses import dataclass

from lightloom.spec.catalogue.switches import ASSUMPTION

LINKS = ("copper", "active-copper", "linear", "pluggable", "co-packaged")
COPPER, ACTIVE_COPPER, LINEAR, PLUGGABLE, CO_PACKAGED = LINKS
COPPER_REACH_GPUS = 72  # about one rack
GPU_SOURCE = "assumption: the maker's headline figure"
HOST_POWER_W = 575.0  # a GPU's share of the rest of its server
HOST_POWER_SOURCE = "the GPU's rating and 575 W of an H100 server, second-hand"


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpu:
    name: str
    flops: float  # peak, for dense 16-bit matrices
    fp8_speedup: float
    memory_bytes: float
    memory_bytes_per_s: float
    link_bytes_per_s: float  # one way, on its own electrical scale-up links
    power_w: float


GPUS: Mapping[str, Gpu] = {
    name: Gpu(
        name=name,
        flops=tflops * 1e12,
        fp8_speedup=fp8,
        memory_bytes=gib * 2.0**30,
        memory_bytes_per_s=tb_per_s * 1e12,
        link_bytes_per_s=gb_per_s * 1e9,
        power_w=watts,
    )
    for name, tflops, fp8, gib, tb_per_s, gb_per_s, watts in (
        ("a100", 312, 1, 80, 2.0, 300, 400),
        ("h100", 989, 2, 80, 3.35, 450, 700),
        ("h800", 989, 2, 80, 3.35, 200, 700),
        ("h200", 989, 2, 140, 4.8, 450, 700),
        ("b200", 2250, 2, 180, 8.0, 900, 1000),
        ("gb200", 2500, 2, 185, 8.0, 900, 1200),
        ("mi300x", 1307, 2, 192, 5.3, 448, 750),
    )
}


@dataclass(frozen=True, slots=True)
class PartCost:
    price_usd: float
    power_w: float
    price_source: str = ASSUMPTION
    power_source: str = ASSUMPTION


_RATES_GBPS = (100, 200, 400, 800)
_PRICES_USD = {
    PLUGGABLE: (99, 239, 659, 1399),
    "nic": (659, 1079, 1499, 2248),
    "electrical_port": (187, 374, 1090, 1400),
}
_PRICE_SOURCE = "MixNet (SIGCOMM 2025), Table 4, scaled from the nearest rate"
_LINEAR = "a vendor's 8 to 9 W at 800 Gb/s, scaled by rate"
_META = "Meta's figure for an 800 Gb/s port, second-hand, scaled by rate"


def part_cost(part: str, bytes_per_s: float) -> PartCost:
    """Of a NIC, an electrical switch port, or one end of one of LINKS, at a line rate."""
    gbps = bytes_per_s * 8 / 1e9
    nearest = min(_RATES_GBPS, key=lambda rate: max(rate / gbps, gbps / rate))
    price = {name: row[_RATES_GBPS.index(nearest)] * gbps / nearest for name, row in _PRICES_USD.items()}
    scale = gbps / 800
    return {
        "nic": PartCost(price["nic"], 50 * scale, _PRICE_SOURCE),
        "electrical_port": PartCost(price["electrical_port"], 14 * scale, _PRICE_SOURCE),
        PLUGGABLE: PartCost(price[PLUGGABLE], 16.5 * scale, _PRICE_SOURCE, _META),
        CO_PACKAGED: PartCost(price[PLUGGABLE] / 2, 4.5 * scale, "assumption: half a pluggable", _META),
        LINEAR: PartCost(0.7 * price[PLUGGABLE], 8.5 * scale, "assumption: 70% of a pluggable", _LINEAR),
        COPPER: PartCost(75 * scale, 0.0),
        ACTIVE_COPPER: PartCost(250 * scale, 7 * scale),
        "circulator": PartCost(30, 0.0),
    }[part]


NVLINK_BYTES_PER_S = 50e9  # of one link of an NVL72 rack, which has 18 for each GPU


def nvlink_costs(bytes_per_s: float) -> dict[str, PartCost]:
    """Of a scale-up switch port, and one end of its copper link. An NVL72 rack has 1,296 of each link."""
    links, rack = bytes_per_s / NVLINK_BYTES_PER_S, "an NVL72 rack's"
    return {
        "electrical_port": PartCost(
            links * 18 * 3600 / 1296,
            links * 72 * 76 / 1296,
            f"{rack} 18 NVSwitch chips at $3,600 (Morgan Stanley, second-hand), scaled by rate",
            f"assumption: {rack} switches draw 76 W a GPU, scaled by rate",
        ),
        COPPER: PartCost(links * 5184 * 35.6 / 1296 / 2, 0.0, f"assumption: {rack} 5,184 pairs at $35.60"),
    }


def long_haul_cost(bytes_per_s: float) -> PartCost:
    """Of a coherent transceiver with its share of the line system. The fibre's lease is not in it."""
    return PartCost(5000 * bytes_per_s / 50e9, 25 * bytes_per_s / 50e9)
