"""Any action space as a numbered list of choices, for the learners that compare action values."""

import math
from dataclasses import replace

import numpy as np

from agent_service.core.inputs import Inputs
from agent_service.core.step import States
from stepwire.core.arrays import Array, Batch, Flags, Integers, index_type
from stepwire.core.masks import MaskLayout
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError

MAX_CHOICES = 1 << 16
USUAL_CHOICES = 81


class ActionGrid:
    """Every combination of each element's values.

    A continuous element takes `levels` evenly spaced values, both bounds included; one without
    bounds spans -1 to 1. By default `levels` is the largest of 9, 7, 5 and 3 that gives at most 81
    choices. Where even 3 gives more, the choices are the centre, and each element alone at either
    bound.
    """

    def __init__(self, layout: Layout, levels: int | None = None, widest: float = np.inf) -> None:
        self._layout = layout
        self._inputs = inputs = Inputs(layout, widest)
        self.is_identity = inputs.size == 1 and bool(inputs.categorical[0])
        """Whether a choice's number is the action itself."""
        grid = _grid(inputs, levels)
        self.count = len(grid)
        self.dtype = index_type(self.count)
        self._grid, self._spans = grid, np.ptp(grid, axis=0).clip(1e-12)
        self._choices = inputs.batch(grid)

    def batch(self, choices: Integers) -> Batch:
        """These choices, as the environment takes them."""
        if self.is_identity:
            return [choices.astype(self.dtype, copy=False)]
        return [table.take(choices, axis=0) for table in self._choices]

    def mask_choices(self, states: States) -> States:
        """The same states, with a flag for each choice in place of the environment's masks."""
        if self.is_identity or states.masks is None:
            return states
        if "choices" not in states.cache:
            states.cache["choices"] = replace(states, masks=self.allowed(states.masks), cache={})
        return states.cache["choices"]

    def allowed(self, masks: Flags) -> Flags:
        """The environment's masks, as a flag for each choice."""
        if self.is_identity:
            return masks
        places = MaskLayout(self._layout).places(self._choices)
        return np.ascontiguousarray(masks[:, places].all(axis=2))

    def nearest(self, batch: Batch) -> Integers:
        """The choice nearest to each action in the batch."""
        if self.is_identity:
            return batch[0].reshape(-1)
        gaps = (self._inputs.numbers(batch)[:, None].astype(float) - self._grid) / self._spans
        return (gaps**2).sum(axis=2).argmin(axis=1).astype(self.dtype)


def finite_bounds(low: Array, high: Array, bounded: Flags) -> tuple[Array, Array]:
    """An action that is not `bounded` spans 2, as near to -1 to 1 as any one bound allows."""
    start = np.maximum(np.where(bounded, low, np.clip(-1.0, low, high - 2.0)), low)
    return start, np.where(bounded, high, np.minimum(start + 2, high))


def _grid(inputs: Inputs, levels: int | None) -> Array:
    low, high = finite_bounds(inputs.low, inputs.high, inputs.bounded)

    def sizes(levels: int) -> list[int]:
        whole = np.where(inputs.whole, np.minimum(high - low + 1, levels), levels)
        return [int(size) for size in np.where(inputs.categorical, high + 1, whole)]

    chosen = levels or next((n for n in (9, 7, 5) if math.prod(sizes(n)) <= USUAL_CHOICES), 3)
    count = math.prod(sizes(chosen))
    if not levels and count > USUAL_CHOICES and not inputs.categorical.any():
        if 2 * inputs.size**2 > 256 * MAX_CHOICES:
            raise InvalidInputError(f"an action of {inputs.size:,} numbers is too wide to learn")
        centre, alone = (low + high) / 2, np.eye(inputs.size, dtype=bool)
        grid = np.vstack([centre, np.where(alone, low, centre), np.where(alone, high, centre)])
    elif count > MAX_CHOICES:
        raise InvalidInputError(
            f"the action space has {count:,} choices, and the limit is {MAX_CHOICES:,}"
        )
    else:
        strides = count // np.cumprod(sizes(chosen))
        digits = np.arange(count)[:, None] // strides % sizes(chosen)
        grid = low + (high - low) * digits / np.maximum(np.array(sizes(chosen)) - 1, 1)
    return np.where(inputs.whole, grid.round(), grid).clip(low, high)
