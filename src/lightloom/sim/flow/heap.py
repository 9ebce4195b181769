"""A priority queue of whole numbers whose keys can change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightloom.base.kernel import lean_kernel

# Row i holds the i-th entry of a binary heap that starts at row 1, and also where item i is (0 if absent).
_ROW = np.dtype([("key", "f8"), ("item", "i4"), ("place", "i4")], align=True)
Heap = NDArray[Any]


def new_heap(items: int, *, rekeyed: bool = True) -> Heap:
    """Row 0 keeps the number of entries, and whether keys change. If not, unused rows cost no memory."""
    heap = np.zeros(items + 1, _ROW)
    heap["key"][0] = rekeyed
    return heap


@lean_kernel
def least(heap: Heap) -> float:
    return heap[1]["key"] if heap[0]["item"] else np.inf


@lean_kernel
def put(heap: Heap, item: int, key: float) -> None:
    """Add `item`, or change its key."""
    place = heap[item]["place"] if heap[0]["key"] else 0
    if place == 0:
        heap[0]["item"] += 1
        place = heap[0]["item"]
    _sift(heap, place, item, key)


@lean_kernel
def pop(heap: Heap) -> int:
    item, last = heap[1]["item"], heap[heap[0]["item"]]
    if heap[0]["key"]:
        heap[item]["place"] = 0
    heap[0]["item"] -= 1
    if heap[0]["item"]:
        _sift(heap, 1, last["item"], last["key"])
    return item


@lean_kernel
def _sift(heap: Heap, place: int, item: int, key: float) -> None:
    size = heap[0]["item"]
    while place > 1 and heap[place >> 1]["key"] > key:
        _set(heap, place, heap[place >> 1]["item"], heap[place >> 1]["key"])
        place >>= 1
    while 2 * place <= size:
        child = 2 * place + (heap[min(2 * place + 1, size)]["key"] < heap[2 * place]["key"])
        if heap[child]["key"] >= key:
            break
        _set(heap, place, heap[child]["item"], heap[child]["key"])
        place = child
    _set(heap, place, item, key)


@lean_kernel
def _set(heap: Heap, place: int, item: int, key: float) -> None:
    heap[place]["key"], heap[place]["item"] = key, item
    if heap[0]["key"]:
        heap[item]["place"] = place
