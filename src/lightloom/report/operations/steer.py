"""A steering decision, for a person."""

import numpy as np

from lightloom.base.units import format_count, format_time
from lightloom.control.steering.answer import Evaluation, Label, Steering
from lightloom.report.document import Block, Heading, Table
from lightloom.study.circuits.steering import SteeringGain


def steer_blocks(answer: Steering, top: int) -> list[Block]:
    evaluations = (
        {"Now": answer.before, "After": answer.after} if answer.reconfigure else {"Now": answer.before}
    )
    names = ("Busiest link (MLU)", "Mean hops", "Traffic at risk", "Pairs cut off")
    rows = list(zip(names, *map(_figures, evaluations.values()), strict=True))
    blocks: list[Block] = [
        Heading(
            f"{'Reconfigure now' if answer.reconfigure else 'Keep the present circuits'}. {answer.reason}"
        ),
        Table(["", *evaluations], rows if answer.before.cut_off else rows[:-1], [1, 2]),
        *(_changes(answer, top) if answer.reconfigure else ()),
        *_splits(answer, top),
        f"No routing on these circuits has an MLU under {answer.lower_bound:.3g}.",
    ]
    if answer.lower_bound > 1:
        blocks.append("The demand does not fit. Check --interval, --bandwidth and --uplinks.")
    return [*blocks, *answer.notes, "--json or --out gives every cross-connect and split."]


def steering_gain_blocks(gains: tuple[SteeringGain, ...]) -> list[Block]:
    """The part of the report of `run` that shows what steering gains."""
    header = ["Uplinks down in one bundle", "Rise in MLU on fixed circuits", "Steered", "Switches changed"]
    rows = [
        [str(r.down), f"{r.fixed_mlu - 1:.1%}", f"{r.steered_mlu - 1:.1%}", str(r.switches_changed)]
        for r in gains
    ]
    lead = "The tuned reactive and predictive policies steer circuits, which cuts the slowdown likewise."
    return [lead, Table(header, rows, range(4))] if gains else []


def _figures(evaluation: Evaluation) -> list[str]:
    return [
        f"{evaluation.mlu:.3g}",
        f"{evaluation.hops:.2f}",
        f"{evaluation.at_risk:.2%}",
        f"{evaluation.cut_off:,}",
    ]


def _changes(answer: Steering, top: int) -> list[Block]:
    def listed(circuits: list[tuple[Label, Label]]) -> str:
        more = f" and {len(circuits) - 8} more" if len(circuits) > 8 else ""
        return " ".join(f"{src}>{dst}" for src, dst in circuits[:8]) + more

    changes, busy = answer.changes, answer.mlu_while_switching
    removed, added = sum(len(c.remove) for c in changes), sum(len(c.add) for c in changes)
    meanwhile = "some traffic has no path" if busy is None else f"the MLU is {busy:.3g} at best"
    return [
        f"Remove {removed:,} and add {added:,} circuits, on {format_count(len(changes), 'switch')}.",
        f"Draining, switching and locking take {format_time(answer.fabric.change_s)}. "
        f"If all change at once, {meanwhile} meanwhile.",
        Table(
            ["Switch", "Remove", "Add"],
            [[str(c.switch), listed(c.remove), listed(c.add)] for c in changes[:top]],
            [0],
        ),
    ]


def _splits(answer: Steering, top: int) -> list[Block]:
    rows, pod = [], answer.pods.labels
    heaviest = np.argsort(-answer.demand, axis=None, kind="stable")[
        : min(top, np.count_nonzero(answer.demand))
    ]
    for src, dst in zip(*np.unravel_index(heaviest, answer.demand.shape), strict=True):
        shares = answer.splits[src, dst]
        relays = [k for k in np.argsort(-shares, kind="stable") if k != dst and shares[k] >= 0.005]
        through = ", ".join(f"{pod[k]}: {shares[k]:.0%}" for k in relays[:4]) + (
            ", ..." if len(relays) > 4 else ""
        )
        rows.append([f"{pod[src]}>{pod[dst]}", f"{shares[dst]:.0%}", through])
    return [Table(["Heaviest pairs", "Direct", "Through pod"], rows, [1])] if rows else []
