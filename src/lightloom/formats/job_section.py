"""The `job:` section of a cluster file."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from lightloom.base.errors import InputError, choose
from lightloom.formats.workloads.hf_config import MAX_LAYERS, read_config
from lightloom.model.cluster import MAX_GPUS
from lightloom.model.job import (
    AXES,
    MAX_PASSES,
    OVERLAPS,
    PRECISIONS,
    RECOMPUTE,
    Job,
    Parallel,
    TracedJob,
    Transformer,
)
from lightloom.model.section import Section, count, number, one_of, path_from
from lightloom.spec.catalogue.models import MODELS

_MODEL_KEYS = (
    "micro_batch",
    "layers",
    "precision",
    "recompute",
    "zero",
    "overlap",
    "efficiency",
)
JOB_KEYS = (
    "model",
    "trace",
    "parallel",
    "sequence",
    "batch",
    "interleave",
    *_MODEL_KEYS,
    "compute",
    "checkpoint",
)
_DEGREES = ("tensor", "pipeline", "data", "context", "expert")
_USUAL_OVERLAP = frozenset(("data", "pipeline", "context"))
_SEQUENCE, _BATCH = count(1, 2**24), count(1, 2**24)
EFFICIENCY = 0.52
_EFFICIENCY_SOURCE = "fitted to the first row of the Llama 3 paper's Table 4"


def parse_job(section: Section, gpus: int, folder: Path) -> Job | TracedJob:
    if "trace" in section:
        return _traced(section, gpus, folder)
    model = section.required("model", partial(_model, folder), "llama-3.1-70b")
    parallel = _parallel(section, gpus)
    _check_split(model, parallel)
    micro_batch = section.get("micro_batch", count(1, 2**16), 1)
    usual_batch = parallel.data * micro_batch * max(8, 4 * parallel.pipeline)
    interleave = _interleave(section, parallel)
    job = Job(
        model=model,
        parallel=parallel,
        sequence=section.get("sequence", _SEQUENCE, 8192),
        batch=section.get("batch", _BATCH, usual_batch, "4 micro-batches for each stage, and at least 8"),
        micro_batch=micro_batch,
        interleave=interleave,
        layers=_layers(section, model.layers, parallel.pipeline, interleave),
        precision=section.get("precision", one_of(PRECISIONS), "bf16"),
        recompute=section.get("recompute", _recompute, "auto", "the least that fits in memory"),
        zero=section.get("zero", count(0, 3), 1),
        overlap=section.get("overlap", _overlap, _USUAL_OVERLAP, show=lambda names: ", ".join(sorted(names))),
        efficiency=section.get("efficiency", number(0.01, 1), EFFICIENCY, _EFFICIENCY_SOURCE),
    )
    _check_batch(job)
    return job


def _traced(section: Section, gpus: int, folder: Path) -> TracedJob:
    for key in ("model", *_MODEL_KEYS):
        if key in section:
            raise section.refusal(key, "has no effect beside job.trace, which fixes the work. Remove one.")
    sequence, batch = section.optional("sequence", _SEQUENCE), section.optional("batch", _BATCH)
    if (sequence is None) != (batch is None):
        raise InputError("job: counting a trace's tokens takes sequence and batch. Give both, or neither.")
    parallel = _parallel(section, gpus)
    return TracedJob(
        path=section.required("trace", path_from(folder), "workload.txt"),
        parallel=parallel,
        interleave=_interleave(section, parallel),
        tokens=sequence * batch if sequence and batch else None,
    )


def _model(folder: Path, value: object, where: str) -> Transformer:
    path = path_from(folder)(value, where)
    if path.suffix.lower() == ".json" or "/" in str(value) or path.is_dir():
        return read_config(path)
    return MODELS[choose(where, str(value), MODELS)]


def _parallel(job: Section, gpus: int) -> Parallel:
    if "parallel" not in job:
        raise job.refusal(
            "parallel", "is missing. Write it like 'parallel: {tensor: 8, pipeline: 4, data: 8}'."
        )
    section = job.section("parallel", (*_DEGREES, "order"))
    degree = count(1, MAX_GPUS)
    given = {name: section.get(name, degree, 1, "not split this way") for name in _DEGREES if name != "data"}
    others = given["tensor"] * given["pipeline"] * given["context"]
    data = section.get("data", degree, max(1, gpus // others), "the rest of the GPUs")
    parallel = Parallel(**given, data=data, order=AXES)
    if parallel.ranks != gpus:
        repair = f"Set data to {gpus // others:,}, or" if gpus % others == 0 else "Change them, or set"
        raise InputError(
            f"job.parallel: tensor {parallel.tensor} × context {parallel.context} "
            f"× pipeline {parallel.pipeline} × data {parallel.data} is {parallel.ranks:,} GPUs, "
            f"but gpus.count is {gpus:,}. {repair} gpus.count to {parallel.ranks}."
        )
    if parallel.data % parallel.expert:
        raise section.refusal(
            "expert", f"{parallel.expert} does not divide data. Give a divisor of {parallel.data}."
        )
    return replace(parallel, order=section.optional("order", partial(_order, parallel)) or AXES)


def _order(parallel: Parallel, value: object, where: str) -> tuple[str, ...]:
    spellings = {**{axis: axis for axis in AXES}, **{f"{axis[0]}p": axis for axis in AXES}}
    words = value if isinstance(value, list | tuple) else re.findall(r"[^\W_]+", str(value))
    order = [spellings[choose(where, word, spellings)] for word in words]
    for place, axis in enumerate(AXES):
        if order.count(axis) > 1:
            raise InputError(f"{where}: names {axis} twice. Keep one.")
        if axis not in (*order, "expert"):
            if getattr(parallel, axis) > 1:
                raise InputError(f"{where}: leaves out {axis}. Name each axis above 1, innermost first.")
            order.insert(place, axis)
    if "expert" not in order:
        order.insert(order.index("data"), "expert")
    return tuple(order)


def _check_split(model: Transformer, parallel: Parallel) -> None:
    heads, experts = model.attention.heads, model.experts.count if model.experts else 1
    if heads % parallel.tensor:
        raise InputError(
            f"job.parallel.tensor: {parallel.tensor} does not divide the model's {heads} heads. "
            f"Give a divisor of {heads}."
        )
    if experts % parallel.expert:
        repair = (
            f"Give a divisor of its {experts} experts." if model.experts else "It has none: remove the key."
        )
        raise InputError(
            f"job.parallel.expert: {parallel.expert} cannot share out the model's experts. {repair}"
        )


def _check_batch(job: Job) -> None:
    unit = job.parallel.data * job.micro_batch
    if job.batch % unit:
        raise InputError(
            f"job.batch: {job.batch:,} sequences do not divide by data × micro_batch. "
            f"Give a multiple of {unit:,}, such as {-(-job.batch // unit) * unit}."
        )
    if job.micro_batches * len(job.layers) > MAX_PASSES:
        raise InputError(
            f"job.batch: {job.batch:,} makes over {MAX_PASSES:,} passes in an iteration. "
            "It counts sequences, not tokens: lower it, or raise micro_batch."
        )
    if job.sequence % job.parallel.context:
        raise InputError(
            f"job.sequence: {job.sequence:,} does not divide by context. "
            f"Give a multiple of {job.parallel.context}."
        )


def _interleave(section: Section, parallel: Parallel) -> int:
    interleave = section.get("interleave", count(1, MAX_LAYERS), 1)
    if parallel.pipeline == 1 and interleave > 1:
        raise section.refusal("interleave", "needs a pipeline. Remove it, or raise job.parallel.pipeline.")
    return interleave


def _layers(section: Section, layers: int, stages: int, interleave: int) -> tuple[int, ...]:
    chunks = stages * interleave
    if chunks > layers + 2:
        raise InputError(
            f"job.parallel.pipeline: {stages} stages × interleave {interleave} is more chunks than "
            f"{layers} layers, the embedding and the output can fill. Lower one of them."
        )
    if "layers" not in section:
        section.assume("layers", "even", "the last and first chunks take any shortfall")
        return _even(layers, chunks)
    listed, where = section.raw("layers"), section.path_of("layers")
    counts = (
        tuple(count(0, layers)(item, where) for item in listed) if isinstance(listed, list | tuple) else ()
    )
    if len(counts) != chunks or sum(counts) != layers:
        raise InputError(
            f"{where}: needs {chunks} counts, one for each chunk, that add up to {layers}. Correct the list."
        )
    return counts


def _even(layers: int, chunks: int) -> tuple[int, ...]:
    """The output and the embedding load the two ends, so those are the first to get a layer fewer."""
    most = -(-layers // chunks)
    lighter = set([chunks - 1, *range(chunks - 1)][: most * chunks - layers])
    return tuple(most - (chunk in lighter) for chunk in range(chunks))


def _recompute(value: object, where: str) -> str:
    if isinstance(value, bool):
        return "full" if value else "none"
    return choose(where, str(value), (*RECOMPUTE, "auto"))


def _overlap(value: object, where: str) -> frozenset[str]:
    if isinstance(value, bool):
        return _USUAL_OVERLAP if value else frozenset()
    names = value if isinstance(value, list | tuple) else str(value).split(",")
    return frozenset(choose(where, name, (*OVERLAPS, "none")) for name in names) - {"none"}
