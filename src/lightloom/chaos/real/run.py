"""Playing an experiment's steps on a real network, under watch, and always rolling them back."""

import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lightloom.base.errors import CheckError
from lightloom.base.progress import notice
from lightloom.base.units import format_time
from lightloom.chaos.probes import PROBES
from lightloom.chaos.real.rig import Rig, TimedChange
from lightloom.devices.change import Change, DeviceError
from lightloom.devices.journal import key_of
from lightloom.devices.observations import Observations
from lightloom.devices.rollback import roll_back
from lightloom.spec.experiment import Experiment

SAMPLE = 3  # iterations that show a steady state
_BASELINE_S = 1.0  # at least
_STARTING_S = 60.0
_TICK_S = 0.01
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


class LiveRun:
    """Times are those of `time.monotonic`. The experiment's own start at `zero_s`."""

    def __init__(self, experiment: Experiment, rig: Rig) -> None:
        self.experiment, self.rig, self.seen = experiment, rig, Observations()
        self.baseline: list[float] = []  # iteration times before the faults
        self.after: list[float] = []  # the last few after rollback
        self.taken: list[tuple[float, TimedChange]] = []
        self.abort: tuple[float, str] | None = None
        self.left: dict[str, str] = {}
        self.zero_s = self.rollback_s = self.restored_s = self.end_s = self._slowest_s = 0.0
        self._touched: dict[str, Change] = {}
        self._active: dict[str, float] = {}  # how late each change in force began
        self.interrupted = ""  # by this signal
        self._judged = 0  # iterations already held to the steady state

    @property
    def healthy_s(self) -> float:
        return statistics.median(self.baseline)

    @property
    def steady_s(self) -> float:
        """A real job jitters, so the tolerance is added to its slowest healthy iteration."""
        return self.experiment.steady_s or self._slowest_s * (1 + self.experiment.tolerance)

    @property
    def stall_limit_s(self) -> float:
        return self.experiment.limits.get("stall", PROBES["stall"].limit)

    def play(self) -> None:
        with self._catching_signals(), self.rig.running(self.seen, self._wait):
            self._measure_baseline()
            self.zero_s = time.monotonic()
            try:
                self._take_steps()
            finally:
                self.rollback_s = time.monotonic()
                undone = self._touched.keys() - self._active.keys()
                self.left = roll_back(
                    reversed(self._touched.values()), self.rig.journal, self.experiment.settle_s, undone
                )
                self.restored_s = time.monotonic()
            self._settle()
            self.end_s = time.monotonic()
            self._trouble()

    def _measure_baseline(self) -> None:
        """The first iteration warms up, and does not count."""
        done = self.seen.iterations

        def measured() -> bool:
            return len(done) > SAMPLE and done[-1][1] - done[1][0] >= _BASELINE_S

        notice("Measuring the steady state.")
        patience_s = (
            self.experiment.roce.collective_timeout_s
            + _STARTING_S
            + (SAMPLE + 1) * self.experiment.workload.compute_s
        )
        if self.rig.has_job and not self._wait(lambda: self._trouble() or measured(), patience_s):
            self.seen.failures.append(
                (time.monotonic(), f"no steady state showed in {format_time(patience_s)}")
            )
        if not self._trouble():
            self.baseline = [end - start for start, end in done[1:]]
            self._slowest_s, self._judged = max(self.baseline, default=0.0), 1

    def _take_steps(self) -> None:
        notice(f"Injecting faults for {format_time(self.rig.steps[-1].at_s)}. Ctrl-C rolls them back.")
        for step in self.rig.steps:
            # A fault that began late still lasts its whole length.
            late_s = 0.0 if step.injects else self._active.get(key_of(step.change.record()), 0.0)
            if (
                self._wait(self._breached, self.zero_s + step.at_s + late_s - time.monotonic())
                or self._trouble()
            ):
                return
            try:
                self._take(step)
            except DeviceError as error:
                self.abort = time.monotonic(), f"could not {step.text}: {error}"
                return

    def _take(self, step: TimedChange) -> None:
        journal, change, record = self.rig.journal, step.change, step.change.record()
        key = key_of(record)
        if step.injects:
            journal.open(record, change.late_s)
            self._touched[key] = change
            start_s = time.monotonic()
            self._active[key] = start_s - self.zero_s - step.at_s
            change.inject()
            self.taken.append((start_s, step))
            journal.open(record)
        elif key in self._active:
            change.undo()
            self.taken.append((time.monotonic(), step))
            del self._active[key]

    def _settle(self) -> None:
        def steady() -> bool:
            last = self.seen.iterations[-SAMPLE:]
            self.after = [end - start for start, end in last if start >= self.rollback_s]
            return len(self.after) == SAMPLE and statistics.median(self.after) <= self.steady_s

        if self.taken and self.baseline:
            least_s = (SAMPLE + 1) * self.steady_s  # so that a slow job has the time to show it
            self._wait(lambda: steady() or bool(self.seen.failures), max(self.experiment.settle_s, least_s))

    def _breached(self) -> bool:
        """A finished iteration is judged too, since a step may have blocked while it ran."""
        if self._trouble() or not self.baseline:
            return self.abort is not None
        now_s, fresh = time.monotonic(), self.seen.iterations[self._judged - 1 :]
        self._judged += len(fresh) - 1
        longest_s = max(end - start for start, end in (*fresh[1:], (fresh[-1][1], now_s)))
        if longest_s > self._slowest_s + self.stall_limit_s:
            self.abort = now_s, f"the job had stopped for over {format_time(self.stall_limit_s)}"
        elif self.experiment.steady_s and longest_s > self.experiment.steady_s:
            self.abort = now_s, f"an iteration took over {format_time(self.experiment.steady_s)}"
        return self.abort is not None

    def _trouble(self) -> bool:
        reports = [*self.seen.failures[:1], *self.seen.breaches[:1]]
        reports += [(time.monotonic(), f"interrupted by {self.interrupted}")] if self.interrupted else []
        self.abort = self.abort or min(reports, default=None)
        return self.abort is not None

    def _wait(self, condition: Callable[[], bool], most_s: float) -> bool:
        """A signal ends any wait."""
        deadline_s = time.monotonic() + most_s
        while not condition():
            if self.interrupted or time.monotonic() >= deadline_s:
                return False
            time.sleep(min(_TICK_S, max(0.0, deadline_s - time.monotonic())))
        return True

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """A signal only leaves a note, so it cannot cut a rollback short."""

        def note(number: int, _: object) -> None:
            self.interrupted = signal.Signals(number).name

        heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        in_main = threading.current_thread() is threading.main_thread()
        former = {number: signal.signal(number, note) for number in heeded if in_main}
        try:
            yield
        except DeviceError:
            if self.interrupted:
                raise CheckError(f"interrupted by {self.interrupted}") from None
            raise
        finally:
            for number, handler in former.items():
                signal.signal(number, handler)
