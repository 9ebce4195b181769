"""Steering policies on the same episodes.

python -m benchmarks.steer policies | fat-tree | scale | tune | weights FAMILY FILE...
"""

import sys
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from benchmarks.inputs import DATA
from benchmarks.steer_flows import bundled_job, on_circuits, on_fat_tree
from lightloom.control.steering.agents import load_agents
from lightloom.control.steering.guarded import GuardedAgents
from lightloom.control.steering.rules import FAILED_BEFORE, INFORMED, REACTIVE, STATIC
from lightloom.control.steering.topology import mesh
from lightloom.formats.demand import read_traffic
from lightloom.health.faults import Stream
from lightloom.health.port_faults import port_faults
from lightloom.learning.curriculum import TRAINED_FAMILIES
from lightloom.model.pods import PodFabric
from lightloom.sim.campaign import mean_ci95
from lightloom.sim.pods.episode import TRAFFIC, WARM_UP, Episode, draw_episode
from lightloom.sim.pods.play import Play
from lightloom.sim.pods.traffic import at_load

SHAPES = ((8, 128), (12, 48), (16, 64))
MLU, LOST, CHANGED, COST = range(4)
RULES = {"static mesh": STATIC, "reactive": REACTIVE, "failed before": FAILED_BEFORE, "clairvoyant": INFORMED}
ALL = (
    *list(RULES)[:3],
    "Route-Agent alone",
    "Topo-Agent alone",
    "estimators and rule",
    "agents",
    "agents, guarded",
    "clairvoyant",
)
GRID = {
    "memory": (0, 1, 2, 3, 4),
    "margin": (0.0, 0.5, 1.0, 2.0, 4.0),
    "hedge": (4.0, 8.0, 12.0, 16.0, 24.0, 32.0),
    "change_penalty": (0.1, 0.3, 1.0, 3.0),
    "risk_penalty": (0.5, 1.0, 2.0, 3.0, 5.0),
    "risk_aversion": (0.0, 10.0, 50.0),
    "window": (3, 6, 10, 16, 30),
    "suspect_risk": (0.1, 0.2, 0.3, 0.5),
}


def scores(name, episode, agents=None, rule=None):
    """Yields the play and its score, interval by interval."""
    rule, fabric = rule or RULES.get(name), episode.fabric
    play = Play(episode, mesh(fabric.pods, fabric.uplinks) if name == "static mesh" else None)
    guarded = GuardedAgents(agents)

    def estimators(seen):
        risk, demand, spread = agents.estimate(seen.past, seen.down)
        topo, route = INFORMED.given(seen, risk)
        return topo, replace(route, demand=demand + INFORMED.margin * spread)

    def route_alone(seen):
        estimate = agents.estimate(seen.past, seen.down)
        return REACTIVE.act(seen)[0], agents.given(seen, estimate._replace(risk=0 * estimate.risk))[1]

    act = {
        "clairvoyant": lambda seen: rule.given(seen, episode.faults.hazard[play.now]),
        "Topo-Agent alone": lambda seen: (agents.act(seen)[0], FAILED_BEFORE.act(seen)[1]),
        "Route-Agent alone": route_alone,
        "estimators and rule": estimators,
        "agents": lambda seen: agents.act(seen),
        "agents, guarded": guarded.act,
    }.get(name) or rule.act
    while not play.over:
        yield play, play.step(*act(play.seen()))


def means(name, episodes, agents=None, rule=None):
    """`[episode, measure]`."""
    return np.array([np.mean([s for _, s in scores(name, e, agents, rule)], axis=0) for e in episodes])


@cache
def sources(part):
    """Two synthetic kinds of traffic, Meta's pods, and for testing also recorded expert routing."""
    meta = np.concatenate(
        [read_traffic(path).series for path in sorted(DATA.glob(f"pod-traffic/*/{part}/*.hist"))]
    )
    if part == "train":
        return (*TRAFFIC, meta)
    [routing] = DATA.glob("moe-routing/*.npz")
    dispatch = np.load(routing)["counts"].sum((1, 3)).reshape(-1, 16, 16, 2).sum(3).astype(float)
    return (*TRAFFIC, meta, dispatch + dispatch.swapaxes(1, 2))


def suite(part, seeds, shapes=SHAPES, families=TRAINED_FAMILIES, intervals=40):
    cases = product(range(seeds), shapes, sources(part))
    return [
        draw_episode(
            PodFabric(pods=pods, uplinks=uplinks),
            traffic,
            families,
            intervals,
            Stream(1000 + seed, index, part),
        )
        for index, (seed, (pods, uplinks), traffic) in enumerate(cases)
    ]


def spread(samples, scale=1.0, digits=3):
    low, high = mean_ci95(np.asarray(samples))
    return f"{scale * np.mean(samples):.{digits}f} ± {scale * (high - low) / 2:.{digits}f}"


def ratio(above, below):
    """Of two paired means, in per cent, with the delta method's interval."""
    value = np.mean(above) / np.mean(below)
    return spread(value + (above - value * below) / np.mean(below), 100, 1) + "%"


