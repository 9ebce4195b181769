"""Where the benchmarks find real inputs and other systems' results."""

import os
from pathlib import Path

DATA = Path(os.environ.get("LIGHTLOOM_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
REFERENCE = DATA.parent / "reference"
