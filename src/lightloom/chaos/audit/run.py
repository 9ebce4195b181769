"""Every rule on every port of a fabric, and what was found."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from lightloom.base.progress import progress
from lightloom.chaos.audit.rules import RULES, RuleOutcome, Subject
from lightloom.chaos.verdict import FAILED, PASSED, UNKNOWN, Status, worst_of
from lightloom.formats.operator.config_db import is_damped
from lightloom.formats.operator.switches import SwitchConfig, Switches, SwitchPort, likely_dscp
from lightloom.spec.roce import Roce

FILES = "files"  # what stands for a rule in a finding about a whole file
_MOST_NAMED = 6


@dataclass(frozen=True, slots=True)
class PortFinding:
    """The ports on which one rule failed, or could not be decided, for one reason."""

    rule: str
    status: Status
    ports: Mapping[str, Sequence[str]]  # by switch
    why: str
    repair: str

    @property
    def where(self) -> str:
        return some([f"{switch} {some(ports)}".strip() for switch, ports in self.ports.items()], "; ")

    def __str__(self) -> str:
        return f"{self.where}: {self.why}. {self.repair}"


@dataclass(frozen=True, slots=True)
class Audit:
    switches: Mapping[str, str]  # the file of each
    dscp: int
    counts: Mapping[str, Counter[Status]]  # of ports, for each rule that applies to any
    findings: Sequence[PortFinding]  # failures first
    notes: Sequence[str]  # what was inferred or left out
    unread_tables: Sequence[str]

    @property
    def statuses(self) -> dict[str, Status]:
        return {rule: worst_of(counts) for rule, counts in self.counts.items()}

    def reasons(self, rule: str) -> list[str]:
        """The findings that decide a rule's status."""
        status = self.statuses[rule]
        return [str(own) for own in self.findings if (own.rule, own.status) == (rule, status)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "switches": dict(self.switches),
            "dscp": self.dscp,
            "ports": {rule: {s.value: n for s, n in own.items()} for rule, own in self.counts.items()},
            "findings": [asdict(finding) | {"status": finding.status.value} for finding in self.findings],
            "notes": list(self.notes),
            "unread_tables": list(self.unread_tables),
        }


