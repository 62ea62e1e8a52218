"""Serves a run's newest policy, and says exactly how likely each decision was."""

import threading
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

from agent_service.core.exploration import evenly, mix, sample
from agent_service.runs.run import Run
from agent_service.runs.storage import stamp
from stepwire.core.arrays import Batch, Flags, Floats, Integers
from stepwire.core.process import log
from stepwire.errors import InvalidInputError, NotReadyError, StepwireError
from stepwire.numerics.randomness import new_rng

LEAST_EXPLORING = 0.05
"""The share of decisions that are made at random while a run is still learning."""
LARGEST = 1e15  # one absurd number would spoil a live run for good


class Decided(NamedTuple):
    actions: Batch
    probabilities: Floats
    first_id: int
    """The decisions' ids count up from this."""
    baseline: Flags | None = None
    """Which of them were left to a baseline, for comparison."""


class Actor:
    def __init__(self, run: Run) -> None:
        self.run, self._policy = run, run.policy
        self._version: object = None
        self._random, self._rng = np.random.default_rng(), new_rng(None)
        self._lock, self._next_id = threading.Lock(), 0

    def refresh(self) -> None:
        """Take up a newer checkpoint. If it cannot be read, the one in hand goes on serving."""
        # The record is written after each checkpoint, and once more when the policy has been tuned.
        if (version := stamp(self.run.path / "run.json")) != self._version:
            self._version = version
            try:
                self._policy = Run.open(self.run.path, self.run.trust).policy
            except StepwireError as error:
                log.error("%s", error)

    def act(
        self, observations: Batch, masks: Flags | None, steps_left: int, learning: bool
    ) -> Decided:
        if any(x.dtype.kind == "f" and not np.abs(x).max() <= LARGEST for x in observations):
            raise InvalidInputError(f"an observation is beyond {LARGEST:g}")
        if (frames := self.run.problem.frames or 1) > 1 and self.run.problem.has_images:
            raise InvalidInputError(
                f"this policy acts on the latest {frames} frames, and a call carries one: use "
                "load_policy, stack the frames in the environment, or train with --frames 1"
            )
        with self._lock:
            observations = self._policy.as_seen(observations, steps_left or None)
        return self._decide(observations, masks, learning)

    def reward(self, decisions: Integers, rewards: Floats) -> Counter[str]:
        """Credit rewards to decisions, and count what became of them."""
        raise NotReadyError(f"{self.run.path.name} is not a live run, so it takes no rewards")

    def _decide(self, observations: Batch, masks: Flags | None, learning: bool) -> Decided:
        policy, rows = self._policy, len(observations[0])
        with self._lock:
            first = max(self._next_id, time.time_ns())
            self._next_id = first + rows
            q = policy.action_values(observations, masks) if learning else None
            if q and (probs := policy.probs(observations, masks)):
                probs = probs.like(mix(probs.table, evenly(q.table > -np.inf), LEAST_EXPLORING))
                choices = sample(probs, self._rng)
                return Decided(policy.problem.action_grid.batch(choices), probs.at(choices), first)
            actions, probabilities = policy.act(observations, masks, self._random)
        actions = policy.problem.check_actions(actions)
        return Decided(actions, np.full(rows, probabilities, float), first)
