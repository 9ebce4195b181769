"""The cost model's clock: when each phase runs and each port retunes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Phase, Plan, Retune
from lightloom.model.schedule import Schedule
from lightloom.network.routing.pricing import Routed
from lightloom.planning.bounds import steps_bound_s

Circuits = Sequence[Ints | None]  # each port's receivers, or None


class PhaseChoice(NamedTuple):
    share: float
    circuits: Circuits
    routed: Routed  # of the whole step, over these circuits


def assemble(
    schedule: Schedule,
    fabric: Fabric,
    steps: Sequence[Sequence[PhaseChoice]],
    *,
    method: str,
    holding: Circuits | None = None,
    bound_s: float | None = None,
) -> Plan:
    """Time the chosen phases, and make them a plan. Its bound is by default that of its steps on circuits."""
    numbers: dict[bytes, int] = {}
    given = fabric

    def numbered(circuits: Circuits) -> tuple[int | None, ...]:
        keys = (None if c is None else np.asarray(c, np.int64).tobytes() for c in circuits)
        return tuple(None if key is None else numbers.setdefault(key, len(numbers)) for key in keys)

    initial = numbered(holding or [None] * fabric.ports)
    if fabric.least_latency_s:
        own_s = fabric.overhead_s(schedule.steps) + sum(
            choices[0].routed.delay_s(fabric) for choices in steps
        )
        fabric = replace(fabric, call_s=fabric.call_s + max(0.0, fabric.least_latency_s - own_s))
    held, last_used_s, now_s = list(initial), [fabric.call_s] * fabric.ports, fabric.call_s
    timed, retunes = [], []
    for step, choices in zip(schedule.steps, steps, strict=True):
        phases: list[Phase] = []
        for share, circuits, routed in choices:
            ports, start_s = numbered(circuits), now_s
            used = [(port, circuit) for port, circuit in enumerate(ports) if circuit is not None]
            for port, circuit in used:
                if held[port] not in (None, circuit):
                    retunes.append(
                        Retune(port, circuit, last_used_s[port], last_used_s[port] + fabric.reconfig_s)
                    )
                    start_s = max(start_s, retunes[-1].end_s)
            busiest_bytes = share * routed.busiest_bytes
            now_s = start_s + (0 if phases else fabric.step_s(step)) + routed.seconds(fabric, share)
            for port, circuit in used:
                held[port], last_used_s[port] = circuit, now_s
            phases.append(Phase(share, ports, routed.routes, routed.hops, busiest_bytes, start_s, now_s))
        timed.append(tuple(phases))
    return Plan(
        fabric=fabric,
        schedule=schedule,
        method=method,
        circuits=np.frombuffer(b"".join(numbers), np.int64).reshape(-1, fabric.nodes),
        phases=tuple(timed),
        retunes=tuple(retunes),
        holding=initial,
        lower_bound_s=steps_bound_s(schedule.steps, given) if bound_s is None else bound_s,
    )