def table(episodes, names):
    found = {name: means(name, episodes, load_agents()) for name in names}
    base, best = found["reactive"], found["clairvoyant"]
    print("| Policy | MLU | over reactive | Lost, ppm | Gap closed | Rewired | Cost | over reactive |")
    for name, own in found.items():
        closed = ratio(base[:, LOST] - own[:, LOST], base[:, LOST] - best[:, LOST])
        cells = (
            spread(own[:, MLU]),
            ratio((own - base)[:, MLU], base[:, MLU]),
            spread(own[:, LOST], 1e6, 0),
            closed,
        )
        rest = (
            f"{own[:, CHANGED].mean():.1%}",
            f"{own[:, COST].mean():.3f}",
            ratio((own - base)[:, COST], base[:, COST]),
        )
        print("|", " | ".join([name, *cells, *rest]), "|", flush=True)


def policies():
    table(suite("test", 5), ALL)


def scale():
    for pods in 64, 128:
        print(f"{pods} pods of 128 uplinks")
        table(suite("test", 2, [(pods, 128)], intervals=6), ("reactive", "agents, guarded", "clairvoyant"))


def fat_tree():
    tier, flows = bundled_job()
    fabric, length = (
        PodFabric(pods=flows.pods, uplinks=tier.ports, reconfig_s=tier.switch.reconfig_s),
        WARM_UP + 40,
    )
    sweep, found, lost = (1, 2, 4, 8, 16), {}, {}
    for seed in range(12):
        faults = port_faults(
            Stream(2000 + seed, 0, "test"), TRAINED_FAMILIES, length, fabric.pods, fabric.uplinks
        )
        episode = Episode(fabric, at_load(np.tile(flows.demand(), (length, 1, 1)), tier.ports), faults)
        out, sampled = faults.down | faults.failed, episode.intervals[19::20]
        for routing in "ecmp", "spray":
            rows = [
                [on_fat_tree(out[now], n, routing, seed * length + now) for n in sweep] for now in sampled
            ]
            found.setdefault(f"fat tree, {routing}", []).append(np.mean(rows, 0))
        for name in ALL:
            rows, hashed, losses, rng = [], [], [], np.random.default_rng(seed)
            for play, score in scores(name, episode, load_agents()):
                losses.append(score.lost)
                if play.now - 1 in sampled:
                    state = play.circuits, out[play.now - 1], play.routing.splits
                    rows.append([on_circuits(*state, n) for n in sweep])
                    hashed += (
                        [[on_circuits(*state, n, rng) for n in sweep]] if name == "agents, guarded" else []
                    )
            found.setdefault(name, []).append(np.mean(rows, 0))
            lost.setdefault(name, []).append(np.mean(losses))
            if hashed:
                found.setdefault("agents, guarded, hashed", []).append(np.mean(hashed, 0))
    print("| Fabric and policy | p99 in ms with", sweep, "flows a pair | MLU likewise | Lost, ppm |")
    for name, rows in found.items():
        latency, mlu = np.transpose(rows, (2, 1, 0))
        cells = [*(spread(t, 1e3, 2) for t in latency), *(spread(u, 1, 2) for u in mlu)]
        print("|", " | ".join([name, *cells, spread(lost[name], 1e6, 0) if name in lost else ""]), "|")
    ours, theirs = (np.transpose(found[name], (2, 1, 0)) for name in ("agents, guarded", "fat tree, ecmp"))
    for measure, own, other in zip(("p99", "MLU"), ours, theirs, strict=True):
        print(
            f"| {measure} below ECMP |",
            " | ".join(ratio(b - a, b) for a, b in zip(own, other, strict=True)),
            "|",
        )


def weights(family, *paths):
    """Weights on one family of failures, or on "all" those trained on, against the first file."""
    episodes = suite("test", 2, families=TRAINED_FAMILIES if family == "all" else [family])
    found = {
        path: means("agents", episodes, load_agents(None if path == "shipped" else path)) for path in paths
    }
    first = found[paths[0]]
    for name, own in (
        found | {name: means(name, episodes) for name in ("reactive", "failed before")}
    ).items():
        cells = (
            f"{own[:, m].mean():.5g} ({ratio((own - first)[:, m], first[:, m])})" for m in (MLU, LOST, COST)
        )
        print("|", " | ".join([name, *cells]), "|", flush=True)


def tune():
    """Coordinate search for the lowest cost, on episodes that no table uses."""
    episodes = suite("train", 2, intervals=24)
    for name, knobs in {"static mesh": 3, "reactive": 4, "failed before": 8, "clairvoyant": 6}.items():
        cost = cache(lambda rule, name=name: means(name, episodes, rule=rule)[:, COST].mean())
        rule = RULES[name]
        for knob in 2 * list(GRID)[:knobs]:
            rule = min((replace(rule, **{knob: value}) for value in GRID[knob]), key=cost)
        print(name, rule, f"{cost(rule):.4f}", flush=True)


if __name__ == "__main__":
    command, *arguments = sys.argv[1:] or ["policies"]
    {"policies": policies, "fat-tree": fat_tree, "scale": scale, "tune": tune, "weights": weights}[command](
        *arguments
    )
