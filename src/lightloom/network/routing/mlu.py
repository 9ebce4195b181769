"""Routing over direct and one-relay paths that makes the busiest link as idle as it can be."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Bools, Floats
from lightloom.base.errors import InputError
from lightloom.network.routing.relay_descent import Problem, link_loads, solve
from lightloom.network.routing.relay_scaling import scale_weights

MAX_PODS = 512  # the splits of so many take 1 GiB
RISK_LENGTH = 10.0  # in the tie-break, a link that is sure to fail counts as so many hops more
_SCALING_PAIRS, _SCALING_GAP = 1500, 0.005  # below either, descent is as quick


@dataclass(frozen=True, eq=False, repr=False)
class Routing:
    mlu: float  # the load of the busiest link over its capacity
    lower_bound: float  # no routing within the same hedges has a lower MLU
    splits: Floats  # [s, t, k]: the share that goes through k; k == t is direct
    loads: Floats  # of each link, in the demand's unit
    hops: float  # the mean over all traffic

    @property
    def gap(self) -> float:
        return self.mlu / self.lower_bound - 1 if self.lower_bound else 0.0

    def to_dict(self) -> dict[str, Any]:
        figures = {"mlu": self.mlu, "lower_bound": self.lower_bound, "gap": self.gap, "hops": self.hops}
        return figures | {"splits": self.splits.tolist(), "loads": self.loads.tolist()}

    def __repr__(self) -> str:
        return f"Routing(mlu={self.mlu:.6g}, lower_bound={self.lower_bound:.6g}, hops={self.hops:.4g})"


def route(
    capacity: ArrayLike,
    demand: ArrayLike,
    gap: float = 0.01,
    *,
    start: Routing | None = None,
    hedge: float = 0.0,
    burst: ArrayLike | None = None,
    risk: ArrayLike | None = None,
) -> Routing:
    """Split each pair's `demand` over its paths, to an MLU of at most (1 + `gap`) x the bound.

    Both are n x n, in one unit, and their diagonals are ignored. `start` is an earlier routing to begin from.
    `hedge` guards against bursts: 0 leaves splits free, and 1 spreads every pair by its paths' capacities.
    `burst` does so pair by pair: that much more demand may add at most the port bound to any link's use.
    `risk` is each link's chance of failing. It counts at its expected capacity, and ties go to safer paths.
    """
    room, sizes = _square(capacity, "capacity"), _square(demand, "demand")
    chance = np.zeros_like(room) if risk is None else _square(risk, "risk")
    extra = np.zeros_like(room) if burst is None else _square(burst, "burst")
    pods = len(room)
    for name, shape in ("demand", sizes.shape), ("risk", chance.shape), ("burst", extra.shape):
        if shape != room.shape:
            raise InputError(f"{name}: has shape {shape}, and capacity {room.shape}. Give one shape.")
    if start is not None and (not isinstance(start, Routing) or len(start.splits) != pods):
        raise InputError(f"start: is not a routing of {pods} pods. Give an earlier result of route.")
    if chance.max() > 1:
        raise InputError(f"risk: holds {chance.max():g}. Give chances from 0 to 1.")
    for name, value, least in ("gap", gap, 1e-4), ("hedge", hedge, 0):
        if not isinstance(value, Real) or not least <= float(value) <= 1:
            raise InputError(f"{name}: {value!r} is out of range. Give a number from {least:g} to 1.")
    room *= 1 - chance
    cut_off = (sizes > 0) & ~reachable(room)
    if cut_off.any():
        s, t = np.argwhere(cut_off)[0]
        raise InputError(
            f"demand: {s} sends to {t}, but no path of one or two links joins them. Add capacity."
        )
    plain = not (hedge or extra.any() or chance.any())
    if plain and (routing := _by_scaling(room, sizes, float(gap))):
        return routing
    length = 1 + RISK_LENGTH * chance
    return balance(room, sizes, length, gap=float(gap), hedge=float(hedge), burst=extra, start=start)


def _by_scaling(capacity: Floats, demand: Floats, gap: float) -> Routing | None:
    """None where the shortcut does not apply, or does not certify `gap`."""
    if np.count_nonzero(demand) < max(_SCALING_PAIRS, demand.size / 4) or gap < _SCALING_GAP:
        return None
    widest, floor = capacity.max(), port_bound(capacity, demand)
    if (capacity[capacity > 0] < 1e-6 * widest).any():  # too narrow for single precision
        return None
    with np.errstate(all="ignore"):
        found = scale_weights(capacity / widest, demand / widest / floor, 0.999 * gap)
    if not found:
        return None
    routing = _measured(capacity, demand, found[0], found[1] * floor)
    return routing if routing.gap <= gap else None


def balance(
    capacity: Floats,
    demand: Floats,
    length: Floats,
    *,
    gap: float,
    burst: Floats,
    hedge: float = 0.0,
    start: Routing | None = None,
) -> Routing:
    """`route` by descent, for arrays that are known to be sound. Pairs that have no path are left out."""
    pods, widest = len(capacity), capacity.max() or 1.0
    demand = demand * reachable(capacity)
    floor = port_bound(capacity, demand)
    allowance = _allowance(capacity / widest, hedge, burst / widest / (floor or 1.0))
    splits = np.zeros((pods, pods, pods)) if start is None else start.splits.copy()
    problem = Problem(capacity / widest, demand / widest / (floor or 1.0), length, allowance, splits)
    lower = floor * solve(problem, gap * (1 - 1e-6))  # the margin is for rounding
    routing = _measured(capacity, demand, splits, lower)
    if not routing.gap <= gap:
        warnings.warn(
            f"Routing stopped short of its gap of {100 * gap:.3g}%: the MLU of {routing.mlu:.4g} may be "
            f"up to {100 * routing.gap:.3g}% above the best.",
            RuntimeWarning,
            stacklevel=3,
        )
    return routing


def _measured(capacity: Floats, demand: Floats, splits: Floats, lower: float) -> Routing:
    loads = link_loads(demand, splits)
    mlu = float((loads / np.where(capacity > 0, capacity, np.inf)).max())
    hops = float(loads.sum() / demand.sum()) if lower else 1.0
    return Routing(mlu, min(lower, mlu), splits, loads, hops)


def reachable(capacity: Floats) -> Bools:
    """The pairs of different pods that a path of one or two links joins."""
    linked = (capacity > 0).astype(np.float32)
    joined = linked + linked @ linked > 0
    np.fill_diagonal(joined, False)
    return joined


def port_bound(capacity: Floats, demand: Floats) -> float:
    """The MLU that the busiest pod's own links impose."""
    sizes = np.concatenate([demand.sum(0), demand.sum(1)])
    room = np.concatenate([capacity.sum(0), capacity.sum(1)])
    return float((sizes / np.where(room > 0, room, np.inf)).max())


def _allowance(capacity: Floats, hedge: float, burst: Floats) -> Floats:
    """The share of a pair that a path may carry for each unit of its capacity."""
    if not hedge and not burst.any():
        return np.full_like(capacity, np.inf)
    total = capacity + [np.minimum(out[:, None], capacity).sum(0) for out in capacity]
    with np.errstate(divide="ignore"):
        return 1 / np.minimum(total, np.maximum(hedge * total, burst))


def _square(values: ArrayLike, name: str) -> Floats:
    try:
        matrix = np.array(values, np.float64, order="C")
    except (ValueError, TypeError):
        raise InputError(f"{name}: is not a matrix of numbers. Give n rows of n numbers.") from None
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not 2 <= len(matrix) <= MAX_PODS:
        raise InputError(f"{name}: has shape {matrix.shape}. Give a square matrix of 2 to {MAX_PODS} pods.")
    np.fill_diagonal(matrix, 0)
    sound = np.isfinite(matrix) & (matrix >= 0)
    if not sound.all():
        s, t = np.argwhere(~sound)[0]
        raise InputError(f"{name}: entry [{s}, {t}] is {matrix[s, t]}. Give a finite number, 0 or more.")
    return matrix
