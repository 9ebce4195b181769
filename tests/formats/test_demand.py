import numpy as np
import pytest

from lightloom.base.errors import InputError
from lightloom.formats.demand import read_demand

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
    ],
)
def test_every_form_gives_the_same_matrix(tmp_path, text):
    (tmp_path / "d.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read_demand(tmp_path / "d.csv"), CLEAN)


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
    ],
)
def test_bad_demand_names_its_cause(tmp_path, text, message):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_demand(tmp_path / "d.csv")


def test_npy_is_read_in_either_order_and_never_unpickled(tmp_path):
    path = tmp_path / "d.npy"
    np.save(path, np.asfortranarray(CLEAN, np.float32))
    assert read_demand(path).tolist() == CLEAN
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="not a whole"):
        read_demand(path)
    np.save(path, np.array(CLEAN, object))
    with pytest.raises(InputError, match="of numbers"):
        read_demand(path)
