"""The one fault generator: by rates, with shared causes, or by replaying a trace.

Faults are common random numbers. They depend only on the seed, the run and the name of the parts, and
more units, a higher rate or a longer span add faults to those that fewer would meet.
"""

import math
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.model.fault_events import NO_FAULTS, Effect, FaultEvents
from lightloom.spec.catalogue.reliability import Reliability
from lightloom.spec.faults import LaserSettings

# An assumption: how the lasers that fail together divide among enclosure, cooling path and power feed.
SHARED_CAUSE_SPLIT = (0.6, 0.25, 0.15)
_MOST_KEPT = 100  # faults in a draw that is kept for the next fabric


class Stream(NamedTuple):
    """Names a source of random numbers."""

    seed: int
    run: int
    name: str

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.run, zlib.crc32(f"{self.name}/{purpose}".encode())])


class Cause(NamedTuple):
    """A way to fail that takes `size` neighbouring units at once, and `share` of all units that fail."""

    size: int = 1
    share: float = 1.0
    warned_share: float = 0.0


def laser_causes(lasers: LaserSettings) -> tuple[Cause, ...]:
    """The beta-factor model. Only a laser that fails alone may give warning."""
    sizes = (lasers.enclosure, lasers.cooling_path, lasers.power_feed)
    shared = (
        Cause(size, lasers.common_share * part) for size, part in zip(sizes, SHARED_CAUSE_SPLIT, strict=True)
    )
    return (Cause(1, 1 - lasers.common_share, lasers.warned_share), *shared)


def draw_faults(
    stream: Stream, units: int, reliability: Reliability, span_s: float, causes: Sequence[Cause] = (Cause(),)
) -> FaultEvents:
    """Poisson faults with lognormal repairs, in a fleet that has been in service for long."""
    few = units * (span_s + reliability.repair.mean_s) <= _MOST_KEPT * reliability.mtbf_s
    return (_kept_faults if few else _new_faults)(stream, units, reliability, span_s, tuple(causes))


def _new_faults(
    stream: Stream, units: int, reliability: Reliability, span_s: float, causes: Sequence[Cause]
) -> FaultEvents:
    repair = reliability.repair
    found = []
    for index, cause in enumerate(causes):
        groups = -(-units // cause.size)
        per_s = groups * cause.share / reliability.mtbf_s
        for earlier in (False, True):
            mean = per_s * (repair.mean_s if earlier else span_s)
            when, where, warned, radius, angle = _marked_points(stream.rng(f"{index}/{earlier}"), mean, 5)
            if not len(when):  # Most draws are empty, and NumPy's cost is by the call.
                continue
            normal = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
            # A repair that is under way at a given moment is more likely to be a long one.
            length_s = repair.median_s * np.exp(repair.sigma * (normal + earlier * repair.sigma))
            start_s = (when - 1) * length_s if earlier else when * span_s
            unit = (where * groups).astype(np.int64) * cause.size
            size = np.minimum(cause.size, units - unit)
            effect = np.where(warned < cause.warned_share, Effect.WORN_OUT.value, Effect.DOWN.value)
            found.append((start_s, start_s + length_s, unit, effect, size))
    return FaultEvents.of(*map(np.concatenate, zip(*found, strict=True))) if found else NO_FAULTS


# A study's fabrics have most parts in common, and seeding a small draw takes longer than playing it.
_kept_faults = lru_cache(4096)(_new_faults)


def replay_faults(
    stream: Stream,
    servers: int,
    span_s: float,
    recorded: FaultEvents,
    recorded_servers: int,
    recorded_s: float,
) -> FaultEvents:
    """The faults of `servers` servers, from a recording of `recorded_servers` that lasted `recorded_s`.

    Each group of the recorded size replays it, as a loop, from its own random moment. A smaller last
    group takes a random choice of the recorded servers.
    """
    groups = -(-servers // recorded_servers)
    offsets_s = stream.rng("offsets").random(groups) * recorded_s
    laps_s = np.arange(math.ceil(span_s / recorded_s) + 1) * recorded_s
    shifts_s = (laps_s - offsets_s[:, None]).reshape(-1, 1)
    copy, row = np.nonzero((recorded.start_s < span_s - shifts_s) & (recorded.end_s >= -shifts_s))
    places = stream.rng("seats").choice(recorded_servers, recorded.part.max() + 1, replace=False)
    server = copy // len(laps_s) * recorded_servers + places[recorded.part[row]]
    shift_s = shifts_s[copy, 0]
    faults = FaultEvents.of(recorded.start_s[row] + shift_s, recorded.end_s[row] + shift_s, server)
    return faults.where(faults.part < servers)


def _marked_points(rng: np.random.Generator, mean: float, marks: int) -> Floats:
    """[marks, a Poisson count] of uniform numbers. A larger mean only adds columns."""
    draws = rng.random((math.ceil(mean + 8 * math.sqrt(mean)) + 12, marks + 1))
    count = (-np.log1p(-draws[:, 0])).cumsum().searchsorted(mean)
    return draws[:count, 1:].T
