"""The iteration model against published figures: parameter counts, and the Llama 3 paper's Table 4."""

from benchmarks.inputs import DATA
from lightloom.formats.cluster_file import read_cluster
from lightloom.formats.workloads.hf_config import read_config
from lightloom.study.place import place
from lightloom.workload.operators import model_flops

PUBLISHED_PARAMETERS = {
    "meta-llama--Meta-Llama-3.1-70B": 70.6e9,
    "meta-llama--Meta-Llama-3.1-405B": 405e9,
    "mistralai--Mixtral-8x7B-v0.1": 46.7e9,
    "deepseek-ai--DeepSeek-V3": 671e9,
}
# (context, data, sequence, sequences for each replica), and the TFLOP/s that a GPU reached.
TABLE_4 = {(1, 64, 8192, 32): 430, (1, 128, 8192, 16): 400, (16, 8, 131_072, 16): 380}


def llama_tflops(row, software):
    """On the paper's cluster: NVLink servers, and 400 Gb/s pods of 3,072 GPUs, oversubscribed 7 to 1."""
    context, data, sequence, each = row
    job = {
        "model": "llama-3.1-405b",
        "parallel": {"tensor": 8, "context": context, "pipeline": 16, "data": data, "order": "tp-cp-pp-dp"},
        "sequence": sequence,
        "batch": each * data,
        "interleave": 8,
        "recompute": "none",
        "overlap": ["data", "pipeline"],  # the paper's gather of keys and values is not hidden
        "software": software,
    }
    scale_out = {"pod": 3072, "oversubscription": 7, "switch": "fat-tree"}
    cluster = read_cluster({"job": job, "gpus": {"count": 128 * context * data}, "scale_out": scale_out})
    _, job = place(cluster)
    return model_flops(cluster.job) / job.time_s(job.packet_costs()) / cluster.gpus.count / 1e12


def main():
    for name, published in PUBLISHED_PARAMETERS.items():
        counted = read_config(DATA / "model-configs" / f"{name}_config.json").parameters()
        print(
            f"{name:34} {counted / 1e9:7.2f} B against {published / 1e9:g} B: {counted / published - 1:+.2%}"
        )
    for row, published in TABLE_4.items():
        for software in ("megatron-core", "torch-native"):  # The paper's own stack is not public.
            modelled = llama_tflops(row, software)
            error = modelled / published - 1
            print(f"{row!s:24} {software:14} {modelled:.0f} TFLOP/s against {published}: {error:+.1%}")


if __name__ == "__main__":
    main()
