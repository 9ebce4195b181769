"""Whether a change of circuits gains more than its outage costs, at the traffic's real scale."""

from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.units import format_time
from lightloom.control.steering.answer import Evaluation
from lightloom.control.steering.past import Observation
from lightloom.control.steering.topology import circuit_counts, usable
from lightloom.model.plan import NO_RECEIVER
from lightloom.network.routing.mlu import Routing, balance, reachable

GAP = 0.01  # routings are this close to optimal, so a smaller gain may be no gain
_PAYBACK_INTERVALS = 10  # assumption: new circuits suit the traffic for this long
_LEAST_SAVED = 0.02  # of an average circuit's traffic, from failure
_LEAST_SAVED_S = 1e-5  # of one circuit's sending, which is half a megabyte at 400 Gb/s


@dataclass(frozen=True, eq=False)
class Proposal:
    after: Evaluation
    mlu_while_switching: float | None  # None if some traffic then has no path
    pays: bool
    reason: str
    pays_in_time: bool = False  # by carrying the traffic sooner, and not just by avoiding failures


def weigh(seen: Observation, before: Evaluation, after: Evaluation, demand: Floats) -> Proposal:
    """`demand` is in circuits' worth."""
    fabric, changed = seen.fabric, after.circuits != before.circuits
    kept = np.where(changed, NO_RECEIVER, before.circuits)
    joined = reachable(circuit_counts(kept, seen.down))[demand > 0].all()
    meanwhile = best_routing(seen, kept, demand).mlu if joined else None
    if after.cut_off < before.cut_off:
        return Proposal(
            after, meanwhile, True, "Some pods that exchange traffic have no path.", pays_in_time=True
        )
    if after.cut_off > before.cut_off:
        return Proposal(after, meanwhile, False, "No change would pay for itself.")

    # The busiest link sends for the MLU's share of each interval, and a job waits for that link.
    saved_s = (before.mlu - after.mlu) * fabric.interval_s * _PAYBACK_INTERVALS
    slowed = 1.0 if meanwhile is None else 1 - before.mlu / meanwhile if meanwhile else 0.0
    torn_down = changed & (usable(before.circuits, seen.down) != NO_RECEIVER)
    outage_s = fabric.change_s * max(slowed, float(torn_down.mean())) if torn_down.any() else 0.0
    lower = after.mlu < (1 - GAP) * before.mlu
    faster = lower and saved_s > outage_s
    # A planned change drains first, while a failure loses what is sent until traffic avoids it.
    spared = before.at_risk - after.at_risk
    safer = spared > _LEAST_SAVED / changed.size and spared * demand.sum() * fabric.reroute_s > _LEAST_SAVED_S
    if faster or safer:
        reasons = ["Other circuits suit the traffic better."] * faster + [
            "Traffic can move off risky ports."
        ] * bool(safer)
        return Proposal(after, meanwhile, True, " ".join(reasons), pays_in_time=faster)
    if lower:
        saving = format_time(saved_s) if saved_s >= 1e-3 else "under 1 ms"
        figures = f"save {saving} in {_PAYBACK_INTERVALS} intervals, and cost {format_time(outage_s)}"
        return Proposal(
            after, meanwhile, False, f"With so little traffic, a change would {figures} of outage."
        )
    return Proposal(after, meanwhile, False, "No change would pay for itself.")


def best_routing(seen: Observation, circuits: Ints, demand: Floats) -> Routing:
    """The routing of least MLU over the circuits that work, with no hedge."""
    count = circuit_counts(circuits, seen.down)
    return balance(count, demand, np.ones_like(count), gap=GAP, burst=np.zeros_like(count))
