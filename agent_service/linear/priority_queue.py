"""A priority queue of states for kernels. Unlike `heapq`, it can raise an entry's priority."""

from typing import NamedTuple

import numpy as np

from stepwire.core.arrays import Floats, Integers
from stepwire.numerics.compiled import inlined, kernel


class Heap(NamedTuple):
    order: Integers
    """The number of entries, and then the states as a binary heap."""
    places: Integers
    """By state: its place in `order`, or 0."""
    priorities: Floats


def empty(states: int) -> Heap:
    return Heap(np.zeros(states + 1, np.int64), np.zeros(states, np.int64), np.zeros(states))


@inlined
def raise_to(heap: Heap, state: int, priority: float) -> None:
    """Queue a state, or move it up if it is queued at a lower priority."""
    order, places, priorities = heap
    if priority <= priorities[state]:
        return
    priorities[state], at = priority, places[state]
    if not at:
        at = order[0] = order[0] + 1
    while at > 1 and priorities[order[at // 2]] < priority:
        order[at] = order[at // 2]
        places[order[at]], at = at, at // 2
    order[at], places[state] = state, at


@inlined
def pop(heap: Heap) -> int:
    """The state with the highest priority, or -1 if there is none."""
    order, places, priorities = heap
    if not order[0]:
        return -1
    first, last, at = order[1], order[order[0]], 1
    order[0] -= 1
    while 2 * at <= order[0]:
        child = 2 * at
        if child < order[0] and priorities[order[child + 1]] > priorities[order[child]]:
            child += 1
        if priorities[order[child]] <= priorities[last]:
            break
        order[at] = order[child]
        places[order[at]], at = at, child
    order[at], places[last] = last, at
    places[first], priorities[first] = 0, 0.0
    return first


@kernel
def fill(heap: Heap, priorities: Floats) -> None:
    for state in np.flatnonzero(priorities > 0):
        raise_to(heap, int(state), priorities[state])
