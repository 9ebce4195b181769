"""The block that mixes tokens in one layer of a Hugging Face `config.json`."""

from dataclasses import replace
from typing import Literal

from lightloom.base.errors import suggestion
from lightloom.formats.workloads.hf_fields import Fields
from lightloom.model.transformer import Attention, Matrix, Reach

Kind = Literal["full", "sliding", "chunked", "linear", "state-space"]
_KINDS: dict[str, Kind | None] = {
    **dict.fromkeys(("full_attention", "deepseek_sparse_attention", "attention", "*"), "full"),
    **dict.fromkeys(("mamba", "M"), "state-space"),
    **dict.fromkeys(("moe", "mlp", "E", "-")),
    "sliding_attention": "sliding",
    "chunked_attention": "chunked",
    "linear_attention": "linear",
}
_LISTS = ("layer_types", "layers_block_type", "hybrid_override_pattern")
# Families whose code, not their config, says that every so-manyth layer sees the whole sequence.
_FULL_EVERY = {"gemma2": 2, "gemma3_text": 6, "cohere2": 4, "llama4_text": 4, "llama4": 4}


def listed_type(config: Fields, layer: int) -> str | None:
    """What the config's list of layers calls this one."""
    name = next((name for name in _LISTS if config.values.get(name)), None)
    listed = str(config.of_layer(name, layer)) if name else None
    if listed is not None and listed not in _KINDS:
        raise config.refusal(f"{name} has the unknown {listed[:40]!r}. {suggestion(listed[:40], _KINDS)}")
    return listed


def read_attention(config: Fields, layer: int) -> Attention | None:
    kind = _kind(config, layer)
    if kind is None:
        return None
    if kind == "linear":
        return _linear(config)
    if kind == "state-space":
        return _state_space(config)
    attention = _softmax(config, layer, kind)
    reach = _reach(config, layer, kind)
    matrices = attention.matrices
    if any(config.values.get(f"{name}_output_gate") for name in ("attn", "attention", "mla_use")):
        matrices += (Matrix(config.hidden, attention.heads * attention.value_dim, "outputs"),)
    if reach.index_width:
        matrices += (Matrix(config.optional("q_lora_rank") or config.hidden, reach.index_width, "neither"),)
    return replace(attention, reach=reach, matrices=matrices)


def _kind(config: Fields, layer: int) -> Kind | None:
    if listed := listed_type(config, layer):
        return _KINDS[listed]
    if config.inner("block_configs", layer).inner("attention").values.get("no_op"):
        return None
    if linear_layers := config.inner("linear_attn_config").listed("kda_layers"):
        return "linear" if layer + 1 in linear_layers else "full"
    if not config.of_layer("attn_type_list", layer, True):
        return "linear"
    if config.family == "mamba2":
        return "state-space"
    if attention_layers := config.listed("attn_layer_indices"):
        return "full" if layer in attention_layers else "state-space"
    if period := config.optional("attn_layer_period"):
        return "full" if layer % period == config.size("attn_layer_offset", default=0) else "state-space"
    every = config.optional("full_attention_interval", "sliding_window_pattern") or _FULL_EVERY.get(
        config.family
    )
    if (every and (layer + 1) % every == 0) or not config.of_layer("hybrid_layer_pattern", layer, True):
        return "full"
    if config.values.get("linear_num_value_heads"):
        return "linear"
    first_sliding = config.size("max_window_layers", default=0)
    if config.optional("sliding_window") and config.values.get("use_sliding_window", True):
        return "sliding" if layer >= first_sliding else "full"
    return "chunked" if config.optional("attention_chunk_size") else "full"


