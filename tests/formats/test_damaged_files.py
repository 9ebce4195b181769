"""Seeded damage to small files gives a result or a one-line refusal, never a traceback."""

import io
import json
import random

import numpy as np
import pytest

from lightloom.base.errors import InputError
from lightloom.formats.demand import read_demand
from lightloom.formats.tables.table import read_table
from lightloom.formats.workloads.token_counts import read_token_counts, tokens_between_ranks
from lightloom.model.job import Parallel
from lightloom.planning.calibration.fit import calibrate
from lightloom.workload.trace import read_trace

PIECES = [
    *b'0 9 , ; . " - # e nan inf 1e999 / : Total'.split(),
    b"\n",
    b"\r",
    b"\t",
    b" ",
    b"\0",
    b"",
    b"9" * 30,
]


def saved(save):
    buffer = io.BytesIO()
    save(buffer, np.ones((2, 2, 2)))
    return buffer.getvalue()


def columns(path):
    table = read_table(path, {"time": [], "bias": []})
    return table.times("time"), table.numbers("bias")


def counts(path):
    return tokens_between_ranks(read_token_counts(path), "counts")


def fits(path):
    return json.dumps(calibrate(path).to_dict(), allow_nan=False)


def workload(path):
    return read_trace(path, Parallel(tensor=2, pipeline=2))


SAMPLES = [
    ("t.csv", columns, b"time;bias\n31.01.2024 14:05;1,5\n2024-02-01T09:00Z;2\nJan 3 2024;\n"),
    ("d.csv", read_demand, b",a,b\na,0,1.5\nb,2,0\n"),
    ("d.csv", read_demand, b"0,1\n2,0\n"),
    ("d.csv", read_demand, b"src,dst,bytes\n0,1,5\n1,0,7\n"),
    ("c.csv", counts, b"step,rank,expert,tokens\n1,0,1,5\n1,1,0,7\n"),
    ("c.npy", counts, saved(np.save)),
    ("c.npz", counts, saved(np.savez_compressed)),
    ("n.log", fits, b"# Rank 0 on a\n# Rank 1 on b\n8 2 f4 sum 9.0 1.0 1.0 0\n80 2 f4 sum 90.0 1.0 1.0 0\n"),
    ("w.txt", workload, b"X pp: 2 vpp: 2 ga: 2\n2\n" + b"a -1 5 ALLREDUCE 8 1 NONE 0 1 NONE 0 9\n" * 2),
]


@pytest.mark.parametrize(("name", "read", "sample"), SAMPLES, ids=[sample[0] for sample in SAMPLES])
def test_damage_is_read_or_refused(tmp_path, name, read, sample, rounds=150):
    rng, refusals = random.Random(0), 0
    for _ in range(rounds):
        data = bytearray(sample)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 1, 3, 20])] = rng.choice(PIECES)
        (tmp_path / name).write_bytes(data)
        try:
            read(tmp_path / name)
        except InputError as error:
            refusals += 1
            assert len(str(error).splitlines()) == 1
    assert refusals
