"""A seeded fault in the twin, and the files that an operator could collect afterwards.

The twin decides routes, losses, time-outs and whether the job fails. The files add noise of their own: stray
errors on healthy links, switches that were not polled, jitter in the tests and probes that are lost anyway.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.selectors import select_cables
from lightloom.chaos.twin.conditions import Conditions, go_back_n
from lightloom.chaos.twin.history import FabricHistory
from lightloom.chaos.twin.job import play
from lightloom.chaos.twin.testbed import Pairs, Testbed, path_loss
from lightloom.health.fec import lost_codewords_per_s
from lightloom.model.cabling import HOST_PORT
from lightloom.model.fault_events import Effect
from lightloom.sim.flow.sharing import fair_rates
from lightloom.sim.timers.transport import ack_timeout_s

KINDS = ("link-flap", "bit-errors", "attenuation", "pulled-port", "spine-power-cycle")
KINDS += ("silent-drop", "silent-corruption")
_START_S, _COLLECTED_S, _POLL_S = 5.0, 125.0, 600.0
_ROUNDS, _TEST_BYTES, _PROBES_PER_CABLE, _PROBE_PACKETS = 3, 2**30, 16, 1000
_STRAY_SHARE, _UNPOLLED_SHARE, _SPURIOUS_SHARE, _JITTER = 0.03, 0.05, 1e-3, 0.02


class Case(NamedTuple):
    kind: str
    truth: set[str]  # The names that the faulty part may go by.


def collect(seed: int, folder: Path, *, healthy: bool = False) -> Case:
    """Write job.log, cabling.csv, counters.csv, tests/ and probes.csv."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    role = "uplink" if kind == "spine-power-cycle" else str(rng.choice(["uplink", "host-port"]))
    settings = {
        "link-flap": {"every": f"{rng.uniform(3, 40):.1f} s", "down": f"{rng.uniform(0.1, 2):.2f} s"},
        "bit-errors": {"ber": 10 ** rng.uniform(-3.3, -2.6)},
        "attenuation": {"by": f"{rng.uniform(3.5, 12):.1f} dB"},
    }.get(kind, {"loss": 10 ** rng.uniform(-3, 0)} if kind.startswith("silent") else {})
    fault = {"kind": kind, "select": {"role": role, "random": True}, "at": f"{_START_S} s", "for": "5 min"}
    fabric = {"hosts": int(rng.choice([16, 32, 64]))}
    experiment = read_experiment({"fabric": fabric, "faults": [fault | settings]})
    bed = Testbed(experiment.fabric, experiment.roce, seed, False)
    cables = [] if healthy else select_cables(bed.cabling, experiment.faults[0], seed, set())
    history = FabricHistory(bed, [(experiment.faults[0], cables)] if cables else [])
    (folder / "tests").mkdir(parents=True)
    rows = (f"{c.lower},{c.lower_port},{c.upper},{c.upper_port}\n" for c in bed.cabling.cables)
    (folder / "cabling.csv").write_text("device,port,peer,peer port\n" + "".join(rows))
    conditions = Conditions(history, experiment.workload)
    failure = play(experiment, conditions, [], []).failure
    (folder / "job.log").write_text(_job_log(conditions, failure and failure.start_s))
    (folder / "counters.csv").write_text(_counters(history, kind, rng))
    _write_tests(history, folder / "tests", rng)
    (folder / "probes.csv").write_text(_probes(history, rng))
    if healthy:
        return Case("healthy", set())
    cable = bed.cabling.cables[cables[0]]
    if kind == "spine-power-cycle":
        return Case(kind, {cable.upper})
    # A host of the twin has one port, so naming the host names the port.
    names = {cable.lower, f"{cable.lower}:{cable.lower_port}"} if cable.role == HOST_PORT else {cable.name}
    return Case(f"{kind}, {role}", names)


def _job_log(conditions: Conditions, failed_s: float | None) -> str:
    history, bed = conditions.history, conditions.history.bed
    hosts, lines = bed.fabric.ranks, []

    def say(host: int, text: str) -> None:
        lines.append(f"{bed.network.names[host]}:100:101 [0] {text}\n")

    for host in range(hosts):
        say(host, f"NCCL INFO Bootstrap : Using eno1:192.0.2.{host}<0>")
        say(host, f"NCCL INFO comm 0x1 rank {host} nranks {hosts} cudaDev 0 busId 1000 - Init COMPLETE")
    for start_s, _, cable, *_ in history.faults.having(Effect.DOWN).rows():
        if (host := bed.network.src[2 * cable]) < hosts and start_s <= (failed_s or _COLLECTED_S) + 1:
            say(host, "transport/net_ib.cc:100 NCCL WARN NET/IB : eth0:1 Got async event : port error")
    if failed_s is not None:
        for pair in np.flatnonzero(conditions.at(failed_s).round_trip < 0.5):
            peer = f"192.0.2.{bed.ring.dst[pair]}<40000>"
            say(
                bed.ring.src[pair],
                f"NCCL WARN NET/IB: Got completion from peer {peer} with status=12 hca eth0",
            )
    return "".join(lines)


