import random
import re

import pytest

from lightloom.base.errors import CheckError, InputError
from lightloom.collectives.replay import replay
from lightloom.formats.steps import read_schedule

SIZE = 2.0**20
GPU = """
  <gpu id="{rank}" i_chunks="2" o_chunks="0" s_chunks="0">
    <tb id="0" send="{peer}" recv="{peer}" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="{peer}" dstbuf="i" dstoff="{peer}" cnt="1" hasdep="0"/>
      <step s="1" type="rrcs" srcbuf="i" srcoff="{rank}" dstbuf="i" dstoff="{rank}" cnt="1" depid="-1"/>
      <step s="2" type="r" srcbuf="i" srcoff="{peer}" dstbuf="i" dstoff="{peer}" cnt="1" hasdep="1"/>
    </tb>
  </gpu>"""
PAIR = (
    '<algo name="pair" nchunksperloop="2" ngpus="2" coll="allreduce" inplace="1">'
    + GPU.format(rank=0, peer=1)
    + GPU.format(rank=1, peer=0)
    + "</algo>"
)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "pair.XML").write_bytes(text.encode(encoding))
        return read_schedule(tmp_path / "pair.XML", size_bytes=SIZE)

    return read


@pytest.mark.parametrize(
    ("name", "collective", "steps", "sent"),
    [
        ("astra-sim_custom_allreduce", "all-reduce", 14, 14),
        ("azure_ncv4_ag_hier_4_LL", "all-gather", 2, 3),
        ("azure_ncv4_ar_hier_12_Simple", "all-reduce", 3, 6),
        ("azure_ndv4_a2a2ll", "all-to-all", 1, 7),
        ("azure_ndv4_r48ll", "all-reduce", 14, 14),
        ("rccl_allreduce-allpairs-8n-ll-32tb", "all-reduce", 2, 14),
    ],
)
def test_shipped_algorithms_pass_the_replay(data, name, collective, steps, sent):
    schedule = read_schedule(data / "msccl" / f"{name}.xml", size_bytes=SIZE)
    replay(schedule)
    assert (schedule.collective, len(schedule.steps)) == (collective, steps)
    assert sum(step.transfers()[2].sum() for step in schedule.steps) == pytest.approx(sent * SIZE)


@pytest.mark.parametrize(
    ("attribute", "caveat"),
    [('proto="LL"', "50% of what is sent is data"), ('maxBytes="4096"', "only from 0 B to 4 KiB")],
)
def test_what_a_runtime_would_do_otherwise_is_said(read, attribute, caveat):
    with pytest.warns(UserWarning, match=caveat):
        read(PAIR.replace("<algo", f"<algo {attribute}"))


def test_no_element_is_passed_over(read):
    with pytest.raises(InputError, match="has <Step> where only <step>"):
        read(PAIR.replace('<step s="2"', '<Step s="2"'))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PAIR, "utf-8"),
        (PAIR.replace("\n", "\r\n"), "utf-8-sig"),
        (PAIR, "utf-16"),
        ('\n<?xml version="1.0"?><!-- mine -->' + PAIR.replace("allreduce", "All_Reduce"), "utf-8"),
    ],
)
def test_files_read_the_same_however_they_are_saved(read, text, encoding):
    schedule = read(text, encoding)
    replay(schedule)
    assert [(step.dst.tolist(), step.peak_bytes) for step in schedule.steps] == [([1], SIZE / 2)] * 2


def test_a_wrong_algorithm_loads_but_fails_the_replay(read):
    with pytest.raises(CheckError, match="rank 0, chunk 0 lacks the contribution of rank 0"):
        replay(read(PAIR.replace('"rrcs"', '"rcs"', 1)))


def test_a_race_is_found_even_where_the_replayed_order_would_be_right(data, read):
    text = (data / "msccl/rccl_allreduce-allpairs-8n-ll-32tb.xml").read_text()
    with pytest.raises(CheckError, match=r"gpu 0, tb 0, step \d+: races with gpu 0, tb 8, step 1"):
        read(text.replace('depid="8" deps="1"', 'depid="-1" deps="-1"', 1))


def test_an_unknown_collective_keeps_its_steps(read):
    schedule = read(PAIR.replace("allreduce", "custom"))
    assert (schedule.collective, len(schedule.steps), schedule.make_program) == ("custom", 2, None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<algo", '<!DOCTYPE algo [<!ENTITY a "b">]><algo', "DOCTYPE"),
        ("</algo>", "", "not valid XML"),
        ('ngpus="2"', 'ngpus="3"', "has 2 <gpu> elements"),
        ('gpu id="1"', 'gpu id="0"', 'no <gpu id="1">'),
        ('"rrcs"', '"rrcx"', "gpu 0, tb 0, step 1, type: 'rrcx' is not known"),
        ('type="r"', 'type="nop"', "gpu 1 sends 2 times to gpu 0, which receives 1"),
        ('cnt="1"', 'cnt="2"', "cnt differs"),
        ('cnt="1"', 'cnt="one"', "cnt='one'"),
        ('srcoff="1"', 'srcoff="2"', "do not fit in buffer i"),
        ('srcbuf="i"', 'srcbuf="x"', "not a buffer"),
        ('send="1"', 'send="-1"', "needs a peer"),
        ('depid="-1"', 'depid="0" deps="2"', "cycle"),
        ('depid="-1"', 'depid="0" deps="0"', "needs hasdep"),
        ('depid="-1"', 'depid="4" deps="0"', "does not exist"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(PAIR.replace(old, new, 1))


def test_no_edit_of_an_attribute_ends_in_a_traceback(read):
    rng, refused = random.Random(1), 0
    values = list(re.finditer(r'"[^"]*"', PAIR))
    for _ in range(400):
        at = rng.choice(values)
        new = rng.choice(["", "-1", "0", "1", "3", "s", "o", "re", "allgather", "9" * 30, "1000"])
        try:
            replay(read(f'{PAIR[: at.start()]}"{new}"{PAIR[at.end() :]}'))
        except (InputError, CheckError):
            refused += 1
    assert 200 < refused < 400
