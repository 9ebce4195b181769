from collections import Counter

import pytest

from lightloom.base.errors import InputError
from lightloom.formats.cluster_file import read_cluster
from lightloom.formats.workloads.chakra import TraceNode
from lightloom.model.iteration import Collective, Compute
from lightloom.model.job import Parallel
from lightloom.workload import trace_chakra
from lightloom.workload.iteration import iteration_of
from lightloom.workload.trace import read_trace

ROW = "{}\t-1\t{}\tALLREDUCE\t100\t2000\tNONE\t0\t500\t{}\t800\t0\n"
SMALL = (
    "HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 1 pp: 2 vpp: 1 ga: 2 all_gpus: 8 pp_comm: 64\n3\n"
    + ROW.format("grads", 0, "REDUCESCATTER")
    + ROW.format("layer", 1000, "NONE")
    + ROW.format("layer", 3000, "NONE")
)
SMALL_JOB = Parallel(tensor=2, pipeline=2, data=2)


def totals(iteration):
    """One rank's compute seconds, and its bytes by kind and group."""
    stage, found = iteration.stages[0], Counter()
    passes = [op for chunk in stage.chunks for op in chunk.forward + chunk.backward] * iteration.micro_batches
    for op in [*stage.opening, *passes, *stage.closing]:
        if isinstance(op, Compute):
            found["compute"] += op.seconds
        else:
            found[op.kind, op.group.name] += op.size_bytes
    return found


@pytest.mark.parametrize("text", [SMALL, "\ufeffMy job\r\n\r\n" + SMALL.lower().replace("\t", ";")])
def test_micro_batches_are_folded_with_their_mean_time(tmp_path, text):
    (tmp_path / "w.txt").write_text(text)
    iteration = read_trace(tmp_path / "w.txt", SMALL_JOB)
    assert (len(iteration.stages), iteration.micro_batches, iteration.handoff_bytes) == (2, 2, 64)
    assert iteration.stages[0].chunks[0].forward == (
        Compute("layer", pytest.approx(2e-6)),
        Collective("layer", "all-reduce", 100, SMALL_JOB.group("tensor")),
    )
    assert totals(iteration)["reduce-scatter", "data"] == 800


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("all_gpus: 8", "all_gpus: 16", r"\{tensor: 2, pipeline: 2, data: 4\} and gpus.count: 16"),
        ("\n3\n", "\n4\n", "line 2: announces 4 rows but 3"),
        ("REDUCESCATTER", "REDUCESCATER", "line 3.*reducescatter"),
        ("1000", "-5", "line 4: '-5'"),
        ("ga: 2", "ga: 3", "do not repeat"),
        ("\n3\n", "\n", "not an AICB workload"),
        ("HYBRID_TRANSFORMER", "HYBRID_DLRM", "other groups"),
        ("ep: 1", "cp: 2", "'cp' is not a header field"),
        (" pp_comm: 64", "", "no pp_comm"),
    ],
)
def test_bad_workloads_name_their_cause(tmp_path, old, new, message):
    (tmp_path / "w.txt").write_text(SMALL.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path / "w.txt", SMALL_JOB)


@pytest.mark.parametrize(
    ("name", "parallel"),
    [
        ("L7B", Parallel(tensor=2, data=32)),
        ("G13B", Parallel(tensor=8, data=4)),
        ("L65B", Parallel(data=64)),
        ("simai", Parallel(tensor=2, pipeline=12, data=384, expert=16)),
    ],
)
def test_real_aicb_files_keep_all_their_compute_and_bytes(data, name, parallel):
    path = next((data / "aicb").glob(f"{name}*"))
    rows = [line.split() for line in path.read_text().splitlines()[2:]]
    found = totals(read_trace(path, parallel))
    ticks = sum(int(row[at]) for row in rows for at in (2, 5, 8))
    assert found.pop("compute") == pytest.approx(ticks * 1e-9, rel=1e-5)
    assert found.total() == sum(int(row[at]) for row in rows for at in (4, 7, 10))
    assert found["all-gather", "data"] > 0
    assert found["all-to-all", "expert"] == (768 * 100663296 if name == "simai" else 0)


