"""Scores a policy on fresh episodes."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtrit

from agent_service import loop
from agent_service.defaults import step_seconds
from agent_service.feed import Feed
from agent_service.patience import patient
from agent_service.policy import Policy
from agent_service.step import States, Step
from stepwire.arrays import Floats, Integers
from stepwire.client.session import Session
from stepwire.description import Description
from stepwire.errors import EnvironmentFailedError

_ENDLESS_STEPS = 1000  # where there is no time limit


def usual_episodes(description: Description) -> int:
    """About a second's worth, but enough to mean something, unless steps are real."""
    each = step_seconds(description) * (description.time_limit or _ENDLESS_STEPS)
    return 5 if each > 1 else 10 ** min(max(int(math.log10(1 / each)), 2), 4 + (each < 1e-6))


def copies_for(description: Description, episodes: int) -> int:
    return description.copies_up_to(min(episodes, int(0.01 / step_seconds(description)) or 1))


class FirstEpisodes:
    """An agent that follows a policy until each copy has finished one episode.

    Taking the episodes that finish soonest instead would favour short ones.
    """

    def __init__(self, policy: Policy, copies: int, longest: int) -> None:
        self._policy, self._longest, self._age = policy, longest, 0
        self.going, self.valid = np.ones((2, copies), bool)
        self.totals = np.zeros((3, copies))
        """For each copy: its return, its discounted return, and its length."""

    def select(self, states: States) -> Integers:
        return self._policy.select(states)

    def update(self, step: Step) -> None:
        rewards = step.rewards * self.going
        self.totals[0] += rewards
        self.totals[1] += self._policy.problem.discount**self._age * rewards
        self.totals[2] += self.going
        self.valid[step.interrupted] &= ~self.going[step.interrupted]
        self.going[step.ended] = False
        self._age += 1

    def done(self) -> bool:
        return self._age >= self._longest or not self.going.any()


def score(
    policy: Policy, session: Session, episodes: int, seed: int, longest: int
) -> dict[str, Any]:
    """An episode that is still going after `longest` steps is cut short there."""
    feed = Feed(session, policy.problem, seed)
    longest = min(longest, session.description.time_limit or _ENDLESS_STEPS)
    totals, cut_short, wasted = np.empty((3, 0)), 0, 0
    while (wanted := episodes - totals.shape[1]) > 0:
        wave = FirstEpisodes(policy, session.copies, longest)
        loop.run([feed], patient(wave, session.description.reward_window), wave.done)
        kept = np.flatnonzero(wave.valid)[:wanted]
        totals = np.hstack([totals, wave.totals[:, kept]])
        cut_short += int(wave.going[kept].sum())
        if (wasted := 0 if len(kept) else wasted + 1) > 20:
            raise EnvironmentFailedError("every episode was interrupted, so there is no score")
    returns, discounted, lengths = totals
    mean_reward = returns.sum() / lengths.sum()
    # The average objective's is a ratio, whose spread comes from each episode's excess over it.
    samples = {
        "average": mean_reward + (returns - mean_reward * lengths) / lengths.mean(),
        "total": returns,
    }.get(policy.problem.objective, discounted)
    return {
        "episodes": episodes,
        "mean_return": returns.mean(),
        "interval": interval(returns),
        "mean_discounted_return": discounted.mean(),
        "mean_reward": mean_reward,
        "mean_length": lengths.mean(),
        "cut_short": cut_short,
        "objective": policy.problem.objective,
        "score": samples.mean(),
        "score_interval": interval(samples),
    }


def interval(samples: Floats) -> list[float] | None:
    """Student's 95% interval of the mean. One sample has none."""
    mean = samples.mean()
    around_zero = interval_of(len(samples), 0.0, np.square(samples - mean).sum())
    return around_zero and [mean + end for end in around_zero]


def interval_of(count: float, total: float, squares: float) -> list[float] | None:
    """The same, from the samples' count, their sum, and the sum of their squares."""
    if count < 2:
        return None
    variance = max(squares - total**2 / count, 0) / (count - 1)
    half = stdtrit(count - 1, 0.975) * math.sqrt(variance / count)
    return [total / count - half, total / count + half]
