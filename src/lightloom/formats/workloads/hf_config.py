"""A Hugging Face `config.json` as the shape of a decoder-only transformer."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.files import read_json
from lightloom.model.job import Attention, Experts, Transformer
from lightloom.spec.values import count

LIMIT_BYTES = 2**20
MAX_LAYERS = 1024
_UNGATED = {
    *("gpt2", "gptj", "gpt_neox", "gpt_neo", "gpt_bigcode", "opt", "bloom", "falcon", "mpt"),
    *("phi", "starcoder2", "nemotron"),
}
# Fields that change the work of a layer in ways that the model does not describe.
_NOT_MODELLED = (
    *("mamba", "ssm_", "linear_", "hybrid_", "block_configs", "compress_ratios", "index_topk"),
    *("sparse_attention_config", "attention_chunk_size", "sliding_window_pattern", "attn_output_gate"),
    *("enable_moe_block", "global_head_dim", "moe_latent_size", "is_encoder_decoder"),
)


@dataclass(frozen=True)
class _Config:
    path: Path
    fields: dict[str, Any]

    def size(self, *names: str, default: int | None = None, most: int = 2**24) -> int:
        """The first of the names that families use for one number. Null and 0 mean absent."""
        for name in names:
            if self.fields.get(name):
                return count(1, most)(self.fields[name], f"{self.path}: {name}")
        if default is None:
            raise InputError(f"{self.path}: has no {names[0]}. Give the config.json of a decoder-only model.")
        return default

    def listed(self, name: str) -> list[Any]:
        found = self.fields.get(name)
        return found if isinstance(found, list) else []


def read_config(path: Path) -> Transformer:
    """`path` is the file, or the folder that holds `config.json`."""
    config = _load(path / "config.json" if path.is_dir() else path)
    hidden = config.size("hidden_size", "n_embd", "d_model", "n_embed")
    layers = config.size("num_hidden_layers", "n_layer", "num_layers", "n_layers", most=MAX_LAYERS)
    family = str(config.fields.get("model_type", "")).lower()
    names = ("intermediate_size_mlp", "intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size")
    feed_forward = config.size(*names, default=4 * hidden if family in _UNGATED else None)
    stem = config.path.stem.removesuffix("config").rstrip("_-.")
    return Transformer(
        name=stem or config.path.resolve().parent.name,
        layers=layers,
        hidden=hidden,
        feed_forward=feed_forward,
        vocabulary=config.size("vocab_size"),
        attention=_attention(config, hidden),
        experts=_experts(config, layers),
        gated=family not in _UNGATED,
        # Files leave the field out where it has the library's default, which is to tie.
        tied=config.fields.get("tie_word_embeddings", True) is True,
    )


def _load(path: Path) -> _Config:
    document = read_json(path, LIMIT_BYTES)
    if not isinstance(document, dict):
        raise InputError(f"{path}: is not a JSON object. Give a Hugging Face config.json.")
    language = document.get("text_config")
    fields = document | language if isinstance(language, dict) else document
    fields = {name.lower(): value for name, value in fields.items()}
    for name, value in fields.items():
        if value and name.startswith(_NOT_MODELLED):
            raise InputError(
                f"{path}: {name[:40]} makes it more than a plain decoder-only transformer. "
                "Describe the job with job.trace instead."
            )
    return _Config(path, fields)


def _attention(config: _Config, hidden: int) -> Attention:
    heads = config.size("num_attention_heads", "n_head", "n_heads", "num_heads")
    if kv_rank := config.size("kv_lora_rank", default=0):
        return Attention.latent(
            hidden,
            heads=heads,
            query_rank=config.size("q_lora_rank", default=0),
            kv_rank=kv_rank,
            plain_dim=config.size("qk_nope_head_dim"),
            rotary_dim=config.size("qk_rope_head_dim", default=0),
            value_dim=config.size("v_head_dim"),
        )
    shared = 1 if config.fields.get("multi_query") else heads
    attention = Attention.grouped(
        hidden,
        heads=heads,
        kv_heads=config.size("num_key_value_heads", "num_kv_heads", default=shared),
        head_dim=config.size("head_dim", default=max(1, hidden // heads)),
    )
    return replace(attention, window=_window(config))


def _window(config: _Config) -> int | None:
    kinds = set(map(str, config.listed("layer_types")))
    if kinds not in (set(), {"full_attention"}, {"sliding_attention"}):
        raise InputError(
            f"{config.path}: layer_types must be all full_attention or all sliding_attention. "
            "Describe the job with job.trace instead."
        )
    slides = "sliding_attention" in kinds if kinds else config.fields.get("use_sliding_window", True)
    return config.size("sliding_window", default=0) or None if slides else None


def _experts(config: _Config, layers: int) -> Experts | None:
    total = config.size("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts", default=1)
    if total == 1:
        if config.size("num_experts_per_tok", default=1) > 1:
            raise InputError(f"{config.path}: has num_experts_per_tok but no num_experts. Add it.")
        return None
    width = config.size("moe_intermediate_size", "intermediate_size")
    shared = config.size("n_shared_experts", "num_shared_experts", default=0)
    shared += str(config.fields.get("model_type")).startswith("llama4")  # its config does not list it
    first = config.size("first_k_dense_replace", default=0)
    every = config.size("moe_layer_freq", default=1)
    last_of = config.size("decoder_sparse_step", "interleave_moe_layer_step", default=1)
    dense = config.listed("mlp_only_layers")
    return Experts(
        count=total,
        active=config.size("num_experts_per_tok", "experts_per_token", "moe_k", "moe_topk", most=total),
        width=width,
        shared_width=config.size("shared_expert_intermediate_size", default=shared * width),
        layers=frozenset(
            layer
            for layer in range(first, layers)
            if layer % every == 0 and (layer + 1) % last_of == 0 and layer not in dense
        ),
    )
