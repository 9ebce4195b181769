import json
from dataclasses import replace

import pytest

from lightloom.base.errors import InputError
from lightloom.formats.workloads.hf_config import read_config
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
    experts = config(
        tmp_path, {"text_config": SMALL | sparse | {"shared_expert_intermediate_size": 48}}
    ).experts
    assert (experts.layers, experts.width, experts.shared_width) == ({1, 3}, 16, 48)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ([], "not a JSON object"),
        (SMALL | {"vocab_size": None}, "has no vocab_size"),
        (SMALL | {"num_hidden_layers": 10**9}, "out of range"),
        (SMALL | {"hidden_size": [1]}, "hidden_size"),
        (SMALL | {"is_encoder_decoder": True}, "decoder-only"),
        (SMALL | {"index_topk": 2048}, "index_topk"),
        (SMALL | {"layer_types": ["sliding_attention", "full_attention"] * 2}, "layer_types"),
        (SMALL | {"num_experts": 4, "num_experts_per_tok": 5}, "from 1 to 4"),
    ],
)
def test_refusals_name_the_field(tmp_path, fields, words):
    with pytest.raises(InputError, match=words):
        config(tmp_path, fields)
