import json
from dataclasses import replace

import pytest

from lightloom.base.errors import InputError
from lightloom.formats.workloads.hf_config import read_config
from lightloom.model.transformer import Experts
from lightloom.spec.catalogue.models import MODELS

PUBLISHED = [
    ("meta-llama--Meta-Llama-3.1-70B", "llama-3.1-70b", 70.6e9, None),
    ("meta-llama--Meta-Llama-3.1-405B", "llama-3.1-405b", 405e9, None),
    ("mistralai--Mixtral-8x7B-v0.1", "mixtral-8x7b", 46.7e9, 12.9e9),
    ("deepseek-ai--DeepSeek-V3", "deepseek-v3", 671e9, 37e9),
]
SMALL = {
    "hidden_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "intermediate_size": 96,
    "vocab_size": 100,
}


def config(tmp_path, fields):
    (tmp_path / "config.json").write_text(json.dumps(fields))
    return read_config(tmp_path)


@pytest.mark.parametrize(("name", "preset", "total", "active"), PUBLISHED)
def test_real_configs_give_published_counts_and_equal_the_presets(data, name, preset, total, active):
    model = read_config(data / "model-configs" / f"{name}_config.json")
    assert model.parameters() == pytest.approx(total, rel=0.01)
    assert model.parameters(active=True) == pytest.approx(active or total, rel=0.02)
    assert replace(model, name=preset) == MODELS[preset]


@pytest.mark.parametrize(
    ("preset", "total"), [("llama-3.1-8b", 8.03e9), ("mixtral-8x22b", 141e9), ("gpt-3-175b", 175e9)]
)
def test_other_presets_have_the_size_in_their_name(preset, total):
    assert MODELS[preset].parameters() == pytest.approx(total, rel=0.01)


def test_older_field_names_and_a_tied_embedding(tmp_path):
    gpt2 = {
        "model_type": "gpt2",
        "n_embd": 768,
        "n_layer": 12,
        "n_head": 12,
        "n_inner": None,
        "vocab_size": 50257,
    }
    assert config(tmp_path, gpt2).parameters() == pytest.approx(124e6, rel=0.01)


def test_listing_the_layer_types_keeps_the_window(tmp_path):
    plain = SMALL | {"sliding_window": 512}
    assert config(tmp_path, plain | {"layer_types": ["sliding_attention"] * 4}) == config(tmp_path, plain)
    assert config(tmp_path, plain | {"layer_types": ["full_attention"] * 4}) == config(tmp_path, SMALL)


def test_expert_layers_follow_the_sparse_step(tmp_path):
    sparse = {
        "num_experts": 8,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
        "decoder_sparse_step": 2,
    }
    model = config(tmp_path, {"text_config": SMALL | sparse | {"shared_expert_intermediate_size": 48}})
    widths = [(layer.feed_forward, layer.experts and layer.experts.width) for layer in model.stack]
    assert widths == [(96, None), (48, 16)] * 2


