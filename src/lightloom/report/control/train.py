"""A finished training run, for a person."""

from lightloom.base.units import format_time
from lightloom.learning.train import Training
from lightloom.report.document import Block, Table


def train_blocks(training: Training) -> list[Block]:
    rows = [
        [
            ", ".join(stage.families) or "none",
            f"{stage.updates:,}",
            f"{1 - stage.cost:.1%}",
            f"{stage.risk_loss:.4f}",
            f"{stage.forecast_loss:.3f}",
        ]
        for stage in training.stages
    ]
    resumed = f" It resumed at update {training.resumed_at:,}." if training.resumed_at else ""
    return [
        Table(["Failures", "Updates", "Goodput", "Risk loss", "Forecast loss"], rows, [1, 2, 3, 4]),
        f"{training.intervals:,} simulated intervals took {format_time(training.cpu_s)} of CPU.{resumed}",
        f"Wrote {training.path}. Give it to `lightloom steer` as --weights.",
    ]
