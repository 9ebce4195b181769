"""The numbers of a job that a search varies. Each may be a NumPy array, with one entry for each layout."""

from typing import NamedTuple, Self

from lightloom.base.arrays import Amount
from lightloom.model.job import Job


class Layout(NamedTuple):
    tensor: Amount
    context: Amount
    pipeline: Amount
    data: Amount
    expert: Amount
    expert_tensor: Amount
    shard: Amount  # the replicas that share one copy of what ZeRO shards
    interleave: Amount
    micro_batch: Amount
    micro_batches: Amount

    @classmethod
    def of(cls, job: Job) -> Self:
        parallel = job.parallel
        return cls(
            tensor=parallel.tensor,
            context=parallel.context,
            pipeline=parallel.pipeline,
            data=parallel.data,
            expert=parallel.expert,
            expert_tensor=parallel.expert_tensor or parallel.tensor,
            shard=parallel.shard or parallel.context * parallel.data,
            interleave=job.interleave,
            micro_batch=job.micro_batch,
            micro_batches=job.micro_batches,
        )

    @property
    def ranks(self) -> Amount:
        return self.tensor * self.context * self.pipeline * self.data

    def tokens(self, sequence: int) -> Amount:
        """Of a micro-batch, in one tensor group."""
        return self.micro_batch * sequence / self.context
