"""A Gaussian belief about each action's linear weights, for problems that last one step."""

import math
from abc import abstractmethod

import numpy as np

from agent_service.algorithms.base import Algorithm
from agent_service.memory import check_bytes
from agent_service.step import States, Step
from stepwire.arrays import Array, Floats, Integers
from stepwire.compiled import kernel
from stepwire.errors import InvalidInputError


class Bayesian(Algorithm):
    """Each step is a Kalman update of the chosen action's belief.

    Where the environment declares rewards of 0 and 1, the weights give the log-odds of a 1, and
    the update is linearised about its mean. Otherwise they give the reward itself.
    """

    suits = ("linear",)
    plans = True

    def __post_init__(self) -> None:
        if self.problem.discount and self.problem.description.time_limit != 1:
            raise InvalidInputError(
                f"{self.settings.algorithm} is for problems that last one step, such as ads; "
                "here an action also changes what comes next. Use q-learning, or --gamma 0"
            )
        size, actions = self.values.weights.shape
        check_bytes(8 * size * size * actions, "the beliefs", "use q-learning")
        self._binary = set(self.problem.description.reward_levels) == {0, 1}
        self.covariances = np.zeros((size, size, actions))
        self._noise = np.zeros(2)  # the sum of squared surprises, and their number

    @abstractmethod
    def deviations(self, shape: tuple[int, ...]) -> Floats | float:
        """How many standard deviations above its mean each action is taken to be."""

    def select(self, states: States) -> Integers:
        features = self.values.features
        if not self.covariances[0, 0, 0]:
            prior = np.full(features.size, _PRIOR / max(features.energy - 1, 1e-9))
            prior[0] = _PRIOR_BIAS
            self.covariances[:] = np.diag(prior)[:, :, None]
        spreads = _spreads(self.covariances, features.of(states))
        unit = 1 if self._binary else math.sqrt((self._noise[0] or 1) / (self._noise[1] or 1))
        hopes = self.settings.confidence * unit * self.deviations(spreads.shape) * spreads
        return (self.values.of(states).table + hopes).argmax(axis=1)

    def update(self, step: Step) -> float:
        columns = self.values.features.of(step.states), step.actions, step.rewards
        real = (
            [np.delete(x, step.interrupted, 0) for x in columns]
            if len(step.interrupted)
            else columns
        )
        belief = self.values.weights, self.covariances, self._noise
        return _absorb(*belief, self._binary, *real).sum() / step.copies


_PRIOR = 2.0  # the prior variance of all the features' joint effect, and below, of the constant
_PRIOR_BIAS = 4.0


@kernel
def _spreads(covariances: Floats, encoded: Array) -> Floats:
    """sqrt(f' C f) for each copy and action, as one product of matrices."""
    size = encoded.shape[1]
    squares = np.empty((len(encoded), size * size))
    for i in range(len(encoded)):
        for j in range(size):
            for k in range(size):
                squares[i, j * size + k] = encoded[i, j] * encoded[i, k]
    return np.sqrt(np.maximum(squares @ covariances.reshape(size * size, -1), 0))


@kernel
def _absorb(
    weights: Floats, covariances: Floats, noise: Floats, binary: bool,
    encoded: Array, actions: Integers, rewards: Floats,
) -> Floats:  # fmt: skip
    size = encoded.shape[1]
    errors, gain = np.empty(len(rewards)), np.empty(size)
    for i, action in enumerate(actions):
        mean = variance = 0.0
        for j in range(size):
            gain[j] = 0.0
            for k in range(size):
                gain[j] += covariances[j, k, action] * encoded[i, k]
            mean += weights[j, action] * encoded[i, j]
            variance += gain[j] * encoded[i, j]
        precision = 1.0
        if binary:  # the logistic, flattened by the belief's own spread (MacKay, 1992)
            mean = 1 / (1 + math.exp(-mean / math.sqrt(1 + math.pi * variance / 8)))
            precision = mean * (1 - mean)
        errors[i], shrink = rewards[i] - mean, 1 / (1 + precision * variance)
        noise[0], noise[1] = noise[0] + errors[i] ** 2 * shrink, noise[1] + 1
        for j in range(size):
            weights[j, action] += shrink * errors[i] * gain[j]
            for k in range(size):
                covariances[j, k, action] -= shrink * precision * gain[j] * gain[k]
    return errors
