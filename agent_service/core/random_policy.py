"""Random actions: the baseline that every score is set beside."""

import numpy as np

from agent_service.core.action_grid import finite_bounds
from agent_service.core.policy import Choice, Policy
from stepwire.core.arrays import Array, Batch, Flags
from stepwire.core.spaces import Leaf


class RandomPolicy(Policy):
    """Uniform over the allowed actions. It does not work out their probabilities."""

    def act(self, observations: Batch, masks: Flags | None, random: np.random.Generator) -> Choice:
        description, rows = self.problem.description, len(observations[0])
        if masks is not None:
            return Choice(description.masking.sample(masks, random), np.nan)
        return Choice([_uniform(leaf, rows, random) for leaf in description.actions.leaves], np.nan)


def _uniform(leaf: Leaf, rows: int, random: np.random.Generator) -> Array:
    if leaf.counted:
        return random.integers(leaf.counts, size=(rows, *leaf.shape)).astype(leaf.dtype)
    low, high = finite_bounds(leaf.low, leaf.high, leaf.high / 2 - leaf.low / 2 < 1e18)
    numbers = random.uniform(low, high, (rows, *leaf.shape))
    return (numbers if leaf.dtype.kind == "f" else numbers.round()).astype(leaf.dtype)
