"""`parallel: auto`, and the batch of layouts that it times."""

import numpy as np
import pytest

from lightloom import InputError, run
from lightloom.formats.cluster_file import read_cluster
from lightloom.sim.analytic.layouts import layout_times_s
from lightloom.study.design.auto import fastest_layout, timed
from lightloom.study.design.layouts import keys_of, layout_keys, open_layouts, with_layout
from lightloom.study.place import loaded, place
from lightloom.workload.memory import peak_memory

PACKETS = {"scale_out": {"topology": "clos"}}


def cluster(gpus=64, sections=PACKETS, **job):
    job = {"model": "llama-3.1-8b", "parallel": "auto", "batch": 128} | job
    return {"job": job, "gpus": {"count": gpus}, "runs": 4, "days": 2, **sections}


@pytest.mark.parametrize(
    "content",
    [
        cluster(),
        cluster(48, batch=96, overlap="tensor, data, pipeline", precision="fp8"),
        cluster(128, PACKETS | {"scale_up": {"size": 72}}, model="mixtral-8x7b", dispatcher="deepep"),
        cluster(256, model="deepseek-v3", batch=512, sequence=2048, multi_token=1, overlap=False),
    ],
)
def test_the_batch_agrees_with_the_engine(content):
    whole = read_cluster(content)
    table = open_layouts(whole)
    table = table.take(np.random.default_rng(0).choice(len(table), 25))
    jobs = (place(with_layout(whole, layout_keys(table, row)))[1] for row in range(len(table)))
    errors = layout_times_s(loaded(whole), table) / [job.time_s(job.packet_costs()) for job in jobs] - 1
    assert np.median(np.abs(errors)) < 1e-3
    assert np.abs(errors).max() < 0.015


@pytest.mark.parametrize("sections", [PACKETS, {"scale_out": {"pod": 8, "uplinks": 2, "topology": "clos"}}])
def test_auto_finds_what_timing_every_layout_finds(sections):
    fixed = {"micro_batch": 1, "interleave": 1, "schedule": "1f1b", "zero": 1, "recompute": "none"}
    whole = read_cluster(cluster(32, sections, batch=32, **fixed))
    table = open_layouts(whole)
    layouts = (with_layout(whole, layout_keys(table, row)) for row in range(len(table)))
    fitting = [each for each in layouts if peak_memory(each.job).total_bytes <= whole.gpus.memory_bytes]
    assert 10 < len(fitting) < len(table)
    assert fastest_layout(whole).iteration_s <= 1.003 * min(timed(each).iteration_s for each in fitting)


def test_the_chosen_layout_written_out_gives_the_same_run():
    study = run(cluster())
    again = run(cluster(**study.to_dict()["fabrics"]["design"]["layout"]))
    assert study.buildable
    assert again.design.usd_per_million_tokens() == study.design.usd_per_million_tokens()
    assert run(cluster(parallel={"tensor": 8, "pipeline": 2})).iteration_s > 1.1 * study.iteration_s


def test_stated_keys_stay():
    stated = cluster(parallel={"auto": True, "tensor": 4, "pipeline": 2}, schedule="1f1b", micro_batch=2)
    keys = keys_of(place(read_cluster(stated))[0].job)
    assert (keys["parallel"]["tensor"], keys["parallel"]["pipeline"]) == (4, 2)
    assert (keys["schedule"], keys["micro_batch"]) == ("1f1b", 2)


def test_a_baseline_gets_its_own_layout():
    thin = {"scale_out": {"topology": "clos", "pod": 8, "uplinks": 1}}
    fabrics = run(cluster(sections=thin, batch=64)).fabrics
    assert fabrics["fat-tree"].layout != fabrics["design"].layout
    stuck = run(cluster(sections=thin, **fabrics["design"].layout)).fabrics["fat-tree"]
    assert fabrics["fat-tree"].usd_per_million_tokens() < stuck.usd_per_million_tokens()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (cluster(8, model="llama-3.1-405b"), "GPU memory is short"),
        (cluster(67, batch=1), "no layout shares"),
        (cluster(compute="1 s"), "holds for one layout only"),
        (cluster(measured={"step": "2 s"}), "the layout of the run that was measured"),
    ],
)
def test_refusals(content, message):
    with pytest.raises(InputError, match=message):
        run(content)
