"""A Gaussian belief about each action's linear weights, for problems that last one step."""

import math
from abc import abstractmethod

import numpy as np

from agent_service.core.memory import check_bytes
from agent_service.core.problem import RETURN_OBJECTIVES
from agent_service.core.step import States
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.policy import LogisticPolicy
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.errors import InvalidInputError
from stepwire.numerics.compiled import inlined, kernel

_FEATURES_PRIOR = 4.0  # the variance of all the features' joint effect on an action's value
_CONSTANT_PRIOR = 0.15  # the variance of an action's constant, about the level that all share
_DRIFT_PRIOR = 2.0  # the variance that a whole drift adds to an action's value
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(8)

_LARGE = 4.0  # a mean square
_BLOCK = 256  # copies

_SQUARED_ERROR, _COUNT, _PRECISION = range(3)


class Bayesian(Algorithm):
    """Each step is a Kalman update of the chosen action's belief.

    Where the environment declares rewards of 0 and 1, the weights give the log-odds of a 1, and
    every step also informs a level that all actions share. Otherwise they give the reward itself.
    Exploration narrows to nothing as the budget runs out, since what it finds has less time to pay.
    """

    policy_class = LogisticPolicy
    feature_kinds = ("linear",)
    sample_efficient = True
    objectives = RETURN_OBJECTIVES
    optional_settings = Algorithm.optional_settings - {"trace"}

    def __post_init__(self) -> None:
        if self.problem.discount and self.problem.description.time_limit != 1:
            raise InvalidInputError(
                f"{self.settings.algorithm} is for problems that last one step, such as ads; "
                "here an action also changes what comes next. Use q-learning, or --gamma 0"
            )
        size, actions = self.values.weights.shape
        check_bytes(8 * size * size * actions, "the beliefs", "use q-learning")
        self._binary = set(self.problem.description.reward_levels) == {0, 1}
        self.covariances = np.zeros((actions, size, size))
        self.totals = np.zeros(3)

    @abstractmethod
    def deviations(self, shape: tuple[int, ...]) -> Array | float:
        """How many standard deviations above its mean each action is taken to be."""

    def select(self, states: States) -> Integers:
        features = self.features
        if not self.covariances[0, 0, 0]:  # only now is the features' scale known
            squares = np.square(features.of(states), dtype=float).mean(axis=0)
            scales = np.where(squares > _LARGE, squares, 1)  # so an income cannot drown out an age
            prior = _FEATURES_PRIOR / max((squares / scales).sum() - 1, 0.1) / scales
            prior[0] = _CONSTANT_PRIOR if self._binary else _FEATURES_PRIOR
            self.covariances[:] = np.diag(prior)
        std_devs = _std_devs(self.covariances, features.of(states))
        squares, count, _ = self.totals
        noise = 1 if self._binary else (squares or 1) / (count or 1)
        width = self.settings.confidence * math.sqrt(noise) * (1 - self.clock.progress)
        std_devs *= width * self.deviations(std_devs.shape)
        return _best_with_bonus(self.values.of(states).table, std_devs)

    def on_drift(self, share: float) -> None:
        """Process noise, as in a Kalman filter."""
        size = len(self.values.weights)
        self.covariances += min(share, 1) * _DRIFT_PRIOR / size * np.eye(size)

    def state(self) -> dict[str, Array]:
        return {"covariances": self.covariances, "totals": self.totals}

    def learn(self, step: TDStep) -> float:
        columns: list[Array] = [self.features.of(step.states), step.actions, step.rewards]
        if len(step.interrupted):
            columns = [np.delete(column, step.interrupted, axis=0) for column in columns]
        _kalman_update(self.values.weights, self.covariances, self.totals, self._binary, *columns)
        return 0.0


@kernel
def _std_devs(covariances: Floats, encoded: Array) -> Array:
    """sqrt(f' C f), for each copy and action. Copies run innermost, in vector instructions."""
    actions, size, _ = covariances.shape
    std_devs = np.empty((actions, len(encoded)), np.float32)
    for first in range(0, len(encoded), _BLOCK):
        x = encoded[first : first + _BLOCK].T.astype(np.float32).copy()
        row, variance = np.empty_like(x[0]), np.empty_like(x[0])
        for action in range(actions):
            variance[:] = 0
            for j in range(size):
                row[:] = 0
                entries = covariances[action, j]
                for k in range(0, j - 1, 2):  # two at a time, to halve the stores
                    one, other = np.float32(2 * entries[k]), np.float32(2 * entries[k + 1])
                    for i in range(len(row)):
                        row[i] += one * x[k, i] + other * x[k + 1, i]
                odd, own = np.float32(2 * entries[j - 1] * (j % 2)), np.float32(entries[j])
                for i in range(len(row)):
                    variance[i] += (row[i] + odd * x[j - 1, i] + own * x[j, i]) * x[j, i]
            for i in range(len(row)):
                std_devs[action, first + i] = math.sqrt(max(variance[i], np.float32(0)))
    return std_devs.T


@kernel
def _best_with_bonus(means: Floats, bonuses: Array) -> Integers:
    best, actions = np.full(len(means), -np.inf), np.zeros(len(means), np.int64)
    for action in range(means.shape[1]):
        for i in range(len(means)):
            score = means[i, action] + bonuses[i, action]
            actions[i], best[i] = max(actions[i], action * (score > best[i])), max(best[i], score)
    return actions


@kernel
def _kalman_update(
    weights: Floats, covariances: Floats, totals: Floats, binary: bool,
    encoded: Array, actions: Integers, rewards: Floats,
) -> None:  # fmt: skip
    size = encoded.shape[1]
    gain = np.empty(size)
    for i, action in enumerate(actions):
        covariance, mean, variance = covariances[action], 0.0, 0.0
        gain[:] = 0
        for j in range(size):
            for k in range(size):
                gain[k] += covariance[j, k] * encoded[i, j]
        for j in range(size):
            mean += weights[j, action] * encoded[i, j]
            variance += gain[j] * encoded[i, j]
        if binary:
            residual, shrink = _logistic_evidence(mean, variance, rewards[i])
            totals[_PRECISION] += shrink
            level = residual / (totals[_PRECISION] + 0.1)
            for other in range(weights.shape[1]):
                weights[0, other] += level
        else:
            residual, shrink = (rewards[i] - mean) / (1 + variance), 1 / (1 + variance)
            totals[_SQUARED_ERROR] += residual * residual / shrink
            totals[_COUNT] += 1
        for j in range(size):
            weights[j, action] += residual * gain[j]
            entry = gain[j]
            for k in range(size):
                covariance[j, k] -= shrink * (entry * gain[k])


@inlined
def _logistic_evidence(mean: float, variance: float, reward: float) -> tuple[float, float]:
    """How a 0 or a 1 moves the log-odds' mean, per unit of variance, and shrinks their variance,
    per unit squared. The moments come from Gauss-Hermite quadrature (assumed-density filtering).
    """
    std_dev, total, first, second = math.sqrt(max(variance, 1e-12)), 1e-300, 0.0, 0.0
    for k, node in enumerate(_NODES):
        mass = _MASSES[k] / (1 + math.exp((1 - 2 * reward) * (mean + std_dev * node)))
        total, first, second = total + mass, first + mass * node, second + mass * node**2
    shift = first / total
    return shift / std_dev, max(1 - second / total + shift**2, 0.0) / std_dev**2
