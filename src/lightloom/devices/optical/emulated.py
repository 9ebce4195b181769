"""Switches made of software: one that only keeps time, and the lab's, which carries the packets.

In the lab each port of a node is a veth, limited by `tbf`. Its far end is in the switch's namespace, where an
nftables map sends whatever enters to the one output that it names, whoever the packet is addressed to.
"""

import ctypes
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from lightloom.devices.change import Record, Refused
from lightloom.devices.lab_layout import batch
from lightloom.devices.optical.switch import Circuits

TOOLS = ("unshare", "ip", "tc", "nft")
CONTROL = "control"  # the interface on which ranks meet; no data is bound to it
# A circuit runs one way, so TCP's acknowledgements and gloo's headers need a way back. Only packets up to
# this size may take it, and the runtime pads each message to twice as much.
RETURN_BYTES = 256
_MTU, _PAYLOAD_BYTES = 4148, 4096
_WIRE_BYTES = _MTU + 14 + 33  # with Ethernet's header, and half of an acknowledgement
_QUEUE_BYTES = 2**24
_MAC = "02:00:00:00:00:01"
_CLONE_NEWNET = 0x40000000
_LIBRARY = threading.Lock()  # libnftables has global state


class PaperSwitch:
    """It holds circuits and takes its time, and nothing passes through it."""

    timeout_s = 0.0

    def __init__(self) -> None:
        self.reconfig_s = 0.0
        self._circuits: Circuits = {}

    def record(self) -> Record:
        return {"driver": "emulated"}

    def read(self) -> Circuits:
        return dict(self._circuits)

    def change(self, remove: Circuits, add: Circuits) -> None:
        lit_s = time.monotonic() + self.reconfig_s
        self._part(remove)
        time.sleep(max(0.0, lit_s - time.monotonic()))
        self._join(add)

    def close(self) -> None:
        pass

    def _part(self, circuits: Circuits) -> None:
        self._circuits = {a: b for a, b in self._circuits.items() if a not in circuits}

    def _join(self, circuits: Circuits) -> None:
        self._circuits |= circuits


class LabSwitch(PaperSwitch):
    """Make it in the lab's own namespace. It stays attached there when its process moves to a node's."""

    def __init__(self, plane: int) -> None:
        super().__init__()
        self._plane, self._map = plane, f"netdev plane{plane} circuits"
        self._nft = ctypes.CDLL("libnftables.so.1")
        self._nft.nft_ctx_new.restype = ctypes.c_void_p
        self._nft.nft_ctx_get_output_buffer.restype = self._nft.nft_ctx_get_error_buffer.restype = (
            ctypes.c_char_p
        )
        self._context = ctypes.c_void_p(self._nft.nft_ctx_new(0))
        self._nft.nft_ctx_buffer_output(self._context)
        self._nft.nft_ctx_buffer_error(self._context)

    def read(self) -> Circuits:
        base = _index(self._plane, 0)
        pairs = re.findall(r"(\d+) : (\d+)", self._run(f"list map {self._map}"))
        return {int(a) - base: int(b) - base for a, b in pairs}

    def close(self) -> None:
        self._nft.nft_ctx_free(self._context)

    def _part(self, circuits: Circuits) -> None:
        self._edit("delete", circuits)

    def _join(self, circuits: Circuits) -> None:
        self._edit("create", circuits)

    def _edit(self, verb: str, circuits: Circuits) -> None:
        if circuits:
            pairs = ", ".join(
                f"{_index(self._plane, a)} : {_index(self._plane, b)}" for a, b in circuits.items()
            )
            self._run(f"{verb} element {self._map} {{ {pairs} }}")

    def _run(self, command: str) -> str:
        with _LIBRARY:
            failed = self._nft.nft_run_cmd_from_buffer(self._context, command.encode())
            output = self._nft.nft_ctx_get_output_buffer(self._context).decode()
            problem = self._nft.nft_ctx_get_error_buffer(self._context).decode()
        if failed:
            raise Refused(
                f"the lab's switch {self._plane} refused a change ({' '.join(problem.split()):.200})"
            )
        return output


@dataclass(frozen=True)
class CircuitLab:
    nodes: int
    ports: int
    bytes_per_s: float  # of one port's payload

    @property
    def interfaces(self) -> list[str]:
        return [f"port{plane}" for plane in range(self.ports)]

    def build_script(self) -> str:
        """For a `LabShell`, whose own namespace becomes the switch's."""
        parts = ["ip link add hub up type bridge", *map(self._node, range(self.nodes))]
        return "\n".join([*parts, *map(self._plane, range(self.ports))])

    def _node(self, node: int) -> str:
        space = f"node{node}"
        outside = [f"link add control{node} master hub up type veth peer name {CONTROL} netns {space}"]
        inside = [
            f"address add {_address(-1, node)}/24 dev {CONTROL}",
            f"link set {CONTROL} addrgenmode none up",
        ]
        rate = f"{round(8 * self.bytes_per_s * _WIRE_BYTES / _PAYLOAD_BYTES)}bit"
        # The bucket holds at least two frames, and enough to make up for a timer that fires late.
        burst = max(2 * _WIRE_BYTES, round(self.bytes_per_s * 0.002))
        shaping = []
        for plane, name in enumerate(self.interfaces):
            outside.append(
                f"link add {name}node{node} index {_index(plane, node + 1)} mtu {_MTU} up "
                f"type veth peer name {name} mtu {_MTU} netns {space}"
            )
            # With no ARP and one MAC address, a packet reaches whichever node the circuit leads to.
            # TCP starts with a wide window, since nothing is shared and slow start would only add noise.
            inside += [
                f"link set {name} address {_MAC} arp off addrgenmode none gso_max_segs 1 up",
                f"address add {_address(plane, node)}/24 dev {name} noprefixroute",
                f"route add {_address(plane, -1)}/24 dev {name} congctl reno initcwnd 64 initrwnd 64",
            ]
            shaping.append(
                f"tc -n {space} qdisc add dev {name} root tbf rate {rate} burst {burst} limit {_QUEUE_BYTES}"
            )
        links = "\n".join(["ip -batch - <<'END'", *outside, "END"])
        return "\n".join([f"ip netns add {space}", links, batch(space, inside), *shaping])

    def _plane(self, plane: int) -> str:
        nodes = range(self.nodes)
        devices = ", ".join(f"port{plane}node{node}" for node in nodes)
        addressees = ", ".join(f"{_address(plane, node)} : {_index(plane, node + 1)}" for node in nodes)
        return f"""nft -f - <<'END'
table netdev plane{plane} {{
    map circuits {{ type iface_index : iface_index; }}
    chain inputs {{
        type filter hook ingress devices = {{ {devices} }} priority 0; policy drop;
        meta length <= {RETURN_BYTES} fwd to ip daddr map {{ {addressees} }}
        fwd to iif map @circuits
    }}
}}
END"""


def enter_node(node: int) -> None:
    """Move this thread, and those that it starts from now on, into a node's namespace."""
    with Path(f"/run/netns/node{node}").open("rb") as space:
        if ctypes.CDLL(None, use_errno=True).setns(space.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter the namespace of node {node}")


def _index(plane: int, port: int) -> int:
    """No node has an interface with so high an index, so nftables reads and prints it as a number."""
    return 1000 * (plane + 1) + port


def _address(plane: int, node: int) -> str:
    return f"10.{plane + 1}.0.{node + 1}"
