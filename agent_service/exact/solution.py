"""The optimum under each of the four objectives."""

from dataclasses import dataclass

import numpy as np

from agent_service.exact.iteration import UnboundedError, best_policy
from agent_service.exact.process import ALMOST_ONE, Process
from agent_service.memory import check_bytes
from agent_service.problem import Problem
from stepwire.arrays import Floats, Integers
from stepwire.errors import InvalidInputError
from stepwire.model import Model

_FAR_SIGHTED = 1 - 1e-6  # a policy that is best at a discount this near 1 has the best gain


@dataclass(frozen=True)
class Solution:
    problem: Problem
    process: Process
    start_value: float
    """For the average objective, the reward a step."""
    values: Floats
    """By state: 0 if it is final, and NaN if it cannot be reached. For the average objective,
    how much better it is to be there than at the start."""
    policy: Integers
    """By state: the best action, or -1. With a horizon, by state and then steps left less 1."""


def solve_model(model: Model, problem: Problem) -> Solution:
    process = Process.of(model, endless=problem.objective == "average")
    if problem.horizon:
        values, actions = _induct(process, problem.horizon, problem.discount)
    else:
        values, actions = _iterate(process, problem)
    start_value = float(process.starts @ values)
    if problem.objective == "average":
        values, start_value = values - start_value, gain(process, process.certain(actions))

    all_values = np.full(model.states, np.nan)
    all_values[model.successors[model.terminal & model.reachable[model.origins]]] = 0
    all_values[process.states] = values
    policy = np.full((model.states, *actions.shape[1:]), -1)
    policy[process.states] = actions
    return Solution(problem, process, start_value, all_values, policy)


def gain(process: Process, chances: Floats) -> float:
    """A policy's reward a step, in the long run."""
    return float((1 - ALMOST_ONE) * process.starts @ process.values(chances, ALMOST_ONE))


def _iterate(process: Process, problem: Problem) -> tuple[Floats, Integers]:
    try:
        return best_policy(
            process, _FAR_SIGHTED if problem.objective == "average" else problem.discount
        )
    except UnboundedError as error:
        names = problem.description.state_names
        state = names[error.state] if names else error.state
        cause = "collect rewards" if error.sign > 0 else "only pay costs"
        raise InvalidInputError(
            f"the total reward is unbounded: from state {state} a policy can {cause} for ever. "
            "Use a gamma below 1, or the objective average or finite-horizon"
        ) from None


def _induct(process: Process, horizon: int, discount: float) -> tuple[Floats, Integers]:
    """Backward induction, from one step left up to the horizon."""
    states = len(process.states)
    check_bytes(16 * states * horizon, f"a policy for {horizon:,} steps", "use a shorter horizon")
    values, actions = np.zeros(states), np.empty((states, horizon), np.int64)
    for left in range(horizon):
        table = process.action_values(values, discount)
        values, actions[:, left] = table.max(axis=1), table.argmax(axis=1)
    return values, actions
