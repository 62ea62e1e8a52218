"""Notices when values blow up, and keeps the weights from before they did."""

import numpy as np

from agent_service.core.problem import Problem
from agent_service.core.step import Step
from agent_service.linear.features import Table
from agent_service.linear.learner import Learner
from stepwire.core.arrays import Array
from stepwire.errors import InvalidInputError, StepwireError

_EVERY = 16  # steps of a session
_LONG_ENOUGH = 100  # steps of a session, to have met a final state
_SNAPSHOTS = 20  # in a run
_HOPELESS = 1e4  # times the most that any policy could earn


class DivergedError(StepwireError):
    """The values grew past anything that the rewards could add up to."""


class DivergenceMonitor:
    def __init__(self, learner: Learner, problem: Problem, episodes: int = 0) -> None:
        """`episodes` counts those that the run ended before it was resumed."""
        self._learner = learner
        self._horizon = min(problem.horizon or 10_000, 1 / max(1 - problem.discount, 1e-300))
        levels = problem.description.reward_levels
        self._declared, self._reward = bool(levels), max(map(abs, levels), default=0.0)
        self._initial = max(map(abs, (learner.values.weights.min(), learner.values.weights.max())))
        self._turn, self._saved_at = 0, 0.0
        # A model has been checked exactly.
        self._may_be_unbounded = problem.objective == "total" and not problem.description.has_model
        self._time_limit = problem.description.time_limit
        self._paid, self._ended = False, episodes > 0
        self.last_good = self._snapshot() if self._can_diverge() else None
        """The arrays from the last time that the values were plausible."""

    def watch(self, step: Step) -> None:
        if not self._declared:
            self._reward = max(self._reward, np.abs(step.rewards).max())
        self._turn += 1
        if self._may_be_unbounded:
            self._paid |= bool(step.rewards.max() > 0)
            self._ended |= len(step.terminated) > 0
        if self._turn % _EVERY == 1:
            self._check(step)

    def finish(self) -> None:
        if not np.isfinite(self._learner.values.weights).all():
            raise self._error(np.inf)
        if self._paid and self._turn >= _LONG_ENOUGH and self._is_unbounded():
            raise InvalidInputError(
                "the total reward looks unbounded: the learner collected rewards without coming to "
                "a final state, and a time limit is none. Use a gamma below 1, or the objective "
                "average or finite-horizon"
            )

    def _is_unbounded(self) -> bool:
        if not self._ended:
            return True
        longest = max(self._time_limit, self._turn)
        highest = self._learner.values.weights.max() - self._initial
        return isinstance(self._learner.features, Table) and highest > 2 * longest * self._reward

    def _check(self, step: Step) -> None:
        size = np.abs(self._learner.values.of(step.states).best().table).max()
        plausible = max(self._reward, 1e-3) * self._horizon + 32 * self._initial
        if not size <= _HOPELESS * plausible:
            raise self._error(size)
        progress = self._learner.clock.progress
        due = progress >= self._saved_at + 1 / _SNAPSHOTS or self._turn.bit_count() <= 2
        if due and size <= 2 * plausible and self._can_diverge():
            self.last_good, self._saved_at = self._snapshot(), progress

    def _can_diverge(self) -> bool:
        """A built-in update moves a table entry part of the way to its target, and no further."""
        own = type(self._learner.algorithm).__module__.startswith("agent_service.")
        return not (own and isinstance(self._learner.features, Table))

    def _snapshot(self) -> dict[str, Array]:
        return {name: array.copy() for name, array in self._learner.arrays().items()}

    def _error(self, size: float) -> DivergedError:
        return DivergedError(
            f"learning diverged: an action value reached {size:.3g}, where no reward was over "
            f"{self._reward:.3g}. The step size is too large for these features: lower --alpha or "
            "leave it out, or use --features tiles"
        )
