"""From operations that wait for each other to the steps of a collective."""

from collections.abc import Callable, Mapping, Sequence

from lightloom.base.errors import InputError


def in_steps(
    waits: Sequence[Sequence[int]],
    sender: Mapping[int, int],
    describe: Callable[[int], str],
    not_before: Mapping[int, int] | None = None,
) -> dict[int, int]:
    """For each operation, how many steps are over when it runs, in an order in which they can run.

    Operation i follows all of `waits[i]`. If it receives, it also follows `sender[i]`, by a whole step:
    what is sent travels in the first step after everything that it waits for.
    """
    followers: list[list[int]] = [[] for _ in waits]
    pending = [len(earlier) for earlier in waits]
    for operation, earlier in enumerate(waits):
        for other in earlier:
            followers[other].append(operation)
    for operation, other in sender.items():
        followers[other].append(operation)
        pending[operation] += 1
    done: dict[int, int] = {}
    ready = [operation for operation, count in enumerate(pending) if not count]
    for operation in ready:
        done[operation] = max(
            not_before.get(operation, 0) if not_before else 0,
            done[sender[operation]] + 1 if operation in sender else 0,
            *(done[other] for other in waits[operation]),
        )
        for follower in followers[operation]:
            pending[follower] -= 1
            if not pending[follower]:
                ready.append(follower)
    if len(done) < len(waits):
        stuck = next(operation for operation, count in enumerate(pending) if count)
        raise InputError(
            f"{describe(stuck)}: waits for ever, as the dependencies form a cycle. Break the cycle."
        )
    return done
