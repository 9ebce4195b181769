import gzip
import json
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


def kernel(start_us, length_us, stream=7, **fields):
    name = "ncclDevKernel_Generic" if "dtype" in fields else "gemm"
    args = {"stream": stream} | {key.replace("_", " "): value for key, value in fields.items()}
    return {"ph": "X", "cat": "kernel", "name": name, "ts": start_us, "dur": length_us, "args": args}


def nccl(start_us, name="allreduce", size=8, **more):
    return kernel(
        start_us, 300, 20, Collective_name=name, In_msg_nelems=2**22, Group_size=size, dtype="Float", **more
    )


def profile(tmp_path, events, name="t.json"):
    data = json.dumps({"distributedInfo": {"world_size": 8}, "traceEvents": events}).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return tmp_path / name


@pytest.mark.parametrize("name", ["t.json", "t.pt.trace.json.gz"])
def test_a_profile_gives_its_compute_and_collectives(tmp_path, name):
    path = profile(tmp_path, [kernel(0, 1000), nccl(1000), kernel(1300, 1000), nccl(2300)], name)
    job = Parallel(data=8)
    layer = (
        Compute("compute", pytest.approx(1e-3)),
        Collective("all-reduce", "all-reduce", 2**24, job.group("data")),
    )
    assert read_trace(path, job).stages[0].chunks[0].forward == 2 * layer


def test_a_profile_keeps_one_step_its_overlap_and_its_groups(tmp_path):
    events = []
    for step, start_us in enumerate((0, 10_000)):
        mark = {
            "ph": "X",
            "cat": "user_annotation",
            "name": f"ProfilerStep#{step}",
            "ts": start_us,
            "dur": 9000,
        }
        events += [mark, kernel(start_us, 1000), kernel(start_us + 500, 1000, stream=8)]
        events += [nccl(start_us + 600, "_allgather_base", 4, Process_Group_Ranks="[0, 2, 4, 6]")]
        events += [nccl(start_us + 1500, "allreduce", 2)]
    iteration = read_trace(profile(tmp_path, events), Parallel(tensor=2, data=4))
    assert totals(iteration) == pytest.approx(
        {"compute": 1.5e-3, ("all-gather", "data"): 2**26, ("all-reduce", "tensor"): 2**24}
    )
    assert [op.background for op, _ in iteration.stages[0].collectives(1)] == [True, False]


@pytest.mark.parametrize(
    ("events", "job", "message"),
    [
        ([], Parallel(data=8), "no GPU kernels"),
        ([kernel(0, "long")], Parallel(data=8), "is damaged"),
        ([kernel(0, 10, dtype="Float")], Parallel(data=8), "does not say its size"),
        ([nccl(0, size=2)], Parallel(data=8), "does not say which ranks"),
        ([nccl(0, size=2)], Parallel(tensor=2, data=8), "trace of 8 ranks"),
    ],
)
def test_what_a_profile_leaves_open_is_refused(tmp_path, events, job, message):
    with pytest.raises(InputError, match=message):
        read_trace(profile(tmp_path, events), job)


LISTED = """[rank0 ~ rank7]
comm_type,comm_group,comm_group_size,msg_size,stage,dst,src,additional,_elapsed_time,algbw,busbw,count
CommType.broadcast,CommGroup.dp_group,4,99,init,None,None,,None,None,None,1
CommType.epoch_end,None,None,0,,None,None,,None,None,None,1
CommType.computation,None,None,((4096 1 8192) (8192 1024)),forward,None,None,,2000000,None,None,1
CommType.all_reduce,CommGroup.tp_group,2,1048576,forward,None,None,,None,None,None,1
CommType.all_reduce,CommGroup.dp_group,4,8388608,step,None,None,,None,None,None,1
CommType.epoch_end,None,None,0,,None,None,,None,None,None,1
"""


def test_aicbs_csv_gives_its_last_iteration(tmp_path):
    path, job = tmp_path / "w.csv", Parallel(tensor=2, data=4)
    path.write_text(LISTED)
    assert totals(read_trace(path, job)) == pytest.approx(
        {"compute": 2e-3, ("all-reduce", "tensor"): 2**20, ("all-reduce", "data"): 2**23}
    )
    with pytest.raises(InputError, match="tensor groups have 2 GPUs, and the job's have 4"):
        read_trace(path, Parallel(tensor=4, data=2))
    path.write_text(LISTED.replace("2000000", "None"))
    assert 600e12 < 2 * 4096 * 8192 * 1024 / read_trace(path, job).compute_s < 989e12
