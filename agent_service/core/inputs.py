"""A space of any nesting, as one row of numbers."""

from itertools import pairwise

import numpy as np

from stepwire.core.arrays import Array, Batch
from stepwire.core.spaces import Layout

_MOST_COUNTED = 1e6  # values of a whole number


class Inputs:
    """Facts about each number in the row. A categorical one counts from 0 and has no order."""

    def __init__(self, layout: Layout, widest: float = np.inf) -> None:
        self.space = layout.space
        self._leaves = leaves = layout.leaves
        sizes = [leaf.size for leaf in leaves]
        self.size, self._edges = sum(sizes), np.cumsum([0, *sizes]).tolist()
        self.categorical = np.repeat([leaf.counted for leaf in leaves], sizes)
        self.whole = np.repeat([leaf.dtype.kind != "f" for leaf in leaves], sizes)
        self.low = np.concatenate([leaf.low.ravel() for leaf in leaves], dtype=float)
        self.high = np.concatenate([leaf.high.ravel() for leaf in leaves], dtype=float)
        self.high[self.categorical] -= self.low[self.categorical]
        self.low[self.categorical] = 0
        half_spans = self.high / 2 - self.low / 2
        self.bounded = self.categorical | (half_spans < widest / 2)
        self.countable = self.categorical | (self.whole & (half_spans < _MOST_COUNTED / 2))

    def numbers(self, batch: Batch) -> Array:
        rows = len(batch[0])
        if len(batch) == 1 and batch[0].dtype.char not in "?e":  # kernels take no bool or float16
            return batch[0].reshape(rows, -1)
        return np.concatenate([array.reshape(rows, -1) for array in batch], axis=1, dtype=float)

    def batch(self, numbers: Array) -> Batch:
        """The inverse of `numbers`."""
        return [
            numbers[:, start:stop].astype(leaf.dtype).reshape(len(numbers), *leaf.shape)
            for leaf, (start, stop) in zip(self._leaves, pairwise(self._edges), strict=True)
        ]
