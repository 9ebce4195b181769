"""A switch's ports, through OpenConfig's interface model or, where that falls short, SONiC's databases."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import NamedTuple

from lightloom.devices.change import DeviceError, Record, Refused
from lightloom.devices.gnmi import Form, Gnmi
from lightloom.devices.gnmi_endpoint import Endpoint


class _Leaf(NamedTuple):
    openconfig: str
    database: str
    table: str
    field: str


_ENABLED = _Leaf("config/enabled", "CONFIG_DB", "PORT", "admin_status")
_STATUS = _Leaf("state/oper-status", "APPL_DB", "PORT_TABLE", "oper_status")


def ports_down(client: Gnmi, ports: Sequence[str]) -> set[str]:
    """A port that the device does not report counts as down."""
    status = _read(client, ports, _STATUS)
    return {port for port in ports if status.get(port) is not True}


@dataclass(frozen=True)
class DisabledPort:
    device: str
    port: str
    client: Gnmi

    @property
    def action(self) -> str:
        return f"disable {self.device}:{self.port}"

    @property
    def undoing(self) -> str:
        return f"enable {self.device}:{self.port}"

    @property
    def late_s(self) -> float:
        return self.client.endpoint.timeout_s

    def record(self) -> Record:
        return {
            "kind": "gnmi",
            "device": self.device,
            "port": self.port,
            "endpoint": asdict(self.client.endpoint),
        }

    @staticmethod
    def from_record(record: Record) -> "DisabledPort":
        return DisabledPort(record["device"], record["port"], Gnmi(Endpoint(**record["endpoint"])))

    def inject(self) -> None:
        self._set(False)
        if self._enabled() is not False:
            raise DeviceError(f"{self.device} accepted the change and does not show it")

    def undo(self) -> None:
        self._set(True)

    def restored(self) -> bool:
        return self._enabled() is True and not ports_down(self.client, [self.port])

    def _enabled(self) -> bool | None:
        return _read(self.client, [self.port], _ENABLED).get(self.port)

    def _set(self, enabled: bool) -> None:
        """Only a refusal leads to the next form. A call that timed out may yet be applied."""
        refusals = []
        for path, value, form in self._settings(enabled):
            try:
                return self.client.set(path, value, form)
            except Refused as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _settings(self, enabled: bool) -> Iterator[tuple[str, object, Form]]:
        path, encoding = _path(self.port, _ENABLED), self.client.encoding
        if not self.client.is_sonic:
            yield path, enabled, Form(encoding=encoding)
            # After a crash nothing has been read yet, and it takes a read to find the device's kind.
            _from_sonic(self.client, _ENABLED)
        if self.client.is_sonic:  # A default build takes only writes to its own database.
            native = f"/CONFIG_DB/localhost/PORT/{self.port.replace('/', '~1')}/admin_status"
            yield native, "up" if enabled else "down", Form(origin="sonic-db")
        elif self.client.encoding != encoding:
            yield path, enabled, Form(encoding=self.client.encoding)
        yield path, {"openconfig-interfaces:enabled": enabled}, Form(origin="openconfig")


def _read(client: Gnmi, ports: Sequence[str], leaf: _Leaf) -> dict[str, bool]:
    """Whether each port is up, or enabled. One that the device refuses does not lose the others."""
    if client.is_sonic or not ports:
        return _from_database(client, leaf) if ports else {}
    refusal = None
    try:
        if found := _from_openconfig(client, ports, leaf):
            return found
    except Refused as error:
        refusal = error
    if found := _from_sonic(client, leaf):
        return found
    for port in ports if refusal and len(ports) > 1 else ():
        with suppress(Refused):
            found |= _from_openconfig(client, [port], leaf)
    if refusal and not found:
        raise refusal
    return found


def _from_openconfig(client: Gnmi, ports: Sequence[str], leaf: _Leaf) -> dict[str, bool]:
    return {
        update.keys.get("interface", ""): _is_on(update.value)
        for update in client.get([_path(port, leaf) for port in ports])
        if update.path == f"/interfaces/interface/{leaf.openconfig}"
    }


def _from_sonic(client: Gnmi, leaf: _Leaf) -> dict[str, bool]:
    """Nothing, unless the device turns out to be SONiC."""
    with suppress(Refused):
        found = _from_database(client, leaf)
        client.is_sonic = bool(found)
        return found
    return {}


def _from_database(client: Gnmi, leaf: _Leaf) -> dict[str, bool]:
    updates = client.get([f"/{leaf.table}"], leaf.database)
    return {u.keys["row"]: _is_on(u.value) for u in updates if u.path == f"/{leaf.table}/{leaf.field}"}


def _is_on(value: object) -> bool:
    return str(value).rpartition(":")[2].lower() in ("up", "true")


def _path(port: str, leaf: _Leaf) -> str:
    return f"/interfaces/interface[name={port}]/{leaf.openconfig}"
