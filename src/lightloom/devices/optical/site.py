"""The user's optical switches: from their file, or from a journal, to drivers."""

import json
from contextlib import ExitStack, closing
from dataclasses import fields
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.extras import require_extra
from lightloom.base.files import PathLike
from lightloom.base.names import Names
from lightloom.devices.change import Record
from lightloom.devices.gnmi_endpoint import Endpoint
from lightloom.devices.journal import Journal
from lightloom.devices.optical.switch import OpticalSwitch, Plane, Rewiring
from lightloom.formats.steering.circuits import CrossConnects
from lightloom.formats.steering.sonic_ocs import read_ports, usual_ports
from lightloom.formats.yaml_file import read_yaml
from lightloom.spec.switches import SwitchFile


class Site:
    """The switches in the natural order of their names. None is contacted until it is read or changed."""

    def __init__(self, path: PathLike, nodes: Names, ports: PathLike | None = None) -> None:
        """`ports` is the table for switches that name none."""
        file = SwitchFile.read(read_yaml(path), str(path), Path(path).parent)
        if not file.switches:
            raise InputError(f"{path}: lists no switch. Add one under switches.")
        self.names, self.nodes = Names.listed(list(file.switches), "switch", str(path)), nodes
        entries = dict(zip(self.names.labels, file.switches.values(), strict=True))
        self.names = self.names.sorted()
        self.planes: list[Plane] = []
        self._owners: dict[tuple[str, int], str] = {}
        with ExitStack() as stack:
            for name in self.names.labels:
                settings = file.stated() | entries[name].stated()
                del settings["switches"]
                try:
                    self.planes.append(self._plane(name, settings, ports, stack))
                except InputError as error:
                    raise InputError(f"{path}, switch {name}: {error}") from None
            self._drivers = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._drivers.close()

    def journal(self) -> Journal:
        """Its lock keeps two processes on this machine from changing the same ports at once."""
        return Journal(f"switches-{sha256(json.dumps(sorted(self._owners)).encode()).hexdigest()[:16]}")

    def held(self) -> CrossConnects:
        return CrossConnects(np.array([plane.receivers() for plane in self.planes]), self.nodes, self.names)

    def _plane(self, name: str, settings: dict[str, Any], usual: PathLike | None, stack: ExitStack) -> Plane:
        table = settings.pop("ports", usual)
        ports = tuple((read_ports(table, self.nodes) if table else usual_ports(self.nodes)).tolist())
        if max(ports) > settings.get("size", max(ports)):
            raise InputError(
                f"has {settings['size']} inputs, and so no port {max(ports)}. Check size and ports."
            )
        for port in ports:
            if (other := self._owners.setdefault((settings["address"].lower(), port), name)) != name:
                raise InputError(f"shares its address and port {port} with {other}. Give each its own ports.")
        plain = {
            key: str(value.absolute()) if isinstance(value, Path) else value
            for key, value in settings.items()
        }
        return Plane(name, stack.enter_context(closing(_driver(plain))), ports)


def recorded_rewiring(record: Record, stack: ExitStack) -> Rewiring:
    switch = stack.enter_context(closing(_driver(dict(record["switch"]))))
    return Rewiring(record["name"], switch, frozenset(record["inputs"]), dict(record["former"]))


def _driver(settings: dict[str, Any]) -> OpticalSwitch:
    match settings.pop("driver", None):
        case "netconf":
            require_extra("the netconf driver", "devices", "ncclient")
            from lightloom.devices.optical.netconf import Login, NetconfSwitch

            if "size" not in settings:
                raise InputError(
                    "NETCONF numbers the outputs after the inputs. Give the inputs, like size: 192."
                )
            return NetconfSwitch(Login(**_only(settings, Login, "netconf")))
        case "sonic":
            require_extra("the sonic driver", "devices", "grpc", "pygnmi")
            from lightloom.devices.optical.sonic import SonicSwitch

            return SonicSwitch(Endpoint(**_only(settings, Endpoint, "sonic")))
    raise InputError("has no driver. Give driver: netconf or driver: sonic.")


def _only(settings: dict[str, Any], kind: type, driver: str) -> dict[str, Any]:
    if extra := sorted(settings.keys() - {field.name for field in fields(kind)}):
        raise InputError(
            f"{extra[0]} does not apply to the {driver} driver. Remove it, or move it to its switch."
        )
    return settings