def audit(switches: Switches, roce: Roce, skip: Collection[str] = ()) -> Audit:
    """`roce` says what the hosts send."""
    found = switches.found
    dscp = likely_dscp(found) if roce.dscp is None else roce.dscp
    damped_elsewhere = roce.damping and not any("damping" in _usual(switch, dscp) for switch in found)
    rules = {name: rule for name, rule in RULES.items() if name not in skip}
    outcomes: dict[tuple[str, RuleOutcome], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    counts: dict[str, Counter[Status]] = {name: Counter() for name in (*rules, FILES)}
    for subject in _subjects(found, dscp, roce):
        for name, rule in rules.items():
            outcome = rule.check(subject)
            if outcome is None or (damped_elsewhere and name == "damping" and outcome.status == UNKNOWN):
                continue
            counts[name][outcome.status] += 1
            if outcome.status != PASSED:
                outcomes[name, outcome][subject.port.switch.name].append(subject.port.name)
    findings = [
        PortFinding(name, own.status, dict(ports), *own[1:]) for (name, own), ports in outcomes.items()
    ]
    for finding in _unread(switches):
        counts[FILES][UNKNOWN] += len(finding.ports)
        findings.append(finding)
    order = list(counts)
    return Audit(
        switches={switch.name: str(switch.path) for switch in found},
        dscp=dscp,
        counts={name: own for name, own in counts.items() if own},
        findings=sorted(findings, key=lambda own: (own.status != FAILED, order.index(own.rule))),
        notes=list(_notes(found, dscp, roce, damped_elsewhere=damped_elsewhere)),
        unread_tables=sorted({table for switch in found for table in switch.unread}),
    )


def some(names: Sequence[str], between: str = ", ") -> str:
    more = len(names) - _MOST_NAMED
    return between.join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def _subjects(switches: Sequence[SwitchConfig], dscp: int, roce: Roce) -> Iterator[Subject]:
    by_host = defaultdict(list)
    for switch in switches:
        by_host[switch.hostname.lower()].append(switch)
    for switch in progress(switches, "Switches"):
        usual = _usual(switch, dscp)
        for port in switch.roce_ports:
            far_end = _far_end(port, by_host) if len(switches) > 1 else None
            yield Subject(port, dscp, roce.dscp is not None, port.path(dscp), roce.mtu_bytes, far_end, usual)


def _usual(switch: SwitchConfig, dscp: int) -> frozenset[str]:
    """A port that lacks one of these is at fault only if another port has it."""
    ports = switch.roce_ports
    groups = ((port, port.path(dscp).group) for port in ports if port.is_lossless(dscp))
    present = {
        "damping": any(map(is_damped, ports)),
        "pfcwd_sw_enable": any("pfcwd_sw_enable" in port.qos.fields for port in ports),
        "headroom": any(switch.of_port("BUFFER_PG", port.name, group or 0) for port, group in groups),
    }
    return frozenset(name for name, is_there in present.items() if is_there)


def _far_end(
    port: SwitchPort, by_host: Mapping[str, Sequence[SwitchConfig]]
) -> SwitchPort | RuleOutcome | None:
    if not (neighbour := port.switch.entry("DEVICE_NEIGHBOR", port.name)):
        return RuleOutcome(
            UNKNOWN, "the file does not say where its cable leads", "Add it to DEVICE_NEIGHBOR."
        )
    if not (peers := by_host.get(neighbour.word("name") or "?")):
        return None
    name = neighbour.reference("port")
    ends = [peer.ports[name] for peer in peers if name in peer.ports] or [
        end
        for peer in peers
        for end in peer.ports.values()
        if name and end.entry.word("alias") == name.lower()
    ]
    if len(ends) > 1:
        return RuleOutcome(
            UNKNOWN, f"several files describe {peers[0].hostname}", "Give one for each switch."
        )
    if not ends:
        status = FAILED if all(peer.tables["PORT"] for peer in peers) else UNKNOWN
        why = f"it leads to {peers[0].hostname} {name}, which that switch's file does not have"
        return RuleOutcome(status, why, "Correct DEVICE_NEIGHBOR, from `show lldp table`.")
    return ends[0]


def _unread(switches: Switches) -> Iterator[PortFinding]:
    if switches.skipped:
        why, repair = "it is no config_db.json, and was not read", "Only SONiC switches can be checked."
        yield PortFinding(FILES, UNKNOWN, {str(path): () for path in switches.skipped}, why, repair)
    portless = [switch.name for switch in switches.found if not switch.roce_ports]
    if portless:
        why, repair = "it names no port that could carry RoCE", "Give the whole configuration."
        yield PortFinding(FILES, UNKNOWN, dict.fromkeys(portless, ()), why, repair)


def _notes(
    switches: Sequence[SwitchConfig], dscp: int, roce: Roce, *, damped_elsewhere: bool
) -> Iterator[str]:
    if roce.dscp is None:
        yield (
            f"The hosts are taken to send RoCE with DSCP {dscp} (NCCL_IB_TC={4 * dscp + 2}). "
            "If they do not, give --set nic.dscp."
        )
    left_out = defaultdict(list)
    for switch in switches:
        for port, why in switch.left_out.items():
            left_out[why].append(f"{switch.name} {port}")
    yield from (f"Ports left out as {why}: {some(ports)}." for why, ports in left_out.items())
    hosts = {switch.hostname.lower() for switch in switches}
    ports = (port for switch in switches for port in switch.roce_ports)
    peers = {port.switch.entry("DEVICE_NEIGHBOR", port.name).reference("name") for port in ports}
    if len(switches) == 1:
        yield "No cable's two ends were compared, since only one switch was given."
    elif absent := sorted(peer for peer in peers if peer and peer.lower() not in hosts):
        yield f"Cables to these devices were checked at one end only, for lack of a file: {some(absent)}."
    if damped_elsewhere:
        yield "No file has damping. It is taken to be on, as the settings say, and no port was checked."
