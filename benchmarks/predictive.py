"""Predictive control on the bundled stress example. Name sections to run only those; `tune` is extra.

Tuning uses seed 1000. The other sections use seeds from 1.
"""

import sys
from dataclasses import replace
from functools import cache

from lightloom.control.guard import GuardLimits
from lightloom.formats.cluster_file import read_cluster
from lightloom.report.document import Heading, Table
from lightloom.report.terminal import print_blocks
from lightloom.sim.campaign import Recovery, simulate_campaign
from lightloom.sim.campaign.policies import Tuning, Variant, laser_policy
from lightloom.sim.campaign.predictors import SILENT
from lightloom.sim.campaign.simulate import new_trial
from lightloom.spec.catalogue.reliability import HOUR_S
from lightloom.spec.faults import DARK_CHANNELS, PREDICTORS, REROUTE, WINDOW, RingSettings
from lightloom.study.bundled import cluster_path
from lightloom.study.run import study_cluster

SEED, TUNING_SEED = 1, 1000
STRESS = read_cluster(cluster_path("stress"))
FAULTS = STRESS.faults
CONTENDERS = {
    "Reactive": None,
    "No telemetry": SILENT,
    "Predictive": "telemetry",
    "Clairvoyant": "clairvoyant",
}
GRID = {
    "plan_ahead_s": [hours * HOUR_S for hours in (6, 12, 24, 48, 96)],
    "min_gain": [0.03, 0.1, 0.25, 0.5, 0.9],
    "retire_lead_s": [hours * HOUR_S for hours in (1, 4, 8, 12, 24)],
    "caution": [0.0, 0.03, 0.1, 0.3, 1.0],
}


@cache
def inventory():
    return study_cluster(replace(STRESS, runs=2), baselines=False).design.inventory


def play(faults, variants, runs=STRESS.runs, seed=SEED):
    trial = new_trial(
        inventory(), Recovery(STRESS.checkpoint), faults, days=STRESS.days, runs=runs, seed=seed
    )
    return list(
        trial.play({index: laser_policy(trial, one) for index, one in enumerate(variants)})[0].values()
    )


def gain(outcome, reactive):
    low, high = outcome.gain_ci95(reactive)
    return f"{100 * (outcome.goodput - reactive.goodput):+z.2f} ({100 * low:z.2f} to {100 * high:z.2f})"


def sweep(label, settings):
    rows = []
    for name, faults in settings.items():
        outcomes = play(faults, [Variant(faults.lasers.empty_pool, one) for one in CONTENDERS.values()])
        reactive, _, ours, best = (outcome.goodput for outcome in outcomes)
        closed = f"{(ours - reactive) / (best - reactive):.0%}" if best - reactive > 5e-4 else "-"
        rows.append(
            [name, *(f"{one.goodput:.2%}" for one in outcomes), gain(outcomes[2], outcomes[0]), closed]
        )
    return Table([label, *CONTENDERS, "Gain, points", "Gap closed"], rows)


def with_lasers(**changes):
    return replace(FAULTS, lasers=replace(FAULTS.lasers, **changes))


def losses():
    return sweep("Loss model", {name: with_lasers(empty_pool=name) for name in (WINDOW, DARK_CHANNELS)})


def rates():
    scales = (1, 10, 100, 1000, FAULTS.scale["laser"], 4000, 6000)
    return sweep("Laser rate", {f"{scale:,g}x": replace(FAULTS, scale={"laser": scale}) for scale in scales})


def warnings():
    shares = {f"{share:.0%}, 1 day": with_lasers(warned_share=share) for share in (0, 0.25, 0.5, 0.75, 0.9)}
    leads = {f"50%, {hours} h": with_lasers(warning_s=hours * HOUR_S) for hours in (1, 6, 168)}
    return sweep("Warned", shares | leads)


def budgets():
    def scaled(factor):
        budget = FAULTS.budget
        return replace(budget, **{name: factor * getattr(budget, name) for name in budget.declared()})

    return sweep(
        "Budget", {f"{factor:g}x": replace(FAULTS, budget=scaled(factor)) for factor in (0.1, 0.25, 0.5, 2)}
    )


def seeds():
    """The spread of the headline over further seeds."""
    rows = []
    for seed in range(2, 7):
        outcomes = play(FAULTS, [Variant(WINDOW, one) for one in CONTENDERS.values()], seed=seed)
        rows.append([str(seed), *(f"{one.goodput:.2%}" for one in outcomes)])
    return Table(["Seed", *CONTENDERS], rows)


def remedies():
    """If servers are never swapped for a slow link or switch, fewer laser faults bring reactive to 65%."""
    return sweep("Remedy", {"reroute, 2,600x": replace(FAULTS, remedy=REROUTE, scale={"laser": 2600})})


def broken():
    never_scores = GuardLimits(miss_cost=0)
    rows = []
    for name in PREDICTORS[2:]:
        variants = [Variant(WINDOW), Variant(WINDOW, name), Variant(WINDOW, name, limits=never_scores)]
        reactive, guarded, unscored = play(FAULTS, variants)
        passing = f"{guarded.actions['guard_open_share']:.1%}"
        rows.append([name, gain(guarded, reactive), passing, gain(unscored, reactive)])
    return Table(["Predictor", "Against reactive, points", "Guard open", "If the guard ignored misses"], rows)


def rings():
    rows = []
    for tracker, jitter_s in [(62.5, 0.0), (62.5, 1e-4), (62.5, 1e-3), (200, 1e-3)]:
        faults = replace(FAULTS, rings=RingSettings(tracker_k_per_s=tracker, jitter_s=jitter_s))
        campaign = simulate_campaign(
            inventory(),
            Recovery(STRESS.checkpoint),
            faults,
            days=STRESS.days,
            runs=STRESS.runs,
            seed=SEED,
            ablate=True,
        )
        outcomes = (
            campaign.policies["reactive"],
            campaign.mechanisms["thermalead"],
            campaign.policies["predictive"],
        )
        rows.append(
            [
                f"{tracker:g} K/s",
                f"{1e3 * jitter_s:g} ms",
                *(f"{outcome.goodput:.2%}" for outcome in outcomes),
            ]
        )
    return Table(["Tracker", "Jitter", "Reactive", "ThermaLead alone", "Predictive"], rows)


def tune():
    """Two rounds of coordinate search for each predictor."""
    rows = []
    for predictor in filter(None, CONTENDERS.values()):
        best = Tuning()
        for name in [*GRID] * 2:
            tunings = [replace(best, **{name: value}) for value in GRID[name]]
            variants = [Variant(WINDOW, predictor, tuning=tuning) for tuning in tunings]
            goodputs = [outcome.goodput for outcome in play(FAULTS, variants, 8, TUNING_SEED)]
            best = tunings[goodputs.index(max(goodputs))]
        (in_use,) = play(FAULTS, [Variant(WINDOW, predictor)], 8, TUNING_SEED)
        rows.append([predictor, str(best), f"{max(goodputs):.2%}", f"{in_use.goodput:.2%}"])
    return Table(["Predictor", "Best found", "Its goodput", "With the tuning in use"], rows)


if __name__ == "__main__":
    sections = {
        one.__name__: one for one in (losses, seeds, rates, warnings, budgets, remedies, broken, rings, tune)
    }
    for chosen in sys.argv[1:] or [*sections][:-1]:
        print_blocks([Heading(chosen), sections[chosen]()])
