"""An algorithm of your own is its update target.

stepwire train gridworld --algorithm mellowmax:Mellowmax
"""

import numpy as np
from scipy.special import logsumexp

from agent_service.algorithms import Algorithm, Step


class Mellowmax(Algorithm):
    """Q-learning with a soft maximum, which noise inflates less (Asadi and Littman, 2017)."""

    sharpness = 100.0

    def target(self, step: Step):
        values = self.values.of(step.after)  # a forbidden action's value is -inf
        allowed = np.isfinite(values.table).sum(axis=1)
        soft = (logsumexp(self.sharpness * values.table, axis=1) - np.log(allowed)) / self.sharpness
        return step.backup(values.by_copy(soft))
