"""Serves a run's newest policy, and says exactly how likely each choice was."""

import threading
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

from agent_service.action_values import ActionValues
from agent_service.exploration import epsilon_chances, sample
from agent_service.live import options as live
from agent_service.live.ledger import Ledger
from agent_service.runs import Run
from agent_service.sources import LIVE
from agent_service.step import States
from stepwire.arrays import Batch, Flags, Floats, Integers
from stepwire.errors import InvalidInputError, NotReadyError, StepwireError
from stepwire.process import log
from stepwire.randomness import new_stream, random_bits

_LARGEST = 1e15  # one absurd number would spoil a live run for good


class Choices(NamedTuple):
    actions: Batch
    probabilities: Floats
    first_decision: int
    baseline: Flags | None


class Actor:
    def __init__(self, run: Run) -> None:
        self._version: tuple[int, int] | None = None
        self.run, self._policy, self._stream = run, run.policy, new_stream(None)
        self._lock, self._next_id = threading.Lock(), 0
        self._live = self._ledger = None
        if run.environment == LIVE:
            self._live = live.Options.parse(run.options, "live option")
            self._ledger = Ledger(run.path, run.description, self._live.window)

    def refresh(self) -> None:
        """Take up a newer checkpoint. If it cannot be read, the one in hand goes on serving."""
        if (version := _version(self.run)) != self._version:
            self._version = version
            try:
                self._policy = Run.open(self.run.path).policy
            except StepwireError as error:
                log.error("%s", error)

    def act(
        self, observations: Batch, masks: Flags | None, steps_left: int, learning: bool
    ) -> Choices:
        policy, problem = self._policy, self._policy.problem
        if any(x.dtype.kind == "f" and not np.abs(x).max() <= _LARGEST for x in observations):
            raise InvalidInputError(f"an observation is beyond {_LARGEST:g}")
        if problem.horizon:
            if steps_left > problem.horizon:
                raise InvalidInputError(f"steps_left is over the horizon of {problem.horizon}")
            observations = [
                *observations,
                np.full(len(observations[0]), steps_left or problem.horizon),
            ]
        states, baseline = States(observations, masks), None
        if self._live or learning:
            values = policy.action_values(states)
            held = self._live.baseline if self._live else 0.0
            explore = self._live.explore / (1 - held) if self._live else live.LEAST_EXPLORING
            chances = values.like(epsilon_chances(values.table, explore))
        else:
            chances, held = policy.probabilities(states), 0.0
        with self._lock:
            actions = sample(chances, self._stream)
            if held:
                others = self._baseline(values)
                baseline = random_bits(self._stream, len(actions)) < held * 2**32
                actions = np.where(baseline, sample(others, self._stream), actions)
                chances = chances.like((1 - held) * chances.table + held * others.table)
            first = max(self._next_id, time.time_ns())
            self._next_id = first + len(actions)
        probabilities = chances.at(actions)
        if self._ledger:
            flags = np.zeros(len(actions), bool) if baseline is None else baseline
            first = self._ledger.record(observations[0], actions, probabilities, flags, masks)
        return Choices(problem.actions.batch(actions), probabilities, first, baseline)

    def reward(self, decisions: Integers, rewards: Floats) -> Counter[str]:
        if not (self._ledger and self._live):
            raise NotReadyError(f"{self.run.path.name} is not a live run, so it takes no rewards")
        if len(decisions) != len(rewards):
            raise InvalidInputError(f"{len(decisions)} decisions came with {len(rewards)} rewards")
        if self._live.clicks and not np.isin(rewards, (0, 1)).all():
            raise InvalidInputError("a reward must be 0 or 1, unless the run has clicks=false")
        if not (np.abs(rewards) <= _LARGEST).all():
            raise InvalidInputError(f"a reward is NaN, or beyond {_LARGEST:g}")
        return self._ledger.reward(decisions, rewards)

    def _baseline(self, values: ActionValues) -> ActionValues:
        assert self._live
        allowed = values.table > -np.inf
        if (action := self._live.baseline_action) is not None:
            allowed &= ~allowed[:, [action]] | (np.arange(allowed.shape[1]) == action)
        return values.like(allowed / allowed.sum(axis=1, keepdims=True))


def _version(run: Run) -> tuple[int, int] | None:
    """The record is written after each checkpoint, and once more when the policy has been tuned."""
    try:
        facts = (run.path / "run.json").stat()
    except FileNotFoundError:
        return None
    return facts.st_ino, facts.st_mtime_ns
