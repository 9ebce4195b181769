"""How often each kind of part fails, and for how long, with the source of every figure."""

import math
from dataclasses import dataclass

HOUR_S = 3600.0
DAY_S = 24 * HOUR_S
KINDS = ("server", "link", "laser", "switch")


@dataclass(frozen=True, slots=True, kw_only=True)
class Repair:
    """A lognormal time out of service."""

    median_s: float
    mean_s: float
    source: str

    @property
    def sigma(self) -> float:
        return math.sqrt(2 * math.log(self.mean_s / self.median_s)) if self.median_s else 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Reliability:
    mtbf_s: float  # of one unit
    source: str
    repair: Repair

    def down_share(self) -> float:
        """The mean number under repair for each unit in service."""
        return self.repair.mean_s / self.mtbf_s


def _from_fit(failures_per_billion_hours: float) -> float:
    return 1e9 * HOUR_S / failures_per_billion_hours


_SERVER_REPAIR = Repair(
    median_s=19.4 * HOUR_S, mean_s=134 * HOUR_S, source="544 server faults of InfiniteHBD-Trace"
)
_CABLE_REPAIR = Repair(
    median_s=47 * HOUR_S, mean_s=120 * HOUR_S, source="40 cable faults of InfiniteHBD-Trace"
)
_BORROWED_REPAIR = Repair(
    median_s=_CABLE_REPAIR.median_s, mean_s=_CABLE_REPAIR.mean_s, source="assumption: as for a cable"
)

# By kind and technology. The first technology of a kind is its default.
RELIABILITY: dict[str, dict[str, Reliability]] = {
    "server": {
        "": Reliability(
            mtbf_s=288 * DAY_S,
            source="Llama 3, second-hand: 384 faults outside the network on 2,048 servers in 54 days",
            repair=_SERVER_REPAIR,
        )
    },
    "link": {
        "pluggable": Reliability(
            mtbf_s=_from_fit(1800), source="Meta's pluggable links, second-hand", repair=_CABLE_REPAIR
        ),
        "co-packaged": Reliability(
            mtbf_s=_from_fit(385),
            source="Broadcom Bailly links at Meta, second-hand",
            repair=_BORROWED_REPAIR,
        ),
        "copper": Reliability(
            mtbf_s=_from_fit(780),
            source="assumption: as server links in the Alibaba HPN paper, 0.057% a month",
            repair=_CABLE_REPAIR,
        ),
    },
    "laser": {
        "": Reliability(
            mtbf_s=_from_fit(100),
            source="assumption: published figures run from 0.1 to 200 FIT",
            repair=_BORROWED_REPAIR,
        )
    },
    "switch": {
        "electrical": Reliability(
            mtbf_s=_from_fit(700), source="Alibaba HPN: 0.051% a month, second-hand", repair=_BORROWED_REPAIR
        ),
        "optical": Reliability(
            mtbf_s=DAY_S / 0.0004, source="Google TPUv4: 0.04% a day, second-hand", repair=_BORROWED_REPAIR
        ),
    },
}


def catalogue_reliability(kind: str, technology: str = "") -> Reliability:
    technologies = RELIABILITY[kind]
    return technologies[technology or next(iter(technologies))]
