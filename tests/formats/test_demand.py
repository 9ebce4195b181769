import numpy as np
import pytest

from lightloom.base.errors import InputError
from lightloom.formats.demand import read_demand, read_traffic

CLEAN = [[0, 1.5, 2], [3, 0, 0], [5, 6000, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "0,1.5,2\n3,0,0\n5,6000,0\n",
        "# saved by NumPy\n0 1.5  2\n3 0 0\n5 6e3 0\n",
        "\ufeffTraffic;;\r\n;;\r\n0;1,5;2\r\n3;0;0\r\n5;6.000;0\r\n",
        ",0,1,2\n0,0,1.5,2\n1,3,0,0\n2,5,6000,0\n",
        "src/dst,1,2,3\n1,0,1.5,2\n2,3,0,0\n3,5,6000,0\n",
        "0,1,2\n0,1.5,2\n3,0,0\n5,6000,0\n",
        "a,b,c\n0,1.5,2\n3,0,0\n5,6000,0\n",
        "\tc\ta\tb\na\t2\t-\t1.5\nb\t0\t3\t\nc\t0\t5\t6000\n",
        ",a,b,c,Total\na,0,1.5,2,3.5\nb,3,0,0,3\nc,5,6000,0,6005\nTotal,8,6001.5,2,6011.5\n",
        "```\nsrc,dst,size\n-,-,kB\n0,1,0.0015\n0,2,2e-3\n1,0,3e-3\n2,0,5e-3\n2,1,6\n```\n",
        "Source,Destination,Size\n0,1,1.5\n0,2,2\n1,0,3\n2,0,5\n2,1,1000\n2,1,5000\n",
        "from;to;size (kB)\ng10;g2;6\ng1;g2;0,0015\ng1;g10;0,002\ng2;g1;0,003\ng10;g1;0,005\n",
        ",2,0,1\n2,0,5,6000\n0,2,0,1.5\n1,0,3,0\n",
        "from,pod2,pod0,pod1\nPOD0,2,0,1.5\nPOD1,0,3,0\nPOD2,0,5,6000\n",
        ",to a,to b,to c\nfrom a,0,1.5,2\nfrom b,3,0,0\nfrom c,5,6000,0\n",
        "0 1.5 2 3 0 0 5 6000 0\n",
        "src,dst,bytes\n0.0,1.0,1.5\n0.0,2.0,2\n1.0,0.0,3\n2.0,0.0,5\n2.0,1.0,6000\n",
        "src,dst,bytes\nPODA,podB,1.5\npodA,podC,2\npodb,podA,3\npodC,podA,5\npodC,podB,6000\n",
    ],
)
def test_every_form_gives_the_same_matrix(tmp_path, text):
    (tmp_path / "d.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read_demand(tmp_path / "d.csv").in_natural_order().series[0], CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n3,0,4\n", r"shape \(2, 3\)"),
        ("0,1,2\n3,0\n1,1,0", "line 2: has 2 cells"),
        ("0,1,2\n,0,4\n1,1,0", "line 2: a value is missing"),
        ("0,-1\n3,0\n", "from 0 to 1 is -1"),
        ("src,dst,bytes\n0,1.5,2\n", "line 2, column 'dst'"),
        ("src,dst,bytes\n0,1,\n", "line 2, column 'bytes'"),
        ("src,dst,bytes\n", "no transfers"),
        ("", "no rows"),
        ("0,1,64\n1,2,16\n2,0,0.5\n", "may be a list"),
        ("0,1,64\n1,0,16\n", "may be a list"),
        ("0.0e+00 1.0e+00 6.4e+01\n1.0e+00 2.0e+00 1.6e+01\n2.0e+00 0.0e+00 5.0e+00\n", "may be a list"),
        ("tx,rx,MB\n0,1,64\n1,2,16\n2,0,5\n", "may be a list"),
        ("job,src_a,dst_a,size\n1,0,1,6\n1,1,2,1\n1,2,0,5\n1,2,1,5\n", "cannot tell what"),
        ("src,dst,packets\n0,1,64\n1,2,16\n2,0,5\n", "no column is known"),
        ("src,dst,size (packets)\n0,1,64\n", "not a size"),
        ("src,dst,size_mb\n0,1,64\n", "bits or bytes"),
        ("src,dst,traffic (Gb/s)\n0,1,64\n", "is a rate"),
        ("src,dst,size\n0,1,64 GB\n1,0,64\n", "line 3.*no unit"),
        ("src,dst,size,unit\n0,1,64,flits\n", "not a size"),
        ("Sizes in GB\nsrc,dst,bytes\n0,1,64\n", "the title says GB"),
        ("In thousands\n0,1\n1,0\n", "scales the numbers"),
        ("Traffic in GB\nMB,a,b\na,0,1\nb,1,0\n", "several units"),
        ("src,dst,bytes,count\n0,1,64,3\n", "column 'count'"),
        ("src,dst,bytes\npod1,pod2,1\npod-1,pod2,1\n", "one node or two"),
        ("src,dst,bytes\na,b,1\n#b,a,1\n", "line 3.*names nothing"),
        ("src,dst,bytes\na,b,1\nTotal,Total,1\n", "line 3.*names nothing"),
        (",a,b\na,0,1\nc,1,0\n", "names the node 'c'"),
        (",a,b\na,0,1\nb,1,0\nTotal,7,1\n", "not the sums"),
    ],
)
def test_bad_demand_names_its_cause(tmp_path, text, message):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_demand(tmp_path / "d.csv")


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"src,dst,{h}\n0,1,2\n1,0,3\n"
            for h in ("size_GB", "sizeGB", "Size in GB", "GB", "volume [gigabytes]")
        ),
        "src,dst,size,unit\n0,1,2,GB\n1,0,3000,MB\n",
        "src,dst,bytes,Units\n0,1,2,GB\n1,0,24,Gbit\n",
        "src,dst,size\n0,1,2 GB\n1,0,3000MB\n",
        "Traffic in GB, on 400 Gb/s links\nsrc,dst,size\n0,1,2\n1,0,3\n",
        "src,dst,rate_Gbps\n0,1,2\n1,0,3\n",
        "src,dst,traffic (GB/min)\n0,1,15\n1,0,22.5\n",
        "GB,a,b\na,0,2\nb,3,0\n",
        "src/dst (GB),0,1\n0,0,2\n1,3,0\n",
        "Traffic in GB\n0 2\n3 0\n",
        "# unit: GB\n0,2\n3,0\n",
        "GB200 racks of pod B (GB)\n,a,b\na,0,2\nb,3,0\n",
        ",a (GB),b (GB)\na,0,2\nb,3,0\n",
        "a,b\nGB,GB\n0,2\n3,0\n",
        "0,2 GB\n3000 MB,0\n",
    ],
)
def test_a_unit_is_used_wherever_it_stands(tmp_path, text):
    (tmp_path / "d.csv").write_text(text)
    np.testing.assert_allclose(read_demand(tmp_path / "d.csv", interval_s=8).series, [[[0, 2e9], [3e9, 0]]])


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2 0\n0 3 4 0\n",
        "20,0,3,4,0\n10,0,1,2,0\n",
        "time,b>a,a>b\n2024-01-31 10:01,4,3\n2024-01-31 10:00,2,1\n",
        "time (s),src,dst,bytes\n60,a,b,3\n0,a,b,1\n0,b,a,2\n60,b,a,4\n",
    ],
)
def test_a_series_is_put_in_order_of_time(tmp_path, text):
    (tmp_path / "d.csv").write_text(text)
    assert read_traffic(tmp_path / "d.csv").series.tolist() == [[[0, 1], [2, 0]], [[0, 3], [4, 0]]]


def test_npy_is_read_in_either_order_and_never_unpickled(tmp_path):
    path = tmp_path / "d.npy"
    np.save(path, np.asfortranarray(CLEAN, np.float32))
    assert read_demand(path).series.tolist() == [CLEAN]
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="not a whole"):
        read_demand(path)
    np.save(path, np.array(CLEAN, object))
    with pytest.raises(InputError, match="of numbers"):
        read_demand(path)
