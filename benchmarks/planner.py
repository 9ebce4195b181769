"""Planning speed in CPU time, with nothing remembered: against the paper's method, and at scale.

python -m benchmarks.planner [paper] [doubling] [small] [large]
"""

import resource
import sys
import time

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import shortest_path

import lightloom
from lightloom.collectives.library import algorithm_names, form_names
from lightloom.model.schedule import COLLECTIVES
from lightloom.network.routing import pricing, topology
from lightloom.planning.doubling import doubling_schedules
from lightloom.planning.topologies import families as topologies
from lightloom.planning.topologies import irregular, regroup
from tests.planning.grid import usual_fabric

PATIENCE_S = 20


def timed_plan(collective, algorithm, nodes, ports, method="best", size="64 MiB", reconfig="10 us"):
    pricing.forget()
    for module in (irregular, regroup, topologies, topology):
        for value in vars(module).values():
            getattr(value, "cache_clear", int)()
    started = time.process_time()
    options = {"algorithm": algorithm, "method": method, "reconfig": reconfig, "cache": False}
    plan = lightloom.plan(collective, size=size, nodes=nodes, ports=ports, **options)
    return time.process_time() - started, plan


def step_lp(step, circuits, nodes):
    """The least load of one step on one topology. Flows are merged by source and have no hop limit."""
    src, dst = np.tile(np.arange(nodes), len(circuits)), np.concatenate(circuits)
    src, dst = src[dst >= 0], dst[dst >= 0]
    hops = shortest_path(sparse.csr_array((np.ones(len(src)), (src, dst)), (nodes, nodes)), unweighted=True)
    senders, receivers, size_bytes = step.transfers()
    if np.isinf(hops[senders, receivers]).any():
        return None
    identity, demand = sparse.eye_array(nodes, format="csc"), np.zeros((nodes, nodes))
    demand[senders, receivers] = size_bytes / step.peak_bytes
    supply = (np.diag(demand.sum(axis=1)) - demand)[np.unique(senders)]
    flows = sparse.kron(sparse.eye_array(len(supply)), identity[:, src] - identity[:, dst])
    balance = sparse.hstack([flows, sparse.csr_array((flows.shape[0], 1))])
    loads = sparse.hstack([*[sparse.eye_array(len(src))] * len(supply), -np.ones((len(src), 1))])
    cost = np.arange(loads.shape[1]) == loads.shape[1] - 1
    return linprog(cost, loads, np.zeros(len(src)), balance, supply.ravel())


def paper():
    """The peer solves each distinct step on each distinct topology once, and its dynamic program is free.

    It is stopped after PATIENCE_S; its ratio is then a lower bound.
    """
    cases = [("all-reduce", "recursive-doubling"), ("all-reduce", "swing"), ("all-reduce", "ring")]
    cases += [
        ("all-to-all", "pairwise"),
        ("all-to-all", "bruck"),
        ("all-to-all", "direct"),
        ("broadcast", "binomial"),
    ]
    for nodes in (16, 32):
        for collective, algorithm in cases:
            ours_s, plan = timed_plan(collective, algorithm, nodes, 2, "harvest")
            own = filter(None, (topologies.own_pairs(step, 2) for step in plan.schedule.steps))
            listed = [*topologies.raised_bases(nodes, 2), *own, topologies.digit_shifts(nodes, 2)[0]]
            candidates = {candidate.graph.key: candidate for candidate in listed}.values()
            steps = {step.pattern: step for step in plan.schedule.steps}.values()
            work = [(step, candidate) for step in steps for candidate in candidates]
            started, done = time.process_time(), 0
            while done < len(work) and time.process_time() - started < PATIENCE_S:
                step, candidate = work[done]
                step_lp(step, [circuit.receivers for circuit in candidate.circuits], nodes)
                done += 1
            peer_s = time.process_time() - started
            times = f"{ours_s * 1e3:.1f} ms against {peer_s:.2f} s ({done} of {len(work)} LPs)"
            print(f"{algorithm}, {nodes} nodes: {times}: {peer_s / ours_s:.0f}x", flush=True)


def doubling():
    rng, fabric = np.random.default_rng(0), usual_fabric(1024, 1)
    sizes, delays = 2 ** rng.uniform(10, 30, 100_000), 10 ** rng.uniform(-8, -2, 100_000)
    doubling_schedules(fabric, 1, 1)
    started = time.process_time()
    doubling_schedules(fabric, sizes, delays)
    each_us = (time.process_time() - started) / len(sizes) * 1e6
    print(f"recursive doubling, 1,024 nodes: {each_us:.2f} us a schedule")


def at_scale(nodes):
    times_s = {"auto": {}, "plain": {}, "form": {}}
    for collective in COLLECTIVES:
        kinds = {"auto": ["auto"], "plain": algorithm_names(collective), "form": form_names(collective)}
        for kind, names in kinds.items():
            for name in names:
                times_s[kind][collective, name] = seconds = timed_plan(collective, name, nodes, 4)[0]
                peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                print(f"  {collective} {name}: {seconds:.2f} s, peak {peak_mib:.0f} MiB", flush=True)
    for kind, found in times_s.items():
        slowest = max(found, key=found.get)
        print(
            f"{nodes} nodes, {kind}: median {np.median([*found.values()]):.2f} s, "
            f"most {found[slowest]:.2f} s {slowest}"
        )


if __name__ == "__main__":
    for warm_up in COLLECTIVES:
        timed_plan(warm_up, "auto", 12, 3)
    parts = {
        "paper": paper,
        "doubling": doubling,
        "small": lambda: at_scale(64),
        "large": lambda: at_scale(1024),
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
