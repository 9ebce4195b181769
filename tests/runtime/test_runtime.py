"""`Runtime` on four real processes. A rank that hangs or gets a wrong sum reports nothing, and so fails."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

WORKING = ("drop_in", "part_of_the_world", "same_bits_on_every_rank", "another_device")
FAILING = {
    "killed_rank": r"RankError: rank \d lost its connection to rank 2\.",
    "stalled_rank": r"RankError: rank 0 waited over 0\.5 s for rank 2\.",
    "different_sizes": r"RankError: rank 3 is not in the same call .* all-reduce of 1,024",
    "bad_call_on_one_rank": r"(RankError: rank 1 failed|InputError): op: .*BAND is not supported",
    "failed_switch": r"RankError: ocs0 has lost power",
    "deaf_switch": r"RankError: ocs0, after accepting the change, holds",
}


# One test plays them all, since each further process would import PyTorch again.
def test_calls_match_pytorchs_and_every_rank_learns_of_a_failure(torch_installed):
    played = subprocess.run(
        [sys.executable, "-m", "tests.runtime.scenes", *WORKING, *FAILING],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    said = {(scene, rank): words for scene, rank, words in map(json.loads, played.stdout.splitlines())}
    for scene, expected in (dict.fromkeys(WORKING, "done") | FAILING).items():
        for rank in {0, 1, 2, 3} - ({2} if scene == "killed_rank" else set()):
            assert re.match(expected, said.get((scene, rank), "")), (scene, rank, said, played.stderr)
