"""One host of the lab: a ring all-reduce over TCP, with UDP probes and idle TCP sessions beside it.

It runs as a script inside the host's namespace, and reports in lines of JSON.
"""

import json
import os
import selectors
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

PROBE_EVERY_S = 0.01
_RING_PORT, _PROBE_PORT = 7000, 7001
_PROBE = struct.Struct("!IQd")  # the flow, its count of packets, and the time
_SO_RCVBUFFORCE = 33
_MEETING_S = 120.0

Vector = NDArray[np.int64]


@dataclass(frozen=True, slots=True, kw_only=True)
class HostJob:
    names: list[str]
    addresses: list[str]
    flows: int  # of each kind, from a host to the next
    size_bytes: float
    compute_s: float
    collective_timeout_s: float
    tcp_timeout_s: float
    lifetime_s: float  # after which it stops by itself


class JobError(Exception):
    pass


@dataclass(frozen=True)
class Ring:
    rank: int
    ranks: int
    onward: list[socket.socket]
    inward: list[socket.socket]
    timeout_s: float

    def iterate(self, base: Vector, iteration: int) -> None:
        """Sum a vector that differs by rank, place and iteration, and check it against the closed form."""
        vector = base * (self.rank + 1) + iteration
        self.all_reduce(vector)
        if wrong := np.count_nonzero(
            vector != base * (self.ranks * (self.ranks + 1) // 2) + iteration * self.ranks
        ):
            raise JobError(f"{wrong:,} sums of the all-reduce were wrong")

    def all_reduce(self, vector: Vector) -> None:
        chunks, deadline = np.array_split(vector, self.ranks), time.monotonic() + self.timeout_s
        for step in range(2 * self.ranks - 2):
            own = chunks[(self.rank - step - 1) % self.ranks]
            arrived = np.empty_like(own)
            self._exchange(chunks[(self.rank - step) % self.ranks], arrived, deadline)
            own[:] = own + arrived if step < self.ranks - 1 else arrived

    def _exchange(self, sent: Vector, arrived: Vector, deadline: float) -> None:
        """Each connection carries one stripe, so any dead path stops the ring."""
        with selectors.DefaultSelector() as waiting:
            for links, chunk, event in (
                (self.onward, sent, selectors.EVENT_WRITE),
                (self.inward, arrived, selectors.EVENT_READ),
            ):
                for link, stripe in zip(links, np.array_split(chunk, len(links)), strict=True):
                    if len(stripe):
                        waiting.register(link, event, [link, stripe.data.cast("B")])
            while waiting.get_map():
                if time.monotonic() > deadline:
                    raise JobError("the all-reduce timed out")
                for key, event in waiting.select(deadline - time.monotonic()):
                    link, left = key.data
                    moved = link.send(left) if event == selectors.EVENT_WRITE else link.recv_into(left)
                    if not moved:
                        raise JobError("a connection of the all-reduce was closed")
                    key.data[1] = left[moved:]
                    if moved == len(left):
                        waiting.unregister(link)


def _report(kind: str, at_s: float, value: object) -> None:
    os.write(1, (json.dumps([kind, at_s, value]) + "\n").encode())


def _connect(own: str, following: str, count: int) -> tuple[list[socket.socket], list[socket.socket]]:
    """As many connections onward as inward, in the same order at both ends."""
    onward: list[socket.socket] = []
    with socket.create_server((own, _RING_PORT), backlog=count) as server:
        deadline = time.monotonic() + _MEETING_S
        while len(onward) < count:
            try:
                onward.append(socket.create_connection((following, _RING_PORT), _MEETING_S, (own, 0)))
                onward[-1].sendall(struct.pack("!I", len(onward)))
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        server.settimeout(_MEETING_S)
        inward = sorted(
            (server.accept()[0] for _ in range(count)), key=lambda link: link.recv(4, socket.MSG_WAITALL)
        )
    for link in (*onward, *inward):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setblocking(False)
    return onward, inward


def _probe(own: str, following: str, flows: int, end_s: float) -> None:
    """Send on every flow each tick, and report the longest gap in the flows that arrive."""
    receiver, *senders = (
        socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) for _ in range(1 + flows)
    )
    receiver.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 2**25)  # a busy host must not look like loss
    for offset, link in enumerate((receiver, *senders)):
        link.bind((own, _PROBE_PORT + offset))
    latest: dict[int, tuple[int, float]] = {}
    tick = 0
    while time.monotonic() < end_s:
        tick += 1
        for flow, sender in enumerate(senders):
            with suppress(OSError):  # no route is a loss like any other
                sender.sendto(_PROBE.pack(flow, tick, time.monotonic()), (following, _PROBE_PORT))
        gaps = []
        with suppress(BlockingIOError):
            while True:
                flow, count, sent_s = _PROBE.unpack(receiver.recv(_PROBE.size))
                last, last_s = latest.get(flow, (count, sent_s))
                if count > last + 1:
                    gaps.append((last_s + PROBE_EVERY_S / 2, sent_s - PROBE_EVERY_S / 2))
                latest[flow] = max((count, sent_s), (last, last_s))
        if gaps:
            _report("outages", *max(gaps, key=lambda gap: gap[1] - gap[0]))
        time.sleep(-time.monotonic() % PROBE_EVERY_S)


def _keep_sessions(sessions: list[socket.socket], pair: str, timeout_s: float, end_s: float) -> None:
    """They carry only keep-alives, so one becomes readable only when it is lost."""
    with selectors.DefaultSelector() as waiting:
        for session in sessions:
            session.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(min(timeout_s, 1e6) * 1000))
            session.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
            session.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
            session.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            waiting.register(session, selectors.EVENT_READ)
        while time.monotonic() < end_s:
            for key, _ in waiting.select(end_s - time.monotonic()):
                waiting.unregister(key.fileobj)
                _report("lost_sessions", time.monotonic(), f"a session from {pair} got no answer")


def main(rank: int, job: HostJob) -> None:
    end_s, after = time.monotonic() + job.lifetime_s, (rank + 1) % len(job.names)
    own, following, flows = job.addresses[rank], job.addresses[after], job.flows
    threading.Thread(target=_probe, args=[own, following, flows, end_s]).start()
    try:
        onward, inward = _connect(own, following, 2 * flows)
        pair = f"{job.names[rank]} to {job.names[after]}"
        threading.Thread(target=_keep_sessions, args=[onward[flows:], pair, job.tcp_timeout_s, end_s]).start()
        ring = Ring(rank, len(job.names), onward[:flows], inward[:flows], job.collective_timeout_s)
        base = np.random.default_rng(0).integers(
            2**40, size=max(int(job.size_bytes) // 8, flows * ring.ranks)
        )
        iteration = 0
        while (start_s := time.monotonic()) < end_s:
            time.sleep(job.compute_s)
            ring.iterate(base, iteration := iteration + 1)
            if rank == 0:
                _report("iterations", start_s, time.monotonic())
    except (JobError, OSError) as error:
        _report("failures", time.monotonic(), f"on {job.names[rank]}, {error}")
        time.sleep(max(0.0, end_s - time.monotonic()))  # with the sessions still open


if __name__ == "__main__":
    main(int(sys.argv[1]), HostJob(**json.loads(sys.argv[2])))
