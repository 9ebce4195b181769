"""How often each kind of part fails, and for how long, with the source of every figure."""

import math
from dataclasses import dataclass

HOUR_S = 3600.0
DAY_S = 24 * HOUR_S
KINDS = ("server", "link", "laser", "switch")
SERVER_GPUS = 8  # in the servers whose rate is published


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
        **dict.fromkeys(
            ("linear", "active-copper"),
            Reliability(mtbf_s=_from_fit(1800), source="assumption: as a pluggable", repair=_CABLE_REPAIR),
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


# The time between one link's flaps. No rate for one link is published, and copper is taken not to flap.
FLAPS: dict[str, tuple[float, str]] = {
    **dict.fromkeys(
        ("pluggable", "linear"), (5 * 365.25 * DAY_S, "assumption: no rate for a link is published")
    ),
    "co-packaged": (_from_fit(3000), "assumption: the most that Meta's million hours without a flap allow"),
}

STATE_BYTES = 14  # that a checkpoint holds for a parameter: 16-bit weights, a master copy and Adam's moments
_STORAGE_BYTES_PER_S = 111e9  # ByteCheckpoint saves a 405B model in 51 s
_LOAD_OVER_SAVE = 129 / 51  # and loads it in 129 s
_GPU_TO_STORAGE_BYTES_PER_S, _GPU_TO_HOST_BYTES_PER_S = 0.25e9, 10e9  # assumptions


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckpointMode:
    stall_s: float  # whatever the model's size
    relaunch_s: float  # from a fault until loading begins
    in_background: bool
    to_storage: bool  # else to another server's memory
    source: str

    def times_s(self, state_bytes: float, gpus: int, storage: float | None) -> tuple[float, float, float]:
        """The stop to write, what is left for the background, and the restart. Each GPU saves a share."""
        copy_s = state_bytes / gpus / _GPU_TO_HOST_BYTES_PER_S
        storage = storage or min(_STORAGE_BYTES_PER_S, gpus * _GPU_TO_STORAGE_BYTES_PER_S)
        save_s = state_bytes / storage if self.to_storage else copy_s
        restart_s = self.relaunch_s + _LOAD_OVER_SAVE * save_s
        if not self.in_background:
            return self.stall_s + copy_s + save_s, 0.0, restart_s
        if self.to_storage:
            return self.stall_s + copy_s, save_s, restart_s
        return self.stall_s, copy_s + save_s, restart_s


_BYTE_CHECKPOINT = "the model's size, at ByteCheckpoint's rates and ByteRobust's 8 min to requeue"
CHECKPOINT_MODES = {
    "blocking": CheckpointMode(
        stall_s=0.5, relaunch_s=480, in_background=False, to_storage=True, source=_BYTE_CHECKPOINT
    ),
    "async": CheckpointMode(
        stall_s=0.5, relaunch_s=480, in_background=True, to_storage=True, source=_BYTE_CHECKPOINT
    ),
    "in-memory": CheckpointMode(
        stall_s=0.04,
        relaunch_s=110,
        in_background=True,
        to_storage=False,
        source="the model's size, ByteRobust's 0.04 s stall and AWS's restart from peers in under 2 min",
    ),
}
