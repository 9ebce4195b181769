"""The shapes of well-known models."""

from collections.abc import Mapping

from lightloom.model.job import Attention, Experts, Transformer


def _llama(name: str, layers: int, hidden: int, feed_forward: int) -> Transformer:
    attention = Attention.grouped(hidden, heads=hidden // 128, kv_heads=8, head_dim=128)
    return Transformer(
        name=name,
        layers=layers,
        hidden=hidden,
        feed_forward=feed_forward,
        vocabulary=128_256,
        attention=attention,
    )


def _mixtral(name: str, layers: int, hidden: int, width: int) -> Transformer:
    return Transformer(
        name=name,
        layers=layers,
        hidden=hidden,
        feed_forward=width,
        vocabulary=32_000,
        attention=Attention.grouped(hidden, heads=hidden // 128, kv_heads=8, head_dim=128),
        experts=Experts(count=8, active=2, width=width, shared_width=0, layers=frozenset(range(layers))),
    )


_MODELS = (
    _llama("llama-3.1-8b", 32, 4096, 14_336),
    _llama("llama-3.1-70b", 80, 8192, 28_672),
    _llama("llama-3.1-405b", 126, 16_384, 53_248),
    _mixtral("mixtral-8x7b", 32, 4096, 14_336),
    _mixtral("mixtral-8x22b", 56, 6144, 16_384),
    Transformer(
        name="deepseek-v3",
        layers=61,
        hidden=7168,
        feed_forward=18_432,
        vocabulary=129_280,
        attention=Attention.latent(
            7168, heads=128, query_rank=1536, kv_rank=512, plain_dim=128, rotary_dim=64, value_dim=128
        ),
        experts=Experts(count=256, active=8, width=2048, shared_width=2048, layers=frozenset(range(3, 61))),
    ),
    Transformer(
        name="gpt-3-175b",
        layers=96,
        hidden=12_288,
        feed_forward=4 * 12_288,
        vocabulary=50_257,
        attention=Attention.grouped(12_288, heads=96, kv_heads=96, head_dim=128),
        gated=False,
        tied=True,
    ),
)
MODELS: Mapping[str, Transformer] = {model.name: model for model in _MODELS}
