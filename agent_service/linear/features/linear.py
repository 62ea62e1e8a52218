"""The plain linear form: Q_a(s) = w0 + w1 x1 + w2 x2 + ..., with one weight vector an action."""

import numpy as np

from agent_service.core.inputs import Inputs
from agent_service.core.outliers import Fences
from agent_service.core.policy import Arrays
from agent_service.core.step import States
from agent_service.linear.features.base import Features
from stepwire.core.arrays import Array, Batch, Floats, Integers
from stepwire.errors import LimitError
from stepwire.numerics.compiled import kernel

MAX_FEATURES = 1 << 20
_HUGE = 1e30  # sensors give the largest float32 for infinity, too


class Linear(Features):
    """Numbers are used as they come, but learning clips outliers, and an infinite one counts as 0.
    A category with over two values gets a feature for each.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        widths = np.where(inputs.categorical & (inputs.high > 1), inputs.high + 1, 1)
        if widths.sum() >= MAX_FEATURES:
            raise LimitError(f"{inputs.space} has over {MAX_FEATURES:,} linear features")
        self._widths = widths.astype(np.int64)
        self.size = 1 + int(widths.sum())
        self._stored_norm, self._fences = np.ones(1), Fences(inputs.whole)

    def encode(self, observations: Batch) -> Array:
        numbers = self._inputs.numbers(observations)
        encoded = np.zeros((len(numbers), self.size), np.result_type(numbers, np.float32))
        _one_hot(numbers, self._widths, self._fences.limits, encoded)
        return encoded

    def observe(self, states: States, may_change: bool) -> None:
        self._fences.add(self._inputs.numbers(states.observations))
        norm = _mean_squared_norm(self.of(states))
        self.squared_norm = self._stored_norm[0] = max(norm, 0.999 * self.squared_norm)

    def arrays(self) -> dict[str, Array]:
        return {"energy": self._stored_norm}

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        self.squared_norm = max(1.0, float(self._stored_norm[0]))


@kernel
def _one_hot(numbers: Array, widths: Integers, fences: Floats, encoded: Array) -> None:
    for i in range(len(numbers)):
        encoded[i, 0], at = 1, np.uint64(1)
        for d in range(len(widths)):
            if widths[d] == 1:
                x = numbers[i, d]
                encoded[i, at] = min(max(x, fences[0, d]), fences[1, d]) if abs(x) < _HUGE else 0
            else:
                encoded[i, at + np.uint64(numbers[i, d])] = 1
            at += np.uint64(widths[d])


@kernel
def _mean_squared_norm(encoded: Array) -> float:
    totals = np.zeros(encoded.shape[1])
    for i in range(len(encoded)):
        for k in range(len(totals)):
            totals[k] += np.float64(encoded[i, k]) ** 2
    return totals.sum() / len(encoded)
