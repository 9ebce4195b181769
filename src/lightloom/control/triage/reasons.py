"""Why a module has its risk, in an operator's units."""

import math

from lightloom.base.arrays import Ints
from lightloom.base.units import format_time
from lightloom.health.laser import LaserModel
from lightloom.health.predict_signals import BER_DECADES, BER_FLOOR
from lightloom.model.fleet.risk import Risks
from lightloom.model.fleet.telemetry import Telemetry
from lightloom.spec.catalogue.reliability import DAY_S

_HOT_C = 70.0


def explain(telemetry: Telemetry, risks: Risks, series: Ints, model: LaserModel) -> list[str]:
    """One reason for each of `series`. It is empty where the history has nothing to say."""
    first, last = telemetry.starts[series], telemetry.starts[series + 1] - 1
    span_s, silent_s = (
        telemetry.time_s[last] - telemetry.time_s[first],
        telemetry.time_s.max() - telemetry.time_s[last],
    )
    overdue = (last > first) & (silent_s * (last - first) > 3 * span_s)
    latest_c = telemetry.latest("temperature_c")[series]
    reasons = []
    for place, i in enumerate(series.tolist()):
        finding = _finding(risks, i, model, has_trend=last[place] > first[place])
        lane = f"Lane {telemetry.lanes[i]}: " if telemetry.lanes and telemetry.lanes[i] and finding else ""
        reason = lane + finding
        if finding and latest_c[place] >= _HOT_C:
            reason += f" At {latest_c[place]:.0f} C it ages faster."
        if overdue[place]:
            reason += f" No sample for {format_time(silent_s[place])}."
        reasons.append(reason.strip())
    return reasons


def _finding(risks: Risks, i: int, model: LaserModel, has_trend: bool) -> str:
    if not risks.cause[i] or (not has_trend and risks.cause[i] not in ("ber", "bias_rise")):
        return ""
    state, trend = _wording(risks.cause[i], float(risks.level[i]), float(risks.level_per_s[i]) * DAY_S, model)
    if risks.fails_in_s[i] == 0:
        return f"{state}: past the limit."
    if not has_trend:
        return f"{state}, from one sample."
    rising = risks.level_per_s[i] > 0 and (
        math.isfinite(risks.latest_s[i]) or risks.fails_in_s[i] < 4 * risks.horizon_s
    )
    return f"{state}, {trend}." if rising else f"{state}, with no clear drift."


def _wording(channel: str, level: float, per_day: float, model: LaserModel) -> tuple[str, str]:
    if channel == "ber":
        ber = min(model.ber_limit * 10 ** ((level - 1) * BER_DECADES), 0.5)
        value = (
            f"under {2 * BER_FLOOR * model.ber_limit:.0e}"
            if ber < 2 * BER_FLOOR * model.ber_limit
            else f"{ber:.1e}"
        )
        return (
            f"BER {value} (limit {model.ber_limit:.1e})",
            f"rising {per_day * BER_DECADES:.2g} decades a day",
        )
    if channel.endswith("power_dbm"):
        limit = model.power_limit_db
        name = "Transmit power" if channel.startswith("tx") else "Receive power"
        return (
            f"{name} {-level * limit:+.1f} dB (limit {-limit:g} dB)",
            f"falling {per_day * limit:.2g} dB a day",
        )
    rise, rise_per_day = level * model.bias_limit, per_day * model.bias_limit
    if channel == "bias_ma":  # its level is logarithmic
        rise = (1 + model.bias_limit) ** level - 1
        rise_per_day = per_day * math.log1p(model.bias_limit) * (1 + rise)
    return f"Bias {rise:+.1%} (limit +{100 * model.bias_limit:g}%)", f"rising {100 * rise_per_day:.2g}% a day"
