"""The shape of each torus, and where the job's axes go on it, chosen for the job."""

from dataclasses import replace

from lightloom.network.levels.torus import TorusLevel
from lightloom.sim.analytic.placed import Cost, PlacedJob

_TIMED = 24  # of the layouts that keep the links least busy, so many are timed in the whole iteration


def laid_out(job: PlacedJob) -> PlacedJob:
    for number, level in enumerate(job.network.levels):
        if isinstance(level, TorusLevel) and job.demands(level) and len(level.layouts) > 1:
            job = _with_best_layout(job, number)
    return job


def _with_best_layout(job: PlacedJob, number: int) -> PlacedJob:
    level, counts = job.network.levels[number], job.graph.counts
    assert isinstance(level, TorusLevel)
    demands, options = job.demands(level), {}
    for layout in level.layouts:
        trial = replace(level, layout=layout)
        options[layout] = {d: job.by_packets(d._replace(level=trial)) for d in demands}
    ranked = sorted(options, key=lambda layout: sum(counts[d] * options[layout][d].seconds for d in demands))
    others = dict.fromkeys(counts, Cost(0.0)) | job.packet_costs()
    times_s = job.times_s([others | options[layout] for layout in ranked[:_TIMED]])
    return PlacedJob(job.iteration, job.network.with_levels({level: {"layout": ranked[times_s.argmin()]}}))
