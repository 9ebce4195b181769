"""Training the two agents, with a checkpoint that an interrupted run resumes from."""

import hashlib
import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from lightloom.base.errors import InputError, choose
from lightloom.base.extras import require_extra
from lightloom.base.files import PathLike
from lightloom.base.outputs import WEIGHTS, batch
from lightloom.base.progress import progress
from lightloom.base.units import parse_count, parse_time
from lightloom.control.steering.agents import Agents, load_agents
from lightloom.control.steering.nets import Weights, new_weights
from lightloom.formats.demand import read_traffic
from lightloom.formats.steering.history import read_history
from lightloom.formats.steering.weights import read_weights, write_weights
from lightloom.health.faults import Stream
from lightloom.health.port_faults import FAMILIES
from lightloom.learning.curriculum import EPISODES, INTERVALS, TRAINED_FAMILIES, Curriculum
from lightloom.learning.rollout import draw_examples, explore

SCHEMA = "lightloom.training/1"
UPDATES, TUNING_UPDATES = 400, 100
SHIPPED_NAME = "shipped"
_SAVE_EVERY = 5


@dataclass(frozen=True)
class TrainingStage:
    """One stage of the curriculum, with the means over its updates. The cost includes exploration."""

    families: Sequence[str]
    updates: int
    cost: float
    risk_loss: float
    forecast_loss: float


@dataclass(frozen=True, kw_only=True)
class Training:
    path: str
    command: str
    intervals: int  # played in all
    resumed_at: int  # the update from which this run carried on
    cpu_s: float  # since then
    stages: Sequence[TrainingStage]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}


@batch()
def train(
    out: PathLike,
    *,
    updates: int | None = None,
    seed: int = 0,
    start: PathLike | None = None,
    traffic: Sequence[PathLike] = (),
    history: PathLike | None = None,
    interval: str = "1 min",
    families: Sequence[str] = TRAINED_FAMILIES,
    plain: bool = False,
) -> Training:
    """Write weights to `out`. The same call after an interruption carries on, to the same result.

    `start` fine-tunes a file of weights, or "shipped". `plain` trains on every family from the first update.
    """
    require_extra("train", "train", "jax", "optax")
    with batch() as files:
        files.claim(out, WEIGHTS)
    if updates is None:
        updates = TUNING_UPDATES if start else UPDATES
    curriculum = Curriculum(
        updates=parse_count(updates, "updates", 1, 20_000),
        seed=parse_count(seed, "seed", 0, 2**63),
        families=tuple(choose("family", family, FAMILIES) for family in families),
        progressive=not (plain or start),
        traces=[read_traffic(path).series for path in traffic],
        trace_share=0.75 if start else 1 / 3,
        record=read_history(history).record(parse_time(interval, "interval")) if history else None,
    )
    weights: Weights = new_weights(np.random.default_rng(seed))
    if start:
        weights = load_agents(None if start == SHIPPED_NAME else start).weights
    words = ["lightloom", "train", "--updates", str(updates), "--seed", str(seed), *["--plain"] * plain]
    for option, paths in ("--start", [start]), ("--traffic", traffic), ("--history", [history]):
        words += [word for path in paths if path for word in (option, Path(path).name)]
    words += ["--interval", interval] if history else []
    if curriculum.families != TRAINED_FAMILIES:
        words += [word for family in curriculum.families for word in ("--family", family)]
    return _run(Path(out), curriculum, weights, shlex.join(words))


def _run(out: Path, curriculum: Curriculum, weights: Weights, command: str) -> Training:
    from lightloom.learning.ppo import new_moments

    began, checkpoint = time.process_time(), out.with_name(f"{out.name}.partial")
    about = {"command": command, "seed": curriculum.seed, "inputs_sha256": _fingerprint(curriculum, weights)}
    weights, moments, log = _resume(checkpoint, about, weights, new_moments(weights))
    resumed_at = len(log)
    for index in progress(range(resumed_at, curriculum.updates), "Training"):
        if index % _SAVE_EVERY == 0:
            write_weights(checkpoint, {**weights, **moments, "log": np.reshape(log, (-1, 3))}, about)
        weights, moments, losses = improve(curriculum, index, weights, moments)
        log.append(losses)
    write_weights(out, weights, about)
    checkpoint.unlink(missing_ok=True)
    spans = [
        (families, list(indices))
        for families, indices in groupby(range(curriculum.updates), curriculum.stage)
    ]
    return Training(
        path=str(out),
        command=command,
        intervals=curriculum.updates * EPISODES * 2 * INTERVALS,
        resumed_at=resumed_at,
        cpu_s=time.process_time() - began,
        stages=[
            TrainingStage(names, len(span), *np.array(log)[span].mean(0).tolist()) for names, span in spans
        ],
    )


def improve(
    curriculum: Curriculum, index: int, weights: Weights, moments: Weights
) -> tuple[Weights, Weights, list[float]]:
    """One update. Also returns the mean cost of its intervals, and the two estimators' losses."""
    from lightloom.learning.ppo import update

    episodes, rng = curriculum.episodes(index), Stream(curriculum.seed, index, "training").rng("exploration")
    decisions, cost = explore(Agents(weights), episodes, rng)
    rate_scale = min(1.0, 2 * (1 - index / curriculum.updates))
    weights, moments, losses = update(weights, moments, decisions, draw_examples(episodes, rng), rate_scale)
    return {name: np.asarray(array) for name, array in weights.items()}, moments, [cost, *losses.tolist()]


def _resume(
    checkpoint: Path, about: dict[str, Any], weights: Weights, moments: Weights
) -> tuple[Weights, Weights, list[list[float]]]:
    if not checkpoint.exists():
        return weights, moments, []
    arrays, saved = read_weights(checkpoint)
    if any(saved.get(key) != value for key, value in about.items()) or set(arrays) != {
        *weights,
        *moments,
        "log",
    }:
        raise InputError(
            f"{checkpoint}: is from another run ({saved.get('command')}) or other inputs. "
            "Repeat that run to resume it, delete this file, or choose another --out."
        )
    return (
        {name: arrays[name] for name in weights},
        {name: arrays[name] for name in moments},
        arrays["log"].tolist(),
    )


def _fingerprint(curriculum: Curriculum, weights: Weights) -> str:
    recorded = (curriculum.record.down, curriculum.record.failed) if curriculum.record else ()
    digest = hashlib.sha256()
    for array in (*weights.values(), *curriculum.traces, *recorded):
        digest.update(array.tobytes())
    return digest.hexdigest()
