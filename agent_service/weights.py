"""The kernels that read and move weights: one implementation for tables, tiles and linear forms.

`weights` is indexed [feature, action]. `ledger` adds a last axis of three: the sum of a batch's
error times feature value, how many rows gave to that sum, and the weight's history (see `_settle`).
"""

import math

import numpy as np

from agent_service.features.base import feature, width
from stepwire.arrays import Array, Floats, Integers
from stepwire.compiled import inlined, kernel

ADAPTIVE = -1.0
"""In place of a step size: let each weight find its own."""

_PATIENCE = 8.0


@inlined
def fill_values(weights: Floats, encoded: Array, row: int, values: Floats, at: int) -> None:
    """Write the value of every action in a row's state to `values[at]`."""
    for action in range(weights.shape[1]):
        values[at, action] = 0.0
    for k in range(width(encoded)):
        index, strength = feature(encoded, row, k)
        for action in range(weights.shape[1]):
            values[at, action] += strength * weights[index, action]


@kernel
def all_values(weights: Floats, encoded: Array) -> Floats:
    values = np.empty((len(encoded), weights.shape[1]))
    for row in range(len(encoded)):
        fill_values(weights, encoded, row, values, row)
    return values


@kernel
def errors_of(weights: Floats, encoded: Array, actions: Integers, targets: Floats) -> Floats:
    """Each row's target, less the value of its state and action."""
    errors = np.empty(len(encoded))
    for row in range(len(encoded)):
        value = 0.0
        for k in range(width(encoded)):
            index, strength = feature(encoded, row, k)
            value += strength * weights[index, actions[row]]
        errors[row] = targets[row] - value
    return errors


@kernel
def credit(
    ledger: Floats, encoded: Array, actions: Integers, errors: Floats, shares: Floats | None
) -> None:
    """Note each row's error against its weights. `shares` scale the rows, as traces need."""
    flat, choices = ledger.reshape(-1), np.uint64(ledger.shape[1])
    for row in range(len(encoded)):
        share = 1.0 if shares is None else shares[row]
        if share == 0:
            continue
        error, action = share * errors[row], np.uint64(actions[row])
        for k in range(width(encoded)):
            index, strength = feature(encoded, row, k)
            at = (index * choices + action) * np.uint64(3)
            flat[at] += strength * error
            flat[at + np.uint64(1)] += share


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
            for k in range(width(encoded)):
                index = feature(encoded, row, k)[0]
                _settle(weights, ledger, index, actions[row], alpha, scale, pooled)


@inlined
def _settle(
    weights: Floats, ledger: Floats, index: int, action: int, alpha: float, scale: float,
    pooled: bool,
) -> None:  # fmt: skip
    """Copies that share a weight move it by the mean of their errors, never the sum.

    The adaptive step size is Kesten's (1958): it decays only when the error changes sign, so it
    stays at 1 while a value is still travelling and falls as 1/n once errors are noise. The history
    counts the rows seen at such changes, and has the sign of the last error.
    """
    total, rows, history = ledger[index, action, 0], ledger[index, action, 1], ledger[index, action, 2]
    if rows == 0:
        return
    ledger[index, action, 0] = ledger[index, action, 1] = 0.0
    if alpha == ADAPTIVE:
        weight = _PATIENCE * max(rows, 1.0)
        alpha = scale * weight / (weight + abs(history))
        if total != 0:
            turned = total * history < 0
            ledger[index, action, 2] = math.copysign(max(abs(history) + rows * turned, 1e-300), total)
    weights[index, action] += alpha * (total / max(rows, 1.0) if pooled else total)
