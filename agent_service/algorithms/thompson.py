"""Thompson sampling on linear features (Agrawal and Goyal, 2013)."""

from scipy.special import ndtri

from agent_service.algorithms.bayesian import Bayesian
from stepwire.arrays import Floats
from stepwire.randomness import random_bits


class ThompsonSampling(Bayesian):
    """Draws each action's value from its belief, and takes the best draw."""

    def deviations(self, shape: tuple[int, ...]) -> Floats:
        bits = random_bits(self.stream, shape[0] * shape[1]).reshape(shape)
        return ndtri((bits + 0.5) * 2.0**-32)
