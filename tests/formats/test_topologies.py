import numpy as np
import pytest

import lightloom
from lightloom.base.errors import InputError
from lightloom.formats.topologies.read import read_topology

SIMAI = "5 2 0 1 4 H100\n4\n" + "".join(f"{gpu} 4 400Gbps 0.0005ms 0\n" for gpu in range(4))
ASTRA = "topology: [ Switch ]\nnpus_count: [ 4 ]\nbandwidth: [ 50.0 ]\nlatency: [ 500.0 ]\n"
EDGES = "src,dst,bandwidth,latency\n" + "".join(f"gpu{gpu},sw,400 Gb/s,500 ns\n" for gpu in range(4))
LOSSY = "src,dst,bandwidth,latency,error_rate\n" + "".join(
    f"gpu{gpu},sw0,100Gbps,0.0005ms,{0 if gpu else 0.001}\n" for gpu in range(4)
)
IB = """switchguid=0xa1(a1)
Switch\t65 "S-00000000000000a1"\t\t# "MF0;leaf1:MQM9700/U1" enhanced port 0 lid 12 lmc 0
[1]\t"H-0000000000000001"[1](1) \t\t# "gpu01 mlx5_0" lid 21 4xNDR
[2]\t"H-0000000000000002"[1](2) \t\t# "gpu02 mlx5_0" lid 22 2xNDR
[65]\t"H-00000000000000a9"[1](a9) \t\t# "Mellanox Technologies Aggregation Node" lid 23 4xNDR

Ca\t1 "H-00000000000000a9"\t\t# "Mellanox Technologies Aggregation Node"
[1](a9) \t"S-00000000000000a1"[65]\t\t# lid 23 lmc 0 "leaf1" lid 12 4xNDR

caguid=0x2
Ca\t1 "H-0000000000000002"\t\t# "gpu02 mlx5_0"
[1](2) \t"S-00000000000000a1"[2]\t\t# lid 22 lmc 0 "leaf1" lid 12 2xNDR

caguid=0x1
Ca\t1 "H-0000000000000001"\t\t# "gpu01 mlx5_0"
[1](1) \t"S-00000000000000a1"[1]\t\t# lid 21 lmc 0 "leaf1" lid 12 4xNDR
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="fabric.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def cables(path, ranks=None):
    edges = read_topology(path, 7.0, 3.0, ranks)
    links = zip(edges.src, edges.dst, edges.bytes_per_s * 8e-9, strict=True)
    return sorted((edges.names[a], edges.names[b], round(gbps)) for a, b, gbps in links if a < b)


@pytest.mark.parametrize("text", [SIMAI, SIMAI.replace("5 2 0 1 4 H100", "5 1 4"), ASTRA, EDGES])
def test_one_switch_in_every_format(saved, text):
    found = lightloom.simulate("all-reduce", size="1MiB", fabric=saved(text))
    assert found.time_s == pytest.approx(40.46e-6, abs=5e-9)


def test_ibnetdiscover_lists_each_cable_twice(saved):
    assert cables(saved(IB)) == [("gpu01:mlx5_0", "leaf1", 400), ("gpu02:mlx5_0", "leaf1", 200)]
    assert cables(saved(IB), "gpu02*") == [("gpu02:mlx5_0", "leaf1", 200)]
    with pytest.warns(UserWarning, match="several adapters"):
        assert len(cables(saved(IB.replace("gpu02", "gpu01")))) == 2


def test_astra_ranks_run_fastest_along_the_first_dimension(saved):
    text = "topology: [FullyConnected, Switch]\nnpus_count: [2, 2]\nbandwidth: [100, 50]\nlatency: [1, 1]"
    assert cables(saved(text, "net.yml")) == [
        *(("npu0", "npu1", 800), ("npu0", "switch0", 400), ("npu1", "switch1", 400)),
        *(("npu2", "npu3", 800), ("npu2", "switch0", 400), ("npu3", "switch1", 400)),
    ]
    assert len(cables(saved(ASTRA.replace("Switch", "Ring")))) == 4


def test_packets_are_lost_at_a_links_error_rate(saved):
    def timed(text, **more):
        return lightloom.simulate("all-reduce", size="16MiB", fabric=saved(text, "links.csv"), **more).time_s

    assert timed(LOSSY, engine="packet") > 1.01 * timed(LOSSY.replace("0.001", "0"), engine="packet")
    with pytest.raises(InputError, match=r"gpu0-sw0 has an error rate.*--engine packet"):
        timed(LOSSY)
    assert np.count_nonzero(read_topology(saved(SIMAI.replace("ms 0", "ms 1e-4", 1)), 1, 1).loss) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SIMAI.rsplit("3 4", 1)[0], "says 4 links, and 3 follow"),
        (SIMAI.replace("3 4 400", "3 5 400"), "line 6.*no link between two of the 5 nodes"),
        (SIMAI.replace("400Gbps", "400ms", 1), "line 3, bandwidth"),
        (SIMAI.replace("\n4\n", "\n9\n"), "says 1 switches among 5 nodes"),
        ("999999999 1 1\n0\n0 1 1Gbps 1ms 0", "the limit"),
        (ASTRA.replace("[ 4 ]", "[4, 2]"), "one value for every dimension"),
        (ASTRA.replace("Switch", "Dragonfly"), "topology"),
        (ASTRA.replace("Switch", "FullyConnected").replace("[ 4 ]", "[99999]"), "the limit"),
        (IB.split("caguid=0x1")[0], "but no such node"),
        (IB.replace("2xNDR", "2xZDR"), "line 4: '2xZDR' is no known speed"),
    ],
)
def test_refusals(saved, text, words):
    with pytest.raises(InputError, match=words):
        cables(saved(text))
