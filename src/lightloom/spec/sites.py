"""The `scale_across:` section of a cluster file."""

import math

from lightloom.base.errors import InputError
from lightloom.model.cluster import SCALE_ACROSS, Tier
from lightloom.spec.catalogue.parts import PLUGGABLE, PartCost, long_haul_cost
from lightloom.spec.section import Assumption, Section, key, required
from lightloom.spec.values import count, length, number, one_of, rate, time

_DELAY_S_PER_M = {"standard": 4.9e-9, "hollow-core": 3.3e-9}
_MOST_LINKS = 2**16
_PRICE, _POWER = number(0, 1e7, "$", "${:,.0f}"), number(0, 1e5, "W", "{:.3g} W")


class ScaleAcross(Section):
    sites: int = required(count(1, 64), "2", "The number of sites, which share the GPUs equally.")
    distance: float = required(length(0, 4e7), "1000 km", "The length of the fibre between two sites.")
    bytes_per_s: float = required(
        rate(1e6 / 8, 1e17 / 8), "25.6 Tb/s", "The rate at which one site can send.", name="bandwidth"
    )
    fibre: str = key(one_of(_DELAY_S_PER_M), "standard", "Light takes 4.9 us/km, or 3.3 in a hollow core.")
    startup_s: float = key(time(0, 1), None, "Paid by each step of a collective.", source="that of scale_out")
    price_usd: float = key(_PRICE, None, "Dollars for one end of a long link.", name="price")
    power_w: float = key(_POWER, None, "Watts for one end of a long link.")

    def tier(self, gpus: int, scale_out: Tier, defaults: list[Assumption]) -> Tier | None:
        """Every two sites are joined by the same number of links, each of at most a NIC's rate."""
        if self.sites == 1:
            return None
        if gpus % self.sites:
            raise InputError(
                f"scale_across.sites: {gpus:,} GPUs cannot be shared equally by {self.sites}. "
                "Give a number that divides them."
            )
        peers = self.sites - 1
        ports = peers * math.ceil(self.bytes_per_s / peers / scale_out.bytes_per_s - 1e-9)
        if ports > _MOST_LINKS:
            raise InputError(
                f"scale_across.bandwidth: takes {ports:,} links of a NIC's rate, over the limit of "
                f"{_MOST_LINKS:,}. Give less."
            )
        usual = long_haul_cost(self.bytes_per_s / ports)
        filled = self.filled(startup_s=scale_out.startup_s, price_usd=usual.price_usd, power_w=usual.power_w)
        defaults += filled.assumed("scale_across")
        return Tier(
            name=SCALE_ACROSS,
            size=gpus // self.sites,
            ports=ports,
            bytes_per_s=self.bytes_per_s / ports,
            startup_s=filled.startup_s,
            hop_s=self.distance * _DELAY_S_PER_M[self.fibre] + scale_out.hop_s,
            switch=None,
            radix=scale_out.radix,
            oversubscription=1.0,
            link=PLUGGABLE,
            costs={
                PLUGGABLE: PartCost(filled.price_usd, filled.power_w),
                "electrical_port": scale_out.costs["electrical_port"],
            },
        )
