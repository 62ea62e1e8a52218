"""The optimum under each of the four objectives."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agent_service.core.memory import check_bytes
from agent_service.core.problem import Problem
from agent_service.core.state_tables import write_numbers, write_policy
from agent_service.evaluation.exact.budget import WorkBudget
from agent_service.evaluation.exact.iteration import policy_iteration
from agent_service.evaluation.exact.process import ALMOST_ONE, Process
from agent_service.runs.export import Writers
from stepwire.core.arrays import Floats, Integers
from stepwire.core.model import Model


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
    method = _backward_induction if problem.horizon else policy_iteration
    return Solution.of(model, problem, process, *method(process, problem))


def gain(process: Process, probs: Floats) -> float:
    """A policy's reward a step, in the long run."""
    return (1 - ALMOST_ONE) * process.at_start(process.values(probs, ALMOST_ONE))


def _backward_induction(process: Process, problem: Problem) -> tuple[Floats, Floats, Integers]:
    states, horizon = len(process.states), problem.horizon or 1
    check_bytes(16 * states * horizon, f"a policy for {horizon:,} steps", "use a shorter horizon")
    values, actions = np.zeros(states), np.empty((states, horizon), np.int64)
    for left in range(horizon):
        table = process.action_values(values, problem.discount)
        values, actions[:, left] = table.max(axis=1), table.argmax(axis=1)
    return values, table, actions


def solution_files(solution: Solution) -> Writers:
    problem, values, q = solution.problem, solution.values[:, None], solution.action_values
    names, horizon = problem.names(solution.policy.size), problem.horizon or 1
    first_step = names.states[horizon - 1 :: horizon]
    files: Writers = {
        "values.csv": lambda path: write_numbers(path, problem.state_names(), ["value"], values),
        "q.csv": lambda path: write_numbers(path, first_step, names.actions, q),
    }
    if solution.is_optimal:
        files["policy.csv"] = lambda path: write_policy(path, names, solution.policy.ravel())
    return files
