"""What a device's gNMI leaves say of its ports: OpenConfig's, and the fields of SONiC's databases."""

import re
from collections.abc import Sequence

from lightloom.devices.gnmi import Update
from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.fields import bytes_per_s, note_text
from lightloom.formats.operator.names import Meaning, lacks_unit, leaf_meaning, meaning
from lightloom.formats.operator.port_names import is_logical
from lightloom.model.fleet.port import State, Trouble, natural_key, port_id
from lightloom.model.fleet.telemetry import REPORTED

_THRESHOLD = re.compile(r".*/threshold/state/(.*)-(upper|lower)")
_LIMITED = {"input-power": "rx power dBm", "output-power": "tx power dBm"}
_STATES = {"up": State.UP, "down": State.DOWN, "lower_layer_down": State.DOWN, "not_present": State.EMPTY}
# These leaves say where a port's module is, or how the port is set. They may come in different samples.
_REMEMBERED = (
    *("/interface/state/transceiver", "/interface/state/hardware-port", "/component/state/parent"),
    *("/interface/state/admin-status", "/PORT_TABLE/admin_status", "/PORT_TABLE/oper_status"),
    "/PORT_TABLE/alias",
)


class Leaves:
    """Reads one device's leaves."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._known: dict[str, dict[str, str]] = {end: {} for end in _REMEMBERED}
        self._transceivers: set[str] = set()

    def learn(self, updates: Sequence[Update]) -> None:
        for update in updates:
            if "/component/transceiver/" in update.path:
                self._transceivers.add(_subject(update))
            elif update.path.endswith(_REMEMBERED):
                end = next(end for end in _REMEMBERED if update.path.endswith(end))
                self._known[end][_subject(update)] = str(update.value)

    def read(self, updates: Sequence[Update], time_s: float) -> Capture:
        self.learn(updates)
        capture, legs = Capture(), self._legs()
        by_alias = {alias: name for name, alias in self._known["/PORT_TABLE/alias"].items()}
        # Where a port and its module both count something, the port's count comes last, and so is used.
        for update in sorted(updates, key=lambda update: "component" not in update.keys):
            subject = _subject(update)
            if "row" in update.keys:  # SONiC's counters go by a port's alias, and a queue's by `alias:3`.
                name, _, queue = subject.partition(":")
                name = by_alias.get(name, name) if update.path.startswith(("/COUNTERS/", "/RATES/")) else name
                if name.startswith("Eth"):
                    self._note_field(capture, name, queue, update, time_s)
            elif "interface" in update.keys and not is_logical(subject):
                self._note_leaf(capture, subject, update, time_s)
            elif subject in legs:
                self._note_leaf(capture, legs[subject][0], update, time_s)
                for leg in legs[subject]:
                    capture.describe(port_id(self._host, leg), time_s, cage=subject)
        return capture

    def _legs(self) -> dict[str, list[str]]:
        """The ports of each transceiver. An older device names only the cage that it sits in."""
        modules, cages = (
            self._known[f"/interface/state/{leaf}"] for leaf in ("transceiver", "hardware-port")
        )
        ports: dict[str, list[str]] = {}
        for port in sorted(cages | modules, key=natural_key):
            ports.setdefault(modules.get(port) or cages.get(port, ""), []).append(port)
        parents = self._known["/component/state/parent"]
        return {
            name: ports.get(name) or ports.get(parents.get(name, name)) or [name]
            for name in self._transceivers
        }

    def _note_leaf(self, capture: Capture, name: str, update: Update, time_s: float) -> None:
        port, path, text = port_id(self._host, name), update.path, str(update.value)
        what: Meaning | None
        if path.endswith("/interface/state/oper-status"):
            is_shut = self._known["/interface/state/admin-status"].get(name, "").endswith("DOWN")
            state = _STATES.get(text.rpartition(":")[2].lower())
            capture.describe(port, time_s, state=State.SHUT if is_shut else state)
        elif path.endswith("/state/negotiated-port-speed") or path.endswith("/state/port-speed"):
            capture.describe(port, time_s, bytes_per_s=bytes_per_s(text.rpartition("SPEED_")[2]))
        elif threshold := _THRESHOLD.fullmatch(path):
            side = "high" if threshold[2] == "upper" else "low"
            level = "warning" if update.keys.get("threshold", "").endswith("WARNING") else "alarm"
            if what := meaning(f"{side} {level} {_LIMITED.get(threshold[1], threshold[1])}"):
                note_text(capture, port, time_s, what, text)
        elif what := meaning("temp") if path.endswith("/state/temperature/instant") else leaf_meaning(path):
            note_text(capture, port, time_s, what._replace(lane=update.keys.get("channel", "")), text)

    def _note_field(self, capture: Capture, name: str, queue: str, update: Update, time_s: float) -> None:
        port, text = port_id(self._host, name), str(update.value)
        table, _, field = update.path[1:].partition("/")
        is_up = self._known["/PORT_TABLE/oper_status"].get(name, "up") == "up"
        if table == "PORT_TABLE" and field == "oper_status":
            is_shut = self._known["/PORT_TABLE/admin_status"].get(name) == "down"
            capture.describe(port, time_s, state=State.SHUT if is_shut else _STATES.get(text))
        elif table == "PORT_TABLE" and field == "speed":
            capture.describe(port, time_s, bytes_per_s=bytes_per_s(text))
        elif field == "PFC_WD_STATUS":
            storm = f"The PFC watchdog has found a storm on queue {queue}, and it is not over."
            capture.trouble(port, time_s, Trouble.STORM, storm if text == "stormed" else "")
        # A port that is not up receives no bits, and shows ratios of zero.
        elif (what := meaning(field)) and (is_up or what.channel not in ("ber", *REPORTED)):
            what = what._replace(unit="dBm") if lacks_unit(what) else what
            note_text(capture, port, time_s, what._replace(lane=queue + what.lane), text)


def _subject(update: Update) -> str:
    return update.keys.get("row") or update.keys.get("interface") or update.keys.get("component", "")
