"""One feature for each state. Continuous numbers are first cut into uniform bins."""

import math
from collections.abc import Sequence

import numpy as np

from agent_service.core.inputs import Inputs
from agent_service.core.memory import check_fits
from agent_service.core.policy import Arrays
from agent_service.core.step import States
from agent_service.linear.features.base import Features
from stepwire.core.arrays import Array, Batch, Flags, Floats, Integers
from stepwire.errors import EnvironmentFailedError, InvalidInputError
from stepwire.numerics.compiled import kernel

_CHECKED = 64  # copies of a batch


class Table(Features):
    """A number with no usable bounds is binned as x / (1 + |x|), from -1 to 1."""

    def __init__(self, inputs: Inputs, actions: int, bins: Sequence[int] | None = None) -> None:
        self._inputs = inputs
        continuous = ~inputs.countable
        if bins is None and continuous.any():
            raise InvalidInputError(
                f"a table needs states that can be counted, and {inputs.space} is continuous; "
                "use the features bins, tiles or linear"
            )
        if bins and len(bins) not in (1, continuous.sum()):
            raise InvalidInputError(
                f"bins has {len(bins)} counts, but there are {continuous.sum()} continuous numbers"
            )
        self._low = np.where(inputs.bounded, inputs.low, -1)
        spans = np.where(inputs.bounded, inputs.high, 1) - self._low + inputs.countable
        counts = spans.copy()
        counts[continuous] = bins or 1
        self.size = math.prod(map(int, counts))
        check_fits(self.size, actions)
        self._counts, self._scales = counts.astype(np.int64), counts / spans.clip(1e-300)
        self._direct = inputs.size == 1 and bool(inputs.categorical[0])
        self.ever_allowed = np.zeros((self.size, actions), bool)
        """The actions that each state's masks have allowed. Other values were never learned."""
        self.has_masks = False
        self._checked = np.flatnonzero(inputs.bounded & ~inputs.categorical)
        self._readings = self._strays = 0

    def encode(self, observations: Batch) -> Array:
        if self._direct:
            return observations[0].reshape(-1)
        numbers = self._inputs.numbers(observations)
        return _index(numbers, self._inputs.bounded, self._low, self._scales, self._counts)

    def observe(self, states: States, may_change: bool) -> None:
        if states.masks is not None:
            _allow(self.ever_allowed, self.of(states), states.masks)
            self.has_masks = True
        if may_change and len(self._checked):
            self._check_bounds(self._inputs.numbers([x[:_CHECKED] for x in states.observations]))

    def known_masks(self, rows: Integers) -> Flags:
        """The masks seen in these rows; all actions where none was seen."""
        masks = self.ever_allowed[rows]
        return masks | ~masks.any(axis=1, keepdims=True)

    def arrays(self) -> dict[str, Array]:
        return {"ever_allowed": self.ever_allowed}

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        self.has_masks = bool(self.ever_allowed.any())

    def _check_bounds(self, numbers: Array) -> None:
        """A stray reading shares the row at the edge. Many would blur states together."""
        inputs, at = self._inputs, self._checked
        low, high, numbers = inputs.low[at], inputs.high[at], numbers[:, at]
        slack = (high - low) / 10 * ~inputs.countable[at]
        strays = np.argwhere((numbers < low - slack) | (numbers > high + slack))
        self._readings, self._strays = self._readings + len(numbers), self._strays + len(strays)
        if len(strays) and self._strays > max(10, self._readings / 100):
            row, k = strays[0]
            raise EnvironmentFailedError(
                f"observations such as {numbers[row, k]:g} are past their declared bounds of "
                f"{low[k]:g} to {high[k]:g}, so a table has no rows for them: correct the "
                "observation space, or use --features tiles"
            )


@kernel
def _index(numbers: Array, bounded: Flags, low: Floats, scales: Floats, counts: Integers) -> Array:
    rows = np.empty(len(numbers), np.uint32)
    for i in range(len(numbers)):
        row = 0
        for d in range(len(counts)):
            x = 1.0 * numbers[i, d]
            if not bounded[d]:
                x = math.copysign(1 - 1 / (1 + abs(x)), x)
            row = row * counts[d] + int(min(max((x - low[d]) * scales[d], 0.0), counts[d] - 1.0))
        rows[i] = row
    return rows


@kernel
def _allow(ever_allowed: Flags, rows: Integers, masks: Flags) -> None:
    for i, row in enumerate(rows):
        for action in range(masks.shape[1]):
            ever_allowed[row, action] |= masks[i, action]
