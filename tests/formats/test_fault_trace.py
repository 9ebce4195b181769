import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightloom.base.errors import InputError
from lightloom.formats.fault_trace import read_fault_trace
from lightloom.model.faults import TraceSource
from lightloom.spec.catalogue.reliability import DAY_S, KINDS


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "trace"

    def read_text(text, servers=4, **more):
        path.write_text(text, encoding="utf-8", newline="")
        return read_fault_trace(TraceSource(path=path, servers=servers, **more))

    return read_text


def events(*listed):
    keys = ("node_id", "event_time", "event_type", "fault_type")
    return json.dumps([dict(zip(keys, event, strict=False)) for event in listed])


def test_the_real_trace_gives_its_published_figures(data):
    trace = read_fault_trace(TraceSource(path=data / "fault-trace" / "fault_trace.json", servers=400))
    assert len(trace.start_s) == 584 - 2
    assert trace.notes == ("2 on a server already down extend that outage",)
    assert len(set(trace.server)) == 231
    assert trace.kinds == ("server", "link")
    assert np.sum(trace.kind == KINDS.index("link")) == 40
    assert np.sum(trace.end_s == trace.start_s) == 14
    assert np.sum(trace.end_s - trace.start_s) / (400 * trace.span_s) == pytest.approx(0.023, abs=5e-4)


@pytest.mark.parametrize(
    "text",
    [
        "server,start (days),end (days),kind\na,0,0.5,GPU\nb,1,2,cable\n",
        "\ufeffLog\r\n\r\nNODE;Start_h;Duration [min];Type\r\na;0,0;720;gpu\r\n;;;\r\nb;24,0;1440;Link\r\n",
        "host\tstart\tend\tcause\nb\t1 day\t2 days\tfibre cut\na\t0 s\t12 h\tPCI link\n",
        "server,start,end,kind\na,2024-03-01 00:00,2024-03-01 12:00,\nb,2024-03-02,2024-03-03,link\n",
        "server,start,duration,kind\na,30/03/2024 00:00,12 h,\nb,31/03/2024 00:00,1 day,link\n",
        "server,startSeconds,endSeconds,kind\na,1700000000,1700043200,\nb,1700086400,1700172800,link\n",
        events(
            ("b", 2, "fault_end", {"Class": "Cable"}),
            ("a", 0, "fault_start"),
            ("a", "0.5", "FAULT_END"),
            ("b", 1, "fault_start", {"Class": "Cable"}),
        ),
    ],
)
def test_spellings_of_one_trace_agree(read, text):
    trace = read(text)
    assert (trace.start_s / DAY_S).tolist() == [0, 1]
    assert (trace.end_s / DAY_S).tolist() == [0.5, 2]
    assert trace.kind.tolist() == [0, 1]
    assert trace.span_s == 2 * DAY_S


def test_a_recording_that_was_cut_at_both_ends(read):
    text = events(
        ("a", 1, "fault_end"), ("a", 2, "fault_start"), ("b", 3, "fault_start"), ("b", 3, "fault_end")
    )
    trace = read(text, span_s=9 * DAY_S)
    assert (trace.end_s / DAY_S).tolist() == [9, 3]
    assert len(trace.notes) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("server,start,end\na,1,2\n", "line 2, column 'start'.*has no unit"),
        ("server,start (h)\na,1\n", "no column 'end' or 'duration'"),
        ("server,start (h),end (h)\na,1,2\nb,5,4\n", "line 3.*cannot come before"),
        ("server,start (h),end (h)\n,1,2\n", "Name the server"),
        ("server,start (h),end\na,1,2024-01-31\n", "same way as the start"),
        ("server,start (h),end (h)\n", "holds no faults"),
        ("server,start (h),end (h)\na,0,0\n", "trace.span"),
        ("server,start (h),end (h)\n" + "".join(f"s{n},1,2\n" for n in range(5)), "fewer than the 5 servers"),
        ("server,start (h),end (h)\na,1,2\nTotal,1,2\n", "line 3.*Remove the row"),
        ("[]", "holds no faults"),
        ('{"events": []}', "not a list"),
        ('[{"node_id": "a"', "not valid JSON"),
        (events(("a", 1.7e9, "fault_start")), "event 1, event_time in days"),
        (events(("a", 1, "fault_strat")), "Did you mean 'fault_start'"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


CELLS = st.sampled_from(["", "a", "0", "1", "-1", "2.5", "1e999", "nan", "3 h", "2024-01-31", "link", '"'])
VALUES = st.sampled_from(
    [None, "a", 0, 1, 2.5, -1, 1e300, True, [], {"Class": []}, "fault_start", "fault_end"]
)
TABLES = st.builds(
    lambda head, rows: "\n".join([head, *map(",".join, rows)]),
    st.sampled_from(["server,start (h),end (h)", "server,start,duration", "server,start,end"]),
    st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=3),
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    TABLES | st.lists(st.tuples(VALUES, VALUES, VALUES, VALUES), max_size=3).map(lambda rows: events(*rows))
)
def test_any_input_gives_a_sound_trace_or_a_refusal(read, text):
    try:
        trace = read(text)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert np.all((trace.start_s >= 0) & (trace.start_s <= trace.end_s) & (trace.end_s <= trace.span_s))
