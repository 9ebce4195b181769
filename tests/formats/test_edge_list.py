import pytest

from lightloom.base.errors import InputError
from lightloom.formats.edge_list import read_edges

CLEAN = "src,dst,bandwidth,latency\ngpu10,sw,400 Gb/s,1.5 us\ngpu9,sw,100 Gb/s,500 ns\n"
LINKS = [
    ("gpu10", "sw", 5e10, 1.5e-6),
    ("gpu9", "sw", 1.25e10, 5e-7),
    ("sw", "gpu10", 5e10, 1.5e-6),
    ("sw", "gpu9", 1.25e10, 5e-7),
]


@pytest.fixture
def read(tmp_path):
    def links(text):
        (tmp_path / "links.csv").write_text(text)
        e = read_edges(tmp_path / "links.csv", 7.0, 3.0)
        ends = ([e.names[node] for node in end] for end in (e.src, e.dst))
        return sorted(zip(*ends, e.bytes_per_s.tolist(), e.latency_s.tolist(), strict=True))

    return links


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffRack 4\r\n\r\nFrom;To;Speed (Gb/s);Delay [us]\r\ngpu10;sw;400;1,5\r\n\r\ngpu9;SW;100;0,5\r\n",
        "a\tb\tGBPS\tlatency_ns\ngpu10\tsw\t400\t1500\ngpu9\tsw\t100\t500\n",
        CLEAN.replace(" Gb/s", "G"),
        "In Gb/s and in ns\nsrc,dst,speed,delay,error_rate\ngpu10,sw,400,1500,0\ngpu9,sw,100,500,0\n",
        "src,dst,speed,speed unit,delay,unit\ngpu10,sw,50,GB/s,1.5,us\ngpu9,sw,100,Gbps,500,ns\n",
        CLEAN + "sw,gpu10,400 Gb/s,1.5 us\nsw,gpu9,100 Gb/s,500 ns\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == LINKS


def test_counts_directions_and_absent_columns(read):
    links = read("src,dst,count,direction\na,b,2,one-way\nb,c,,both\n")
    assert links == [(*pair, 7.0, 3.0) for pair in ("ab", "ab", "bc", "cb")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(" Gb/s", ""), "line 2, column 'bandwidth'.*no unit"),
        (CLEAN.replace("100 Gb/s", ""), "line 3, column 'bandwidth'"),
        (CLEAN.replace("bandwidth", "link_speed"), "column 'link_speed'.*would be ignored"),
        ("src,dst,error_rate\na,b,0\nb,c,1.5\n", "line 3, column 'error_rate'"),
        ("src,dst,ber\na,b,0\nb,c,1e-9\n", "line 3, column 'ber'"),
        ("src,dst,state\na,b,up\nb,c,DOWN\n", "line 3, column 'state'"),
        ("src,dst,length (km)\na,b,80\n", "Give the column 'latency'"),
        ("src,dst\nsw1,a\nsw01,b\n", "one node or two"),
        (CLEAN + "sw,gpu9,100 Gb/s,500 ns\n", "listed both ways"),
        (CLEAN.replace("gpu9", "sw"), "other end"),
        ("src,dst,count\na,b,1e9\n", "the limit"),
        ("src,dst,count\na,b,1.5\n", "whole number"),
        ("src,dst\n", "no links"),
        ("SRC,DST,RATE (GB/S)\na,b,400\n", "bits or bytes"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
