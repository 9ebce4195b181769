"""The replay follows one order of the instructions. It speaks for all orders only if none of them race."""

from collections.abc import Hashable, Iterable, Mapping, Sequence


class Races:
    """Told each instruction's accesses in an order in which they can run, finds two that nothing orders.

    Instructions are numbered so that those of one thread block rise in the block's own order.
    """

    def __init__(
        self, block: Sequence[Hashable], waits: Sequence[Sequence[int]], sender: Mapping[int, int]
    ) -> None:
        self._block, self._waits, self._sender = block, waits, sender
        self._turn: dict[int, int] = {}
        self._writer: dict[int, int] = {}
        self._readers: dict[int, list[int]] = {}
        self._passed: dict[tuple[Hashable, Hashable], int] = {}  # the last of one block that another is past

    def rival(self, instruction: int, reads: Iterable[int], writes: Iterable[int]) -> int | None:
        """An earlier instruction that may still be using one of these cells, where either writes it."""
        self._turn[instruction] = len(self._turn)
        earlier = set()
        for cell in reads:
            earlier.add(self._writer.get(cell, instruction))
            self._readers.setdefault(cell, []).append(instruction)
        for cell in writes:
            earlier.update([self._writer.get(cell, instruction), *self._readers.pop(cell, ())])
            self._writer[cell] = instruction
        return next((other for other in sorted(earlier)[::-1] if not self._follows(instruction, other)), None)

    def _follows(self, later: int, earlier: int) -> bool:
        pair = (self._block[earlier], self._block[later])
        if pair[0] == pair[1] or self._passed.get(pair, -1) >= earlier:
            return True
        # Search back from `later`, leaving messages from other GPUs for last: they are rarely needed.
        near, seen = [later], {later}
        far: list[int] = []
        while near or far:
            current = near.pop() if near else far.pop()
            if self._block[current] == pair[0] and current >= earlier:
                self._passed[pair] = current
                return True
            if self._turn[current] > self._turn[earlier]:
                near += [other for other in self._waits[current] if other not in seen]
                seen.update(self._waits[current])
                if current in self._sender:
                    far.append(self._sender[current])
        return False
