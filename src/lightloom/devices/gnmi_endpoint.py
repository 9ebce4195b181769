"""How to reach one gNMI server. It holds no secret, so it may be printed and journalled."""

import os
import re
from dataclasses import dataclass

from lightloom.base.errors import InputError

_ADDRESS = re.compile(r"(?:[A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:.]+\]):(\d{1,5})", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    address: str
    username: str = ""
    password_env: str = ""  # the name of the variable that holds the password
    ca: str = ""  # PEM files; with no `ca`, the public authorities are trusted
    cert: str = ""
    key: str = ""
    server_name: str = ""  # that the certificate must carry, if it is not the address
    plaintext: bool = False
    target: str = ""  # the prefix's, which SONiC needs
    timeout_s: float = 5.0

    def __post_init__(self) -> None:
        # Neither value is repeated: a password may have been typed into it.
        match = _ADDRESS.fullmatch(self.address)
        if match is None or not 0 < int(match[1]) < 2**16:
            raise InputError("a gNMI address needs a host and a port, and no more, like 127.0.0.1:9339.")
        if not re.fullmatch(r"[A-Za-z_]\w*|", self.password_env, re.ASCII):
            raise InputError(f"{self.address}: password_env needs a variable's name, like GNMI_PASSWORD.")
        if bool(self.cert) != bool(self.key):
            raise InputError(f"{self.address}: a client certificate needs both cert and key. Give both.")
        if self.plaintext and (self.ca or self.cert or self.server_name):
            raise InputError(f"{self.address}: plaintext rules out ca, cert and server_name. Keep one kind.")

    def login(self) -> dict[str, str]:
        """The metadata of each call."""
        login = {"username": self.username} if self.username else {}
        if self.password_env:
            login["password"] = os.environ.get(self.password_env, "")
            if not login["password"]:
                raise InputError(
                    f"{self.address}: the variable that password_env names is not set. Export it."
                )
        if not all(value.isascii() and value.isprintable() for value in login.values()):
            raise InputError(f"{self.address}: gRPC sends only printable ASCII. Check the name and password.")
        return login
