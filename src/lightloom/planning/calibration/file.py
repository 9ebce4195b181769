"""The values of one fit, from the file that `lightloom calibrate --out` wrote or from a log."""

import math
import warnings
from dataclasses import replace
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json, read_text
from lightloom.base.units import parse_count
from lightloom.formats.nccl_tests import MAX_LOG_BYTES
from lightloom.model.calibration import SCHEMA, Calibration, Fit
from lightloom.model.fabric import MAX_PORTS
from lightloom.planning.calibration.fit import calibrate

_AMOUNTS = ("bytes_per_s", "startup_s", "hop_s", "least_bytes", "most_bytes")


def read_calibration(path: PathLike, collective: str | None = None, tier: str | None = None) -> Calibration:
    """The values of the line that `read_fit` chooses."""
    values = read_fit(path, collective, tier).calibration
    assert values
    return values


def read_fit(
    path: PathLike, collective: str | None = None, tier: str | None = None, nodes: int | None = None
) -> Fit:
    """The fit of `collective`, else of all-reduce, else any.

    Of several, it is the slowest of those on the fewest nodes that reach `nodes`, or else on the most.
    """
    stored = '"lightloom.' in read_text(path, MAX_LOG_BYTES)
    document = read_json(path, MAX_LOG_BYTES) if stored else calibrate(path).to_dict()
    try:
        if document["schema"] != SCHEMA:
            raise ValueError
        problems = {fit["collective"]: fit["problem"] for fit in document["fits"] if fit["problem"]}
        fits = {
            _calibration(fit["calibration"], path): _fit(fit)
            for fit in document["fits"]
            if fit["calibration"]
        }
    except (LookupError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"{path}: is not a {SCHEMA} file. Write it with `lightloom calibrate --out`."
        ) from None
    found = [calibration for calibration in fits if tier in (None, calibration.tier)]
    if collective in problems and collective not in {calibration.collective for calibration in found}:
        raise InputError(f"{path}: for {collective}, {problems[collective]}. Calibrate on another log.")
    if not found:
        raise InputError(f"{path}: has no usable {tier or 'nccl-tests'} fit. `lightloom calibrate` says why.")
    if len({calibration.tier for calibration in found}) > 1:
        raise InputError(f"{path}: mixes scale-up and scale-out logs. Calibrate each tier into its own file.")

    def preference(fit: Calibration) -> tuple[bool, bool, bool, float]:
        return (
            fit.collective == collective,
            fit.collective == "all-reduce",
            fit.collective == found[0].collective,
            fit.nodes if not nodes or fit.nodes < nodes else nodes + 1 / fit.nodes,
        )

    best = max(map(preference, found))
    alike = sorted(
        (fit for fit in found if preference(fit) == best), key=lambda fit: fit.bytes_per_s * fit.ports
    )
    slowest, fastest = alike[0], alike[-1]
    if collective not in (None, slowest.collective):
        warnings.warn(f"{path}: has no {collective}, so its {slowest.collective} stands in.", stacklevel=2)
    if (spread := fastest.bytes_per_s * fastest.ports / (slowest.bytes_per_s * slowest.ports)) > 1.1:
        warnings.warn(
            f"{path}: its {len(alike)} fits differ by {spread:.2g} times. The slowest is used.", stacklevel=2
        )
    return replace(fits[slowest], calibration=slowest)


def _fit(stored: dict[str, Any]) -> Fit:
    sizes_bytes, times_s = (tuple(map(float, stored[key])) for key in ("sizes_bytes", "times_s"))
    line: dict[str, Any] = {
        key: float(stored[key]) for key in ("latency_s", "algbw_bytes_per_s", "busbw_bytes_per_s")
    }
    positive = (*sizes_bytes, *times_s, line["algbw_bytes_per_s"], line["latency_s"] or 1)
    if not all(0 < value < math.inf for value in positive) or not 0 < len(times_s) == len(sizes_bytes):
        raise ValueError
    if list(sizes_bytes) != sorted(sizes_bytes):
        raise ValueError
    described = {key: stored[key] for key in ("where", "collective", "ranks", "servers")}
    return Fit(**described, **line, sizes_bytes=sizes_bytes, times_s=times_s)


def _calibration(values: dict[str, Any], path: PathLike) -> Calibration:
    amounts = {name: float(values[name]) for name in _AMOUNTS}
    amounts |= {name: float(values.get(name, 0)) for name in ("call_s", "message_s")}  # 0.1.0 wrote neither
    if not all(0 <= amount < math.inf for amount in amounts.values()) or not amounts["bytes_per_s"]:
        raise ValueError
    return Calibration(
        collective=str(values["collective"]),
        algorithm=str(values["algorithm"]),
        tier=str(values["tier"]),
        nodes=int(values["nodes"]),
        ports=parse_count(values["ports"], str(path), 1, MAX_PORTS),
        **amounts,
    )
