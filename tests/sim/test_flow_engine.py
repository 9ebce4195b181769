"""The engine against a simulator that solves every rate again, from nothing, at every event."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lightloom.model.fault_events import Effect, FaultEvents
from lightloom.model.graph import Paths
from lightloom.model.traffic import Activity, Pattern, Traffic
from lightloom.network.wiring import Wiring
from lightloom.sim.flow.heap import least, new_heap, pop, put
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.settings import Settings, rerouting_after
from lightloom.sim.flow.sharing import fair_rates
from lightloom.spec.roce import Roce


def slow_rates(usage, capacity, weights):
    """Progressive filling: raise all rates together, and freeze those on each link that fills."""
    rates, free = np.zeros(len(usage)), np.ones(len(usage), bool)
    while free.any():
        mass = (weights * free) @ usage
        levels = np.where(mass > 0, (capacity - rates @ usage) / np.where(mass > 0, mass, 1), np.inf)
        frozen = free & (usage[:, levels.argmin()] > 0)
        rates[frozen], free = weights[frozen] * max(0, levels.min()), free & ~frozen
    return rates


def slow_run(network, traffic, settings, events):
    """The end of every task, and the bytes on every link."""
    threads, stages = 1 if settings.barriers else traffic.threads, traffic.stages
    opens, ends, arrivals, running = {}, {}, {}, {}
    now, carried = 0.0, np.zeros(len(network.src))
    usage = {stage.pattern: dense(stage.pattern.pinned, len(carried)) for stage in stages if stage.pattern}

    def sides(pattern):
        return (
            []
            if pattern is None
            else list(zip(pattern.src_thread % threads, pattern.dst_thread % threads, strict=True))
        )

    while len(ends) < threads * len(stages):
        for number, stage in enumerate(stages):
            users = [i for i in range(number) if stage.pattern and stages[i].pattern is stage.pattern]
            for thread in range(threads):
                waits = [
                    (i, k)
                    for i in (*stage.after, *users)
                    for k in (range(threads) if stage.joint else [thread])
                ]
                if all(task in ends for task in waits):
                    opens[number, thread] = max([0, *map(ends.get, waits)]) + stage.delay_s * stage.repeats
                    mine = [
                        (number, flow) for flow, pair in enumerate(sides(stage.pattern)) if thread in pair
                    ]
                    if all(flow in arrivals for flow in mine):
                        left, flight = np.array([(opens[number, thread], 0), *map(arrivals.get, mine)]).T
                        ends[number, thread] = (left + flight).max()
            for flow, pair in enumerate(sides(stage.pattern)):
                if (number, flow) not in arrivals and all(
                    opens.get((number, k), np.inf) <= now for k in pair
                ):
                    size = stage.pattern.size_bytes[flow] * stage.scale * stage.repeats
                    running.setdefault((number, flow), [size, size if settings.by_bytes else 1.0])
        capacity = network.bytes_per_s.copy()
        for start_s, end_s, link, effect, amount in zip(*events, strict=True):
            if start_s <= now < end_s:
                share = amount if effect == Effect.SLOW else 0
                capacity[link] = min(capacity[link], share * network.bytes_per_s[link])
        rows = np.array([usage[stages[number].pattern][flow] for number, flow in running]).reshape(
            -1, len(carried)
        )
        left, weights = np.array([*running.values()]).reshape(-1, 2).T
        rates = slow_rates(rows, capacity, weights)
        dry = now + np.divide(left, rates, out=np.full(len(left), np.inf), where=rates > 0)
        later = min(
            [*dry, *(t for t in [*opens.values(), *events.start_s, *events.end_s] if t > now)], default=now
        )
        carried += rates @ rows * (later - now)
        for (number, flow), rate, dry_s in zip(list(running), rates, dry, strict=True):
            running[number, flow][0] -= rate * (later - now)
            if dry_s <= later * (1 + 1e-12):
                del running[number, flow]
                arrivals[number, flow] = (
                    later,
                    stages[number].pattern.pinned.latency_s[flow] * stages[number].repeats,
                )
        now = later
    return np.array(
        [[ends[number, thread] for thread in range(threads)] for number in range(len(stages))]
    ), carried


def dense(paths, links):
    usage = np.zeros((len(paths.first), links))
    for flow, (first, end) in enumerate(zip(paths.first, paths.end, strict=True)):
        usage[flow, paths.link[first:end]] = paths.share[first:end]
    return usage


def random_paths(rng, flows, links):
    hops = rng.integers(1, min(links, 5) + 1, flows)
    link = np.concatenate([rng.choice(links, count, replace=False) for count in hops])
    share = rng.choice([1.0, 1.0, 0.5, 1 / 3], len(link))
    return Paths(hops.cumsum() - hops, hops.cumsum(), link, share, rng.choice([0, 0.1, 0.7], flows))


def random_values(rng, count):
    """Often equal, since ties are where an incremental solver goes wrong."""
    return [np.ones(count), rng.integers(1, 4, count) * 1.0, 10 ** rng.uniform(-1, 1, count)][rng.integers(3)]


def random_case(seed):
    rng = np.random.default_rng(seed)
    links, threads = int(rng.integers(2, 9)), int(rng.integers(1, 5))
    wiring = Wiring.of_ranks(2)
    wiring.link(np.zeros(links, int), 1, random_values(rng, links), 0.0)
    patterns = [
        Pattern(
            src=np.zeros(flows, int),
            dst=np.ones(flows, int),
            size_bytes=random_values(rng, flows),
            src_thread=rng.integers(threads, size=flows),
            dst_thread=rng.integers(threads, size=flows),
            pinned=random_paths(rng, flows, links),
        )
        for flows in rng.integers(1, 12, 4)
    ]
    stages = [
        Activity(
            label="",
            track="",
            kind="startup",
            after=tuple(i for i in range(number) if rng.random() < 0.4),
            delay_s=rng.choice([0, 0.5, rng.random()]),
            pattern=[*patterns, None][rng.integers(5)],
            scale=rng.choice([1, 0.3]),
            joint=rng.random() < 0.2,
            repeats=int(rng.choice([1, 1, 3])),
        )
        for number in range(6)
    ]
    events = []
    for speed in rng.choice([0, 0.25], rng.integers(3)):
        link, start_s = rng.integers(links, size=1), 10 * rng.random()
        effect = Effect.SLOW if speed else Effect.DOWN
        events.append(FaultEvents.of(start_s, start_s + 3 * rng.random(), link, effect, speed or 1))
    barriers, by_bytes = (rng.random(2) < [0.3, 0.5]).tolist()
    settings = Settings(
        barriers=barriers, by_bytes=by_bytes, tolerance=0, timers=rerouting_after(Roce(), 1e6)
    )
    return (
        wiring.graph("", ranks_forward=False),
        Traffic("", threads, tuple(stages)),
        settings,
        FaultEvents.joined(events),
    )


@pytest.mark.parametrize("seed", range(60))
def test_rates_match_progressive_filling(seed):
    rng = np.random.default_rng(seed)
    links, flows = rng.integers(1, 40), rng.integers(1, 200)
    paths, capacity, weights = (
        random_paths(rng, flows, links),
        random_values(rng, links),
        random_values(rng, flows),
    )
    assert_allclose(
        fair_rates(paths, capacity, weights), slow_rates(dense(paths, links), capacity, weights), rtol=1e-6
    )


def test_rates_of_a_parking_lot():
    """A long flow is held to 1 by the middle link, so its neighbours take the rest of theirs."""
    link = np.array([0, 1, 2, 0, 1, 2, 3])
    paths = Paths(np.array([0, 3, 4, 5, 6]), np.array([3, 4, 5, 6, 7]), link, np.ones(7), np.zeros(5))
    assert_allclose(fair_rates(paths, np.array([10.0, 2, 4, 0])), [1, 9, 1, 3, 0])


@pytest.mark.parametrize("seed", range(80))
def test_runs_match_the_slow_simulator(seed):
    case = random_case(seed)
    found, (end_s, carried_bytes) = run_traffic(*case), slow_run(*case)
    assert_allclose(found.end_s, end_s, rtol=1e-6)
    assert_allclose(found.links.carried_bytes, carried_bytes, rtol=1e-6, atol=1e-9)
    edges = [time for segment in found.critical_path for time in (segment.start_s, segment.end_s)]
    assert_allclose([0, *edges][::2], [*edges, found.time_s][::2], atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_the_default_tolerance_and_sampling_barely_move_the_finish(seed):
    network, traffic, exact, events = random_case(seed)
    usual = run_traffic(
        network, traffic, replace(exact, tolerance=Settings().tolerance, sampled=True), events
    )
    assert usual.time_s == pytest.approx(run_traffic(network, traffic, exact, events).time_s, rel=1e-3)
    assert 64 <= len(usual.links.sample_times_s) <= 129
    assert usual.sampled_utilisation(np.arange(len(network.src))).max() < 1.001


def test_the_heap_sorts_by_the_latest_keys():
    rng, heap, keys = np.random.default_rng(0), new_heap(50), {}
    for item, key in zip(rng.integers(50, size=300).tolist(), rng.random(300).tolist(), strict=True):
        put(heap, item, key)
        keys[item] = key
    assert [pop(heap) for _ in keys] == sorted(keys, key=keys.get)
    assert least(heap) == np.inf
