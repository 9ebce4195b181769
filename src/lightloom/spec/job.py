"""The `job:` section of a cluster file. Most of its keys are declared by `Job` and `Parallel` themselves."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from lightloom.base.errors import InputError
from lightloom.model.job import AXES, MAX_PASSES, Job, Parallel, TracedJob
from lightloom.model.transformer import Transformer
from lightloom.spec.catalogue.models import MODELS
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.recovery import Checkpoint, RecoverySettings
from lightloom.spec.section import Assumption, key, refusal
from lightloom.spec.values import PATH, UNREAD, Value, number, time

# The keys that apply to a trace. It fixes what the others would set.
_BESIDE_TRACE = ("parallel", "interleave", "compute", "measured", "checkpoint", "tokens", "recovery")
_TOKENS = ("sequence", "batch")
_MODEL = Value(
    lambda value, where: value if isinstance(value, Mapping) else PATH(value, where) and str(value),
    {"type": ["string", "object"], "examples": [*MODELS]},
)


class JobSection(Job):
    model: Any = key(
        _MODEL, None, "A preset, or a Hugging Face config.json: its path, its folder or its fields."
    )
    trace: Path | None = key(PATH, None, "A PyTorch profiler, Chakra or AICB trace, in place of a model.")
    compute_s: float | None = key(time(1e-6, DAY_S), None, "Measured, for an iteration on the busiest GPU.")
    measured: Any = key(
        UNREAD, None, "A measured step, and the keys that were different in that run.", source=None
    )
    checkpoint: Checkpoint = key(Checkpoint, Checkpoint(), "How the job is saved and restarted.", source=None)
    recovery: RecoverySettings = key(
        RecoverySettings, RecoverySettings(), "restart, drop-replica or shrink-group.", source=None
    )
    total_tokens: float | None = key(number(1, 1e20), None, "To train on in all.", name="tokens")

    def checked(self) -> Self:
        if self.parallel.pipeline == 1 and self.interleave > 1:
            raise refusal("interleave", "needs a pipeline. Remove it, or raise job.parallel.pipeline.")
        if self.measured is not None and (stated := self.given & {"compute", "efficiency"}):
            raise refusal(
                "measured", f"would set the speed of compute, as job.{min(stated)} does. Remove one."
            )
        if "recomputed" in self.given:
            self = self.filled(recompute="selective")
            if self.recompute not in ("selective", "auto"):
                raise refusal("recomputed", "is for selective recomputation. Remove it, or job.recompute.")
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
        self, gpus: int, load: Callable[[Any], Transformer], defaults: list[Assumption]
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
        usual = self.filled(gradients=self.software.gradients)
        if self.schedule == "dualpipe":  # Its purpose is to hide the experts' traffic.
            usual = usual.filled(overlap=self.overlap | {"expert"})
        filled = replace(usual, model=model, parallel=parallel, batch=batch)
        unused: tuple[str, ...] = () if parallel.expert > 1 else ("job.dispatcher", "job.routing")
        unused += () if parallel.pipeline > 1 else ("job.schedule",)
        defaults += [default for default in filled.assumed("job") if default.name not in unused]
        job = filled.into(Job, layers=_layers(filled))
        if job.zero > 1 and parallel.pipeline > 1 and not job.software.reshards:
            reason = (
                f"in a pipeline, {job.software.name} keeps weights and gradients whole until the last pass"
            )
            defaults.append(Assumption("job.zero", "timed as 1", reason))
            job = replace(job, zero=1)
        _check_batch(job)
        _check_schedule(job)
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
    parallel = replace(parallel, order=_whole_order(parallel))
    _check_groups(parallel)
    return parallel


def _check_groups(parallel: Parallel) -> None:
    replicas, split = parallel.context * parallel.data, parallel.expert_tensor or parallel.tensor
    stage = parallel.tensor * replicas
    if stage % split:
        raise InputError(
            f"job.parallel.expert_tensor: {split} does not divide a stage. Give a divisor of {stage}."
        )
    if stage // split % parallel.expert:
        raise InputError(
            f"job.parallel.expert: {parallel.expert} does not divide "
            f"data × context × tensor / expert_tensor. Give a divisor of {stage // split}."
        )
    if replicas % (parallel.shard or 1):
        raise InputError(
            f"job.parallel.shard: {parallel.shard} does not divide data × context. "
            f"Give a divisor of {replicas}."
        )
    for whole, parts in (
        (stage, ("expert-tensor", "expert", "expert-data")),
        (replicas, ("shard", "copies")),
        (parallel.group("expert-data").size, ("expert-shard", "expert-copies")),
    ):
        if math.prod(parallel.group(part).size for part in parts) != whole:
            raise InputError(
                "job.parallel: the experts or the shards do not tile the ranks evenly. "
                "Give degrees that divide one another, or put pipeline last in the order."
            )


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
    heads, experts = model.heads, model.experts.count if model.experts else 1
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


def _check_schedule(job: Job) -> None:
    stages = job.parallel.pipeline
    if job.schedule != "1f1b" and stages == 1:
        raise InputError(
            f"job.schedule: {job.schedule} needs a pipeline. Remove it, or raise job.parallel.pipeline."
        )
    if job.schedule != "dualpipe":
        return
    if stages % 2 or job.interleave > 1:
        raise InputError(
            "job.schedule: dualpipe needs an even number of stages and no interleave. Change those."
        )
    if job.micro_batches % 2 or job.micro_batches < 2 * stages:
        unit = 2 * job.parallel.data * job.micro_batch
        raise InputError(
            f"job.batch: dualpipe needs an even number of micro-batches, and two for each stage. "
            f"Give a multiple of {unit:,} from {unit * stages:,} up."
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
        most = -(-(layers + job.multi_token) // chunks)
        if job.multi_token and most * (chunks - 1) <= layers:  # The last one also runs the extra heads.
            return (*[most] * (chunks - 1), layers - most * (chunks - 1))
        most = -(-layers // chunks)
        lighter = set([chunks - 1, *range(chunks - 1)][: most * chunks - layers])
        return tuple(most - (chunk in lighter) for chunk in range(chunks))
    if len(job.layers) != chunks or sum(job.layers) != layers:
        problem = f"needs {chunks} counts, one for each chunk, that add up to {layers}"
        raise InputError(f"job.layers: {problem}. Correct the list.")
    return job.layers
