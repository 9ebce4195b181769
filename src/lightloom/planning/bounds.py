"""Times that no plan can beat, from fan-out, diameter and the price of reconfiguring.

A node with d ports has d neighbours at first, and each retune gives it at most one more. With K retunes it
therefore reaches at most d + K nodes in one hop, (d + K)^2 in two, and so on (the Moore bound). Bytes for
further nodes must be forwarded, which takes link time, while each retune takes a port's time. The bound is
the least total over all K.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.kernel import kernel
from lightloom.model.fabric import Fabric
from lightloom.model.step import Step

_ROUNDING = 1 - 1e-12  # keeps a tight bound below the same sum taken in another order


def steps_bound_s(steps: Sequence[Step], fabric: Fabric) -> float:
    """For any plan of these steps."""
    if not steps:
        return 0.0
    nodes, ports = fabric.nodes, fabric.ports
    counts = Counter(step for step in steps if len(step.src))
    senders = math.lcm(*(step.period for step in counts))
    traffic, first_peers = np.zeros((senders, nodes)), np.zeros(nodes)
    hops = sent_bytes = 0.0
    for step, count in counts.items():
        src, dst, size_bytes = step.transfers(senders)
        traffic[src, dst] += count * size_bytes
        first_peers[dst[0]] += count * (src[0] == 0)
        step_hops, step_bytes = _one_step(step, ports)
        hops, sent_bytes = hops + count * step_hops, sent_bytes + count * step_bytes
    volume = _hop_weighted(_descending(traffic).mean(axis=0), ports, nodes, False)
    # A step's longest route is at least that from node 0 to its first peer, and not all those can be near.
    longest = (
        _hop_weighted(_descending(first_peers), ports, nodes, False) + counts.total() - first_peers.sum()
    )
    latency_s = fabric.overhead_s(steps) + fabric.hop_s * np.maximum(longest, hops)
    return _least_over_retunes(latency_s, volume, sent_bytes, fabric)


def collective_bound_s(collective: str, size_bytes: float, fabric: Fabric) -> float:
    """For any plan of any algorithm."""
    nodes, ports = fabric.nodes, fabric.ports
    if nodes == 1 or size_bytes == 0:
        return 0.0
    opening_s = fabric.call_s + fabric.startup_s
    if collective == "send-receive":
        return _least_over_retunes(np.array([opening_s + fabric.hop_s]), np.zeros(1), size_bytes, fabric)
    everyone, last = np.ones(nodes - 1), np.arange(nodes - 1) == nodes - 2
    latency_s = opening_s + fabric.hop_s * _hop_weighted(last * 1.0, ports, nodes, True)
    if collective == "all-to-all":
        volume = _hop_weighted(everyone * size_bytes / nodes, ports, nodes, True)
        return _least_over_retunes(latency_s, volume, 0.0, fabric)
    volume = np.full(nodes, size_bytes * (nodes - 1) / nodes)
    if collective != "all-reduce":
        return _least_over_retunes(latency_s, volume, size_bytes * (collective == "broadcast"), fabric)
    # A single step must carry every vector to every node; anything cheaper starts up twice.
    one_step = steps_bound_s([Step.shifts(nodes, np.arange(1, nodes), size_bytes)], fabric)
    return min(one_step, _least_over_retunes(latency_s + fabric.startup_s, 2 * volume, 0.0, fabric))


def _one_step(step: Step, ports: int) -> tuple[float, float]:
    """The least hops of a step's longest route, and the least bytes through the ports of its busiest node."""
    fan, port_bytes = step.fan, step.port_load * step.peak_bytes
    if fan <= ports:
        return 1.0, port_bytes
    sizes = np.zeros((step.period, step.nodes))
    sizes[step.src, step.dst] = step.size_bytes
    volume = _hop_weighted(_descending(sizes).mean(axis=0), ports, 1, False)[0]
    return _hop_weighted((np.arange(fan) == fan - 1) * 1.0, ports, 1, False)[0], max(port_bytes, volume)


def _descending(values: Floats) -> Floats:
    return -np.sort(-values)


def _least_over_retunes(latency_s: Floats, volume: Floats, sent_bytes: float, fabric: Fabric) -> float:
    """Arrays are indexed by the number of retunes. `volume` is the mean node's bytes, forwarding included."""
    retunes, ports = np.arange(len(volume)), fabric.ports
    latency_s = np.maximum(latency_s, fabric.least_latency_s)
    busy_s = latency_s + np.maximum(volume, sent_bytes) / (ports * fabric.bytes_per_s)
    port_time_s = (retunes * fabric.reconfig_s + latency_s + volume / fabric.bytes_per_s) / ports
    waiting_s = np.ceil(retunes / ports) * fabric.reconfig_s
    return float(np.maximum(busy_s, np.maximum(port_time_s, waiting_s)).min()) * _ROUNDING


@kernel
def _hop_weighted(weights: Floats, ports: int, cases: int, relayed: bool) -> Floats:
    """The sum of weight x hops, with peers placed nearest first, for 0 to `cases` - 1 retunes.

    A route lies within one of the K + 1 topologies, unless bytes are `relayed` from one step to the next.
    """
    beyond = np.zeros(len(weights) + 1)
    for peer in range(len(weights) - 1, -1, -1):
        beyond[peer] = beyond[peer + 1] + weights[peer]
    totals = np.zeros(cases)
    for retunes in range(cases):
        placed, hops, topologies = 0.0, 0, 1.0 if relayed else retunes + 1.0
        while placed < len(weights):
            totals[retunes] += beyond[int(placed)]
            hops += 1
            if relayed:
                topologies = topologies * (hops + retunes) / hops
            placed += min(topologies * float(ports) ** hops, float(ports + retunes) ** hops)
    return totals
