"""The iteration model against measured training runs.

python -m benchmarks.accuracy [RUNS.csv] [--json | --fit] [--plot SVG] [--calculon CHECKOUT]
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.accuracy import calculon, kernels, scores
from benchmarks.accuracy.fit import PRIOR, PRIORS, Case, Fit, shipped
from benchmarks.accuracy.plot import scatter
from benchmarks.accuracy.runs import cases_of, family_of, predict, read_runs, source_of
from benchmarks.inputs import DATA
from lightloom import InputError


def predictions_of(runs):
    """With the shipped constants. A row that is refused is named, and left out."""
    predictions = {}
    for run in runs:
        try:
            predictions[run["id"]] = predict(run)
        except InputError as error:
            print(f"{run['id']}: {error}", file=sys.stderr)
    return predictions


def refit(cases):
    """Prints the values to write into the catalogue."""
    logarithms = shipped()
    for _ in range(2):
        logarithms = Fit(cases, logarithms).solve(np.ones(len(cases), bool))
    for (owner, name), before, after in zip(PRIORS, np.exp(PRIOR), np.exp(logarithms), strict=True):
        print(f"{owner:16} {name:12} {after:<9.3g} expected {before:.3g}")


def report(all_runs, arguments):
    predictions = predictions_of(all_runs)
    print(f"{len(all_runs) - len(predictions)} of {len(all_runs)} rows are refused.")
    all_runs = [run for run in all_runs if run["id"] in predictions]
    runs = cases_of(all_runs)
    cases, has_experts = [Case(run) for run in runs], np.array([bool(run["experts"]) for run in runs])
    fit = Fit(cases, shipped())
    constants = {
        "Shipped constants": [shipped()] * len(cases),
        "No fit": [PRIOR] * len(cases),
        "Families held out": fit.held_out(family_of),
        "Sources held out": fit.held_out(source_of),
    }
    speeds = {}  # predicted over measured
    for name, own in constants.items():
        speeds[name] = np.array(
            [case.measured_s / case.step_s(each) for case, each in zip(cases, own, strict=True)]
        )
        for kind, chosen in (("dense", ~has_experts), ("experts", has_experts), ("all", slice(None))):
            print(f"{f'{name}, {kind}':44}{scores.summary(speeds[name][chosen] - 1)}")
    unseen = speeds["Families held out"]
    lines = {
        "Sources held out, calibrated on one run": scores.after_one_run(cases, constants["Sources held out"]),
        "FP8 over BF16": scores.fp8_gains(runs, unseen),
        "NVL72 over 8-GPU servers": scores.domain_gains(runs, unseen),
        "One layout over another": scores.layout_gains(runs, unseen),
        "Memory": scores.memory_errors(runs, predictions),
    }
    if arguments.calculon:
        theirs = calculon.speeds(runs, arguments.calculon)
        lines["Calculon, on the cases that it can express"] = np.array([*theirs.values()]) - 1
        lines["Ours on those, families held out"] = unseen[[*theirs]] - 1
    for name, errors in (lines | kernels.errors()).items():
        print(f"{name:44}{scores.summary(errors)}")
    correlations = scores.rank_correlations(runs, unseen)
    print(f"Rank correlation in sweeps: {np.median(correlations):.2f} median, of {np.round(correlations, 2)}")
    print(
        f"Runs that are said not to fit in memory: {scores.said_not_to_fit(all_runs, predictions) or 'none'}"
    )
    if arguments.plot:
        arguments.plot.write_text(scatter(runs, unseen), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", default=DATA / "training-runs" / "training_runs.csv")
    parser.add_argument("--json", action="store_true", help="only predict each row")
    parser.add_argument("--fit", action="store_true", help="fit the constants to every case")
    parser.add_argument("--plot", type=Path, help="write predicted against measured")
    parser.add_argument("--calculon", type=Path, help="a checkout of calculon-ai/calculon, to compare with")
    arguments = parser.parse_args()
    runs = read_runs(arguments.runs)
    if arguments.json:
        print(json.dumps(predictions_of(runs), indent=1))
    elif arguments.fit:
        for (gpu, share), (value, _) in kernels.fitted_shares().items():
            print(f"{gpu:16} {share:12} {value:.2f}")
        refit([Case(run) for run in cases_of(runs)])
    else:
        report(runs, arguments)


if __name__ == "__main__":
    main()
