"""All that passes between ranks: data on the ports, a few words of control, and the news of a failure."""

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from lightloom.base.errors import CheckError
from lightloom.runtime.script import Message, Wire

Parcel = tuple[Message, torch.Tensor]
_FAILURE = "lightloom/failure"
_STORE_S = 5.0
# Gloo hangs up as soon as a wait times out, so a rank that loses a peer lets that peer give the cause.
_PATIENCE_S = 1.0
_INSTANT = timedelta(milliseconds=1)
_UNUSED_TAG = 1


class RankError(CheckError):
    """A rank or a switch failed. Every rank raises it, with the first cause that any of them saw."""


class PeerLinks:
    """The groups are private, so the script's own messages cannot be mistaken for ours."""

    def __init__(self, group: Any, interfaces: Sequence[str], timeout_s: float, wire: Wire) -> None:
        """With `interfaces`, each port gets a gloo group of its own."""
        self.rank, self.ranks = dist.get_rank(group), dist.get_world_size(group)
        self.timeout_s, self.failure, self.wire = timeout_s, "", wire
        members = dist.get_process_group_ranks(group or dist.group.WORLD)
        is_part = len(members) < dist.get_world_size()

        def new_group(backend: str) -> Any:
            return dist.new_group(members, backend=backend, use_local_synchronization=is_part)

        self._control = new_group("gloo")
        self._store = self._control.get_group_store()
        self._ports = [_on_interface(name, lambda: new_group("gloo")) for name in interfaces]
        self._ports = self._ports or [new_group(dist.get_backend(group))]
        self._patience_s = 0.0
        self._devices = {torch.device("cpu")}

    def open(self, device: torch.device) -> None:
        """NCCL needs all of a group's ranks in its first call, which a tick may not have."""
        if device not in self._devices:
            self._devices.add(device)
            for group in self._ports:
                self._wait(
                    dist.all_reduce(torch.zeros(1, device=device), group=group, async_op=True), "the others"
                )

    def exchange(self, sends: Sequence[Parcel], receives: Sequence[Parcel]) -> None:
        batches: list[list[tuple[Any, int]]] = [[] for _ in self._ports]
        short = []
        for call, parcels in ((dist.irecv, receives), (dist.isend, sends)):
            for message, whole in parcels:
                ports = message.ports if len(self._ports) > 1 else (0,)
                for port, part in zip(ports, whole.tensor_split(len(ports)), strict=True):
                    if not len(part):
                        continue
                    carried = part
                    if part.nbytes < self.wire.least_bytes:
                        carried = torch.cat([part, part.new_zeros(self.wire.least_bytes // part.itemsize)])
                        short += [(part, carried)] * (call is dist.irecv)
                    operation = dist.P2POp(call, carried, group=self._ports[port], group_peer=message.peer)
                    batches[port].append((operation, message.peer))
        waiting = []
        for batch in filter(None, batches):
            waiting += self._post(batch)
        for work, peers in waiting:
            self._wait(work, peers)
        for part, carried in short:
            part.copy_(carried[: len(part)])

    def meet(self, word: int = 0, lead: Callable[[list[int]], None] = lambda words: None) -> None:
        """Every rank sends a word to rank 0, which calls `lead` with them all before anyone goes on."""
        own = torch.tensor([word], dtype=torch.int64, device="cpu")
        if self.rank:
            # Rank 0 can tell who is missing, so it gets the time to say so first.
            self._signal(dist.isend, {0: own}, 2 * self.timeout_s)
            self._signal(dist.irecv, {0: torch.empty_like(own)}, 2 * self.timeout_s)
            return
        words = {peer: torch.empty_like(own) for peer in range(1, self.ranks)}
        self._signal(dist.irecv, words, self.timeout_s)
        lead([word, *map(int, words.values())])
        self._signal(dist.isend, words, self.timeout_s)

    def gather(self, numbers: Sequence[int]) -> list[list[int]]:
        """Every rank's numbers, of which each has as many."""
        table = torch.zeros((self.ranks, len(numbers)), dtype=torch.int64, device="cpu")
        table[self.rank] = torch.tensor(numbers, device="cpu")
        self._wait(dist.all_reduce(table, group=self._control, async_op=True), "the others")
        return table.tolist()

    def fail(self, cause: str) -> str:
        """Publish the cause, unless another rank was first, and wake every rank that waits for this one."""
        if not self.failure:
            first = [cause]

            def publish() -> None:
                deadline_s = time.monotonic() + self._patience_s
                with suppress(RuntimeError):
                    while time.monotonic() < deadline_s and not self._store.check([_FAILURE]):
                        time.sleep(0.02)
                    first.append(self._store.compare_set(_FAILURE, "", cause).decode())

            # The store may have frozen with the rank that serves it.
            thread = threading.Thread(target=publish, daemon=True)
            thread.start()
            thread.join(_STORE_S)
            self.failure = first[-1]
            for group in (self._control, *self._ports):
                self._hang_up(group)
        return self.failure

    def close(self) -> None:
        for group in (*self._ports, self._control) if dist.is_initialized() else ():
            with suppress(ValueError, RuntimeError):
                dist.destroy_process_group(group)

    def _post(self, batch: list[tuple[Any, int]]) -> list[tuple[Any, str]]:
        """NCCL needs a tick's calls as one batch. Gloo does not, and one by one they show who has gone."""
        is_gloo = batch[0][0].tensor.device.type == "cpu"
        posted = []
        for part in [[each] for each in batch] if is_gloo else [batch]:
            peers = "rank " + " or ".join(map(str, sorted({peer for _, peer in part})))
            try:
                posted += [(work, peers) for work in dist.batch_isend_irecv([call for call, _ in part])]
            except RuntimeError as error:
                self._lost(peers, error)
        return posted

    def _signal(self, call: Any, words: dict[int, torch.Tensor], timeout_s: float) -> None:
        batch = [
            (dist.P2POp(call, word, group=self._control, group_peer=peer), peer)
            for peer, word in words.items()
        ]
        deadline_s = time.monotonic() + timeout_s
        for work, peer in self._post(batch) if batch else ():
            self._wait(work, peer, deadline_s - time.monotonic())

    def _wait(self, work: Any, peers: str, timeout_s: float | None = None) -> None:
        try:
            work.wait(max(_INSTANT, timedelta(seconds=self.timeout_s if timeout_s is None else timeout_s)))
        except RuntimeError as error:
            self._lost(peers, error)

    def _lost(self, peers: str, error: RuntimeError) -> NoReturn:
        if re.search("timed out|timeout", str(error), re.IGNORECASE):
            raise RankError(
                f"rank {self.rank} waited over {self.timeout_s:g} s for {peers}. "
                "A rank has stalled, or a circuit is dark or wrong."
            ) from error
        self._patience_s = _PATIENCE_S
        raise RankError(f"rank {self.rank} lost its connection to {peers}.") from error

    def _hang_up(self, group: Any) -> None:
        """Gloo's `abort` leaves its connections open, but a receive that times out closes them all."""
        with suppress(RuntimeError):
            if "gloo" in dist.get_backend(group):
                for peer in set(range(self.ranks)) - {self.rank}:
                    with suppress(RuntimeError):
                        nothing = torch.empty(1, device="cpu")
                        dist.irecv(nothing, group=group, group_src=peer, tag=_UNUSED_TAG).wait(_INSTANT)
            group.abort()


def _on_interface(name: str, new_group: Callable[[], Any]) -> Any:
    """Gloo reads this variable whenever a group is made."""
    former = os.environ.get("GLOO_SOCKET_IFNAME")
    os.environ["GLOO_SOCKET_IFNAME"] = name
    try:
        return new_group()
    finally:
        del os.environ["GLOO_SOCKET_IFNAME"]
        os.environ.update({} if former is None else {"GLOO_SOCKET_IFNAME": former})
