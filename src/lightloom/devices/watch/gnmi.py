"""A gNMI stream of OpenConfig leaves as a source. It subscribes in a thread, and reconnects by itself."""

import re
import threading
import time
from contextlib import suppress

from lightloom.base.errors import CheckError
from lightloom.devices.gnmi import Gnmi, Update
from lightloom.devices.gnmi_endpoint import Endpoint
from lightloom.devices.watch.watcher import SourceState
from lightloom.formats.operator.capture import Capture
from lightloom.model.fleet.port import State, port_id

SILENT_AFTER_S = 900.0
PATHS = (
    "/interfaces/interface[name=*]/state",
    "/interfaces/interface[name=*]/ethernet/state",
    "/components/component[name=*]/transceiver",
    "/components/component[name=*]/state/temperature",
)
# By the end of the path. Where a port and its module both count something, the port's count is used.
_CHANNELS = {
    "/state/input-power/instant": "rx_power_dbm",
    "/state/output-power/instant": "tx_power_dbm",
    "/state/laser-bias-current/instant": "bias_ma",
    "/component/state/temperature/instant": "temperature_c",
    "/state/supply-voltage/instant": "voltage_v",
    "/state/pre-fec-ber/instant": "ber",
    "/state/post-fec-ber/instant": "post_fec_ber",
    "/fec-uncorrectable-blocks": "fec_uncorrected",
    "/fec-corrected-blocks": "fec_corrected",
    "/fec-corrected-bits": "corrected_bits",
    "/counters/in-crc-errors": "rx_errors",
    "/counters/in-discards": "discards",
    "/counters/link-transitions": "link_downs",
}
_THRESHOLD = re.compile(r".*/threshold/state/(.*)-(upper|lower)")
_LIMITED = {
    "input-power": "rx_power_dbm",
    "output-power": "tx_power_dbm",
    "laser-bias-current": "bias_ma",
    "module-temperature": "temperature_c",
    "supply-voltage": "voltage_v",
}
_FACTS = {"/transceiver/state/vendor-part": "part", "/transceiver/state/serial-no": "serial"}


class GnmiSource:
    def __init__(self, endpoint: Endpoint, interval_s: float, silent_after_s: float | None = None) -> None:
        self.state = SourceState(endpoint.address, silent_after_s or max(SILENT_AFTER_S, 3 * interval_s))
        self._host = endpoint.target or endpoint.address.rpartition(":")[0]
        self._device, self._interval_s = Gnmi(endpoint), interval_s
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._news: dict[tuple[str, ...], Update] = {}
        self._problem = ""
        self._ports: dict[str, str] = {}  # of each transceiver's component
        self._shut: set[str] = set()
        threading.Thread(target=self._follow, daemon=True).start()

    def poll(self) -> list[Capture]:
        """Leaves come one by one and devices' clocks differ, so a poll's news is one sample, as of now."""
        with self._lock:
            news, self._news = self._news, {}
        if not news:
            if self._problem:
                raise CheckError(self._problem)
            return []
        capture, self.state.heard_at_s = Capture(), time.time()
        updates = [news[key] for key in sorted(news)]
        for update in updates:
            self._learn(update)
        for update in updates:
            if port := update.keys.get("interface") or self._ports.get(update.keys.get("component", "")):
                self._note(capture, port_id(self._host, port), update)
        return [capture]

    def close(self) -> None:
        self._closed.set()
        self._device.close()

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                for updates in self._device.subscribe(PATHS, self._interval_s):
                    with self._lock:
                        self._news |= {(u.path, *u.keys.values()): u for u in updates}
                        self._problem = ""
            except CheckError as error:
                self._problem = str(error)
            self._closed.wait(min(self._interval_s, 30))

    def _learn(self, update: Update) -> None:
        if update.path.endswith("/interface/state/transceiver"):
            self._ports[str(update.value)] = update.keys.get("interface", "")
        elif "/component/transceiver/" in update.path and "component" in update.keys:
            self._ports.setdefault(update.keys["component"], update.keys["component"])
        elif update.path.endswith("/interface/state/admin-status"):
            (self._shut.add if update.value == "DOWN" else self._shut.discard)(
                update.keys.get("interface", "")
            )

    def _note(self, capture: Capture, module: str, update: Update) -> None:
        path, now_s = update.path, self.state.heard_at_s
        if path.endswith("/interface/state/oper-status"):
            state = (
                State.SHUT
                if update.keys["interface"] in self._shut
                else State.UP
                if update.value == "UP"
                else State.DOWN
            )
            capture.describe(module, now_s, state=state)
        for fact in (fact for end, fact in _FACTS.items() if path.endswith(end)):
            capture.describe(module, now_s, **{fact: str(update.value).strip()})
        with suppress(ValueError):  # a leaf that is no number
            if (threshold := _THRESHOLD.fullmatch(path)) and threshold[1] in _LIMITED:
                side = "high" if threshold[2] == "upper" else "low"
                level = "warning" if update.keys.get("threshold", "").endswith("WARNING") else "alarm"
                capture.limit(module, now_s, _LIMITED[threshold[1]], f"{side}_{level}", float(update.value))
            for channel in (channel for end, channel in _CHANNELS.items() if path.endswith(end)):
                value = float(update.value) // 2 if channel == "link_downs" else float(update.value)
                capture.note(module, now_s, channel, value, update.keys.get("channel", ""))
