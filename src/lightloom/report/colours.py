"""Colours that can be read on a light page and on a dark one."""

from colorsys import hls_to_rgb

BLUE, ORANGE, GREEN, PURPLE, CYAN, GOLD = "#3b78dc", "#e8853a", "#2a9d78", "#8f6fd1", "#3fb0d0", "#c9a227"
GREY, RED = "#97a1b3", "#e0394b"  # for what is of no interest, and for a fault or a change of circuits
SERIES = (BLUE, ORANGE, GREEN, PURPLE, CYAN, GOLD, "#d17fb7", "#8fbf4d")
HEAT = ((0, "rgba(59,120,220,0.06)"), (1, BLUE))
_GOLDEN = 0.6180339887


def colour(number: int) -> str:
    """Each number has its own, and none is red. Golden steps of hue keep neighbours far apart."""
    if number < len(SERIES):
        return SERIES[number]
    hue, lightness = 0.07 + 0.83 * (number * _GOLDEN % 1), (0.36, 0.7, 0.52)[number % 3]
    return "#" + "".join(f"{round(255 * part):02x}" for part in hls_to_rgb(hue, lightness, 0.55))
