"""What the predictions are worth. An error is predicted over measured tokens a second, less 1."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations, product

import numpy as np
from scipy.stats import spearmanr

from benchmarks.accuracy.runs import family_of, source_of, step_s
from lightloom.model.cluster import Measured
from lightloom.spec.catalogue.parts import GPUS

_LAYOUT = ("framework", "model", "gpu", "sequence", "micro_batch", "tensor", "context", "pipeline", "expert")


def summary(errors):
    sizes = 100 * np.abs(errors)
    return (
        f"{np.median(sizes):5.1f}% median, {np.quantile(sizes, 0.9):3.0f}% at p90, of {len(sizes)}"
        if len(sizes)
        else "none"
    )


def grouped(runs, key):
    """The places of the runs that share each key."""
    groups = defaultdict(list)
    for place, run in enumerate(runs):
        groups[key(run)].append(place)
    return groups


def fp8_gains(runs, speeds):
    """Errors in the gain of 8 bits over 16, between runs that are otherwise the same."""

    def setting(run):
        return (
            *(run[column] for column in _LAYOUT),
            run["overlap"],
            int(run["global_batch"]) / int(run["gpus"]),
        )

    return [
        speeds[narrow] / speeds[wide] - 1
        for places in grouped(runs, setting).values()
        for narrow, wide in product(places, places)
        if (runs[narrow]["precision"], runs[wide]["precision"]) == ("fp8", "bf16")
    ]


def domain_gains(runs, speeds):
    """The same for an NVL72 over servers of 8, with one source, model, precision and generation of GPU."""

    def setting(run):
        return (
            source_of(run),
            run["model"],
            run["precision"],
            run["gpu"].removeprefix("g"),
            int(run["gpus"]) > 8,
        )

    return [
        speeds[rack] / speeds[server] - 1
        for places in grouped(runs, setting).values()
        for rack, server in product(places, places)
        if (runs[rack]["domain"], runs[server]["domain"]) == ("72", "8") and int(runs[rack]["gpus"]) > 8
    ]


def sweeps(runs):
    return [
        places for name, places in grouped(runs, lambda run: run["sweep"]).items() if name and len(places) > 2
    ]


def rank_correlations(runs, speeds):
    measured = np.array([float(run["tokens_per_s_per_gpu"]) for run in runs])
    return [spearmanr(measured[places], (measured * speeds)[places]).statistic for places in sweeps(runs)]


def layout_gains(runs, speeds):
    """Errors in the gain of one layout over another, on one cluster."""
    return [
        speeds[one] / speeds[other] - 1 for places in sweeps(runs) for one, other in combinations(places, 2)
    ]


def after_one_run(cases, constants):
    """Each case is predicted from one other of its source, model and GPU, drawn at random."""
    rng, errors = np.random.default_rng(0), []
    for places in grouped(
        [case.run for case in cases], lambda run: (source_of(run), family_of(run))
    ).values():
        for place in places if len(places) > 1 else ():
            known = cases[rng.choice([other for other in places if other != place])]
            measured = Measured(known.cluster_with(constants[place]), known.measured_s)
            cluster = replace(cases[place].cluster_with(constants[place]), measured=measured)
            errors.append(cases[place].measured_s / step_s(cluster) - 1)
    return errors


def memory_errors(runs, predictions):
    measured = (run for run in runs if run["measured_gib"])
    return [
        predictions[run["id"]]["memory_bytes"] / 2**30 / float(run["measured_gib"]) - 1 for run in measured
    ]


def said_not_to_fit(runs, predictions):
    return [
        run["id"] for run in runs if predictions[run["id"]]["memory_bytes"] > GPUS[run["gpu"]].memory_bytes
    ]
