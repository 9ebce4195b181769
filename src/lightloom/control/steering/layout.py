"""The pods and switches that a command's files speak of, and the circuits between them."""

from dataclasses import dataclass, replace

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.names import Names
from lightloom.control.steering.hardware import PodHardware
from lightloom.control.steering.topology import mesh
from lightloom.formats.demand import DemandSeries
from lightloom.formats.steering.circuits import CrossConnects
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import MAX_PODS

USUAL_UPLINKS = 128


@dataclass(frozen=True, eq=False)
class PodLayout:
    """Pods are in the natural order of their names, whatever the order of any file."""

    pods: Names
    switches: Names
    circuits: Ints
    rows: Ints  # the pod of each row in a file that has no names: they follow the demand's rows
    notes: tuple[str, ...]

    def traffic(self, demand: DemandSeries, where: str) -> Floats:
        """`[matrix, sender, receiver]` among these pods, without what a pod sends to itself."""
        if demand.names is not None:
            places = self.pods.distinct_places(demand.names)
        elif demand.nodes != len(self.rows):
            raise InputError(
                f"{where}: is between {demand.nodes} pods, and {self.pods.where} {len(self.rows)}. "
                "Give the same pods, or name them."
            )
        elif self.pods.numbers and (np.diff(self.rows) < 0).any():
            raise InputError(
                f"{where}: names no pods, and the demand's are out of order, so it may follow either order. "
                "Name them, or sort the demand."
            )
        else:
            places = self.rows
        return np.asarray(demand.placed(self.pods, places).series * (1 - np.eye(len(self.pods))))


def find_layout(
    demand: DemandSeries, where: str, present: CrossConnects | None, hardware: PodHardware
) -> PodLayout:
    """Without `present` circuits, the switches hold an even mesh."""
    if demand.nodes > MAX_PODS:
        raise InputError(f"{where}: is between {demand.nodes:,} pods. Give at most {MAX_PODS}.")
    pods, uplinks = _pods(demand, where, present), hardware.uplinks
    if demand.names and present is None and demand.nodes == hardware.pods:
        pods = demand.names.sorted()  # All are listed, so pods that count from 1 have no pod 0.
    if hardware.pods and hardware.pods != len(pods):
        pods = _with_idle_pods(pods, hardware.pods, may_omit=demand.is_list)
    if len(pods) > MAX_PODS:
        raise InputError(f"{where}: numbers {len(pods):,} pods, counting from 0. Give at most {MAX_PODS}.")
    rows = np.arange(len(pods))
    if demand.names and len(demand.names) == len(pods):
        rows = pods.distinct_places(demand.names)
    notes = []
    if demand.names is None and not pods.are_positions:
        notes.append(f"{where} names no pods, so its rows are taken as {pods.summary()}.")
    if present is None:
        switches = Names.counted(uplinks or USUAL_UPLINKS, "switch", "--uplinks")
        if demand.names and len(pods) > demand.nodes:
            idle = np.setdiff1d(np.arange(len(pods)), pods.distinct_places(demand.names))
            listed = replace(pods, labels=tuple(pods.labels[place] for place in idle)).summary()
            notes.append(f"These pods are not in {where}, and are taken as idle but able to relay: {listed}.")
        notes.append(
            f"No circuits were given, so the {len(switches)} switches are taken to hold an even mesh."
        )
        return PodLayout(
            pods, switches, mesh(len(pods), len(switches), duplex=hardware.duplex), rows, tuple(notes)
        )

    source = present.switches.where
    if present.pods is not None:
        columns = pods.distinct_places(present.pods)
    elif present.circuits.shape[1] != len(pods):
        raise InputError(
            f"{source}: is between {present.circuits.shape[1]} pods with no names, and {where} has "
            f"{len(pods)} pods. Give the same pods."
        )
    else:
        columns = rows
        if not pods.are_positions:
            order = replace(pods, labels=tuple(pods.labels[row] for row in rows))
            notes.append(
                f"{source} names no pods, so they are taken in the demand's order: {order.summary()}."
            )
    switches = _switches(present, uplinks)
    circuits = np.full((len(switches), len(pods)), NO_RECEIVER)
    receivers = np.where(present.circuits == NO_RECEIVER, NO_RECEIVER, columns[present.circuits])
    circuits[switches.distinct_places(present.switches)[:, None], columns] = receivers
    if empty := len(switches) - len(present.switches):
        notes.append(
            f"Of the switches {switches.summary()}, {empty} are not in {source} and are taken as empty."
        )
    return PodLayout(pods, switches, circuits, rows, tuple(notes))


def _pods(demand: DemandSeries, where: str, present: CrossConnects | None) -> Names:
    """The present circuits know of pods that are idle, so their names lead if they cover the demand's."""
    own = demand.in_natural_order().names or Names.counted(demand.nodes, "pod", where)
    if present is None:
        return own
    if present.pods is None:
        count = present.circuits.shape[1]
        may_omit_last = demand.is_list and own.are_positions
        return Names.counted(max(count, len(own)), "pod", where) if may_omit_last else own
    held = present.pods.sorted()
    if len(held) == len(own) and held.are_positions:
        return own
    if demand.names is None:
        return held if len(held) == len(own) or not present.is_table else own
    covered = all(held.find(name) is not None for name in demand.names.labels)
    return held if covered or not present.is_table else own


def _with_idle_pods(pods: Names, count: int, may_omit: bool) -> Names:
    """All of a cluster's pods, where the numbers of those that are named leave no doubt about the rest."""
    first, last = (pods.numbers[0], pods.numbers[-1]) if pods.numbers else (-1, -1)
    if not may_omit or not ((first == 0 and last < count) or (first == 1 and last == count)):
        raise InputError(
            f"{pods.where}: has the {len(pods)} pods {pods.summary()}, and the cluster has {count}. "
            "Give the same pods, with 0 bytes for idle ones."
        )
    return pods.numbered(range(first, first + count))


def _switches(present: CrossConnects, uplinks: int | None) -> Names:
    """Those of the present circuits, and the numbers between and after them that `uplinks` calls for."""
    listed, numbers = present.switches.sorted(), present.switches.numbers
    if uplinks is not None and uplinks < len(listed):
        raise InputError(
            f"uplinks: is {uplinks}, but the present circuits are on {len(listed)} switches. Leave it out."
        )
    if uplinks is None or uplinks == len(listed):
        return listed
    first = min(numbers) if numbers else -1
    if first == 1 and max(numbers or ()) < uplinks:
        raise InputError(
            f"{listed.where}: has no switch 0, so the {uplinks} uplinks may count from 0 or from 1. "
            "Add a circuit on the first or the last switch, or leave out --uplinks."
        )
    start = int(first == 1)
    if not numbers or max(numbers) >= start + uplinks:
        raise InputError(
            f"uplinks: is {uplinks}, but {listed.where} has the switches {listed.summary()}, "
            "and the others' names are unknown. Leave it out."
        )
    return listed.numbered(range(start, start + uplinks))
