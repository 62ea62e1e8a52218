"""Detects outliers, so that they cannot set any feature's scale."""

import numpy as np

from agent_service.core.inputs import Inputs
from stepwire.core.arrays import Array, Floats

_SAMPLE, _FEWEST = 512, 32  # readings
_EACH = 64  # copies of a batch
_SPREADS = 20


class Fences:
    """Tukey's fences, set far out: 20 times the 5% to 95% range beyond either end of that range.

    The quantiles come from an even sample of the whole run. A number that hardly ever changes
    has no fences, and neither has a whole number.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._columns = np.flatnonzero(~inputs.whole)
        self.limits: Floats = np.full((2, inputs.size), [[-np.inf], [np.inf]])
        """The lower and the upper fence of each number."""
        self.usual: Floats = self.limits.copy()
        """The least and the greatest sampled reading between the fences."""
        self._sample = np.empty((0, len(self._columns)))
        self._batches, self._every, self._due = 0, 1, _FEWEST

    def add(self, numbers: Array) -> bool:
        """Take in a batch of readings, and say whether the fences have moved."""
        self._batches += 1
        if self._batches % self._every:
            return False
        self._sample = sample = np.vstack([self._sample, numbers[:_EACH, self._columns]])
        if len(sample) < self._due:
            return False
        tail = len(sample) // 20
        low, high = np.sort(sample, axis=0)[[tail, -1 - tail]]
        with np.errstate(invalid="ignore", over="ignore"):
            margin = np.where(high > low, _SPREADS * (high - low), np.inf)
            low, high = np.fmax(low - margin, -np.inf), np.fmin(high + margin, np.inf)
        within = np.where((sample >= low) & (sample <= high), sample, np.nan)
        self.limits[:, self._columns] = low, high
        self.usual[:, self._columns] = np.nanmin(within, axis=0), np.nanmax(within, axis=0)
        if len(sample) >= _SAMPLE:
            self._sample, self._every = sample[::2], 2 * self._every
        self._due = min(2 * len(sample), _SAMPLE)
        return True
