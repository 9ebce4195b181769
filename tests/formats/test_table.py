import math
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lightloom.base.errors import InputError
from lightloom.formats.tables.grid import parse_grid
from lightloom.formats.tables.table import parse_table
from lightloom.formats.tables.units import traffic_in

COLUMNS = {"id": ["port"], "bias": ["tx bias"]}


def column(*cells, separator=";"):
    rows = [f'm{row}{separator}"{cell}"' for row, cell in enumerate(cells)]
    return parse_table("\n".join([f"id{separator}bias", *rows]), "t.csv", COLUMNS)


@pytest.mark.parametrize(
    "text",
    [
        "id,bias\na,1.5\nb,\nc,1234\n",
        "Export; of Monday\r\n\r\nPORT,Tx_Bias (mA)\r\na, 1.5\r\n,\r\nb,N/A\r\nc,1234,\r\n",
        "sep=;\nport;bias\na;1,5\nb\nport;bias\nc;1.234\n",
        'bias\tnote\tid\n1.5\t"x\ny"\ta\n-\t\tb\n1,234\t\tc',
        "id;bias\ra;1,5\rb;\rc;1\N{NO-BREAK SPACE}234\r",
    ],
)
def test_every_spelling_gives_the_clean_table(text):
    table = parse_table(text, "t.csv", COLUMNS, {"power": []})
    assert table.text("id") == ["a", "b", "c"]
    assert_array_equal(table.numbers("bias"), [1.5, math.nan, 1234])
    assert "power" not in table and np.isnan(table.numbers("power")).all()


def test_units_in_headings_and_cells():
    table = parse_table("id, bias [mA]\na, 7.25 mA\nb, -inf mA", "t.csv", COLUMNS)
    assert table.unit("bias") == "mA"
    assert table.numbers("bias", "mA").tolist() == [7.25, -math.inf]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("7", "1,234"), r"line 3, column 'bias': '1,234' may have a decimal"),
        (("1.234",), r"line 2.*thousands"),
        (("1.5", "2,5"), r"line 3.*Use one mark"),
        (("1", "high"), r"line 3.*'high' is not a number"),
        (("1", "a, b"), "line 3.*not a number"),
        (("1_0",), "not a number"),
    ],
)
def test_doubtful_numbers_are_refused_on_their_line(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).numbers("bias")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:05:00Z",
        "2024-01-31 15:05+01:00",
        "2024/1/31 14:05:00.000",
        "31.01.2024 14:05",
        "1/31/24 2:05 PM",
        "Jan 31, 2024 14:05",
    ],
)
def test_date_spellings(cell):
    assert column(cell).times("bias")[0] == datetime(2024, 1, 31, 14, 5, tzinfo=UTC).timestamp()


def test_one_date_settles_the_order_of_all():
    assert np.diff(column("01/02/2024", "13/02/2024").times("bias"))[0] == 12 * 86400


@pytest.mark.parametrize(
    ("cell", "message"), [("01/02/2024", "month first"), ("Jan 31", "full date"), ("14:05", "full date")]
)
def test_doubtful_dates_are_refused(cell, message):
    with pytest.raises(InputError, match=message):
        column(cell).times("bias")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,power\na,1", "no column 'bias' or 'tx bias'"),
        ("", "no column 'id'"),
        ("id,bias\na,1,5", "line 2: has 3 cells"),
        ('id,bias\na,1\nb,"2\nc,3\n', "quote after line 2"),
        ("id,bias,Bias\na,1,5", "two columns"),
    ],
)
def test_bad_layouts_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text, "t.csv", COLUMNS)


def test_a_grid_keeps_its_labels():
    grid = parse_grid("Load\n\n;x;y;z\na;1;2,5;3\nb;4;5;6\n", "m.csv")
    assert (grid.title, grid.sides, grid.tops, grid.lines) == ("Load", ["a", "b"], ["x", "y", "z"], [4, 5])
    assert grid.values(traffic_in(None)).tolist() == [[1, 2.5, 3], [4, 5, 6]]
