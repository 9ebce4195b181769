"""A recorded workload as an iteration. Rank counts that it lacks come from the job."""

from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.model.iteration import Chunk, Collective, Iteration, Stage
from lightloom.model.job import Parallel
from lightloom.spec.catalogue.parts import GPUS, Gpu
from lightloom.workload.trace_aicb import aicb_iteration, listed_ops
from lightloom.workload.trace_chakra import chakra_ops
from lightloom.workload.trace_profiler import profiled_ops


def read_trace(path: PathLike, parallel: Parallel, interleave: int = 1, gpu: Gpu = GPUS["h100"]) -> Iteration:
    """The file's ending says its format. `gpu` times the products that AICB's CSV gives only as shapes."""
    suffix = Path(path).suffix.lower()
    is_chakra = suffix == ".et" or not (suffix in (".txt", ".csv", ".json", ".gz") or Path(path).is_file())
    if not is_chakra and suffix not in (".csv", ".json", ".gz"):
        return aicb_iteration(path, parallel, interleave)
    if parallel.pipeline > 1:
        raise InputError(f"{path}: one rank's trace runs as one stage. Leave out job.parallel.pipeline.")
    if is_chakra:
        ops = chakra_ops(path, parallel)
    else:
        ops = tuple(listed_ops(path, parallel, gpu) if suffix == ".csv" else profiled_ops(path, parallel))
    if not any(isinstance(op, Collective) or op.seconds for op in ops):
        raise InputError(f"{path}: holds no timed GPU work and no sized collective. Give a trace of the GPU.")
    return Iteration(ranks=parallel.ranks, stages=(Stage((Chunk(ops),)),))
