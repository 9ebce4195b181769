"""Prices and power, as the reports of studies show them."""

COST_ITEMS = {"gpus": "working GPUs", "spares": "spare servers"}


def watts(power_w: float) -> str:
    return f"{power_w / 1e6:,.2f} MW" if power_w >= 1e6 else f"{power_w / 1e3:,.1f} kW"


def dollars(price_usd: float) -> str:
    return f"${price_usd / 1e6:,.1f} M" if price_usd >= 1e6 else f"${price_usd:,.0f}"
