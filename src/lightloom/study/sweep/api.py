"""`lightloom.sweep`: the main job over a grid of designs, and which of them are worth buying."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lightloom.base.cache import cache_folder
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.progress import progress
from lightloom.base.units import parse_count
from lightloom.formats.yaml_file import read_yaml
from lightloom.study.bundled import cluster_path
from lightloom.study.sweep.grid import POLICY, Axis, axes_of, combinations, replaced, shown
from lightloom.study.sweep.point import Figures, Setup, evaluate
from lightloom.study.workers import finished

SCHEMA = "lightloom.sweep/1"
TIE_MARGINS = (0.005, 0.005, 0.001, 0.001)  # of speed, the cost of a token, network cost and power


@dataclass(frozen=True, kw_only=True)
class Point:
    """A combination that the main job refuses has only its `settings` and a `note`."""

    settings: Mapping[str, Any]
    tokens_per_s: float | None = None  # with faults; None for a trace, which counts no tokens
    iterations_per_s: float | None = None
    iteration_s: float | None = None
    goodput: float | None = None
    goodput_ci95_low: float | None = None
    goodput_ci95_high: float | None = None
    network_cost_usd: float | None = None
    network_power_w: float | None = None
    power_w: float | None = None
    tokens_per_s_per_mw: float | None = None
    usd_per_million_tokens: float | None = None  # None also if no work is kept
    usd_per_iteration: float | None = None
    buildable: bool = False
    pareto: bool = False  # no buildable point is as fast, cheap and frugal, and clearly better in one
    tie: bool = False  # another point on the front cannot be told from it
    note: str = ""

    @property
    def speed(self) -> float:
        return self.tokens_per_s or self.iterations_per_s or 0.0


@dataclass(frozen=True)
class Influence:
    """How far one axis moves each figure: its range with the other axes held, over its mean, on average."""

    key: str
    speed: float
    network_cost: float
    power: float


@dataclass(frozen=True)
class Sweep:
    axes: Sequence[Axis]
    points: Sequence[Point]
    influences: Sequence[Influence]  # the largest on speed first
    resumed: int  # designs that an earlier sweep had finished
    seed: int

    @property
    def front(self) -> list[Point]:
        """Fastest first."""
        return sorted((point for point in self.points if point.pareto), key=lambda point: -point.speed)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "seed": self.seed,
            "resumed": self.resumed,
            "points": list(map(asdict, self.points)),
            "influences": list(map(asdict, self.influences)),
        }


def sweep(
    cluster: PathLike | Mapping[str, Any] | None,
    vary: Mapping[str, Iterable[Any]],
    *,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Run the main job on every combination of `vary`, such as {"scale_up.ports": [2, 4]}.

    All points share the seed, and so the faults. `workers` defaults to the local cores; `scheduler` is
    the address of a Dask cluster.
    """
    if workers is not None:
        parse_count(workers, "workers", 1, 4096)
    seed, axes = parse_count(seed, "seed", 0, 2**63 - 1), axes_of(vary)
    content, folder = cluster, Path.cwd()
    if not isinstance(cluster, Mapping):
        content, folder = read_yaml(cluster_path(cluster)), cluster_path(cluster).resolve().parent
    grid = combinations(axes)
    designs = [Setup(replaced(content, settings), folder, seed) for settings in grid]
    distinct = {design.key: design for design in progress(designs, "Listing the points")}
    known = {key: figures for key, design in distinct.items() if (figures := design.kept())}
    resumed = len(known)
    for key, design in progress(distinct.items(), "Checking the points"):
        if key not in known and (problem := design.problem()):
            known[key] = {"problem": problem}
    _refuse_hopeless(grid, [known.get(design.key, {}).get("problem") for design in designs])
    waiting = [design for key, design in distinct.items() if key not in known]
    done = finished(evaluate, waiting, workers, scheduler, "Finished points are kept: run the sweep again.")
    for design, figures in progress(done, "Sweeping", len(waiting)):
        known[design.key] = figures
        if "problem" not in figures and not design.keep(figures):
            warnings.warn(f"{cache_folder()} cannot be written, so this sweep cannot resume.", stacklevel=2)
    points = _with_front([_point(s, known[design.key]) for s, design in zip(grid, designs, strict=True)])
    if not any(point.speed for point in points):
        raise InputError(points[0].note)
    influences = sorted((_influence(axis, points) for axis in axes), key=lambda one: -one.speed)
    return Sweep(axes, points, influences, resumed, seed)


