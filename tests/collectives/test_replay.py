import random
from collections import Counter
from dataclasses import fields, replace

import numpy as np
import pytest

from lightloom.base.errors import CheckError, InputError
from lightloom.collectives import replay as replay_module
from lightloom.collectives.library import algorithm_names, build
from lightloom.collectives.replay import replay
from lightloom.model.program import Program, Round
from lightloom.model.schedule import COLLECTIVES, Schedule


def written(collective, nodes, chunks, *rounds, **layout):
    program = Program(chunks=chunks, rounds=rounds, **layout)
    return Schedule.from_program(collective, "mine", nodes, 1024, program)


def slow_verdict(collective, n, program):
    """Whether the program is right, with every value kept as a multiset of (rank, chunk)."""
    chunks, per = range(program.chunks), max(1, program.chunks // n)
    given = {"all-gather": lambda r, c: c // per == r, "broadcast": lambda r, c: r == program.root}
    holds = given.get(collective, lambda r, c: True)
    memory = {(r, c): Counter([(r, c)]) for r in range(n) for c in chunks if holds(r, c)}
    for moves in program.rounds:
        before, copied = dict(memory), set()
        rows = zip(*(getattr(moves, field.name).tolist() for field in fields(moves)), strict=True)
        for src, src_slot, dst, dst_slot, count, adds in sorted(rows, key=lambda row: row[-1]):
            for source, target in (((src, src_slot + k), (dst, dst_slot + k)) for k in range(count)):
                if source not in before or (target not in memory if adds else target in copied):
                    return False
                memory[target] = before[source] + memory[target] if adds else before[source]
                copied.add(target)
    owed = {
        "all-reduce": lambda r, c: [(u, c) for u in range(n)],
        "reduce-scatter": lambda r, c: [(u, c) for u in range(n) if c // per == r],
        "all-gather": lambda r, c: [(c // per, c)],
        "all-to-all": lambda r, c: [(c // per, r * per + c % per)],
        "broadcast": lambda r, c: [(program.root, c)],
        "send-receive": lambda r, c: [((r - 1) % n, c)],
    }[collective]
    return all(
        memory.get((r, program.output_slot + c)) == Counter(owed(r, c))
        for r in range(n)
        for c in chunks
        if owed(r, c)
    )


def damaged(program, nodes, rng):
    rounds = list(program.rounds)
    index = rng.randrange(len(rounds))
    name, limit = rng.choice(
        [
            ("src", nodes),
            ("dst", nodes),
            ("src_slot", program.slots),
            ("dst_slot", program.slots),
            ("adds", 2),
        ]
    )
    column = getattr(rounds[index], name).copy()
    column[rng.randrange(len(column))] = rng.randrange(limit)
    rounds[index] = replace(rounds[index], **{name: column})
    return replace(program, rounds=tuple(rounds))


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_verdicts_on_damaged_programs_match_a_slow_replay(collective):
    rng, verdicts = random.Random(collective), Counter()
    for _ in range(120):
        nodes = rng.randint(2, 7)
        whole = build(collective, rng.choice(algorithm_names(collective)), nodes, 1024).make_program()
        program = damaged(whole, nodes, rng)
        try:
            replay(Schedule.from_program(collective, "damaged", nodes, 1024, program))
            passed = True
        except CheckError:
            passed = False
        assert passed == slow_verdict(collective, nodes, program)
        verdicts[passed] += 1
    assert verdicts[False] > 40
    assert verdicts[True] > 10


SWAP = Round.of([0, 1], 0, [1, 0], 0, adds=True)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (written("all-reduce", 2, 1, SWAP, SWAP), "rank 0, chunk 0 has a contribution more than once"),
        (written("all-reduce", 3, 1, SWAP), "rank 0, chunk 0 lacks the contribution of rank 2"),
        (written("all-reduce", 3, 1, Round.joined([SWAP, SWAP])), "lacks the contribution of rank 2"),
        (written("all-reduce", 2, 2, Round.of(1, 1, 0, 0, adds=True)), "is a sum of different chunks"),
        (
            written("broadcast", 3, 1, Round.of([0, 1], 0, [1, 2], 0)),
            "rank 1 reads chunk 0, which it does not",
        ),
        (written("broadcast", 3, 1, Round.of(0, 0, 1, 0)), "rank 2, chunk 0 never arrives"),
        (written("broadcast", 2, 1, Round.of(0, 0, 1, [0, 0])), "two copies into chunk 0"),
        (written("broadcast", 2, 1, Round.of(0, 0, 1, 0, adds=True)), "rank 1 adds to chunk 0"),
        (written("broadcast", 2, 1, Round.of(0, 0, 1, 0, 2)), "lies outside"),
        (
            written("all-to-all", 2, 2),
            "rank 0, chunk 1 holds chunk 1 of rank 0 in place of chunk 0 of rank 1",
        ),
        (written("all-gather", 2, 3), "3 chunks do not split over 2 ranks"),
    ],
)
def test_a_broken_program_is_named_by_rank_and_chunk(schedule, message):
    with pytest.raises(CheckError, match=message):
        replay(schedule)


def test_steps_must_carry_the_bytes_of_the_moves():
    good = build("all-reduce", "recursive-doubling", 8, 1024)
    first, *rest = good.steps
    with pytest.raises(CheckError, match=r"step 0 carries 256 bytes from rank 0 to rank 1, but .* 512"):
        replay(replace(good, steps=(first.scaled(0.5), *rest)))
    with pytest.raises(CheckError, match="step 0 carries 0 bytes from rank 0 to rank 1"):
        replay(replace(good, steps=(*rest, first)))
    with pytest.raises(CheckError, match="has 5 steps"):
        replay(replace(good, steps=tuple(rest)))


def test_a_late_rank_is_followed_when_the_replay_takes_several_passes(monkeypatch):
    monkeypatch.setattr(replay_module, "_MASK_WORDS", 1)
    others = np.arange(1, 130)
    share = Round.of(0, 0, others, 0)
    replay(written("all-reduce", 130, 1, Round.of(others, 0, 0, 0, adds=True), share))
    with pytest.raises(CheckError, match="lacks the contribution of rank 129"):
        replay(written("all-reduce", 130, 1, Round.of(others.clip(max=128), 0, 0, 0, adds=True), share))


def test_bare_steps_cannot_be_replayed():
    with pytest.raises(InputError, match="not which chunks"):
        replay(replace(build("all-reduce", "ring", 4, 1024), make_program=None))
