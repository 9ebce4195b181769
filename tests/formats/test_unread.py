"""What a reader does not use either leaves the answer alone, or is refused."""

import json

import pytest

from lightloom.base.errors import InputError
from lightloom.formats.steps import read_schedule
from lightloom.formats.workloads.power import read_power
from lightloom.formats.workloads.token_counts import read_token_counts


def pattern(*steps):
    return json.dumps({"schema": "collective_pattern/v1", "n": 2, "steps": steps})


def step(size, **more):
    return {"demand": [[0, 1, size]], **more}


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        path = tmp_path / ("f.json" if text.startswith("{") else "f.csv")
        path.write_text(text)
        return path

    return saved


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_power, "duration_ms,power,repeat\n5,100,1\n5,700,8\n", "line 3, column 'repeat'"),
        (read_power, "gpu,duration_ms,power\n0,5,100\n1,5,700\n", "for one GPU"),
        (read_power, "time_ms,duration_ms,power\n0,5,100\n9,5,700\n", "its own row"),
        (read_token_counts, "step,rank,expert,tokens\n0,0,0,1\n0,1,1,1\n0,3,2,1\n", "have a gap"),
        (read_token_counts, "step,block,rank,expert,tokens\n0,0,0,0,1\n0,1,0,0,1\n", "column 'block'"),
        (read_token_counts, "step,rank,expert,tokens (k)\n0,0,0,1\n", "single tokens"),
        (read_schedule, pattern(step(1, repeat=3)), '"repeat" would be ignored'),
        (read_schedule, pattern(step(1, id=2), step(1), step(1, id=1)), "out of order"),
    ],
)
def test_what_could_change_the_answer_is_refused(saved, read, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


def test_power_takes_its_unit_from_a_title_and_keeps_hosts_apart(saved):
    text = "Power in kW\nhost,gpu,time_s,power\na,0,0,0.1\nb,0,0.5,0.7\na,0,1,0.2\nb,0,1.5,0.6\n"
    assert [trace.power_w.tolist() for trace in read_power(saved(text))] == [[100, 200], [700, 600]]


def test_a_pattern_may_quote_its_ids_and_give_a_step_its_own_unit(saved):
    schedule = read_schedule(saved(pattern(step(1, id="10", unit="KiB"), step(5, id="9"))))
    assert [each.peak_bytes for each in schedule.steps] == [5, 1024]
