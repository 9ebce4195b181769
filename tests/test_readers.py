"""Every reader, on one small sample: as people save it, damaged, and too large."""

import dataclasses
import io
import json
import os
import random
import re
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import yaml

import lightloom
from lightloom.base.errors import CheckError, InputError
from lightloom.base.names import Names
from lightloom.base.units import parse_size
from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.locate import locate
from lightloom.control.steering.agents import SHIPPED
from lightloom.formats.cluster_file import read_cluster
from lightloom.formats.demand import read_demand, read_traffic
from lightloom.formats.edge_list import read_edges
from lightloom.formats.fault_trace import read_fault_trace
from lightloom.formats.link_events import read_commands
from lightloom.formats.operator.config_db import read_config_db
from lightloom.formats.operator.files import read_cabling, read_fleet
from lightloom.formats.steering.cabling import UplinkPorts
from lightloom.formats.steering.circuits import read_circuits
from lightloom.formats.steering.history import read_history
from lightloom.formats.steering.risk import read_risks
from lightloom.formats.steering.weights import read_weights
from lightloom.formats.steps import read_schedule
from lightloom.formats.topologies.read import read_topology
from lightloom.formats.workloads.hf_config import read_config
from lightloom.formats.workloads.power import read_power
from lightloom.formats.workloads.token_counts import read_token_counts, tokens_between_ranks
from lightloom.model.job import Parallel
from lightloom.planning.calibration.file import read_calibration
from lightloom.planning.export import export_msccl
from lightloom.spec.faults import TraceSource
from lightloom.workload.trace import read_trace

LIMITS = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
PIECES = [
    *b'0 9 -1 , ; . " - # e nan inf 1e999 / : [] {} null Total'.split(),
    *(bytes([b]) for b in b"\n\r\t \0\xff"),
    b"",
    b"9" * 30,
]
ODD_VALUES = [None, True, -1, 0, 0.5, 10**30, 1e308, float("nan"), "", "x", [], [[]], {}, {"a": 1}]


class Sample(NamedTuple):
    row: str  # of docs/limits.md
    name: str
    read: Callable
    content: str | bytes | Callable  # or what writes it


def saved(save):
    save(buffer := io.BytesIO(), np.ones((2, 2, 2)))
    return buffer.getvalue()


def topology(path):
    return read_topology(path, 1.0, 0.0)


def counts(path):
    return tokens_between_ranks(read_token_counts(path), "counts")


def faults(path):
    return read_fault_trace(TraceSource(path=path, servers=4))


def risks(path):
    pods = Names.counted(2, "pod", "demand")
    return read_risks(path, pods, UplinkPorts(pods, Names.counted(2, "switch", "uplinks")))


def fleet(path):
    return read_fleet([path])


def steps(path):
    schedule = read_schedule(path, size_bytes=64 if path.suffix == ".xml" else None)
    return [step.transfers() for step in schedule.steps]


def write_plan(path):
    plan = lightloom.plan("all-gather", size="1 KiB", nodes=3, ports=1, algorithm="ring", method="static")
    path.write_text(json.dumps(plan.to_dict(), indent=1))


def write_calibration(path):
    path.write_text(NCCL)
    path.write_text(json.dumps(lightloom.calibrate(path, collective="all-reduce").to_dict(), indent=1))


def write_chakra(path):
    """Each rank sends 64 bytes to the other."""

    def node(number, kind, peer_key, peer):
        pairs = ((peer_key, peer), (b"comm_size", 64))
        attributes = (b"\n%c%sH%c" % (len(key), key, value) for key, value in pairs)
        return b"\x08%c\x18%c" % (number, kind) + b"".join(b"R%c%s" % (len(a), a) for a in attributes)

    for rank in range(2):
        messages = [b"\n\x050.0.4", node(1, 5, b"comm_dst", 1 - rank), node(2, 6, b"comm_src", 1 - rank)]
        path.with_name(f"t.{rank}.et").write_bytes(b"".join(b"%c%s" % (len(m), m) for m in messages))


def as_json(content):
    return json.dumps(content, indent=1)


