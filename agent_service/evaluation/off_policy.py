"""What a policy would have earned on logged rows, by three estimators.

Inverse propensity (Horvitz and Thompson, 1952), self-normalised (Swaminathan and Joachims, 2015)
and doubly robust (Dudik, Langford and Li, 2011). Rows stream through; only sums are kept.
"""

import math
from typing import Any

import numpy as np

from stepwire.core.arrays import Floats

_Z = 1.959964  # 95% of a normal distribution is within this many deviations
_FEWEST_ROWS, _FEWEST_REWARDS = 200, 20  # effective ones; below these, intervals are not sound
_REWARD, _WEIGHT, _WEIGHTED, _ROBUST = range(4)

Estimate = dict[str, Any]


class Estimator:
    def __init__(self) -> None:
        self.rows, self._any_negative = 0, False
        self._sums, self._products = np.zeros(4), np.zeros((4, 4))

    def add(self, rewards: Floats, weights: Floats, predicted: Floats, expected: Floats) -> None:
        """`weights` is the policy's chance of each logged action over its propensity. `predicted`
        is a model's reward for that action, and `expected` its reward for the policy's own choice.
        """
        robust = expected + weights * (rewards - predicted)
        columns = np.array([rewards, weights, weights * rewards, robust])
        self.rows += len(rewards)
        self._any_negative |= bool(rewards.min() < 0)
        self._sums += columns.sum(axis=1)
        self._products += columns @ columns.T

    def logged(self) -> Estimate:
        return self._estimate(self._mean(_REWARD), {_REWARD: 1})

    def summary(self) -> dict[str, Any]:
        weight, weighted = self._mean(_WEIGHT), self._mean(_WEIGHTED)
        normalised = None
        if weight:
            ratio = weighted / weight
            normalised = self._estimate(ratio, {_WEIGHTED: 1 / weight, _WEIGHT: -ratio / weight})
        return {
            "inverse_propensity": self._estimate(weighted, {_WEIGHTED: 1}),
            "self_normalised": normalised,
            "doubly_robust": self._estimate(self._mean(_ROBUST), {_ROBUST: 1}),
            "effective_sample_size": self._effective(_WEIGHT),
        }

    def verdict(self) -> str:
        rows, rewards = self._effective(_WEIGHT), self._effective(_WEIGHTED)
        if rows < _FEWEST_ROWS or rewards < _FEWEST_REWARDS:
            return (
                "the log is too small to tell: the policy's choices match in effect "
                f"{rows:,.0f} rows with {rewards:,.0f} rewards, and it takes "
                f"{_FEWEST_ROWS} with {_FEWEST_REWARDS}"
            )
        gain = self._mean(_ROBUST) - self._mean(_REWARD)
        if abs(gain) <= self._margin({_ROBUST: 1, _REWARD: -1}):
            return "the log is too small to tell this policy from the logging policy"
        return f"this policy is {'better' if gain > 0 else 'worse'} than the logging policy"

    def _mean(self, column: int) -> float:
        return float(self._sums[column] / self.rows)

    def _effective(self, column: int) -> float:
        """Kish's effective sample size."""
        squares = self._products[column, column]
        return float(self._sums[column] ** 2 / squares) if squares else 0.0

    def _estimate(self, value: float, slopes: dict[int, float]) -> Estimate:
        half = self._margin(slopes)
        floor = -math.inf if self._any_negative else min(value, 0.0)
        return {"value": value, "interval": [max(value - half, floor), value + half]}

    def _margin(self, slopes: dict[int, float]) -> float:
        """By the delta method, from how the value depends on the columns' means."""
        gradient = np.array([slopes.get(column, 0) for column in range(4)])
        scatter = self._products - np.outer(self._sums, self._sums) / self.rows
        variance = max(gradient @ scatter @ gradient, 0) / max(self.rows - 1, 1)
        return _Z * math.sqrt(variance / self.rows)
