"""What `steer` answers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.names import Names
from lightloom.control.steering.worth import Outlook
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import PodFabric

Label = int | str  # a pod or a switch, as the user's files call it
_OUTLOOK_KEYS = ("traffic_s", "risk_s", "stall_s")


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """The demand on one set of circuits, once they are lit."""

    circuits: Ints
    splits: Floats
    mlu: float
    hops: float
    at_risk: float  # the share of the traffic that is expected to meet a failure
    cut_off: int  # pairs with traffic and no path


class SwitchChange(NamedTuple):
    """Cross-connects are (sender, receiver)."""

    switch: Label
    remove: list[tuple[Label, Label]]
    add: list[tuple[Label, Label]]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Steering:
    """Arrays are indexed by place among `pods` and `switches`, and `changes` uses the names themselves."""

    policy: str
    fabric: PodFabric
    pods: Names
    switches: Names
    reason: str
    outlook: Outlook | None  # of the change that was made or put off, if one was weighed
    demand: Floats  # the forecast, in circuits' worth
    before: Evaluation
    after: Evaluation
    lower_bound: float  # on the MLU of any routing over the circuits `after`, hedged or not
    mlu_while_switching: float | None  # None if some traffic then has no path
    risk: Floats  # [switch, pod], as the decision used it
    notes: tuple[str, ...]

    @property
    def circuits(self) -> Ints:
        return self.after.circuits

    @property
    def splits(self) -> Floats:
        return self.after.splits

    @property
    def mlu(self) -> float:
        return self.after.mlu

    @property
    def reconfigure(self) -> bool:
        return not np.array_equal(self.before.circuits, self.circuits)

    @property
    def changes(self) -> list[SwitchChange]:
        def lit(row: Ints, senders: list[int]) -> list[tuple[Label, Label]]:
            return [
                (self.pods.shown(src), self.pods.shown(row[src]))
                for src in senders
                if row[src] != NO_RECEIVER
            ]

        rows = enumerate(zip(self.before.circuits, self.circuits, strict=True))
        differing = ((switch, old, new, np.flatnonzero(old != new).tolist()) for switch, (old, new) in rows)
        return [
            SwitchChange(self.switches.shown(switch), lit(old, senders), lit(new, senders))
            for switch, old, new, senders in differing
            if senders
        ]

    def to_dict(self) -> dict[str, Any]:
        def figures(evaluation: Evaluation) -> dict[str, Any]:
            return {
                "mlu": evaluation.mlu,
                "hops": evaluation.hops,
                "at_risk": evaluation.at_risk,
                "cut_off_pairs": evaluation.cut_off,
            }

        names = {
            f"{n.noun}_names": list(map(n.shown, range(len(n))))
            for n in (self.pods, self.switches)
            if not n.are_positions
        }
        return {
            "schema": f"lightloom.steer/{2 if names else 1}",
            "policy": self.policy,
            "pods": self.fabric.pods,
            "uplinks": self.fabric.uplinks,
            **names,
            "duplex": self.fabric.duplex,
            "interval_s": self.fabric.interval_s,
            "reconfigure": self.reconfigure,
            "reason": self.reason,
            "outlook": self.outlook and {key: getattr(self.outlook, key) for key in _OUTLOOK_KEYS},
            **figures(self.after),
            "lower_bound": self.lower_bound,
            "before": figures(self.before),
            "change_s": self.fabric.change_s if self.reconfigure else 0.0,
            "mlu_while_switching": self.mlu_while_switching,
            "notes": list(self.notes),
            "changes": [change._asdict() for change in self.changes],
            "circuits": [
                [None if dst == NO_RECEIVER else dst for dst in row] for row in self.circuits.tolist()
            ],
            "splits": [self._split(src, dst) for src, dst in np.argwhere(self.splits.any(2)).tolist()],
        }

    def _split(self, src: int, dst: int) -> dict[str, Any]:
        via = np.flatnonzero(self.splits[src, dst])
        shown, shares = self.pods.shown, self.splits[src, dst, via].tolist()
        return {"src": shown(src), "dst": shown(dst), "via": list(map(shown, via.tolist())), "shares": shares}

    def __repr__(self) -> str:
        return f"Steering(reconfigure={self.reconfigure}, mlu={self.mlu:.4g})"
