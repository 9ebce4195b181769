"""The figures of docs/validation/choosing-a-fabric.md, and the speed of the search.

Commands: race CALCULON_CHECKOUT | auto | small [PROBLEMS] | sweeps | search JOBS GPUS [EFFORT]
"""

import json
import logging
import resource
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.accuracy.runs import predict, read_runs
from benchmarks.accuracy.scores import sweeps as sweeps_of
from benchmarks.inputs import DATA
from lightloom import InputError, design
from lightloom.formats.cluster_file import read_cluster
from lightloom.options.design import DesignOptions
from lightloom.report.study.design import design_blocks
from lightloom.report.terminal import print_blocks
from lightloom.sim.analytic.layouts import layout_times_s
from lightloom.study.design.auto import fastest_layout
from lightloom.study.design.families import families
from lightloom.study.design.layouts import layout_keys, needed_bytes, open_layouts, with_layout
from lightloom.study.design.pricing import Pricer
from lightloom.study.design.problem import read_problem
from lightloom.study.place import loaded
from lightloom.study.run import study_cluster

MODELS = {
    "dense": {"model": "llama-3.1-405b", "sequence": 8192},
    "experts": {"model": "deepseek-v3", "sequence": 4096, "precision": "fp8", "dispatcher": "deepep"},
}
_BATCHES = {"dense": (2048, 8), "experts": (16_384, 1)}  # the least, and the GPUs for each further sequence
_PACKETS = {"scale_out": {"topology": "clos"}}


