"""Notices when values blow up, and keeps the policy from before they did."""

import numpy as np

from agent_service.core.learner import DivergedError, Learner
from agent_service.core.policy import Policy
from agent_service.linear.features import Table
from agent_service.linear.linear_q import LinearQ
from agent_service.linear.td_update import TDStep
from stepwire.errors import InvalidInputError

_CHECK_EVERY = 16  # steps of a session
_LONG_ENOUGH = 100  # steps of a session, to have met a final state
_SNAPSHOTS = 20  # in a run
_LARGEST_KEPT = 1 << 16  # weights of a table; it seldom diverges, and a large one is slow to copy
_DIVERGED = 1e4  # times the most that any policy could earn


class DivergenceMonitor:
    """Compares the values of the states that come up with what the rewards could add up to."""

    def __init__(self, learner: Learner, q: LinearQ, resumed: bool = False) -> None:
        self._learner, self._q, problem = learner, q, learner.problem
        self._horizon = min(problem.horizon or 10_000, 1 / max(1 - problem.discount, 1e-300))
        levels = problem.description.reward_levels
        self._declared, self._reward = bool(levels), max(map(abs, levels), default=0.0)
        self._initial = max(abs(q.weights.min()), abs(q.weights.max()))
        self._steps, self._saved_at = 0, 0.0
        # A model has been checked exactly.
        self._may_be_unbounded = problem.objective == "total" and not problem.description.has_model
        self._saw_reward, self._saw_end = False, resumed
        self._is_table = isinstance(q.features, Table)
        self._last_good: Policy | None = None

    def watch(self, step: TDStep) -> None:
        if not self._declared:
            self._reward = max(self._reward, np.abs(step.rewards).max())
        if self._may_be_unbounded:
            self._saw_reward |= bool(step.rewards.max() > 0)
            self._saw_end |= len(step.terminated) > 0
        self._steps += 1
        if self._steps % _CHECK_EVERY == 1:
            self._check(np.abs(self._q.of(step.states).best().table).max())

    def finish(self) -> None:
        if not np.isfinite(self._q.weights).all():
            raise self._error(np.inf)
        if self._saw_reward and self._steps >= _LONG_ENOUGH and self._is_unbounded():
            raise InvalidInputError(
                "the total reward looks unbounded: the learner collected rewards without coming to "
                "a final state, and a time limit is none. Use a gamma below 1, or the objective "
                "average or finite-horizon"
            )

    def _is_unbounded(self) -> bool:
        longest = max(self._learner.problem.description.time_limit, self._steps)
        too_high = self._q.weights.max() - self._initial > 2 * longest * self._reward
        return not self._saw_end or (self._is_table and too_high)

    def _check(self, size: float) -> None:
        plausible = max(self._reward, 1e-3) * self._horizon + 32 * self._initial
        if not size <= _DIVERGED * plausible:
            raise self._error(size)
        progress = self._learner.clock.progress
        due = progress >= self._saved_at + 1 / _SNAPSHOTS or self._steps.bit_count() <= 2
        affordable = not self._is_table or self._q.weights.size <= _LARGEST_KEPT
        if due and affordable and size <= 2 * plausible:
            self._last_good, self._saved_at = self._learner.policy(), progress

    def _error(self, size: float) -> DivergedError:
        error = DivergedError(
            f"learning diverged: an action value reached {size:.3g}, where no reward was over "
            f"{self._reward:.3g}. The step size is too large for these features: lower --alpha or "
            "leave it out, or use --features tiles"
        )
        error.last_good = self._last_good
        return error
