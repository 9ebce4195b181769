"""A switch that speaks NETCONF over SSH, with the cross-connects of Polatis's `optical-switch` model."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any

from ncclient import NCClientError, manager
from ncclient.operations import RPCError
from ncclient.transport.errors import SSHUnknownHostError
from paramiko import SSHException

from lightloom.base.errors import InputError
from lightloom.devices.change import DeviceError, Record, Refused
from lightloom.devices.optical.switch import Circuits

_MODEL = "http://www.polatis.com/yang/optical-switch"
_BASE = "urn:ietf:params:xml:ns:netconf:base:1.0"
_ADDRESS = re.compile(r"(?:([A-Za-z0-9][\w.-]*)|\[([0-9A-Fa-f:.]+)\])(?::(\d{1,5}))?", re.ASCII)
_USUAL_PORT = 830
# Its log would repeat each error, with a traceback.
logging.getLogger("ncclient").addHandler(logging.NullHandler())


@dataclass(frozen=True, kw_only=True)
class Login:
    """It holds no secret, so it may be printed and journalled."""

    address: str
    size: int  # The inputs are 1 to size, and the outputs follow.
    username: str = ""
    password_env: str = ""
    key: str = ""
    host_key: str = ""  # Without one, ~/.ssh/known_hosts must know the switch.
    timeout_s: float = 10.0


class NetconfSwitch:
    def __init__(self, login: Login) -> None:
        # Neither the address nor the variable's name is repeated: a password may have been typed there.
        address = _ADDRESS.fullmatch(login.address)
        if not address or not 0 < int(address[3] or _USUAL_PORT) < 2**16:
            raise InputError("a NETCONF address is a host, perhaps with a port, like 127.0.0.1:830.")
        self._password = os.environ.get(login.password_env) if login.password_env else None
        if login.password_env and not self._password:
            raise InputError(f"{login.address}: the variable that password_env names is not set. Export it.")
        self._host, self._port = address[1] or address[2], int(address[3] or _USUAL_PORT)
        self._login, self.timeout_s = login, login.timeout_s
        self._session: Any = None

    def record(self) -> Record:
        return {"driver": "netconf", **asdict(self._login)}

    def read(self) -> Circuits:
        with self._calling("get-config") as session:
            data = session.get_config("running", ("subtree", f'<cross-connects xmlns="{_MODEL}"/>')).data_ele
            pairs = [
                (
                    int(pair.findtext(f"{{{_MODEL}}}ingress", "")),
                    int(pair.findtext(f"{{{_MODEL}}}egress", "")),
                )
                for pair in data.iter(f"{{{_MODEL}}}pair")
            ]
        size = self._login.size
        for ingress, egress in pairs:
            if not 1 <= ingress <= size < egress <= 2 * size:
                raise Refused(
                    f"{self._login.address}: joins port {ingress} to port {egress}, which a switch of size "
                    f"{size} cannot. Give its number of inputs as size."
                )
        return {ingress: egress - size for ingress, egress in pairs}

    def change(self, remove: Circuits, add: Circuits) -> None:
        """The switch refuses `delete` of a pair that is gone and `create` of one that exists."""
        size = self._login.size
        self._edit("delete", [f"<ingress>{a}</ingress>" for a in remove])
        self._edit("create", [f"<ingress>{a}</ingress><egress>{b + size}</egress>" for a, b in add.items()])

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            # Closing the transport ends the session too, and does not wait for a switch that is silent.
            with suppress(NCClientError, SSHException, OSError, EOFError):
                session._session.close()

    def _edit(self, operation: str, pairs: list[str]) -> None:
        if pairs:
            body = "".join(f'<pair nc:operation="{operation}">{pair}</pair>' for pair in pairs)
            config = f'<cross-connects xmlns="{_MODEL}">{body}</cross-connects>'
            with self._calling("edit-config") as session:
                session.edit_config(f'<nc:config xmlns:nc="{_BASE}">{config}</nc:config>', target="running")

    @contextmanager
    def _calling(self, call: str) -> Iterator[Any]:
        kind = DeviceError
        try:
            if not (self._session and self._session.connected):
                self.close()
                self._session = self._connect()
            yield self._session
        except RPCError as error:
            kind, problem = Refused, f"refused {call} ({error.message or error.tag})"
        except SSHUnknownHostError:
            problem = "its SSH host key is not the expected one. Give host_key, or add it to known_hosts"
        except (NCClientError, SSHException, OSError, EOFError, ValueError) as error:
            self.close()
            problem = f"{call} failed ({str(error) or 'the connection was lost'})"
        else:
            return
        problem = problem.replace(self._password, "***") if self._password else problem
        raise kind(f"{self._login.address}: {' '.join(problem.split()):.300}")

    def _connect(self) -> Any:
        login = self._login
        uses_own_keys = not (login.key or self._password)
        return manager.connect_ssh(
            host=self._host,
            port=self._port,
            username=login.username or None,
            password=self._password,
            key_filename=login.key or None,
            hostkey_b64=login.host_key or None,
            allow_agent=uses_own_keys,
            look_for_keys=uses_own_keys,
            timeout=login.timeout_s,
            manager_params={"timeout": login.timeout_s},
        )
