"""The power that one GPU of a job draws, phase by phase."""

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.ring import WAITING_POWER_SHARE, PowerSchedule
from lightloom.study.bundled import cluster_path
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.place import place


def power_schedule(cluster_file: PathLike) -> PowerSchedule:
    """One micro-batch forward and backward on the first stage, with the iteration's opening and closing."""
    cluster, job = place(read_cluster(cluster_path(cluster_file)))
    spans = list(job.timeline(plan_circuits(job).planned))
    busy_s = [edge_s for span in spans if span.row == "compute" for edge_s in (span.start_s, span.end_s)]
    if not busy_s:
        raise InputError(
            f"{cluster_file}: the job holds no compute, so its power never changes. Give another."
        )
    durations_s = np.diff([0, *busy_s, max(span.end_s for span in spans)]).clip(0)
    power_w = cluster.gpus.kind.power_w * np.resize([WAITING_POWER_SHARE, 1], len(durations_s))
    return PowerSchedule(durations_s=durations_s, power_w=power_w)
