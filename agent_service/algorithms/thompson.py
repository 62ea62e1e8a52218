"""Thompson sampling on linear features (Agrawal and Goyal, 2013)."""

from agent_service.algorithms.bayesian import Bayesian
from stepwire.core.arrays import Array
from stepwire.numerics.randomness import normals


class ThompsonSampling(Bayesian):
    """Draws each action's value from its belief, and takes the best draw."""

    def deviations(self, shape: tuple[int, ...]) -> Array:
        return normals(self.rng, *shape[::-1]).T
