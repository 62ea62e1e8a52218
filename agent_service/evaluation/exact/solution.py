"""The optimum under each of the four objectives."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agent_service.core.memory import check_bytes
from agent_service.core.problem import Problem
from agent_service.evaluation.exact.budget import WorkBudget
from agent_service.evaluation.exact.iteration import UnboundedError, best_policy
from agent_service.evaluation.exact.process import ALMOST_ONE, Process
from stepwire.core.arrays import Floats, Integers
from stepwire.core.model import Model
from stepwire.errors import InvalidInputError

FAR_SIGHTED = 1 - 1e-6
"""A policy that is best at a discount this near 1 has the best gain."""


class UnboundedTotalError(InvalidInputError):
    """The total reward has no finite optimum."""


@dataclass(frozen=True)
class Solution:
    """The exact values of the optimal policy, or of a given one."""

    problem: Problem
    process: Process
    start_value: float
    """For the average objective, the reward a step."""
    values: Floats
    """By state: 0 if it is final, and NaN if it cannot be reached. For the average objective,
    how much better it is to be there than at the start."""
    action_values: Floats
    """Q[state, action], or NaN where the action cannot be taken. With a horizon, these and the
    values are for its first step."""
    policy: Integers
    """By state: the best action, or a given policy's likeliest, or -1. With a horizon, by state
    and then steps left less 1."""
    final_states: Integers
    """The states in which episodes end, and never go on."""
    is_optimal: bool

    @classmethod
    def of(
        cls, model: Model, problem: Problem, process: Process,
        values: Floats, table: Floats, actions: Integers, given: Floats | None = None,
    ) -> Self:  # fmt: skip
        """Number the process's states as the model does. `given` is a given policy."""
        start_value = process.at_start(values)
        if problem.objective == "average":
            values, table = values - start_value, table - start_value
            start_value = gain(process, process.certain(actions) if given is None else given)
        ends = model.successors[model.terminal & model.reachable[model.origins]]
        final = np.setdiff1d(ends, process.states)
        all_values = np.full(model.states, np.nan)
        all_values[final], all_values[process.states] = 0, values
        q = np.full(model.allowed.shape, np.nan)
        q[process.states] = np.where(process.allowed, table, np.nan)
        policy = np.full((model.states, *actions.shape[1:]), -1)
        policy[process.states] = actions
        return cls(problem, process, start_value, all_values, q, policy, final, given is None)


def solve_model(model: Model, problem: Problem, budget: WorkBudget | None = None) -> Solution:
    process = Process.of(model, budget, endless=problem.objective == "average")
    if problem.horizon:
        found = _induct(process, problem.horizon, problem.discount)
    else:
        found = _iterate(process, problem)
    return Solution.of(model, problem, process, *found)


def gain(process: Process, probs: Floats) -> float:
    """A policy's reward a step, in the long run."""
    return (1 - ALMOST_ONE) * process.at_start(process.values(probs, ALMOST_ONE))


def _iterate(process: Process, problem: Problem) -> tuple[Floats, Floats, Integers]:
    discount = FAR_SIGHTED if problem.objective == "average" else problem.discount
    try:
        values, actions = best_policy(process, discount)
    except UnboundedError as error:
        state = problem.state_names()[error.state]
        cause = "collect rewards" if error.sign > 0 else "only pay costs"
        raise UnboundedTotalError(
            f"the total reward is unbounded: from state {state} a policy can {cause} for ever. "
            "Use a gamma below 1, or the objective average or finite-horizon"
        ) from None
    return values, process.action_values(values, discount), actions


def _induct(process: Process, horizon: int, discount: float) -> tuple[Floats, Floats, Integers]:
    """Backward induction, from one step left up to the horizon."""
    states = len(process.states)
    check_bytes(16 * states * horizon, f"a policy for {horizon:,} steps", "use a shorter horizon")
    values, actions = np.zeros(states), np.empty((states, horizon), np.int64)
    for left in range(horizon):
        table = process.action_values(values, discount)
        values, actions[:, left] = table.max(axis=1), table.argmax(axis=1)
    return values, table, actions
