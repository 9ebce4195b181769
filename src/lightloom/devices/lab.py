"""A leaf-spine of network namespaces, routed by FRR, and the faults that it can suffer."""

import json
import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from lightloom.devices.change import Record
from lightloom.devices.journal import Journal
from lightloom.devices.lab_layout import LabLayout, batch
from lightloom.devices.lab_rank import HostJob
from lightloom.devices.lab_shell import LabShell
from lightloom.devices.observations import Observations
from lightloom.devices.tether import Tether
from lightloom.model.cabling import LEAF

KIND = "lab"
_RANK = Path(__file__).with_name("lab_rank.py")
_LOSS_STEPS = 10**9


class Lab:
    def __init__(self, layout: LabLayout) -> None:
        self.layout = layout
        self.holds: Counter[tuple[str, str]] = Counter()  # faults that keep each port down

    @contextmanager
    def built(self, journal: Journal, seen: Observations) -> Iterator[None]:
        with Tether(journal) as tether, closing(LabShell(tether, partial(_note, seen))) as self.shell:
            self.shell.run(self.layout.build_script())
            yield

    def start_job(self, job: HostJob) -> None:
        ended = shlex.quote(json.dumps(["failures", None, "a rank of the all-reduce exited"]))
        for rank, host in enumerate(self.layout.hosts):
            command = [
                "ip",
                "netns",
                "exec",
                host,
                sys.executable,
                "-BP",
                str(_RANK),
                str(rank),
                json.dumps(asdict(job)),
            ]
            self.shell.send(f"(OMP_NUM_THREADS=1 {shlex.join(command)}; echo {ended}) >&2 2>/dev/null &")

    def converged(self) -> bool:
        """Whether BFD is up, and every path is in the kernel's tables. FRR's own can differ from them."""
        layout = self.layout
        tables = self.shell.run("\n".join(f"ip -n {switch} -json route" for switch in layout.switches))
        for switch, table in zip(layout.switches, tables.splitlines(), strict=False):
            routes = {route["dst"]: _live_ports(route) for route in json.loads(table)}
            if any(routes.get(str(to)) != layout.ways(switch, host) for host, to in layout.hosts.items()):
                return False
        return not layout.has_bfd or all(map(self._bfd_is_up, layout.cabling.devices(LEAF)))

    def _bfd_is_up(self, leaf: str) -> bool:
        peers = self.shell.run(f"vtysh -H /dev/null -N {leaf} -d bfdd -c 'show bfd peers json' 2>/dev/null")
        return sum(peer["status"] == "up" for peer in json.loads(peers)) == len(self.layout.neighbours(leaf))


@dataclass(frozen=True)
class _PortFault:
    lab: Lab
    fault: int  # its place in the experiment
    device: str
    port: str
    late_s = 0.0

    @property
    def undoing(self) -> str:
        return f"restore {self.device}:{self.port}"

    def record(self) -> Record:
        return {"kind": KIND, "fault": self.fault, "device": self.device, "port": self.port}


@dataclass(frozen=True)
class LinkDown(_PortFault):
    @property
    def action(self) -> str:
        return f"set {self.device}:{self.port} down"

    def inject(self) -> None:
        self.lab.holds[self.device, self.port] += 1
        self.lab.shell.run(f"ip -n {self.device} link set {self.port} down")

    def undo(self) -> None:
        self.lab.holds -= Counter([(self.device, self.port)])
        down = {port for device, port in self.lab.holds if device == self.device}
        if self.port not in down:
            routes = self.lab.layout.host_routes(self.device, down)
            self.lab.shell.run(batch(self.device, [f"link set {self.port} up", *routes]))

    def restored(self) -> bool:
        return self.lab.converged()


@dataclass(frozen=True)
class Loss(_PortFault):
    """The link stays up, and no counter moves."""

    share: float
    transit_only: bool  # so BGP and BFD pass

    @property
    def action(self) -> str:
        packets = "transit packets" if self.transit_only else "packets"
        return f"drop {self.share * 100:.3g}% of {packets} at {self.device}:{self.port}"

    def inject(self) -> None:
        chance = f"numgen random mod {_LOSS_STEPS} < {round(self.share * _LOSS_STEPS)}"
        chance *= round(self.share * _LOSS_STEPS) < _LOSS_STEPS
        hooks = ("forward", "forward") if self.transit_only else ("prerouting", "postrouting")
        chains = (
            f'chain by_{side} {{ type filter hook {hook} priority 0; {side} "{self.port}" {chance} drop; }};'
            for side, hook in zip(("iifname", "oifname"), hooks, strict=True)
        )
        self._nft(f"table ip {self._table} {{ {' '.join(chains)} }}")

    def undo(self) -> None:
        self._nft(f"add table ip {self._table}; delete table ip {self._table}")

    def restored(self) -> bool:
        return self._table not in self._nft("list tables").split() and self.lab.converged()

    @property
    def _table(self) -> str:
        return f"fault{self.fault}_{self.port}"

    def _nft(self, commands: str) -> str:
        return self.lab.shell.run(f"ip netns exec {self.device} nft {shlex.quote(commands)}")


def _live_ports(route: Record) -> set[str]:
    return {
        hop.get("dev", "")
        for hop in route.get("nexthops", [route])
        if not {"dead", "linkdown"} & set(hop["flags"])
    }


def _note(seen: Observations, line: str) -> None:
    """A rank's report: the list that it belongs in, a time, and one more value."""
    if line.startswith("["):
        kind, at_s, value = json.loads(line)
        getattr(seen, kind).append((at_s or time.monotonic(), value))
