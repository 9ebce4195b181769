"""How long RDMA and TCP connections wait, when they try again, and when they give up."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lightloom.sim.timers.links import believe
from lightloom.spec.roce import Roce

_ACK_UNIT_S = 4.096e-6
_TCP_FIRST_WAIT_S, _TCP_LONGEST_WAIT_S = 0.2, 120.0  # assumptions, after Linux


class Retry(NamedTuple):
    survived: bool
    at_s: float  # when traffic moves again, or the error is raised


def ack_timeout_s(roce: Roce) -> float:
    """One wait for an acknowledgement. An exponent of 0, or of 32 and over, waits for ever."""
    return _ACK_UNIT_S * 2**roce.ack_exponent if 0 < roce.ack_exponent < 32 else math.inf


def outage_limit_s(roce: Roce) -> float:
    """The longest outage that a queue pair survives: its last retry leaves then."""
    return roce.retries * ack_timeout_s(roce) if roce.retries else 0.0


def flap_limit_s(roce: Roce) -> float:
    """The longest flap that it survives with no way round, since routes return only after the link does."""
    limit_s = min(outage_limit_s(roce), roce.collective_timeout_s)
    back_s = roce.hold_up_s + roce.rejoin_s + max(roce.repair_s, roce.converge_s)
    return max(limit_s - back_s, min(limit_s, roce.hold_down_s))


def rdma_retry(roce: Roce, lost_s: float, gets_through: Callable[[float], bool]) -> Retry:
    """The fate of a queue pair whose packets went unanswered from `lost_s`."""
    wait_s = ack_timeout_s(roce)
    tries_s = (lost_s + wait_s * (retry + 1) for retry in range(roce.retries))
    error_s = lost_s + min(wait_s * (roce.retries + 1), roce.collective_timeout_s)
    return _first_through(tries_s, gets_through, error_s)


def tcp_retry(roce: Roce, lost_s: float, gets_through: Callable[[float], bool]) -> Retry:
    return _first_through(_backing_off(lost_s), gets_through, lost_s + roce.tcp_timeout_s)


def flap_retry(roce: Roce, dark_s: float, *, way_round: bool, to_host: bool) -> Retry:
    """The fate of a busy queue pair whose link loses its carrier from time 0 for `dark_s`."""
    belief = believe(roce, [(0.0, dark_s)], [], [], to_host=to_host)
    outage_s = max((end for _, end in belief.everywhere), default=dark_s)
    if way_round and belief.local:
        outage_s = (belief.local if to_host else belief.everywhere)[0][0]
    return rdma_retry(roce, 0.0, lambda at_s: at_s >= outage_s)


def _first_through(tries_s: Iterable[float], gets_through: Callable[[float], bool], error_s: float) -> Retry:
    for at_s in tries_s:
        if at_s >= error_s:
            break
        if gets_through(at_s):
            return Retry(True, at_s)
    return Retry(False, error_s)


def _backing_off(at_s: float) -> Iterator[float]:
    wait_s = _TCP_FIRST_WAIT_S
    while True:
        at_s += wait_s
        yield at_s
        wait_s = min(2 * wait_s, _TCP_LONGEST_WAIT_S)
