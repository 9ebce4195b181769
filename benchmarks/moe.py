"""The online planner on real routing, and its time to decide: python -m benchmarks.moe"""

import time
from itertools import product

import numpy as np

from benchmarks.inputs import DATA
from lightloom.model.fabric import Fabric
from lightloom.planning.online.api import plan_moe
from lightloom.planning.online.planner import OnlinePlanner
from lightloom.planning.online.replay import all_to_alls


def decision_times_s(ports):
    """At 64 ranks, on skewed traffic, with the forecast's update counted in."""
    rng = np.random.default_rng(1)
    latencies = {"startup_s": 5e-7, "hop_s": 5e-7, "reconfig_s": 1e-5}
    planner = OnlinePlanner(Fabric(nodes=64, ports=ports, bytes_per_s=1e11, **latencies))
    dispatches = rng.poisson(4096 * rng.dirichlet(np.full(64, 0.5), (3, 1)), (60, 3, 64, 64)) * 8192.0
    for event in all_to_alls(dispatches):
        start = time.process_time()
        planner.held = planner.decide(event.layer, event.combine).circuits
        planner.observe(*event)
        yield time.process_time() - start


def main():
    for ports in (1, 2, 4, 8):
        usual, slow = np.percentile(list(decision_times_s(ports))[2:], [50, 99]) * 1e3
        print(f"64 ranks, {ports} ports: a decision takes {usual:.2f} ms, 99% under {slow:.2f} ms")
    for ports, reconfig in product((1, 2, 4), ("10 us", "25 ms")):
        replay = plan_moe(
            DATA / "moe-routing" / "microbatch_subset.npz", ports=ports, reconfig=reconfig, seed=1
        )
        times = ", ".join(f"{name} {time_s:.3f}" for name, time_s in replay.times_s.items())
        print(f"{ports} ports, {reconfig}: {times}, bound {replay.lower_bound_s:.3f} s; {replay.actions}")


if __name__ == "__main__":
    main()
