"""Scores a policy on fresh episodes, beside a policy that acts at random."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from agent_service import loop
from agent_service.config.defaults import step_seconds
from agent_service.config.settings import Settings
from agent_service.core.labels import count_values
from agent_service.core.policy import Policy
from agent_service.core.problem import Problem
from agent_service.core.random_policy import RandomPolicy
from agent_service.core.session_env import SessionEnv
from agent_service.core.step import Step
from agent_service.delayed_rewards import awaiting_rewards
from agent_service.evaluation.intervals import interval
from agent_service.runs.run import Run
from stepwire.client.session import Session
from stepwire.core.arrays import Batch, Floats
from stepwire.core.description import Description
from stepwire.core.process import log
from stepwire.errors import EnvironmentFailedError

Score = dict[str, Any]

# These count the steps of one copy.
_ENDLESS_STEPS = 1000  # where nothing shows that an episode ever ends
_USUAL_STEPS = 25_000
_MOST_REAL_STEPS = 1000

_REAL_SHARE, _REAL_EPISODES = 0.1, 10
_RANDOM_EPISODES = 1000
_NEGLIGIBLE = 1e-4  # the weight of a reward, after discounting
_LOG_SECONDS = 5.0
_TIMED_STEPS = 5
_SLOW_SECONDS = 0.02  # a step; no learner takes this long, so the environment must have


@dataclass(frozen=True)
class ScoringBudget:
    """What scoring may cost."""

    episodes: int
    copies: int
    longest: int
    """An episode that is still going after this many steps is cut short."""
    steps: float = math.inf
    """No more episodes begin once each copy has taken this many."""

    @classmethod
    def of(cls, run: Run, description: Description, episodes: int | None) -> Self:
        """It follows from the run, and so keeps in proportion to what its owner allowed."""
        limit, each = description.time_limit, _step_seconds(run, description)
        length = math.ceil(run.steps / run.episodes) if run.episodes else 0
        if description.device:
            steps = min(math.ceil(_REAL_SHARE * run.steps), _MOST_REAL_STEPS)
            if episodes:
                return cls(episodes, 1, max(limit or _ENDLESS_STEPS, 2 * length))
            return cls(_REAL_EPISODES, 1, max(steps, 2 * length), steps)
        longest = min(limit, max(_USUAL_STEPS, run.steps // run.settings.copies))
        longest = longest or (max(10_000, 10 * length) if length else _ENDLESS_STEPS)
        wanted = episodes or _usual_episodes(each * (limit or _ENDLESS_STEPS))
        copies = min(wanted, int(0.01 / each) or 1)
        if not description.independent_copies:
            copies = min(copies, math.ceil(run.settings.copies / run.settings.sessions))
        copies = description.copies_up_to(copies)
        return cls(wanted, copies, longest, math.inf if episodes else _USUAL_STEPS)


def _step_seconds(run: Run, description: Description) -> float:
    """As declared, unless training showed that steps are slow."""
    seen = run.seconds / max(run.steps, 100)
    return max(step_seconds(description), seen if seen > _SLOW_SECONDS else 0)


def _usual_episodes(seconds_each: float) -> int:
    """About a second's worth, but enough to mean something."""
    if seconds_each > 1:
        return 5
    return 10 ** min(max(int(-math.log10(seconds_each)), 2), 4 + (seconds_each < 1e-6))


def score(run: Run, session: Session, budget: ScoringBudget, seed: int) -> Score:
    """The run's score and, where random actions are cheap and safe, theirs as `random`."""
    problem, description = run.problem, session.description
    env = SessionEnv(session, problem, seed)
    totals, steps = play(run.policy, env, budget, description.reward_window)
    found = summarise(totals, problem)
    if description.exclusive or _step_seconds(run, description) > 1e-3:
        return found
    steps, episodes = max(steps, _ENDLESS_STEPS), min(totals.shape[1], _RANDOM_EPISODES)
    budget = replace(budget, episodes=episodes, longest=min(budget.longest, steps), steps=steps)
    at_random = RandomPolicy(problem, run.settings.model_copy(update={"seed": seed}), {})
    totals, _ = play(at_random, env, budget, description.reward_window)
    found["random"] = summarise(totals, problem)
    if count_values(description.actions) != 1 and not _beats(found, found["random"]):
        found["verdict"] = "this policy did no better than random actions"
    return found


