"""Calculon's predictions for the runs that it can express: dense, on A100 or H100, with no context split."""

import json
import logging
import sys

_SYSTEMS = {"a100": "a100_80g", "h100": "h100_80g_nvl8"}


def speeds(runs, checkout):
    """Place of the run -> predicted over measured tokens a second."""
    sys.path.insert(0, str(checkout))
    from calculon import System
    from calculon.llm import Llm

    found = {}
    for place, run in enumerate(runs):
        if (
            run["experts"]
            or run["context"] != "1"
            or int(run["zero_or_fsdp"]) > 1
            or run["gpu"] not in _SYSTEMS
        ):
            continue
        system = json.loads((checkout / "systems" / f"{_SYSTEMS[run['gpu']]}.json").read_text())
        system["mem1"]["GiB"] = 1024  # These runs did fit.
        system["networks"][0]["must_be_filled"] = False
        system["networks"][1]["bandwidth"] = float(run["nic_gbps"]) / 8
        try:
            model, hardware = Llm(Llm.Application(_model(run)), logging.getLogger()), System(system)
            model.compile(hardware, Llm.Execution.from_json(_execution(run)))
            model.run(hardware)
        except (Llm.Error, AssertionError):
            continue
        found[place] = float(run["measured_step_s"]) / model.get_total_time()
    return found


def _model(run):
    """It knows no gate and no grouped heads, so the feed-forward width is set to give the same parameters."""
    hidden, heads, head_dim = (int(run[column]) for column in ("hidden", "heads", "head_dim"))
    width = int(run["ffn"]) * (2 + int(run["gated"])) // 2 - (heads - int(run["kv_heads"])) * head_dim
    shape = {"hidden": hidden, "feedforward": width, "attn_heads": heads, "attn_size": head_dim}
    return shape | {"seq_size": int(run["sequence"]), "num_blocks": int(run["layers"])}


def _execution(run):
    tensor, pipeline, data = (int(run[axis]) for axis in ("tensor", "pipeline", "data"))
    recompute = {"none": "none", "selective": "attn_only", "full": "full"}[run["recompute"]]
    return {
        **{"num_procs": int(run["gpus"]), "tensor_par": tensor, "pipeline_par": pipeline, "data_par": data},
        **{
            "tensor_par_net": int(tensor > 8),
            "pipeline_par_net": int(tensor * pipeline > 8),
            "data_par_net": int(int(run["gpus"]) > 8),
        },
        **{"batch_size": int(run["global_batch"]), "microbatch_size": int(run["micro_batch"])},
        "datatype": "float8" if run["precision"] == "fp8" else "float16",
        **{"fused_activation": True, "attention_type": "multihead", "activation_recompute": recompute},
        "pipeline_interleaving": int(run["interleave"]),
        "optimizer_sharding": run["zero_or_fsdp"] == "1" and data > 1,
        "tensor_par_comm_type": "rs_ag" if run["sequence_parallel"] == "1" else "ar",
        "tensor_par_overlap": "ring" if "tensor" in run["overlap"] and tensor > 1 else "none",
        "data_par_overlap": "data" in run["overlap"] and data > 1,
        **dict.fromkeys(
            ("seq_par_ag_redo", "weight_offload", "activations_offload", "optimizer_offload"), False
        ),
        "training": True,
    }
