"""The lab's addresses, and the scripts that build it."""

import math
from collections.abc import Collection, Iterator
from ipaddress import IPv4Address
from itertools import count
from typing import NamedTuple

from lightloom.model.cabling import HOST, LEAF, SPINE, Cabling
from lightloom.spec.roce import Roce

# From the block that is reserved for benchmarks. Nothing in the lab has a route out of it.
_LINKS, _HOSTS = IPv4Address("198.18.0.0"), IPv4Address("198.19.0.0")
_SPINE_AS, _MTU = 65000, 4200
_BFD_MISSES = 3
_SYSCTLS = {
    # Under the usual policy a veth carries the sender's own hash, which TCP redraws at each time-out. Flows
    # would then leave a dead path by themselves, as no RoCE flow does. So hash the five-tuple alone.
    "fib_multipath_hash_policy": 3,
    "fib_multipath_hash_fields": "0x37",
    "conf/all/ignore_routes_with_linkdown": 1,
    "conf/all/rp_filter": 0,
    "conf/default/rp_filter": 0,
}


class End(NamedTuple):
    port: str
    address: IPv4Address
    peer: str
    peer_address: IPv4Address


class LabLayout:
    def __init__(self, cabling: Cabling, roce: Roce) -> None:
        self.cabling, self.roce = cabling, roce
        self.hosts = {name: _HOSTS + 1 + i for i, name in enumerate(cabling.devices(HOST))}
        self.switches = [name for name in cabling.roles if name not in self.hosts]
        self.ends: dict[str, list[End]] = {name: [] for name in cabling.roles}
        for i, cable in enumerate(cabling.cables):
            lower, upper = _LINKS + 2 * i, _LINKS + 2 * i + 1
            self.ends[cable.lower].append(End(cable.lower_port, lower, cable.upper, upper))
            self.ends[cable.upper].append(End(cable.upper_port, upper, cable.lower, lower))

    @property
    def has_bfd(self) -> bool:
        return math.isfinite(self.roce.bfd_s)

    def neighbours(self, switch: str) -> list[End]:
        return [end for end in self.ends[switch] if end.peer not in self.hosts]

    def ways(self, switch: str, host: str) -> set[str]:
        """The ports by which a switch of a healthy lab reaches a host."""
        nearer = ([host], [self.ends[host][0].peer], self.cabling.devices(SPINE))
        return next(
            ports for peers in nearer if (ports := {e.port for e in self.ends[switch] if e.peer in peers})
        )

    def build_script(self) -> str:
        return "\n".join([*self._namespaces(), *self._wiring(), *self._routing()])

    def host_routes(self, leaf: str, down: Collection[str] = ()) -> Iterator[str]:
        """As commands of `ip`. Setting a port down deletes its routes, so they are added again after it."""
        for host, address in self.hosts.items():
            if ends := [end for end in self.ends[leaf] if end.peer == host and end.port not in down]:
                yield _route(f"{address}/32", ends)

    def _namespaces(self) -> Iterator[str]:
        for name in self.ends:
            values = _SYSCTLS | {"ip_forward": int(name not in self.hosts)}
            writes = "; ".join(f"echo {value} >/proc/sys/net/ipv4/{key}" for key, value in values.items())
            yield f"ip netns add {name}; ip netns exec {name} sh -ec '{writes}'"

    def _wiring(self) -> Iterator[str]:
        # Where a veth's two ends have one index, the kernel reports a loss of carrier up to 1 s late.
        indices = count(100)

        def described(device: str, port: str) -> str:
            # One segment at a time, or else a dropped "packet" would be 64 KB of them.
            return f"name {port} netns {device} index {next(indices)} mtu {_MTU} gso_max_segs 1"

        pairs = (
            (described(c.lower, c.lower_port), described(c.upper, c.upper_port)) for c in self.cabling.cables
        )
        yield batch("", [f"link add {lower} type veth peer {upper}" for lower, upper in pairs])
        for name, ends in self.ends.items():
            lines = [f"address add {end.address}/31 dev {end.port}" for end in ends]
            lines += [f"link set {port} up" for port in ("lo", *(end.port for end in ends))]
            if name in self.hosts:
                lines += [f"address add {self.hosts[name]}/32 dev lo", _route(f"{_HOSTS}/16", ends)]
            yield batch(name, [*lines, *self.host_routes(name)])

    def _routing(self) -> Iterator[str]:
        for name in self.switches:
            folder, starts = f"/run/frr/{name}", []
            yield f"install -d -o frr -g frr {folder}"
            for daemon, lines in self._configurations(name).items():
                yield _fed(f"cat >{folder}/{daemon}.conf", lines)
                starts.append(f"{daemon} -d -P 0 -N {name} -f {folder}/{daemon}.conf")
            # FRR keeps crash logs in /var/tmp.
            yield f"ip netns exec {name} sh -ec 'mount -t tmpfs tmpfs /var/tmp; {'; '.join(starts)}' &"
            yield 'started="$started $!"'
        yield "for job in $started; do wait $job; done"

    def _configurations(self, switch: str) -> dict[str, list[str]]:
        # With kernel next-hop groups, FRR 8.4 never gives a path back to the kernel after a loss of carrier.
        daemons = {"zebra": ["no zebra nexthop kernel enable"]}
        if self.has_bfd:
            interval_ms = min(max(round(self.roce.bfd_s * 1000 / _BFD_MISSES), 10), 60_000)
            timers = [f"{way}-interval {interval_ms}" for way in ("receive", "transmit")]
            daemons["bfdd"] = ["bfd", "profile lab", f"detect-multiplier {_BFD_MISSES}", *timers]
        return daemons | {"bgpd": list(self._bgp(switch))}

    def _bgp(self, switch: str) -> Iterator[str]:
        number = 1 + self.switches.index(switch)
        hold_s = round(min(max(self.roce.bgp_hold_s, 3), 65535))
        # Spines share one number, so that no route turns round at a leaf.
        yield f"router bgp {_SPINE_AS + number * (self.cabling.roles[switch] == LEAF)}"
        yield f"bgp router-id 0.0.0.{number}"
        yield from ("no bgp ebgp-requires-policy", "no bgp network import-check")
        yield f"timers bgp {hold_s // 3} {hold_s}"
        for end in self.neighbours(switch):
            settings = ["remote-as external", "timers connect 1", *["bfd", "bfd profile lab"] * self.has_bfd]
            yield from (f"neighbor {end.peer_address} {setting}" for setting in settings)
        yield "address-family ipv4 unicast"
        yield from (
            f"network {address}/32"
            for host, address in self.hosts.items()
            if self.ends[host][0].peer == switch
        )


def batch(device: str, commands: list[str]) -> str:
    return _fed(f"ip {f'-n {device} ' * bool(device)}-batch -", commands)


def _fed(command: str, lines: list[str]) -> str:
    return "\n".join([f"{command} <<'END'", *lines, "END"])


def _route(prefix: str, ends: list[End]) -> str:
    return f"route replace {prefix} " + " ".join(f"nexthop via {e.peer_address} dev {e.port}" for e in ends)
