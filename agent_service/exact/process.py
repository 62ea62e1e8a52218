"""A model as sparse matrices, and the exact value of a policy in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from stepwire.arrays import Flags, Floats, Integers
from stepwire.model import Model, spread

ALMOST_ONE = 1 - 1e-9
"""At this discount, (1 - discount) * value is the reward a step, to about seven figures."""


@dataclass(frozen=True)
class Process:
    """The states that can be reached, renumbered. A pair is state * actions + action."""

    states: Integers
    """Each state's number in the model."""
    starts: Floats
    allowed: Flags
    moves: sparse.csr_array
    """From each pair to each state, without the transitions that end the episode."""
    ends: Floats
    """Each pair's chance of ending the episode."""
    rewards: Floats
    """Each pair's expected reward."""

    @classmethod
    def of(cls, model: Model, *, endless: bool = False) -> Self:
        """With `endless`, an episode's end leads on to the next one's start."""
        states = np.flatnonzero(model.reachable)
        pairs = (states[:, None] * model.actions + np.arange(model.actions)).ravel()
        size, chances = model.states * model.actions, model.probabilities
        entries = chances * ~model.terminal, model.successors.astype(np.int32), model.bounds
        moves = sparse.csr_array(entries, shape=(size, model.states))
        if len(states) < model.states:
            moves = moves[pairs][:, states]
        moves.eliminate_zeros()
        moves.sum_duplicates()
        ends = np.bincount(model.pairs, chances * model.terminal, size)[pairs]
        rewards = np.bincount(model.pairs, chances * model.rewards, size)[pairs]
        starts = model.starts[states]
        if endless:
            moves = moves + sparse.csr_array(ends[:, None]) @ sparse.csr_array(starts[None])
            ends = np.zeros_like(ends)
        return cls(states, starts, model.allowed[states], moves, ends, rewards)

    def action_values(self, values: Floats, discount: float) -> Floats:
        """One backup of every pair, as [state, action]. A forbidden one is -inf."""
        backed_up = self.rewards + discount * (self.moves @ values)
        return np.where(self.allowed, backed_up.reshape(self.allowed.shape), -np.inf)

    def certain(self, actions: Integers) -> Floats:
        """A table of actions, as one of chances."""
        return (actions[:, None] == np.arange(self.allowed.shape[1])).astype(float)

    def values(self, chances: Floats, discount: float) -> Floats:
        """The value of each state under a policy. With no discount, it can be infinite."""
        pairs = np.flatnonzero(chances)
        entries = chances.ravel()[pairs], (pairs // chances.shape[1], pairs)
        choose = sparse.csr_array(entries, shape=(len(chances), chances.size))
        chain, rewards = choose @ self.moves, choose @ self.rewards
        if discount < 1:
            return _solve(discount * chain, rewards)
        trapped, runaway = _endless_states(chain, rewards, choose @ self.ends > 0)
        ending = sparse.diags_array(1.0 * ~(trapped | runaway))
        values = _solve(ending @ chain, rewards)
        if runaway.any():
            values[runaway] = np.copysign(np.inf, _solve(ALMOST_ONE * chain, rewards)[runaway])
        return values


def _solve(chain: sparse.csr_array, rewards: Floats) -> Floats:
    """V = r + P V. The matrix is diagonally dominant, so it needs no pivoting."""
    matrix = sparse.csc_array(sparse.eye_array(len(rewards)) - chain)
    factors = linalg.splu(
        matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    return factors.solve(rewards)


def _endless_states(chain: sparse.csr_array, rewards: Floats, leaky: Flags) -> tuple[Flags, Flags]:
    """The states in loops with no way out, and those that can fall into one that pays or costs."""
    count, classes = csgraph.connected_components(chain, connection="strong")
    tails, heads = chain.nonzero()
    closed = np.ones(count, bool)
    closed[classes[tails[classes[tails] != classes[heads]]]] = closed[classes[leaky]] = False
    trapped = closed[classes]
    return trapped, spread(trapped & (rewards != 0), heads, tails) >= 0
