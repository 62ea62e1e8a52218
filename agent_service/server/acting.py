"""Serves a run's newest policy, and says exactly how likely each choice was."""

import threading
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

from agent_service.core.action_values import ActionValues
from agent_service.core.exploration import epsilon_chances, evenly, sample
from agent_service.core.step import States
from agent_service.runs.run import Run
from agent_service.runs.storage import stamp
from agent_service.server.store import Store
from agent_service.sources.live import options as live
from agent_service.sources.live.decision_log import DecisionLog
from stepwire.core.arrays import Batch, Flags, Floats, Integers
from stepwire.core.process import log
from stepwire.core.unserved import LIVE
from stepwire.errors import InvalidInputError, NotReadyError, StepwireError
from stepwire.numerics.randomness import new_rng, random_bits

_LARGEST = 1e15  # one absurd number would spoil a live run for good


class Choices(NamedTuple):
    actions: Batch
    probabilities: Floats
    first_decision: int
    baseline: Flags | None


class Actor:
    def __init__(self, store: Store, name: str) -> None:
        # The record is written after each checkpoint, and once more when the policy has been tuned.
        self._record = store.path(name) / "run.json"
        self._version = stamp(self._record)
        self.run = run = store.open_with_policy(name)
        self._policy, self._rng = run.policy, new_rng(None)
        self._lock, self._next_id = threading.Lock(), 0
        self._live = self._decision_log = None
        if run.environment == LIVE:
            self._live = live.Options.parse(run.options, "live option")
            self._decision_log = DecisionLog(run.path, run.description, self._live.window)

    def refresh(self) -> None:
        """Take up a newer checkpoint. If it cannot be read, the one in hand goes on serving."""
        if (version := stamp(self._record)) != self._version:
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
            observations = problem.with_steps_left(observations, steps_left)
        states = States(observations, masks)
        if self._live:
            return self._act_live(states, self._live)
        with self._lock:
            first = max(self._next_id, time.time_ns())
            self._next_id = first + len(states)
            if policy.is_greedy and not learning:
                actions = policy.select(states)
                return Choices(problem.actions.batch(actions), np.ones(len(states)), first, None)
            chances = policy.probabilities(states)
            if learning:
                at_random = evenly(policy.action_values(states).table > -np.inf)
                chances = chances.like(_mixed(chances.table, at_random, live.LEAST_EXPLORING))
            actions = sample(chances, self._rng)
        return Choices(problem.actions.batch(actions), chances.at(actions), first, None)

    def _act_live(self, states: States, options: live.Options) -> Choices:
        """Ties are shared out, so that a run that knows nothing yet tries every action alike."""
        assert self._decision_log
        values, held = self._policy.action_values(states), options.baseline
        chances = values.like(epsilon_chances(values.table, options.explore / (1 - held)))
        with self._lock:
            actions = sample(chances, self._rng)
            baseline = random_bits(self._rng, len(actions)) < held * 2**32
            if held:
                others = self._baseline(values)
                actions = np.where(baseline, sample(others, self._rng), actions)
                chances = chances.like(_mixed(chances.table, others.table, held))
        probabilities = chances.at(actions)
        first = self._decision_log.record(
            states.observations[0], actions, probabilities, baseline, states.masks
        )
        return Choices([actions], probabilities, first, baseline if held else None)

    def reward(self, decisions: Integers, rewards: Floats) -> Counter[str]:
        if not (self._decision_log and self._live):
            raise NotReadyError(f"{self.run.path.name} is not a live run, so it takes no rewards")
        if len(decisions) != len(rewards):
            raise InvalidInputError(f"{len(decisions)} decisions came with {len(rewards)} rewards")
        if self._live.clicks and not np.isin(rewards, (0, 1)).all():
            raise InvalidInputError("a reward must be 0 or 1, unless the run has clicks=false")
        if not (np.abs(rewards) <= _LARGEST).all():
            raise InvalidInputError(f"a reward is NaN, or beyond {_LARGEST:g}")
        return self._decision_log.reward(decisions, rewards)

    def _baseline(self, values: ActionValues) -> ActionValues:
        assert self._live
        allowed = values.table > -np.inf
        if (action := self._live.baseline_action) is not None:
            allowed &= ~allowed[:, [action]] | (np.arange(allowed.shape[1]) == action)
        return values.like(evenly(allowed))


def _mixed(usual: Floats, other: Floats, share: float) -> Floats:
    return (1 - share) * usual + share * other
