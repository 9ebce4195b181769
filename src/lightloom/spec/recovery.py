"""`job.checkpoint` and `job.recovery`: how a job is saved, and what it does about a fault."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, Self, get_args

from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.model.job import MAX_GPUS, Job, Parallel, TracedJob
from lightloom.spec.catalogue.reliability import CHECKPOINT_MODES, DAY_S, HOUR_S, STATE_BYTES
from lightloom.spec.section import Assumption, Section, key, refusal
from lightloom.spec.values import count, one_of, rate, time

Method = Literal["restart", "drop-replica", "shrink-group"]
RESTART, DROP_REPLICA, SHRINK_GROUP = get_args(Method)


class Checkpoint(Section, kw_only=False):
    write_s: float = key(time(0, DAY_S), 30.0, "How long the job stops to write a checkpoint.")
    restart_s: float = key(
        time(0, 7 * DAY_S), 600.0, "Detection included.", source="Meta reports 5 to 20 min, second-hand"
    )
    interval_s: float | None = key(
        time(1, 3650 * DAY_S),
        None,
        "The work between two checkpoints, without the write.",
        absent="the optimum",
        source="for the rate of interruptions",
    )
    mode: str | None = key(one_of(CHECKPOINT_MODES), None, "Works out the times from the model's size.")
    background_s: float = key(
        time(0, DAY_S), 0.0, "From the end of the stop until the checkpoint can be restored.", source=None
    )
    storage_bytes_per_s: float | None = key(
        rate(1e6, 1e15), None, "How fast all the GPUs together can save, given a mode.", name="storage"
    )

    def checked(self) -> Self:
        if self.storage_bytes_per_s and self.mode in (None, "in-memory"):
            raise refusal("storage", "applies only to the modes blocking and async. Give one as mode.")
        return self

    def sized(self, job: Job | TracedJob, defaults: list[Assumption]) -> Self:
        """With a mode, the times that the file leaves out follow from the size of the job's state."""
        sized, sources = self, {}
        if self.mode:
            mode = CHECKPOINT_MODES[self.mode]
            if isinstance(job, TracedJob):
                raise InputError(
                    "job.checkpoint.mode: a trace does not give the model's size. "
                    "Give write, background and restart in its place."
                )
            state = STATE_BYTES * job.model.parameters()
            write_s, background_s, restart_s = mode.times_s(
                state, job.parallel.ranks, self.storage_bytes_per_s
            )
            sized = self.filled(write_s=write_s, background_s=background_s, restart_s=restart_s)
            sources = dict.fromkeys(("write_s", "restart_s"), mode.source)
            if background_s and "background" not in self.given:
                defaults.append(
                    Assumption("job.checkpoint.background", format_time(background_s), mode.source)
                )
        if sized.interval_s and sized.interval_s < sized.background_s:
            least = format_time(sized.background_s)
            raise InputError(
                f"job.checkpoint.interval: is shorter than the {least} that a checkpoint takes in the "
                f"background. Give {least} or more."
            )
        defaults += sized.assumed("job.checkpoint", **sources)
        return sized


class RecoverySettings(Section):
    method: Method = key(one_of(Method), RESTART, "What the job does about a fault.")
    stall_s: float = key(
        time(0, HOUR_S),
        180.0,
        "How long all GPUs stop to drop a replica, or to give a repaired server back to its group.",
        source="FT-HSDP on 100,000 GPUs, second-hand",
    )
    replicas: int | None = key(
        count(2, MAX_GPUS), None, "That each hold the whole state.", source="data / expert"
    )

    @classmethod
    def expanded(cls, content: Any) -> object:
        return content if isinstance(content, Mapping | None) else {"method": content}

    def checked(self) -> Self:
        if self.method == RESTART and (unused := self.given - {"method"}):
            raise refusal(
                min(unused), "has no effect on a restart. Give the method drop-replica or shrink-group."
            )
        return self

    def fitted(self, parallel: Parallel, per_server: int, defaults: list[Assumption]) -> Self:
        """With the number of replicas. A job that cannot recover in this way is refused."""
        most = parallel.data // parallel.expert
        if self.method == DROP_REPLICA and most < 2:
            raise InputError(
                "job.recovery: drop-replica needs a second replica, and data / expert is 1. "
                "Raise job.parallel.data, or give restart."
            )
        if self.method == SHRINK_GROUP and parallel.tensor <= per_server:
            raise InputError(
                f"job.recovery: a tensor group of {parallel.tensor} fails whole with its server, "
                "so it cannot shrink. Raise job.parallel.tensor, lower gpus.per_server, or give drop-replica."
            )
        if self.replicas and most % self.replicas:
            raise InputError(
                f"job.recovery.replicas: {self.replicas} does not divide data / expert. "
                f"Give a divisor of {most}."
            )
        fitted = replace(self, replicas=self.replicas or most)
        defaults += fitted._assumed()
        return fitted

    def _assumed(self) -> Iterator[Assumption]:
        if self.method != RESTART:
            yield from self.assumed("job.recovery")
        elif not self.given:
            yield Assumption("job.recovery", RESTART, "assumption")
