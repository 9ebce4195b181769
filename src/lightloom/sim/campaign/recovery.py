"""What a job does about a fault. A new method overrides the parts of `Recovery` in which it differs."""

import math
from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.sim.campaign.events import INTERRUPTS, SERVERS, STALL, TIME, in_order, rows_at
from lightloom.spec.catalogue.reliability import HOUR_S
from lightloom.spec.recovery import Checkpoint

_SHORTEST_INTERVAL_S = 1.0


def best_interval_s(interruptions_per_s: float, write_s: float, span_s: float) -> float:
    """The checkpoint interval with the highest goodput under Poisson interruptions; at most `span_s`."""
    if interruptions_per_s == 0:
        return span_s
    low, high = 0.0, 1.0  # x = rate * interval solves x + log(1 - x) + rate * write = 0
    for _ in range(50):
        x = (low + high) / 2
        low, high = (x, high) if x + math.log1p(-x) + interruptions_per_s * write_s > 0 else (low, x)
    return min(max(low / interruptions_per_s, _SHORTEST_INTERVAL_S), span_s)


@dataclass(frozen=True)
class Recovery:
    """The whole job restarts from its last checkpoint, and waits if it is short of servers."""

    checkpoint: Checkpoint
    iteration_s: float = 0.0

    @property
    def stop_s(self) -> float:
        """How long an interruption stops all the GPUs."""
        return self.checkpoint.restart_s

    @property
    def most_redone_s(self) -> float:
        """The most work that an interruption loses."""
        return math.inf

    def missing(self, short: Floats) -> Floats:
        """The share of the job that stands still while it is short of so many servers."""
        return (short > 0).astype(np.float64)

    def respond(self, rows: Floats, spare_servers: int) -> tuple[Floats, Floats]:
        """Given events in order: those and any that recovery adds, and the share missing after each."""
        return rows, self.missing(np.maximum(np.cumsum(rows[:, SERVERS]) - spare_servers, 0))

    def interval_s(self, interruptions_per_s: float, span_s: float) -> float:
        checkpoint = self.checkpoint
        best_s = best_interval_s(interruptions_per_s, checkpoint.write_s, span_s)
        return checkpoint.interval_s or max(best_s, checkpoint.background_s, self.iteration_s)

    def interruption_s(self, interruptions_per_s: float, span_s: float) -> float:
        """About what one more interruption costs the job."""
        unsaved_s = self.interval_s(interruptions_per_s, span_s) / 2 + self.checkpoint.background_s
        return self.stop_s + min(unsaved_s, self.most_redone_s)

    def goodput(self, interruptions_per_s: float, span_s: float) -> float:
        """In closed form, under Poisson interruptions and with enough spares."""
        rate, interval_s = interruptions_per_s, self.interval_s(interruptions_per_s, span_s)
        cycle_s = interval_s + self.checkpoint.write_s
        if not rate:
            return interval_s / cycle_s
        undisturbed = math.exp(-rate * (self.stop_s + self.checkpoint.background_s + cycle_s))
        return rate * interval_s * undisturbed / -math.expm1(-rate * cycle_s)


@dataclass(frozen=True, kw_only=True)
class DropReplica(Recovery):
    """The other replicas stall, redo one iteration and go on. The one that failed restarts from them."""

    stall_s: float
    replicas: int
    servers: int

    @property
    def stop_s(self) -> float:
        return min(self.stall_s, self.checkpoint.restart_s)

    @property
    def most_redone_s(self) -> float:
        return self.iteration_s

    def missing(self, short: Floats) -> Floats:
        """The healthy servers of a dropped replica stand in for those that fail later."""
        return np.minimum(np.ceil(short * self.replicas / self.servers) / self.replicas, 1.0)

    def respond(self, rows: Floats, spare_servers: int) -> tuple[Floats, Floats]:
        failed_s = np.unique(rows[(rows[:, INTERRUPTS] > 0) & (rows[:, TIME] >= 0), TIME])
        restart_s = self.checkpoint.restart_s
        rows, dropped = super().respond(in_order([rows, rows_at(failed_s + restart_s)]), spare_servers)
        times_s, levels = rows[:, TIME], np.append(0.0, dropped)
        # A replica that has found no spare is among the dropped, and must not be counted twice.
        before, after = (levels[np.searchsorted(times_s, failed_s, side)] for side in ("left", "right"))
        failed_s = failed_s[after <= before]
        began, ended = (np.searchsorted(s, times_s, "right") for s in (failed_s, failed_s + restart_s))
        return rows, np.minimum(np.rint(dropped * self.replicas + began - ended) / self.replicas, 1.0)

    def interval_s(self, interruptions_per_s: float, span_s: float) -> float:
        """Checkpoints only guard against the loss of every replica."""
        return self.checkpoint.interval_s or max(super().interval_s(interruptions_per_s, span_s), HOUR_S)

    def goodput(self, interruptions_per_s: float, span_s: float) -> float:
        rate, interval_s = interruptions_per_s, self.interval_s(interruptions_per_s, span_s)
        restarting = min(rate * (self.checkpoint.restart_s - self.stop_s) / self.replicas, 1.0)
        saving = interval_s / (interval_s + self.checkpoint.write_s)
        return saving * (1 - restarting) * math.exp(-rate * (self.stop_s + self.iteration_s))


@dataclass(frozen=True, kw_only=True)
class ShrinkGroup(Recovery):
    """A tensor group that finds no spare restarts on the servers that it has left."""

    stall_s: float
    groups: int  # the tensor groups of a replica
    servers: int

    def missing(self, short: Floats) -> Floats:
        """A replica goes at the pace of its smallest group, so those that shrank are put in the same ones."""
        return np.minimum(np.ceil(short / self.groups) * self.groups / self.servers, 1.0)

    def respond(self, rows: Floats, spare_servers: int) -> tuple[Floats, Floats]:
        rows, missing = super().respond(rows.copy(), spare_servers)
        grows = np.diff(missing, prepend=0.0) < 0
        rows[grows, STALL] = np.maximum(rows[grows, STALL], self.stall_s)
        return rows, missing
