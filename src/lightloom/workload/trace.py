"""A recorded workload, AICB or Chakra, as an iteration. Rank counts that it lacks come from the job."""

from pathlib import Path

from lightloom.base.files import PathLike
from lightloom.model.iteration import Iteration
from lightloom.model.job import Parallel
from lightloom.workload.trace_aicb import aicb_iteration
from lightloom.workload.trace_chakra import chakra_iteration


def read_trace(path: PathLike, parallel: Parallel, interleave: int = 1) -> Iteration:
    """A .et file, a folder or a prefix is Chakra; any other file is AICB."""
    suffix = Path(path).suffix.lower()
    is_aicb = suffix == ".txt" or (suffix != ".et" and Path(path).is_file())
    return aicb_iteration(path, parallel, interleave) if is_aicb else chakra_iteration(path, parallel)