NCCL = "# all_reduce_perf\n# Rank 0 on a\n# Rank 1 on a\n" + "".join(
    f"{2**k} {2**k // 4} float sum -1"
    + f" {(us := 9 + 2**k / 1e5):.2f}{f' {2**k / us / 1e3:.2f}' * 2} 0" * 2
    + "\n"
    for k in range(10, 31, 4)
)
ETHTOOL = """\
\tIdentifier : 0x11 (QSFP28)
\tVendor SN : S1
\tModule temperature : 30.56 degrees C / 87.01 degrees F
\tLaser tx bias current (Channel 1) : 6.750 mA
\tRcvr signal avg optical power(Channel 1) : 0.9720 mW / -0.12 dBm
"""
CLUSTER = """\
job: {model: llama-3.1-8b, parallel: {tensor: 2}, checkpoint: {write: 1.5 s}}
gpus: {count: 16}
scale_out: {switch: mems, pod: 8}
faults: {scale: {laser: 2}}
roce: {profile: tuned}
"""
EXPERIMENT = """\
workload: {size: 1.5 GiB}
faults:
- {kind: link-flap, select: [leaf0, spine0], at: 5 s, for: 9 s, every: 3 s, down: 1 s}
probes: {throughput: 80%}
"""
MODEL = """{"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
"intermediate_size": 128, "vocab_size": 99, "num_experts": 4, "num_experts_per_tok": 2}"""
EVENT = {"node_id": "a", "event_time": 1.5, "event_type": "fault_start", "fault_type": {"Class": "GPU"}}
SAMPLES = [
    Sample("Cluster file", "c.yaml", read_cluster, CLUSTER),
    Sample("Chaos experiment", "e.yaml", read_experiment, EXPERIMENT),
    Sample("Model's", "config.json", read_config, MODEL),
    Sample("Fault trace", "f.csv", faults, "server,start (h),end (h),kind\na,1.5,2.5,gpu\nb,3.5,4.5,link\n"),
    Sample(
        "Fault trace",
        "f.json",
        faults,
        as_json([EVENT, EVENT | {"event_time": 2, "event_type": "fault_end"}]),
    ),
    Sample(
        "AICB",
        "w.txt",
        lambda path: read_trace(path, Parallel(tensor=2, pipeline=2)),
        "HYBRID_TRANSFORMER pp_comm: 8 pp: 2 vpp: 2 ga: 2\n2\n"
        + "a -1 5 ALLREDUCE 8 1 NONE 0 1 NONE 0 9\n" * 2,
    ),
    Sample("Chakra", "t.0.et", steps, write_chakra),
    Sample(
        "MSCCL", "m.xml", steps, lambda path: export_msccl(lightloom.build("all-gather", "ring", 2, 64), path)
    ),
    Sample("Plan", "plan.json", lightloom.check, write_plan),
    Sample(
        "Plan",
        "pattern.json",
        steps,
        as_json(
            {
                "schema": "collective_pattern/v1",
                "n": 2,
                "units": "KiB",
                "steps": [{"id": 0, "demand": [[0, 1, 1.5]]}],
            }
        ),
    ),
    Sample("nccl-tests", "n.log", read_calibration, NCCL),
    Sample("nccl-tests", "fit.json", read_calibration, write_calibration),
    Sample("Demand", "matrix.csv", read_demand, ",a,b\na,0,1.5\nb,2.5,0\n"),
    Sample("Demand", "list.csv", read_demand, "src,dst,bytes\n0,1,5.5\n1,0,7.5\n"),
    Sample("Demand", "series.csv", read_traffic, "0,1.5,2.5,0\n0,3.5,4.5,0\n"),
    Sample("Token counts", "counts.csv", counts, "step,rank,expert,tokens\n1,0,1,5\n1,1,0,7\n"),
    Sample("Token counts", "counts.npy", counts, saved(np.save)),
    Sample("Token counts", "counts.npz", counts, saved(np.savez_compressed)),
    Sample(
        "Edge list",
        "edges.csv",
        lambda path: read_edges(path, 1.0, 0.0),
        "src,dst,gbps,delay ns\na,b,12.5,1.5\nb,c,2.5,3.5\n",
    ),
    Sample("Edge list", "simai", topology, "3 2 0 1 2 H100\n2\n0 2 400Gbps 0.5ms 0\n1 2 100Gbps 1.5ms 0\n"),
    Sample(
        "Edge list",
        "astra.yml",
        topology,
        "topology: [Ring]\nnpus_count: [4]\nbandwidth: [5.5]\nlatency: [1]\n",
    ),
    Sample(
        "Edge list",
        "ibnetdiscover.txt",
        topology,
        'Switch 9 "S-a" # "leaf1"\n[1] "H-1"[1](1) # "gpu1" lid 2 4xNDR\nCa 1 "H-1" # "gpu1"\n',
    ),
    Sample(
        "Link events",
        "events.csv",
        read_commands,
        "time (ms),action,link,value\n1.5,down,a-b,\n2.5,degrade,a-b,50%\n",
    ),
    Sample("GPU power", "power.csv", read_power, "time (s),power (w)\n0.5,100.5\n1.5,700.5\n"),
    Sample(
        "Telemetry table",
        "dom.csv",
        fleet,
        "module,time,bias (ma)\na,2024-01-31 14:05,6.5\na,2024-02-13 14:05,6.7\n",
    ),
    Sample("Operator's dump", "eth0.txt", fleet, ETHTOOL),
    Sample(
        "Operator's dump",
        "cables.csv",
        read_cabling,
        "device,port,peer,peer port\nhost0,eth0,leaf0,e1\nleaf0,e2,spine0,e1\n",
    ),
    Sample(
        "SONiC",
        "config_db.json",
        read_config_db,
        as_json(
            {
                "PFC_WD": {"Ethernet0": {"action": "drop", "detection_time": "200"}},
                "PORT": {"Ethernet0": {"admin_status": "up"}},
            }
        ),
    ),
    Sample("Flows", "flows.csv", locate, "path,lost\na>b>c,2.5\na>b>d,0\n"),
    Sample("Ports' risks", "risk.csv", risks, "pod,port,risk\n0,1,0.5\n1,0,0.25\n"),
    Sample(
        "Ports' risks",
        "risk.json",
        risks,
        as_json({"modules": [{"id": "pod0/port1", "risk": 0.5, "risk_interval": [0.1, 0.9]}]}),
    ),
    Sample(
        "Uplinks' history", "log.csv", read_history, "time (s),pod,port,event\n1.5,0,1,down\n2.5,0,1,up\n"
    ),
    Sample("Present circuits", "now.csv", read_circuits, "switch,src,dst\n0,0,1\n0,1,0\n"),
    Sample("Present circuits", "now.json", read_circuits, as_json({"circuits": [[1, 0]]})),
    Sample("Agents' weights", "agents.npz", read_weights, SHIPPED.read_bytes()),
]
FORMS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "title": lambda text: "Exported on Monday\n\n" + text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "upper case": str.upper,
}


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def sample(request):
    return request.param


