"""Walker's alias method: a draw from any finite distribution is one look-up, with no branch.

Each distribution gets the same number of equally likely slots. A slot holds a threshold and two
outcomes: the first if the draw falls below the threshold, and otherwise the second.
"""

import numpy as np

from stepwire.core.arrays import Floats, Integers
from stepwire.numerics.compiled import inlined, kernel


@kernel
def build_slots(bounds: Integers, chances: Floats, outcomes: Integers, width: int) -> Integers:
    """Slots for each distribution `d`, from `bounds[d]` up to `bounds[d + 1]` (Vose, 1991)."""
    slots = np.zeros((len(bounds) - 1, width, 3), outcomes.dtype)
    shares = np.empty(width)
    short, over = np.empty(width, np.int64), np.empty(width, np.int64)
    for d in range(len(slots)):
        first, count = bounds[d], bounds[d + 1] - bounds[d]
        shorts = overs = 0
        for k in range(width if count else 0):
            shares[k] = chances[first + k] * width if k < count else 0.0
            slots[d, k, 1] = slots[d, k, 2] = outcomes[first + min(k, count - 1)]
            if shares[k] < 1:
                short[shorts], shorts = k, shorts + 1
            else:
                over[overs], overs = k, overs + 1
        while shorts and overs:
            taker, giver = short[shorts - 1], over[overs - 1]
            slots[d, taker, 0] = int(shares[taker] * 2.0**32)
            slots[d, taker, 2] = slots[d, giver, 1]
            shares[giver] -= 1 - shares[taker]
            if shares[giver] < 1:
                short[shorts - 1], overs = giver, overs - 1
            else:
                shorts -= 1
    return slots


@inlined
def draw(flat_slots: Integers, width: int, distribution: np.uint64, bits: np.uint32) -> np.uint64:
    """One outcome. The high part of `bits * width` picks a slot, and the low part a side."""
    scaled = np.uint64(bits) * np.uint64(width)
    at = (distribution * np.uint64(width) + (scaled >> np.uint64(32))) * np.uint64(3)
    second = np.uint64(scaled & np.uint64(0xFFFFFFFF) >= flat_slots[at])
    return np.uint64(flat_slots[at + np.uint64(1) + second])
