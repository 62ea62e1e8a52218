"""The TD target, and the one rule that moves weights towards it (Sutton and Barto, section 10.1).

    error = target - Q(s, a),    w[:, a] += alpha * error * f(s)

Copies that share a weight move it by the mean of their terms, never the sum, so a wide batch does
not multiply the step size. The first pass adds up the terms, and the second applies them.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agent_service.core.parallel import map_halves, misses_cache
from agent_service.core.step import Step
from agent_service.linear.features.base import feature, width
from agent_service.linear.linear_q import COUNT, ERROR, HISTORY, LinearQ
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.core.outcome import INTERRUPTED, TERMINATED
from stepwire.numerics.compiled import AHEAD, gather, inlined, kernel, prefetch, where
from stepwire.numerics.lookup import Deferred, Lookup, row_of

Numbers = Floats | Deferred
"""One number for each copy."""

_ADAPTIVE = -1.0  # in place of alpha: each weight has its own Kesten step size
_SIGN_CHANGES_TO_HALVE = 8.0
_TINY = 1e-30  # stands in for 0, so that the history keeps its sign
_CACHED = 1 << 15  # weights; a larger table is prefetched
_STRIPE = 128  # states
_CONTINUES = 1.0 - (np.arange(INTERRUPTED + 1) & TERMINATED)  # by reason; quicker than a branch


class Targets(Deferred):
    """reward + discount * next value, kept as its terms: writing it out would cost a whole pass."""

    __slots__ = ("terms",)

    def __init__(self, rewards: Lookup, gamma: float, values: Lookup, reasons: Integers) -> None:
        self.terms = rewards.table, rewards.rows, gamma, values.table, values.rows, reasons

    def array(self) -> Floats:
        return _targets(*self.terms)


@dataclass(frozen=True)
class TDStep(Step[Integers]):
    """A step whose actions are numbered choices, as an algorithm's `target` gets it."""

    discount: float

    def backup(self, next_values: Numbers) -> Targets:
        """reward + discount * next value, or the reward alone where the episode terminated."""
        return Targets(self.earned, self.discount, _per_copy(next_values, self), self.reasons)


class Traces(NamedTuple):
    """Eligibility traces, as each copy's last few decisions in a ring indexed [slot, copy]."""

    encoded: Array
    actions: Integers
    lengths: Integers
    """How many of each copy's decisions are eligible, counting back from the newest."""
    newest: int
    decay: float


def td_update(
    q: LinearQ, step: TDStep, targets: Numbers, alpha: float | None, traces: Traces | None = None
) -> float:
    """Move Q(s, a) towards each copy's target, and give the mean error.

    With `traces`, each error goes to those decisions instead, decaying with their age. With no
    `alpha`, each weight has a step size of its own.
    """
    encoded, actions = q.features.of(step.states), step.actions
    if not isinstance(targets, Targets):
        targets = Targets(given := _per_copy(targets, step), 0.0, given, step.reasons)
    rule = _ADAPTIVE if alpha is None else alpha, q.features.largest_step, step.copies

    def update(encoded: Array, actions: Integers, *terms: Any) -> float:
        total = _accumulate_errors(q.weights, q.accumulators, encoded, actions, *terms)
        _apply_all(q.weights, q.accumulators, encoded, actions, *rule)
        return total

    if traces is not None:
        errors = targets.array() - taken_values(q.weights, encoded, actions)
        errors[step.interrupted] = 0
        _accumulate_traces(q.accumulators, *traces, errors)
        encoded, actions = traces.encoded.reshape(-1, *encoded.shape[1:]), traces.actions.ravel()
        _apply_all(q.weights, q.accumulators, encoded, actions, *rule)
        return errors.mean()
    if encoded.ndim > 1 or not misses_cache(q.weights, step.copies):
        return update(encoded, actions, *targets.terms) / step.copies

    def update_half(half: Integers) -> float:
        """Two threads take the copies in alternate stripes of states, so they share no weight."""
        copies = where(encoded & _STRIPE == half[0])
        states, taken, values, reasons = (gather(array, copies) for array in columns)
        return update(states, taken, values, None, 0.0, values, None, reasons)

    columns = encoded, actions, targets.array(), step.reasons
    return sum(map_halves(update_half, np.array([0, _STRIPE], np.uint8))) / step.copies


def _per_copy(numbers: Numbers, step: TDStep) -> Lookup:
    if not isinstance(numbers, Lookup):
        numbers = Lookup(np.ascontiguousarray(numbers, float))
    if numbers.table.ndim != 1 or len(numbers) != step.copies:
        raise ValueError(f"expected one number for each of {step.copies} copies")
    return numbers


@inlined
def _target(
    rewards: Floats, reward_rows: Integers | None, discount: float,
    next_values: Floats, next_rows: Integers | None, reasons: Integers, copy: int,
) -> float:  # fmt: skip
    gamma = discount * _CONTINUES[reasons[copy]]
    return rewards[row_of(reward_rows, copy)] + gamma * next_values[row_of(next_rows, copy)]


@kernel
def _targets(
    rewards: Floats, reward_rows: Integers | None, discount: float,
    next_values: Floats, next_rows: Integers | None, reasons: Integers,
) -> Floats:  # fmt: skip
    targets = np.empty(len(reasons))
    for i in range(len(reasons)):
        targets[i] = _target(rewards, reward_rows, discount, next_values, next_rows, reasons, i)
    return targets


