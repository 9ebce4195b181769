"""Predicted against measured, as a small SVG for the manual."""

import math

_SIDE, _MARGIN, _DECADES = 400, 60, (1, 5)
_COLOURS = {False: "#0072b2", True: "#d55e00"}


def scatter(runs, speeds):
    """`speeds` are predicted over measured."""
    low, high = _DECADES

    def x(value):
        return round(_MARGIN + _SIDE * (math.log10(value) - low) / (high - low), 1)

    def y(value):
        return round(_SIDE + _MARGIN + 20 - x(value), 1)

    def line(x1, y1, x2, y2, colour):
        return f'<path d="M{x(x1)} {y(y1)}L{x(x2)} {y(y2)}" stroke="{colour}"/>'

    def text(left, top, words, more='text-anchor="middle"'):
        return f'<text x="{left}" y="{top}" {more}>{words}</text>'

    least, most, bottom = 10**low, 10**high, _SIDE + 20
    parts = ['<rect width="100%" height="100%" fill="white"/>', line(least, least, most, most, "#555")]
    for tick in (10**power for power in range(low, high + 1)):
        parts += [line(tick, least, tick, most, "#ddd"), line(least, tick, most, tick, "#ddd")]
        parts += [
            text(x(tick), bottom + 16, f"{tick:,}"),
            text(_MARGIN - 4, y(tick) + 4, f"{tick:,}", 'text-anchor="end"'),
        ]
    for run, speed in zip(runs, speeds, strict=True):
        measured, colour = float(run["tokens_per_s_per_gpu"]), _COLOURS[bool(run["experts"])]
        parts.append(
            f'<circle cx="{x(measured)}" cy="{y(measured * speed)}" r="2.5" fill="{colour}" opacity=".6"/>'
        )
    parts += [
        text(_MARGIN + _SIDE / 2, bottom + 36, "Measured tokens a second for each GPU"),
        text(
            -bottom / 2,
            12,
            "Predicted, with its family held out",
            'text-anchor="middle" transform="rotate(-90)"',
        ),
        text(_MARGIN + 10, 40, "● dense", f'fill="{_COLOURS[False]}"'),
        text(_MARGIN + 10, 58, "● with experts", f'fill="{_COLOURS[True]}"'),
    ]
    size = f'width="{_SIDE + _MARGIN + 30}" height="{bottom + 46}" font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(parts)}</svg>\n'
