"""What the fabric says of itself: its ports' counters and states, and flows whose paths are known."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

import numpy as np

from lightloom.control.triage.api import triage
from lightloom.diagnosis.result import LIKELY, POSSIBLE, STRAY, STRONG, Clues, Suspect
from lightloom.health.blame import suspects_among
from lightloom.model.cabling import HOST, STORAGE, UPLINK, Cable, Cabling
from lightloom.model.fleet.port import State, host_of, port_id
from lightloom.model.fleet.telemetry import Fleet

_LEAST_RISK = 0.1
# An assumption: errors can harm a job from this risk on, which is 40 lost FEC blocks or 400 frames an hour.
_ERRORS, _HARMFUL_RISK = ("fec", "errors"), 0.6
_FORECASTS = ("trend", "margin", "peers", "fibre", "lanes", "note")  # They say what may fail, not what has.
_FEWEST_OF_A_SWITCH, _SHARE_OF_A_SWITCH = 2, 0.75
_LATELY_S = 3600.0
_MOST_CONVICTED = 32


def port_suspects(fleet: Fleet) -> list[Suspect]:
    """Triage's findings about the present, with both ends of a cable as one. A weight is triage's risk."""
    cables = fleet.cabling.cables if fleet.cabling else ()
    cable_at = {
        port_id(*end): c for c in cables for end in ((c.lower, c.lower_port), (c.upper, c.upper_port))
    }
    found: dict[Cable | str, list[tuple[float, str]]] = defaultdict(list)
    for module in triage(fleet).modules:
        for finding in module.findings:
            if finding.risk > _LEAST_RISK and finding.kind not in _FORECASTS:
                where = cable_at.get(finding.port, finding.port)
                is_stray = finding.kind in _ERRORS and finding.risk < _HARMFUL_RISK
                weight = STRAY * finding.risk if is_stray else finding.risk
                found[where].append((weight, f"{finding.port}: {finding.text}"))
    suspects = []
    for where, own in found.items():
        weight, evidence = max(own)[0], tuple(text for _, text in sorted(own, reverse=True))
        if isinstance(where, Cable):
            suspects.append(_cable_suspect(where, weight, evidence))
        else:
            suspects.append(Suspect(where, "link", weight, evidence, (host_of(where),)))
    whole = list(
        _whole_devices(fleet, [c for c, own in found.items() if isinstance(c, Cable) and max(own)[0] > STRAY])
    )
    down = {suspect.name for suspect in whole}
    return whole + [suspect for suspect in suspects if down.isdisjoint(suspect.devices)]


def _whole_devices(fleet: Fleet, troubled: list[Cable]) -> Iterator[Suspect]:
    roles = fleet.cabling.roles if fleet.cabling else {}
    total, bad = (
        Counter(device for cable in own for device in (cable.lower, cable.upper))
        for own in (fleet.cabling.cables if fleet.cabling else (), troubled)
    )
    evidence = defaultdict(list)
    for device, count in bad.items():
        if count >= max(_FEWEST_OF_A_SWITCH, _SHARE_OF_A_SWITCH * total[device]):
            evidence[device].append(f"{count} of its {total[device]} links are down, dropped or have errors.")
    last_s = fleet.span_s[1]
    for device in {e.port for e in fleet.events if e.kind == State.REBOOT and e.time_s >= last_s - _LATELY_S}:
        evidence[device].append("It rebooted in the last hour that its log covers.")
    for device, own in evidence.items():
        is_host = roles.get(device, HOST) in (HOST, STORAGE)
        weight = LIKELY if bad[device] else POSSIBLE
        yield Suspect(device, "host" if is_host else "switch", weight, tuple(own), (device,))


def _cable_suspect(cable: Cable, weight: float, evidence: tuple[str, ...]) -> Suspect:
    if cable.role == UPLINK:
        return Suspect(cable.name, "link", weight, evidence, (cable.lower, cable.upper))
    cabled = f"It is cabled to {port_id(cable.upper, cable.upper_port)}."
    return Suspect(port_id(cable.lower, cable.lower_port), "nic", weight, (*evidence, cabled), (cable.lower,))


def flow_clues(routes: Sequence[list[str]], lost: Sequence[float], cabling: Cabling | None) -> Clues:
    """As `chaos locate` does, but a whole switch may be the answer, and so may several parts."""
    between = defaultdict(list)
    for cable in cabling.cables if cabling else ():
        between[tuple(sorted((cable.lower, cable.upper)))].append(cable)
    crossed = [
        [*(tuple(sorted(hop)) for hop in pairwise(route)), *((switch,) for switch in route[1:-1])]
        for route in routes
    ]
    clues, suffered = Clues(), np.array(lost) > 0
    while suffered.any() and len(clues.suspects) < _MOST_CONVICTED:
        parts, found = suspects_among(crossed, suffered)
        if not found.convincing()[best := int(found.ranked()[0])]:
            break
        part = parts[best]
        elsewhere = np.array([part not in own for own in crossed])
        crossed, suffered = list(compress(crossed, elsewhere)), suffered[elsewhere]
        text = f"{found.suffering[best]:,} of the {found.flows[best]:,} flows through it lost packets, "
        text += f"against {suffered.sum():,} of the other {len(suffered):,}."
        if len(between[part]) == 1:
            clues.suspects.append(_cable_suspect(between[part][0], STRONG, (text,)))
        else:
            clues.suspects.append(
                Suspect("-".join(part), "link" if part[1:] else "switch", STRONG, (text,), part)
            )
    if routes and not clues.suspects:
        clues.notes.append(
            f"{suffered.sum():,} of {len(routes):,} flows lost packets, and no part stands out."
        )
    clues.unexplained = bool(clues.suspects)
    return clues
