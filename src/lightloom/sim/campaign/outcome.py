"""The results of a campaign."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.spec.section import Assumption


def mean_ci95(samples: Floats) -> tuple[float, float]:
    """Student's interval for the mean. One sample says nothing about it."""
    from scipy.special import stdtrit

    if len(samples) < 2:
        return -math.inf, math.inf
    half = float(stdtrit(len(samples) - 1, 0.975) * np.std(samples, ddof=1)) / math.sqrt(len(samples))
    mean = float(np.mean(samples))
    return mean - half, mean + half


@dataclass(frozen=True, slots=True, kw_only=True)
class LaserPools:
    count: int
    lasers: int  # that work, in each
    spares: int
    warm: int  # of those, the ones that are always lit
    spread: int  # the pools among which a cooling path or a power feed is divided
    coverage: float  # a lower bound on the chance that a pool has no dark channel, if no spare is moved


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """What one policy keeps. Counts are means for one run."""

    goodputs: Floats  # of each run; paired by seed with other policies and fabrics
    interruptions: float
    interval_s: float
    lost: Mapping[str, float]  # shares of wall time, by cause; they add up to 1 - goodput
    actions: Mapping[str, float] = field(default_factory=dict)
    extra_cost: float = 0.0  # of spare lasers and visits, over the whole cost under the reactive policy
    pools: LaserPools | None = None

    def at_equal_cost(self) -> "Outcome":
        """With the GPUs that the reactive policy's money would buy, after the extra cost."""
        return replace(self, goodputs=self.goodputs / (1 + self.extra_cost), extra_cost=0.0)

    @property
    def goodput(self) -> float:
        return float(np.mean(self.goodputs))

    @property
    def goodput_ci95(self) -> tuple[float, float]:
        low, high = mean_ci95(self.goodputs)
        return max(low, 0.0), min(high, 1.0)

    def gain_ci95(self, baseline: "Outcome") -> tuple[float, float]:
        low, high = mean_ci95(self.goodputs - baseline.goodputs)
        return max(low, -1.0), min(high, 1.0)


@dataclass(frozen=True, slots=True)
class FaultCount:
    name: str
    units: int
    faults: float  # the mean for one run


@dataclass(frozen=True, eq=False, kw_only=True)
class Campaign:
    span_s: float
    runs: int
    spare_servers: int
    spares_stated: bool  # their number is the file's, and not the one found to cost least
    stranded_servers: float  # the mean number that are healthy, but that the fabric cannot join to a group
    loss_model: str  # the one that `policies` uses
    by_loss_model: Mapping[str, Mapping[str, Outcome]]  # loss model, then policy
    tuned: Mapping[str, Outcome]  # by loss model: the reactive policy, on the pools that suit it best
    mechanisms: Mapping[str, Outcome]  # empty unless asked for
    faults: tuple[FaultCount, ...]
    scope: str  # a sentence on what fails, where that is not everything at the catalogue's rates
    assumptions: tuple[Assumption, ...]
    foldfit_gain: float = 0.0  # in fault-free tokens a second, under any policy; found with the mechanisms

    @property
    def policies(self) -> Mapping[str, Outcome]:
        return self.by_loss_model[self.loss_model]
