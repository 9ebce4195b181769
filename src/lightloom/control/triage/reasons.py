"""Why a module has its risk, in an operator's units, and what to do about it."""

import math
from collections.abc import Sequence

from lightloom.base.arrays import Ints
from lightloom.base.units import format_time
from lightloom.health.laser import LaserModel
from lightloom.health.predict_signals import BER_DECADES, BER_FLOOR
from lightloom.model.fleet.port import Port, State
from lightloom.model.fleet.risk import Action, Finding, Risks
from lightloom.model.fleet.telemetry import Telemetry
from lightloom.spec.catalogue.reliability import DAY_S

_HOT_C = 70.0
_WORTH_SAYING = 1e-3
_MOST_SAID = 4
_DECISIVE = 0.3


def action_for(findings: Sequence[Finding]) -> Action:
    """That of the gravest finding. But cleaning is no use if the module is broken, or no light is sent."""
    advised = [finding for finding in findings if finding.action]
    for action in (Action.REPLACE, Action.FAR_END):
        if any(finding.action == action and finding.risk >= _DECISIVE for finding in advised):
            return action
    return next(filter(None, (finding.action for finding in advised)), Action.REPLACE)


def reason_for(
    findings: Sequence[Finding], name: str, port: Port, has_readings: bool, has_counters: bool
) -> str:
    """What adds to the risk, or else what was looked at. A finding on another leg names its port."""
    grave = [finding for finding in findings if finding.risk >= _WORTH_SAYING]
    said = grave + [f for f in findings if f.risk < _WORTH_SAYING and (f.kind == "congestion" or not grave)]
    if any(finding.kind == "trend" for finding in said):
        said = [finding for finding in said if finding.kind != "margin"]
    texts = [f.text if f.port == name else f"On {f.port}: {f.text}" for f in said[:_MOST_SAID]]
    if port.state == State.SHUT:
        texts.append("The port is shut down.")
    if has_readings:
        return " ".join(texts) or "Nothing stands out, and one sample shows no trend."
    if not grave:
        texts += ["Its counters show no fault."] * (has_counters and not texts)
        texts.append("There is no reading of bias, light or BER, so its health is unknown.")
    return " ".join(texts)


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
