"""What predictive control is worth. Name sections to run only those; `tune` is extra.

Tuning uses seed 1000, and the other sections seed 1. Every gain is in points, at equal whole cost, over the
reactive policy on its best pools.
"""

import sys
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import yaml

from lightloom.control.guard import GuardLimits
from lightloom.formats.cluster_file import read_cluster
from lightloom.health.laser import FIT_PER_S, LaserModel, steady_histories
from lightloom.health.predict import learn_habits, risk_over_time
from lightloom.health.risk_alarms import rehearse
from lightloom.health.telemetry import observe
from lightloom.report.document import Heading, Table
from lightloom.report.terminal import print_blocks
from lightloom.sim.campaign.policies import Tuning, Variant, play_variants
from lightloom.sim.campaign.pools import PoolDesign
from lightloom.sim.campaign.predictors import ALARM_RISK, HORIZON_S, SILENT
from lightloom.sim.campaign.rings import ring_slowdown
from lightloom.sim.campaign.simulate import new_trial
from lightloom.spec.catalogue.reliability import HOUR_S
from lightloom.spec.faults import PREDICTORS, WINDOW, FaultSettings, RingSettings
from lightloom.study.bundled import cluster_path
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.parts import inventory, prices, recovery
from lightloom.study.place import place

SEED, TUNING_SEED = 1, 1000
STRESS = yaml.safe_load(cluster_path("stress").read_text())
TUNED, PREDICTIVE = Variant(WINDOW, pools="tuned"), Variant(WINDOW, "telemetry", "placed")
CLAIRVOYANT = replace(PREDICTIVE, predictor="clairvoyant")
NO_ROOM = {"max_spare_share": 0, "reach": 1}
SLOW_LOCK = {"warm_switch": "5.7 s", "cold_switch": "15 s"}
GRID = {
    "plan_ahead_s": [hours * HOUR_S for hours in (6, 24, 48, 96)],
    "min_gain": [0.03, 0.25, 0.5, 0.9],
    "retire_lead_s": [hours * HOUR_S for hours in (1, 4, 8, 16)],
    "caution": [0.0, 0.1, 0.3, 1.0],
    "window_lead_s": [hours * HOUR_S for hours in (0, 4, 8, 16)],
}


def trials(content):
    """A maker of trials on this cluster, which is planned only once."""
    cluster, job = place(read_cluster(content))
    circuitry = plan_circuits(job)
    failing = inventory(job, cluster, [circuitry.planned, circuitry.static])
    method, bill = recovery(cluster, job.time_s(circuitry.planned)), job.network.bill()

    def trial(runs, seed=SEED, costs=None, **faults):
        settings = FaultSettings.read({**content.get("faults", {}), **faults})
        relock_s = cluster.faults.lasers.warm_switch_s
        settings = replace(settings, lasers=settings.lasers.with_relock(relock_s))
        priced = replace(cluster, faults=settings, costs=replace(cluster.costs, **(costs or {})))
        bare = new_trial(failing, method, settings, days=30, runs=runs, seed=seed)
        return replace(bare, prices=prices(priced, bill, failing))

    return trial


@cache
def stress():
    return trials(STRESS)


