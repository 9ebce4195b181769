"""One rank's PyTorch profiler trace as an iteration that every rank runs."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.workloads.profiler import Profile, ProfiledTransfer, read_profile
from lightloom.model.iteration import Collective, Compute, Group, Op
from lightloom.model.job import Parallel

_MARGIN_S = 5e-6
_AXES = ("data", "tensor", "expert", "context", "expert-data")


def profiled_ops(path: PathLike, parallel: Parallel) -> Iterator[Op]:
    profile = read_profile(path)
    start_s, end_s = np.array([kernel[:2] for kernel in profile.kernels]).T - profile.kernels[0].start_s
    computes = np.array([kernel.message is None for kernel in profile.kernels])
    # Kernels on several streams may run at once, and that time counts once.
    covered_s = np.maximum.accumulate(np.where(computes, end_s, 0.0))
    from_s = np.maximum(start_s, np.append(0.0, covered_s[:-1]))
    own_s = np.where(computes, np.maximum(end_s - from_s, 0.0), 0.0)
    edges_s = np.maximum.accumulate(np.stack((from_s, from_s + own_s), axis=1).ravel())
    done_s = np.stack((own_s.cumsum() - own_s, own_s.cumsum()), axis=1).ravel()
    beside_s = np.interp(end_s, edges_s, done_s) - np.interp(start_s, edges_s, done_s)
    # A kernel that starts during a collective has not waited for it. The margin is for rounded clocks.
    starts_s = start_s[computes]
    started = starts_s.searchsorted(end_s - _MARGIN_S) > starts_s.searchsorted(start_s + _MARGIN_S)
    for is_compute, run in groupby(range(len(computes)), computes.__getitem__):
        if is_compute:
            yield Compute("compute", float(own_s[list(run)].sum()))
            continue
        for index in run:
            message = profile.kernels[index].message
            if message and message.kind and message.size_bytes and message.members > 1:
                overlapped = bool(started[index] or beside_s[index] > (end_s[index] - start_s[index]) / 2)
                group = _group(message, profile, parallel, path)
                yield Collective(message.kind, message.kind, message.size_bytes, group, overlapped)


def _group(message: ProfiledTransfer, profile: Profile, parallel: Parallel, path: PathLike) -> Group:
    """A purely data-parallel trace may run on any number of GPUs. Any other needs the recorded number."""
    if message.members == profile.ranks and parallel.data == parallel.ranks:
        return parallel.group("data")
    if profile.ranks not in (None, parallel.ranks):
        raise InputError(
            f"{path}: is a trace of {profile.ranks} ranks, and the job has {parallel.ranks}. Make them agree."
        )
    stride = 1 if message.members == parallel.ranks else message.stride
    known = [group for group in map(parallel.group, _AXES) if group.size == message.members]
    if stride is None:
        if len({group.axes for group in known}) == 1:
            return known[0]
        raise InputError(
            f"{path}: does not say which ranks form its groups of {message.members}, and job.parallel "
            "does not settle it. Give the recorded job's degrees, or profile with a later PyTorch."
        )
    if parallel.ranks % (message.members * stride):
        raise InputError(
            f"{path}: a group of {message.members} does not tile the job's ranks. Make them agree."
        )
    unnamed = Group.of(f"{message.members}-rank", (message.members, stride))
    return next((group for group in known if group.axes == unnamed.axes), unnamed)
