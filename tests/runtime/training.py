"""A training script's calls, each compared with PyTorch's own. `torchrun` runs it, or `scenes.py` does."""

import torch
import torch.distributed as dist

from lightloom.runtime import Runtime

Op = dist.ReduceOp
FABRIC = {"ports": 2, "bandwidth": "1GB/s", "reconfig": "20ns", "startup": "0s", "hop": "0s", "cache": False}


def compare(runtime, group=None):
    rank, ranks = runtime.rank, runtime.ranks
    torch.manual_seed(rank)

    def whole(*shape, dtype=torch.float32):
        """Small whole numbers, whose sums are exact in any order."""
        return torch.randint(1, 4, shape).to(dtype)

    def same(name, *arguments, **options):
        ours, theirs = ([each.clone() for each in arguments] for _ in range(2))
        getattr(runtime, name)(*ours, **options)
        getattr(dist, name)(*theirs, group=group, **options)
        assert all(map(torch.equal, ours, theirs)), (name, options)

    for op in (Op.SUM, Op.MAX, Op.MIN, Op.PRODUCT):
        same("all_reduce", whole(101), op=op)
    same("all_reduce", whole(7, 3, dtype=torch.bfloat16))
    same("all_reduce", whole(dtype=torch.int64))
    same("all_reduce", whole(0))
    same("broadcast", whole(33), src=dist.get_process_group_ranks(group or dist.group.WORLD)[-1])
    same("all_gather_into_tensor", whole(5 * ranks), whole(5))
    same("reduce_scatter_tensor", whole(5), whole(5 * ranks))
    same("all_to_all_single", whole(3 * ranks, 2), whole(3 * ranks, 2))
    sent, received = [(rank + 2 * v) % 4 for v in range(ranks)], [(u + 2 * rank) % 4 for u in range(ranks)]
    splits = {"input_split_sizes": sent, "output_split_sizes": received}
    same("all_to_all_single", whole(sum(received), 3), whole(sum(sent), 3), **splits)

    outputs = [torch.empty(2) for _ in range(ranks)]
    runtime.all_to_all(outputs, [torch.tensor([rank, v], dtype=torch.float32) for v in range(ranks)])
    assert [each.tolist() for each in outputs] == [[u, rank] for u in range(ranks)]
    strided = torch.full((4, 6), float(rank), requires_grad=True).t()
    runtime.all_reduce(strided, Op.AVG, async_op=True).wait()
    assert (strided == (ranks - 1) / 2).all()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    with Runtime(**FABRIC) as runtime:
        compare(runtime)
    dist.destroy_process_group()
