"""The `job:` section of a cluster file. Most of its keys are declared by `Job` and `Parallel` themselves."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from lightloom.base.errors import InputError
from lightloom.model.job import AXES, MAX_PASSES, Job, Parallel, TracedJob, Transformer
from lightloom.spec.catalogue.models import MODELS
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.recovery import Checkpoint, RecoverySettings
from lightloom.spec.section import Assumption, key, refusal
from lightloom.spec.values import PATH, Value, number, time

# The keys that apply to a trace. It fixes what the others would set.
_BESIDE_TRACE = ("parallel", "interleave", "compute", "checkpoint", "tokens", "recovery")
_TOKENS = ("sequence", "batch")
_MODEL = Value(
    lambda value, where: PATH(value, where) and str(value), {"type": "string", "examples": [*MODELS]}
)


class JobSection(Job):
    model: Any = key(_MODEL, None, "A preset, or the path of a Hugging Face config.json or of its folder.")
    trace: Path | None = key(PATH, None, "A Chakra or AICB workload, in place of a model.")
    compute_s: float | None = key(time(1e-6, DAY_S), None, "Measured, for an iteration on the busiest GPU.")
    checkpoint: Checkpoint = key(Checkpoint, Checkpoint(), "How the job is saved and restarted.", source=None)
    recovery: RecoverySettings = key(
        RecoverySettings, RecoverySettings(), "restart, drop-replica or shrink-group.", source=None
    )
    total_tokens: float | None = key(number(1, 1e20), None, "To train on in all.", name="tokens")

    def checked(self) -> Self:
        if self.parallel.pipeline == 1 and self.interleave > 1:
            raise refusal("interleave", "needs a pipeline. Remove it, or raise job.parallel.pipeline.")
        if self.trace:
            if unused := self.given - {"trace", *_BESIDE_TRACE, *_TOKENS}:
                raise refusal(
                    min(unused), "has no effect beside job.trace, which fixes the work. Remove one."
                )
            if len(self.given.intersection(_TOKENS)) == 1:
                raise InputError(
                    ": counting a trace's tokens takes sequence and batch. Give both, or neither."
                )
            if self.total_tokens and not self.batch:
                raise refusal("tokens", "needs the tokens of the trace's iteration. Give sequence and batch.")
        elif not self.model:
            raise refusal("model", "is missing. Write it like 'model: llama-3.1-70b'.")
        return self

    def job(
        self, gpus: int, load: Callable[[str], Transformer], defaults: list[Assumption]
    ) -> Job | TracedJob:
        """The job on this many GPUs. `load` finds a model by its name or path."""
        parallel = _spread(self.parallel, gpus)
        if self.trace:
            assumed = replace(self, parallel=parallel).assumed("job")
            defaults += [default for default in assumed if default.name.split(".")[1] in _BESIDE_TRACE]
            tokens = self.sequence * self.batch if self.batch else None
            return self.into(TracedJob, path=self.trace, parallel=parallel, tokens=tokens)
        model = load(self.model)
        _check_split(model, parallel)
        batch = self.batch or parallel.data * self.micro_batch * max(8, 4 * parallel.pipeline)
        filled = replace(self, model=model, parallel=parallel, batch=batch)
        defaults += filled.assumed("job")
        job = filled.into(Job, layers=_layers(filled))
        _check_batch(job)
        return job


def _spread(parallel: Parallel, gpus: int) -> Parallel:
    """`data` takes the GPUs that the other axes leave."""
    others = parallel.ranks // parallel.data
    parallel = parallel.filled(data=max(1, gpus // others))
    if parallel.ranks != gpus:
        repair = f"Set data to {gpus // others:,}, or" if gpus % others == 0 else "Change them, or set"
        raise InputError(
            f"job.parallel: tensor {parallel.tensor} × context {parallel.context} "
            f"× pipeline {parallel.pipeline} × data {parallel.data} is {parallel.ranks:,} GPUs, "
            f"but gpus.count is {gpus:,}. {repair} gpus.count to {parallel.ranks}."
        )
    if parallel.data % parallel.expert:
        raise InputError(
            f"job.parallel.expert: {parallel.expert} does not divide data. Give a divisor of {parallel.data}."
        )
    return replace(parallel, order=_whole_order(parallel))


def _whole_order(parallel: Parallel) -> tuple[str, ...]:
    order = list(parallel.order)
    for place, axis in enumerate(AXES):
        if order.count(axis) > 1:
            raise InputError(f"job.parallel.order: names {axis} twice. Keep one.")
        if axis not in (*order, "expert"):
            if getattr(parallel, axis) > 1:
                repair = "Name each axis above 1, innermost first."
                raise InputError(f"job.parallel.order: leaves out {axis}. {repair}")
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


def _layers(job: Job) -> tuple[int, ...]:
    layers, stages = job.model.layers, job.parallel.pipeline
    chunks = stages * job.interleave
    if chunks > layers + 2:
        raise InputError(
            f"job.parallel.pipeline: {stages} stages × interleave {job.interleave} is more chunks than "
            f"{layers} layers, the embedding and the output can fill. Lower one of them."
        )
    if "layers" not in job.given:
        # The output and the embedding load the two ends, so those are the first to get a layer fewer.
        most = -(-layers // chunks)
        lighter = set([chunks - 1, *range(chunks - 1)][: most * chunks - layers])
        return tuple(most - (chunk in lighter) for chunk in range(chunks))
    if len(job.layers) != chunks or sum(job.layers) != layers:
        problem = f"needs {chunks} counts, one for each chunk, that add up to {layers}"
        raise InputError(f"job.layers: {problem}. Correct the list.")
    return job.layers
