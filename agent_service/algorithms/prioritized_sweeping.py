"""Prioritized sweeping (Moore and Atkeson, 1993)."""

import numpy as np

from agent_service.core.action_values import ActionValues, largest
from agent_service.core.step import States, Step
from agent_service.linear import priority_queue
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.features import Table
from agent_service.linear.learned_model import (
    COUNT,
    FINAL,
    NEXT_INTO,
    PAIR,
    Counts,
    LearnedModel,
    count,
)
from agent_service.runs.checkpoints import Arrays, load_all
from stepwire.core.arrays import Array, Flags, Floats, Integers
from stepwire.numerics.compiled import inlined, kernel

_NEGLIGIBLE = 1e-9  # of a state's value
_VISITS_WORTH = 20
_UNTRIED = 1e200  # above any value, yet finite, so that softmax can subtract it from itself


class PrioritizedSweeping(Algorithm):
    """Keeps Q equal to the learned model's expected r + gamma * V(s'), and needs no step size.

    `passed` is each state's value as its predecessors last heard it. The states whose values have
    moved most since then pass the change on first, by small backups (van Seijen and Sutton,
    2013). Actions not yet tried are tried first.
    """

    suits = "table", "bins"
    plans = True

    def __post_init__(self) -> None:
        assert isinstance(self.values.features, Table)
        self._table, self._allowed = self.values.features, self.values.features.ever_allowed
        self.model = LearnedModel(self.values.features, self.problem.actions.count)
        self.passed = self.values.weights.max(axis=1)
        self.queue = priority_queue.empty(len(self.passed))

    def select(self, states: States) -> Integers:
        rows = self.values.features.of(states)
        table = self.values.of(states).full()
        untried = self.model.counts.visits.reshape(self._allowed.shape)[rows] == 0
        hopes = np.where(untried & (table > -np.inf), _UNTRIED, table)
        return self.exploration.choose(ActionValues(hopes))

    def update(self, step: Step) -> float:
        pairs, rewards, successors = self.model.transitions(step)
        counts, q = self.model.counts, self.values.weights
        allowed = self._allowed if self._table.has_masks else None
        planner = q, allowed, self.passed, self.queue, counts, step.discount
        error = _average_in(*planner, pairs, rewards, successors)
        touched = min(len(pairs), len(q))  # a wider batch unsettles no more states
        self.planned += _sweep(*planner, touched * self.settings.planning)
        return error

    def warmed(self) -> None:
        """The values count as a few visits each, so that the first real one does not erase them."""
        self.model.counts.visits[:] = _VISITS_WORTH
        masks = self._table.known_masks(np.arange(len(self.passed)))
        self.passed[:] = np.where(masks, self.values.weights, -np.inf).max(axis=1)

    def state(self) -> dict[str, Array]:
        return self.model.state() | {"passed": self.passed, "priorities": self.queue.priorities}

    def restore(self, arrays: Arrays) -> None:
        self.model.restore(arrays)
        priorities = np.zeros_like(self.passed)
        load_all({"passed": self.passed, "priorities": priorities}, arrays)
        priority_queue.fill(self.queue, priorities)


@inlined
def _worth(q: Floats, allowed: Flags | None, state: int) -> float:
    best = -np.inf
    for action in range(q.shape[1]):
        if allowed is None or allowed[state, action]:
            best = max(best, q[state, action])
    return best if best > -np.inf else largest(q, state)  # this state has shown no mask


@inlined
def _requeue(
    q: Floats, allowed: Flags | None, passed: Floats, queue: priority_queue.Heap, state: int
) -> None:
    change = abs(_worth(q, allowed, state) - passed[state])
    if change > _NEGLIGIBLE * abs(passed[state]):
        priority_queue.raise_to(queue, state, change)


@kernel
def _average_in(
    q: Floats, allowed: Flags | None, passed: Floats, queue: priority_queue.Heap, counts: Counts,
    discount: float, pairs: Integers, rewards: Floats, successors: Integers,
) -> float:  # fmt: skip
    total = 0.0
    for i, pair in enumerate(pairs):
        count(counts, pairs[i : i + 1], rewards[i : i + 1], successors[i : i + 1])
        state, action = divmod(pair, q.shape[1])
        future = 0.0 if successors[i] == FINAL else discount * passed[successors[i]]
        error = rewards[i] + future - q[state, action]
        q[state, action] += error / counts.visits[pair]
        total += error
        _requeue(q, allowed, passed, queue, state)
    return total / max(len(pairs), 1)


@kernel
def _sweep(
    q: Floats, allowed: Flags | None, passed: Floats, queue: priority_queue.Heap, counts: Counts,
    discount: float, budget: int,
) -> int:  # fmt: skip
    """Pass on the changes of up to `budget` states, and count the action values that moved."""
    edges, backups = counts.edges, 0
    for _ in range(budget):
        state = priority_queue.pop(queue)
        if state < 0:
            break
        worth = _worth(q, allowed, state)
        change, passed[state] = discount * (worth - passed[state]), worth
        edge = counts.first_into[state]
        while edge:
            pair = edges[edge, PAIR]
            origin, action = divmod(pair, q.shape[1])
            q[origin, action] += change * edges[edge, COUNT] / counts.visits[pair]
            _requeue(q, allowed, passed, queue, origin)
            edge, backups = edges[edge, NEXT_INTO], backups + 1
    return backups
