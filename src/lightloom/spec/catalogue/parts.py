"""GPUs, and the price and power of the parts of a network."""

from collections.abc import Mapping
from dataclasses import dataclass

from lightloom.spec.catalogue.kernels import KERNELS, Kernels
from lightloom.spec.catalogue.switches import ASSUMPTION

LINKS = ("copper", "active-copper", "linear", "pluggable", "co-packaged")
COPPER, ACTIVE_COPPER, LINEAR, PLUGGABLE, CO_PACKAGED = LINKS
COPPER_REACH_GPUS = 72  # about one rack
SCALE_UP_EFFICIENCY, SCALE_OUT_EFFICIENCY = 0.72, 0.92  # the share of a link's rate that collectives reach
EFFICIENCY_SOURCE = "nccl-tests on A100, H100 and B200 servers, and on 400 Gb/s InfiniBand"
GPU_SOURCE = "assumption: the maker's headline figure"
HOST_POWER_W = 575.0  # a GPU's share of the rest of its server
HOST_POWER_SOURCE = "the GPU's rating and 575 W of an H100 server, second-hand"


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpu:
    name: str
    flops: float  # peak, for dense 16-bit matrices
    fp8_speedup: float  # of the peak
    fp4_speedup: float
    memory_bytes: float
    memory_bytes_per_s: float
    link_bytes_per_s: float  # one way, on its own electrical scale-up links
    power_w: float
    kernels: Kernels
    switch_reduces: bool  # its scale-up switches add up an all-reduce


GPUS: Mapping[str, Gpu] = {
    name: Gpu(
        name=name,
        flops=tflops * 1e12,
        fp8_speedup=fp8,
        fp4_speedup=fp4,
        memory_bytes=gib * 2.0**30,
        memory_bytes_per_s=tb_per_s * 1e12,
        link_bytes_per_s=gb_per_s * 1e9,
        power_w=watts,
        kernels=KERNELS[kernels],
        switch_reduces=name.startswith(("h", "b", "gb")),
    )
    for name, kernels, tflops, fp8, fp4, gib, tb_per_s, gb_per_s, watts in (
        ("v100", "a100", 125, 1, 1, 32, 0.9, 150, 300),
        ("a100", "a100", 312, 1, 1, 80, 2.0, 300, 400),
        ("a100-40gb", "a100", 312, 1, 1, 40, 1.555, 300, 400),
        ("a800", "a100", 312, 1, 1, 80, 2.0, 200, 400),
        ("h100", "h100", 989, 2, 2, 80, 3.35, 450, 700),
        ("h100-96gb", "h100-500w", 989, 2, 2, 95, 2.4, 450, 500),
        ("h800", "h100", 989, 2, 2, 80, 3.35, 200, 700),
        ("h200", "h100", 989, 2, 2, 140, 4.8, 450, 700),
        ("b200", "b200", 2250, 2, 4, 180, 8.0, 900, 1000),
        ("b300", "b300", 2250, 2, 6, 268, 7.75, 900, 1100),
        ("gb200", "gb200", 2500, 2, 4, 185, 8.0, 900, 1200),
        ("gb300", "gb300", 2500, 2, 6, 277, 8.0, 900, 1400),
        ("mi300x", "mi300x", 1307, 2, 2, 192, 5.3, 448, 750),
        ("mi325x", "mi300x", 1307, 2, 2, 256, 6.0, 448, 1000),
        ("mi355x", "mi355x", 2500, 2, 4, 288, 8.0, 538, 1400),
        ("tpu-v4", "tpu", 275, 1, 1, 32, 1.2, 300, 200),
        ("tpu-v5e", "tpu", 197, 1, 1, 16, 0.82, 200, 200),
        ("tpu-v5p", "tpu", 459, 1, 1, 95, 2.77, 600, 500),
        ("tpu-v6e", "tpu-wide", 918, 1, 1, 32, 1.64, 400, 400),
        ("tpu-v7", "tpu-wide", 2307, 2, 2, 192, 7.37, 600, 1000),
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
