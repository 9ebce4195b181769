import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightloom.base.errors import InputError
from lightloom.formats.fault_trace import read_fault_trace
from lightloom.model.fault_events import FaultEvents
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.faults import TraceSource


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "trace"

    def read_text(text, servers=4, **more):
        path.write_text(text, encoding="utf-8", newline="")
        return read_fault_trace(TraceSource(path=path, servers=servers, **more))

    return read_text


def everything(trace):
    return FaultEvents.joined(trace.outages.values())


def events(*listed):
    keys = ("node_id", "event_time", "event_type", "fault_type")
    return json.dumps([dict(zip(keys, event, strict=False)) for event in listed])


def test_the_real_trace_gives_its_published_figures(data):
    trace = read_fault_trace(TraceSource(path=data / "fault-trace" / "fault_trace.json", servers=400))
    faults = everything(trace)
    assert {kind: len(own.part) for kind, own in trace.outages.items()} == {"server": 542, "link": 40}
    assert trace.notes[1:] == (
        "2 on a server already down extend that outage",
        "40 labelled 'Parameter Plane Cable' are link faults",
    )
    assert len(set(faults.part)) == 231
    assert np.sum(faults.end_s == faults.start_s) == 14
    assert np.sum(faults.end_s - faults.start_s) / (400 * trace.span_s) == pytest.approx(0.023, abs=5e-4)


@pytest.mark.parametrize(
    "text",
    [
        "server,start (days),end (days),kind\na,0,0.5,GPU\nb,1,2,cable\n",
        "\ufeffLog\r\n\r\nNODE;Start_h;Duration [min];Type\r\na;0,0;720;gpu\r\n;;;\r\nb;24,0;1440;Link\r\n",
        "host\tstart\tend\tcause\nb\t1 day\t2 days\tfibre cut\na\t0 s\t12 h\tPCI link\n",
        "server,start,end,kind\na,2024-03-01 00:00,2024-03-01 12:00,\nb,2024-03-02,2024-03-03,link\n",
        "server,start,duration,kind\na,30/03/2024 00:00,12 h,\nb,31/03/2024 00:00,1 day,link\n",
        "server,startSeconds,endSeconds,kind\na,1700000000,1700043200,\nb,1700086400,1700172800,link\n",
        "server,start,end,duration,kind\na,0 h,,12 h,power cable\nb,24 h,48 h,1 day,cable\n",
        events(
            ("a", 0, "fault_start", "NV switch"),
            ("A", 0.5, "fault_end"),
            ("b", 1, "fault_start", {"Class": "Cable", "Desc": "down"}),
            ("b", 2, "fault_end", {"Class": "Cable", "Desc": "replaced"}),
        ),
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
    days = {kind: [*own.start_s / DAY_S, *own.end_s / DAY_S] for kind, own in trace.outages.items()}
    assert days == {"server": [0, 0.5], "link": [1, 2]}
    assert trace.span_s == 2 * DAY_S


def test_a_recording_that_was_cut_at_both_ends(read):
    text = events(
        ("a", 1, "fault_end"), ("a", 2, "fault_start"), ("b", 3, "fault_start"), ("b", 3, "fault_end")
    )
    trace = read(text, span_s=9 * DAY_S)
    assert (everything(trace).end_s / DAY_S).tolist() == [9, 3]
    assert len(trace.notes) == 2


def test_what_was_inferred_or_not_read_is_noted(read):
    trace = read("server,start (h),end (h),kind,planned\na,1,3,ToR,yes\nA,2,4,ToR,no\n")
    assert trace.notes == (
        "every row counts, whatever is under 'planned'",
        "with no span given, it ends at its last event",
        "1 on a server already down extend that outage",
        "1 labelled 'ToR' are switch faults",
    )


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
        ("server,start (h),end (h),duration (h)\na,1,9,480\n", "line 2.*differs from the end"),
        ("server,start (h),end (h)\ngpu[01-04],1,2\n", "line 2.*a row of its own"),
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
        start_s, end_s, *_ = everything(trace)
        assert np.all((start_s >= 0) & (start_s <= end_s) & (end_s <= trace.span_s))


LANL = """System,nodenum,Prob Started,Prob Fixed,Down Time,Hardware,Network,Software
2,0,6/21/2005 10:54,6/21/2005 11:00,6,Memory Dimm,,
2,7,9/26/2005 9:13,9/26/2005 12:13,180,,Interconnect,
"""


def minutes(trace):
    faults = everything(trace)
    return ((faults.end_s - faults.start_s) / 60).tolist()


def test_lanls_failure_data_is_read_as_it_is(read):
    assert minutes(read(LANL, 49)) == [6, 180]
    assert minutes(read(LANL.replace("9/26/2005 12:13", ""), 49)) == [6, 180]


def test_the_user_can_name_the_columns(read):
    text = LANL.replace("nodenum,Prob Started,Prob Fixed,Down Time", "Box,Since,time,Lost")
    with pytest.raises(InputError, match=r"faults\.trace\.columns"):
        read(text, 49)
    assert minutes(read(text, 49, columns={"server": "box", "start": "Since", "end": "time"})) == [6, 180]
    by_duration = {"server": "Box", "start": "Since", "duration": "Lost"}
    assert minutes(read(text, 49, columns=by_duration, unit_s=60)) == [6, 180]
    with pytest.raises(InputError, match="'Mended'"):
        read(text, 49, columns=by_duration | {"end": "Mended"})


@pytest.mark.parametrize("row", ["2,,7/21/2005 1:00,7/21/2005 2:00,60,,,\n", "2,3,,7/21/2005 2:00,60,,,\n"])
def test_one_empty_cell_leaves_its_row_out_and_many_refuse_the_file(read, row):
    trace = read(LANL + row, 49)
    assert minutes(trace) == [6, 180] and any("left out, from line 4" in note for note in trace.notes)
    with pytest.raises(InputError, match="line 4"):
        read(LANL + 2 * row, 49)
