"""A model as sparse matrices, and the exact value of a policy in it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from agent_service.evaluation.exact.budget import WorkBudget
from agent_service.evaluation.exact.linear_system import solve_bellman
from stepwire.core.arrays import Flags, Floats, Integers
from stepwire.core.model import Model, spread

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
    restarts: bool
    """Whether `moves` leads on from the end of an episode to the next one's start."""
    budget: WorkBudget

    @classmethod
    def of(cls, model: Model, budget: WorkBudget | None = None, *, endless: bool = False) -> Self:
        """With `endless`, an episode's end leads on to the next one's start."""
        budget = budget or WorkBudget()
        budget.spend(100 * len(model.pairs))
        states = np.flatnonzero(model.reachable)
        pairs = (states[:, None] * model.actions + np.arange(model.actions)).ravel()
        size, probs = model.states * model.actions, model.probabilities
        entries = probs * ~model.terminal, model.successors.astype(np.int32), model.bounds
        moves = sparse.csr_array(entries, shape=(size, model.states))
        if len(states) < model.states:
            moves = moves[pairs][:, states]
        moves.eliminate_zeros()
        moves.sum_duplicates()
        ends = np.bincount(model.pairs, probs * model.terminal, size)[pairs]
        rewards = np.bincount(model.pairs, probs * model.rewards, size)[pairs]
        starts = model.starts[states]
        if restarts := endless and bool(ends.any()):
            budget.spend(100 * int(np.count_nonzero(ends) * np.count_nonzero(starts)))
            moves = moves + sparse.csr_array(ends[:, None]) @ sparse.csr_array(starts[None])
            ends = np.zeros_like(ends)
        return cls(states, starts, model.allowed[states], moves, ends, rewards, restarts, budget)

    def action_values(self, values: Floats, discount: float) -> Floats:
        """One backup of every pair, as [state, action]. A forbidden one is -inf."""
        self.budget.spend(self.moves.nnz + 10 * len(self.rewards))
        backed_up = self.rewards + discount * (self.moves @ values)
        return np.where(self.allowed, backed_up.reshape(self.allowed.shape), -np.inf)

    def certain(self, actions: Integers) -> Floats:
        """A table of actions, as one of probabilities."""
        return (actions[:, None] == np.arange(self.allowed.shape[1])).astype(float)

    def expected(self, table: Floats, probs: Floats) -> Floats:
        """The value of each state, given those of its actions and their probabilities."""
        return (probs * np.where(probs > 0, table, 0)).sum(axis=1)

    def at_start(self, values: Floats) -> float:
        starts = self.starts > 0  # another state's value may be infinite
        return float(self.starts[starts] @ values[starts])

    def following(self, probs: Floats) -> Self:
        """The process in which each state has one action: to follow this policy."""
        pairs = np.flatnonzero(probs)
        entries = probs.ravel()[pairs], (pairs // probs.shape[1], pairs)
        choose = sparse.csr_array(entries, shape=(len(probs), probs.size))
        moves, ends, rewards = (choose @ each for each in (self.moves, self.ends, self.rewards))
        allowed = np.ones((len(probs), 1), bool)
        return replace(self, allowed=allowed, moves=moves, ends=ends, rewards=rewards)

    def values(self, probs: Floats, discount: float, guess: Floats | None = None) -> Floats:
        """The value of each state under a policy. With no discount, it can be infinite."""
        followed = self.following(probs)
        chain, rewards = followed.moves, followed.rewards
        if discount < 1:
            return solve_bellman(discount * chain, rewards, self.budget, guess)
        trapped, runaway = _endless_states(chain, rewards, followed.ends > 0)
        ending = sparse.diags_array(1.0 * ~(trapped | runaway))
        values = solve_bellman(sparse.csr_array(ending @ chain), rewards, self.budget, guess)
        if runaway.any():
            signs = solve_bellman(ALMOST_ONE * chain, rewards, self.budget)
            values[runaway] = np.copysign(np.inf, signs[runaway])
        return values


def _endless_states(chain: sparse.csr_array, rewards: Floats, leaky: Flags) -> tuple[Flags, Flags]:
    """The states in loops with no way out, and those that can fall into one that pays or costs."""
    count, classes = csgraph.connected_components(chain, connection="strong")
    tails, heads = chain.nonzero()
    closed = np.ones(count, bool)
    closed[classes[tails[classes[tails] != classes[heads]]]] = closed[classes[leaky]] = False
    trapped = closed[classes]
    return trapped, spread(trapped & (rewards != 0), heads, tails) >= 0
