"""`--trace`: each update, printed with its numbers."""

import numpy as np

from agent_service.core.problem import Problem
from agent_service.core.step import States
from agent_service.linear.features import Features, Table
from agent_service.linear.linear_q import LinearQ
from agent_service.linear.td_update import Numbers, TDStep, Traces, taken_values, td_update
from stepwire.core.arrays import Floats
from stepwire.core.terminal import printable


class Tracer:
    """`td_update`, with each term read off the update itself, so that it holds for any algorithm.

    `bootstrap` names the value that the algorithm discounts, in target = r + gamma * value.
    """

    def __init__(self, problem: Problem, features: Features, bootstrap: str) -> None:
        self._problem, self.features, self._bootstrap = problem, features, bootstrap
        self._names = problem.names(features.size)

    def __call__(
        self, q: LinearQ, step: TDStep, targets: Numbers, alpha: float | None, traces: Traces | None
    ) -> float:
        old, targets = self._taken(q, step), np.array(targets)
        alphas = self._adaptive_alphas(q, step, old) if alpha is None else np.full(len(old), alpha)
        error = td_update(q, step, targets, alpha, traces)
        new, later = self._taken(q, step), (targets - step.rewards) / (step.discount or 1)
        actions = step.actions if q.weights.shape[1] > 1 else step.states.cache["chosen"]
        reward = "reward-gain" if self._problem.objective == "average" else "reward"
        for copy in np.setdiff1d(np.arange(len(old)), step.interrupted):
            terms = [
                f"state {self._state(step.states, copy)}",
                f"action {self._names.actions[actions[copy]]}",
                f"{reward} {step.rewards[copy]:.6g}",
                f"next {self._next_state(step, copy)}",
                f"{self._bootstrap} {f'{later[copy]:.6g}' if step.discount else 'unused'}",
                f"alpha {alphas[copy]:.6g}  gamma {step.discount:.6g}",
                f"target {targets[copy]:.6g}  old {old[copy]:.6g}  new {new[copy]:.6g}",
            ]
            print(printable("  ".join(terms)))
        return error

    def _taken(self, q: LinearQ, step: TDStep) -> Floats:
        return taken_values(q.weights, self.features.of(step.states), step.actions)

    def _adaptive_alphas(self, q: LinearQ, step: TDStep, old: Floats) -> Floats:
        """The share of a trial error by which a clone's value moves."""
        clone, error = q.clone(), 1 + np.abs(old).max()
        td_update(clone, step, old + error, None)
        return (self._taken(clone, step) - old) / error

    def _next_state(self, step: TDStep, copy: int) -> str:
        if not ((endings := step.following.endings) and copy in step.terminated):
            return self._state(step.after, copy)
        if not endings.observations:
            return "(final)"
        name = self._state(States(endings.observations), step.ended.tolist().index(copy))
        if self._problem.horizon:  # a table has no row for no steps left
            name = name.rpartition(" with ")[0] or name
        return f"{name} (final)"

    def _state(self, states: States, copy: int) -> str:
        if isinstance(self.features, Table):
            return str(self._names.states[self.features.of(states)[copy]])
        leaves = zip(self._problem.observations.leaves, states.observations, strict=True)
        numbers = np.concatenate([np.ravel(leaf.unpack(array)[copy]) for leaf, array in leaves])
        return f"({', '.join(f'{number:.4g}' for number in numbers)})"
