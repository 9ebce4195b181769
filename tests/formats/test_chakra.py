import random
from collections import Counter

import pytest

from lightloom.base.errors import InputError
from lightloom.collectives.library import build
from lightloom.formats.steps import read_schedule
from lightloom.formats.workloads.chakra import read_trace, trace_files

COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def node(number, kind, after=(), **attributes):
    listed = (field(10, field(1, name.encode()) + field(9, value)) for name, value in attributes.items())
    return field(1, number) + field(3, kind) + b"".join([*(field(5, other) for other in after), *listed])


def write(folder, *ranks, prefix="trace"):
    for rank, nodes in enumerate(ranks):
        messages = [field(1, b"0.0.4"), *nodes]
        (folder / f"{prefix}.{rank}.et").write_bytes(b"".join(varint(len(m)) + m for m in messages))
    return folder


def ring(collective, nodes, size_bytes):
    return build(collective, "ring", nodes, size_bytes)


def shape(schedule):
    return [[column.tolist() for column in step.transfers()] for step in schedule.steps]


@pytest.mark.parametrize("ending", ["", "custom_allreduce", "custom_allreduce.", "custom_allreduce.3.et"])
def test_the_ring_trace_gives_the_steps_of_a_ring(data, ending):
    schedule = read_schedule(data / "chakra/astra-sim_ring-allreduce-8npu" / ending)
    assert shape(schedule) == shape(ring("all-reduce", 8, 2**20))


def test_a_named_collective_gets_its_steps_from_the_caller(data):
    folder = data / "chakra/astra-sim_alltoall-4npu"
    schedule = read_schedule(folder, expand=ring)
    assert (schedule.collective, schedule.nodes, schedule.size_bytes) == ("all-to-all", 4, 2**20)
    assert read_schedule(folder, expand=ring, size_bytes=64).size_bytes == 64


def test_the_pytorch_trace_has_seven_sized_collectives_and_no_rank_count(data):
    nodes = read_trace(trace_files(data / "chakra/pytorch")[0])
    sized = Counter(node.collective for node in nodes if "comm_size" in node.attributes)
    assert (len(nodes), sized) == (3664, {"broadcast": 2, "all-reduce": 5})
    assert len(read_schedule(data / "chakra/pytorch", nodes=4, expand=ring).steps) == 2 * 3 + 5 * 6
    with pytest.raises(InputError, match="Give --nodes"):
        read_schedule(data / "chakra/pytorch", expand=ring)


def test_a_send_goes_in_the_step_after_what_it_waits_for(tmp_path):
    first = [node(0, SEND, comm_dst=1, comm_size=300), node(1, SEND, [0], comm_dst=2, comm_size=5)]
    relay = [
        node(7, SEND, [8, 99], comm_dst=2, comm_size=40),
        node(8, COMPUTE, [9]),
        node(9, RECEIVE, comm_src=0, comm_size=300),
    ]
    last = [node(0, RECEIVE, comm_src=1, comm_size=40), node(1, RECEIVE, comm_src=0, comm_size=5)]
    with pytest.warns(UserWarning, match="node 7: waits for data from a node that the file lacks"):
        schedule = read_schedule(write(tmp_path, first, relay, last))
    assert shape(schedule) == [[[0, 0], [1, 2], [300, 5]], [[1], [2], [40]]]


def test_the_size_of_an_all_gather_is_its_output(tmp_path):
    call = [node(0, COLLECTIVE, comm_type=2, comm_size=100)]
    assert read_schedule(write(tmp_path, call, call, call), expand=ring).size_bytes == 300


def test_the_recorded_process_group_gives_the_rank_count(tmp_path):
    record = b'[{"pg_name": "0", "pg_desc": "default_pg", "ranks": [], "group_size": 8}]'
    start = node(0, 1) + field(2, b"## process_group:init ##") + field(8, field(1, record))
    trace = [start, node(1, COLLECTIVE, comm_type=0, comm_size=64)]
    assert read_schedule(write(tmp_path, trace), expand=ring).nodes == 8
    with pytest.raises(InputError, match="has 8 ranks, not 2"):
        read_schedule(write(tmp_path, trace, trace), expand=ring)


SENDS = [node(0, SEND, comm_dst=1, comm_size=8)]


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        ([SENDS, []], "do not match that rank's 0 receives"),
        ([SENDS, [node(0, RECEIVE, comm_src=0, comm_size=9)]], r"1 receives \(9 bytes\)"),
        ([SENDS, [node(0, RECEIVE, comm_src=0, comm_size=8, comm_tag=1)]], "with tag 0"),
        ([SENDS], "Add that rank's file"),
        ([[node(0, SEND, comm_size=8)]], "comm_dst"),
        ([[node(0, SEND, comm_src=3, comm_dst=1, comm_size=8)], []], "belongs to rank 3"),
        ([[node(0, COLLECTIVE, comm_type=0, comm_size=8), node(1, COLLECTIVE, comm_type=0)]], "no comm_size"),
        ([[node(0, COMPUTE)]], "has no sends"),
        ([[node(0, COLLECTIVE, comm_type=0, comm_size=8)], []], "not the same on all ranks"),
        ([[node(0, COLLECTIVE, comm_type=3, comm_size=8)]] * 2, "of type gather"),
        (
            [
                [node(0, RECEIVE, comm_src=peer, comm_size=8), node(1, SEND, [0], comm_dst=peer, comm_size=8)]
                for peer in (1, 0)
            ],
            "cycle",
        ),
    ],
)
def test_a_trace_that_cannot_run_is_refused(tmp_path, ranks, message):
    with pytest.raises(InputError, match=message):
        read_schedule(write(tmp_path, *ranks), expand=ring)


def test_a_folder_of_several_traces_needs_a_prefix(tmp_path):
    write(write(tmp_path, SENDS, prefix="a"), SENDS, SENDS, prefix="b")
    assert list(trace_files(tmp_path / "b")) == [0, 1]
    with pytest.raises(InputError, match="several traces"):
        trace_files(tmp_path)


def test_damaged_bytes_never_end_in_a_traceback(tmp_path):
    write(tmp_path, SENDS, [node(0, RECEIVE, comm_src=0, comm_size=8)])
    file, rng, refused = tmp_path / "trace.0.et", random.Random(2), 0
    whole = file.read_bytes()
    for _ in range(300):
        at = rng.randrange(len(whole))
        file.write_bytes(whole[:at] + rng.choice([b"", rng.randbytes(1) + whole[at + 1 :]]))
        try:
            read_schedule(tmp_path, expand=ring)
        except InputError:
            refused += 1
    assert refused > 200
