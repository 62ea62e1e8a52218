"""An environment's own states and actions, as the rows and columns of a table name them."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from stepwire.core.arrays import Batch
from stepwire.core.spaces import Layout

Labels = Sequence[str] | range
_MOST_ELEMENTS = 64  # with more, there are too many values to list


def count_values(layout: Layout) -> int | None:
    """How many values a space of whole numbers has."""
    if sum(leaf.size for leaf in layout.leaves) > _MOST_ELEMENTS:
        return None
    if any(leaf.dtype.kind == "f" for leaf in layout.leaves):
        return None
    return math.prod(each.stop - each.start for each in _ranges(layout))


def every_label(layout: Layout) -> Labels:
    """Every value of a space of whole numbers, with the last element changing fastest."""
    ranges = _ranges(layout)
    return ranges[0] if len(ranges) == 1 else _join(layout, product(*ranges))


def labels_of(layout: Layout, batch: Batch) -> Labels:
    parts = zip(layout.leaves, batch, strict=True)
    rows = np.hstack([leaf.unpack(array).reshape(len(array), -1) for leaf, array in parts])
    return _join(layout, ([f"{number:.7g}" for number in row] for row in rows.tolist()))


def _ranges(layout: Layout) -> list[range]:
    return [
        range(int(low), int(high) + 1)
        for leaf in layout.leaves
        for low, high in zip(leaf.low.flat, leaf.high.flat, strict=True)
    ]


def _join(layout: Layout, rows: Iterable[Iterable[object]]) -> list[str]:
    """As (3,-1), or (x=3,y=-1) for a Dict. A heading's spaces would read the same as a minus."""
    prefixes = []
    for leaf in layout.leaves:
        name = ".".join(key for key in leaf.keys if isinstance(key, str))
        prefixes += [name and f"{name}=", *[""] * (leaf.size - 1)]
    return [f"({','.join(map('{}{}'.format, prefixes, row))})" for row in rows]
