"""The shapes of well-known models."""

from collections.abc import Mapping

from lightloom.model.transformer import Attention, Experts, Layer, Transformer


def _grouped(hidden: int, kv_heads: int = 8) -> Attention:
    return Attention.grouped(hidden, heads=hidden // 128, kv_heads=kv_heads, head_dim=128)


def _llama(name: str, layers: int, hidden: int, feed_forward: int) -> Transformer:
    layer = Layer(attention=_grouped(hidden), feed_forward=feed_forward)
    return Transformer(name=name, hidden=hidden, vocabulary=128_256, stack=(layer,) * layers)


def _mixtral(name: str, layers: int, hidden: int, width: int) -> Transformer:
    layer = Layer(attention=_grouped(hidden), feed_forward=0, experts=Experts(count=8, active=2, width=width))
    return Transformer(name=name, hidden=hidden, vocabulary=32_000, stack=(layer,) * layers)


def _deepseek_v3() -> Transformer:
    attention = Attention.latent(
        7168, heads=128, query_rank=1536, kv_rank=512, plain_dim=128, rotary_dim=64, value_dim=128
    )
    experts = Experts(count=256, active=8, width=2048, groups=8, active_groups=4)
    dense = Layer(attention=attention, feed_forward=18_432)
    sparse = Layer(attention=attention, feed_forward=2048, experts=experts)
    return Transformer(
        name="deepseek-v3", hidden=7168, vocabulary=129_280, stack=(dense,) * 3 + (sparse,) * 58
    )


def _gpt_3() -> Transformer:
    stack = (Layer(attention=_grouped(12_288, kv_heads=96), feed_forward=4 * 12_288),) * 96
    return Transformer(
        name="gpt-3-175b", hidden=12_288, vocabulary=50_257, stack=stack, gated=False, tied=True
    )


_MODELS = (
    _llama("llama-3.1-8b", 32, 4096, 14_336),
    _llama("llama-3.1-70b", 80, 8192, 28_672),
    _llama("llama-3.1-405b", 126, 16_384, 53_248),
    _mixtral("mixtral-8x7b", 32, 4096, 14_336),
    _mixtral("mixtral-8x22b", 56, 6144, 16_384),
    _deepseek_v3(),
    _gpt_3(),
)
MODELS: Mapping[str, Transformer] = {model.name: model for model in _MODELS}