WIDER = {"hidden_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 8, "num_key_value_heads": 2}
WIDER |= {"head_dim": 128, "vocab_size": 1000, "tie_word_embeddings": False, "moe_intermediate_size": 256}
ROUTED = {"n_routed_experts": 8, "num_experts_per_tok": 2}


def test_a_model_with_no_dense_layer(tmp_path):
    model = config(tmp_path, WIDER | ROUTED | {"n_shared_experts": 1})
    assert (model.parameters(), model.parameters(active=True)) == (40_887_296, 22_012_928)


def test_experts_beside_a_dense_block(tmp_path):
    gemma = {"intermediate_size": 512, "num_experts": 8, "top_k_experts": 2, "enable_moe_block": True}
    (layer,) = config(tmp_path, WIDER | gemma).kinds
    assert (layer.feed_forward, layer.experts) == (512, Experts(count=8, active=2, width=256))


def test_linear_attention_costs_the_same_at_any_length(tmp_path):
    linear = {"linear_num_key_heads": 4, "linear_num_value_heads": 8}
    linear |= {"linear_key_head_dim": 64, "linear_value_head_dim": 64}
    model = config(
        tmp_path, WIDER | ROUTED | linear | {"layer_types": ["linear_attention"] * 3 + ["full_attention"]}
    )
    assert [layer.attention.flops(8192) / layer.attention.flops(4096) for layer in model.stack] == [
        1,
        1,
        1,
        2,
    ]
    assert all((layer.experts.count, layer.experts.active) == (8, 2) for layer in model.stack)


def test_a_pattern_of_single_blocks_gives_nemotron_h_its_56_billion(tmp_path):
    fields = {
        "model_type": "nemotron_h",
        "hidden_size": 8192,
        "num_hidden_layers": 118,
        "vocab_size": 131_072,
    }
    fields |= {"num_attention_heads": 64, "num_key_value_heads": 8, "intermediate_size": 32_768}
    fields |= {"mamba_num_heads": 256, "ssm_state_size": 256, "n_groups": 8, "tie_word_embeddings": False}
    model = config(tmp_path, fields | {"hybrid_override_pattern": "M-" * 54 + "*" * 10})
    assert model.parameters() == pytest.approx(56e9, rel=0.01)


@pytest.mark.parametrize(
    ("fields", "seen"),
    [
        ({"sliding_window": 128}, lambda token: min(token, 128)),
        ({"attention_chunk_size": 256}, lambda token: (token - 1) % 256 + 1),
        ({"index_topk": 300}, lambda token: min(token, 300)),
        (
            {"compress_ratios": [4] * 4, "sliding_window": 128, "index_topk": 100},
            lambda token: min(token, 128) + min(token // 4, 100),
        ),
    ],
)
def test_the_keys_that_a_token_meets_are_those_counted_one_by_one(tmp_path, fields, seen):
    reach = config(tmp_path, SMALL | fields).stack[0].attention.reach
    assert reach.keys(1024) == pytest.approx(sum(map(seen, range(1, 1025))) / 1024, rel=0.005)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ([], "not a JSON object"),
        (SMALL | {"vocab_size": None}, "has no vocab_size"),
        (SMALL | {"num_hidden_layers": 10**9}, "out of range"),
        (SMALL | {"hidden_size": [1]}, "hidden_size"),
        (SMALL | {"is_encoder_decoder": True}, "decoder-only"),
        (SMALL | {"mamba_d_state": 16}, "for which layers"),
        (SMALL | {"layer_types": ["conv"] * 4}, "unknown 'conv'"),
        (SMALL | {"layer_types": ["full_attention"]}, "only 1 entries"),
        (SMALL | {"num_experts_per_tok": 2}, "has no n_routed_experts"),
        (SMALL | {"num_experts": 4, "num_experts_per_tok": 5}, "from 1 to 4"),
    ],
)
def test_refusals_name_the_field(tmp_path, fields, words):
    with pytest.raises(InputError, match=words):
        config(tmp_path, fields)


def test_a_gate_follows_the_family_and_a_guess_is_said(tmp_path):
    assert not config(tmp_path, SMALL | {"model_type": "arcee", "hidden_act": "relu2"}).gated
    assert config(tmp_path, SMALL | {"model_type": "bitnet", "hidden_act": "relu2"}).gated
    with pytest.warns(UserWarning, match="taken to be gated"):
        assert config(tmp_path, SMALL | {"model_type": "novel", "hidden_act": "relu2"}).gated


@pytest.mark.parametrize(("newer", "kv_heads"), [(False, 1), (True, 4)])
def test_falcons_first_layout_has_one_key_head(tmp_path, newer, kv_heads):
    falcon = {"multi_query": True, "num_kv_heads": 4, "new_decoder_architecture": newer}
    plain = config(tmp_path, SMALL | {"num_key_value_heads": kv_heads})
    assert config(tmp_path, SMALL | falcon).parameters() == plain.parameters()


@pytest.mark.parametrize(
    "fields", [{"model_type": "bert"}, {"model_type": "jetmoe"}, {"lru_width": 64}, {"conv_L_cache": 3}]
)
def test_other_kinds_of_network_are_not_read_as_a_transformer(tmp_path, fields):
    with pytest.raises(InputError, match="decoder-only"):
        config(tmp_path, SMALL | fields)
