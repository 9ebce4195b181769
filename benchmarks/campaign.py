"""The fault campaign against the goodput formula, its speed, and the same model written in SimPy."""

import math
import random
import time
from dataclasses import replace

import numpy as np
import simpy

from benchmarks.inputs import DATA
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.faults import Inventory
from lightloom.report.document import Heading, Table
from lightloom.report.terminal import print_blocks
from lightloom.sim.campaign import Recovery, mean_ci95, simulate_campaign
from lightloom.spec.catalogue.reliability import DAY_S, catalogue_reliability
from lightloom.spec.faults import FaultSettings
from lightloom.spec.recovery import Checkpoint
from lightloom.study.run import study_cluster

MTBF_S, SPAN_S = 264 * DAY_S, 30 * DAY_S
SERVERS_ONLY = FaultSettings.read({"mtbf": {"server": "264 days"}})


def simulate(inventory, checkpoint, faults, runs=100):
    """The campaign, and its CPU seconds."""
    start = time.process_time()
    campaign = simulate_campaign(inventory, Recovery(checkpoint), faults, days=30, runs=runs, seed=0)
    return campaign, time.process_time() - start


def against_formula():
    rows = []
    for servers, checkpoint in [
        (256, Checkpoint(30, 300, 900)),
        (2048, Checkpoint(300, 600, 3600)),
        (12_500, Checkpoint(30, 300, 900)),
        (12_500, Checkpoint(120, 1200, 600)),
    ]:
        rate, interval, write = servers / MTBF_S, checkpoint.interval_s, checkpoint.write_s
        formula = (
            rate * interval / (math.exp(rate * checkpoint.restart_s) * math.expm1(rate * (interval + write)))
        )
        ample, default = (
            simulate(Inventory(servers, n), checkpoint, SERVERS_ONLY)[0] for n in (servers, None)
        )
        goodputs = (formula, ample.policies["reactive"].goodput, default.policies["reactive"].goodput)
        times = f"{write}, {checkpoint.restart_s}, {interval}"
        rows.append([f"{servers:,}", times, *(f"{g:.2%}" for g in goodputs), str(default.spare_servers)])
    header = [
        "Servers",
        "Write, restart, interval (s)",
        "Formula",
        "Ample spares",
        "Default spares",
        "Spares",
    ]
    return [Heading("Against the formula"), Table(header, rows)]


def speed():
    rows = []
    trace = FaultSettings.read(
        {"trace": {"path": "fault_trace.json", "servers": 400}}, folder=DATA / "fault-trace"
    )
    for data in (16, 128, 784):
        job = {
            "model": "llama-3.1-405b",
            "parallel": {"tensor": 8, "pipeline": 16, "data": data},
            "batch": 16 * data,
        }
        optical = {"size": 32, "ports": 4, "bandwidth": "800 Gb/s", "switch": "silicon-photonic"}
        cluster = read_cluster({"job": job, "gpus": {"count": 128 * data}, "scale_up": optical})
        inventory = study_cluster(replace(cluster, runs=2), baselines=False).design.inventory
        for name, faults in {"rates": cluster.faults, "trace": trace}.items():
            if faults.trace is None or faults.trace.path.exists():
                campaign, seconds = simulate(inventory, Checkpoint(30, 300), faults)
                reactive = campaign.policies["reactive"]
                figures = (
                    f"{reactive.goodput:.1%}",
                    f"{reactive.interruptions:,.0f}",
                    f"{campaign.spare_servers}",
                )
                rows.append([f"{128 * data:,}", name, *figures, f"{seconds:.2f}"])
    header = ["GPUs", "Faults", "Reactive", "Interruptions", "Spares", "CPU s"]
    return [Heading("100 runs of 30 days, both policies and both loss models"), Table(header, rows)]


def simpy_goodput(servers, spares, checkpoint, rng):
    """One run as processes. The repairs under way at first are those left from 10,000 days of faults."""
    env, repair = simpy.Environment(), catalogue_reliability("server").repair
    state = {"down": 0, "kept": 0.0, "repaired": env.event()}

    def outage(length_s):
        state["down"] += 1
        yield env.timeout(length_s)
        state["down"] -= 1
        state["repaired"].succeed()
        state["repaired"] = env.event()

    def faults():
        while True:
            yield env.timeout(rng.expovariate(servers / MTBF_S))
            env.process(outage(rng.lognormvariate(math.log(repair.median_s), repair.sigma)))
            job.interrupt()

    def train():
        while True:
            try:
                while state["down"] > spares:
                    yield state["repaired"]
                yield env.timeout(checkpoint.restart_s)
                while True:
                    yield env.timeout(checkpoint.interval_s + checkpoint.write_s)
                    state["kept"] += checkpoint.interval_s
            except simpy.Interrupt:
                pass

    past, past_s = np.random.default_rng(rng.getrandbits(32)), 10_000 * DAY_S
    ages_s = past.uniform(0, past_s, past.poisson(past_s * servers / MTBF_S))
    left_s = repair.median_s * past.lognormal(0, repair.sigma, len(ages_s)) - ages_s
    start = time.process_time()
    for length_s in left_s[left_s > 0].tolist():
        env.process(outage(length_s))
    env.process(faults())
    job = env.process(train())
    env.run(until=SPAN_S)
    return state["kept"] / SPAN_S, time.process_time() - start


def shown(goodputs):
    return "{:.1%} ({:.1%} to {:.1%})".format(goodputs.mean(), *mean_ci95(goodputs))


def against_simpy(servers=12_500, spares=275, runs=1000):
    checkpoint, rng = Checkpoint(30, 300, 900), random.Random(0)
    campaign, seconds = simulate(Inventory(servers, spares), checkpoint, SERVERS_ONLY, runs)
    goodputs, times = zip(
        *(simpy_goodput(servers, spares, checkpoint, rng) for _ in range(runs)), strict=True
    )
    ours = campaign.policies["reactive"]
    rows = [
        ["Lightloom", shown(ours.goodputs), f"{seconds:.2f}"],
        ["SimPy, warm-up not timed", shown(np.array(goodputs)), f"{sum(times):.2f}"],
    ]
    return [
        Heading(f"{runs} runs, {servers:,} servers, {spares} spares"),
        Table(["", "Goodput", "CPU s"], rows),
    ]


if __name__ == "__main__":
    for part in (against_formula, against_simpy, speed):
        print_blocks(part())
