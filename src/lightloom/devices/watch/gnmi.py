"""A device's gNMI streams as a source. Each has a thread, finds what is accepted, and reconnects."""

import threading
import time
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from lightloom.base.errors import CheckError
from lightloom.devices.change import Refused
from lightloom.devices.gnmi import ENCODINGS, Form, Gnmi, Update
from lightloom.devices.gnmi_endpoint import Endpoint
from lightloom.devices.watch.leaves import Leaves
from lightloom.devices.watch.watcher import SourceState
from lightloom.formats.operator.capture import Capture

SILENT_AFTER_S = 900.0
SLOW_INTERVAL_S = 20.0  # SONiC's OpenConfig samples no faster.
OPENCONFIG = ""
# The paths of OpenConfig, and of each of SONiC's databases. The first database names the ports of the others.
PATHS = {
    OPENCONFIG: (
        "/interfaces/interface[name=*]/state",
        "/interfaces/interface[name=*]/ethernet/state",
        "/components/component[name=*]/transceiver",
        "/components/component[name=*]/state/temperature",
        "/components/component[name=*]/state/parent",
    ),
    "APPL_DB": ("/PORT_TABLE",),
    "STATE_DB": tuple(
        f"/TRANSCEIVER_{table}"
        for table in ("INFO", "DOM_SENSOR", "DOM_THRESHOLD", "STATUS", "STATUS_FLAG", "STATUS_SW")
    ),
    "COUNTERS_DB": ("/COUNTERS/Ethernet*", "/RATES/Ethernet*", "/COUNTERS/Ethernet*/Pfcwd"),
}


class _Stream(NamedTuple):
    paths: Sequence[str]
    interval_s: float
    form: Form


class GnmiSource:
    def __init__(self, endpoint: Endpoint, interval_s: float, silent_after_s: float | None = None) -> None:
        self.state = SourceState(endpoint.address, silent_after_s or max(SILENT_AFTER_S, 3 * interval_s))
        self._leaves = Leaves(endpoint.target or endpoint.address.rpartition(":")[0])
        self._device, self._interval_s = Gnmi(endpoint), interval_s
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._news: dict[tuple[str, ...], Update] = {}
        self._problems: dict[str, str] = {}  # These say why a stream is not running.
        self._refusals: dict[str, str] = {}  # These say why a path is left out.
        self._followed: set[str] = set()
        self._start(OPENCONFIG, _Stream(PATHS[OPENCONFIG], interval_s, Form()))

    def poll(self) -> list[Capture]:
        """Leaves come one by one and devices' clocks differ, so a poll's news is one sample, as of now."""
        with self._lock:
            news, self._news = self._news, {}
            left_out = self._refusals | {model or "OpenConfig": why for model, why in self._problems.items()}
            if not news and self._followed == self._problems.keys():
                raise CheckError(next(iter(self._problems.values())))
            self.state.skipped = tuple((f"{self.state.name} {what}", why) for what, why in left_out.items())
            if not news:
                return []
            self.state.heard_at_s = time.time()
            return [self._leaves.read([news[key] for key in sorted(news)], self.state.heard_at_s)]

    def close(self) -> None:
        self._closed.set()
        self._device.close()

    def _start(self, model: str, stream: _Stream) -> None:
        with self._lock:
            self._followed.add(model)
        threading.Thread(target=self._follow, args=(model, stream), daemon=True).start()

    def _follow(self, model: str, stream: _Stream) -> None:
        while not self._closed.is_set():
            try:
                try:
                    self._listen(model, stream)
                except Refused:
                    if model == OPENCONFIG and self._follow_sonic():
                        return
                    stream = self._negotiate(model)[0]
                    self._listen(model, stream)
            except CheckError as error:
                with self._lock:
                    self._problems[model] = str(error)
            self._closed.wait(min(self._interval_s, 30))

    def _listen(self, model: str, stream: _Stream) -> None:
        for updates in self._device.subscribe(*stream):
            with self._lock:
                self._news |= {(update.path, *update.keys.values()): update for update in updates}
                self._problems.pop(model, None)

    def _follow_sonic(self) -> bool:
        """Follows those of SONiC's databases that answer. Says whether they make OpenConfig needless."""
        for database in [name for name in PATHS if name not in self._followed]:
            try:
                stream, updates = self._negotiate(database)
            except Refused:
                continue
            # A device that is not SONiC may accept any path, and send nothing for it.
            if any(update.path.startswith(("/PORT", "/TRANSCEIVER", "/COUNTERS")) for update in updates):
                self._start(database, stream)
        with self._lock:
            if self._followed == {OPENCONFIG}:
                self._refusals = {}
            if is_enough := {"APPL_DB", "COUNTERS_DB"} <= self._followed:
                self._followed.discard(OPENCONFIG)
                self._problems.pop(OPENCONFIG, None)
        return is_enough

    def _negotiate(self, model: str) -> tuple[_Stream, list[Update]]:
        """Tries each path alone, since one that is refused fails a whole subscription."""
        intervals = sorted({self._interval_s, max(self._interval_s, SLOW_INTERVAL_S)})
        plain = [Form(origin, "", encoding) for encoding, origin in product(ENCODINGS, ("", "openconfig"))]
        refusals: list[Refused] = []
        for form in [Form(database=model)] if model else plain:
            tries = []
            for interval_s in intervals:
                answers = {path: self._try(path, interval_s, form) for path in PATHS[model]}
                refused = {path: why for path, why in answers.items() if isinstance(why, Refused)}
                tries.append((interval_s, answers, refused))
                if not refused:
                    break
            interval_s, answers, refused = min(tries, key=lambda each: len(each[2]))
            refusals += refused.values()
            updates = [update for answer in answers.values() if isinstance(answer, list) for update in answer]
            with self._lock:
                self._leaves.learn(updates)
                for path in answers:
                    self._refusals.pop(model + path, None)
                self._refusals |= {model + path: str(why) for path, why in refused.items()}
            if len(refused) < len(answers):
                return _Stream([path for path in answers if path not in refused], interval_s, form), updates
        raise refusals[0]

    def _try(self, path: str, interval_s: float, form: Form) -> list[Update] | Refused:
        try:
            return self._device.first_sample(path, interval_s, form)
        except Refused as refusal:
            return refusal
