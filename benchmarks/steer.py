"""Steering policies on the same episodes.

python -m benchmarks.steer policies | scale | light | new-family | fat-tree | curriculum
python -m benchmarks.steer tune POLICY... | weights FAMILY FILE...
"""

import sys
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from benchmarks.inputs import DATA
from benchmarks.steer_flows import bundled_job, on_circuits, on_fat_tree
from benchmarks.steer_policies import Constant, Planner, estimates, mean_action, tuned
from lightloom.control.steering.agents import Agents, load_agents
from lightloom.control.steering.guarded import GuardedAgents
from lightloom.control.steering.nets import new_weights
from lightloom.control.steering.rules import FAILED_BEFORE, INFORMED, REACTIVE, STATIC
from lightloom.control.steering.topology import mesh
from lightloom.formats.demand import read_traffic
from lightloom.health.faults import Stream
from lightloom.health.port_faults import CYCLIC, port_faults
from lightloom.learning.curriculum import EPISODES, INTERVALS, TRAINED_FAMILIES, Curriculum
from lightloom.learning.train import UPDATES, improve
from lightloom.model.pods import PodFabric
from lightloom.sim.campaign import mean_ci95
from lightloom.sim.pods.episode import EXPERTS, JOBS, WARM_UP, Episode, draw_episode
from lightloom.sim.pods.play import Play, Score
from lightloom.sim.pods.traffic import LOAD, at_load

SHAPES = ((8, 32), (16, 48))
RULE, AGENTS, MEAN, PLANNER = "threshold rule", "agents, guarded", "agents' mean action", "planner"
# `tune` finds these settings, and those of the rules.
POLICIES = {
    "static mesh": STATIC,
    "reactive": REACTIVE,
    "constant action": Constant(hedge=0.0, change_penalty=3.0, risk_penalty=50.0, risk_aversion=0.2),
    RULE: FAILED_BEFORE,
    "threshold, learned estimates": Constant(hedge=2.0, payback=7.0, risk_aversion=0.2),
    "threshold, true risks": INFORMED,
    "threshold, true risks and traffic": replace(INFORMED, memory=0, margin=0.0, hedge=0.0),
    PLANNER: Planner(change_penalty=0.02),
}
_ROUTES, _PRICES = ("hedge", "margin"), ("change_penalty", "risk_penalty", "risk_aversion")
KNOBS = {
    "static mesh": ("memory", *_ROUTES),
    "reactive": ("memory", *_ROUTES, "payback", "change_penalty"),
    "constant action": (*_ROUTES, *_PRICES),
    RULE: ("memory", *_ROUTES, "payback", *_PRICES, "window", "suspect_risk"),
    "threshold, learned estimates": (*_ROUTES, "payback", *_PRICES),
    PLANNER: ("ahead", *_PRICES),
}


def scores(name, policy, episode, agents):
    """Yields the play and its score, interval by interval."""
    fabric = episode.fabric
    play = Play(
        episode, mesh(fabric.pods, fabric.uplinks, duplex=fabric.duplex) if name == "static mesh" else None
    )
    if isinstance(policy, Planner):
        for circuits, topo, route in policy.steps(episode):
            yield play, play.step(topo, route, circuits)
    guarded = GuardedAgents(agents)
    while not play.over:
        seen = play.seen()
        if name == AGENTS:
            actions = guarded.act(seen)
        elif isinstance(policy, Constant | Agents):
            actions = policy.given(seen, estimates(agents, episode)[play.now])
        elif name.startswith("threshold, true risks"):
            if name.endswith("traffic"):  # It is shown the coming interval as if that were the latest.
                seen = replace(seen, past=episode.pasts[play.now + 1])
            actions = policy.given(seen, episode.faults.hazard[play.now])
        else:
            actions = policy.act(seen)
        yield play, play.step(*actions)


def means(name, policy, episodes, agents=None):
    """A score whose fields have an entry for each episode."""
    agents = agents or load_agents()
    return Score(
        *np.transpose([np.mean([s for _, s in scores(name, policy, e, agents)], 0) for e in episodes])
    )


@cache
def meta(part):
    return [read_traffic(path).series for path in sorted(DATA.glob(f"pod-traffic/*/{part}/*.hist"))]


