"""The alias method (Walker, 1977): a draw from a finite distribution is one look-up.

Each distribution gets the same number of equally likely buckets. Each holds a threshold and two
outcomes: the first if the draw falls below the threshold, and otherwise the second.
"""

import numpy as np

from stepwire.core.arrays import Floats, Integers
from stepwire.numerics.compiled import inlined, kernel


@kernel
def alias_table(bounds: Integers, chances: Floats, outcomes: Integers, width: int) -> Integers:
    """Vose's (1991) algorithm: [distribution, bucket, 3]. `bounds` delimits each one's entries."""
    table = np.zeros((len(bounds) - 1, width, 3), outcomes.dtype)
    scaled = np.empty(width)
    small, large = np.empty(width, np.int64), np.empty(width, np.int64)
    for d in range(len(table)):
        first, count = bounds[d], bounds[d + 1] - bounds[d]
        n_small = n_large = 0
        for k in range(width if count else 0):
            scaled[k] = chances[first + k] * width if k < count else 0.0
            table[d, k, 1] = table[d, k, 2] = outcomes[first + min(k, count - 1)]
            if scaled[k] < 1:
                small[n_small], n_small = k, n_small + 1
            else:
                large[n_large], n_large = k, n_large + 1
        while n_small and n_large:
            less, more = small[n_small - 1], large[n_large - 1]
            table[d, less, 0] = int(scaled[less] * 2.0**32)
            table[d, less, 2] = table[d, more, 1]
            scaled[more] -= 1 - scaled[less]
            if scaled[more] < 1:
                small[n_small - 1], n_large = more, n_large - 1
            else:
                n_small -= 1
    return table


@inlined
def draw(flat_table: Integers, width: int, distribution: np.uint64, bits: np.uint32) -> np.uint64:
    """One outcome. The high part of `bits * width` picks a bucket, and the low part a side."""
    scaled = np.uint64(bits) * np.uint64(width)
    at = (distribution * np.uint64(width) + (scaled >> np.uint64(32))) * np.uint64(3)
    second = np.uint64(scaled & np.uint64(0xFFFFFFFF) >= flat_table[at])
    return np.uint64(flat_table[at + np.uint64(1) + second])
