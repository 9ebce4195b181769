"""A table of measured training runs, and each of its rows as a cluster file."""

import csv
from collections import defaultdict
from pathlib import Path

from lightloom.formats.cluster_file import read_cluster
from lightloom.spec.catalogue.software import SOFTWARE
from lightloom.spec.tiers import MAX_DOMAIN
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.place import place
from lightloom.workload.memory import peak_memory, with_recompute_settled

_RECOMPUTED = {
    **{"core_attn": "attention", "mla_up_proj": "latent", "layernorm": "norms", "moe_act": "activation"},
    **{"mlp": "feed-forward", "moe": "feed-forward", "shared_experts": "feed-forward", "per_op": "alternate"},
}
_LATENT = {"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64}


def read_runs(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [defaultdict(str, row) for row in csv.DictReader(file)]


def cases_of(runs):
    """One run for each case, from the middle of its range of sizes. The nanotron rows fit no model."""
    repeats = defaultdict(list)
    for run in runs:
        if run["measured_step_s"] and run["software"] != "nanotron":
            repeats[run["case"] or run["id"]].append(run)
    return [sorted(rows, key=lambda run: int(run["gpus"]))[len(rows) // 2] for rows in repeats.values()]


def family_of(run):
    """Cut-down copies of a model, and a GPU's variants, count as the same."""
    model = run["model"].removesuffix(f"-{run['layers']}L")
    return model, run["gpu"].split("-")[0] if not run["gpu"].startswith("tpu") else run["gpu"]


def source_of(run):
    return run["source"].split()[0]


def cluster_of(run):
    """The mapping that `lightloom.run` takes. It reads none of the measured columns."""
    domain = min(_count(run, "domain", 8), MAX_DOMAIN)
    nic_gbps = float(run["nic_gbps"] or 400)
    return {
        "job": _job(run),
        "gpus": {"count": _count(run, "gpus"), "kind": run["gpu"]},
        "scale_up": {"size": domain},
        "scale_out": {"topology": "clos", "bandwidth": f"{max(nic_gbps, 1):g} Gb/s"},
    }


def step_s(cluster):
    """What `run` gives, without its fault campaign."""
    _, job = place(cluster)
    return job.time_s(plan_circuits(job).planned)


def predict(run):
    cluster = read_cluster(cluster_of(run))
    memory = peak_memory(with_recompute_settled(cluster.job, cluster.gpus.kind))
    return {"step_s": step_s(cluster), "memory_bytes": memory.total_bytes}


def _count(run, column, default=0):
    return int(float(run[column] or default))


def _job(run):
    degrees = {axis: _count(run, axis, 1) for axis in ("tensor", "context", "pipeline", "data", "expert")}
    degrees |= {name: _count(run, name) for name in ("expert_tensor", "shard") if _count(run, name)}
    # A stack that the catalogue lacks is timed as the one with no kernels of its own.
    software = run["software"] if run["software"] in SOFTWARE else "torch-native"
    overlap = run["overlap"].split(";") if run["overlap"] else ["data", "pipeline", "context"]
    graphs = run["cuda_graphs"] or "none"
    job = {
        "model": _model(run),
        "parallel": degrees,
        "sequence": _count(run, "sequence"),
        "batch": _count(run, "global_batch"),
        "micro_batch": _count(run, "micro_batch", 1),
        "interleave": _count(run, "interleave", 1) if degrees["pipeline"] > 1 else 1,
        "precision": _precision(run),
        "recompute": run["recompute"] or "auto",
        "zero": _count(run, "zero_or_fsdp", 1),
        "overlap": overlap + ["tensor-gradients"] * software.startswith("megatron"),
        "software": software,
        "dispatcher": run["dispatcher"] or "alltoall",
        "routing": "balanced" if "balanced" in run["notes"] else "skewed",
        "multi_token": _count(run, "mtp"),
        "cuda_graphs": {"none": "none", "layer": "full", "full": "full"}.get(graphs, "attention"),
        "flash_attention": bool(_count(run, "flash", 1)),
        "sequence_parallel": bool(_count(run, "sequence_parallel", 1)),
        "offload": 0.5 if "offload" in run["notes"] else 0,
    }
    if run["recompute"] == "selective":
        modules = (run["recompute_modules"] or "core_attn").split("+")
        job["recomputed"] = [_RECOMPUTED.get(module, "activation") for module in modules]
        if software == "maxtext":  # Its policies name what is kept, and all else is worked out again.
            job["recomputed"] += ["norms", "output"]
    if "NeMo" in run["framework"] or "Bridge" in run["framework"]:  # Their performance recipes set these.
        job |= {"gradients": "bf16", "optimizer_bytes": 10}  # The master copy keeps only what bf16 lacks.
    if "dualpipe" in f"{run['framework']} {run['notes']}".lower():
        job["schedule"] = "dualpipe"
    return job


def _precision(run):
    if run["precision"] == "fp8":
        return "fp8" if run["fp8_recipe"] in ("", "tensor") else "mxfp8"
    return "fp4" if run["precision"].endswith("fp4") else run["precision"]


def _model(run):
    columns = {
        **{"num_hidden_layers": "layers", "hidden_size": "hidden", "intermediate_size": "ffn"},
        **{"num_attention_heads": "heads", "num_key_value_heads": "kv_heads", "head_dim": "head_dim"},
        **{"vocab_size": "vocab", "num_experts": "experts", "num_experts_per_tok": "top_k"},
        **{"moe_intermediate_size": "expert_ffn", "n_shared_experts": "shared_experts"},
        "first_k_dense_replace": "dense_layers",
    }
    config = {field: _count(run, column) for field, column in columns.items()}
    config |= _LATENT | {"v_head_dim": 128} if _count(run, "mla") else {}
    family = "llama" if _count(run, "gated", 1) else "gpt2"
    return config | {
        "name": run["model"],
        "model_type": family,
        "tie_word_embeddings": bool(_count(run, "tied")),
    }
