"""The bundled job's hand-offs in the flow simulator: over steered circuits, and over a fat tree."""

from functools import cache

import numpy as np

from lightloom.control.steering.topology import usable
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.graph import Paths
from lightloom.model.traffic import Activity, Pattern, Traffic
from lightloom.network.network import NICS, Network
from lightloom.network.wiring import Wiring, occurrence
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.settings import Settings
from lightloom.sim.pods.traffic import LOAD
from lightloom.study.bundled import cluster_path
from lightloom.workload.iteration import iteration_of
from lightloom.workload.pod_traffic import pod_flows


@cache
def bundled_job():
    """The scale-out tier, and what each pair of ranks sends between pods for one micro-batch."""
    cluster = read_cluster(cluster_path("llama-70b"))
    iteration = iteration_of(cluster)
    flows = pod_flows(iteration, Network.of(cluster).level(NICS).packing)
    return cluster.scale_out, flows._replace(size_bytes=flows.size_bytes / iteration.micro_batches)


def on_fat_tree(out, per_pair, routing, seed):
    """Uplink j of every pod meets core switch j. Returns the 99th-percentile completion time and the MLU."""
    tier, flows = bundled_job()
    wiring = Wiring.of_ranks(flows.pods, "pod")
    switch, pod = np.nonzero(~out)
    wiring.cable(pod, wiring.add_switches("core", tier.ports)[switch], tier.bytes_per_s, tier.hop_s)
    return _simulate(
        wiring.graph("a fat tree", ranks_forward=False),
        per_pair,
        None,
        Settings(routing=routing, seed=seed),
    )


def on_circuits(circuits, out, splits, per_pair, rng=None):
    """Flows are dealt in turn to paths, by the splits, and to circuits. With `rng` they are hashed."""
    tier, flows = bundled_job()
    working = usable(circuits, out)
    switch, sender = np.nonzero(working >= 0)
    bundle = np.sort(sender * flows.pods + working[switch, sender])
    wiring = Wiring.of_ranks(flows.pods, "pod")
    wiring.link(*np.divmod(bundle, flows.pods), tier.bytes_per_s, tier.hop_s)

    src, dst = np.repeat(flows.src, per_pair), np.repeat(flows.dst, per_pair)
    pair = src * flows.pods + dst
    place = rng.random(len(pair)) if rng else (occurrence(pair) + 0.5) / np.bincount(pair)[pair]
    via = (splits[src, dst].cumsum(1) < place[:, None]).sum(1)
    hops = 1 + (via != dst)
    legs = np.column_stack([src * flows.pods + via, via * flows.pods + dst])[np.arange(2) < hops[:, None]]
    turn = rng.integers(2**31, size=len(legs)) if rng else occurrence(legs)
    links = np.searchsorted(bundle, legs) + turn % np.bincount(bundle, minlength=flows.pods**2)[legs]
    assert (bundle[links] == legs).all()
    paths = Paths(hops.cumsum() - hops, hops.cumsum(), links, np.ones(len(links)), hops * tier.hop_s)
    return _simulate(wiring.graph("circuits", ranks_forward=True), per_pair, paths, Settings())


def _simulate(network, per_pair, pinned, settings):
    tier, flows = bundled_job()
    src, dst, size_bytes = (np.repeat(column, per_pair) for column in flows[1:])
    pattern = Pattern(
        src=src,
        dst=dst,
        size_bytes=size_bytes / per_pair,
        src_thread=src,
        dst_thread=dst,
        connection=np.arange(len(src)),
        pinned=pinned,
    )
    stage = Activity(label="hand-offs", track="pods", kind="startup", after=(), delay_s=0.0, pattern=pattern)
    result = run_traffic(network, Traffic("hand-offs", flows.pods, (stage,)), settings)
    assert result.completed
    even_bytes = flows.demand().sum(1).max() / tier.ports
    return np.percentile(result.arrival_s, 99), LOAD * result.links.carried_bytes.max() / even_bytes
