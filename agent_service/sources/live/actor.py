"""Decides for live traffic, and logs each decision to be learned from."""

from collections import Counter

import numpy as np

from agent_service.core.exploration import epsilon_probs, evenly, mix, sample
from agent_service.runs.actor import LARGEST, Actor, Decided
from agent_service.runs.run import Run
from agent_service.sources.live.decision_log import DecisionLog
from agent_service.sources.live.options import Options
from stepwire.core.arrays import Batch, Flags, Floats, Integers
from stepwire.errors import InvalidInputError
from stepwire.numerics.randomness import random_bits


class LiveActor(Actor):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._options = Options.parse(run.options, "live option")
        self._log = DecisionLog(run)

    def reward(self, decisions: Integers, rewards: Floats) -> Counter[str]:
        if len(decisions) != len(rewards):
            raise InvalidInputError(f"{len(decisions)} decisions came with {len(rewards)} rewards")
        if self._options.clicks and not np.isin(rewards, (0, 1)).all():
            raise InvalidInputError("a reward must be 0 or 1, unless the run has clicks=false")
        if not (np.abs(rewards) <= LARGEST).all():
            raise InvalidInputError(f"a reward is NaN, or beyond {LARGEST:g}")
        return self._log.reward(decisions, rewards)

    def _decide(self, observations: Batch, masks: Flags | None, learning: bool) -> Decided:
        """Epsilon-greedy. Ties are shared, so a run that knows nothing tries every action alike."""
        held = self._options.baseline
        if not (q := self._policy.action_values(observations, masks)):
            raise InvalidInputError("live traffic needs a policy that has action values")
        probs = q.like(epsilon_probs(q.table, self._options.explore / (1 - held)))
        with self._lock:
            actions = sample(probs, self._rng)
            baseline = random_bits(self._rng, len(actions)) < held * 2**32
            if held:
                others = q.like(self._baseline_probs(q.table > -np.inf))
                actions = np.where(baseline, sample(others, self._rng), actions)
                probs = probs.like(mix(probs.table, others.table, held))
        chosen = probs.at(actions)
        first = self._log.record(observations[0], actions, chosen, baseline, masks)
        return Decided([actions], chosen, first, baseline if held else None)

    def _baseline_probs(self, allowed: Flags) -> Floats:
        if (action := self._options.baseline_action) is not None:
            allowed &= ~allowed[:, [action]] | (np.arange(allowed.shape[1]) == action)
        return evenly(allowed)