@inlined
def _value(weights: Floats, encoded: Array, row: int, action: int) -> float:
    value = -0.0  # which, unlike 0.0, the compiler may drop from a sum
    for k in range(width(encoded)):
        index, x = feature(encoded, row, k)
        value += x * weights[index, action]
    return value


@kernel
def taken_values(weights: Floats, encoded: Array, actions: Integers) -> Floats:
    """Q(s, a) for each copy's state and action."""
    values = np.empty(len(encoded))
    for row in range(len(encoded)):
        values[row] = _value(weights, encoded, row, actions[row])
    return values


@inlined
def _flat_index(array: Floats, index: np.uint64, action: int) -> np.uint64:
    return index * np.uint64(array.shape[1]) + np.uint64(action)


@inlined
def _prefetch_row(
    weights: Floats, sums: Floats, encoded: Array, actions: Integers, row: int
) -> None:
    ahead = min(row + AHEAD, len(encoded) - 1)
    at = _flat_index(weights, feature(encoded, ahead, 0)[0], actions[ahead])
    prefetch(weights, at)
    prefetch(sums, at * np.uint64(3))
    prefetch(sums, at * np.uint64(3) + np.uint64(HISTORY))


@inlined
def _accumulate(
    sums: Floats, encoded: Array, row: int, action: int, error: float, trace: float
) -> None:
    for k in range(width(encoded)):
        index, x = feature(encoded, row, k)
        at = _flat_index(sums, index, action) * np.uint64(3)
        sums.flat[at + np.uint64(ERROR)] += trace * x * error
        sums.flat[at + np.uint64(COUNT)] += trace * (x != 0)


@kernel
def _accumulate_errors(
    weights: Floats, sums: Floats, encoded: Array, actions: Integers,
    rewards: Floats, reward_rows: Integers | None, discount: float,
    next_values: Floats, next_rows: Integers | None, reasons: Integers,
) -> float:  # fmt: skip
    total, large = 0.0, encoded.ndim == 1 and weights.size > _CACHED
    for row in range(len(encoded)):
        if large:
            _prefetch_row(weights, sums, encoded, actions, row)
        if reasons[row] != INTERRUPTED:
            target = _target(rewards, reward_rows, discount, next_values, next_rows, reasons, row)
            error = target - _value(weights, encoded, row, actions[row])
            _accumulate(sums, encoded, row, actions[row], error, 1.0)
            total += error
    return total


@kernel
def _accumulate_traces(
    sums: Floats, encoded: Array, actions: Integers, lengths: Integers, newest: int, decay: float,
    errors: Floats,
) -> None:  # fmt: skip
    copies, count, trace = np.arange(len(errors)).astype(np.uint32), len(errors), 1.0
    for age in range(len(encoded)):
        rows, taken = encoded[newest - age], actions[newest - age]
        count, before = 0, count
        for copy in copies[:before]:  # the list shortens, without a branch to mispredict
            _accumulate(sums, rows, copy, taken[copy], errors[copy], trace)
            copies[count] = copy
            count += lengths[copy] > age + 1
        trace *= decay
        if not count:
            break


@kernel
def _apply_all(
    weights: Floats, sums: Floats, encoded: Array, actions: Integers,
    alpha: float, largest: float, copies: int,
) -> None:  # fmt: skip
    """Visit every weight or only those of these rows, whichever is fewer."""
    if weights.size <= len(encoded) * width(encoded):
        for index in range(weights.shape[0]):
            for action in range(weights.shape[1]):
                _apply(weights, sums, index, action, alpha, largest, copies)
    else:
        for row in range(len(encoded)):
            _prefetch_row(weights, sums, encoded, actions, row)
            for k in range(width(encoded)):
                used = int(feature(encoded, row, k)[0])
                if sums[used, actions[row], COUNT]:
                    _apply(weights, sums, used, actions[row], alpha, largest, copies)


@inlined
def _apply(
    weights: Floats, sums: Floats, index: int, action: int,
    alpha: float, largest: float, copies: int,
) -> None:  # fmt: skip
    """A trace can give one copy several terms, so their count is capped at the copies."""
    total, count = sums[index, action, ERROR], sums[index, action, COUNT]
    sums[index, action, ERROR] = sums[index, action, COUNT] = 0.0
    step, sums[index, action, HISTORY] = _kesten_step(sums[index, action, HISTORY], total, count)
    alpha = largest * step if alpha == _ADAPTIVE else alpha
    weights[index, action] += alpha * (total / min(max(count, 1.0), copies))


@inlined
def _kesten_step(history: float, total: float, count: float) -> tuple[float, float]:
    """A step size that decays only when the error changes sign (Kesten, 1958), and a new history.

    So it stays at 1 while a value is far off, and falls as 1/n once errors are noise. The history
    counts the terms seen at such changes, and has the sign of the last error.
    """
    half_life = _SIGN_CHANGES_TO_HALVE * max(count, 1.0)
    changed = ((total < 0) & (history > 0)) | ((total > 0) & (history < 0))
    changes, sign = max(abs(history) + count * changed, _TINY), total + (total == 0) * history
    return half_life / (half_life + abs(history)), math.copysign(changes * (sign != 0), sign)
