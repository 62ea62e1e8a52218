"""How actions are picked from their values while learning."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from agent_service.core.action_values import ActionValues, largest, picked_row
from agent_service.core.parallel import map_halves, misses_cache
from agent_service.core.schedules import Clock, Schedule
from stepwire.core.arrays import Flags, Floats, Integers, index_type
from stepwire.numerics.compiled import BLOCK, inlined, kernel
from stepwire.numerics.lookup import Lookup, row_of
from stepwire.numerics.randomness import Bits, RngState, below, branch, random_bits

_TYPICAL_OF = 256  # rewards


class Exploration(ABC):
    """A rule that turns action values into random actions. Its `schedule` says how random."""

    def __init__(self, schedule: Schedule, rng: RngState) -> None:
        self.schedule, self.rng = schedule, rng

    @abstractmethod
    def probs(self, table: Floats) -> Floats:
        """The probability of each action, in each row of action values."""

    def observe(self, rewards: Lookup) -> None:  # noqa: B027
        """Take note of a step's rewards."""

    def choose(self, values: ActionValues) -> Integers:
        """One action for each copy."""
        return sample(values.like(self.probs(values.table)), self.rng)


class EpsilonGreedy(Exploration):
    """Any allowed action with chance epsilon, and otherwise a best one. Ties break at random."""

    def probs(self, table: Floats) -> Floats:
        return epsilon_probs(table, self.schedule.now())

    def choose(self, values: ActionValues) -> Integers:
        """Draws as `probs` says, without the cost of working them out."""
        table, picks, epsilon = values.source, values.picks, self.schedule.now()
        actions = np.empty(values.copies, index_type(table.shape[1]))
        choose = partial(_epsilon_choose, table, epsilon)
        if picks is not None and misses_cache(table, len(picks)):
            map_halves(choose, picks, branch(self.rng, 2), actions)
        else:
            choose(picks, self.rng, actions)
        return actions


class Softmax(Exploration):
    """Probabilities in proportion to exp(value / temperature)."""

    def probs(self, table: Floats) -> Floats:
        return softmax(table, self.schedule.now())


class RelativeSoftmax(Softmax):
    """Cools from the largest of the first few rewards to a 200th of their median, so that the
    rewards' unit makes no difference.
    """

    def __init__(self, clock: Clock, rng: RngState) -> None:
        super().__init__(Schedule(clock, 1.0, 1.0), rng)
        self._sizes = np.empty(0)

    def observe(self, rewards: Lookup) -> None:
        if len(self._sizes) < _TYPICAL_OF and len(sizes := np.abs(rewards[rewards.array() != 0])):
            self._sizes = sizes = np.append(self._sizes, sizes[:_TYPICAL_OF])
            ends = float(sizes.max()), float(np.median(sizes)) / 200
            self.schedule = Schedule(self.schedule.clock, *ends, exponential=True)


def softmax(table: Floats, temperature: float) -> Floats:
    odds = np.exp((table - table.max(axis=1, keepdims=True)) / temperature)
    return odds / odds.sum(axis=1, keepdims=True)


def evenly(allowed: Flags) -> Floats:
    """The same chance for each allowed action in a row."""
    return allowed / allowed.sum(axis=1, keepdims=True)


def mix(usual: Floats, other: Floats, share: float) -> Floats:
    """The probabilities of following the `other` policy for a `share` of the decisions."""
    return (1 - share) * usual + share * other


def among_allowed(probs: ActionValues, masks: Flags | None) -> ActionValues:
    """Probabilities with the masked actions taken out. If that leaves none, all are equal."""
    if masks is None:
        return probs
    left = probs.full() * masks
    left = np.where(left.any(axis=1, keepdims=True), left, masks)
    return ActionValues(left / left.sum(axis=1, keepdims=True))


def sample(probs: ActionValues, rng: RngState) -> Integers:
    """Draw an action for each copy from its row of probabilities."""
    actions = np.empty(probs.copies, index_type(probs.source.shape[1]))
    _sample(probs.table.cumsum(axis=1), probs.rows, rng, actions)
    return actions


@kernel
def _sample(cumulative: Floats, rows: Integers | None, rng: RngState, actions: Integers) -> None:
    bits, last = random_bits(rng, len(actions)), cumulative.shape[1] - 1
    for copy in range(len(actions)):
        row = row_of(rows, copy)
        point, action = bits[copy] * 2.0**-32 * cumulative[row, last], 0
        for passed in range(last):
            action += cumulative[row, passed] <= point
        actions[copy] = action


@inlined
def _count_from(table: Floats, row: int | np.uint64, floor: float) -> int:
    count = 0
    for action in range(table.shape[1]):
        count += table[row, action] >= floor
    return count


@inlined
def _any_from(table: Floats, row: int | np.uint64, floor: float, bits: np.uint32) -> int:
    """A random one of the actions whose values are at least `floor`."""
    skip, seen, chosen = np.int64(below(bits, _count_from(table, row, floor))), 0, 0
    for action in range(table.shape[1] - 1):
        seen += table[row, action] >= floor
        chosen += seen <= skip
    return chosen


_ALLOWED = -np.finfo(float).max


@kernel
def epsilon_probs(table: Floats, epsilon: float) -> Floats:
    probs = np.empty(table.shape)
    for row in range(len(table)):
        best = largest(table, row)
        exploring = epsilon / _count_from(table, row, _ALLOWED)
        exploiting = (1 - epsilon) / _count_from(table, row, best)
        for action in range(table.shape[1]):
            value = table[row, action]
            probs[row, action] = exploring * (value >= _ALLOWED) + exploiting * (value >= best)
    return probs


@kernel
def _epsilon_choose(
    table: Floats, epsilon: float, rows: Integers | None, rng: RngState, actions: Integers
) -> None:
    threshold = np.uint64(epsilon * 2.0**32)
    ties = random_bits(rng, min(len(table), len(actions)))
    if rows is None:
        bits = random_bits(rng, len(actions))
        for copy in range(len(actions)):
            floor = _ALLOWED if bits[copy] < threshold else largest(table, copy)
            actions[copy] = _any_from(table, copy, floor, ties[copy])
        return
    _choose_greedy(table, rows, ties, actions)  # shared rows have no masks
    for at in range(0, len(actions), BLOCK):
        _randomise(actions[at : at + BLOCK], table.shape[1], threshold, rng)


@kernel
def _choose_greedy(table: Floats, rows: Integers, ties: Bits, actions: Integers) -> None:
    if len(table) > len(actions):
        for copy in range(len(actions)):
            own = picked_row(table, rows, copy)
            actions[copy] = _any_from(table, own, largest(table, own), ties[copy])
        return
    greedy = np.empty(len(table), actions.dtype)
    for row in range(len(table)):
        greedy[row] = _any_from(table, row, largest(table, row), ties[row])
    for copy in range(len(actions)):
        actions[copy] = greedy[rows[copy]]


@kernel
def _randomise(actions: Integers, choices: int, threshold: np.uint64, rng: RngState) -> None:
    """Replace a share epsilon of the actions. A draw below the threshold also picks the new one."""
    bits = random_bits(rng, len(actions))
    scale, last = choices / max(float(threshold), 1.0), choices - 1.0
    for copy in range(len(actions)):
        draw = float(bits[copy])
        random, greedy = np.int32(min(draw * scale, last)), np.int32(actions[copy])
        actions[copy] = greedy + (draw < threshold) * (random - greedy)  # a branch would mispredict