def test_pytorch_trace_takes_its_ranks_from_the_job(data):
    iteration = read_trace(data / "chakra" / "pytorch", Parallel(data=64))
    found = totals(iteration)
    assert found["all-reduce", "data"] == 4 * 25_557_032  # the gradients of ResNet-50
    assert found["compute"] == pytest.approx(0.292828)
    reductions = [op for op, _ in iteration.stages[0].collectives(1) if op.kind == "all-reduce"]
    assert all(op.background and op.group.size == 64 for op in reductions)


def test_generated_chakra_traces(data):
    ring = data / "chakra" / "astra-sim_ring-allreduce-8npu"
    assert totals(read_trace(ring, Parallel(data=8)))["send-receive", "point-to-point"] == 14 * 2**17
    with pytest.raises(InputError, match="trace of 8 ranks"):
        read_trace(ring, Parallel(data=16))
    one = data / "chakra" / "astra-sim_alltoall-4npu" / "all_to_all.2.et"
    assert totals(read_trace(one, Parallel(data=16))) == {("all-to-all", "data"): 2**20}


def node(number, kind, name="", inputs="", **attributes):
    timing = {"start_s": 0.0, "duration_s": 1e-3, "control_deps": (), "data_deps": ()}
    return TraceNode(id=number, name=name, kind=kind, attributes=attributes, inputs=inputs, **timing)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ([node(0, "collective")], "no comm_size"),
        ([node(0, "collective", comm_size=8, comm_type=99)], "unknown comm_type"),
        ([node(0, "collective", comm_size=8, pg_name="7")], "not recorded"),
        ([node(step, "compute", f"ProfilerStep#{step}") for step in (1, 2)], "2 profiler steps"),
        ([node(0, "load")], "different collectives"),
    ],
)
def test_what_a_chakra_trace_leaves_open_is_refused(tmp_path, monkeypatch, last, message):
    ranks = {"t.0.et": [node(0, "collective", comm_size=8)], "t.1.et": last}
    monkeypatch.setattr(trace_chakra, "read_trace", lambda file: ranks[file.name])
    for name in ranks:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path, Parallel(data=2))


@pytest.mark.parametrize(("said", "chunks"), [({}, 1), ({"interleave": 2}, 2)])
def test_only_the_job_interleaves_an_aicb_workload(tmp_path, said, chunks):
    header = "HYBRID_TRANSFORMER model_parallel_NPU_group: 2 pp: 8 vpp: 10 ga: 8 all_gpus: 16 pp_comm: 64"
    (tmp_path / "w.txt").write_text(f"{header}\n160\n" + 160 * ROW.format("layer", 1000, "NONE"))
    job = {"trace": str(tmp_path / "w.txt"), "parallel": {"tensor": 2, "pipeline": 8}} | said
    assert iteration_of(read_cluster({"job": job, "gpus": {"count": 16}})).interleave == chunks


def test_process_groups_place_each_collective(tmp_path, monkeypatch):
    groups = '[{"pg_name": "1", "pg_desc": "tp", "ranks": [0, 1]}, {"pg_name": "2", "ranks": [0, 2, 4, 6]}]'
    nodes = [
        node(0, "metadata", "## process_group:init ##", groups),
        node(1, "collective", pg_name="1", comm_size=10, stream=2),
        node(2, "collective", pg_name="2", comm_size=10, comm_type=2, stream=3),
        node(3, "compute", stream=1),
    ]
    monkeypatch.setattr(trace_chakra, "read_trace", lambda _: nodes)
    (tmp_path / "t.0.et").touch()
    job = Parallel(tensor=2, data=4)
    assert read_trace(tmp_path, job).stages[0].chunks[0].forward == (
        Collective("all-reduce", "all-reduce", 10, job.group("tensor")),
        Collective("all-gather", "all-gather", 40, job.group("data"), background=True),
        Compute("compute", 1e-3),
    )
