"""An independent check of a plan file. It shares no code with the planner, and trusts nothing it claims."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from lightloom.base.errors import CheckError, InputError

_SCHEMA = "lightloom.plan/1"
_TOLERANCE = 1e-6
_MAX_NODES, _MAX_PORTS = 4096, 256
Receivers = list[int | None]


def check_plan(plan: Any, where: str = "plan") -> float:
    """Recompute the plan's time from its circuits and routes, and return it.

    Raises CheckError if the plan cannot run or misstates a time, and InputError if it is not a plan.
    """
    if not isinstance(plan, dict) or plan.get("schema") != _SCHEMA:
        raise InputError(f"{where}: is not a {_SCHEMA} file. Write one with `lightloom plan --out`.")
    try:
        return _check(plan)
    except CheckError as error:
        raise CheckError(f"{where}: {error}") from None
    except KeyError as error:
        raise InputError(
            f"{where}: the key {error} is missing. Write it again with `lightloom plan --out`."
        ) from None
    except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"{where}: is malformed ({error}). Write it again with `lightloom plan --out`."
        ) from None


def _check(plan: dict[str, Any]) -> float:
    nodes, ports = plan["nodes"], plan["ports"]
    _require(
        _is_index(nodes - 1, _MAX_NODES) and _is_index(ports - 1, _MAX_PORTS),
        "nodes or ports are out of range",
    )
    call_s, message_s = plan.get("call_s", 0.0), plan.get("message_s", 0.0)  # version 0.1.0 had neither
    constants = [call_s, message_s]
    constants += [plan[key] for key in ("startup_s", "hop_s", "reconfig_s", "bandwidth_bytes_per_s")]
    _require(
        all(0 <= value < math.inf for value in constants) and constants[-1] > 0,
        "a time or rate is out of range",
    )
    for number, circuit in enumerate(plan["circuits"]):
        linked = [v for v in circuit if v is not None]
        legal = len(circuit) == nodes and all(_is_index(v, nodes) for v in linked)
        _require(
            legal and len(set(linked)) == len(linked), f"circuit {number} is not a matching of {nodes} nodes"
        )
    dark = [set(plan["failed_nodes"]) for _ in range(ports)]
    for node, port in plan["failed_ports"]:
        dark[port].add(node)

    duplex, network = plan.get("duplex"), _Network(plan) if "network" in plan else None
    held, used_s, now_s, retunes = _circuits(plan, plan["holding"]), [call_s] * ports, call_s, []
    for number, step in enumerate(plan["steps"]):
        shares = [phase["share"] for phase in step["phases"]]
        _require(
            _close(sum(shares), 1) and min(shares) > 0,
            f"step {number}: the phases' shares do not add up to 1",
        )
        for order, phase in enumerate(step["phases"]):
            at, circuits = f"step {number}, phase {order}", _circuits(plan, phase["ports"])
            used = {port: circuit for port, circuit in enumerate(circuits) if circuit is not None}
            for port, circuit in used.items():
                # A duplex transceiver's receiver may be on another plane. Its link goes with its reverse.
                lit = all(circuit[u] is None and (duplex or u not in circuit) for u in dark[port])
                _require(lit, f"{at}: port {port} links a failed port or node")
                if held[port] is not None and held[port] != circuit:
                    retunes.append(
                        (port, phase["ports"][port], used_s[port], used_s[port] + plan["reconfig_s"])
                    )
                    now_s = max(now_s, retunes[-1][3])
            _require(
                _close(now_s, phase["start_s"]),
                f"{at}: starts at {now_s:.9g} s, not {phase['start_s']:.9g} s",
            )
            if network:
                latency_s, sending_s = network.measure(step["transfers"], phase["routes"], at)
            else:
                latency_s, sending_s = _measure(
                    plan, step["transfers"], phase["routes"], list(used.values()), at
                )
            if order == 0:
                now_s += plan["startup_s"] + (message_s and message_s * _further_peers(step["transfers"]))
            now_s += latency_s + phase["share"] * sending_s
            _require(
                _close(now_s, phase["end_s"]), f"{at}: ends at {now_s:.9g} s, not {phase['end_s']:.9g} s"
            )
            for port, circuit in used.items():
                held[port], used_s[port] = circuit, now_s
    now_s = now_s if plan["steps"] else 0.0
    claimed = [r[key] for r in plan["retunes"] for key in ("port", "circuit", "start_s", "end_s")]
    needed = [value for retune in retunes for value in retune]
    _require(
        len(claimed) == len(needed) and all(map(_close, claimed, needed)),
        "the retunes listed are not those needed",
    )
    _require(
        _close(now_s, plan["time_s"]),
        f"it takes {now_s:.9g} s, not the {plan['time_s']:.9g} s that it claims",
    )
    _require(plan["lower_bound_s"] <= now_s * (1 + _TOLERANCE), "its lower bound is above its time")
    return now_s


def _circuits(plan: dict[str, Any], numbers: list[int | None]) -> list[Receivers | None]:
    known = all(number is None or _is_index(number, len(plan["circuits"])) for number in numbers)
    _require(
        known and len(numbers) == plan["ports"], f"{numbers} does not give a circuit or null for each port"
    )
    return [None if number is None else plan["circuits"][number] for number in numbers]


def _further_peers(transfers: list[list[Any]]) -> int:
    """The most peers, after its first, that one node sends to or receives from."""
    counts = [Counter(transfer[end] for transfer in transfers) for end in (0, 1)]
    return max((peers - 1 for count in counts for peers in count.values()), default=0)


class _Network:
    """The links of a fixed fabric. Parallel ones add their rates, and have the latency of the slowest."""

    def __init__(self, plan: dict[str, Any]) -> None:
        stored, self.nodes = plan["network"], plan["nodes"]
        count = len(stored["names"])
        _require(
            _is_index(stored["ranks"] - self.nodes, count + 1 - self.nodes), "the fabric has too few ranks"
        )
        self.first_forwarder = 0 if stored["ranks_forward"] else stored["ranks"]
        self.rate: dict[tuple[int, int], float] = defaultdict(float)
        self.latency_s: dict[tuple[int, int], float] = defaultdict(float)
        for u, v, port, rate, latency_s in stored["links"]:
            legal = _is_index(u, count) and _is_index(v, count) and _is_index(port, 2**31)
            legal &= 0 < rate < math.inf and 0 <= latency_s < math.inf
            _require(legal, f"the link from {u} to {v} is out of range")
            _require(not {u, v} & set(plan["failed_nodes"]), f"the link from {u} to {v} has a failed node")
            self.rate[u, v] += rate
            self.latency_s[u, v] = max(self.latency_s[u, v], latency_s)

    def measure(self, transfers: list[list[Any]], routes: dict[str, Any], at: str) -> tuple[float, float]:
        """The latency of the slowest route, and the time of the busiest link."""
        _require(routes["period"] == self.nodes, f"{at}: routes on a fixed fabric have no symmetry")
        busy_s: dict[tuple[int, int], float] = defaultdict(float)
        longest_s = 0.0
        for path, size in _carried(transfers, routes, self.nodes, at):
            if min(path[1:-1], default=self.first_forwarder) < self.first_forwarder:
                raise CheckError(
                    f"{at}: a route passes through rank {min(path[1:-1])}, which does not forward."
                )
            for u, v in pairwise(path):
                if (u, v) not in self.rate:
                    raise CheckError(f"{at}: a route goes from {u} to {v}, which no link joins.")
                busy_s[u, v] += size / self.rate[u, v]
            longest_s = max(longest_s, sum(map(self.latency_s.__getitem__, pairwise(path))))
        return longest_s, max(busy_s.values(), default=0.0)


def _measure(
    plan: dict[str, Any],
    transfers: list[list[Any]],
    routes: dict[str, Any],
    circuits: list[Receivers],
    at: str,
) -> tuple[float, float]:
    """The same on circuits. A pair or a link is (its sender modulo the period, its offset)."""
    nodes = plan["nodes"]
    period = routes["period"]
    _require(
        _is_index(period - 1, nodes) and nodes % period == 0, f"{at}: the period does not divide the nodes"
    )
    links: Counter[tuple[int, int]] = Counter()
    for circuit in circuits:
        offsets = [None if v is None else (v - u) % nodes for u, v in enumerate(circuit)]
        _require(
            offsets == offsets[:period] * (nodes // period), f"{at}: a circuit lacks the routes' symmetry"
        )
        links.update((u, offset) for u, offset in enumerate(offsets[:period]) if offset is not None)
    for (u, offset), count in links.items() if plan.get("duplex") else ():
        if links[(u + offset) % period, -offset % nodes] != count:
            raise CheckError(f"{at}: the link from {u} to {(u + offset) % nodes} lacks its reverse.")
    load: dict[tuple[int, int], float] = defaultdict(float)
    for path, size in _carried(transfers, routes, nodes, at):
        for u, v in pairwise(path):
            if not 0 <= v < nodes or (link := (u % period, (v - u) % nodes)) not in links:
                raise CheckError(f"{at}: a route goes from {u} to {v}, which no circuit links.")
            load[link] += size
    hops = max(map(len, routes["paths"]), default=1) - 1
    busiest_bytes = max((size / links[link] for link, size in load.items()), default=0.0)
    return hops * plan["hop_s"], busiest_bytes / plan["bandwidth_bytes_per_s"]


def _carried(
    transfers: list[list[Any]], routes: dict[str, Any], nodes: int, at: str
) -> list[tuple[list[int], float]]:
    """Each route with its bytes. Together they must carry exactly the transfers."""
    sizes, loaded = _sizes(transfers, routes["period"], nodes, at), []
    carried: dict[tuple[int, int], float] = defaultdict(float)
    for path, split in zip(routes["paths"], routes["splits"], strict=True):
        pair = (path[0], (path[-1] - path[0]) % nodes)
        if pair not in sizes or not split > 0 or not 0 <= path[-1] < nodes:
            raise CheckError(f"{at}: the route from {path[0]} to {path[-1]} serves no transfer.")
        carried[pair] += split
        loaded.append((path, split * sizes[pair]))
    for u, offset in sizes:
        if not _close(carried[u, offset], 1):
            raise CheckError(
                f"{at}: the routes from {u} to {(u + offset) % nodes} do not carry all of its bytes."
            )
    return loaded


def _sizes(transfers: list[list[Any]], period: int, nodes: int, at: str) -> dict[tuple[int, int], float]:
    sizes = {(u, (v - u) % nodes): size for u, v, size in transfers if u < period}
    _require(all(0 < size < math.inf for size in sizes.values()), f"{at}: a transfer's size is out of range")
    pairs = {u * nodes + v for u, v, _ in transfers if 0 <= u < nodes and 0 <= v < nodes and u != v}
    _require(len(pairs) == len(transfers), f"{at}: a transfer is repeated, or is not between two nodes")
    repeats = all(sizes.get((u % period, (v - u) % nodes)) == size for u, v, size in transfers)
    _require(
        repeats and len(transfers) * period == len(sizes) * nodes,
        f"{at}: the transfers lack the routes' symmetry",
    )
    return sizes


def _is_index(value: Any, count: int) -> bool:
    return type(value) is int and 0 <= value < count


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_TOLERANCE)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise CheckError(f"{problem}.")
