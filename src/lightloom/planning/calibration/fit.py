"""Startup and bandwidth from nccl-tests logs, converted to values for one step and one port."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import linear_regression, median

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.units import parse_count, parse_time
from lightloom.collectives.library import USUAL_ALGORITHMS, algorithm_names, build, form_names
from lightloom.formats.nccl_tests import PROGRAMS, NcclTest, bus_factor, possible_collectives, read_tests
from lightloom.model.calibration import TIERS, Calibration, Calibrations, FailedTest, Fit
from lightloom.model.fabric import MAX_PORTS
from lightloom.model.schedule import MAX_NODES
from lightloom.options.declare import takes
from lightloom.options.planning import CalibrateOptions
from lightloom.planning.calibration.ranks import count_ranks, ranks_by_server

# The steps that are nearest to what NCCL runs on large messages.
_MEASURED_AS = USUAL_ALGORITHMS | {"all-to-all": "pairwise", "broadcast": "ring"}
_MOST_MEDIAN_ERROR = 0.10
_MOST_TAIL_ERROR = 0.20
_TAIL = 8.1  # the sizes within this factor of the largest set the bandwidth
_MOST_ANCHORS = 64


@dataclass(frozen=True)
class _Stated:
    collective: str | None
    ranks: int | None
    servers: int | None
    algorithm: str | None
    tier: str | None
    ports: int
    hop_s: float


@takes(CalibrateOptions)
def calibrate(options: CalibrateOptions) -> Calibrations:
    """Fit time = latency + size / bandwidth to each test in the logs.

    `algorithm` is the one that ran, and `ports` how many a GPU has on the `tier`. `collective`, `ranks`
    and `servers` are for logs that do not say.
    """
    logs, collective, algorithm = options.logs, options.collective, options.algorithm
    stated = _Stated(
        collective=collective
        and choose("collective", PROGRAMS.get(collective, collective), PROGRAMS.values()),
        ranks=None if options.ranks is None else parse_count(options.ranks, "ranks", 2, 10**6),
        servers=None if options.servers is None else parse_count(options.servers, "servers", 1, 10**6),
        algorithm=algorithm and "-".join(re.split(r"[-_\s]+", algorithm.strip().lower())),
        tier=options.tier and choose("tier", options.tier, TIERS),
        ports=parse_count(options.ports, "ports", 1, MAX_PORTS),
        hop_s=parse_time(options.hop, "hop"),
    )
    paths = [logs] if isinstance(logs, str | os.PathLike) else list(logs)
    for folder in filter(os.path.isdir, paths):
        raise InputError(
            f"{folder}: is a folder. Name its logs, or to compare pairs of hosts run `lightloom diagnose`."
        )
    results = [_result(test, path, stated) for path in paths for test in read_tests(path)]
    fits = tuple(result for result in results if isinstance(result, Fit))
    known = sorted({name for fit in fits if fit.calibration for name in _algorithms(fit.collective)})
    if stated.algorithm and known:
        choose("algorithm", stated.algorithm.partition(":")[0], known)
    fits = tuple(_with_shared_costs(fit, fits) for fit in fits)
    return Calibrations(fits, tuple(result for result in results if isinstance(result, FailedTest)))


def fit_line(sizes_bytes: Floats, times_s: Floats) -> tuple[float, float]:
    """The latency and seconds a byte, neither negative, with the least sum of relative errors.

    Such a line passes through two points, or one and the origin. Unlike least squares, it is not dragged by
    the few sizes at which NCCL changes protocol.
    """
    anchors = np.unique(np.linspace(0, len(sizes_bytes) - 1, _MOST_ANCHORS).astype(int))
    size, time = np.append(0.0, sizes_bytes[anchors]), np.append(0.0, times_s[anchors])
    low, high = np.triu_indices(len(size), 1)
    slopes = (time[high] - time[low]) / (size[high] - size[low])
    latencies = time[low] - slopes * size[low]
    lines = [(a, b) for a, b in zip(latencies.tolist(), slopes.tolist(), strict=True) if a >= 0 and b > 0]
    return min(lines, key=lambda line: np.abs((line[0] + line[1] * sizes_bytes) / times_s - 1).sum())


def _result(test: NcclTest, path: PathLike, stated: _Stated) -> Fit | FailedTest:
    ranks = (len(test.hosts) if test.split else max(test.hosts, default=-1) + 1) or stated.ranks
    sizes_bytes, times_s = _measured(test)
    if test.failure or len(sizes_bytes) < 2:
        reason = test.failure and f"the run failed: {test.failure}"
        lack = "it has under two sizes; run with -b 8 -e 8G -f 2"
        return FailedTest(test.where, test.collective or None, ranks, reason or lack)
    if ranks is None:
        raise InputError(f"{test.where}: lists no ranks. Give the whole log, or their number with --ranks.")
    collective = test.collective or stated.collective or _inferred(test, max(ranks, stated.ranks or 0), path)
    ranks = count_ranks(test, collective, ranks, stated.ranks)
    if ranks == 1:
        return FailedTest(test.where, collective, ranks, "one rank sends nothing")
    servers = ranks_by_server(test, ranks, stated.servers)
    latency_s, s_per_byte = fit_line(sizes_bytes, times_s)
    fit = Fit(
        where=test.where,
        collective=collective,
        ranks=ranks,
        servers=len(servers) or None,
        latency_s=latency_s,
        algbw_bytes_per_s=1 / s_per_byte,
        busbw_bytes_per_s=bus_factor(collective, ranks) / s_per_byte,
        sizes_bytes=tuple(sizes_bytes.tolist()),
        times_s=tuple(times_s.tolist()),
    )
    tail = max(2, int((sizes_bytes >= sizes_bytes[-1] / _TAIL).sum()))
    if not _is_straight(fit):
        latency_s, s_per_byte = fit_line(sizes_bytes[-tail:], times_s[-tail:])
        fit = replace(
            fit,
            straight=False,
            latency_s=latency_s,
            algbw_bytes_per_s=1 / s_per_byte,
            busbw_bytes_per_s=bus_factor(collective, ranks) / s_per_byte,
        )
    flat = times_s[-1] / times_s[-tail] < (sizes_bytes[-1] / sizes_bytes[-tail]) ** (1 / 3)
    if flat or sizes_bytes[-1] * s_per_byte < 2 * latency_s:
        return replace(fit, problem="its sizes are too small to show a bandwidth; run with -e 8G")
    return replace(fit, calibration=_converted(fit, stated, min(servers, default=1)))


def _measured(test: NcclTest) -> tuple[Floats, Floats]:
    """Each size once, with its median time. A size of 0 sends nothing, and is left out."""
    by_size: dict[float, list[float]] = {}
    for row in test.rows:
        if 0 < row.size_bytes < np.inf and 0 < row.time_s < np.inf:
            by_size.setdefault(row.size_bytes, []).append(row.time_s)
    sizes = sorted(by_size)
    return np.array(sizes), np.array([median(by_size[size]) for size in sizes])


def _inferred(test: NcclTest, ranks: int, path: PathLike) -> str:
    names = possible_collectives(test, ranks, path)
    if len(names) > 1:
        raise InputError(f"{test.where}: may be {' or '.join(names)}. Say which with --collective.")
    return names[0]


def _is_straight(fit: Fit) -> bool:
    sizes, errors = np.array(fit.sizes_bytes), np.abs(fit.errors)
    return (
        fit.median_error <= _MOST_MEDIAN_ERROR
        and errors[sizes >= sizes[-1] / _TAIL].max() <= _MOST_TAIL_ERROR
    )


def _with_shared_costs(fit: Fit, fits: Sequence[Fit]) -> Fit:
    """Tell the call from the steps, and both from the messages, where the tier's other logs allow it."""
    if not (own := fit.calibration) or own.algorithm != "ring" or own.collective == "broadcast":
        return fit
    # Only a log that starts with small sizes has seen its latency.
    seen = [
        (values, other)
        for other in fits
        if (values := other.calibration)
        and values.tier == own.tier
        and other.sizes_bytes[0] / other.algbw_bytes_per_s < 0.1 * other.times_s[0]
    ]
    if (own, fit) not in seen:
        return fit
    steps_of = {"all-reduce": 2, "all-gather": 1, "reduce-scatter": 1}
    rings = {
        steps_of[values.collective] * (values.nodes - 1): _least_latency_s(other)
        for values, other in seen
        if values.algorithm == "ring" and values.collective in steps_of
    }
    latency_s, call_s, message_s = _least_latency_s(fit), 0.0, 0.0
    if len(rings) > 1:
        step_s = max(own.hop_s, linear_regression(list(rings), list(rings.values())).slope)
        call_s = max(0.0, latency_s - step_s * steps_of[own.collective] * (own.nodes - 1))
    for _, other in seen:
        if other.collective == "all-to-all" and other.ranks == fit.ranks > 2:
            # NCCL sends to all peers in one step.
            message_s = max(message_s, (_least_latency_s(other) - latency_s) / (fit.ranks - 2))
    return replace(fit, calibration=replace(own, call_s=call_s, message_s=message_s))