def _counters(history: FabricHistory, kind: str, rng: np.random.Generator) -> str:
    """Two polls of each port. Silent faults move no counter, and a switch without power does not answer."""
    bed, cables = history.bed, history.bed.cabling.cables
    gained, is_down = np.zeros((len(cables), 3)), np.zeros(len(cables), bool)
    for start_s, end_s, cable, effect, amount in history.faults.rows():
        if start_s < _COLLECTED_S and effect == Effect.DOWN:
            gained[cable, 2] += 1
            is_down[cable] |= end_s > _COLLECTED_S
        elif start_s < _COLLECTED_S and effect == Effect.BIT_ERRORS:
            per_s = float(lost_codewords_per_s(amount, bed.bytes_per_s))
            gained[cable, :2] += rng.poisson(per_s * (min(end_s, _COLLECTED_S) - start_s))
    gained[is_down, :2] = 0
    unpolled = {device for device in bed.cabling.roles if rng.random() < _UNPOLLED_SHARE}
    if kind == "spine-power-cycle":
        unpolled |= {cables[cable].upper for cable in np.flatnonzero(is_down)}
    rows = ["time,device,port,state,fec_uncorrected,crc_errors,link_down_events\n"]
    for cable, own, down in zip(cables, gained, is_down, strict=True):
        for device, port in ((cable.lower, cable.lower_port), (cable.upper, cable.upper_port)):
            before = rng.poisson([3, 20, 2])
            stray = rng.poisson([0.5, 3, 0]) * (rng.random() < _STRAY_SHARE)
            polls = ((0, "up", before), (_POLL_S, "down" if down else "up", before + own + stray))
            for at_s, state, counts in () if device in unpolled else polls:
                counted = ",".join(f"{count:.0f}" for count in counts)
                rows.append(f"{1_800_000_000 + at_s:.0f},{device},{port},{state},{counted}\n")
    return "".join(rows)


def _write_tests(history: FabricHistory, folder: Path, rng: np.random.Generator) -> None:
    """Three rounds, in each of which every host is paired at random. Each pair runs alone."""
    bed, state = history.bed, history.states[history.epoch(_COLLECTED_S)]
    loss, count = history.cable_loss(state), bed.roce.connections
    for turn in range(_ROUNDS):
        for a, b in rng.permutation(bed.fabric.ranks).reshape(-1, 2):
            pairs = Pairs(np.repeat([a, b], count), np.repeat([b, a], count), np.tile(np.arange(count), 2))
            routes = bed.routes(pairs, state.avoided)
            out, back = (path_loss(paths, loss) for paths in routes)
            names = [bed.network.names[host] for host in (a, b)]
            text = "# Collective test starting: sendrecv_perf\n# nThread 1 nGpus 1\n"
            text += "".join(
                f"#  Rank  {rank} Group  0 Pid 1 on {name} device 0\n" for rank, name in enumerate(names)
            )
            time_s = np.inf
            if max(out.max(), back.max()) < 1:
                rates = fair_rates(routes.out, bed.network.bytes_per_s)
                sent_s, timeouts = go_back_n(
                    bed.roce, _TEST_BYTES / count, rates, routes.out.latency_s, out, back
                )
                time_s = (sent_s + rng.poisson(timeouts) * ack_timeout_s(bed.roce)).max() * rng.lognormal(
                    0, _JITTER
                )
            if time_s > 60:
                text += f"{names[0]}: Test NCCL failure common.cu:1 'remote process exited'\n"
            else:
                half = f" {time_s * 1e6:.0f}" + f" {_TEST_BYTES / time_s / 1e9:.2f}" * 2 + " 0"
                text += f"{_TEST_BYTES} {_TEST_BYTES // 4} float sum -1{half * 2}\n# Avg bus bandwidth : 1\n"
            (folder / f"{turn}_{names[0]}_{names[1]}.log").write_text(text)


def _probes(history: FabricHistory, rng: np.random.Generator) -> str:
    """A mesh of probes between random hosts, each with the path that traceroute gave before the fault."""
    bed, state = history.bed, history.states[history.epoch(_COLLECTED_S)]
    hosts, names = bed.fabric.ranks, bed.network.names
    src = rng.integers(hosts, size=_PROBES_PER_CABLE * len(bed.cabling.cables))
    pairs = Pairs(src, (src + rng.integers(1, hosts, size=len(src))) % hosts, np.arange(len(src)))
    known, now = (bed.routes(pairs, own.avoided, hashed=True).out for own in (history.states[0], state))
    lost = rng.binomial(_PROBE_PACKETS, path_loss(now, history.cable_loss(state)))
    lost += rng.random(len(src)) < _SPURIOUS_SHARE
    rows = ["path,lost\n"]
    for flow, first in enumerate(src):
        hops = bed.network.dst[known.link[known.first[flow] : known.end[flow]]]
        rows.append(">".join(names[node] for node in (first, *hops)) + f",{lost[flow]}\n")
    return "".join(rows)
