"""NVMe over Fabrics with Linux's multipath: what a stream of I/O sees when its paths fail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lightloom.sim.timers.links import Span
from lightloom.spec.roce import Roce


class Storage(NamedTuple):
    stalls: list[Span]
    error_s: float | None  # when I/O first fails


class _Loss(NamedTuple):
    """One controller's trouble."""

    start_s: float
    noticed_s: float  # I/O on it may move to another path
    live_s: float  # it has reconnected
    gives_up_s: float  # I/O no longer queues for it


def stream_io(roce: Roce, outages: Sequence[Sequence[Span]]) -> Storage:
    """`outages[p]` are those of path p. I/O stays on one path for as long as that one works."""
    losses = [_losses(roce, spans) for spans in outages]
    stalls: list[Span] = []
    path, now_s = 0, 0.0
    while loss := next((loss for loss in losses[path] if loss.live_s > now_s), None):
        start_s, now_s = max(loss.start_s, now_s), loss.noticed_s
        out = [next((x for x in own if x.noticed_s <= now_s < x.live_s), None) for own in losses]
        ready_s = [other.live_s if other else now_s for other in out]
        path = path if ready_s[path] == min(ready_s) else ready_s.index(min(ready_s))
        error_s = max(now_s, *(other.gives_up_s if other else math.inf for other in out))
        if error_s < ready_s[path]:
            return Storage([*stalls, (start_s, error_s)], error_s)
        now_s = ready_s[path]
        stalls.append((start_s, now_s))
    return Storage(stalls, None)


def _losses(roce: Roce, outages: Sequence[Span]) -> list[_Loss]:
    losses: list[_Loss] = []
    patience_s = min(roce.keep_alive_s, roce.io_timeout_s)
    for start_s, end_s in outages:
        if losses and end_s <= losses[-1].live_s:
            continue
        noticed_s = start_s + patience_s
        if end_s <= noticed_s:
            losses.append(_Loss(start_s, end_s, end_s, math.inf))
            continue
        wait_s = roce.reconnect_s * math.ceil((end_s - noticed_s) / roce.reconnect_s)
        live_s = noticed_s + wait_s if wait_s <= roce.controller_loss_s else math.inf
        losses.append(
            _Loss(start_s, noticed_s, live_s, noticed_s + min(roce.fast_fail_s, roce.controller_loss_s))
        )
    return losses