def _refuse_hopeless(grid: Sequence[Mapping[str, Any]], problems: Sequence[str | None]) -> None:
    """Some combinations may not fit together, but a value that fits with none is a mistake."""
    working = {
        (key, shown(v))
        for s, problem in zip(grid, problems, strict=True)
        if not problem
        for key, v in s.items()
    }
    for settings, problem in zip(grid, problems, strict=True):
        if problem and any((key, shown(value)) not in working for key, value in settings.items()):
            raise InputError(problem)


def _point(settings: Mapping[str, Any], figures: Figures) -> Point:
    if "problem" in figures:
        return Point(settings=settings, note=figures["problem"])
    goodput, low, high = figures["goodput"][settings.get(POLICY, "reactive")]
    rate, tokens = goodput / figures["iteration_s"], figures["tokens"]
    usd = figures["usd_per_hour"] / 3600 / rate if rate else None
    same = ("iteration_s", "network_cost_usd", "network_power_w", "power_w", "buildable")
    return Point(
        settings=settings,
        tokens_per_s=tokens * rate if tokens else None,
        iterations_per_s=rate,
        goodput=goodput,
        goodput_ci95_low=low,
        goodput_ci95_high=high,
        tokens_per_s_per_mw=tokens * rate / (figures["power_w"] / 1e6) if tokens else None,
        usd_per_million_tokens=1e6 * usd / tokens if tokens and usd is not None else None,
        usd_per_iteration=usd,
        note=" ".join(figures["warnings"]),
        **{name: figures[name] for name in same},
    )


def _with_front(points: list[Point]) -> list[Point]:
    """Figures within their margins count as equal, so noise neither makes nor breaks a place on the front."""
    places = [place for place, point in enumerate(points) if point.buildable]
    figures = [
        (
            1 / p.speed if p.speed else np.inf,
            p.usd_per_million_tokens or p.usd_per_iteration or 0,
            p.network_cost_usd,
            p.power_w,
        )
        for p in map(points.__getitem__, places)
    ]
    losses = np.log(np.array(figures, float).reshape(-1, 4).clip(1e-300, 1e300))
    noise = np.array([_noise(points[place]) for place in places])
    margins = np.stack((noise, noise, 0 * noise, 0 * noise), axis=1).clip(TIE_MARGINS)

    def compared(own: int, others: list[int]) -> tuple[bool, bool]:
        """Whether one of the others beats it, and whether one ties with it."""
        gaps = (losses[own] - losses[others]) / np.maximum(margins[own], margins[others])
        no_worse, better = (gaps >= -1).all(axis=1), (gaps > 1).any(axis=1)
        return bool((no_worse & better).any()), bool((no_worse & ~better).any())

    front: list[int] = []
    for own in np.argsort(losses.sum(axis=1), kind="stable").tolist():
        if not compared(own, front)[0]:
            front.append(own)
    front = [own for own in front if not compared(own, front)[0]]
    for own in front:
        tie = compared(own, [other for other in front if other != own])[1]
        points[places[own]] = replace(points[places[own]], pareto=True, tie=tie)
    return points


def _noise(point: Point) -> float:
    """Half the goodput's interval, as a share of it."""
    return ((point.goodput_ci95_high or 0) - (point.goodput_ci95_low or 0)) / (2 * (point.goodput or 1))


def _influence(axis: Axis, points: Sequence[Point]) -> Influence:
    alike = defaultdict(list)
    for point in points:
        if point.iteration_s:
            others = shown([value for key, value in point.settings.items() if key not in axis.keys])
            alike[others].append((point.speed, point.network_cost_usd, point.power_w))
    groups = [np.array(group, float) for group in alike.values() if len(group) > 1]
    swings = [np.ptp(group, axis=0) / np.maximum(group.mean(axis=0), 1e-300) for group in groups]
    return Influence(axis.name, *(map(fmean, zip(*swings, strict=True)) if swings else (0.0, 0.0, 0.0)))