def course(seed, updates=UPDATES, progressive=False):
    """The episodes of the command that made the shipped weights."""
    return Curriculum(
        updates=updates,
        seed=seed,
        families=TRAINED_FAMILIES,
        progressive=progressive,
        traces=meta("train"),
        trace_share=1 / 3,
        record=None,
    )


def tuning_episodes():
    return [episode for update in range(10) for episode in course(500).episodes(update)]


def tune(*names):
    """Each search may play as many intervals as the agents' training, on episodes of the same kinds."""
    episodes = tuning_episodes()
    for name in names:
        # The planner tries several plans in each interval, so it gets fewer episodes.
        own = episodes[:6] if name == PLANNER else episodes

        def cost(policy, name=name, own=own):
            return means(name, policy, own).cost.mean()

        print(
            name,
            *tuned(POLICIES[name], KNOBS[name], cost, UPDATES * EPISODES * 2 // len(episodes)),
            flush=True,
        )


@cache
def sources():
    """Half of the episodes have jobs that come and go. In the others one job holds every pod."""
    [routing] = DATA.glob("moe-routing/*.npz")
    dispatch = np.load(routing)["counts"].sum((1, 3)).reshape(-1, 16, 16, 2).sum(3).astype(float)
    return JOBS, JOBS, JOBS, EXPERTS, np.concatenate(meta("test")), dispatch + dispatch.swapaxes(1, 2)


def suite(
    seeds, shapes=SHAPES, families=TRAINED_FAMILIES, traffics=None, intervals=60, load=LOAD, part="test"
):
    cases = enumerate(product(range(seeds), shapes, traffics or sources()))
    return [
        draw_episode(
            PodFabric(pods=pods, uplinks=uplinks),
            traffic,
            families,
            intervals,
            Stream(3000 + seed, index, part),
            load=load,
        )
        for index, (seed, (pods, uplinks), traffic) in cases
    ]


def spread(samples, scale=1.0, digits=3):
    low, high = mean_ci95(np.asarray(samples))
    return f"{scale * np.mean(samples):.{digits}f} ± {scale * (high - low) / 2:.{digits}f}"


def ratio(above, below):
    """Of two paired means, in per cent, with the delta method's interval."""
    value = np.mean(above) / np.mean(below)
    return spread(value + (above - value * below) / np.mean(below), 100, 1) + "%"


def table(episodes, names=None):
    agents = load_agents()
    policies = POLICIES | {"agents": agents, AGENTS: None}
    if names is None:
        estimators = {
            name: array for name, array in agents.weights.items() if name.startswith(("risk", "forecast"))
        }
        policies["untrained policy networks"] = Agents(new_weights(np.random.default_rng(0)) | estimators)
    if names is None or MEAN in names:
        policies[MEAN] = mean_action(agents, tuning_episodes())
        print(MEAN, policies[MEAN])
    found = {name: means(name, policies[name], episodes) for name in names or policies}
    rule, best, ours = (found[name].goodput for name in (RULE, PLANNER, AGENTS))
    print("| Policy | Goodput | Over rule | Under agents | Gap closed | Failures | Changes | MLU | Latency |")
    for name, own in found.items():
        cells = (
            *(spread(values, 100, 1) for values in (own.goodput, own.goodput - rule, ours - own.goodput)),
            ratio(own.goodput - rule, best - rule),
            *(f"{values.mean():.1%}" for values in (own.lost, own.stalled)),
            *(f"{values.mean():.2f}" for values in (own.mlu, own.latency)),
        )
        print("|", " | ".join([name, *cells]), "|", flush=True)


def policies():
    table(suite(4))


def scale():
    table(suite(6, [(64, 64)], traffics=[JOBS], intervals=30), (RULE, MEAN, AGENTS, PLANNER))


def light():
    table(suite(2, load=0.05), ("static mesh", RULE, AGENTS, PLANNER))


def new_family():
    table(suite(2, families=[CYCLIC]), (RULE, AGENTS, PLANNER))


def fat_tree():
    tier, flows = bundled_job()
    fabric, length = PodFabric(pods=flows.pods, uplinks=tier.ports), WARM_UP + 40
    sweep, found, jobs = (1, 4, 16), {}, np.zeros((length, flows.pods), np.int64)
    for seed in range(6):
        faults = port_faults(
            Stream(2000 + seed, 0, "test"), TRAINED_FAMILIES, length, fabric.pods, fabric.uplinks
        )
        episode = Episode(fabric, at_load(np.tile(flows.demand(), (length, 1, 1)), tier.ports), faults, jobs)
        out, sampled = faults.down | faults.failed, episode.intervals[19::20]
        for routing in "ecmp", "spray":
            rows = [
                [on_fat_tree(out[now], n, routing, seed * length + now) for n in sweep] for now in sampled
            ]
            found.setdefault(f"fat tree, {routing}", []).append(np.mean(rows, 0))
        for name in "static mesh", RULE, AGENTS:
            rows, hashed, rng = [], [], np.random.default_rng(seed)
            for play, _ in scores(name, POLICIES.get(name), episode, load_agents()):
                if play.now - 1 in sampled:
                    state = play.circuits, out[play.now - 1], play.routing.splits
                    rows.append([on_circuits(*state, n) for n in sweep])
                    hashed += [[on_circuits(*state, n, rng) for n in sweep]] if name == AGENTS else []
            found.setdefault(name, []).append(np.mean(rows, 0))
            if hashed:
                found.setdefault("agents, guarded, hashed", []).append(np.mean(hashed, 0))
    print("| Fabric and policy | p99 in ms with", sweep, "flows a pair | MLU likewise |")
    for name, rows in found.items():
        latency, mlu = np.transpose(rows, (2, 1, 0))
        cells = [*(spread(t, 1e3, 2) for t in latency), *(spread(u, 1, 2) for u in mlu)]
        print("|", " | ".join([name, *cells]), "|")
    ours, theirs = (np.transpose(found[name], (2, 1, 0)) for name in (AGENTS, "fat tree, ecmp"))
    for measure, own, other in zip(("p99", "MLU"), ours, theirs, strict=True):
        print(
            f"| {measure} below ECMP |",
            " | ".join(ratio(b - a, b) for a, b in zip(own, other, strict=True)),
            "|",
        )


def weights(family, *paths):
    """Weights on one family of failures, or on "all" those trained on, against the first file."""
    episodes = suite(2, families=TRAINED_FAMILIES if family == "all" else [family])
    loaded = [load_agents(None if path == "shipped" else path) for path in paths]
    found = [means("agents", agents, episodes, agents).goodput for agents in loaded]
    for path, own in zip(paths, found, strict=True):
        print(f"| {path} | {spread(own, 100, 1)} | {ratio(own - found[0], found[0])} |")


def curriculum(updates=48, every=4):
    """The intervals that each kind of training plays before it first reaches a goodput."""
    from lightloom.learning.ppo import new_moments

    episodes, curves = suite(1, [(8, 32)], intervals=40, part="validation"), {}

    def goodput(weights):
        agents = Agents(weights)
        return means("agents", agents, episodes, agents).goodput.mean()

    for progressive, seed in product((True, False), range(5)):
        plan, weights = course(seed, updates, progressive), new_weights(np.random.default_rng(seed))
        moments, curve = new_moments(weights), [goodput(weights)]
        for index in range(updates):
            weights, moments, _ = improve(plan, index, weights, moments)
            curve += [goodput(weights)] if (index + 1) % every == 0 else []
        curves.setdefault("progressive" if progressive else "plain", []).append(curve)
        print(progressive, seed, np.round(curve, 3), flush=True)
    start, rule = curve[0], means(RULE, FAILED_BEFORE, episodes).goodput.mean()
    print(f"untrained {start:.1%}, threshold rule {rule:.1%}")
    for (name, found), share in product(curves.items(), (0.5, 0.9)):
        reached = np.array(found) >= start + share * (rule - start)
        intervals = np.where(reached.any(1), reached.argmax(1) * every * EPISODES * 2 * INTERVALS, np.inf)
        print(f"{name}: {share:.0%} after {intervals}; ends at {spread(np.array(found)[:, -1], 100, 1)}")


if __name__ == "__main__":
    command, *arguments = sys.argv[1:] or ["policies"]
    commands = (policies, scale, light, new_family, fat_tree, tune, weights, curriculum)
    {each.__name__.replace("_", "-"): each for each in commands}[command](*arguments)
