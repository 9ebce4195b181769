import heapq
import random
import re
from collections import Counter, defaultdict
from xml.etree import ElementTree

import numpy as np
import pytest

from lightloom.base.errors import CheckError, InputError
from lightloom.collectives.library import algorithm_names, build, form_names
from lightloom.collectives.replay import replay
from lightloom.formats.msccl.elements import to_xml
from lightloom.formats.msccl.write import to_msccl
from lightloom.formats.steps import read_schedule
from lightloom.model.schedule import COLLECTIVES

EVERY = [(c, name) for c in COLLECTIVES for name in algorithm_names(c) + form_names(c)]
SIZE = 2.0**20


def listed(schedule):
    return [[column.round(6).tolist() for column in step.transfers()] for step in schedule.steps]


def read_back(text, folder):
    (folder / "algorithm.xml").write_text(text)
    return read_schedule(folder / "algorithm.xml", size_bytes=SIZE)


class Runtime:
    """Runs the XML on numbers, thread blocks in random order, with no buffering between GPUs."""

    def __init__(self, text, rng):
        self.algo, self.rng = ElementTree.fromstring(text), rng
        self.blocks = {(int(g.get("id")), int(tb.get("id"))): tb for g in self.algo for tb in g}
        self.done, self.flag = Counter(), Counter()
        self.sleepers, self.woken = defaultdict(list), list(self.blocks)
        self.receiver = {
            (int(tb.get("recv")), rank, tb.get("chan")): (rank, n) for (rank, n), tb in self.blocks.items()
        }
        self.memory = [self.buffers(gpu) for gpu in self.algo]
        self.inputs = [buffers["i"].copy() for buffers in self.memory]

    def buffers(self, gpu):
        sized = {name: np.full(int(gpu.get(f"{name}_chunks")), np.nan) for name in "ios"}
        if self.algo.get("inplace") == "1":
            small, large = sorted("io", key=lambda name: len(sized[name]))
            first = int(gpu.get("id")) * len(sized[small]) % len(sized[large])
            sized[small] = sized[large][first : first + len(sized[small])]
        sized["i"][:] = [self.rng.randrange(2**30) for _ in sized["i"]]
        return sized

    def ready(self, key):
        steps = self.blocks[key]
        if self.done[key] == len(steps):
            return None
        step = steps[self.done[key]]
        return step if self.flag[key[0], int(step.get("depid"))] > int(step.get("deps")) else None

    def view(self, rank, step, end):
        first, count = int(step.get(f"{end}off")), int(step.get("cnt"))
        chunks = self.memory[rank][step.get(f"{end}buf")][first : first + count]
        assert len(chunks) == count
        return chunks

    def finish(self, key, step):
        self.done[key] += 1
        self.woken += self.sleepers.pop(key, [])
        if step.get("hasdep") == "1":
            self.flag[key] = self.done[key]

    def peer(self, key):
        return self.receiver[key[0], int(self.blocks[key].get("send")), self.blocks[key].get("chan")]

    def awaited(self, key):
        """The block that must finish an instruction before this one can."""
        step = self.ready(key)
        key = self.peer(key) if step is not None and step.get("type") == "s" else key
        if self.done[key] < len(self.blocks[key]) and self.ready(key) is None:
            return key[0], int(self.blocks[key][self.done[key]].get("depid"))
        return key

    def advance(self, key):
        step, rank = self.ready(key), key[0]
        if step is None or step.get("type") in ("r", "rrc"):
            return False
        source = self.view(rank, step, "src")
        if step.get("type") == "s":
            peer = self.peer(key)
            taking = self.ready(peer)
            if taking is None or taking.get("type") not in ("r", "rrc"):
                return False
            own = self.view(peer[0], taking, "src") if taking.get("type") == "rrc" else 0
            self.view(peer[0], taking, "dst")[:] = source + own
            self.finish(peer, taking)
        else:
            target = self.view(rank, step, "dst")
            target[:] = source + (target if step.get("type") == "re" else 0)
        self.finish(key, step)
        return True

    def run(self):
        pace = {key: self.rng.random() ** 2 for key in self.blocks}  # some blocks fall far behind
        due, now = [], 0.0
        while self.woken or due:
            while self.woken:
                key = self.woken.pop()
                heapq.heappush(due, (now + self.rng.expovariate(pace[key]), key))
            now, key = heapq.heappop(due)
            (self.woken if self.advance(key) else self.sleepers[self.awaited(key)]).append(key)
        assert all(self.done[key] == len(steps) for key, steps in self.blocks.items()), "deadlock"
        return np.array([buffers["o"] for buffers in self.memory])


