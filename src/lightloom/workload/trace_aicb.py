"""AICB's rows as an iteration. They describe one rank, with every micro-batch written out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.workloads.aicb import AicbRow, AicbStep, read_aicb
from lightloom.formats.workloads.aicb_csv import Product, read_aicb_csv
from lightloom.model.iteration import Chunk, Collective, Compute, Group, Iteration, Op, Stage
from lightloom.model.job import Parallel
from lightloom.spec.catalogue.parts import Gpu

_MOST_SINGLE_ROWS = 64  # outside the micro-batches, such as the optimiser's


def aicb_iteration(path: PathLike, parallel: Parallel, interleave: int) -> Iteration:
    workload = read_aicb(path)
    header, layers = workload.header, workload.layers
    _check_agreement(path, header, parallel)
    if "ranks" not in header:
        layers = [_with_parameter_gathers(layer, parallel) for layer in layers]
    micro_batches = header.get("micro_batches", 1) if parallel.pipeline > 1 else 1
    before, block, after = _repeated_block(path, layers, micro_batches)
    if interleave > len(block):
        raise InputError(f"job.interleave: a micro-batch of {path} has only {len(block)} rows. Lower it.")
    ends = (len(block) * chunk // interleave for chunk in range(interleave + 1))
    runs = [block[start:end] for start, end in pairwise(ends)]
    stage = Stage(
        chunks=tuple(Chunk(_forward(run, parallel), _backward(run, parallel, True)) for run in runs),
        opening=_forward(before, parallel),
        closing=_forward(after, parallel) + _backward(before + after, parallel, False),
    )
    return Iteration(
        ranks=parallel.ranks,
        stages=(stage,) * parallel.pipeline,
        micro_batches=micro_batches,
        handoff_bytes=float(header.get("handoff_bytes", 0)),
    )


def listed_ops(path: PathLike, parallel: Parallel, gpu: Gpu) -> Iterator[Op]:
    """The rows of AICB's CSV, which lists one iteration of a job with no pipeline."""
    spans = {"all": parallel.ranks, "expert-and-tensor": parallel.tensor * parallel.expert}
    for row in read_aicb_csv(path):
        if isinstance(row, Product):
            flops_per_s = gpu.flops * gpu.kernels.matrix * gpu.kernels.sustained
            yield Compute("compute", row.seconds or row.flops / flops_per_s)
            continue
        group = (
            Group.of(row.group, (spans[row.group], 1)) if row.group in spans else parallel.group(row.group)
        )
        if row.members not in (None, group.size):
            raise InputError(
                f"{path}: its {row.group} groups have {row.members} GPUs, and the job's have {group.size}. "
                "Make job.parallel and gpus.count agree with it."
            )
        if row.size_bytes and group.size > 1:
            yield Collective(row.kind, row.kind, row.size_bytes, group, row.overlapped)


def _check_agreement(path: PathLike, header: Mapping[str, int], parallel: Parallel) -> None:
    """A header with no pipeline describes the whole model."""
    stated: dict[str, Any] = {key: header[key] for key in ("tensor", "pipeline", "expert") if key in header}
    meant = replace(replace(parallel, pipeline=1, context=1), **stated)
    ranks = header.get("ranks", parallel.ranks)
    meant = replace(meant, data=max(1, ranks // (meant.tensor * meant.pipeline)))
    if meant != parallel or meant.ranks != ranks:
        counts = {key: getattr(meant, key) for key in ("tensor", "pipeline", "data", "expert")}
        written = ", ".join(f"{key}: {count}" for key, count in counts.items() if count > 1 or key == "data")
        raise InputError(
            f"{path}: its header describes another split of the GPUs than the job's. "
            f"Write job.parallel: {{{written}}} and gpus.count: {meant.ranks}."
        )


def _with_parameter_gathers(layer: AicbRow, parallel: Parallel) -> AicbRow:
    """The older dialect puts the gathering of sharded parameters in the tensor group's columns."""
    if parallel.tensor > 1 and not layer.weight_gradient.kind:
        return layer
    forward, backward = (
        work._replace(scope=work.scope or "data") if work.kind == "all-gather" else work
        for work in (layer.forward, layer.input_gradient)
    )
    return layer._replace(forward=forward, input_gradient=backward)


def _repeated_block(path: PathLike, layers: list[AicbRow], repeats: int) -> tuple[list[AicbRow], ...]:
    """The rows before the micro-batches, one micro-batch with mean compute times, and the rows after."""
    numbers: dict[object, int] = {}
    shapes = np.array(
        [numbers.setdefault((row.name, *(w[1:] for w in row[1:])), len(numbers)) for row in layers]
    )
    for length in range(len(layers) // repeats, max(0, (len(layers) - _MOST_SINGLE_ROWS) // repeats - 1), -1):
        for start in range(len(layers) - length * repeats + 1)[:_MOST_SINGLE_ROWS]:
            end = start + length * repeats
            if np.array_equal(shapes[start + length : end], shapes[start : end - length]):
                block = [_mean(layers[start + row : end : length]) for row in range(length)]
                return layers[:start], block, layers[end:]
    raise InputError(f"{path}: its rows do not repeat for 'ga: {repeats}' micro-batches. Correct the header.")


def _mean(copies: Sequence[AicbRow]) -> AicbRow:
    columns = zip(*(layer[1:] for layer in copies), strict=True)
    means = (works[0]._replace(compute_s=sum(w.compute_s for w in works) / len(works)) for works in columns)
    return AicbRow(copies[0].name, *means)


def _forward(layers: Sequence[AicbRow], parallel: Parallel) -> tuple[Op, ...]:
    return tuple(op for layer in layers for op in _ops(layer.name, layer.forward, parallel, "tensor", False))


def _backward(layers: Sequence[AicbRow], parallel: Parallel, overlapped: bool) -> tuple[Op, ...]:
    ops: list[Op] = []
    for layer in reversed(layers):
        ops += _ops(layer.name, layer.input_gradient, parallel, "tensor", False)
        ops += _ops(layer.name, layer.weight_gradient, parallel, "data", overlapped)
    return tuple(ops)


def _ops(name: str, work: AicbStep, parallel: Parallel, usual_group: str, background: bool) -> Iterator[Op]:
    if work.compute_s:
        yield Compute(name, work.compute_s)
    group = parallel.group(work.scope or usual_group)
    if work.kind and work.size_bytes and group.size > 1:
        yield Collective(name, work.kind, work.size_bytes, group, background)
