"""The roofline and the network's constants against timed kernels, collectives and expert dispatch."""

import csv
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from benchmarks.inputs import DATA
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.iteration import Chunk, Collective, Compute, Fanout, Group, Iteration, Stage
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.spec.catalogue.parts import GPUS
from lightloom.study.place import loaded_network
from lightloom.workload.layout import Layout
from lightloom.workload.operators import Operators
from lightloom.workload.roofline import MEMORY_SHARE, Roofline

_SHARES = {"bfloat16": ("matrix", 2), "fp8": ("fp8", 1), "fp8_block": ("mxfp8", 1), "nvfp4": ("fp4", 0.5)}
_TRAINING_TOKENS = range(2048, 16_385)  # on one GPU, in one micro-batch
_COLLECTIVES = {"all_gather": "all-gather", "reduce_scatter": "reduce-scatter", "alltoall": "all-to-all"}


def rows_of(name):
    with (DATA / "kernels" / f"{name}.csv").open(encoding="utf-8") as file:
        return [
            {
                column: float(cell) if cell[0].isdigit() else cell.removesuffix("_sxm")
                for column, cell in row.items()
            }
            for row in csv.DictReader(file)
        ]


def _burst(gpu, share):
    rate = gpu.flops * share
    return Roofline(
        wide_flops=rate,
        narrow_flops=rate,
        attention_flops=rate,
        bytes_per_s=gpu.memory_bytes_per_s * MEMORY_SHARE,
    )


def _columns(rows, *names):
    return np.array([[row[name] for name in names] for row in rows]).T


def _best(ratios, *start):
    """The share that brings the ratios of predicted to measured time nearest to 1, and the errors then."""
    best = least_squares(lambda x: np.log(ratios(*x)), start, bounds=(0, 100), loss="soft_l1", f_scale=0.05)
    return float(best.x[0]), np.expm1(best.fun)


def _product_share(gpu, rows, operand):
    m, n, k, latency_ms = _columns(rows, "m", "n", "k", "latency")

    def ratios(share, cast_us=0.0):
        """Timings in 8 or 4 bits include the input's cast, whose fixed cost belongs to that library."""
        roofline = _burst(gpu, share)
        cast_s = (operand < 2) * (cast_us / 1e6 + roofline.stream_s((2 + operand) * m * k))
        return (
            (roofline.product_s(2 * m * n * k, operand * (m + n) * k + 2 * m * n, narrow=False) + cast_s)
            / latency_ms
            * 1e3
        )

    return _best(ratios, *([1.0, 5.0] if operand < 2 else [1.0]))


def _attention_share(gpu, rows):
    batch, length, heads, latency_ms = _columns(rows, "batch_size", "isl", "num_heads", "latency")
    return _best(
        lambda share: (
            _burst(gpu, share).attention_s(batch * length * heads, length / 2, 256) / latency_ms * 1e3
        ),
        1.0,
    )


def fitted_shares():
    """(GPU, field of `Kernels`) -> its value, and the errors left."""
    products, found = [row for row in rows_of("gemm") if row["m"] in _TRAINING_TOKENS], {}
    attention = [
        row
        for row in rows_of("attention_forward")
        if row["isl"] in _TRAINING_TOKENS and row["head_dim"] == 128
    ]
    for name, gpu in GPUS.items():
        for dtype, (share, operand) in _SHARES.items():
            if rows := [row for row in products if (row["gpu"], row["gemm_dtype"]) == (name, dtype)]:
                found[name, share] = _product_share(gpu, rows, operand)
        if rows := [row for row in attention if row["gpu"] == name]:
            found[name, "attention"] = _attention_share(gpu, rows)
    return found


def expert_errors():
    """One GPU's share of a fused layer of evenly loaded experts, in 16 bits. It is in no fit."""
    errors = []
    for row in rows_of("moe_forward"):
        if (row["moe_dtype"], row["distribution"]) == ("bfloat16", "balanced") and row["num_tokens"] >= 4096:
            gpu, hidden, width = GPUS[row["gpu"]], row["hidden_size"], row["inter_size"]
            roofline, gated = _burst(gpu, gpu.kernels.matrix), "nongated" not in row["kernel_source"]
            held, each = (
                row["num_experts"] / row["moe_ep_size"],
                row["num_tokens"] * row["topk"] / row["num_experts"],
            )
            seconds = roofline.stream_s(2 * held * each * ((2 + gated) * width + 2 * hidden))
            for inputs, outputs in ((hidden, (1 + gated) * width), (width, hidden)):
                moved_bytes = 2 * (each * (inputs + outputs) + inputs * outputs)
                seconds += held * roofline.product_s(2 * each * inputs * outputs, moved_bytes, narrow=False)
            errors.append(seconds / row["latency"] * 1e3 - 1)
    return errors