def expected(collective, inputs, root):
    nodes, inputs = len(inputs), np.array(inputs)
    return {
        "all-reduce": lambda: np.tile(inputs.sum(axis=0), (nodes, 1)),
        "reduce-scatter": lambda: inputs.sum(axis=0).reshape(nodes, -1),
        "all-gather": lambda: np.tile(inputs.ravel(), (nodes, 1)),
        "all-to-all": lambda: inputs.reshape(nodes, nodes, -1).transpose(1, 0, 2).reshape(nodes, -1),
        "broadcast": lambda: np.tile(inputs[root], (nodes, 1)),
        "send-receive": lambda: np.roll(inputs, 1, axis=0),
    }[collective]()


def runs_right(text, collective, root=0, seed=0):
    runtime = Runtime(text, random.Random(seed))
    return np.array_equal(runtime.run(), expected(collective, runtime.inputs, root))


def assert_within_limits(text):
    algo = ElementTree.fromstring(text)
    assert text.startswith("<algo ")
    for gpu in algo:
        assert len(gpu) <= 128
        assert len(algo) + len(list(gpu.iter())) < 4096
        for way in ("send", "recv"):
            connections = [(tb.get("chan"), tb.get(way)) for tb in gpu if tb.get(way) != "-1"]
            assert len(set(connections)) == len(connections)
            assert max(Counter(channel for channel, _ in connections).values(), default=0) <= 32
        for tb in gpu:
            assert len(tb) <= 64
            assert int(tb.get("chan")) < int(algo.get("nchannels")) <= 32
            for index, step in enumerate(tb):
                assert int(step.get("cnt")) < 72
                if step.get("type") == "nop":
                    assert (step.get("hasdep"), tb[index + 1].get("depid") != "-1") == ("0", True)


@pytest.mark.parametrize(("collective", "algorithm"), EVERY)
@pytest.mark.parametrize(("nodes", "out_of_place"), [(5, True), (8, False)])
def test_every_algorithm_runs_and_survives_a_round_trip(collective, algorithm, nodes, out_of_place, tmp_path):
    root = 2 if collective == "broadcast" else 0
    schedule = build(collective, algorithm, nodes, SIZE, ports=3, root=root)
    text = to_xml(to_msccl(schedule, out_of_place=out_of_place))
    assert_within_limits(text)
    assert runs_right(text, collective, root, seed=algorithm)
    back = read_back(text, tmp_path)
    replay(back)
    assert (back.collective, back.algorithm) == (collective, f"msccl:{schedule.algorithm}")
    assert listed(back) == listed(schedule)


@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [("all-to-all", "pairwise"), ("all-reduce", "swing"), ("all-reduce", "whole-vector:3")],
)
def test_the_dependencies_alone_keep_the_steps_apart(collective, algorithm, tmp_path):
    schedule = build(collective, algorithm, 10, SIZE)
    text = re.sub(r' planstep="\d+"', "", to_xml(to_msccl(schedule)))
    assert listed(read_back(text, tmp_path)) == listed(schedule)


def test_without_its_dependencies_an_algorithm_gives_wrong_sums_and_is_not_read(tmp_path):
    text = to_xml(to_msccl(build("all-reduce", "swing", 8, SIZE)))
    loose = re.sub(r'depid="\d+" deps="\d+"', 'depid="-1" deps="-1"', text)
    assert not runs_right(loose, "all-reduce")
    with pytest.raises(CheckError, match="races with"):
        read_back(loose, tmp_path)


@pytest.mark.parametrize(
    ("collective", "algorithm", "nodes"),
    [("all-reduce", "ring", 36), ("all-reduce", "direct", 35), ("all-reduce", "ring-multiport:160", 3)],
)
def test_long_and_wide_algorithms_spill_over_channels_and_instructions(collective, algorithm, nodes):
    text = to_xml(to_msccl(build(collective, algorithm, nodes, SIZE)))
    assert_within_limits(text)
    assert 'nchannels="2"' in text or 'cnt="71"' in text
    assert runs_right(text, collective)


def test_chunks_that_travel_together_go_as_one_message():
    text = to_xml(to_msccl(build("all-reduce", "recursive-doubling", 16, SIZE)))
    assert text.count('type="s"') == 16 * 8


def test_an_algorithm_beyond_the_runtime_is_refused():
    with pytest.raises(InputError, match="limit of 127 thread blocks"):
        to_msccl(build("all-to-all", "direct", 70, SIZE))
