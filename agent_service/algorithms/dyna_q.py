"""Dyna-Q (Sutton, 1990)."""

import numpy as np

from agent_service.algorithms.q_learning import QLearning
from agent_service.core.policy import Arrays
from agent_service.core.problem import RETURN_OBJECTIVES
from agent_service.core.step import States
from agent_service.linear.features import Table
from agent_service.linear.learned_model import FINAL, Counts, LearnedModel, count, successor_at
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.core.outcome import TERMINATED, Endings
from stepwire.numerics.compiled import kernel, where
from stepwire.numerics.lookup import Lookup
from stepwire.numerics.randomness import RngState, below, random_bits


class DynaQ(QLearning):
    """Q-learning from each real step, and then from a batch of steps that its model imagines."""

    feature_kinds = "table", "bins"
    sample_efficient = True
    objectives = RETURN_OBJECTIVES

    def __post_init__(self) -> None:
        self.model = LearnedModel(self.features, self.problem.action_grid.count)

    def state(self) -> dict[str, Array]:
        return self.model.state()

    def restore(self, arrays: Arrays) -> None:
        self.model.restore(arrays)

    def learn(self, step: TDStep) -> float:
        error = super().learn(step)
        transitions = self.model.transitions(step)
        count(self.model.counts, *transitions)
        if size := len(transitions.pairs) * self.settings.planning:
            super().learn(self._imagined(size, step))
            self.planned += size
        return error

    def _imagined(self, size: int, real: TDStep) -> TDStep:
        table = self.features
        assert isinstance(table, Table)
        counts, choices = self.model.counts, self.problem.action_grid.count
        origins, actions, rewards, successors, final = _imagine(counts, choices, size, self.rng)
        masks, endings = table.known_masks(successors) if table.has_masks else None, None
        if len(ended := where(final)):
            endings = Endings(ended, np.full(len(ended), TERMINATED, np.uint8))
        states, after = States([origins]), States([successors], masks, 0, endings)
        states.cache["features"], after.cache["features"] = (0, origins), (0, successors)  # rows
        return TDStep.of(states, actions, Lookup(rewards), after, real.discount)


@kernel
def _imagine(
    counts: Counts, choices: int, size: int, rng: RngState
) -> tuple[Integers, Integers, Floats, Integers, Integers]:
    """Any pair that has been tried, with its mean reward and a successor as often as it came."""
    origins, actions = np.empty(size, np.uint32), np.empty(size, np.uint32)
    successors, final = np.empty(size, np.uint32), np.empty(size, np.uint8)
    rewards, bits = np.empty(size), random_bits(rng, 2 * size)
    for i in range(size):
        pair = counts.tried[below(bits[2 * i], counts.used[1])]
        visit = int(bits[2 * i + 1] * 2.0**-32 * counts.visits[pair])
        successor = successor_at(counts.edges, counts.first_of_pair[pair], visit)
        origins[i], actions[i] = divmod(np.uint32(pair), np.uint32(choices))
        rewards[i] = counts.reward_sums[pair] / counts.visits[pair]
        successors[i], final[i] = max(successor, 0), successor == FINAL
    return origins, actions, rewards, successors, final
