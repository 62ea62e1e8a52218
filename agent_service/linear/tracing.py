"""`--trace`: each update, printed with its numbers."""

from typing import Any

import numpy as np

from agent_service.core.problem import Problem
from agent_service.core.schedules import Schedule
from agent_service.core.step import Numbers, States, Step
from agent_service.linear.features import Features, Table
from agent_service.linear.linear_q import LinearQ
from stepwire.core.arrays import Floats
from stepwire.core.terminal import printable


class TracedQ(LinearQ):
    """Reads each term off the update itself, so that it holds for any algorithm.

    `bootstrap` names the value that the algorithm discounts, in target = r + gamma * value.
    """

    def __init__(
        self,
        features: Features,
        actions: int,
        alpha: Schedule | None,
        problem: Problem,
        bootstrap: str = "max Q(s')",
    ) -> None:
        super().__init__(features, actions, alpha)
        self._problem, self._bootstrap = problem, bootstrap
        self._names = problem.names(features.size)

    def move(self, step: Step, targets: Numbers, *eligible: Any) -> float:
        old, targets = self.taken(step), np.array(targets)
        alphas = self._alphas(step, old)
        error = super().move(step, targets, *eligible)
        new, later = self.taken(step), (targets - step.rewards) / (step.discount or 1)
        reward = "reward-gain" if self._problem.objective == "average" else "reward"
        for copy in np.setdiff1d(np.arange(len(old)), step.interrupted):
            terms = [
                f"state {self._state(step.states, copy)}",
                f"action {self._names.actions[step.actions[copy]]}",
                f"{reward} {step.rewards[copy]:.6g}",
                f"next {self._next_state(step, copy)}",
                f"{self._bootstrap} {f'{later[copy]:.6g}' if step.discount else 'unused'}",
                f"alpha {alphas[copy]:.6g}  gamma {step.discount:.6g}",
                f"target {targets[copy]:.6g}  old {old[copy]:.6g}  new {new[copy]:.6g}",
            ]
            print(printable("  ".join(terms)))
        return error

    def _alphas(self, step: Step, old: Floats) -> Floats:
        """An adaptive step size is the share of a trial error by which a twin's value moves."""
        if self.alpha:
            return np.full(len(old), self.alpha.now())
        twin, error = self.twin(), 1 + np.abs(old).max()
        LinearQ.move(twin, step, old + error)
        return (twin.taken(step) - old) / error

    def _next_state(self, step: Step, copy: int) -> str:
        if not (step.endings and copy in step.terminated):
            return self._state(step.after, copy)
        if not step.endings.observations:
            return "(final)"
        name = self._state(States(step.endings.observations), step.ended.tolist().index(copy))
        if self._problem.horizon:  # a table has no row for no steps left
            name = name.rpartition(" with ")[0] or name
        return f"{name} (final)"

    def _state(self, states: States, copy: int) -> str:
        if isinstance(self.features, Table):
            return str(self._names.states[self.features.of(states)[copy]])
        leaves = zip(self._problem.observations.leaves, states.observations, strict=True)
        numbers = np.concatenate([np.ravel(leaf.unpack(array)[copy]) for leaf, array in leaves])
        return f"({', '.join(f'{number:.4g}' for number in numbers)})"
