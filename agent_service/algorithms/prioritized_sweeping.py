"""Prioritized sweeping (Moore and Atkeson, 1993)."""

import numpy as np

from agent_service.core.action_values import ActionValues, largest
from agent_service.core.learner import copy_into
from agent_service.core.policy import Arrays, Policy
from agent_service.core.problem import RETURN_OBJECTIVES
from agent_service.core.step import States
from agent_service.linear import learned_model, priority_queue
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.features import Table
from agent_service.linear.learned_model import COUNT, FINAL, NEXT_INTO, PAIR, Counts, count
from agent_service.linear.policy import LinearPolicy
from agent_service.linear.priority_queue import Heap
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Flags, Floats, Integers
from stepwire.numerics.compiled import inlined, kernel

_NEGLIGIBLE = 1e-9  # of a state's value
_WARM_VISITS = 20
_UNTRIED = 1e200  # above any value, yet finite, so that softmax can subtract it from itself


class PrioritizedSweeping(Algorithm):
    """Keeps Q equal to the learned model's expected r + gamma * V(s'), and needs no step size.

    `propagated` is each state's value when its predecessors were last updated. The states whose
    values have moved most since then pass the change on first, by small backups (van Seijen and
    Sutton, 2013). Actions not yet tried are tried first.
    """

    policy_class = LinearPolicy
    feature_kinds = "table", "bins"
    sample_efficient = True
    objectives = RETURN_OBJECTIVES
    optional_settings = Algorithm.optional_settings - {"trace"}

    def __post_init__(self) -> None:
        assert isinstance(self.features, Table)
        self._table, self._allowed = self.features, self.features.ever_allowed
        self.model = learned_model.LearnedModel(self.features, self.problem.action_grid.count)
        self.propagated = self.values.weights.max(axis=1)
        self.queue = priority_queue.empty(len(self.propagated))

    def select(self, states: States) -> Integers:
        rows = self.features.of(states)
        table = self.values.of(states).full()
        untried = self.model.counts.visits.reshape(self._allowed.shape)[rows] == 0
        optimistic = np.where(untried & (table > -np.inf), _UNTRIED, table)
        return self.exploration.choose(ActionValues(optimistic))

    def learn(self, step: TDStep) -> float:
        pairs, rewards, successors = self.model.transitions(step)
        counts, q = self.model.counts, self.values.weights
        allowed = self._allowed if self._table.has_masks else None
        planner = q, allowed, self.propagated, self.queue, counts, step.discount
        error = _average_in(*planner, pairs, rewards, successors)
        touched = min(len(pairs), len(q))  # a wider batch unsettles no more states
        self.planned += _sweep(*planner, touched * self.settings.planning)
        return error

    def warm_start(self, policy: Policy) -> None:
        """The values count as a few visits each, so that the first real one does not erase them."""
        super().warm_start(policy)
        self.model.counts.visits[:] = _WARM_VISITS
        masks = self._table.known_masks(np.arange(len(self.propagated)))
        self.propagated[:] = np.where(masks, self.values.weights, -np.inf).max(axis=1)

    def state(self) -> dict[str, Array]:
        return self.model.state() | {"passed": self.propagated, "priorities": self.queue.priorities}

    def restore(self, arrays: Arrays) -> None:
        self.model.restore(arrays)
        priorities = np.zeros_like(self.propagated)
        copy_into({"passed": self.propagated, "priorities": priorities}, arrays)
        priority_queue.fill(self.queue, priorities)


@inlined
def _state_value(q: Floats, allowed: Flags | None, state: int) -> float:
    best = -np.inf
    for action in range(q.shape[1]):
        if allowed is None or allowed[state, action]:
            best = max(best, q[state, action])
    return best if best > -np.inf else largest(q, state)  # this state has shown no mask


@inlined
def _requeue(q: Floats, allowed: Flags | None, propagated: Floats, queue: Heap, state: int) -> None:
    change = abs(_state_value(q, allowed, state) - propagated[state])
    if change > _NEGLIGIBLE * abs(propagated[state]):
        priority_queue.raise_to(queue, state, change)


@kernel
def _average_in(
    q: Floats, allowed: Flags | None, propagated: Floats, queue: Heap,
    counts: Counts, discount: float, pairs: Integers, rewards: Floats, successors: Integers,
) -> float:  # fmt: skip
    total = 0.0
    for i, pair in enumerate(pairs):
        count(counts, pairs[i : i + 1], rewards[i : i + 1], successors[i : i + 1])
        state, action = divmod(pair, q.shape[1])
        future = 0.0 if successors[i] == FINAL else discount * propagated[successors[i]]
        error = rewards[i] + future - q[state, action]
        q[state, action] += error / counts.visits[pair]
        total += error
        _requeue(q, allowed, propagated, queue, state)
    return total / max(len(pairs), 1)


@kernel
def _sweep(
    q: Floats, allowed: Flags | None, propagated: Floats, queue: Heap,
    counts: Counts, discount: float, budget: int,
) -> int:  # fmt: skip
    """Pass on the changes of up to `budget` states, and count the action values that moved."""
    edges, backups = counts.edges, 0
    for _ in range(budget):
        state = priority_queue.pop(queue)
        if state < 0:
            break
        value = _state_value(q, allowed, state)
        change, propagated[state] = discount * (value - propagated[state]), value
        edge = counts.first_into[state]
        while edge:
            pair = edges[edge, PAIR]
            origin, action = divmod(pair, q.shape[1])
            q[origin, action] += change * edges[edge, COUNT] / counts.visits[pair]
            _requeue(q, allowed, propagated, queue, origin)
            edge, backups = edges[edge, NEXT_INTO], backups + 1
    return backups