@pytest.fixture
def path(sample, tmp_path):
    path = tmp_path / sample.name
    if callable(sample.content):
        sample.content(path)
    else:
        path.write_bytes(sample.content.encode() if isinstance(sample.content, str) else sample.content)
    return path


def plain(value):
    """A result as values that compare, apart from letter case and the lines that it came from."""
    if dataclasses.is_dataclass(value):
        return [plain(getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return plain(list(value.items()))
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(plain, value))
    return re.sub(r"line \d+", "", str(value).lower())


def outcome(sample, path, content):
    """The result, or None after a clean refusal."""
    status = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # a dump with no date takes its file's
    try:
        return sample.read(path)
    except (InputError, CheckError) as error:
        assert len(str(error).splitlines()) == 1, content
        return None
    except Exception as error:
        error.add_note(f"The file held {content[:2000]!r}")
        raise


def test_a_file_as_people_save_it_gives_the_clean_result(sample, path):
    clean = plain(sample.read(path))
    if path.suffix in (".et", ".npy", ".npz"):
        return
    text = path.read_text()
    for name, form in FORMS.items():
        result = outcome(sample, path, form(text).encode())
        may_refuse = path.suffix != ".csv" and name in ("title", "semicolons", "upper case")
        assert (result is None and may_refuse) or plain(result) == clean, name


def damaged(content, rng):
    data = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 3, 20, len(data)])] = rng.choice(PIECES)
    return data


def with_odd_value(value, rng):
    """Still well-formed, so that it gets past the parser."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    changed = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = with_odd_value(value[key], rng)
    return changed


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damage_gives_a_result_or_one_line(sample, path, rounds=100):
    rng, content = random.Random(0), path.read_bytes()
    files = [b"", *(damaged(content, rng) for _ in range(rounds))]
    if path.suffix in (".json", ".yaml"):
        document = yaml.safe_load(content)
        files += [json.dumps(with_odd_value(document, rng)).encode() for _ in range(rounds)]
    assert sum(outcome(sample, path, file) is None for file in files)


def test_a_file_over_its_documented_limit_is_refused_unread(sample, path):
    limit = re.search(rf"^\| \[?{sample.row}.*?\| (\d+ [KMG]iB)", LIMITS, re.MULTILINE)[1]
    os.truncate(path, int(parse_size(limit, "limit")) + 1)  # sparse, so it takes no room
    began_s = time.process_time()
    with pytest.raises(InputError, match=f"over the limit of {limit}"):
        sample.read(path)
    assert time.process_time() - began_s < 0.5


def test_a_missing_file_or_an_empty_folder_is_named(sample, tmp_path):
    (tmp_path / "in" / sample.name).mkdir(parents=True)
    for path in (tmp_path / sample.name, tmp_path / "in" / sample.name):
        with pytest.raises(InputError, match=re.escape(str(path))):
            sample.read(path)


def laughs(first, template, reference):
    return first + "".join(template.format(level + 1, reference.format(level) * 10) for level in range(9))


@pytest.mark.parametrize(
    ("name", "read", "text", "cause"),
    [
        ("a.yaml", read_cluster, laughs("a0: &a0 x\n", "a{0}: &a{0} [{1}]\n", "*a{},"), "aliases"),
        (
            "a.yaml",
            read_cluster,
            laughs("a0: &a0 {x: 1}\n", "a{0}: &a{0} {{<<: [{1}]}}\n", "*a{},"),
            "aliases",
        ),
        ("a.yaml", read_cluster, f"days: [&a {'x' * 20_000}{', *a' * 2000}]", "aliases"),
        ("a.yaml", read_experiment, "faults: &a [*a]", "aliases"),
        (
            "a.xml",
            steps,
            laughs('<!DOCTYPE algo [<!ENTITY a0 "x">', '<!ENTITY a{} "{}">', "&a{};") + "]><algo>&a9;</algo>",
            "DOCTYPE",
        ),
    ],
    ids=["lists", "merges", "long text", "a cycle", "entities"],
)
def test_aliases_and_entities_are_not_expanded(tmp_path, name, read, text, cause):
    (tmp_path / name).write_text(text)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
