"""The `faults:` section of a cluster file."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Literal, Self, get_args

from lightloom.base.units import format_time
from lightloom.spec.catalogue.reliability import (
    DAY_S,
    HOUR_S,
    KINDS,
    Reliability,
    Repair,
    catalogue_reliability,
)
from lightloom.spec.roce import Roce
from lightloom.spec.section import Each, Section, key, refusal, required
from lightloom.spec.values import PATH, SHARE, TEXT, count, number, one_of, or_off, time

if TYPE_CHECKING:
    from lightloom.model.faults import Parts

LossModel = Literal["window", "dark-channels"]
Remedy = Literal["cheapest", "reroute"]
PredictorName = Literal["telemetry", "clairvoyant", "random", "inverted", "frozen", "absent", "nan"]
WINDOW, DARK_CHANNELS = LOSS_MODELS = get_args(LossModel)
CHEAPEST, REROUTE = get_args(Remedy)
PREDICTORS = get_args(PredictorName)
FROM_FILE: Final = "the cluster file"
_YEAR_S = 365.25 * DAY_S
_LASERS, _RARELY = count(1, 4096), time(1, 1e6 * _YEAR_S)
_LASER_START_S = 9.3  # an assumption


class TraceSource(Section):
    path: Path = required(PATH, "faults.csv", "The file of recorded faults.")
    servers: int = required(count(1, 10**7), "400", "The servers recorded, failed or not.")
    span_s: float | None = key(time(1, 100 * _YEAR_S), None, "Of the recording; else up to its last event.")
    columns: Mapping[str, str] = key(
        Each(("server", "start", "end", "duration", "kind"), TEXT), {}, "A table's own heading for a column."
    )
    unit_s: float | None = key(
        time(1e-3, _YEAR_S),
        None,
        "What a bare number means as a time or duration, such as 1 min.",
        name="unit",
    )

    def __hash__(self) -> int:
        return hash((self.path, self.servers))


class Flaps(Section):
    every_s: float = required(or_off(_RARELY, math.inf), "30 days", "The time between one link's flaps.")
    lasts_s: float = key(time(1e-3, HOUR_S), 5.0, "The median length of a flap.")

    @classmethod
    def expanded(cls, content: Any) -> object:
        return content if isinstance(content, Mapping | None) else {"every": content}


class Stragglers(Section):
    every_s: float = required(_RARELY, "90 days", "The time between one server's slow spells.")
    lasts_s: float = key(time(1, _YEAR_S), HOUR_S, "Until the spell passes, or the server is found out.")
    slowdown: float = key(number(0, 100), 0.1, "The share by which an iteration is longer meanwhile.")


class Maintenance(Section):
    every_s: float = required(time(HOUR_S, 100 * _YEAR_S), "1 day", "The time between planned stops.")
    lasts_s: float = key(time(0, 30 * DAY_S), 0.0, "The work itself, without the checkpoint and the restart.")

    def checked(self) -> Self:
        if self.lasts_s >= self.every_s:
            raise refusal("lasts", f"leaves no time to train. Give less than {format_time(self.every_s)}.")
        return self


class LaserSettings(Section):
    spare_share: float = key(SHARE, 1 / 16, "Spare lasers for each working one.")
    max_spare_share: float = key(SHARE, 0.5, "The most spares for each working laser that there is room for.")
    reach: int = key(count(1, 64), 4, "Neighbouring domains that one laser's fibre can reach.")
    move_s: float | None = key(
        time(0, _YEAR_S), None, "The mean wait to have a spare moved. Else a repair's."
    )
    common_share: float = key(SHARE, 0.05, "The share of failed lasers that something shared took down.")
    warned_share: float = key(SHARE, 0.5, "The share of lone failures that drift first.")
    enclosure: int = key(_LASERS, 8, "Lasers that share an enclosure.")
    cooling_path: int = key(_LASERS, 32, "Lasers that share a cooling path.")
    power_feed: int = key(_LASERS, 64, "Lasers that share a power feed.")
    warning_s: float = key(time(HOUR_S, 30 * DAY_S), DAY_S, "How long a laser drifts before it fails.")
    cold_switch_s: float = key(time(0, HOUR_S), 15.0, "The stall while a spare starts and the link locks.")
    warm_switch_s: float = key(time(0, HOUR_S), 5.7, "The stall with a warm spare: the link's lock alone.")
    empty_pool: LossModel = key(one_of(LossModel), WINDOW, "What the job loses when a pool has no spare.")

    def checked(self) -> Self:
        for inner, outer in pairwise(("enclosure", "cooling_path", "power_feed")):
            if getattr(self, outer) % getattr(self, inner):
                problem = f"{getattr(self, outer)} lasers do not divide into groups of {getattr(self, inner)}"
                raise refusal(outer, f"{problem}. Give a multiple of faults.lasers.{inner}.")
        if self.warm_switch_s > self.cold_switch_s:
            warm, cold = format_time(self.warm_switch_s), format_time(self.cold_switch_s)
            raise refusal("warm_switch", f"{warm} is longer than cold_switch. Give {cold} or less.")
        return self

    def with_relock(self, relock_s: float) -> Self:
        """For links that lock in this time, as they do when their circuits move."""
        cold_s = max(self.warm_switch_s * ("warm_switch" in self.given), _LASER_START_S + relock_s)
        filled = self.filled(cold_switch_s=cold_s)
        return filled.filled(warm_switch_s=min(relock_s, filled.cold_switch_s))


class LinkSettings(Section):
    warned_share: float = key(SHARE, 0.5, "The share of pluggable links' failures that fade first.")
    warning_s: float = key(time(HOUR_S, 30 * DAY_S), DAY_S, "How long a link fades before it fails.")
    swap_s: float = key(time(0, DAY_S), 300.0, "How long a link is out while its module is changed.")


class RingSettings(Section):
    tracker_k_per_s: float | None = key(
        number(1, 1e6, "K/s"), None, "How fast the feedback loop follows heat, in K/s.", name="tracker"
    )
    jitter_s: float = key(time(0, 1), 1e-3, "How far the job's phases stray from their schedule.")


class Budget(Section):
    retire_share_per_day: float = key(number(0, 0.1), 0.005, "Of the lasers or links, those retired early.")
    move_share_per_day: float = key(SHARE, 0.02, "Of the spare lasers, those moved to another pool.")
    warm_share: float = key(SHARE, 0.1, "Of the spares, those kept warm.")


class FaultSettings(Section):
    mtbf_s: Mapping[str, float] | None = key(
        Each(KINDS, time(1, math.inf)), None, "Of one unit. If given, no other kind fails by a rate."
    )
    scale: Mapping[str, float] = key(Each(KINDS, number(0, 1e9)), {}, "Multiplies a kind's rate of failure.")
    repair_s: Mapping[str, float] = key(Each(KINDS, time(0, _YEAR_S)), {}, "A kind's mean time to repair.")
    trace: TraceSource | None = key(TraceSource, None, "Recorded faults to replay.")
    remedy: Remedy = key(one_of(Remedy), CHEAPEST, "For a fault that the job could route round.")
    flaps: Flaps | None = key(Flaps, None, "Short outages of optical links. Else the catalogue's rates.")
    stragglers: Stragglers | None = key(Stragglers, None, "Servers that run slow for a while.")
    maintenance: Maintenance | None = key(Maintenance, None, "Planned stops of the whole job.")
    lasers: LaserSettings = key(LaserSettings, LaserSettings(), "The pools of lasers of co-packaged optics.")
    links: LinkSettings = key(LinkSettings, LinkSettings(), "The warning that pluggable links give.")
    rings: RingSettings | None = key(RingSettings, None, "Microrings that a GPU's heat can push out of lock.")
    budget: Budget = key(Budget, Budget(), "What predictive control may spend.")
    predictor: PredictorName = key(one_of(PredictorName), "telemetry", "What warns predictive control.")
    roce: Roce = Roce()  # its timers decide what a flap or a reroute does to the job

    def reliability(self, parts: "Parts") -> Reliability | None:
        """The catalogue's figures with these settings applied, or None if the parts do not fail."""
        kind, scale = parts.kind, self.scale.get(parts.kind, 1.0)
        if not scale or not parts.count or (self.mtbf_s is not None and kind not in self.mtbf_s):
            return None
        found = catalogue_reliability(kind, parts.technology)
        if self.mtbf_s is not None:
            found = replace(found, mtbf_s=self.mtbf_s[kind], source=FROM_FILE)
        elif parts.size != 1:
            source = f"in proportion to its size, {parts.size:.3g} times this rate: {found.source}"
            found = replace(found, mtbf_s=found.mtbf_s / parts.size, source=source)
        if scale != 1:
            source = f"faults.scale multiplies by {scale:,g} this rate: {found.source}"
            found = replace(found, mtbf_s=found.mtbf_s / scale, source=source)
        if kind in self.repair_s:
            mean_s = self.repair_s[kind]
            median_s = mean_s * found.repair.median_s / found.repair.mean_s
            found = replace(found, repair=Repair(median_s=median_s, mean_s=mean_s, source=FROM_FILE))
        return found
