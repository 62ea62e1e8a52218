"""Decisions that were made elsewhere, as one more environment behind the loop."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from agent_service.config.settings import Settings
from agent_service.core.problem import Problem
from agent_service.core.step import States
from stepwire.core.arrays import Array, Batch, Flags, Floats, Integers
from stepwire.core.description import Description
from stepwire.core.outcome import INTERRUPTED, TERMINATED, Endings, Overrides
from stepwire.core.spaces import Space
from stepwire.numerics.lookup import Lookup

_COPIES = 256


class Decisions(NamedTuple):
    observations: Batch
    actions: Integers
    rewards: Floats
    propensities: Floats
    masks: Flags | None = None

    def rows(self, picked: Array | slice) -> "Decisions":
        observations = [array[picked] for array in self.observations]
        columns = self.actions[picked], self.rewards[picked], self.propensities[picked]
        return Decisions(observations, *columns, None if self.masks is None else self.masks[picked])


class LoggedEnv:
    """Whatever it is sent, it answers that the logged actions ran, and that each episode is over.

    `batches` never ends. It gives None when there are no decisions just now.
    """

    def __init__(self, batches: Iterator[Decisions | None], copies: int) -> None:
        self._batches, self._copies = batches, np.arange(copies, dtype=np.uint32)
        self._waiting: Decisions | None = None

    def reset(self) -> States:
        if self._waiting is None or not len(self._waiting.actions):
            self._waiting = next(self._batches)
        if self._waiting is None or not len(self._waiting.actions):
            return States([], needs_reset=True)
        self._real = min(len(self._copies), len(self._waiting.actions))
        # A short batch is filled out with repeats, which are reported as interrupted.
        self._now = self._waiting.rows(self._copies % self._real)
        self._waiting = self._waiting.rows(slice(self._real, None))
        return States(self._now.observations, self._now.masks)

    def send(self, actions: Batch) -> None:
        pass

    def get(self) -> States:
        reasons = np.where(self._copies < self._real, np.uint8(TERMINATED), np.uint8(INTERRUPTED))
        endings = Endings(self._copies, reasons)
        ran = Overrides(self._copies, [self._now.actions])
        return States(self._now.observations, self._now.masks, 0, endings, ran, needs_reset=True)

    def rget(self) -> Lookup:
        return Lookup(self._now.rewards)


def describe_decisions(observations: Space, actions: int, *, clicks: bool) -> Description:
    """Each decision is an episode of one step. With `clicks`, every reward is 0 or 1."""
    return Description(
        observations,
        spaces.Discrete(actions),
        discount=0.0,
        time_limit=1,
        step_seconds=1e-7,
        reward_levels=(0.0, 1.0) if clicks else (),
    )


def for_logged_steps(given: Settings, problem: Problem, steps: int) -> Settings:
    """The bandits' exact regression gets all that a linear model can from one pass over a log."""
    usual: dict[str, Any] = {"steps": steps, "copies": _COPIES}
    if not (given.features or given.alpha or given.trace):
        usual["algorithm"] = "q-learning" if problem.observations.leaves[0].counted else "ucb"
    return Settings.parse(usual | given.model_dump(exclude_unset=True) | {"sessions": 1}, "setting")
