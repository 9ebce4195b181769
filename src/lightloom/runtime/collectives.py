"""`Runtime`: the collectives of `torch.distributed`, run as plans."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from lightloom.base.errors import CheckError, InputError
from lightloom.base.files import PathLike
from lightloom.base.units import parse_time
from lightloom.devices.change import DeviceError
from lightloom.devices.optical.site import Site
from lightloom.devices.optical.switch import Plane
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.runtime.chunks import sums_alike
from lightloom.runtime.controller import Controller, preset
from lightloom.runtime.engine import Combine, Passage, RankCollective, agree
from lightloom.runtime.links import PeerLinks, RankError
from lightloom.runtime.plans import Planner, PlanSource, element_counts, program_of
from lightloom.runtime.script import Wire

_SUM = dist.ReduceOp.SUM
_REDUCTIONS = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
}
_IN_BLOCKS = ("all-gather", "reduce-scatter", "all-to-all")
_PREPARED = 256  # plans and sizes that are kept ready


class Runtime:
    """Every rank of `group` makes one, and then makes the same calls on it as on `torch.distributed`.

    `plans` serve their collectives at every size. Any other call is planned when its size is first seen,
    with `options` as `lightloom.plan` takes them. Rank 0 retunes `switches`, which needs `apply`.
    `interfaces` gives each port's network interface, on gloo. docs/runtime.md has the rest.
    """

    def __init__(
        self,
        *plans: PlanSource,
        group: Any = None,
        switches: PathLike | Sequence[Plane] | None = None,
        apply: bool = False,
        interfaces: Sequence[str] = (),
        timeout: str = "10 min",
        wire: Wire | None = None,
        **options: Any,
    ) -> None:
        if not dist.is_initialized():
            raise InputError(
                "Runtime: needs a process group. Call torch.distributed.init_process_group first."
            )
        if switches is not None and not apply:
            raise InputError("switches: the runtime would change them. Allow that with apply=True.")
        if not (timeout_s := parse_time(timeout, "timeout")):
            raise InputError("timeout: is zero. Give the longest wait for another rank, like '10 min'.")
        self._planner = Planner(plans, dist.get_world_size(group), options)
        self._group, self._interfaces = group, interfaces
        self._links = PeerLinks(group, interfaces, timeout_s, wire or Wire())
        self._controller: Controller | None = None
        self._stack = ExitStack()
        self._prepared = lru_cache(_PREPARED)(self._prepare)
        self.rank, self.ranks = self._links.rank, self._links.ranks
        self.last: Passage | None = None  # the latest call's plan, and this rank's times
        with self._failing_together():
            agree(self._links, "Runtime()", then=lambda: self._take(switches))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give the switches their former circuits."""
        self._links.failure = self._links.failure or "the runtime is closed."
        with closing(self._links):
            self._stack.close()

    def all_reduce(self, tensor: Tensor, op: Any = _SUM, group: Any = None, async_op: bool = False) -> Any:
        with self._failing_together(group):
            tensor.copy_(self._run("all-reduce", tensor, op=op).view(tensor.shape))
        return _done(tensor, async_op)

    def broadcast(self, tensor: Tensor, src: int, group: Any = None, async_op: bool = False) -> Any:
        with self._failing_together(group):
            root = dist.get_group_rank(self._group or dist.group.WORLD, src)
            tensor.copy_(self._run("broadcast", tensor, root=root).view(tensor.shape))
        return _done(tensor, async_op)

    def all_gather_into_tensor(
        self, output: Tensor, input: Tensor, group: Any = None, async_op: bool = False
    ) -> Any:
        with self._failing_together(group):
            _fill(output, self._run("all-gather", input))
        return _done(output, async_op)

    def reduce_scatter_tensor(
        self, output: Tensor, input: Tensor, op: Any = _SUM, group: Any = None, async_op: bool = False
    ) -> Any:
        with self._failing_together(group):
            _fill(output, self._run("reduce-scatter", input, op=op))
        return _done(output, async_op)

    all_gather_single, reduce_scatter_single = all_gather_into_tensor, reduce_scatter_tensor

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int] | None = None,
        input_split_sizes: Sequence[int] | None = None,
        group: Any = None,
        async_op: bool = False,
    ) -> Any:
        with self._failing_together(group):
            if output_split_sizes is None and input_split_sizes is None:
                _fill(output, self._run("all-to-all", input))
            else:
                self.all_to_all(
                    self._split(output, output_split_sizes), self._split(input, input_split_sizes)
                )
        return _done(output, async_op)

    def all_to_all(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], group: Any = None, async_op: bool = False
    ) -> Any:
        """The tensors may differ in size. The ranks then plan for this call's matrix of sizes."""
        with self._failing_together(group):
            if not len(outputs) == len(inputs) == self.ranks:
                raise InputError(f"all_to_all: needs {self.ranks} inputs and outputs, one for each rank.")
            if len({tensor.dtype for tensor in (*outputs, *inputs)}) > 1:
                raise InputError("all_to_all: the tensors differ in dtype. Give one.")
            agree(self._links, f"all_to_all of {inputs[0].dtype}")
            table = np.array(self._links.gather([tensor.numel() for tensor in (*inputs, *outputs)]))
            sent, room = table[:, : self.ranks], table[:, self.ranks :].T
            for u, v in np.argwhere(sent != room):
                raise RankError(
                    f"rank {u} sends {sent[u, v]} elements to rank {v}, which expects {room[u, v]}."
                )
            flat = [tensor.reshape(-1) for tensor in inputs]
            if (sent == sent[0, 0]).all():
                arrived = self._run("all-to-all", torch.cat(flat)).tensor_split(self.ranks)
            else:
                arrived = self._uneven(flat, sent)
            for output, part in zip(outputs, arrived, strict=True):
                _fill(output, part)
        return _done(outputs, async_op)

    def ddp_hook(self, bucket: Any) -> Any:
        """For `model.register_comm_hook(runtime, Runtime.ddp_hook)`."""
        return self.all_reduce(bucket.buffer(), dist.ReduceOp.AVG, async_op=True)

    # DistributedDataParallel compares a hook's annotations with these.
    ddp_hook.__annotations__ = {"bucket": dist.GradBucket, "return": torch.futures.Future[Tensor]}  # noqa: RUF012

    def preset(self, plan: Plan) -> None:
        """Set the circuits that a plan starts from, so that its run need not wait for them."""
        with self._failing_together():
            self._admit(plan)
            agree(self._links, "preset", then=lambda: preset(plan, self._controller))

    def run(self, plan: Plan, tensor: Tensor, op: Any = _SUM) -> Tensor:
        """Run this plan of any collective on the rank's input, and return its output as a new flat tensor."""
        with self._failing_together():
            return self._run(plan.schedule.collective, tensor, op=op, plan=plan)

    def transfer(self, plan: Plan, outgoing: Sequence[Tensor]) -> list[Tensor]:
        """Run a plan of bare transfers. A step's tensor holds what the rank sends, in order of receiver.

        Each result holds what the rank received in that step, in order of sender.
        """
        with self._failing_together():
            self._admit(plan)
            moved = element_counts(plan, outgoing[0].itemsize)
            owed = [int(each.elements[each.src == self.rank].sum()) for each in moved]
            if [tensor.numel() for tensor in outgoing] != owed:
                raise InputError(f"transfer: the plan's steps need tensors of {owed!s:.200} elements.")
            passage = Passage(plan, moved, self._links, outgoing[0].itemsize)
            self._begin(passage, f"a transfer of {[tensor.dtype for tensor in outgoing]}", outgoing[0])
            incoming = [
                tensor.new_empty(step.incoming) for tensor, step in zip(outgoing, passage.steps, strict=True)
            ]
            for number, tensor in enumerate(outgoing):
                passage.step(number, tensor.contiguous().view(-1), incoming[number])
            passage.end(outgoing[0].device)
            return incoming

    def _run(
        self, name: str, tensor: Tensor, *, op: Any = _SUM, root: int = 0, plan: Plan | None = None
    ) -> Tensor:
        """Each rank's block is padded to whole chunks, so any number of elements will do."""
        reduction, combine = _reduction(op, tensor)
        blocks = self.ranks if name in _IN_BLOCKS else 1
        block, rest = divmod(tensor.numel(), 1 if name == "all-gather" else blocks)
        if rest:
            raise InputError(f"{name}: {tensor.numel():,} elements do not divide among {self.ranks} ranks.")
        call = f"{name} of {tensor.numel():,} {tensor.dtype} ({reduction}, root {root})"
        if not block or self.ranks == 1:
            agree(self._links, call)
            return tensor.clone().reshape(-1)
        plan = plan or self._planner.plan(name, block * blocks * tensor.itemsize, root)
        prepared = self._prepared(plan, block, tensor.dtype, tensor.device)
        program = prepared.program
        slots = tensor.new_zeros((program.slots, prepared.width))
        given, result = (
            slots[first : first + program.chunks].view(blocks, -1)[:, :block]
            for first in (0, program.output_slot)
        )
        (given[self.rank] if name == "all-gather" else given).view(-1, block).copy_(tensor.reshape(-1, block))
        self._begin(prepared.passage, call, tensor)
        prepared.run(slots, combine)
        prepared.passage.end(tensor.device)
        output = (result[self.rank] if name == "reduce-scatter" else result).reshape(-1)
        return output.div_(self.ranks) if reduction == "AVG" else output

    def _prepare(self, plan: Plan, block: int, dtype: torch.dtype, device: torch.device) -> RankCollective:
        self._admit(plan)
        program = program_of(plan)
        rounds = dtype.is_floating_point or dtype.is_complex
        if plan.schedule.collective == "all-reduce" and rounds and not sums_alike(program, self.ranks):
            warnings.warn(
                f"{plan.algorithm} adds in another order on each rank, so their last bits may differ.",
                stacklevel=4,
            )
        chunks = program.chunks // (self.ranks if plan.schedule.collective in _IN_BLOCKS else 1)
        return RankCollective(
            plan, program, self._links, -(-block // chunks), torch.empty(0, dtype=dtype, device=device)
        )

    def _admit(self, plan: Plan) -> None:
        self._planner.admit(plan)
        ports = plan.fabric.ports
        planes = len(self._controller.planes) if self._controller else 0
        for noun, count in (("interfaces", len(self._interfaces)), ("switches", planes)):
            if 0 < count < ports:
                raise InputError(
                    f"{noun}: the plan has {ports} ports, and there are {count}. Give one for each."
                )

    def _begin(self, passage: Passage, call: str, tensor: Tensor) -> None:
        passage.begin(call, tensor.device, self._controller)
        self.last, self._planner.latest = passage, passage.plan

    def _uneven(self, inputs: list[Tensor], sent: np.ndarray) -> list[Tensor]:
        own, like = inputs[self.rank].clone(), inputs[0]
        src, dst = np.nonzero(sent * ~np.eye(self.ranks, dtype=bool))
        if not len(src):
            return [own if rank == self.rank else like.new_empty(0) for rank in range(self.ranks)]
        nodes, count = self._planner.members, self._planner.nodes
        step = Step.from_transfers(count, nodes[src], nodes[dst], sent[src, dst] * float(like.itemsize))
        plan = self._planner.plan_steps(Schedule.from_steps("uneven all-to-all", count, [step]))
        (incoming,) = self.transfer(plan, [torch.cat(inputs[: self.rank] + inputs[self.rank + 1 :])])
        parts = list(incoming.split(np.delete(sent[:, self.rank], self.rank).tolist()))
        return [*parts[: self.rank], own, *parts[self.rank :]]

    def _split(self, tensor: Tensor, sizes: Sequence[int] | None) -> Sequence[Tensor]:
        return tensor.split([len(tensor) // self.ranks] * self.ranks if sizes is None else list(sizes))

    def _take(self, switches: PathLike | Sequence[Plane] | None) -> None:
        if switches is None:
            return
        if isinstance(switches, list | tuple):
            self._controller = Controller(switches, None)
        else:
            site = self._stack.enter_context(Site(switches, self._planner.names))  # type: ignore[arg-type]
            self._controller = Controller(site.planes, self._stack.enter_context(site.journal()))
        self._stack.callback(self._controller.close)

    @contextmanager
    def _failing_together(self, group: Any = None) -> Iterator[None]:
        """Whatever goes wrong on one rank ends the runtime on all, since their messages no longer pair up."""
        if self._links.failure:
            raise RankError(self._links.failure)
        try:
            if group not in (None, self._group or dist.group.WORLD):
                raise InputError("group: is not the runtime's own. Make a Runtime for each group.")
            with torch.no_grad():
                yield
        except BaseException as error:
            said = (
                str(error)
                if isinstance(error, CheckError)
                else f"rank {self.rank} failed: {error or repr(error)}"
            )
            cause = self._links.fail(said)
            try:
                self._stack.close()
            except DeviceError as left:
                cause += f" {left}"
            if not isinstance(error, CheckError):
                raise
            raise RankError(cause) from error


def _reduction(op: Any, tensor: Tensor) -> tuple[str, Combine]:
    for name, combine in _REDUCTIONS.items():
        if op == getattr(dist.ReduceOp, name):
            if name == "AVG" and not (tensor.is_floating_point() or tensor.is_complex()):
                raise InputError(f"op: AVG of {tensor.dtype} would be rounded. Use SUM, and divide.")
            return name, combine
    raise InputError(f"op: {op} is not supported. Use one of: {', '.join(_REDUCTIONS)}.")


def _fill(output: Tensor, result: Tensor) -> None:
    if (output.numel(), output.dtype) != (result.numel(), result.dtype):
        raise InputError(f"output: needs {result.numel():,} elements of {result.dtype}. Give such a tensor.")
    output.copy_(result.view(output.shape))


def _done(result: Any, async_op: bool) -> Any:
    """A call has ended when it returns, so the handle of an asynchronous one is complete."""
    if not async_op:
        return None
    future: torch.futures.Future[Any] = torch.futures.Future()
    future.set_result(result)
    return future
