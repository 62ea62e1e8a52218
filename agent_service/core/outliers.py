"""Detects outliers, so that they cannot set any feature's scale."""

import numpy as np

from stepwire.core.arrays import Array, Flags, Floats

_SAMPLE, _FEWEST = 512, 32  # readings
_EACH = 64  # copies of a batch
_SPREADS = 20


class Fences:
    """Tukey's fences, set far out: 20 times the 5% to 95% range beyond either end of that range.

    The quantiles come from an even sample of the whole run's finite readings. A number that hardly
    ever changes has no fences, and neither has a whole number.
    """

    def __init__(self, whole: Flags) -> None:
        self._columns = np.flatnonzero(~whole)
        self.limits: Floats = np.full((2, len(whole)), [[-np.inf], [np.inf]])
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
        finite = np.isfinite(sample)
        count, ordered = finite.sum(axis=0), np.sort(np.where(finite, sample, np.inf), axis=0)
        low, high = np.take_along_axis(ordered, np.array([count // 20, count - 1 - count // 20]), 0)
        with np.errstate(invalid="ignore", over="ignore"):
            margin = np.where(high > low, _SPREADS * (high - low), np.inf)
            low, high = np.fmax(low - margin, -np.inf), np.fmin(high + margin, np.inf)
        within = finite & (sample >= low) & (sample <= high)
        least, most = (
            sample.min(0, initial=np.inf, where=within),
            sample.max(0, initial=-np.inf, where=within),
        )
        self.limits[:, self._columns] = low, high
        self.usual[:, self._columns] = least, most
        if len(sample) >= _SAMPLE:
            self._sample, self._every = sample[::2], 2 * self._every
        self._due = min(2 * len(sample), _SAMPLE)
        return True