def fleet(gpus, method="restart", link="pluggable"):
    """Llama 3.1 405B on a fat tree. A group can shrink only if it spans servers."""
    recovering = {
        "restart": {},
        "in-memory": {"checkpoint": {"mode": "in-memory"}},
        "drop-replica": {"recovery": "drop-replica"},
        "shrink-group": {"recovery": "shrink-group"},
    }[method]
    job = {"model": "llama-3.1-405b", "parallel": {"tensor": 8, "pipeline": 16}, "batch": gpus // 8}
    per_server, size = (4, 32) if method == "shrink-group" else (8, 8)
    return trials(
        {
            "job": job | recovering,
            "gpus": {"count": gpus, "per_server": per_server},
            "scale_up": {"topology": "switched", "size": size},
            "scale_out": {"topology": "clos", "link": link},
        }
    )


def play(trial, *variants):
    played = play_variants(trial, variants)[0]
    return [played[variant].at_equal_cost() for variant in variants]


def gain(outcome, baseline):
    low, high = outcome.gain_ci95(baseline)
    return f"{100 * (outcome.goodput - baseline.goodput):+z.2f} ± {50 * (high - low):.2f}"


def headline():
    tuned, ours, best = play(stress()(100), TUNED, PREDICTIVE, CLAIRVOYANT)
    gained, possible = ours.goodputs - tuned.goodputs, best.goodputs - tuned.goodputs
    picks = np.random.default_rng(0).integers(100, size=(2000, 100))
    low, high = np.percentile(gained[picks].sum(axis=1) / possible[picks].sum(axis=1), [2.5, 97.5])
    closed = f"{gained.sum() / possible.sum():.0%} ({low:.0%} to {high:.0%})"
    return Table(
        ["Predictive", "Clairvoyant", "Gap closed"], [[gain(ours, tuned), gain(best, tuned), closed]]
    )


def baseline():
    """The closed form's choice of pools, against a search by simulation."""
    designs = [
        PoolDesign(round(128 * sharing * share), sharing, standby=standby)
        for sharing, share, standby in product((1, 4), (1 / 8, 3 / 16, 1 / 4, 1 / 2), (0, 1, 8))
    ]
    tuned, *tried = play(stress()(6), TUNED, *(Variant(WINDOW, pools=design) for design in designs))
    ranked = sorted(zip(designs, tried, strict=True), key=lambda pair: -pair[1].goodput)
    return Table(["Pools", "Against the choice"], [[str(one), gain(found, tuned)] for one, found in ranked])


def hardware():
    cases = {
        "As it is": {},
        "Links lock in 5.7 s": {"lasers": SLOW_LOCK},
        "No spare may be warm": {"budget": {"warm_share": 0}},
        "Pools cannot be shared": {"costs": {"laser_reach": 1e6}},
        "No room for larger pools": {"lasers": NO_ROOM},
        "The same, moves in 30 min": {"lasers": NO_ROOM | {"move": "30 min"}},
    }
    alone = replace(PREDICTIVE, links=False)
    variants = (
        replace(alone, triage=False),
        replace(alone, pools="tuned", reserve=False),
        PREDICTIVE,
        CLAIRVOYANT,
    )
    rows = []
    for name, change in cases.items():
        tuned, *others = play(stress()(12, **change), TUNED, *variants, replace(alone, predictor=SILENT))
        rows.append([name, f"{tuned.goodput:.1%}", *(gain(one, tuned) for one in others)])
    header = ["Tuned", "LightReserve", "Retiring", "Predictive", "Clairvoyant", "No telemetry"]
    return Table(["Change", *header], rows)


def broken():
    """Against the same pools with no controller."""
    rows = [[name] for name in PREDICTORS[2:]]
    for lasers in ({}, NO_ROOM):
        for row in rows:
            guarded = replace(PREDICTIVE, predictor=row[0])
            variants = [guarded, replace(guarded, limits=GuardLimits(miss_cost=0))]
            tuned, *others = play(stress()(6, lasers=lasers), TUNED, *variants)
            row += [gain(one, tuned) for one in others]
    return Table(["Predictor", "As it is", "Ignoring misses", "No room", "Ignoring misses"], rows)


def sizes():
    """At the catalogue's rates."""
    rows = []
    for link, method in product(
        ("pluggable", "co-packaged"), ("restart", "in-memory", "drop-replica", "shrink-group")
    ):
        rows.append([link, method])
        for gpus, runs in ((2**14, 30), (2**17, 10), (2**20, 4)):
            tuned, ours = play(fleet(gpus, method, link)(runs), TUNED, PREDICTIVE)
            rows[-1].append(f"{tuned.goodput:.1%}, {gain(ours, tuned)}")
    return Table(["Links", "Recovery", "16,384", "131,072", "1,048,576"], rows)


def warnings():
    """Pluggable links of 16,384 GPUs."""
    trial = fleet(2**14)
    cases = {hours: {"links": {"warning": hours}} for hours in ("1 h", "6 h", "1 day", "7 days")}
    cases["1 day, daily window"] = {"maintenance": {"every": "1 day", "lasts": "10 min"}}
    cases["1 day, 90% warned"] = {"links": {"warned_share": 0.9}}
    rows = []
    for name, change in cases.items():
        pairs = (play(trial(12, scale={"link": scale}, **change), TUNED, PREDICTIVE) for scale in (1, 10, 30))
        rows.append([name, *(gain(ours, tuned) for tuned, ours in pairs)])
    return Table(["Warning", "The catalogue's rate", "10 times", "30 times"], rows)


def rings():
    """The share of its speed that the microrings example keeps."""
    cluster, job = place(read_cluster(cluster_path("microrings")))
    bursts, rows = inventory(job, cluster, [plan_circuits(job).planned]).bursts, []
    for tracker, jitter_s in [(62.5, 1e-4), (62.5, 1e-3), (62.5, 5e-3), (200, 1e-3), (500, 1e-3)]:
        slower = ring_slowdown(bursts, RingSettings(tracker_k_per_s=tracker, jitter_s=jitter_s), SEED)
        kept = (f"{1 / (1 + share):.1%}" for share in (slower.feedback, slower.thermalead))
        rows.append([f"{tracker:g} K/s", f"{1e3 * jitter_s:g} ms", *kept])
    return Table(["Tracker", "Jitter", "Feedback", "ThermaLead"], rows)


def drifting(law, model, histories, rng):
    """The failures stay where they are, and only the way there changes."""
    return observe(model, replace(histories, wear=law(histories.wear.clip(0))), rng)


def disturbed(noise, model, histories, rng):
    telemetry = observe(model, histories, rng)
    bias_ma = telemetry.readings["bias_ma"] * np.exp(noise(rng, telemetry))
    return replace(telemetry, readings={**telemetry.readings, "bias_ma": bias_ma})


def wander(rng, telemetry):
    walk = np.cumsum(rng.normal(0, 0.001, len(telemetry.time_s)))
    return walk - walk[telemetry.starts[telemetry.series]]


MONITORS = {
    "As it was built for": observe,
    "Drift as the square root of time": partial(drifting, np.sqrt),
    "Drift as the fourth power": partial(drifting, lambda wear: wear**4),
    "Drift in four jumps": partial(drifting, lambda wear: np.floor(4 * wear) / 4),
    "Failure at half the drift": partial(drifting, lambda wear: wear / 2),
    "Bias noise of 1.5%": partial(disturbed, lambda rng, seen: rng.normal(0, 0.015, len(seen.time_s))),
    "Heavy-tailed bias noise": partial(
        disturbed, lambda rng, seen: 0.003 * rng.standard_t(2, len(seen.time_s))
    ),
    "Bias wanders 0.1% an hour": partial(disturbed, wander),
}


def laws():
    """Telemetry that the predictor was not built for, on links that fail at 10 times their rate."""
    model, rows = LaserModel(warned_per_s=9000 * FIT_PER_S, sudden_per_s=9000 * FIT_PER_S), []
    variants = [replace(PREDICTIVE, monitor=monitor) for monitor in MONITORS.values()]
    tuned, *played = play(fleet(2**14)(12, scale={"link": 10}), TUNED, *variants)
    for (name, monitor), outcome in zip(MONITORS.items(), played, strict=True):
        bank = rehearse(model, horizon_s=HORIZON_S, threshold=ALARM_RISK, seed=SEED, monitor=monitor)
        true, rng = bank.alarms.failure >= 0, np.random.default_rng(SEED)
        quiet = monitor(model, steady_histories(model, 1000, 720, rng), rng)
        high = risk_over_time(quiet, model, HORIZON_S, learn_habits(quiet, model)) >= ALARM_RISK
        alarmed = len(np.unique(quiet.series[1:][high[1:] & high[:-1]]))
        lead = f"{-np.median(bank.alarms.time_s[true]) / HOUR_S:.0f} h" if true.any() else "-"
        shares = (true.sum() / bank.fails.sum(), true.mean())
        rows.append([name, *(f"{share:.0%}" for share in shares), lead, str(alarmed), gain(outcome, tuned)])
    return Table(["Telemetry", "Announced", "Alarms true", "Lead", "Of 1,000 healthy", "Gain"], rows)


def tune():
    """A round of coordinate search. The lasers' settings matter only where their pools are too small."""
    cramped, roomy = (
        stress()(4, TUNING_SEED, lasers=NO_ROOM),
        stress()(40, TUNING_SEED, scale={"laser": 0}, maintenance={"every": "1 day"}),
    )
    rows = []
    for predictor in (SILENT, "telemetry", "clairvoyant"):
        best = Tuning()
        for name, values in GRID.items():
            tunings = [replace(best, **{name: value}) for value in values]
            variants = [replace(PREDICTIVE, predictor=predictor, tuning=tuning) for tuning in tunings]
            goodputs = [one.goodput for one in play(roomy if name == "window_lead_s" else cramped, *variants)]
            best = tunings[int(np.argmax(goodputs))]
            rows.append(
                [predictor, name, str(getattr(best, name)), " ".join(f"{100 * g:.3f}" for g in goodputs)]
            )
    return Table(["Predictor", "Setting", "Best", "Goodputs"], rows)


if __name__ == "__main__":
    sections = {
        one.__name__: one
        for one in (headline, baseline, hardware, broken, sizes, warnings, laws, rings, tune)
    }
    for chosen in sys.argv[1:] or [*sections][:-1]:
        print_blocks([Heading(chosen), sections[chosen]()])
