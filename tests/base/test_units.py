import pytest

from lightloom.base.errors import InputError
from lightloom.base.units import format_time, parse_rate, parse_size, parse_time


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_size, "64MiB", 2**26),
        (parse_size, "64M", 2**26),
        (parse_size, "1.5 MB", 1.5e6),
        (parse_size, "8 Gb", 1e9),
        (parse_size, "1,048,576", 2**20),
        (parse_size, 4096, 4096),
        (parse_time, "10 µs", 1e-5),
        (parse_time, "10us", 1e-5),
        (parse_time, "1.5 h", 5400),
        (parse_time, "264 Days", 264 * 86400),
        (parse_time, "2 ms", 2e-3),
        (parse_rate, "400 Gb/s", 5e10),
        (parse_rate, "400gbps", 5e10),
        (parse_rate, "50GB/s", 5e10),
    ],
)
def test_quantities(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_time, 10, "no unit"),
        (parse_time, "5 m", "not a time"),
        (parse_time, "1,5 h", "decimal comma"),
        (parse_time, "-1 s", "negative"),
        (parse_rate, "400G", "not a rate"),
        (parse_rate, "0 Gb/s", "above zero"),
        (parse_size, "64mb", "bits or bytes"),
        (parse_size, "1e999", "infinite"),
        (parse_size, True, "number"),
    ],
)
def test_refusals_name_the_cause(parse, text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_times_round_into_the_next_unit():
    assert [format_time(s) for s in (999.99e-6, 90, 0)] == ["1 ms", "1.5 min", "0 s"]