def _least_latency_s(fit: Fit) -> float:
    return median(fit.terms_s(size)[0] for size in fit.sizes_bytes[:3])


def _converted(fit: Fit, stated: _Stated, per_server: int) -> Calibration | None:
    """Spread the latency over the algorithm's steps, and the bandwidth over the ports that carry them."""
    tier = stated.tier or {None: None, 1: "scale-up"}.get(fit.servers, "scale-out")
    if tier is None or (tier, fit.servers) == ("scale-out", None) or fit.collective not in _MEASURED_AS:
        return None
    nodes, ports = _tier_shape(fit, tier, stated.ports, per_server)
    if nodes > MAX_NODES or ports > MAX_PORTS:
        return None
    applies = (stated.algorithm or "").partition(":")[0] in _algorithms(fit.collective)
    named = stated.algorithm if applies else None
    schedule = build(fit.collective, named or _MEASURED_AS[fit.collective], nodes, 1.0, ports=ports)
    sent = sum(step.port_load * step.peak_bytes for step in schedule.steps)
    step_s = fit.latency_s / len(schedule.steps)
    hop_s = min(stated.hop_s, step_s)
    return Calibration(
        collective=fit.collective,
        algorithm=schedule.algorithm,
        tier=tier,
        nodes=nodes,
        ports=ports,
        bytes_per_s=fit.algbw_bytes_per_s * sent / ports,
        startup_s=step_s - hop_s,
        hop_s=hop_s,
        least_bytes=fit.sizes_bytes[0],
        most_bytes=fit.sizes_bytes[-1],
    )


def _tier_shape(fit: Fit, tier: str, ports: int, per_server: int) -> tuple[int, int]:
    """The nodes and ports of the one-tier fabric that has the log's bottleneck."""
    if tier == "scale-up" or not fit.servers or fit.servers == 1 or fit.collective == "send-receive":
        return fit.ranks, ports
    if fit.collective == "all-to-all":  # only what leaves a server counts, and each GPU sends its own
        return fit.servers, ports
    return fit.ranks, ports * per_server  # each GPU of the smallest server lends its ports to a ring


def _algorithms(collective: str) -> tuple[str, ...]:
    return algorithm_names(collective) + form_names(collective)
