"""Action values, and the weights that hold them."""

from copy import copy
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from agent_service.core.action_values import ActionValues
from agent_service.core.parallel import is_scattered, on_both_cores
from agent_service.core.schedules import Schedule
from agent_service.core.step import Numbers, States, Step
from agent_service.linear.features import Features
from agent_service.linear.td_update import (
    ADAPTIVE,
    all_values,
    credit_errors,
    credit_shares,
    move_in_turn,
    settle,
    taken_values,
)
from stepwire.core.arrays import Array, Floats, Integers, aligned_zeros


class Eligible(NamedTuple):
    """The last few decisions of each copy, in a ring indexed [slot, copy]."""

    encoded: Array
    actions: Integers
    lengths: Integers
    """How many of each copy's decisions are eligible, counting back from the newest."""
    newest: int
    fade: float


class LinearQ:
    """Q(s, a) is the sum of the state's features times the action's weights."""

    def __init__(self, features: Features, actions: int, alpha: Schedule | None = None) -> None:
        self.features, self.alpha = features, alpha
        self.weights: Floats = aligned_zeros(features.size, actions)
        self.ledger: Floats = np.zeros((features.size, actions, 3))

    def of(self, states: States) -> ActionValues:
        encoded = self.features.of(states)
        if states.masks is None and encoded.ndim == 1:
            return ActionValues(self.weights, encoded)
        table = all_values(self.weights, encoded)
        if states.masks is not None:
            table = np.where(states.masks, table, -np.inf)
        return ActionValues(table)

    def taken(self, step: Step) -> Floats:
        """Q(s, a) for each copy's state and action."""
        return taken_values(self.weights, self.features.of(step.states), self.columns(step))

    def move(self, step: Step, targets: Numbers, eligible: Eligible | None = None) -> float:
        """w += alpha * (target - Q(s, a)) * f(s), for each copy. Gives the mean error.

        With `eligible`, each error goes to those decisions instead, fading with their age.
        """
        encoded, actions = self.features.of(step.states), self.columns(step)
        backup = step.as_backup(targets)
        scattered = encoded.ndim == 1 and is_scattered(self.weights, step.copies)
        if scattered and not (eligible or self.alpha):
            work = partial(move_in_turn, self.weights, self.ledger, encoded, actions, *backup.terms)
            return sum(on_both_cores(work)) / step.copies
        if eligible is None:
            total = credit_errors(self.weights, self.ledger, encoded, actions, *backup.terms)
        else:
            errors = backup.array() - self.taken(step)
            errors[step.interrupted] = 0
            credit_shares(self.ledger, *eligible, errors)
            encoded = eligible.encoded.reshape(-1, *encoded.shape[1:])
            actions, total = eligible.actions.reshape(-1), errors.sum()
        alpha = self.alpha.now() if self.alpha else ADAPTIVE
        scale = self.features.boldness / self.features.energy
        settle(self.weights, self.ledger, encoded, actions, alpha, scale, step.copies > 1)
        return total / step.copies

    def columns(self, step: Step) -> Integers:
        """The column of weights that each copy's step is about. State values have only one."""
        return step.actions if self.weights.shape[1] > 1 else np.zeros_like(step.actions)

    @property
    def history(self) -> Floats:
        """What each weight's adaptive step size is worked out from."""
        return self.ledger[:, :, 2]

    def twin(self) -> Self:
        """Values that start as these are now, and go their own way."""
        twin = copy(self)
        twin.weights, twin.ledger = self.weights.copy(), self.ledger.copy()
        return twin
