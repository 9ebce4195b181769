"""A Hugging Face `config.json` as the shape of a decoder-only model."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.files import read_json
from lightloom.formats.workloads.hf_attention import listed_type, read_attention
from lightloom.formats.workloads.hf_fields import Fields
from lightloom.model.transformer import Experts, Layer, Transformer

LIMIT_BYTES = 16 * 2**20  # A quantized model lists every matrix.
MAX_LAYERS = 1024
_UNGATED = {
    *("gpt2", "gptj", "gpt_neox", "gpt_neo", "gpt_bigcode", "opt", "bloom", "falcon", "mpt"),
    *("phi", "starcoder2", "nemotron", "nemotron_h", "codegen", "biogpt", "persimmon", "arcee", "apertus"),
}
# Families that gate their feed-forward block though their activation is not SiLU.
_GATED = ("gemma", "vaultgemma", "bitnet", "grok")
_EXPERT_COUNT = (
    "n_routed_experts",
    "num_local_experts",
    "num_experts",
    "moe_num_experts",
    "num_routed_experts",
)
_ACTIVE = (
    *("num_experts_per_tok", "num_experts_per_token", "experts_per_token", "top_k_experts"),
    *("moe_k", "moe_topk", "moe_top_k"),
)
_SHARED_WIDTH = (
    *("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"),
    *("shared_intermediate_size", "share_expert_dim"),
)
_DENSE_WIDTH = (
    *("intermediate_size_mlp", "dense_intermediate_size", "intermediate_size"),
    *("ffn_dim", "n_inner", "ffn_hidden_size"),
)
# These change the work of a layer in ways that the model does not describe.
_NOT_MODELLED = (
    *("is_encoder_decoder", "num_kv_shared_layers", "hidden_size_per_layer_input", "use_double_wide_mlp"),
    *("cross_attention_layers", "zero_expert_num", "num_mem_blocks", "lru_width", "conv_l_cache"),
)
# Encoders, and families whose experts are not feed-forward blocks.
_OTHER_FAMILIES = {"bert", "roberta", "xlm-roberta", "modernbert", "deberta", "deberta-v2", "jetmoe", "doge"}


def read_config(path: Path) -> Transformer:
    """`path` is the file, or the folder that holds `config.json`."""
    path = path / "config.json" if path.is_dir() else path
    document = read_json(path, LIMIT_BYTES)
    if not isinstance(document, dict):
        raise InputError(f"{path}: is not a JSON object. Give a Hugging Face config.json.")
    stem = path.stem.removesuffix("config").rstrip("_-.")
    return parse_config(document, stem or path.resolve().parent.name, str(path))


def parse_config(document: Mapping[str, object], name: str, where: str) -> Transformer:
    whole = Fields(where, document)
    merged = {**document, **whole.inner("text_config").values, **whole.inner("ffn_config").values}
    config = Fields(where, {str(key).lower(): value for key, value in merged.items()})
    if field := next((field for field in _NOT_MODELLED if config.values.get(field)), None):
        raise config.refusal(
            f"{field} makes it more than a decoder-only stack of layers. Describe the job with job.trace."
        )
    if config.family in _OTHER_FAMILIES or "ForMaskedLM" in str(config.values.get("architectures")):
        raise config.refusal("is not a decoder-only stack of known layers. Describe the job with job.trace.")
    listed = len(config.listed("layers_block_type")[: MAX_LAYERS + 1])
    config = Fields(where, {"n_layers": listed, **config.values})
    count = config.size("num_hidden_layers", "n_layer", "num_layers", "n_layers", most=MAX_LAYERS)
    experts = _experts(config)
    model = Transformer(
        name=name,
        hidden=config.hidden,
        vocabulary=config.size("vocab_size"),
        stack=tuple(_layer(config, layer, experts) for layer in range(count)),
        gated=_is_gated(config),
        # Files leave the field out where it has the library's default, which is to tie.
        tied=config.values.get("tie_word_embeddings", not config.family.startswith("llama4")) is True,
    )
    recurrent = [
        field for field, value in config.values.items() if value and field.startswith(("mamba", "ssm_"))
    ]
    if recurrent and not any(layer.attention and layer.attention.recurrent for layer in model.kinds):
        raise config.refusal(f"has {recurrent[0][:40]}, but does not say for which layers. Add layer_types.")
    return model


def _is_gated(config: Fields) -> bool:
    """No field says so. SiLU nearly always comes with a gate, and other activations only in some families."""
    if config.family in _UNGATED:
        return False
    names = ("hidden_act", "hidden_activation", "activation_function")
    activation = str(next(filter(None, map(config.values.get, names)), "silu")).lower()
    if not (activation in ("silu", "swish") or "glu" in activation or config.family.startswith(_GATED)):
        warnings.warn(
            f"{config.where}: its feed-forward blocks are taken to be gated, with three matrices. "
            "If they have two, give model_type: gpt_neox.",
            stacklevel=2,
        )
    return True


def _experts(config: Fields) -> Experts | None:
    count = config.size(*_EXPERT_COUNT, default=1)
    if config.values.get("enable_moe_block") is False or (
        count == 1 and config.size(*_ACTIVE, default=1) == 1
    ):
        return None
    count = config.size(*_EXPERT_COUNT)
    groups = config.size("n_group", "num_expert_group", default=1, most=count)
    return Experts(
        count=count,
        active=config.size(*_ACTIVE, most=count),
        width=config.size(
            "moe_intermediate_size", "expert_intermediate_size", "intermediate_size", "ffn_hidden_size"
        ),
        latent=config.optional("moe_latent_size", "routed_expert_hidden_size"),
        groups=groups,
        active_groups=config.size("topk_group", default=groups, most=groups),
    )


def _layer(config: Fields, layer: int, experts: Experts | None) -> Layer:
    attention, listed = read_attention(config, layer), listed_type(config, layer)
    # In these families a layer is one block: it mixes tokens, or it is a feed-forward block.
    is_one_block = config.family in ("nemotron_h", "mamba2") or "hybrid_override_pattern" in config.values
    if is_one_block and attention:
        return Layer(attention=attention, feed_forward=0)
    if experts and (listed in ("moe", "E") if is_one_block else _has_experts(config, layer)):
        return Layer(attention=attention, feed_forward=_shared_width(config, experts), experts=experts)
    return Layer(attention=attention, feed_forward=_dense_width(config, layer))


def _has_experts(config: Fields, layer: int) -> bool:
    if config.listed("mlp_layer_types"):
        return bool(config.of_layer("mlp_layer_types", layer) != "dense")
    if config.listed("moe_layer_freq"):
        return bool(config.of_layer("moe_layer_freq", layer))
    if listed := config.listed("moe_layers"):
        return layer in listed
    every = config.size("moe_layer_freq", "expert_layer_period", default=1)
    first = config.size("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index", default=0)
    return (
        layer >= first
        and layer % every == config.size("expert_layer_offset", default=0)
        and (layer + 1) % config.size("decoder_sparse_step", "interleave_moe_layer_step", default=1) == 0
        and layer not in config.listed("mlp_only_layers")
    )


def _shared_width(config: Fields, experts: Experts) -> int:
    if config.values.get("enable_moe_block"):  # Gemma keeps the dense block beside the experts.
        return config.size("intermediate_size")
    unlisted = 1 if config.family.startswith("llama4") else 0
    shared = config.size("n_shared_experts", "num_shared_experts", "moe_num_shared_experts", default=unlisted)
    return config.size(*_SHARED_WIDTH, default=shared * experts.width)


def _dense_width(config: Fields, layer: int) -> int:
    block = config.inner("block_configs", layer).inner("ffn")
    if not block.values:
        usual = 4 * config.hidden if config.family in _UNGATED else None
        return config.optional(*_DENSE_WIDTH) or config.size("intermediate_size", default=usual)
    if block.values.get("no_op"):
        return 0
    multiple = block.values.get("ffn_mult")
    if not isinstance(multiple, int | float) or not 0 < multiple < 1000:
        raise block.refusal(f"layer {layer} has no ffn_mult between 0 and 1,000. Give one.")
    return 256 * math.ceil(int(2 * multiple * config.hidden / 3) / 256)
