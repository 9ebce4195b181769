"""One design of a sweep: evaluated wherever there is a free worker, and kept as soon as it is known."""

import glob
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from lightloom.base.cache import cache_folder, package_hash, read_entry, write_entry
from lightloom.base.errors import InputError
from lightloom.base.outputs import note_input
from lightloom.formats.cluster_file import parse_cluster

Figures = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Setup:
    content: Any  # of a cluster file
    folder: Path  # that its paths are relative to
    seed: int

    @cached_property
    def key(self) -> str:
        """Changes with anything that the result depends on: the settings, the files named, and the code."""
        files = [
            (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in self._files(self.content)
        ]
        for path, *_ in files:
            note_input(path)  # a worker reads it, in a process that knows nothing of the outputs
        return sha256(repr((package_hash(), self.content, self.seed, files)).encode()).hexdigest()

    def problem(self) -> str | None:
        try:
            parse_cluster(self.content, self.folder)
        except InputError as error:
            return str(error)
        return None

    def kept(self) -> Figures | None:
        kept = read_entry(self._path)
        return json.loads(kept) if kept else None

    def keep(self, figures: Figures) -> bool:
        return write_entry(self._path, json.dumps(figures).encode())

    @property
    def _path(self) -> Path:
        return cache_folder() / "points" / f"{self.key}.json"

    def _files(self, value: Any) -> Iterator[Path]:
        if isinstance(value, Mapping):
            for inner in value.values():
                yield from self._files(inner)
        elif isinstance(value, str | Path):
            path = self.folder / Path(value).expanduser()
            with suppress(OSError):
                # A trace may be named by its folder, or by the prefix of its files.
                named = {path, *path.glob("*"), *path.parent.glob(f"{glob.escape(path.name)}*.et")}
                yield from sorted(filter(Path.is_file, named))


def evaluate(design: Setup) -> Figures:
    """The worker keeps the result too, so that it outlives a client that is killed meanwhile."""
    from lightloom.study.run import study_cluster  # a client that only collects results never loads this

    if figures := design.kept():
        return figures
    try:
        study = study_cluster(parse_cluster(design.content, design.folder), seed=design.seed, baselines=False)
    except InputError as error:
        return {"problem": str(error)}
    fabric = study.design
    figures = {
        "iteration_s": fabric.iteration_s,
        "tokens": study.iteration.tokens,
        "network_cost_usd": fabric.cost_usd,
        "network_power_w": fabric.network_power_w,
        "power_w": fabric.power_w,
        "usd_per_hour": sum(fabric.usd_per_hour.values()),
        "buildable": study.buildable,
        "warnings": list(study.warnings),
        "goodput": {name: [one.goodput, *one.goodput_ci95] for name, one in fabric.campaign.policies.items()},
    }
    design.keep(figures)
    return figures
