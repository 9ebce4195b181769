"""What a GPU costs with its share of the server. Scale-up switches and cables are on the network's bill."""

from lightloom.spec.catalogue.switches import ASSUMPTION

_SERVER = "an analyst's ${:,} for a server of 8, less 4 NVSwitch chips at $3,600"
_RACK = "an analyst's ${:,} for a rack of 72, less 18 NVSwitch chips at $3,600 and their cables"
_RACK_NETWORK_USD = 18 * 3600 + 5184 * 35.6


def _in_server(usd: int) -> tuple[float, str]:
    return round((usd - 4 * 3600) / 8, -1), _SERVER.format(usd)


def _in_rack(usd: int) -> tuple[float, str]:
    return round((usd - _RACK_NETWORK_USD) / 72, -1), _RACK.format(usd)


_PUBLISHED = {
    "h100": _in_server(190_000),
    "h200": _in_server(258_001),
    "gb200": _in_rack(3_100_000),
    "gb300": _in_rack(3_990_000),
    "b200": (40_000.0, "a trade site's estimate, weak"),
}
_ASSUMED_USD = {
    **{"v100": 6_000, "a100": 14_000, "a800": 14_000, "h100": 21_950, "h800": 21_950, "b300": 50_000},
    **{"mi300x": 18_000, "mi325x": 22_000, "mi355x": 28_000},
    **{"tpu-v4": 7_000, "tpu-v5e": 4_000, "tpu-v5p": 12_000, "tpu-v6e": 10_000, "tpu-v7": 25_000},
}


def gpu_price(name: str) -> tuple[float, str]:
    """Dollars, and their source. A variant such as `a100-40gb` takes its family's price."""
    if name in _PUBLISHED:
        return _PUBLISHED[name]
    usd = _ASSUMED_USD.get(name) or _ASSUMED_USD[name.partition("-")[0]]
    return float(usd), f"{ASSUMPTION}: no price was found"
