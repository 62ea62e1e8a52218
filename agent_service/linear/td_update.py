"""The kernels that read and move weights: one implementation for tables, tiles and linear forms.

`weights` is indexed [feature, action]. `ledger` adds a last axis of three: the sum of a batch's
error times feature value, how many rows gave to that sum, and the weight's history (see `_adapt`).
"""

import math

import numpy as np

from agent_service.core.step import target_of
from agent_service.linear.features.base import feature, width
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.core.outcome import INTERRUPTED
from stepwire.numerics.compiled import AHEAD, inlined, kernel, prefetch

ADAPTIVE = -1.0
"""In place of a step size: let each weight find its own."""

_PATIENCE = 8.0
_TRACE = 1e-30  # a count of nothing, that can still carry a sign
_CACHED = 1 << 15  # weights, with their ledger
_STRIPE = 64  # states in a row that one thread owns, so that no cache line is shared


@inlined
def fill_values(weights: Floats, encoded: Array, row: int, values: Floats, at: int) -> None:
    """Write the value of every action in a row's state to `values[at]`."""
    index, strength = feature(encoded, row, 0)
    for action in range(weights.shape[1]):
        values[at, action] = strength * weights[index, action]
    for k in range(1, width(encoded)):
        index, strength = feature(encoded, row, k)
        for action in range(weights.shape[1]):
            values[at, action] += strength * weights[index, action]


@kernel
def all_values(weights: Floats, encoded: Array) -> Floats:
    values = np.empty((len(encoded), weights.shape[1]))
    for row in range(len(encoded)):
        fill_values(weights, encoded, row, values, row)
    return values


@inlined
def _value(weights: Floats, encoded: Array, row: int, action: int) -> float:
    value = -0.0  # which, unlike 0.0, the compiler may drop from a sum
    for k in range(width(encoded)):
        index, strength = feature(encoded, row, k)
        value += strength * weights[index, action]
    return value


@inlined
def _credit(
    ledger: Floats, encoded: Array, row: int, action: int, error: float, share: float
) -> None:
    for k in range(width(encoded)):
        index, strength = feature(encoded, row, k)
        entry = (index * np.uint64(ledger.shape[1]) + np.uint64(action)) * np.uint64(3)
        ledger.flat[entry] += share * strength * error
        ledger.flat[entry + np.uint64(1)] += share * (strength != 0)


@inlined
def _fetch_ahead(
    weights: Floats, ledger: Floats, encoded: Array, actions: Integers, row: int
) -> None:
    later = min(row + AHEAD, len(encoded) - 1)
    at = feature(encoded, later, 0)[0] * np.uint64(weights.shape[1]) + np.uint64(actions[later])
    prefetch(weights, at)
    prefetch(ledger, at * np.uint64(3))
    prefetch(ledger, at * np.uint64(3) + np.uint64(2))


@kernel
def taken_values(weights: Floats, encoded: Array, actions: Integers) -> Floats:
    values = np.empty(len(encoded))
    for row in range(len(encoded)):
        values[row] = _value(weights, encoded, row, actions[row])
    return values


@kernel
def credit_errors(
    weights: Floats, ledger: Floats, encoded: Array, actions: Integers,
    now: Floats, now_rows: Integers | None, discount: float,
    later: Floats, later_rows: Integers | None, reasons: Integers,
) -> float:  # fmt: skip
    """Note each row's error against its weights, and give the errors' sum. See `Backup.terms`."""
    total = 0.0
    large = encoded.ndim == 1 and weights.size > _CACHED
    for row in range(len(encoded)):
        if large:
            _fetch_ahead(weights, ledger, encoded, actions, row)
        if reasons[row] != INTERRUPTED:
            target = target_of(now, now_rows, discount, later, later_rows, reasons, row)
            error = target - _value(weights, encoded, row, actions[row])
            _credit(ledger, encoded, row, actions[row], error, 1.0)
            total += error
    return total


