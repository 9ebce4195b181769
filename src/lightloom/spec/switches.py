"""The file that says how to reach each optical switch."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.spec.section import Each, key, required
from lightloom.spec.targets import Connection
from lightloom.spec.values import PATH, TEXT, count, one_of


def _host_key(value: object, where: str) -> str:
    """The key itself, from a line of `ssh-keyscan` or of a .pub file."""
    if not (found := re.search(r"(?<!\S)AAAA[A-Za-z0-9+/]+=*(?!\S)", str(value))):
        raise InputError(
            f"{where}: is no SSH public key. Give a line of ssh-keyscan, like ssh-ed25519 AAAA..."
        )
    return found[0]


class SwitchSettings(Connection):
    """A switch's own settings override those at the top of the file."""

    driver: str = key(one_of(("netconf", "sonic")), None, "How the switch is controlled.")
    size: int = key(count(2, 100_000), None, "The inputs of a NETCONF switch. Its outputs follow them.")
    host_key: str = key(replace(TEXT, parse=_host_key), None, "The SSH public key of a NETCONF switch.")
    ports: Path = key(PATH, None, "A table of node,port rows. Else node n is on port n + 1.")


class SwitchEntry(SwitchSettings):
    address: str = required(TEXT, "127.0.0.1:830", "The host and port of the switch.")

    @classmethod
    def expanded(cls, content: object) -> object:
        return content if isinstance(content, Mapping) else {"address": content}


class SwitchFile(SwitchSettings):
    switches: Mapping[str, SwitchEntry] = required(
        Each(None, SwitchEntry), "{ocs0: '127.0.0.1:830'}", "The switches, one for each port of a node."
    )