def play(policy: Policy, env: SessionEnv, budget: ScoringBudget, window: int) -> tuple[Floats, int]:
    """Each episode's `FirstEpisodes.totals`, and the steps that a copy took in all."""
    totals, steps, wasted = np.empty((4, 0)), 0, 0
    log_due = time.monotonic() + _LOG_SECONDS

    def done() -> bool:
        """Whether each copy's episode is over. Now and then, it also logs the progress."""
        nonlocal log_due
        if time.monotonic() >= log_due:
            log_due = time.monotonic() + _LOG_SECONDS
            episode, most = totals.shape[1] + 1, budget.episodes
            log.info("scoring episode %d of up to %d, at step %d", episode, most, agent.age)
        return agent.done()

    while (wanted := budget.episodes - totals.shape[1]) > 0:
        if steps >= budget.steps and totals.size:
            break
        agent = FirstEpisodes(policy, env.problem.discount, budget.copies, budget.longest)
        loop.run([env], awaiting_rewards(agent, window), done)
        kept = np.flatnonzero(agent.valid)[:wanted]
        totals, steps = np.hstack([totals, agent.totals[:, kept]]), steps + agent.age
        if (wasted := 0 if len(kept) else wasted + 1) > 20:
            raise EnvironmentFailedError("every episode was interrupted, so there is no score")
    return totals, steps


def time_step(env: SessionEnv) -> float:
    """The median seconds of a few steps at random. The first may be setting things up."""
    policy, times = RandomPolicy(env.problem, Settings(), {}), list[float]()  # type: ignore[arg-type]
    states = env.reset()
    for _ in range(_TIMED_STEPS):
        actions, start = policy.select(states), time.perf_counter()
        env.send(actions)
        states = env.get()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


class FirstEpisodes:
    """An agent that follows a policy until each copy has finished one episode.

    Taking the episodes that finish soonest instead would favour short ones.
    """

    def __init__(self, policy: Policy, discount: float, copies: int, longest: int) -> None:
        self.select, self._discount, self._longest = policy.select, discount, longest
        self.age, self.valid = 0, np.ones(copies, bool)
        self.totals = np.zeros((4, copies))
        """For each copy: its return, its discounted return, its length, and 1 if it is going."""
        self._going = self.totals[3]
        self._going[:] = 1

    def update(self, step: Step[Batch]) -> None:
        rewards = step.rewards * self._going
        self.totals[0] += rewards
        self.totals[1] += self._discount**self.age * rewards
        self.totals[2] += self._going
        self.valid[step.interrupted] &= self._going[step.interrupted] == 0
        self._going[step.ended] = 0
        self.age += 1

    def done(self) -> bool:
        return self.age >= self._longest or not self._going.any()


def summarise(totals: Floats, problem: Problem) -> Score:
    """A figure that would need the rest of an episode that was cut short is None."""
    returns, discounted, lengths, cut = totals
    mean_reward = returns.sum() / lengths.sum()
    whole = None if cut.any() else returns
    if cut.any() and problem.discount ** lengths[cut > 0].min() > _NEGLIGIBLE:
        discounted = None
    # The average objective's is a ratio, whose spread comes from each episode's excess over it.
    rates = mean_reward + (returns - mean_reward * lengths) / lengths.mean()
    own = {"average": rates, "total": whole}.get(problem.objective, discounted)
    found: Score = {"episodes": len(returns), "objective": problem.objective}
    for mean, spread, samples in (
        ("mean_return", "interval", whole),
        ("mean_discounted_return", "discounted_interval", discounted),
        ("mean_reward", "reward_interval", rates),
        ("score", "score_interval", own),
    ):
        found[mean] = None if samples is None else samples.mean()
        found[spread] = None if samples is None else interval(samples)
    return found | {"mean_length": lengths.mean(), "cut_short": int(cut.sum())}


def _beats(ours: Score, theirs: Score) -> bool:
    """Whether one score is above the other by more than their noise, or cannot be compared."""
    if bool(ours["cut_short"]) != bool(theirs["cut_short"]):
        return True
    measures = [("mean_return", "interval"), ("score", "score_interval")]
    for mean, spread in [("mean_reward", "reward_interval")] if ours["cut_short"] else measures:
        halves = (each[spread][1] - each[mean] for each in (ours, theirs) if each[spread])
        if ours[mean] - theirs[mean] > math.hypot(*halves) + 1e-9 * abs(theirs[mean]):
            return True
    return False