@kernel
def credit_shares(
    ledger: Floats, encoded: Array, actions: Integers, lengths: Integers, newest: int, fade: float,
    errors: Floats,
) -> None:  # fmt: skip
    """Note a share of each copy's error against its earlier decisions. See `Eligible`."""
    copies, count, share = np.arange(len(errors)).astype(np.uint32), len(errors), 1.0
    for age in range(len(encoded)):
        rows, taken = encoded[newest - age], actions[newest - age]
        count, before = 0, count
        for copy in copies[:before]:  # the list shortens, without a branch to mispredict
            _credit(ledger, rows, copy, taken[copy], errors[copy], share)
            copies[count] = copy
            count += lengths[copy] > age + 1
        share *= fade
        if not count:
            break


@kernel
def settle(
    weights: Floats, ledger: Floats, encoded: Array, actions: Integers, alpha: float,
    scale: float, pooled: bool,
) -> None:  # fmt: skip
    """Move the weights that these rows have credited, by whichever walk is shorter."""
    if weights.size <= len(encoded) * width(encoded):
        for index in range(weights.shape[0]):
            for action in range(weights.shape[1]):
                _settle(weights, ledger, index, action, alpha, scale, pooled)
    else:
        for row in range(len(encoded)):
            _fetch_ahead(weights, ledger, encoded, actions, row)
            for k in range(width(encoded)):
                used = int(feature(encoded, row, k)[0])
                if ledger[used, actions[row], 1]:
                    _settle(weights, ledger, used, actions[row], alpha, scale, pooled)


@inlined
def _settle(
    weights: Floats, ledger: Floats, index: int, action: int, alpha: float, scale: float,
    pooled: bool,
) -> None:  # fmt: skip
    """Copies that share a weight move it by the mean of their errors, never the sum."""
    total, rows = ledger[index, action, 0], ledger[index, action, 1]
    ledger[index, action, 0] = ledger[index, action, 1] = 0.0
    if alpha == ADAPTIVE:
        alpha = scale * _adapt(ledger, index, action, total, rows)
    weights[index, action] += alpha * (total / max(rows, 1.0) if pooled else total)


@inlined
def _adapt(ledger: Floats, index: int, action: int, total: float, rows: float) -> float:
    """The step size for these rows' total error, by Kesten's rule (1958).

    It decays only when the error changes sign, so it stays at 1 while a value is still travelling
    and falls as 1/n once errors are noise. The history counts the rows seen at such changes, and
    has the sign of the last error.
    """
    history, weight = ledger[index, action, 2], _PATIENCE * max(rows, 1.0)
    turned = ((total < 0) & (history > 0)) | ((total > 0) & (history < 0))
    count, sign = max(abs(history) + rows * turned, _TRACE), total + (total == 0) * history
    ledger[index, action, 2] = math.copysign(count * (sign != 0), sign)
    return weight / (weight + abs(history))


@kernel
def move_in_turn(
    weights: Floats, ledger: Floats, states: Integers, actions: Integers,
    now: Floats, now_rows: Integers | None, discount: float,
    later: Floats, later_rows: Integers | None, reasons: Integers, half: int,
) -> float:  # fmt: skip
    """Move a table by one row after another, at the adaptive step size. Gives the errors' sum.

    Copies that are scattered seldom share a weight, and pooling them would fetch each weight from
    memory twice. Only the rows in one `half` of the states are taken, so two threads never meet.
    """
    own, count = np.empty(len(states), np.uint32), np.uint64(0)
    for row in range(len(states)):
        own[count] = row
        count += np.uint64((states[row] // _STRIPE % 2 == half) & (reasons[row] != INTERRUPTED))
    total, rows = 0.0, own[:count]
    for k, row in enumerate(rows):
        ahead = rows[min(k + AHEAD, len(rows) - 1)]
        at = np.uint64(states[ahead]) * np.uint64(weights.shape[1]) + np.uint64(actions[ahead])
        prefetch(weights, at)
        prefetch(ledger, at * np.uint64(3) + np.uint64(2))
        state, action = states[row], actions[row]
        target = target_of(now, now_rows, discount, later, later_rows, reasons, row)
        error = target - weights[state, action]
        weights[state, action] += _adapt(ledger, state, action, error, 1.0) * error
        total += error
    return total
