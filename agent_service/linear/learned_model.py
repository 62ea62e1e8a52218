"""A model of the world, counted from experience. Planners never see the true one."""

from typing import NamedTuple

import numpy as np

from agent_service.core.learner import copy_into
from agent_service.core.policy import Arrays
from agent_service.linear.features import Features
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.numerics.compiled import inlined, kernel

FINAL = -1
"""The successor of a transition that ended its episode."""

PAIR, SUCCESSOR, COUNT, NEXT_OF_PAIR, NEXT_INTO = range(5)
"""The columns of an edge. The last two chain edges into lists, and edge 0 ends every list."""


class Counts(NamedTuple):
    """A pair is state * actions + action. An edge is a pair with one of its successors."""

    visits: Integers
    reward_sums: Floats
    first_of_pair: Integers
    first_into: Integers
    edges: Integers
    tried: Integers
    """The pairs that have been tried."""
    used: Integers
    """How many edges are in use, and how many pairs have been tried."""


class Transitions(NamedTuple):
    pairs: Integers
    rewards: Floats
    successors: Integers


class LearnedModel:
    def __init__(self, features: Features, actions: int) -> None:
        self._features, self._actions = features, actions
        pairs = features.size * actions
        self.counts = Counts(
            visits=np.zeros(pairs, np.int64),
            reward_sums=np.zeros(pairs),
            first_of_pair=np.zeros(pairs, np.int64),
            first_into=np.zeros(features.size, np.int64),
            edges=np.zeros((1024, 5), np.int64),
            tried=np.zeros(pairs, np.int64),
            used=np.array([1, 0]),
        )

    def transitions(self, step: TDStep) -> Transitions:
        """The step's real transitions. Makes room to `count` them."""
        self._features.observe(step.after, may_change=False)
        pairs = self._features.of(step.states).astype(np.int64) * self._actions + step.actions
        successors = self._features.of(step.after).astype(np.int64)
        successors[step.terminated] = FINAL
        self._make_room(len(pairs))
        columns = pairs, step.rewards, successors
        if len(step.interrupted):
            return Transitions(*(np.delete(column, step.interrupted) for column in columns))
        return Transitions(*columns)

    def state(self) -> dict[str, Array]:
        counts = self.counts
        return {
            "visits": counts.visits,
            "reward_sums": counts.reward_sums,
            "edges": counts.edges[1 : counts.used[0], : COUNT + 1],
        }

    def restore(self, arrays: Arrays) -> None:
        """The lists are linked afresh, so that no stored number is trusted as a pointer."""
        edges, counts = arrays["edges"].astype(np.int64).reshape(-1, COUNT + 1), self.counts
        limits = len(counts.visits), len(counts.first_into), np.inf
        if (edges < 0).any() or (edges >= limits).any():
            raise ValueError("the learned model has a transition outside its table")
        self._make_room(len(edges))
        count(self.counts, edges[:, PAIR].copy(), np.zeros(len(edges)), edges[:, SUCCESSOR].copy())
        self.counts.edges[1 : len(edges) + 1, COUNT] = edges[:, COUNT]
        copy_into({"visits": counts.visits, "reward_sums": counts.reward_sums}, arrays)
        tried = np.flatnonzero(counts.visits)
        counts.tried[: len(tried)], counts.used[1] = tried, len(tried)

    def _make_room(self, more: int) -> None:
        edges = self.counts.edges
        if self.counts.used[0] + more > len(edges):
            longer = np.pad(edges, [(0, len(edges) + more), (0, 0)])
            self.counts = self.counts._replace(edges=longer)


@kernel
def count(counts: Counts, pairs: Integers, rewards: Floats, successors: Integers) -> None:
    edges, used = counts.edges, counts.used
    for i, pair in enumerate(pairs):
        successor = successors[i]
        if not counts.visits[pair]:
            counts.tried[used[1]] = pair
            used[1] += 1
        counts.visits[pair] += 1
        counts.reward_sums[pair] += rewards[i]
        if successor == FINAL:
            continue
        edge = counts.first_of_pair[pair]
        while edge and edges[edge, SUCCESSOR] != successor:
            edge = edges[edge, NEXT_OF_PAIR]
        if not edge:
            edge, used[0] = used[0], used[0] + 1
            edges[edge, PAIR], edges[edge, SUCCESSOR] = pair, successor
            edges[edge, NEXT_OF_PAIR], counts.first_of_pair[pair] = counts.first_of_pair[pair], edge
            edges[edge, NEXT_INTO] = counts.first_into[successor]
            counts.first_into[successor] = edge
        edges[edge, COUNT] += 1


@inlined
def successor_at(edges: Integers, edge: int, visit: int) -> int:
    """The successor that a pair's `visit`th visit would have, were they sorted by successor."""
    while edge and visit >= edges[edge, COUNT]:
        visit -= edges[edge, COUNT]
        edge = edges[edge, NEXT_OF_PAIR]
    return edges[edge, SUCCESSOR] if edge else FINAL
