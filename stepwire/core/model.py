"""The exact transition table of a finite environment. environment.proto documents each field."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepwire.core.arrays import Flags, Floats, Integers


@dataclass(frozen=True)
class Model:
    """A finite MDP, as parallel arrays with an element for each transition."""

    actions: int
    starts: Floats
    pairs: Integers
    successors: Integers
    probabilities: Floats
    rewards: Floats
    terminal: Flags

    @property
    def states(self) -> int:
        return len(self.starts)

    @property
    def origins(self) -> Integers:
        """The state that each transition leaves."""
        return self.pairs // self.actions

    @cached_property
    def bounds(self) -> Integers:
        """State-action pair `p` has the transitions from `bounds[p]` up to `bounds[p + 1]`."""
        counts = np.bincount(self.pairs, minlength=self.states * self.actions)
        return np.concatenate([[0], counts.cumsum()])

    @cached_property
    def allowed(self) -> Flags:
        """By state and action: whether the action can be taken."""
        return (np.diff(self.bounds) > 0).reshape(self.states, self.actions)

    @cached_property
    def reachable(self) -> Flags:
        """Whether an episode can reach each state without having terminated."""
        going = ~self.terminal
        return spread(self.starts > 0, self.origins[going], self.successors[going]) >= 0


def spread(sources: Flags, tails: Integers, heads: Integers) -> Integers:
    """Search breadth first from all `sources`, along edges from `tails` to `heads`.

    Gives the node from which each was first reached: `len(sources)` for a source, and a negative
    number for one that was not reached.
    """
    from scipy.sparse import csgraph, csr_array  # slow to import

    root, seeds = len(sources), np.flatnonzero(sources)
    tails = np.concatenate([tails, np.full(len(seeds), root)], dtype=np.int32)
    heads = np.concatenate([heads, seeds], dtype=np.int32)
    graph = csr_array((np.ones(len(tails), bool), (tails, heads)), shape=(root + 1, root + 1))
    return csgraph.breadth_first_order(graph, root)[1][:root]