def _cluster(gpu, gpus, domain, **job):
    job = {"model": "llama-3.1-8b", "parallel": {}} | job
    network = {"scale_up": {"size": domain}, "scale_out": {"topology": "clos"}}
    return read_cluster({"job": job, "gpus": {"count": int(gpus), "kind": gpu}} | network)


def _alone_s(cluster, kind, size_bytes, kernel_s, fanout=None):
    """One collective among all the GPUs, through the same engine as a job's."""
    everyone = Group.of("all", (cluster.gpus.count, 1))
    ops = Collective(kind, kind, size_bytes, everyone, fanout=fanout), Compute("kernel", float(kernel_s))
    iteration = Iteration(ranks=cluster.gpus.count, stages=(Stage((Chunk(ops),)),))
    job = PlacedJob(iteration, loaded_network(cluster, iteration))
    return job.time_s(job.packet_costs())


def collective_errors():
    """Inside one server, from 8 MiB up."""
    errors = []
    for row in (row for row in rows_of("nccl") if row["message_size"] >= 2**22):
        cluster = _cluster(row["gpu"], row["num_gpus"], 8)
        kind = _COLLECTIVES.get(row["op_name"], "all-reduce")
        call_s = _burst(cluster.gpus.kind, 1).collective_s(2 * row["message_size"], row["num_gpus"])
        errors.append(_alone_s(cluster, kind, 2 * row["message_size"], call_s) / row["latency"] * 1e3 - 1)
    return errors


def _operators(row, gpus, domain, dispatcher, *, tokens, experts, active):
    model = {"hidden_size": row["hidden_size"], "num_experts": experts, "num_experts_per_tok": active}
    model |= {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 1, "vocab_size": 1}
    job = {"model": model, "parallel": {"expert": gpus}, "sequence": tokens, "dispatcher": dispatcher}
    cluster = _cluster(row["gpu"], gpus, domain, **job)
    return cluster, Operators(cluster.job, cluster.gpus.kind, Layout.of(cluster.job))


def deepep_errors():
    """Tokens leave in 8 bits and return in 16, and each goes to at most four servers. H200 repeats H100."""
    errors = []
    for row in rows_of("deepep"):
        if row["num_token"] in _TRAINING_TOKENS and row["gpu"] != "h200":
            servers, shape = int(row["node_num"]), {"experts": row["num_experts"], "active": row["num_topk"]}
            cluster, operators = _operators(row, 8 * servers, 8, "deepep", tokens=row["num_token"], **shape)
            experts = replace(cluster.job.model.experts, groups=servers, active_groups=min(servers, 4))
            fanout = Fanout(experts.active, experts.groups, experts.active_groups)
            for name, value_bytes in (("dispatch", 1), ("combine", 2)):
                size_bytes = operators.routed_values(experts) * value_bytes
                kernel_s = operators.exchange_s(experts, value_bytes)
                errors.append(
                    _alone_s(cluster, "all-to-all", size_bytes, kernel_s, fanout)
                    / row[f"{name}_transmit_us"]
                    * 1e6
                    - 1
                )
    return errors


def nvl72_errors():
    """These timings send a token to as many GPUs as it can have experts on, so few copies merge."""
    errors, value_bytes = [], {"bfloat16": 2, "fp8": 1, "nvfp4": 0.5625}
    for row in rows_of("nvl72_alltoall"):
        name, gpus = row["op_name"].removeprefix("alltoall_"), int(row["moe_ep_size"])
        if row["num_tokens"] in _TRAINING_TOKENS and name in ("dispatch", "combine"):
            shape = {"experts": row["num_experts"], "active": min(row["topk"], gpus)}
            cluster, operators = _operators(row, gpus, 72, "hybridep", tokens=row["num_tokens"], **shape)
            experts = cluster.job.model.experts
            each = value_bytes[row["moe_dtype"]] if name == "dispatch" else 2
            # The timed kernels also read each copy, which a job's model counts as sorting.
            size_bytes = operators.routed_values(experts) * each
            kernel_s = operators.exchange_s(experts, each) + operators.roofline.stream_s(size_bytes)
            errors.append(_alone_s(cluster, "all-to-all", size_bytes, kernel_s) / row["latency"] * 1e3 - 1)
    return errors


def errors():
    fits = fitted_shares().items()
    return {
        "Matrix products": np.concatenate([left for (_, share), (_, left) in fits if share != "attention"]),
        "Attention": np.concatenate([left for (_, share), (_, left) in fits if share == "attention"]),
        "Layers of experts": expert_errors(),
        "Collectives in a server": collective_errors(),
        "DeepEP dispatch and combine": deepep_errors(),
        "NVL72 dispatch and combine": nvl72_errors(),
    }
