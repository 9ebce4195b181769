"""The result of triage: every module's risk, the evidence for it, and what to act on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lightloom.base.units import finite_or_none
from lightloom.model.fleet.risk import Action, Finding

SCHEMA = "lightloom.triage/1"
WORTH_ACTING = 0.01  # under this risk, a replacement is about as likely to fail as the module


@dataclass(frozen=True, slots=True, kw_only=True)
class ModuleRisk:
    """Intervals are 90%. Times are on the files' clock, and infinite where no failure is in sight."""

    id: str  # the port that has the gravest evidence
    ports: Sequence[str]  # all that the module serves
    part: str
    serial: str
    far_ends: Mapping[str, str]  # by port, where the cabling is known
    action: Action | None
    measured: bool  # whether it has any reading of bias, light or BER
    risk: float
    low: float
    high: float
    reason: str
    seen_at_s: float
    fails_at_s: float
    earliest_s: float
    latest_s: float
    impact: float
    cost: float
    chosen: bool
    findings: Sequence[Finding]  # gravest first
    carries: str  # empty without cabling
    frame_loss_ratio: float | None
    lanes: Mapping[str, Mapping[str, float]]  # the newest readings, by lane and channel
    counters: Mapping[str, float]  # likewise

    @property
    def health(self) -> Literal["at risk", "no sign of failure", "unknown"]:
        if self.risk >= WORTH_ACTING:
            return "at risk"
        return "no sign of failure" if self.measured else "unknown"

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "risk": self.risk,
            "reason": self.reason,
            "health": self.health,
            "action": self.action,
            "part": self.part or None,
            "serial": self.serial or None,
            "ports": list(self.ports),
            "far_ends": dict(self.far_ends),
            "risk_interval": [self.low, self.high],
            "seen_at_s": self.seen_at_s,
            "fails_in_s": finite_or_none(self.fails_at_s - self.seen_at_s),
            "fails_at_s": finite_or_none(self.fails_at_s),
            "fails_at_interval_s": [finite_or_none(self.earliest_s), finite_or_none(self.latest_s)],
            "impact": self.impact,
            "cost": self.cost,
            "chosen": self.chosen,
            "findings": [{"kind": f.kind, "risk": f.risk, "text": f.text} for f in self.findings],
            "carries": self.carries or None,
            "frame_loss_ratio": self.frame_loss_ratio,
            "lanes": dict(self.lanes.items()),
            "counters": self.counters,
        }


@dataclass(frozen=True, kw_only=True)
class Triage:
    modules: Sequence[ModuleRisk]  # riskiest first
    horizon_s: float
    history_s: float
    dated: bool
    budget: float | None
    channels: Sequence[str]
    unread: Sequence[str]
    unknown_names: Sequence[str]
    understood: Mapping[str, str] = field(compare=False)  # the format of each file that was read
    skipped: Mapping[str, str]  # why each of the others was not
    skipped_parts: Sequence[str]
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "horizon_s": self.horizon_s,
            "history_s": self.history_s,
            "clock": "unix" if self.dated else "file",
            "budget": self.budget,
            "channels": list(self.channels),
            "unread_columns": list(self.unread),
            "unknown_names": list(self.unknown_names),
            "files_read": dict(self.understood),
            "files_not_understood": dict(self.skipped),
            "parts_skipped": list(self.skipped_parts),
            "notes": list(self.notes),
            "modules": [module.to_dict() for module in self.modules],
        }
