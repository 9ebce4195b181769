"""A switch's ports, through OpenConfig's interface model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from lightloom.devices.change import DeviceError, Record
from lightloom.devices.gnmi import Gnmi
from lightloom.devices.gnmi_endpoint import Endpoint

_ENABLED, _STATUS = "config/enabled", "state/oper-status"


def ports_down(client: Gnmi, ports: Sequence[str]) -> set[str]:
    """A port that the device does not report counts as down."""
    status = _read(client, ports, _STATUS)
    return {port for port in ports if str(status.get(port)).rpartition(":")[2] != "UP"}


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
        self.client.set(_path(self.port, _ENABLED), False)
        if self._enabled() is not False:
            raise DeviceError(f"{self.device} accepted the change and does not show it")

    def undo(self) -> None:
        self.client.set(_path(self.port, _ENABLED), True)

    def restored(self) -> bool:
        return self._enabled() is True and not ports_down(self.client, [self.port])

    def _enabled(self) -> object:
        return _read(self.client, [self.port], _ENABLED).get(self.port)


def _read(client: Gnmi, ports: Sequence[str], leaf: str) -> dict[str, object]:
    updates = client.get(_path(port, leaf) for port in ports)
    return {
        u.keys.get("interface", ""): u.value for u in updates if u.path == f"/interfaces/interface/{leaf}"
    }


def _path(port: str, leaf: str) -> str:
    return f"/interfaces/interface[name={port}]/{leaf}"
