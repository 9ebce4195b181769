"""The model's fitted constants: a robust least-squares fit in logarithms, held near physical values."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.runs import cluster_of, family_of, step_s
from lightloom.base.progress import progress
from lightloom.formats.cluster_file import read_cluster
from lightloom.spec.catalogue.kernels import KERNELS
from lightloom.spec.catalogue.software import SOFTWARE

SHARED = "every stack"
# (whose, which) -> what is expected before any run is seen, and the spread of its logarithm.
PRIORS = {
    (SHARED, "tensor_leak"): (0.35, 0.5),
    (SHARED, "data_leak"): (0.15, 0.5),
    (SHARED, "casts"): (1.0, 0.5),
    (SHARED, "block_casts"): (1.0, 0.5),
    (SHARED, "handoff_s"): (2e-4, 0.7),
    (SHARED, "sorting"): (1.0, 0.7),
    (SHARED, "jitter"): (0.01, 0.7),
    **{
        (stack, name): (value, spread)
        for stack, values in {
            "megatron-core": (1.3, 1.0, 50e-6),
            "megatron-legacy": (1.5, 0.8, 100e-6),
            "torch-native": (1.3, 1.0, 50e-6),
            "composer": (2.0, 0.6, 50e-6),
            "maxtext": (1.3, 1.0, 10e-6),
        }.items()
        for name, value, spread in zip(
            ("traffic", "attention", "launch_s"), values, (0.4, 0.3, 0.6), strict=True
        )
    },
    **{
        (gpus, "sustained"): (value, 0.06)
        for gpus, value in {
            **{"a100": 0.95, "h100": 0.9, "h100-500w": 0.75},
            **{"b200": 0.9, "b300": 0.85, "gb200": 0.95, "gb300": 0.9},
        }.items()
    },
}
PRIOR = np.log([value for value, _ in PRIORS.values()])
_SPREAD = np.array([spread for _, spread in PRIORS.values()])
_NOISE, _OUTLIER = 0.05, 0.04  # of one run, and the error beyond which its pull stops growing
_HIGHEST = np.array([0 if name.endswith(("sustained", "leak")) else np.inf for _, name in PRIORS])  # shares
_STEP = -0.05


def shipped():
    records = {SHARED: SOFTWARE["megatron-core"], **SOFTWARE, **KERNELS}
    return np.log([getattr(records[owner], name) for owner, name in PRIORS])


class Case:
    def __init__(self, run):
        self.run, self.cluster = run, read_cluster(cluster_of(run))
        self.measured_s = float(run["measured_step_s"])
        kernels = next(name for name, each in KERNELS.items() if each is self.cluster.gpus.kind.kernels)
        owners = (SHARED, self.cluster.job.software.name, kernels)
        self.constants = {name: index for index, (owner, name) in enumerate(PRIORS) if owner in owners}

    def cluster_with(self, logarithms):
        values = {name: math.exp(logarithms[index]) for name, index in self.constants.items()}
        job, gpus = self.cluster.job, self.cluster.gpus
        kernels = replace(gpus.kind.kernels, sustained=values.pop("sustained", gpus.kind.kernels.sustained))
        job = replace(job, software=replace(job.software, **values))
        return replace(self.cluster, job=job, gpus=replace(gpus, kind=replace(gpus.kind, kernels=kernels)))

    def step_s(self, logarithms):
        return step_s(self.cluster_with(logarithms))


class Fit:
    """The model is nearly linear in the logarithms, so one set of slopes serves every choice of cases."""

    def __init__(self, cases, around):
        self.cases, self._around = cases, around
        self._errors, self._slopes = np.zeros(len(cases)), np.zeros((len(cases), len(PRIORS)))
        for row, case in enumerate(progress(cases, "Finding the slopes")):
            base_s = case.step_s(around)
            self._errors[row] = math.log(base_s / case.measured_s)
            for index in case.constants.values():
                moved = around + _STEP * (np.arange(len(around)) == index)
                self._slopes[row, index] = math.log(case.step_s(moved) / base_s) / _STEP

    def solve(self, kept):
        """A family with many layouts mostly repeats one cluster's quirks, so each of them counts for less."""
        families = [family_of(case.run) for case in self.cases]
        sizes = Counter(family for family, is_kept in zip(families, kept, strict=True) if is_kept)
        weights = kept / np.sqrt([max(1, sizes[family]) for family in families]) / _NOISE**2
        slopes, targets, logarithms = self._slopes, self._slopes @ self._around - self._errors, PRIOR
        for _ in range(30):
            pull = weights / np.hypot(1, (slopes @ logarithms - targets) / _OUTLIER)
            normal = slopes.T @ (pull[:, None] * slopes) + np.diag(_SPREAD**-2.0)
            logarithms = np.linalg.solve(normal, slopes.T @ (pull * targets) + PRIOR / _SPREAD**2)
        return np.minimum(logarithms, _HIGHEST)

    def held_out(self, group_of):
        """For each case, the constants that were fitted without any case of its group."""
        groups = [group_of(case.run) for case in self.cases]
        folds = {left: self.solve(np.array([group != left for group in groups])) for left in set(groups)}
        return [folds[group] for group in groups]
