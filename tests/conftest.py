import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from lightloom.cli.app import run_cli

SHARED = Path(__file__).resolve().parents[2] / "shared"


def _existing(folder):
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("LIGHTLOOM_REQUIRE_DATA") else pytest.skip
        give_up(f"{folder} is absent; set LIGHTLOOM_DATA to the folder of real inputs")
    return folder


@pytest.fixture(scope="session")
def data():
    """Real input files, read in place."""
    return _existing(Path(os.environ.get("LIGHTLOOM_DATA", SHARED / "data")))


@pytest.fixture(scope="session")
def reference(data):
    """Results of other systems, beside the real inputs."""
    return _existing(data.parent / "reference")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def failure(self):
        """The JSON of a check that failed or did not run: exit status 1."""
        assert self.status == 1, self.out + self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The message of a clean refusal: one line and exit status 2."""
        assert self.status == 2, self.out + self.err
        assert len(self.err.splitlines()) == 1, self.err
        return self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, from a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = run_cli([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