def _softmax(config: Fields, layer: int, kind: Kind) -> Attention:
    hidden = config.hidden

    def names(*usual: str) -> tuple[str, ...]:
        """Some families size their sliding layers, or their full ones, apart from the others."""
        name = usual[0]
        global_name = name.replace("num_", "num_global_") if name.startswith("num_") else f"global_{name}"
        return (f"swa_{name}" if kind == "sliding" else global_name, *usual)

    usual = ("num_attention_heads", "n_head", "n_heads", "num_heads")
    heads = config.optional(*names(*usual)) or config.size(*usual)
    if kv_rank := config.optional("kv_lora_rank"):
        return Attention.latent(
            hidden,
            heads=heads,
            query_rank=config.size("q_lora_rank", default=0),
            kv_rank=kv_rank,
            plain_dim=config.size("qk_nope_head_dim"),
            rotary_dim=config.size("qk_rope_head_dim", default=0),
            value_dim=config.size("v_head_dim"),
        )
    head_dim = config.size(
        *names("head_dim", "attention_head_dim", "kv_channels"), default=max(1, hidden // heads)
    )
    if config.optional("o_lora_rank"):
        return _low_rank_output(config, heads, head_dim)
    in_group = config.inner("block_configs", layer).inner("attention").size("n_heads_in_group", default=1)
    kv_heads = 1 if config.values.get("multi_query") else max(1, heads // in_group)
    kv_heads = config.inner("attn_config").size("kv_n_heads", default=kv_heads)
    # Falcon's first layout has one key head whatever its num_kv_heads says.
    if not config.values.get("multi_query") or config.values.get("new_decoder_architecture"):
        kv_heads = config.size(*names("num_key_value_heads", "num_kv_heads"), default=kv_heads)
    attention = Attention.grouped(
        hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        value_dim=config.optional(*names("v_head_dim")),
    )
    if kind == "full" and config.values.get("attention_k_eq_v"):
        kv_width = attention.kv_width // 2
        inward = Matrix(hidden, heads * head_dim + kv_width, "outputs")
        return replace(attention, kv_width=kv_width, matrices=(inward, attention.matrices[-1]))
    return attention


def _low_rank_output(config: Fields, heads: int, head_dim: int) -> Attention:
    """DeepSeek-V4's: one head serves as key and value, and groups of heads leave through a low rank."""
    hidden, query_rank, rank = config.hidden, config.size("q_lora_rank"), config.size("o_lora_rank")
    matrices = (
        Matrix(hidden, query_rank + head_dim, "neither"),
        Matrix(query_rank, heads * head_dim, "outputs"),
        Matrix(heads * head_dim, rank, "inputs"),
        Matrix(config.size("o_groups", default=1) * rank, hidden, "inputs"),
    )
    return Attention(heads=heads, key_dim=head_dim, value_dim=head_dim, kv_width=head_dim, matrices=matrices)


def _reach(config: Fields, layer: int, kind: Kind) -> Reach:
    index_width = config.size("index_n_heads", default=0) * config.size("index_head_dim", default=0)
    if config.listed("compress_ratios"):
        ratio = Fields(config.where, {"compress_ratios": config.of_layer("compress_ratios", layer)})
        reach = Reach(window=config.size("sliding_window"), summary=ratio.optional("compress_ratios"))
        # Only the layers with fine summaries have too many to read them all.
        is_indexed = reach.summary is not None and reach.summary <= 4
        return (
            replace(reach, selected=config.size("index_topk"), index_width=index_width)
            if is_indexed
            else reach
        )
    if chosen := config.optional("index_topk"):
        is_shared = config.of_layer("indexer_types", layer) == "shared"
        return Reach(window=chosen, index_width=0 if is_shared else index_width)
    sparse = config.inner("sparse_attention_config")
    if sparse.values.get("use_sparse_attention") and sparse.of_layer("sparse_attention_freq", layer, True):
        return Reach(
            window=sparse.size("sparse_topk_blocks") * sparse.size("sparse_block_size"),
            index_width=sparse.size("sparse_num_index_heads") * sparse.size("sparse_index_dim"),
        )
    if kind == "sliding":
        return Reach(window=config.size("sliding_window"))
    return Reach(chunk=config.size("attention_chunk_size")) if kind == "chunked" else Reach()


def _linear(config: Fields) -> Attention:
    if (delta := config.inner("linear_attn_config")).values:
        heads, head_dim = delta.size("num_heads"), delta.size("head_dim")
        return Attention.linear(
            config.hidden, heads=heads, key_heads=heads, key_dim=head_dim, value_dim=head_dim
        )
    return Attention.linear(
        config.hidden,
        heads=config.size("linear_num_value_heads", "num_attention_heads"),
        key_heads=config.size("linear_num_key_heads", "num_attention_heads"),
        key_dim=config.size("linear_key_head_dim", "head_dim"),
        value_dim=config.size("linear_value_head_dim", "head_dim"),
    )


def _state_space(config: Fields) -> Attention:
    inner = config.hidden * config.size("mamba_expand", "expand", default=2)
    head_dim = config.size("mamba_head_dim", "mamba_d_head", default=64)
    return Attention.linear(
        config.hidden,
        heads=config.size("mamba_num_heads", "mamba_n_heads", default=max(1, inner // head_dim)),
        key_heads=config.size("mamba_n_groups", "n_groups", default=1),
        key_dim=config.size("ssm_state_size", "mamba_d_state", "state_size"),
        value_dim=head_dim,
    )
