"""How far off the iteration model has been for a kind of job. `python -m benchmarks.accuracy` measures it."""

from dataclasses import dataclass

from lightloom.model.cluster import Cluster
from lightloom.model.job import Job

RESOLUTION = 0.07  # the median error in the gain of one layout over another, on one cluster
_CHECKED_GPUS = ("a100", "h100", "h200", "b200", "b300", "gb200", "gb300")


@dataclass(frozen=True, slots=True)
class ModelError:
    """In tokens a second, on published runs from sources that the fit did not see."""

    jobs: str
    median: float
    p90: float


_DENSE = ModelError("dense models", 0.055, 0.25)
_EXPERTS = ModelError("models with experts", 0.068, 0.22)
_CALIBRATED = ModelError("jobs calibrated on one run", 0.054, 0.23)


def model_error(cluster: Cluster) -> ModelError | None:
    """None if no measured run is of this kind."""
    job = cluster.job
    if not isinstance(job, Job) or job.efficiency is not None or cluster.compute_s is not None:
        return None
    is_usual = all(layer.attention and layer.attention.is_plain for layer in job.model.kinds)
    is_usual = is_usual and job.schedule == "1f1b" and job.software.name != "nanotron"
    if not is_usual or cluster.gpus.kind.name.partition("-")[0] not in _CHECKED_GPUS:
        return None
    return _CALIBRATED if cluster.measured else _EXPERTS if job.model.experts else _DENSE


def is_decided(ours: float, theirs: float) -> bool:
    """Whether two predictions differ by more than the model can tell."""
    return abs(ours - theirs) > RESOLUTION * theirs
