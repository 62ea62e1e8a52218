"""`--trace`: each update, printed with its numbers."""

import numpy as np

from agent_service.features import Features, Table
from agent_service.problem import Problem
from agent_service.schedules import Schedule
from agent_service.step import Numbers, Step
from agent_service.values import Eligible, Values


class TracedValues(Values):
    def __init__(
        self, features: Features, actions: int, alpha: Schedule | None, problem: Problem
    ) -> None:
        super().__init__(features, actions, alpha)
        self._names = problem.names(features.size)

    def move(self, step: Step, targets: Numbers, eligible: Eligible | None = None) -> float:
        old, targets = self.taken(step), np.array(targets)
        error = super().move(step, targets, eligible)
        new = self.taken(step)
        for copy in np.setdiff1d(np.arange(len(old)), step.interrupted):
            print(
                f"state {self._state(step, copy)}  action {self._names.actions[step.actions[copy]]}"
                f"  reward {step.rewards[copy]:.6g}  target {targets[copy]:.6g}"
                f"  old {old[copy]:.6g}  new {new[copy]:.6g}"
            )
        return error

    def _state(self, step: Step, copy: int) -> object:
        if isinstance(self.features, Table):
            return self._names.states[self.features.of(step.states)[copy]]
        numbers = np.concatenate([np.ravel(array[copy]) for array in step.states.observations])
        return f"({', '.join(f'{number:.4g}' for number in numbers)})"
