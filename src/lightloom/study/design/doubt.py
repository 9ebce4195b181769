"""How sure a choice is: the uncertain figures are drawn from stated ranges, and the designs ranked anew.

The designs stay as they are, but for their spares. Every range is an assumption.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.spec.catalogue.reliability import KINDS
from lightloom.study.design.problem import DesignProblem
from lightloom.study.design.result import Contest, Design, Service, Standing, TurningPoint
from lightloom.study.model_error import RESOLUTION

DRAWS = 2000
SURE, LEAST_GAP = 0.9, 0.005  # A lead that holds in fewer draws, or is smaller, is a tie.
GPU, ELECTRICITY = "price of GPUs", "price of electricity"
TRANSCEIVERS, NEW_OPTICS = "price of transceivers", "price of linear and co-packaged optics"
PRICE_OF = {
    "nic": "price of NICs",
    "electrical_port": "price of packet switches",
    "optical_port": "price of optical switches",
    "circulator": "price of optical switches",
    "copper": "price of copper",
    "active-copper": "price of copper",
    "pluggable": TRANSCEIVERS,
    "linear": NEW_OPTICS,
    "co-packaged": NEW_OPTICS,
}
RATE_OF = {kind: f"rate of {kind} failures" for kind in KINDS}
SLOW_RELOCK, FAST_RELOCK = "re-lock time of commodity optics", "re-lock time of burst-mode optics"
COMPUTE, SCALE_UP, SCALE_OUT = "compute time", "time in scale-up traffic", "time in scale-out traffic"
RANGES = {
    GPU: (0.6, 1.5),
    ELECTRICITY: (0.5, 2.0),
    PRICE_OF["nic"]: (0.5, 1.5),
    PRICE_OF["electrical_port"]: (0.4, 1.5),
    PRICE_OF["optical_port"]: (0.33, 3.0),
    PRICE_OF["copper"]: (0.5, 2.0),
    TRANSCEIVERS: (0.4, 1.5),
    NEW_OPTICS: (0.7, 2.0),  # on top of the price of transceivers
    RATE_OF["server"]: (0.5, 2.0),
    RATE_OF["link"]: (0.2, 5.0),
    RATE_OF["switch"]: (0.2, 5.0),
    RATE_OF["laser"]: (0.1, 10.0),
    SLOW_RELOCK: (0.002, 2.0),
    FAST_RELOCK: (0.33, 300.0),
    COMPUTE: (0.8, 1.25),
    SCALE_UP: (0.67, 1.5),
    SCALE_OUT: (0.67, 2.0),
}
_OWN_TRAFFIC = 1.25  # how far the model may be out on one family's traffic, beyond what all share
_STEPS = 200  # from an assumed value to either end of its range


def contest(problem: DesignProblem, designs: Sequence[Design]) -> Contest:
    ranked = tuple(sorted(designs, key=lambda design: design.score))
    if not ranked:
        return Contest((), (), ())
    rng = np.random.default_rng(problem.seed)
    places = dict(zip(RANGES, rng.uniform(-1, 1, (len(RANGES), DRAWS)), strict=True))
    scores = np.array(
        [
            _scores(problem, own, places, rng.uniform(-1, 1, DRAWS), rng.standard_normal(DRAWS))
            for own in ranked
        ]
    )
    wins, behind = np.bincount(scores.argmin(0), minlength=len(ranked)) / DRAWS, scores / scores[0] - 1
    standings = []
    for design, share, gaps in zip(ranked, wins.tolist(), behind, strict=True):
        gap, beats = design.score / ranked[0].score - 1 if ranked[0].score else 0.0, float((gaps < 0).mean())
        ties = design is not ranked[0] and (gap < LEAST_GAP or (beats > 1 - SURE and gap < RESOLUTION))
        low, high = np.percentile(gaps, (5, 95)).tolist()
        standings.append(Standing(share, beats, gap, low, high, ties))
    return Contest(ranked, tuple(standings), _turns(problem, ranked))


def factor(name: str, place: Floats) -> Floats:
    """A place of -1 is the lowest value, 0 the assumed one and 1 the highest, on a logarithmic scale."""
    return _between((RANGES[name][0], 1.0, RANGES[name][1]), place)


def _between(values: Sequence[float], place: Floats) -> Floats:
    return np.exp(np.interp(place, np.linspace(-1, 1, len(values)), np.log(values)))


def _turns(problem: DesignProblem, ranked: Sequence[Design]) -> tuple[TurningPoint, ...]:
    turns, still = [], np.zeros(_STEPS)
    for name in RANGES:
        for end in (-1, 1):
            path = np.linspace(0, end, _STEPS + 1)[1:]
            places = dict.fromkeys(RANGES, still) | {name: path}
            scores = np.array([_scores(problem, design, places, still, still) for design in ranked])
            if (winner := int(scores[:, -1].argmin())) > 0:
                step = (scores[winner] < scores[0]).argmax()
                lead = float(1 - scores[winner, -1] / scores[0, -1])
                turns.append(TurningPoint(name, float(factor(name, path[step])), ranked[winner].family, lead))
    return tuple(sorted(turns, key=lambda turn: -turn.lead))


def _scores(
    problem: DesignProblem, design: Design, places: dict[str, Floats], own: Floats, luck: Floats
) -> Floats:
    """`own` is the family's own error in its traffic, and `luck` that of its campaign."""
    times = {name: factor(name, place) for name, place in places.items()}
    times[NEW_OPTICS] = times[NEW_OPTICS] * times[TRANSCEIVERS]
    token_s = sum(job.share * _token_s(job, places, times, _OWN_TRAFFIC**own, luck) for job in design.jobs)
    more_usd = {name: usd * (times[name] - 1) for name, usd in design.doubted_usd.items()}
    spares = [_between(each.spares, places[name]) for name, each in design.jobs[0].responses.items()]
    # The sums of ownership are plain arithmetic, so they take an array where they declare a number.
    kwh_usd: Any = design.terms.electricity + more_usd.pop(ELECTRICITY, 0.0)
    drawn: dict[str, Any] = {
        "gpu_usd": design.holdings.gpu_usd + more_usd.pop(GPU, 0.0),
        "network_usd": design.holdings.network_usd + sum(more_usd.values()),
        "spare_gpus": design.holdings.spare_gpus * np.prod(spares, axis=0),
    }
    terms = replace(design.terms, electricity=kwh_usd)
    return np.asarray(problem.score(token_s, design.holdings._replace(**drawn), terms))


def _token_s(
    job: Service, places: dict[str, Floats], times: dict[str, Floats], own: Floats, luck: Floats
) -> Floats:
    parts = job.breakdown
    more_s = (
        (parts.compute_s + parts.bubble_s) * (times[COMPUTE] - 1)
        + parts.scale_up_s * (times[SCALE_UP] * own - 1)
        + parts.scale_out_s * (times[SCALE_OUT] * own - 1)
    )
    slower = np.prod(
        [_between(response.time, places[name]) for name, response in job.responses.items()], axis=0
    )
    error = (job.goodput_ci95[1] - job.goodput_ci95[0]) / (2 * 1.96 * job.goodput)
    return np.asarray((1 + more_s / job.iteration_s) * slower * np.exp(error * luck) / job.tokens_per_s)