def job_of(name, gpus):
    least, gpus_each = _BATCHES[name]
    return MODELS[name] | {"batch": max(least, gpus // (gpus_each if gpus_each > 1 else 2))}


def timed(work):
    start_s = time.process_time()
    return work(), time.process_time() - start_s


def race(checkout, batch="2048"):
    """GPT-3 175B on 4,096 A100s. Each side counts only layouts that fit in memory and get a time."""
    sys.path.insert(0, checkout)
    from calculon import System
    from calculon.llm import Llm

    def cluster_of(model, gpus):
        job = {"model": model, "sequence": 2048, "batch": int(batch), "parallel": "auto"}
        return read_cluster({"job": job, "gpus": {"count": gpus, "kind": "a100"}} | _PACKETS)

    def priced(cluster):
        table = open_layouts(cluster)
        table = table.take(needed_bytes(table) <= cluster.gpus.memory_bytes)
        return table, layout_times_s(loaded(cluster), table)

    small = cluster_of("llama-3.1-8b", 2)
    priced(small)  # loads the kernel, and shares no pipeline with the race
    (table, _), ours_s = timed(lambda: priced(cluster_of("gpt-3-175b", 4096)))

    application = Llm.Application(json.loads(Path(checkout, "models/gpt3-175B.json").read_text()))
    system, spent_s = System(json.loads(Path(checkout, "systems/a100_80g.json").read_text())), []
    for row in np.random.default_rng(0).permutation(len(table)):
        keys = layout_keys(table, row)
        if "context" in keys["parallel"] or keys["schedule"] != "1f1b" or keys["zero"] > 1:
            continue
        start_s = time.process_time()
        try:
            model = Llm(application, logging.getLogger())
            model.compile(system, Llm.Execution.from_json(_execution(keys)))
            model.run(system)
            model.get_total_time()
        except (Llm.Error, AssertionError):
            continue
        spent_s.append(time.process_time() - start_s)
        if len(spent_s) == 500:
            break
    ours, theirs = len(table) / ours_s, len(spent_s) / sum(spent_s)
    print(f"Lightloom: {len(table):,} layouts, {ours:,.0f} a CPU second")
    print(f"Calculon: {len(spent_s):,} of them, {theirs:,.0f} a CPU second. Ratio: {ours / theirs:.0f}")


def _execution(keys):
    tensor, pipeline, data = (keys["parallel"].get(axis, 1) for axis in ("tensor", "pipeline", "data"))
    off = ("seq_par_ag_redo", "weight_offload", "activations_offload", "optimizer_offload")
    return dict.fromkeys(off, False) | {
        **{"num_procs": 4096, "tensor_par": tensor, "pipeline_par": pipeline, "data_par": data},
        **{"tensor_par_net": int(tensor > 8), "pipeline_par_net": 1, "data_par_net": 1},
        **{"batch_size": keys["batch"], "microbatch_size": keys["micro_batch"], "datatype": "float16"},
        **{"fused_activation": True, "attention_type": "multihead", "training": True},
        "activation_recompute": keys["recompute"].replace("selective", "attn_only"),
        **{"pipeline_interleaving": keys["interleave"], "optimizer_sharding": data > 1},
        **{"tensor_par_comm_type": "rs_ag", "tensor_par_overlap": "none", "data_par_overlap": data > 1},
    }


def auto():
    fastest_layout(read_cluster({"job": {"model": "llama-3.1-8b", "parallel": "auto"}, "gpus": {"count": 8}}))
    for (fabric, sections), name in product({"packets": _PACKETS, "MEMS between pods": {}}.items(), MODELS):
        content = {"job": job_of(name, 16_384) | {"parallel": "auto"}, "gpus": {"count": 16_384}} | sections
        found, spent_s = timed(lambda content=content: fastest_layout(read_cluster(content)))
        print(f"{name}, {fabric}: {found.iteration_s:.3f} s an iteration, found in {spent_s:.2f} CPU s")


def small_problem(seed):
    """Few enough candidates to run them all: some keys of the layout and of the fabric are left open."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    gpus, model = pick(32, 64), pick("llama-3.1-8b", "mixtral-8x7b")
    job = {"model": model, "sequence": pick(2048, 4096), "batch": gpus * pick(1, 2), "micro_batch": 1}
    job |= {"interleave": 1, "schedule": "1f1b", "zero": 1, "recompute": pick("none", "selective")}
    fixed = {"context": 1, "order": "tensor, expert, context, data, pipeline"}
    job["parallel"] = fixed | (
        {"tensor": pick(1, 2), "pipeline": 4} if "mixtral" in model else {"pipeline": pick(1, 2, 4)}
    )
    up, out = (
        {"topology": "switched", "size": 8},
        {"bandwidth": pick("100 Gb/s", "400 Gb/s"), "link": "pluggable"},
    )
    kind = seed % 3
    if kind == 0:
        out |= {"topology": "clos", "planes": 1, "radix": pick(16, 32)}
    elif kind == 1:
        out |= {
            "topology": "direct-connect",
            "switch": "mems",
            "circulators": False,
            "optics": "fr4",
            "planes": 1,
        }
    else:
        out |= {"oversubscription": 2, "pod": 16, "planes": 1, "switch": "electrical", "radix": 16}
        up = {"size": 8, "ports": 4}
    size = {"count": gpus, "kind": pick("h100", "h200", "b200"), "spare_servers": 2}
    return {"job": job, "gpus": size, "scale_up": up, "scale_out": out, "runs": 30}


def least_usd(content):
    """Of every choice of hardware with every layout, each with planned circuits and its campaign."""
    problem, found = read_problem(DesignOptions(content)), {}
    for family in families(problem):
        for choice in product(*(range(len(options)) for _, options in family.dimensions)):
            try:
                hardware = Pricer(problem).hardware(family.hardware(choice), content["gpus"]["count"])
                whole = read_cluster(problem.content(problem.workloads[0], hardware))
            except InputError:
                continue
            table = open_layouts(whole)
            for row in range(len(table)):
                if (key := repr((hardware, row))) not in found:
                    found[key] = _usd(whole, layout_keys(table, row))
    return min(found.values()), len(found)


def _usd(whole, keys):
    try:
        study = study_cluster(with_layout(whole, keys), baselines=False)
    except InputError:
        return np.inf
    return study.design.usd_per_million_tokens() if study.buildable else np.inf


def small(problems="30"):
    gaps = []
    for seed in range(int(problems)):
        content = small_problem(seed)
        least, candidates = least_usd(content)
        gaps.append(
            design(content, workers=1).best.usd_per_million_tokens / least - 1 if least < np.inf else np.nan
        )
        print(f"seed {seed}: {candidates} candidates, {gaps[-1]:+.3%}", flush=True)
    print(f"{np.sum(np.array(gaps) <= 0.005)} of {len(gaps)} within 0.5%; the worst is {np.nanmax(gaps):.3%}")


def sweeps():
    """How far the layout that the model ranks first is from the fastest that was measured."""
    runs = [
        run for run in read_runs(DATA / "training-runs/training_runs.csv") if run["software"] != "nanotron"
    ]
    gaps = []
    for places in sweeps_of(runs):
        measured = np.array([float(runs[place]["tokens_per_s_per_gpu"]) for place in places])
        ratios = [float(runs[place]["measured_step_s"]) / predict(runs[place])["step_s"] for place in places]
        gaps.append(1 - measured[np.argmax(measured * ratios)] / measured.max())
        print(f"{runs[places[0]]['sweep']}: {len(places)} layouts, {gaps[-1]:.1%}")
    print(f"{np.sum(np.array(gaps) <= 0.05)} of {len(gaps)} within 5%")


def search(jobs, gpus, effort="1", kind="h100"):
    """JOBS is dense, experts, or both with a comma. It runs in one process, so that its CPU time is whole."""
    size = {"count": int(gpus), "kind": kind}
    files = [{"job": job_of(name, int(gpus)), "gpus": size, "runs": 30} for name in jobs.split(",")]
    found, spent_s = timed(lambda: design(files, effort=float(effort), workers=1))
    print_blocks(list(design_blocks(found)))
    for each in (*found.designs, *found.without_caveats.designs):
        print(f"{each.family}: {each.usd_per_million_tokens:.5g}; {each.scale_up}; {each.scale_out}")
    print(f"{spent_s:.0f} CPU s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    {each.__name__: each for each in (race, auto, small, sweeps, search)}[sys.argv[1]](*sys.argv[2:])
