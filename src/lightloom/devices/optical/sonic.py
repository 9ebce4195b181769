"""A switch that runs SONiC's OCS build, through gNMI on its databases."""

import re
import time
from collections import defaultdict
from dataclasses import asdict

from lightloom.devices.change import DeviceError, Record, Refused
from lightloom.devices.gnmi import Form, Gnmi
from lightloom.devices.gnmi_endpoint import Endpoint
from lightloom.devices.optical.switch import Circuits
from lightloom.formats.steering.sonic_ocs import TABLE, ocs_rows

_NATIVE = Form(origin="sonic-db")
_ROWS = f"/CONFIG_DB/localhost/{TABLE}"
_POLL_S = 0.05


class SonicSwitch:
    def __init__(self, endpoint: Endpoint) -> None:
        self._client, self._address, self.timeout_s = Gnmi(endpoint), endpoint.address, endpoint.timeout_s

    def record(self) -> Record:
        return {"driver": "sonic", **asdict(self._client.endpoint)}

    def read(self) -> Circuits:
        return dict(self._configured().values())

    def change(self, remove: Circuits, add: Circuits) -> None:
        """SONiC cannot alter a cross-connect, so a change is a removal and then a creation."""
        if rows := [row for row, (a, b) in self._configured().items() if remove.get(a) == b]:
            self._client.edit([f"{_ROWS}/{row.replace('/', '~1')}" for row in rows], {}, _NATIVE)
        if add:
            self._client.edit(
                [], {f"{_ROWS}/{row}": ends for row, ends in ocs_rows(add.items()).items()}, _NATIVE
            )
            self._await_light(add)

    def close(self) -> None:
        self._client.close()

    def _await_light(self, circuits: Circuits) -> None:
        """The state lags the configuration, so a status counts only once it names the new output."""
        deadline_s = time.monotonic() + self.timeout_s
        while True:
            ports = self._table("STATE_DB", "OCS_PORT_TABLE")
            status = {
                a: ports[f"{a}A"].get("oper_status", "").lower().rpartition("_")[2]
                if ports[f"{a}A"].get("target_simplex_port_id") == f"{b}B"
                else "unchanged"
                for a, b in circuits.items()
            }
            if failed := [a for a in circuits if status[a] == "failed"]:
                raise Refused(f"{self._address}: port {failed[0]}A failed to tune")
            if not (waiting := [a for a in circuits if status[a] != "tuned"]):
                return
            if time.monotonic() > deadline_s:
                raise DeviceError(
                    f"{self._address}: port {waiting[0]}A is still {status[waiting[0]] or 'unknown'} "
                    f"after {self.timeout_s:g} s"
                )
            time.sleep(_POLL_S)

    def _configured(self) -> dict[str, tuple[int, int]]:
        """The input and output of each row, whatever the row is called."""
        found = {}
        for row, fields in self._table("CONFIG_DB", TABLE).items():
            ends = re.fullmatch(
                r"([0-9]{1,9})A ([0-9]{1,9})B", f"{fields.get('a_side')} {fields.get('b_side')}"
            )
            if not ends:
                raise Refused(
                    f"{self._address}: cross-connect {row[:60]!r} does not join ports like 1A and 2B"
                )
            found[row] = int(ends[1]), int(ends[2])
        if len(dict(found.values())) < len(found):
            raise Refused(f"{self._address}: two of its cross-connects share an input")
        return found

    def _table(self, database: str, table: str) -> dict[str, dict[str, str]]:
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for update in self._client.get([f"/{table}"], database):
            rows[update.keys["row"]][update.path.rpartition("/")[2]] = str(update.value)
        return rows
